"""What decides the outcome of training one stage."""

from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta

from polyp_jax.data.examples import Framing
from polyp_jax.models.config import AutoencoderConfig, Config, DenoiserConfig, NetworkConfig, Side

PERCEPTUAL_MODEL = "timm/resnet18.a1_in1k"  # on the Hugging Face Hub

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]


class Settings(Config, frozen=True):
    network: NetworkConfig
    crop: Side  # of a training example, in pixels
    resolution: Side  # of the frames that examples are cut from, on the long side
    steps: Count
    batch_size: Count  # over all devices and all accumulation steps
    learning_rate: Annotated[float, Meta(gt=0, le=1e30)]
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    weight_decay: Annotated[float, Meta(ge=0, le=1e30)] = 0.0
    warmup: Count = 50
    ema: Annotated[float, Meta(ge=0, lt=1)] = 0.998
    seed: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0
    precision: Literal["float32", "bfloat16"] = "float32"  # of the computing; weights are always float32
    accumulate: Count = 1
    remat: bool = False
    quick_compile: bool = False  # on a CPU, a third of the compiling for steps that take twice as long
    save_every: Count = 500
    log_every: Count = 50
    keep: Literal["last", "best"] = "last"  # the checkpoint that the model gets; `best` is by held-out samples
    dropout: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    freeze: tuple[str, ...] = ()  # names of arrays that do not learn, or of their parents; * stands for anything
    # For a denoiser.
    structure: Weight = 0.0  # of an inpainter's loss on decoded edges
    min_snr: Weight = 0.0  # the most that a low noise level counts; 0 weights all alike
    init_stage: Literal["background", "blend", "boundary"] | None = None  # whose U-Net in --init it starts from
    cached_crops: Annotated[int, Meta(ge=0, le=4096)] = 0  # of each frame, which `blend` encodes once; 0 is none
    # For an autoencoder.
    perceptual: Weight = 0.0
    perceptual_model: str = PERCEPTUAL_MODEL
    adversarial: Weight = 0.0
    adversarial_from: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0  # the step; until then only the critic learns

    def __post_init__(self) -> None:
        stride = self.network.factor if isinstance(self.network, AutoencoderConfig) else self.network.stride
        if self.crop % stride:
            raise ValueError(f"the crop, {self.crop}, must be a multiple of {stride} for this network")
        if self.batch_size % self.accumulate:
            raise ValueError(f"the batch size, {self.batch_size}, must be a multiple of accumulate, {self.accumulate}")

    @property
    def framing(self) -> Framing:
        if isinstance(network := self.network, DenoiserConfig):
            return Framing(self.crop, max(network.window, self.crop), self.resolution, network.first_guess == "folds")
        return Framing(self.crop, self.crop, self.resolution)

    def freezes(self, name: str) -> bool:
        return any(fnmatchcase(name, each) or fnmatchcase(name, f"{each}.*") for each in self.freeze)

    def splits_over(self, devices: int) -> bool:
        return self.batch_size % (devices * self.accumulate) == 0
