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
from polyp_jax.models.blocks import use_dropout
from polyp_jax.models.denoiser import Denoiser
from polyp_jax.models.layers import Images
from polyp_jax.models.networks import Arrays, Autoencoder
from polyp_jax.models.segmenter import Segmenter
from polyp_jax.training.adversarial import with_critic
from polyp_jax.training.perceptual import perceptual_distance
from polyp_jax.training.settings import Settings
from polyp_jax.training.structure import structure_loss

Batch = dict[str, Array]  # the fields of an example, and those of `row_fields`

_KL_WEIGHT = 1e-4  # enough to learn a variance; the latent's scale is measured afterwards, not set by the prior
_COMMITMENT = 0.25


@dataclass(frozen=True)
class Objective:
    """`loss` and `preview` take the network, what it is trained with, a batch and the settings.

    A denoiser is trained with a frozen autoencoder. An autoencoder is trained with the arrays of its perceptual network
    and its critic.
    """

    draw: Draw
    loss: Callable[[Any, Any, Batch, Settings], Array]  # one value a row
    preview: Callable[[Any, Any, Batch, Settings], list[Images]]  # the rows of a sample sheet; the sample is the last
    error: Callable[[Images, Batch], Array]  # of each sample


def with_pixels(batch: Batch) -> Batch:
    """Its uint8 pictures as the networks see them."""
    return {name: array / 127.5 - 1 if array.dtype == jnp.uint8 else array for name, array in batch.items()}


def _keys(batch: Batch) -> Array:
    return jax.random.wrap_key_data(batch["key"], impl="threefry2x32")


def autoencoder_loss(autoencoder: Any, judges: Arrays, batch: Batch, settings: Settings) -> Array:
    pixels, dtype = batch["pixels"], settings.precision
    use_dropout(autoencoder, settings.dropout, _keys(batch))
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

    def error(picture: Images) -> Array:
        seen = perceptual_distance(judges, picture, pixels.astype(dtype)) if settings.perceptual else 0.0
        return jnp.abs(picture - pixels).mean((1, 2, 3)) + settings.perceptual * seen

    if not settings.adversarial:
        return error(decoded) + penalty.mean((1, 2, 3))
    weight = settings.adversarial * (batch["step"] >= settings.adversarial_from)
    return with_critic(error, judges, decoded, pixels.astype(dtype), weight) + penalty.mean((1, 2, 3))


def autoencoder_preview(autoencoder: Autoencoder, _: Arrays, batch: Batch, settings: Settings) -> list[Images]:
    return [batch["pixels"], autoencoder.decode(autoencoder.encode(batch["pixels"].astype(settings.precision)))]


def conditioned(denoiser: Denoiser, autoencoder: Autoencoder, batch: Batch, dtype: DTypeLike) -> Conditioned:
    if denoiser.config.condition == "none":
        return Conditioned(denoiser, dtype=dtype)
    return Conditioned.on_hole(denoiser, autoencoder, batch["filled"], batch["hole"], dtype)


def denoiser_loss(denoiser: Denoiser, autoencoder: Autoencoder, batch: Batch, settings: Settings) -> Array:
    use_dropout(denoiser, settings.dropout, _keys(batch))
    model = conditioned(denoiser, autoencoder, batch, settings.precision)
    latent = batch["latent"] if "latent" in batch else encode(autoencoder, batch["pixels"], settings.precision)
    clean = model.to_diffused(latent.astype(jnp.float32))
    timestep = jnp.minimum(batch["level"] * denoiser.config.start, denoiser.config.start - 1).astype(jnp.int32)
    loss, estimate = denoising_loss(
        model, model.schedule, clean, row_noise(_keys(batch), clean), timestep, model.region, settings.min_snr
    )
    if not settings.structure or "hole" not in batch:
        return loss
    painted = autoencoder.decode(model.from_diffused(estimate).astype(settings.precision)).astype(jnp.float32)
    return loss + settings.structure * structure_loss(painted, batch["pixels"], batch["hole"])


def inpainting_preview(denoiser: Denoiser, autoencoder: Autoencoder, batch: Batch, settings: Settings) -> list[Images]:
    pixels, hole = batch["pixels"], batch["hole"][..., None]
    steps = denoiser.config.sampling_steps or STEPS["boundary"]
    painted = inpaint(autoencoder, denoiser, batch["filled"], batch["hole"], _keys(batch), steps, settings.precision)
    return [pixels, jnp.where(hole, -1, pixels), jnp.where(hole, painted, pixels)]


def blend_preview(denoiser: Denoiser, autoencoder: Autoencoder, batch: Batch, settings: Settings) -> list[Images]:
    pixels, no_polyp = batch["pixels"], jnp.zeros(batch["pixels"].shape[:3], bool)
    return [
        pixels,
        blend(autoencoder, denoiser, pixels, pixels, no_polyp, _keys(batch), STEPS["blend"], settings.precision),
    ]


def segmenter_loss(segmenter: Segmenter, _: Arrays, batch: Batch, settings: Settings) -> Array:
    """Cross-entropy plus soft Dice. A frame with no polyp has no Dice to raise."""
    use_dropout(segmenter, settings.dropout, _keys(batch))
    logits, truth = segmenter(batch["pixels"].astype(settings.precision)), batch["polyp"]
    dice = _soft_dice(jax.nn.sigmoid(logits), truth)
    return optax.sigmoid_binary_cross_entropy(logits, truth).mean((1, 2)) + (1 - dice) * truth.any((1, 2))


def segmenter_preview(segmenter: Segmenter, _: Arrays, batch: Batch, settings: Settings) -> list[Images]:
    maps = batch["polyp"], jax.nn.sigmoid(segmenter(batch["pixels"].astype(settings.precision)))
    return [batch["pixels"], *(jnp.repeat(2 * each[..., None] - 1, 3, axis=-1) for each in maps)]


def _soft_dice(found: Array, truth: Array) -> Array:
    return (2 * (found * truth).sum((1, 2)) + 1) / ((found + truth).sum((1, 2)) + 1)


def picture_error(sample: Images, batch: Batch) -> Array:
    """In colours and in edges, so that blur does not win. Only the hole counts, if there is one."""
    return structure_loss(sample, batch["pixels"], batch.get("hole", jnp.ones(sample.shape[:3], bool)))


def mask_error(sample: Images, batch: Batch) -> Array:
    return 1 - _soft_dice(sample[..., 0] > 0, batch["polyp"])


OBJECTIVES = {
    "autoencoder": Objective(tissue_example, autoencoder_loss, autoencoder_preview, picture_error),
    "background": Objective(hole_example, denoiser_loss, inpainting_preview, picture_error),
    "blend": Objective(tissue_example, denoiser_loss, blend_preview, picture_error),
    "boundary": Objective(band_example, denoiser_loss, inpainting_preview, picture_error),
    "segmenter": Objective(segmenter_example, segmenter_loss, segmenter_preview, mask_error),
}
