"""Our configs and diffusers'. An option that would change what a network computes is either supported or refused."""

from collections.abc import Mapping
from typing import Any

import msgspec

from polyp_jax.models.config import AutoencoderConfig, DenoiserConfig, LdmAutoencoderConfig, UNetConfig, latent_fields
from polyp_metrics.errors import InputError

Options = dict[str, Any]

AUTOENCODERS = ("AutoencoderKL", "VQModel")
UNET = "UNet2DModel"

# Options of which we support one value. It is diffusers' default too, so an absent option passes.
_FIXED_AUTOENCODER = {
    "in_channels": 3,
    "out_channels": 3,
    "act_fn": "silu",
    "norm_type": "group",
}
_OPTIONAL_PARTS = {
    "quant_conv": "use_quant_conv",
    "post_quant_conv": "use_post_quant_conv",
    "attention": "mid_block_add_attention",
}
_NORMALISATION = ("shift_factor", "latents_mean", "latents_std")
_FIXED_UNET = {
    "act_fn": "silu",
    "add_attention": True,
    "attn_norm_num_groups": None,
    "center_input_sample": False,
    "class_embed_type": None,
    "downsample_padding": 1,
    "flip_sin_to_cos": True,
    "freq_shift": 0,
    "mid_block_scale_factor": 1,
    "mid_block_type": "UNetMidBlock2D",
    "norm_eps": 1e-5,
    "num_class_embeds": None,
    "resnet_time_scale_shift": "default",
    "time_embedding_type": "positional",
}
_FIXED_SCHEDULER = {
    "beta_schedule": "scaled_linear",
    "num_train_timesteps": 1000,
    "rescale_betas_zero_snr": False,
    "trained_betas": None,
}
_DEFAULT_SCHEDULER = {"beta_schedule": "linear", "beta_start": 1e-4, "beta_end": 0.02, "prediction_type": "epsilon"}
_PREDICTIONS = {"epsilon": "epsilon", "v": "v_prediction"}


class _AutoencoderOptions(msgspec.Struct):
    """The options that we read, with diffusers' defaults."""

    block_out_channels: tuple[int, ...] = (64,)
    down_block_types: tuple[str, ...] = ("DownEncoderBlock2D",)
    up_block_types: tuple[str, ...] = ("UpDecoderBlock2D",)
    layers_per_block: int = 1
    norm_num_groups: int = 32
    latent_channels: int | None = None
    num_vq_embeddings: int = 256
    vq_embed_dim: int | None = None
    scaling_factor: float = 0.18215
    shift_factor: float | None = None
    latents_mean: tuple[float, ...] | None = None
    latents_std: tuple[float, ...] | None = None
    use_quant_conv: bool = True
    use_post_quant_conv: bool = True
    mid_block_add_attention: bool = True


class _UNetOptions(msgspec.Struct):
    block_out_channels: tuple[int, ...] = (224, 448, 672, 896)
    down_block_types: tuple[str, ...] = ("DownBlock2D", *["AttnDownBlock2D"] * 3)
    up_block_types: tuple[str, ...] = (*["AttnUpBlock2D"] * 3, "UpBlock2D")
    downsample_type: str = "conv"
    upsample_type: str = "conv"
    layers_per_block: int = 2
    attention_head_dim: int = 8
    norm_num_groups: int = 32
    in_channels: int = 3
    out_channels: int = 3
    sample_size: int | tuple[int, int] | None = None


def autoencoder_options(config: LdmAutoencoderConfig) -> Options:
    options = {
        "_class_name": "VQModel" if config.codebook else "AutoencoderKL",
        "block_out_channels": config.widths,
        "down_block_types": ("DownEncoderBlock2D",) * len(config.widths),
        "up_block_types": ("UpDecoderBlock2D",) * len(config.widths),
        "layers_per_block": config.blocks,
        "norm_num_groups": config.groups,
        "latent_channels": config.latent_channels,
        "scaling_factor": config.scaling_factor,
        "sample_size": 512,  # diffusers reads it only as the side of a tile
    }
    options |= {name: value for name in _NORMALISATION if (value := getattr(config, name))}
    options |= {name: False for part, name in _OPTIONAL_PARTS.items() if not config.has(part)}
    return options | ({"num_vq_embeddings": config.codebook} if config.codebook else {})


def unet_options(config: DenoiserConfig) -> Options:
    unet = config.unet
    down, up = _block_types(len(unet.widths), unet.attention_levels, unet.resampling)
    return {
        "_class_name": UNET,
        "block_out_channels": unet.widths,
        "down_block_types": down,
        "up_block_types": up,
        "downsample_type": unet.resampling,
        "upsample_type": unet.resampling,
        "layers_per_block": unet.blocks,
        "attention_head_dim": unet.head_width,
        "norm_num_groups": unet.groups,
        "in_channels": config.input_channels,
        "out_channels": config.latent_channels,
        "sample_size": config.window // config.factor,
    }


def scheduler_options(config: DenoiserConfig) -> Options:
    return _FIXED_SCHEDULER | {
        "_class_name": "DDIMScheduler",
        "beta_start": config.betas[0],
        "beta_end": config.betas[1],
        "prediction_type": _PREDICTIONS[config.prediction],
        "timestep_spacing": "trailing",
        "clip_sample": False,
        "set_alpha_to_one": True,
    }


def autoencoder_config(options: Options, source: str) -> LdmAutoencoderConfig:
    _require(options, _FIXED_AUTOENCODER, source)
    read, quantized = _convert(options, _AutoencoderOptions, source), options["_class_name"] == "VQModel"
    channels = read.latent_channels or (3 if quantized else 4)
    config = {
        "widths": read.block_out_channels,
        "blocks": read.layers_per_block,
        "groups": read.norm_num_groups,
        "latent_channels": channels,
        "codebook": read.num_vq_embeddings if quantized else 0,
        # Latent diffusion takes VQ latents as they are; a VQModel's factor is a default copied from Stable Diffusion.
        "scaling_factor": 1.0 if quantized else read.scaling_factor,
    }
    newer = {name: getattr(read, name) for name in _NORMALISATION}
    newer["without"] = [part for part, name in _OPTIONAL_PARTS.items() if not getattr(read, name)]
    ours = _convert(config | {name: value for name, value in newer.items() if value}, LdmAutoencoderConfig, source)
    wanted = {name: autoencoder_options(ours)[name] for name in ("down_block_types", "up_block_types")}
    _require(msgspec.structs.asdict(read), wanted, source)
    _require({"vq_embed_dim": read.vq_embed_dim or channels}, {"vq_embed_dim": channels}, source)
    return ours


def denoiser_config(
    options: Options, scheduler: Options | None, stage: str, source: str, autoencoder: AutoencoderConfig | None = None
) -> DenoiserConfig:
    """A U-Net from elsewhere, taken to work as latent diffusion's do. Without a scheduler, it gets their betas."""
    read, autoencoder = _convert(options, _UNetOptions, source), autoencoder or LdmAutoencoderConfig()
    side = max(read.sample_size) if isinstance(read.sample_size, tuple) else read.sample_size or 128
    config = {
        "unet": msgspec.to_builtins(unet_config(options, source)),
        "latent_channels": read.out_channels,
        "condition": "none" if stage == "blend" else "blank",
        "window": side * autoencoder.factor,
        "resolution": side * autoencoder.factor,
        "prediction": "epsilon",
        "betas": (0.0015, 0.0195 if stage == "blend" else 0.0205),
        "start": 200 if stage == "blend" else 1000,
        "whiten": False,
    }
    if factor := latent_fields(autoencoder)["latent_factor"]:
        config["latent_factor"] = factor
    if scheduler is not None:
        scheduler = _DEFAULT_SCHEDULER | scheduler
        _require(scheduler, _FIXED_SCHEDULER, f"{source}, in its scheduler")
        ours = [name for name, theirs in _PREDICTIONS.items() if theirs == scheduler["prediction_type"]]
        if not ours:
            raise InputError(f"{source}: its scheduler's prediction_type must be epsilon or v_prediction")
        config |= {"prediction": ours[0], "betas": (scheduler["beta_start"], scheduler["beta_end"])}
    denoiser = _convert(config, DenoiserConfig, source)
    if read.in_channels != denoiser.input_channels:
        needs = "the noisy latent" if stage == "blend" else "the noisy latent, the masked frame's latent and the mask"
        raise InputError(
            f"{source}: this U-Net takes {read.in_channels} channels, and the {stage} stage gives it "
            f"{denoiser.input_channels}: {needs}"
        )
    return denoiser


def unet_config(options: Options, source: str) -> UNetConfig:
    _require(options, _FIXED_UNET, source)
    read = _convert(options, _UNetOptions, source)
    attending = tuple(level for level, kind in enumerate(read.down_block_types) if kind == "AttnDownBlock2D")
    by_resnet = (
        read.downsample_type == "resnet" if 0 in attending else "ResnetDownsampleBlock2D" in read.down_block_types
    )
    resampling = "resnet" if by_resnet else "conv"
    down, up = _block_types(len(read.block_out_channels), attending, resampling)
    wanted: Options = {"down_block_types": down, "up_block_types": up}
    # Only blocks with attention read these two options, and the last level of each way does not resample.
    if any(level < len(down) - 1 for level in attending):
        wanted["downsample_type"] = resampling
    if any(level > 0 for level in attending):
        wanted["upsample_type"] = resampling
    _require(msgspec.structs.asdict(read), wanted, source)
    config = {
        "widths": read.block_out_channels,
        "blocks": read.layers_per_block,
        "attention_levels": attending,
        "head_width": read.attention_head_dim,
        "groups": read.norm_num_groups,
        "resampling": resampling,
    }
    return _convert(config, UNetConfig, source)


def _block_types(levels: int, attending: tuple[int, ...], resampling: str) -> tuple[tuple[str, ...], ...]:
    def kind(way: str, level: int) -> str:
        if level in attending:
            return f"Attn{way}Block2D"
        return f"Resnet{way}sampleBlock2D" if resampling == "resnet" else f"{way}Block2D"

    return tuple(kind("Down", each) for each in range(levels)), tuple(kind("Up", each) for each in range(levels))[::-1]


def _require(options: Mapping[str, Any], wanted: Mapping[str, Any], source: str) -> None:
    for name, value in wanted.items():
        found = options.get(name, value)
        if found != value and (found, value) != ("swish", "silu"):  # two names of one function
            raise InputError(f"{source}: {name} is {options[name]!r}, and only {value!r} is supported here")


def _convert(values: Mapping[str, Any], kind: type[Any], source: str) -> Any:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: unsupported config: {error}") from error
