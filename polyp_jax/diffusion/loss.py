"""The denoising loss (Polyp-E, Eq. 1)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from polyp_jax.diffusion.sampling import Denoise, LatentMask
from polyp_jax.diffusion.schedule import Schedule, Timestep
from polyp_jax.models.layers import Latent


def denoising_loss(
    denoise: Denoise,
    schedule: Schedule,
    clean: Latent,
    noise: Latent,
    timestep: Timestep,
    region: LatentMask | float,
    min_snr: float = 0.0,
) -> tuple[Float[Array, " batch"], Latent]:
    """Each example's mean squared error over `region`, 0 where that is empty; and the estimate of the clean latent.

    A `min_snr` above 0 weights each example by `min_snr_weight`. Its authors use 5.
    """
    noisy = schedule.add_noise(clean, noise, timestep)
    output = denoise(noisy, timestep)
    error = output - schedule.target(clean, noise, timestep)
    weight = jnp.broadcast_to(region, error.shape)
    loss = (weight * error**2).sum((1, 2, 3)) / jnp.maximum(weight.sum((1, 2, 3)), 1)
    if min_snr:
        loss *= min_snr_weight(schedule, timestep, min_snr)
    return loss, schedule.separate(noisy, output, timestep)[0]


def min_snr_weight(schedule: Schedule, timestep: Timestep, limit: float) -> Float[Array, " rows"]:
    """Makes the error of the clean latent count min(SNR, `limit`) times, whatever is predicted (Hang et al., 2023)."""
    signal, sigma = schedule.scales(timestep)
    snr = (signal / sigma).ravel() ** 2
    return jnp.minimum(snr, limit) / (snr if schedule.prediction == "epsilon" else snr + 1)
