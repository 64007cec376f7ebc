"""The noise schedule, and the algebra between a clean latent, its noise and their mixture."""

from dataclasses import dataclass
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from polyp_jax.models.layers import Latent

TIMESTEPS = 1000  # diffusers' `num_train_timesteps`
CLEAN = -1  # the timestep after the last, with no noise at all

Timestep = Int[Array, ""] | Int[Array, " batch"]  # one for the whole batch, or one for each row


@dataclass(frozen=True)
class Schedule:
    """1,000 noise levels whose betas are linear in their square root."""

    betas: tuple[float, float]
    prediction: Literal["v", "epsilon"]

    @property
    def alphas_cumprod(self) -> np.ndarray:
        return np.cumprod(1 - np.linspace(self.betas[0] ** 0.5, self.betas[1] ** 0.5, TIMESTEPS) ** 2)

    def scales(self, timestep: Timestep) -> tuple[Array, Array]:
        """The weights of signal and noise, shaped to multiply a batch of latents."""
        kept = np.append(1.0, self.alphas_cumprod)
        signal, noise = (jnp.asarray(np.sqrt(share), jnp.float32)[timestep - CLEAN] for share in (kept, 1 - kept))
        return signal.reshape(-1, 1, 1, 1), noise.reshape(-1, 1, 1, 1)

    def add_noise(self, clean: Latent, noise: Latent, timestep: Timestep) -> Latent:
        signal, sigma = self.scales(timestep)
        return signal * clean + sigma * noise

    def target(self, clean: Latent, noise: Latent, timestep: Timestep) -> Latent:
        """What the network is trained to output."""
        signal, sigma = self.scales(timestep)
        return noise if self.prediction == "epsilon" else signal * noise - sigma * clean

    def separate(self, noisy: Latent, output: Latent, timestep: Timestep) -> tuple[Latent, Latent]:
        """The clean latent and the noise that the network's output implies."""
        signal, sigma = self.scales(timestep)
        if self.prediction == "epsilon":
            return (noisy - sigma * output) / signal, output
        return signal * noisy - sigma * output, signal * output + sigma * noisy


def step_timesteps(steps: int, start: int = TIMESTEPS) -> tuple[np.ndarray, np.ndarray]:
    """The timestep before each step and after it: evenly spaced from `start - 1` (diffusers' `trailing`)."""
    timesteps = np.rint(np.linspace(start, 0, steps + 1)).astype(np.int32) - 1
    return timesteps[:-1], timesteps[1:]
