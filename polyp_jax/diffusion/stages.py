"""The editing stages from pixels to pixels, as pure functions of their networks. Each row has its own key."""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array

from polyp_jax.diffusion.latents import Conditioned, PixelMask, encode, latent_mask
from polyp_jax.diffusion.sampling import blend_loop, ddim_loop
from polyp_jax.models.denoiser import Denoiser
from polyp_jax.models.layers import Images, Latent
from polyp_jax.models.networks import Autoencoder

STEPS = {"background": 50, "blend": 20, "boundary": 20}
_RETOUCH_FROM = 200  # the noise level, as in the paper's blend stage


def row_noise(keys: Array, like: Latent) -> Latent:
    return jax.vmap(lambda key: jax.random.normal(key, like.shape[1:]))(keys)


def inpaint(
    autoencoder: Autoencoder,
    denoiser: Denoiser,
    filled: Images,
    hole: PixelMask,
    keys: Array,
    steps: int,
    dtype: DTypeLike = jnp.float32,
) -> Images:
    """Repaint the hole: the background stage and the boundary stage."""
    model = Conditioned.on_hole(denoiser, autoencoder, filled, hole, dtype)
    assert model.context is not None
    noise = denoiser.config.temperature * row_noise(keys, model.context)
    diffused = ddim_loop(model, model.schedule, noise, steps, denoiser.config.start)
    return autoencoder.decode(model.from_diffused(diffused).astype(dtype)).astype(jnp.float32)


def retouch(
    autoencoder: Autoencoder,
    denoiser: Denoiser,
    filled: Images,
    hole: PixelMask,
    draft: Images,
    keys: Array,
    steps: int,
    dtype: DTypeLike = jnp.float32,
) -> Images:
    """What a short run of an inpainter changes in the hole of `draft`. The autoencoder's blur cancels in it."""
    model = Conditioned.on_hole(denoiser, autoencoder, filled, hole, dtype)
    before, start = model.to_diffused(encode(autoencoder, draft, dtype)), min(_RETOUCH_FROM, denoiser.config.start)
    after = blend_loop(model, model.schedule, before, before, jnp.zeros(()), row_noise(keys, before), steps, start)
    new, old = (autoencoder.decode(model.from_diffused(each).astype(dtype)) for each in (after, before))
    return new.astype(jnp.float32) - old.astype(jnp.float32)


def blend(
    autoencoder: Autoencoder,
    denoiser: Denoiser,
    background: Images,
    pasted: Images,
    polyp: PixelMask,
    keys: Array,
    steps: int,
    dtype: DTypeLike = jnp.float32,
) -> Images:
    """Denoise the background around the polyp that `pasted` shows."""
    model = Conditioned(denoiser, dtype=dtype)
    around, inside = (model.to_diffused(encode(autoencoder, pixels, dtype)) for pixels in (background, pasted))
    noise, mask = row_noise(keys, around), latent_mask(polyp, autoencoder.config.factor)
    diffused = blend_loop(model, model.schedule, around, inside, mask, noise, steps, denoiser.config.start)
    return autoencoder.decode(model.from_diffused(diffused).astype(dtype)).astype(jnp.float32)
