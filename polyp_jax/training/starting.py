"""What a run takes from other models: the U-Net of another stage, frozen arrays, and a perceptual network."""

import numpy as np
from flax import nnx
from msgspec.structs import replace

from polyp_jax.models.config import DenoiserConfig, NetworkConfig
from polyp_jax.models.networks import shapes_of
from polyp_jax.training.perceptual import read_features
from polyp_jax.training.settings import PERCEPTUAL_MODEL, Settings
from polyp_jax.weights.folder import Weights
from polyp_metrics.errors import InputError

NO_FEATURES = (
    "the autoencoder trains with no perceptual loss, and will be blurrier. That loss needs {} from the Hugging Face "
    "Hub, or a copy of it as `perceptual_model` in --config"
)
_FIRST_KERNEL = "unet.conv_in.kernel"


def borrowed(network: NetworkConfig, lender: Weights) -> Weights:
    """A stage's denoiser with the U-Net of another, such as an inpainter from an unconditional model.

    Inputs that the lender did not have start at zero, so the U-Net first computes what it did before. The result names
    no autoencoder, so its whitening is measured again.
    """
    assert isinstance(network, DenoiserConfig)
    taken = ("unet", "latent_channels", "latent_factor", "window", "resolution", "prediction", "betas", "whiten")
    network = replace(network, **{name: getattr(lender.config, name) for name in taken})
    kernel = np.zeros(shapes_of(network)[_FIRST_KERNEL].shape, np.float32)
    shared = min(network.input_channels, lender.config.input_channels)  # the noisy latent comes first
    kernel[:, :, :shared] = lender.arrays[_FIRST_KERNEL][:, :, :shared]
    return Weights(network, {**lender.arrays, _FIRST_KERNEL: kernel}, lender.steps)


def check_freezing(stage: str, settings: Settings) -> None:
    names = shapes_of(settings.network, nnx.Param)
    for pattern in settings.freeze:
        if not any(map(replace(settings, freeze=(pattern,)).freezes, names)):
            parts = sorted({".".join(name.split(".")[: 1 + name.startswith("unet.")]) for name in names})
            raise InputError(f"`freeze`: the {stage} network has no {pattern!r}; its parts are {', '.join(parts)}")
    if all(map(settings.freezes, names)):
        raise InputError(f"`freeze` leaves nothing of the {stage} network to train")


def check_features(settings: Settings) -> None:
    try:
        if settings.perceptual:
            read_features(settings.perceptual_model)
    except InputError as error:
        raise InputError(f"the perceptual loss needs a ResNet-18 (see `perceptual_model`): {error}") from error


def has_features(settings: Settings) -> bool:
    """False if they need the default perceptual network, and it is out of reach. One that the user named must open."""
    try:
        check_features(settings)
    except InputError:
        return settings.perceptual_model != PERCEPTUAL_MODEL
    return True
