"""The denoising loss (Polyp-E, Eq. 1)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from polyp_jax.diffusion.sampling import Denoise, LatentMask
from polyp_jax.diffusion.schedule import Schedule, Timestep
from polyp_jax.models.layers import Latent


def denoising_loss(
    denoise: Denoise, schedule: Schedule, clean: Latent, noise: Latent, timestep: Timestep, region: LatentMask | float
) -> tuple[Float[Array, " batch"], Latent]:
    """Each example's mean squared error over `region`, 0 where that is empty; and the estimate of the clean latent."""
    noisy = schedule.add_noise(clean, noise, timestep)
    output = denoise(noisy, timestep)
    error = output - schedule.target(clean, noise, timestep)
    weight = jnp.broadcast_to(region, error.shape)
    loss = (weight * error**2).sum((1, 2, 3)) / jnp.maximum(weight.sum((1, 2, 3)), 1)
    return loss, schedule.separate(noisy, output, timestep)[0]
