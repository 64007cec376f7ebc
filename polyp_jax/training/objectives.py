"""What each stage learns from, its loss, and the pictures that show how it is doing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array

from polyp_jax.data.examples import Draw, band_example, hole_example, segmenter_example, tissue_example
from polyp_jax.diffusion.latents import Conditioned, encode
from polyp_jax.diffusion.loss import denoising_loss
from polyp_jax.diffusion.stages import STEPS, blend, inpaint, row_noise
from polyp_jax.models.denoiser import Denoiser
from polyp_jax.models.layers import Images
from polyp_jax.models.networks import Autoencoder
from polyp_jax.models.segmenter import Segmenter
from polyp_jax.training.settings import Settings
from polyp_jax.training.structure import structure_loss

# Beside its example, each row has a `key`, and a `level` from 0 to 1 that is spread evenly over the batch.
Batch = dict[str, Array]

_KL_WEIGHT = 1e-4  # enough to learn a variance; the latent is shaped by the denoisers' whitening, not by the prior
_COMMITMENT = 0.25


@dataclass(frozen=True)
class Objective:
    """Both functions take the network, the frozen autoencoder (None unless for a denoiser), a batch and settings."""

    draw: Draw
    loss: Callable[[Any, Any, Batch, Settings], Array]  # one value a row
    preview: Callable[[Any, Any, Batch, Settings], list[Images]]  # the rows of a sample sheet


def _keys(batch: Batch) -> Array:
    return jax.random.wrap_key_data(batch["key"], impl="threefry2x32")


def autoencoder_loss(autoencoder: Any, _: None, batch: Batch, settings: Settings) -> Array:
    pixels, dtype = batch["pixels"], settings.precision
    if getattr(autoencoder, "quantize", None) is None:
        mean, log_variance = (part.astype(jnp.float32) for part in autoencoder.posterior(pixels.astype(dtype)))
        latent = mean + jnp.exp(log_variance / 2) * row_noise(_keys(batch), mean)
        decoded = autoencoder.decode(latent.astype(dtype))
        penalty = _KL_WEIGHT * (mean**2 + jnp.exp(log_variance) - log_variance - 1) / 2
    else:
        latent, fixed = encode(autoencoder, pixels, dtype), jax.lax.stop_gradient
        code = autoencoder.quantize(latent)
        decoded = autoencoder.decode((latent + fixed(code - latent)).astype(dtype), quantize=False)
        penalty = (code - fixed(latent)) ** 2 + _COMMITMENT * (latent - fixed(code)) ** 2
    return jnp.abs(decoded - pixels).mean((1, 2, 3)) + penalty.mean((1, 2, 3))


def autoencoder_preview(autoencoder: Autoencoder, _: None, batch: Batch, settings: Settings) -> list[Images]:
    return [batch["pixels"], autoencoder.decode(autoencoder.encode(batch["pixels"].astype(settings.precision)))]


def conditioned(denoiser: Denoiser, autoencoder: Autoencoder, batch: Batch, dtype: DTypeLike) -> Conditioned:
    if denoiser.config.condition == "none":
        return Conditioned(denoiser, dtype=dtype)
    return Conditioned.on_hole(denoiser, autoencoder, batch["filled"], batch["hole"], dtype)


def denoiser_loss(denoiser: Denoiser, autoencoder: Autoencoder, batch: Batch, settings: Settings) -> Array:
    model = conditioned(denoiser, autoencoder, batch, settings.precision)
    clean = model.to_diffused(encode(autoencoder, batch["pixels"], settings.precision))
    timestep = jnp.minimum(batch["level"] * denoiser.config.start, denoiser.config.start - 1).astype(jnp.int32)
    loss, estimate = denoising_loss(
        model, model.schedule, clean, row_noise(_keys(batch), clean), timestep, model.region
    )
    if not settings.structure or "hole" not in batch:
        return loss
    painted = autoencoder.decode(model.from_diffused(estimate).astype(settings.precision)).astype(jnp.float32)
    return loss + settings.structure * structure_loss(painted, batch["pixels"], batch["hole"])


def inpainting_preview(denoiser: Denoiser, autoencoder: Autoencoder, batch: Batch, settings: Settings) -> list[Images]:
    pixels, hole = batch["pixels"], batch["hole"][..., None]
    painted = inpaint(
        autoencoder, denoiser, batch["filled"], batch["hole"], _keys(batch), STEPS["boundary"], settings.precision
    )
    return [pixels, jnp.where(hole, -1, pixels), jnp.where(hole, painted, pixels)]


def blend_preview(denoiser: Denoiser, autoencoder: Autoencoder, batch: Batch, settings: Settings) -> list[Images]:
    pixels, no_polyp = batch["pixels"], jnp.zeros(batch["pixels"].shape[:3], bool)
    return [
        pixels,
        blend(autoencoder, denoiser, pixels, pixels, no_polyp, _keys(batch), STEPS["blend"], settings.precision),
    ]


def segmenter_loss(segmenter: Segmenter, _: None, batch: Batch, settings: Settings) -> Array:
    """Cross-entropy plus soft Dice. A frame with no polyp has no Dice to raise."""
    logits, truth = segmenter(batch["pixels"].astype(settings.precision)), batch["polyp"]
    found = jax.nn.sigmoid(logits)
    dice = (2 * (found * truth).sum((1, 2)) + 1) / ((found + truth).sum((1, 2)) + 1)
    return optax.sigmoid_binary_cross_entropy(logits, truth).mean((1, 2)) + (1 - dice) * truth.any((1, 2))


def segmenter_preview(segmenter: Segmenter, _: None, batch: Batch, settings: Settings) -> list[Images]:
    maps = batch["polyp"], jax.nn.sigmoid(segmenter(batch["pixels"].astype(settings.precision)))
    return [batch["pixels"], *(jnp.repeat(2 * each[..., None] - 1, 3, axis=-1) for each in maps)]


OBJECTIVES = {
    "autoencoder": Objective(tissue_example, autoencoder_loss, autoencoder_preview),
    "background": Objective(hole_example, denoiser_loss, inpainting_preview),
    "blend": Objective(tissue_example, denoiser_loss, blend_preview),
    "boundary": Objective(band_example, denoiser_loss, inpainting_preview),
    "segmenter": Objective(segmenter_example, segmenter_loss, segmenter_preview),
}
