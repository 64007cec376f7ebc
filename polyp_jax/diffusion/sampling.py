"""Deterministic DDIM, and the paper's blended variant of it. Each loop is one `lax.scan` over a batch."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from polyp_jax.diffusion.schedule import TIMESTEPS, Schedule, Timestep, step_timesteps
from polyp_jax.models.layers import Latent

Denoise = Callable[[Latent, Timestep], Latent]
LatentMask = Float[Array, "batch latent_height latent_width 1"] | Float[Array, ""]  # a scalar holds everywhere
Step = tuple[Timestep, Timestep]  # from, to


def ddim_step(denoise: Denoise, schedule: Schedule, latent: Latent, step: Step) -> Latent:
    now, then = step
    clean, noise = schedule.separate(latent, denoise(latent, jnp.broadcast_to(now, len(latent))), now)
    return schedule.add_noise(clean, noise, then)


def blend_step(
    denoise: Denoise, schedule: Schedule, latent: Latent, polyp: Latent, mask: LatentMask, noise: Latent, step: Step
) -> Latent:
    """Denoise once, then put the polyp back at the new noise level (Polyp-E, Eq. 3). The last level is clean."""
    return mask * schedule.add_noise(polyp, noise, step[1]) + (1 - mask) * ddim_step(denoise, schedule, latent, step)


def ddim_loop(denoise: Denoise, schedule: Schedule, noise: Latent, steps: int, start: int = TIMESTEPS) -> Latent:
    """Sample from noise alone: the latent at `start`, were the clean one zero."""

    def advance(latent: Latent, step: Step) -> tuple[Latent, None]:
        return ddim_step(denoise, schedule, latent, step), None

    first = noise if start == TIMESTEPS else schedule.add_noise(jnp.zeros_like(noise), noise, jnp.asarray(start - 1))
    return _run_steps(advance, first, steps, start)


def blend_loop(
    denoise: Denoise,
    schedule: Schedule,
    background: Latent,
    polyp: Latent,
    mask: LatentMask,
    noise: Latent,
    steps: int,
    start: int,
) -> Latent:
    """Noise the background to `start`, and denoise it around the polyp."""

    def advance(latent: Latent, step: Step) -> tuple[Latent, None]:
        return blend_step(denoise, schedule, latent, polyp, mask, noise, step), None

    return _run_steps(advance, schedule.add_noise(background, noise, jnp.asarray(start - 1)), steps, start)


def _run_steps(advance: Callable[[Latent, Step], tuple[Latent, None]], first: Latent, steps: int, start: int) -> Latent:
    before, after = step_timesteps(steps, start)
    return jax.lax.scan(advance, first, (jnp.asarray(before), jnp.asarray(after)))[0]
