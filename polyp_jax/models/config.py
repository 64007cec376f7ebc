"""The shape of each network. A model folder stores these, so every field is checked and bounded when read."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType

LATENT_FACTOR = 4

Width = Annotated[int, Meta(ge=1, le=8192)]
Depth = Annotated[int, Meta(ge=1, le=16)]
Widths = Annotated[tuple[Width, ...], Meta(min_length=1, max_length=8)]
Side = Annotated[int, Meta(ge=16, le=4096)]
Beta = Annotated[float, Meta(gt=0, lt=1)]


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    """A frozen record that refuses fields it does not know."""


class PatchAutoencoderConfig(Config, frozen=True, tag="patch", tag_field="kind"):
    width: Width = 32
    blocks: Depth = 2
    latent_channels: Annotated[int, Meta(ge=3, le=64)] = 4


class LdmAutoencoderConfig(Config, frozen=True, tag="ldm", tag_field="kind"):
    """The latent-diffusion f4 autoencoder: variational, or vector-quantised when it has a codebook."""

    widths: tuple[Width, Width, Width] = (128, 256, 512)
    blocks: Depth = 2
    groups: Width = 32
    latent_channels: Width = 3
    codebook: Annotated[int, Meta(ge=0, le=2**18)] = 0
    scaling_factor: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0  # from the encoder's latent to the diffused one

    def __post_init__(self) -> None:
        if any(width % self.groups for width in self.widths):
            raise ValueError(f"widths {self.widths} must be multiples of the {self.groups} groups")
        if self.codebook and self.scaling_factor != 1:
            raise ValueError("an autoencoder with a codebook has a scaling factor of 1")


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

    def __post_init__(self) -> None:
        if self.window % self.stride:
            raise ValueError(f"the window, {self.window}, must be a multiple of {self.stride}")

    @property
    def input_channels(self) -> int:
        """The noisy latent's and, with a condition, its latent's and the mask's."""
        return self.latent_channels if self.condition == "none" else 2 * self.latent_channels + 1

    @property
    def stride(self) -> int:
        """Pixels to one position of the coarsest level."""
        return LATENT_FACTOR * 2 ** (len(self.unet.widths) - 1)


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
