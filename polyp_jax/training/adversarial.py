"""A critic of small patches, which learns beside an autoencoder and pushes it to paint real texture."""

from collections.abc import Callable
from itertools import pairwise

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from polyp_jax.models.layers import Images
from polyp_jax.models.networks import Arrays

CRITIC = "critic."  # begins the names of its arrays, which are trained and saved, but are no part of the model
_WIDTHS = 3, 64, 128, 256, 1

Rows = Float[Array, " batch"]


def random_critic(key: Array) -> Arrays:
    arrays = {}
    for layer, (inputs, outputs) in enumerate(pairwise(_WIDTHS)):
        draw = jax.nn.initializers.he_normal()
        arrays[f"{CRITIC}{layer}.kernel"] = draw(jax.random.fold_in(key, layer), (4, 4, inputs, outputs))
        arrays[f"{CRITIC}{layer}.bias"] = jnp.zeros(outputs)
    return arrays


def realness(arrays: Arrays, pixels: Images) -> Array:
    """A logit for each patch of 46 px. Rows never meet, as they would in a batch norm, so the mesh changes nothing."""
    x, last = pixels - pixels.mean((1, 2), keepdims=True), len(_WIDTHS) - 2
    for layer in range(last + 1):
        kernel, bias = (arrays[f"{CRITIC}{layer}.{part}"].astype(x.dtype) for part in ("kernel", "bias"))
        strides, layout = (1, 1) if layer == last else (2, 2), ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, strides, "SAME", dimension_numbers=layout) + bias
        x = x if layer == last else jax.nn.leaky_relu(x, 0.2)
    return x.astype(jnp.float32)


def with_critic(error: Callable[[Images], Rows], arrays: Arrays, decoded: Images, truth: Images, weight: Rows) -> Rows:
    """The value is `error(decoded)`. Its gradient also trains the critic, and has the decoder fool it.

    The critic's pull on each picture is `weight` times as strong as the error's, however sure the critic has become.
    """
    fixed = jax.lax.stop_gradient
    picture = fixed(decoded)
    value, backward = jax.vjp(error, picture)
    closer = backward(jnp.ones_like(value))[0].astype(jnp.float32)
    fooling = jax.grad(lambda pixels: -realness(fixed(arrays), pixels).sum())(picture).astype(jnp.float32)
    gain = weight * _length(closer) / (_length(fooling) + 1e-12)
    pull = (decoded * fixed(closer + gain[:, None, None, None] * fooling)).sum((1, 2, 3))
    hinge = jax.nn.relu(1 - realness(arrays, truth)) + jax.nn.relu(1 + realness(arrays, picture))
    both = pull + hinge.mean((1, 2, 3)) / 2
    return fixed(value) + (both - fixed(both))


def _length(gradient: Images) -> Rows:
    return jnp.sqrt((gradient**2).sum((1, 2, 3)))
