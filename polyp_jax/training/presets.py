"""The named settings, and how a file and the flags change them."""

import tomllib
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from polyp_jax.models.config import (
    AutoencoderConfig,
    DenoiserConfig,
    LdmAutoencoderConfig,
    NetworkConfig,
    PatchAutoencoderConfig,
    SegmenterConfig,
    UNetConfig,
    latent_fields,
)
from polyp_jax.training.settings import Settings
from polyp_jax.weights.folder import DENOISERS, STAGES
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import read_text


def _small_denoiser(unet: UNetConfig, channels: int, window: int, resolution: int) -> DenoiserConfig:
    # These betas put most of the 20 or 50 steps at the low noise levels where the texture of mucosa is decided.
    return DenoiserConfig(unet, channels, "smooth", window, resolution, "v", (1e-5, 0.015), temperature=0.8, grain=6.0)


def _tiny() -> dict[str, Settings]:
    inpainter = _small_denoiser(UNetConfig((8, 16), 1, head_width=16, groups=4), 4, 32, 64)
    base = Settings(inpainter, 32, 64, 100, 8, 3e-3, "adamw", warmup=10, save_every=50, log_every=10)
    base = replace(base, quick_compile=True)
    return {
        "autoencoder": replace(base, network=PatchAutoencoderConfig(8, 1)),
        "background": base,
        "blend": replace(base, network=replace(inpainter, condition="none", start=200)),
        "boundary": base,
        "segmenter": replace(base, network=SegmenterConfig((8, 16), 32, groups=4)),
    }


def _first_compact() -> dict[str, Settings]:
    """The preset as the first release had it. Runs that began with it continue with it, so it must not change."""
    inpainter = _small_denoiser(UNetConfig((32, 64, 96), 1, groups=8), 8, 192, 384)
    base = Settings(inpainter, 128, 384, 10_000, 8, 1.5e-3)
    segmenter = SegmenterConfig((32, 64, 96, 128), 192)
    autoencoder = PatchAutoencoderConfig(latent_channels=8)  # with 4, vessels and pits do not survive the round trip
    return {
        "autoencoder": replace(base, network=autoencoder, crop=64, steps=8000, learning_rate=3e-3),
        "background": base,
        "blend": replace(base, network=replace(inpainter, condition="none", start=200), crop=96, steps=1500),
        "boundary": replace(base, steps=2500),
        "segmenter": replace(base, network=segmenter, crop=192, steps=3000, batch_size=8, weight_decay=0.1),
    }


def _compact() -> dict[str, Settings]:
    background, segmenter = FIRST_COMPACT["background"], FIRST_COMPACT["segmenter"]
    inpainter = replace(background.network, betas=(0.002, 0.03), window=128, first_guess="folds")
    inpainter = replace(inpainter, sampling_steps=4, temperature=0.6, grain=10.0)
    return FIRST_COMPACT | {
        "background": replace(background, network=inpainter, batch_size=12, ema=0.997, structure=10.0),
        "segmenter": replace(segmenter, batch_size=12, learning_rate=1.2e-3),
    }


def _first_paper() -> dict[str, Settings]:
    """As for `_first_compact`."""

    def denoiser(width: int, resampling: Any, condition: Any, last_beta: float, start: int) -> DenoiserConfig:
        unet = UNetConfig(tuple(width * each for each in (1, 2, 3, 4)), 2, (1, 2, 3), resampling=resampling)
        return DenoiserConfig(unet, 3, condition, 512, 512, "epsilon", (0.0015, last_beta), start, whiten=False)

    inpainter = denoiser(256, "resnet", "blank", 0.0205, 1000)
    base = Settings(inpainter, 512, 512, 100_000, 32, 1e-4, "adamw", 0.01, 1000, 0.9999, precision="bfloat16")
    base = replace(base, remat=True, save_every=1000)
    return {
        "autoencoder": replace(base, network=LdmAutoencoderConfig(), crop=256),
        "background": base,
        "blend": replace(base, network=denoiser(224, "conv", "none", 0.0195, 200)),
        "boundary": base,
        "segmenter": replace(base, network=SegmenterConfig((64, 128, 256, 512), 352), crop=352, steps=20_000),
    }


def _with_recipe(preset: dict[str, Settings], cached_crops: int, adversarial_from: int) -> dict[str, Settings]:
    """What keeps an autoencoder sharp, and keeps a large denoiser from learning a small data set by heart."""
    autoencoder = replace(preset["autoencoder"], perceptual=1.0, adversarial=0.2, adversarial_from=adversarial_from)
    denoisers = {stage: replace(preset[stage], dropout=0.1, min_snr=5.0, keep="best") for stage in DENOISERS}
    blend = replace(denoisers["blend"], cached_crops=cached_crops)
    return preset | denoisers | {"autoencoder": autoencoder, "blend": blend}


def _sd() -> dict[str, Settings]:
    """Sized for a few thousand frames. Like `compact`, an inpainter learns only what a first guess lacks."""
    autoencoder = LdmAutoencoderConfig((128, 256, 512, 512), latent_channels=4, scaling_factor=0.18215)
    unet, betas = UNetConfig((96, 192, 192), 2, (1, 2)), (0.00085, 0.012)  # the betas are Stable Diffusion's
    inpainter = DenoiserConfig(unet, 4, "smooth", 256, 512, "v", betas, whiten=False, latent_factor=8)
    inpainter = replace(inpainter, grain=4.0, first_guess="folds")
    base = Settings(inpainter, 256, 512, 30_000, 32, 2e-4, "adamw", 0.01, 500, 0.9995, precision="bfloat16")
    blender = replace(inpainter, condition="none", start=200, first_guess=msgspec.UNSET)
    return {
        "autoencoder": replace(base, network=autoencoder, steps=5000, learning_rate=1e-5, remat=True),
        "background": base,
        "blend": replace(base, network=blender, steps=10_000),
        "boundary": replace(base, steps=10_000),
        "segmenter": _compact()["segmenter"],
    }


FIRST_COMPACT, _FIRST_PAPER = _first_compact(), _first_paper()
PRESETS = {
    "tiny": _tiny(),
    "compact": _compact(),
    "paper": _with_recipe(_FIRST_PAPER, cached_crops=32, adversarial_from=20_000),
    "sd": _with_recipe(_sd(), cached_crops=64, adversarial_from=1000),
}
PRETRAINED_AUTOENCODERS = {"sd": "stabilityai/sd-vae-ft-mse"}  # by preset; names on the Hugging Face Hub


def resolve_settings(
    stage: str,
    preset: str,
    config_file: Path | None = None,
    network: NetworkConfig | None = None,
    autoencoder: AutoencoderConfig | None = None,
    accepts: Callable[[Settings], bool] = lambda _: True,
    **flags: int | None,
) -> Settings:
    """The preset, then the network of the model being fine-tuned, then the file, then the flags that are not None.

    A preset's denoiser takes the latent shape of the `autoencoder` that it is trained on. Where a preset gives
    settings that are invalid or that `accepts` refuses, it falls back on its `_alternatives`. If all are refused, it
    returns its present settings.
    """
    if preset not in PRESETS:
        raise InputError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    if stage not in STAGES:
        raise InputError(f"unknown stage {stage!r}; choose from {', '.join(STAGES)}")
    changes = [read_changes(config_file, stage), {name: value for name, value in flags.items() if value is not None}]

    def override(base: Settings) -> Settings:
        values = msgspec.to_builtins(base)
        if network is not None and network != base.network:
            values |= {"network": msgspec.to_builtins(network)} | _crop_and_resolution(network, base.crop)
        elif network is None and autoencoder and stage in DENOISERS:
            fields = values["network"] | latent_fields(autoencoder)
            values["network"] = {name: value for name, value in fields.items() if value is not msgspec.UNSET}
        try:
            settings = msgspec.convert(reduce(_merged, changes, values), Settings)
            if _role(settings.network) != _role(base.network):
                raise msgspec.ValidationError(f"it needs {_role(base.network)}, and this is {_role(settings.network)}")
        except msgspec.ValidationError as error:
            raise InputError(f"{config_file or 'the options'}: bad setting for the {stage} stage: {error}") from error
        return _for_role(settings)

    base = PRESETS[preset][stage]
    for each in (base, *_alternatives(preset, stage)):
        with suppress(InputError):
            if accepts(settings := override(each)):
                return settings
    return override(base)


def _alternatives(preset: str, stage: str) -> list[Settings]:
    """They keep alive what worked in the first release: its runs, eight devices, and a machine with no network."""
    base = PRESETS[preset][stage]
    if preset == "compact":
        return [replace(base, batch_size=FIRST_COMPACT[stage].batch_size), FIRST_COMPACT[stage]]
    return [replace(base, perceptual=0.0), _FIRST_PAPER[stage]] if preset == "paper" else []


def _for_role(settings: Settings) -> Settings:
    """A key at the top of a file reaches every stage. One that means nothing to this stage is dropped."""
    network = settings.network
    if not isinstance(network, AutoencoderConfig):
        settings = replace(settings, perceptual=0.0, adversarial=0.0, adversarial_from=0)
    if not isinstance(network, DenoiserConfig):
        settings = replace(settings, min_snr=0.0, init_stage=None)
    return settings if getattr(network, "condition", None) == "none" else replace(settings, cached_crops=0)


def _role(network: NetworkConfig) -> str:
    if isinstance(network, DenoiserConfig):
        return "an unconditional denoiser" if network.condition == "none" else "an inpainting denoiser"
    return "a segmenter" if isinstance(network, SegmenterConfig) else "an autoencoder"


def _crop_and_resolution(network: NetworkConfig, crop: int) -> dict[str, int]:
    """A network from outside the preset keeps learning at the scale at which it is used."""
    if isinstance(network, DenoiserConfig):
        return {"resolution": network.resolution, "crop": min(crop + -crop % network.stride, network.window)}
    return {"crop": network.size} if isinstance(network, SegmenterConfig) else {}


def read_changes(path: Path | None, stage: str) -> dict[str, Any]:
    """The keys at the top of the file, and over them the table of this stage."""
    if path is None:
        return {}
    try:
        values = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not a TOML file: {error}") from error
    tables = {name: values.pop(name) for name in STAGES if isinstance(values.get(name), dict)}
    return _merged(values, tables.get(stage, {}))


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if "kind" in base and changes.get("kind", base["kind"]) != base["kind"]:
        return changes  # another kind of network has other fields
    nested = {key for key, value in changes.items() if isinstance(value, dict) and isinstance(base.get(key), dict)}
    return base | changes | {key: _merged(base[key], changes[key]) for key in nested}
