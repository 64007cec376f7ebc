"""The scale of latents, measured on training examples: a denoiser's whitening, and an autoencoder's scaling factor."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import Array

from polyp_jax.data.examples import Example
from polyp_jax.diffusion.latents import encode
from polyp_jax.models.config import DenoiserConfig, LdmAutoencoderConfig
from polyp_jax.models.networks import Arrays, assemble, shapes_of
from polyp_jax.training.objectives import conditioned, with_pixels
from polyp_jax.weights.folder import Weights

_WEAKEST_CHANNEL = 0.01  # of the strongest one's variance; whitening further would only amplify noise


def whitening(config: DenoiserConfig, autoencoder: Weights, batches: Iterable[Example]) -> dict[str, np.ndarray]:
    """The arrays of the denoiser's two `Whitening` maps: the identity, unless the config asks for them."""
    channels = config.latent_channels
    identity = {"mean": np.zeros(channels), "matrix": np.eye(channels), "inverse": np.eye(channels)}
    maps = {"target": identity, "context": identity}

    @jax.jit
    def moments(arrays: Arrays, batch: dict[str, Any]) -> dict[str, Array]:
        network, batch = assemble(autoencoder.config, arrays), with_pixels(batch)
        model = conditioned(assemble(config, shapes_of(config)), network, batch, jnp.float32)
        latent = encode(network, batch["pixels"])
        return {"target": _moments(latent - model.base, model.region), "context": _moments(latent, 1.0)}

    if config.whiten:
        parts = [jax.device_get(moments(dict(autoencoder.arrays), batch)) for batch in batches]
        maps = {name: _fit(np.array([part[name] for part in parts], np.float64).sum(0)) for name in maps}
    return {f"{name}.{key}": array.astype(np.float32) for name, fit in maps.items() for key, array in fit.items()}


def with_measured_scale(weights: Weights, batches: Iterable[Example]) -> Weights:
    """A variational autoencoder whose latents have a standard deviation of 1, as a noise schedule assumes."""
    config = weights.config
    if not isinstance(config, LdmAutoencoderConfig) or config.codebook:
        return weights
    latents = jax.jit(lambda arrays, batch: encode(assemble(config, arrays), with_pixels(batch)["pixels"]))
    spread = np.std([latents(dict(weights.arrays), batch) for batch in batches], dtype=np.float64)
    spread = multihost_utils.broadcast_one_to_all(np.float32(spread))  # it becomes part of each host's programs
    factor = float(f"{np.clip(config.scaling_factor / max(float(spread), 1e-12), 1e-6, 1e6):.5g}")
    return replace(weights, config=msgspec.structs.replace(config, scaling_factor=factor))


def _moments(latent: Array, weight: Array | float) -> Array:
    """Weighted sums of the products of (1, latent) with itself: the count, the sums and the sums of products."""
    padded = jnp.concatenate([jnp.ones_like(latent[..., :1]), latent], axis=-1)
    return jnp.einsum("bhwi,bhwj->ij", padded * weight, padded, precision="highest")


def _fit(moments: np.ndarray) -> dict[str, np.ndarray]:
    moments = moments / max(moments[0, 0], 1)
    mean = moments[0, 1:]
    variances, axes = np.linalg.eigh(moments[1:, 1:] - np.outer(mean, mean))
    spread = np.sqrt(np.maximum(variances, max(_WEAKEST_CHANNEL * variances.max(), 1e-8)))
    return {"mean": mean, "matrix": (axes / spread) @ axes.T, "inverse": (axes * spread) @ axes.T}
