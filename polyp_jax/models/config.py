"""The shape of each network. A model folder stores these, so every field is checked and bounded when read.

A field that came after the first release is `UNSET` by default. It is then not written, and no model's hash changes.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

Width = Annotated[int, Meta(ge=1, le=8192)]
Depth = Annotated[int, Meta(ge=1, le=16)]
Widths = Annotated[tuple[Width, ...], Meta(min_length=1, max_length=8)]
Side = Annotated[int, Meta(ge=16, le=4096)]
Beta = Annotated[float, Meta(gt=0, lt=1)]
Scale = Annotated[float, Meta(ge=1e-6, le=1e6)]
Shift = Annotated[float, Meta(ge=-1e6, le=1e6)]

_FIRST_FACTOR = 4  # of every autoencoder in the first release


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen record that refuses fields it does not know."""


class PatchAutoencoderConfig(Config, frozen=True, tag="patch", tag_field="kind"):
    width: Width = 32
    blocks: Depth = 2
    latent_channels: Annotated[int, Meta(ge=3, le=64)] = 4
    factor: ClassVar[int] = _FIRST_FACTOR


class LdmAutoencoderConfig(Config, frozen=True, tag="ldm", tag_field="kind"):
    """The latent-diffusion autoencoder: variational, or vector-quantised when it has a codebook."""

    widths: Widths = (128, 256, 512)
    blocks: Depth = 2
    groups: Width = 32
    latent_channels: Width = 3
    codebook: Annotated[int, Meta(ge=0, le=2**18)] = 0
    # The diffused latent is (the encoder's - shift_factor - latents_mean) * scaling_factor / latents_std.
    scaling_factor: Scale = 1.0
    shift_factor: Shift | UnsetType = UNSET
    latents_mean: tuple[Shift, ...] | UnsetType = UNSET
    latents_std: tuple[Scale, ...] | UnsetType = UNSET
    without: tuple[Literal["quant_conv", "post_quant_conv", "attention"], ...] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if any(width % self.groups for width in self.widths):
            raise ValueError(f"widths {self.widths} must be multiples of the {self.groups} groups")
        if self.codebook and (self.scaling_factor != 1 or self.shift_factor or self.latents_mean or self.latents_std):
            raise ValueError("an autoencoder with a codebook has a scaling factor of 1, and no shift")
        if any(each and len(each) != self.latent_channels for each in (self.latents_mean, self.latents_std)):
            raise ValueError(f"latents_mean and latents_std need {self.latent_channels} values, one for each channel")

    @property
    def factor(self) -> int:
        """Pixels to one position of the latent."""
        return 2 ** (len(self.widths) - 1)

    def has(self, part: str) -> bool:
        return part not in (self.without or ())


AutoencoderConfig = PatchAutoencoderConfig | LdmAutoencoderConfig


class UNetConfig(Config, frozen=True):
    widths: Widths
    blocks: Depth = 2  # a level on the way down; the way up has one more
    attention_levels: tuple[int, ...] = ()  # the middle always attends
    head_width: Width = 32
    groups: Width = 32
    resampling: Literal["conv", "resnet"] = "conv"

    def __post_init__(self) -> None:
        if any(width % self.groups for width in self.widths):
            raise ValueError(f"widths {self.widths} must be multiples of the {self.groups} groups")
        if self.widths[0] % 2:
            raise ValueError(f"the first width, {self.widths[0]}, must be even: it is split into sines and cosines")
        if not set(self.attention_levels) <= set(range(len(self.widths))):
            raise ValueError(f"attention levels {self.attention_levels} must be from 0 to {len(self.widths) - 1}")
        attending = [width for level, width in enumerate(self.widths) if level in self.attention_levels]
        if any(width % self.head_width for width in [*attending, self.widths[-1]]):
            raise ValueError(f"widths with attention must be multiples of the head width, {self.head_width}")


class DenoiserConfig(Config, frozen=True, tag="denoiser", tag_field="kind"):
    unet: UNetConfig
    latent_channels: Width
    # What the network is told about a hole. `smooth`: the latent of a smooth fill, and it diffuses the difference from
    # that, in the hole alone. `blank`: the latent with a black hole, and it diffuses the whole latent.
    condition: Literal["none", "smooth", "blank"]
    window: Side  # pixels that the network sees
    resolution: Side  # the frame's long side at the closest that the window gets
    prediction: Literal["v", "epsilon"]
    betas: tuple[Beta, Beta]
    start: Annotated[int, Meta(ge=50, le=1000)] = 1000  # noise levels that are trained, and that sampling passes
    whiten: bool = True
    # These three act only in editing, so they can be changed in a trained model's config.json.
    temperature: Annotated[float, Meta(ge=0, le=2)] = 1.0  # scales the starting noise
    grain: Annotated[float, Meta(ge=0, le=32)] = 0.0  # a background borrows the detail finer than this, in px at 512 px
    sampling_steps: Annotated[int, Meta(ge=1, le=50)] | UnsetType = UNSET  # unset is as many as in the paper
    # The fill that a `smooth` condition starts from. `folds` carries edges through the hole, and unset does not.
    first_guess: Literal["folds"] | UnsetType = UNSET
    latent_factor: Literal[1, 2, 8, 16, 32, 64, 128] | UnsetType = UNSET  # its autoencoder's, if that is not 4

    def __post_init__(self) -> None:
        if self.window % self.stride:
            raise ValueError(f"the window, {self.window}, must be a multiple of {self.stride}")

    @property
    def input_channels(self) -> int:
        """The noisy latent's and, with a condition, its latent's and the mask's."""
        return self.latent_channels if self.condition == "none" else 2 * self.latent_channels + 1

    @property
    def factor(self) -> int:
        return self.latent_factor or _FIRST_FACTOR

    @property
    def stride(self) -> int:
        """Pixels to one position of the coarsest level."""
        return self.factor * 2 ** (len(self.unet.widths) - 1)

    def fits(self, autoencoder: AutoencoderConfig) -> bool:
        return (self.latent_channels, self.factor) == (autoencoder.latent_channels, autoencoder.factor)


def latent_fields(autoencoder: AutoencoderConfig) -> dict[str, Any]:
    """The fields of a denoiser that its autoencoder decides."""
    factor = UNSET if autoencoder.factor == _FIRST_FACTOR else autoencoder.factor
    return {"latent_channels": autoencoder.latent_channels, "latent_factor": factor}


class SegmenterConfig(Config, frozen=True, tag="segmenter", tag_field="kind"):
    widths: Widths
    size: Side  # every frame is resized to this square
    groups: Width = 8

    def __post_init__(self) -> None:
        if self.size % self.stride or any(width % self.groups for width in self.widths):
            raise ValueError(f"size must be a multiple of {self.stride}, and widths of the {self.groups} groups")

    @property
    def stride(self) -> int:
        return 4 * 2 ** (len(self.widths) - 1)


NetworkConfig = PatchAutoencoderConfig | LdmAutoencoderConfig | DenoiserConfig | SegmenterConfig
