"""What a denoiser is given and what it diffuses. Training and editing both come through here, so they cannot differ."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool

from polyp_jax.diffusion.sampling import LatentMask
from polyp_jax.diffusion.schedule import Schedule, Timestep
from polyp_jax.models.denoiser import Denoiser
from polyp_jax.models.layers import Images, Latent, space_to_depth
from polyp_jax.models.networks import Autoencoder

PixelMask = Bool[Array, "batch height width"]


def latent_mask(mask: PixelMask, factor: int) -> LatentMask:
    """Max-pooled, so that a thin band is not lost."""
    return space_to_depth(mask[..., None], factor).any(-1, keepdims=True).astype(jnp.float32)


def encode(autoencoder: Autoencoder, pixels: Images, dtype: DTypeLike = jnp.float32) -> Latent:
    return autoencoder.encode(pixels.astype(dtype)).astype(jnp.float32)


@dataclass(frozen=True)
class Conditioned:
    """A denoiser bound to one batch's holes, or to none."""

    denoiser: Denoiser
    context: Latent | None = None
    hole: LatentMask | None = None
    dtype: DTypeLike = jnp.float32

    @classmethod
    def on_hole(
        cls, denoiser: Denoiser, autoencoder: Autoencoder, filled: Images, hole: PixelMask, dtype: DTypeLike
    ) -> "Conditioned":
        """`filled` has its hole filled smoothly from outside, and holds nothing of what was there."""
        if denoiser.config.condition == "blank":
            filled = jnp.where(hole[..., None], -1, filled)
        return cls(denoiser, encode(autoencoder, filled, dtype), latent_mask(hole, autoencoder.config.factor), dtype)

    @property
    def schedule(self) -> Schedule:
        return Schedule(self.denoiser.config.betas, self.denoiser.config.prediction)

    @property
    def base(self) -> Latent | float:
        """The latent from which the diffused one is a difference."""
        return self.context if self.context is not None and self.denoiser.config.condition == "smooth" else 0.0

    @property
    def region(self) -> LatentMask | float:
        """1 where the latent is diffused."""
        return self.hole if self.hole is not None and self.denoiser.config.condition == "smooth" else 1.0

    def to_diffused(self, latent: Latent) -> Latent:
        return self.denoiser.target(latent - self.base) * self.region

    def from_diffused(self, diffused: Latent) -> Latent:
        return self.base + self.denoiser.target.undo(diffused) * self.region

    def __call__(self, noisy: Latent, timestep: Timestep) -> Latent:
        parts = [noisy * self.region]
        if self.context is not None and self.hole is not None:
            parts += [self.denoiser.context(self.context), 2 * self.hole - 1]
        return self.denoiser.unet(jnp.concatenate(parts, -1).astype(self.dtype), timestep).astype(jnp.float32)
