"""Moving one stage between a model folder and diffusers' `AutoencoderKL`, `VQModel` or `UNet2DModel`."""

import os
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy
from etils import epath

from polyp_jax.models.config import AutoencoderConfig, Config, DenoiserConfig, LdmAutoencoderConfig
from polyp_jax.models.networks import shapes_of
from polyp_jax.runtime.files import file_names, format_json, write_file
from polyp_jax.weights import diffusers_configs as configs
from polyp_jax.weights import folder as model_folder
from polyp_jax.weights.diffusers_arrays import from_state_dict, to_state_dict
from polyp_jax.weights.diffusers_source import OPTIONS_NAME, SCHEDULER_NAME, WEIGHTS_NAME, DiffusersModel
from polyp_jax.weights.folder import DENOISERS, Folder, ModelConfig, Weights, read_weights
from polyp_metrics.errors import InputError
from polyp_metrics.storage.versions import decode_versioned

__all__ = ["export_diffusers", "import_diffusers"]

_RECORD_KEY = "_polyp_jax"  # diffusers carries a private key of config.json through `from_` and `save_pretrained`
_RECORD_VERSION = 2  # only for a denoiser with a newer field, so that the first release reads every other export
_UNET = "unet."


class _Record(Config, frozen=True, omit_defaults=True):
    """What a stage has and diffusers has no place for."""

    version: int
    steps: int = 0
    autoencoder: str | None = None
    denoiser: DenoiserConfig | None = None
    whitening: dict[str, list[float]] = {}  # noqa: RUF012 (msgspec copies it)


def import_diffusers(stage: str, source: Folder, out: Folder, *, subfolder: str = "") -> list[str]:
    """Add the network at `source`, a folder or a Hub name, to the model folder `out`. Returns what was assumed."""
    _check_stage(stage)
    root = epath.Path(out)
    if not model_folder.is_model(root):
        _refuse_other_files(root, set())
    present = read_weights(root, stage) if model_folder.has_stage(root, stage) else None
    autoencoder = model_folder.read_config(root).stages.autoencoder if model_folder.is_model(root) else None
    weights, notes = read_diffusers(stage, source, subfolder, autoencoder)
    if present is not None:
        if (present.config, present.digest) != (weights.config, weights.digest):
            raise InputError(f"{out}: already has another {stage} stage; choose a new folder for --out")
        return notes
    if not model_folder.is_model(root):
        model_folder.write_config(root, ModelConfig())  # first, so that an interrupted import can be repeated
    model_folder.write_weights(root, stage, weights)
    return notes


def export_diffusers(stage: str, model: Folder, out: Folder) -> None:
    """Write one stage of the model folder `model` as a folder that diffusers' `from_pretrained` loads."""
    _check_stage(stage)
    weights = read_weights(model, stage)
    config, record = weights.config, _Record(1, weights.steps, weights.autoencoder)
    if isinstance(config, DenoiserConfig):
        arrays, whitening = _split(weights.arrays)
        lists = {name: whitening[name].ravel().tolist() for name in sorted(whitening)}
        version = (
            _RECORD_VERSION if config.sampling_steps or config.first_guess or config.latent_factor else record.version
        )
        record = msgspec.structs.replace(record, version=version, denoiser=config, whitening=lists)
        options = configs.unet_options(config)
        files = {SCHEDULER_NAME: format_json(configs.scheduler_options(config), indent=2)}
    elif isinstance(config, LdmAutoencoderConfig):
        arrays, options, files = dict(weights.arrays), configs.autoencoder_options(config), {}
    else:
        raise InputError(
            f"{model}: diffusers has no class for this autoencoder; only those of `paper` and `sd` are exported"
        )
    files[WEIGHTS_NAME] = safetensors.numpy.save(to_state_dict(arrays), {"format": "pt"})
    files[OPTIONS_NAME] = format_json(options | {_RECORD_KEY: record}, indent=2)
    root = epath.Path(out)
    unchanged = {name for name in file_names(root) & set(files) if (root / name).read_bytes() == files[name]}
    _refuse_other_files(root, unchanged)
    for name, data in files.items():
        write_file(root / name, data)


def read_diffusers(
    stage: str, location: Folder, subfolder: str = "", autoencoder: AutoencoderConfig | None = None
) -> tuple[Weights, list[str]]:
    """The network, and what was assumed. A U-Net from elsewhere is taken to work on the latents of `autoencoder`."""
    source = DiffusersModel(os.fspath(location), subfolder)
    options, name = source.options(), str(source)
    classes = configs.AUTOENCODERS if stage == "autoencoder" else (configs.UNET,)
    if options.get("_class_name") not in classes:
        found = options.get("_class_name", "no diffusers class")
        raise InputError(f"{name}: holds {found}, and the {stage} stage needs {' or '.join(classes)}")
    stored = msgspec.json.encode(options.get(_RECORD_KEY, {"version": _RECORD_VERSION})).decode()
    record = decode_versioned(stored, _Record, _RECORD_VERSION, f"{name}/{OPTIONS_NAME}")
    if stage != "autoencoder":
        return _read_denoiser(stage, source, options, record, autoencoder)
    config = configs.autoencoder_config(options, name)
    shapes = {key: each.shape for key, each in shapes_of(config).items()}
    notes = []
    if options.get("scaling_factor") != config.scaling_factor:
        reason = "as latent diffusion does with a VQ model" if config.codebook else "diffusers' default"
        given = options.get("scaling_factor", "absent")
        notes.append(f"scaling_factor is {given} in {OPTIONS_NAME}; using {config.scaling_factor}, {reason}")
    return Weights(config, from_state_dict(source.state_dict(), shapes, name), record.steps), notes


def _read_denoiser(
    stage: str, source: DiffusersModel, options: dict[str, Any], record: _Record, autoencoder: AutoencoderConfig | None
) -> tuple[Weights, list[str]]:
    scheduler = None if record.denoiser else source.scheduler()
    config, notes = (
        configs.denoiser_config(options, scheduler, stage, str(source), None if record.denoiser else autoencoder),
        [],
    )
    if record.denoiser is None:
        origin = "latent diffusion's, since no scheduler was found" if scheduler is None else "from its scheduler"
        notes.append(f"betas {config.betas[0]} to {config.betas[1]} and {config.prediction} prediction: {origin}")
        if autoencoder is None:
            notes.append(f"latents taken as 1/{config.factor} of a side; if they are not, import the autoencoder first")
        if config.condition == "blank":
            notes.append(
                "inputs taken as: noisy latent, latent of the frame with its hole at -1, mask with 1 in the hole"
            )
    elif _architecture(record.denoiser) != _architecture(config):
        raise InputError(f"{source}: {OPTIONS_NAME} no longer describes the U-Net that its {_RECORD_KEY} entry records")
    config = record.denoiser or config
    shapes, whitening_shapes = _split({name: each.shape for name, each in shapes_of(config).items()})
    arrays = {_UNET + name: array for name, array in from_state_dict(source.state_dict(), shapes, str(source)).items()}
    for name, shape in whitening_shapes.items():
        identity = np.eye(shape[0]) if len(shape) == 2 else np.zeros(shape)
        values = np.asarray(record.whitening.get(name, ()) if record.denoiser else identity, np.float32)
        if values.size != identity.size or not np.isfinite(values).all():
            raise InputError(
                f"{source}: damaged {OPTIONS_NAME}: {name} in {_RECORD_KEY} is not {identity.size} numbers"
            )
        arrays[name] = values.reshape(shape)
    return Weights(config, arrays, record.steps, record.autoencoder), notes


def _architecture(config: DenoiserConfig) -> dict[str, Any]:
    return configs.unet_options(config) | {"sample_size": None}


def _split(named: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """A denoiser's entries: the U-Net's, by their names inside it, and the whitening's."""
    unet = {name.removeprefix(_UNET): each for name, each in named.items() if name.startswith(_UNET)}
    return unet, {name: each for name, each in named.items() if not name.startswith(_UNET)}


def _check_stage(stage: str) -> None:
    if stage not in ("autoencoder", *DENOISERS):
        raise InputError(f"cannot convert the stage {stage!r}; choose from autoencoder, {', '.join(DENOISERS)}")


def _refuse_other_files(root: epath.Path, ours: set[str]) -> None:
    if others := file_names(root) - ours:
        raise InputError(f"{root}: already holds {min(others)}; choose a new or empty folder for --out")
