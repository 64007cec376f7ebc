"""A small variational autoencoder that does all its work at the latent's resolution, and so is fast on a CPU."""

import jax
import jax.numpy as jnp
from flax import nnx

from polyp_jax.models import layers
from polyp_jax.models.config import PatchAutoencoderConfig
from polyp_jax.models.layers import Conv, Features, Images, Latent, Projected

_FACTOR = PatchAutoencoderConfig.factor
_PATCH = 3 * _FACTOR**2
_FIRST_LOG_VARIANCE = -9.0


class Trunk(nnx.Module):
    """No normalisation: a latent depends on its neighbourhood alone, whatever the size of the window."""

    def __init__(self, inputs: int, outputs: int, config: PatchAutoencoderConfig, rngs: nnx.Rngs) -> None:
        width = config.width
        self.conv_in = Conv(inputs, width, rngs, size=3 if inputs < _PATCH else 1, gain=3.0)
        self.first = nnx.List([Conv(width, width, rngs, gain=2.0) for _ in range(config.blocks)])
        self.second = nnx.List([Conv(width, width, rngs, gain=0.5) for _ in range(config.blocks)])
        self.conv_out = Conv(width, outputs, rngs, size=1, gain=0.05)

    def __call__(self, x: Features) -> Projected:
        x = self.conv_in(x)
        for first, second in zip(self.first, self.second, strict=True):
            x += second(nnx.silu(first(nnx.silu(x))))
        return self.conv_out(x)


class PatchAutoencoder(nnx.Module):
    """The first three channels start as the pooled colour, so training has only the detail left to learn."""

    def __init__(self, config: PatchAutoencoderConfig, rngs: nnx.Rngs) -> None:
        self.config = config
        self.encoder = Trunk(_PATCH, 2 * config.latent_channels, config, rngs)
        self.decoder = Trunk(config.latent_channels, _PATCH, config, rngs)

    def posterior(self, pixels: Images) -> tuple[Latent, Latent]:
        """The latent's mean and log variance."""
        mean, log_variance = jnp.split(self.encoder(layers.space_to_depth(pixels, _FACTOR)), 2, axis=-1)
        return mean.at[..., :3].add(layers.average_pool(pixels, _FACTOR)), log_variance + _FIRST_LOG_VARIANCE

    def encode(self, pixels: Images) -> Latent:
        return self.posterior(pixels)[0]

    def decode(self, latent: Latent) -> Images:
        detail = layers.depth_to_space(self.decoder(latent), _FACTOR)
        return detail + jax.image.resize(latent[..., :3], detail.shape, "linear")
