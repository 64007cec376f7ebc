"""A loss on decoded pixels that rewards sharp folds. A loss on pixels alone prefers blur, as a fold may be anywhere."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from polyp_jax.diffusion.latents import PixelMask
from polyp_jax.models.layers import Features, Images, average_pool

_SCALES = (2, 4, 8)  # pixels to a cell
_EDGE_WEIGHT = 1.5
_FLAT = 0.012  # a step between cells that is only the grain of flat tissue; painting it hardly lowers the loss


def structure_loss(painted: Images, truth: Images, hole: PixelMask) -> Float[Array, " batch"]:
    """The absolute error in the hole, and at three scales that of the edges' strength in each of four directions.

    Strength is pooled over a neighbourhood, so a sharp fold that is a little out of place costs less than none.
    """
    weight = hole[..., None].astype(jnp.float32)
    painted = truth + weight * (painted - truth)
    loss = _mean(jnp.abs(painted - truth), weight)
    for scale in _SCALES:
        ours, real = (_edge_strengths(average_pool(each.mean(-1, keepdims=True), scale)) for each in (painted, truth))
        loss += _EDGE_WEIGHT * _mean(jnp.abs(ours - real), average_pool(weight, scale)[:, 1:-1, 1:-1])
    return loss


def _edge_strengths(grey: Float[Array, "batch height width 1"]) -> Float[Array, "batch height-2 width-2 4"]:
    top_left, top_right, low_left, low_right = _corners(grey)
    falling, rising = low_right - top_left, top_right - low_left
    steps = jnp.concatenate([falling / 2**0.5, rising / 2**0.5, (falling + rising) / 2, (falling - rising) / 2], -1)
    return jnp.sqrt(sum(_corners(steps**2)) / 4 + _FLAT**2)


def _corners(x: Features) -> tuple[Float[Array, "batch height-1 width-1 channels"], ...]:
    return x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]


def _mean(error: Features, weight: Float[Array, "batch height width 1"]) -> Float[Array, " batch"]:
    return (weight * error.mean(-1, keepdims=True)).sum((1, 2, 3)) / jnp.maximum(weight.sum((1, 2, 3)), 1)
