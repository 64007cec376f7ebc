"""Attention in bounded memory. All the scores of 16,384 tokens would take 1 GB an image, and as much again backward."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Heads = Float[Array, "batch tokens heads width"]

_MAX_SCORES = 2**24  # of one image at one time: 64 MB


def has_fused_attention() -> bool:
    """cuDNN has it from NVIDIA's Ampere (8.0) on. An AMD GPU gives a name here, such as gfx90a."""
    generation = str(getattr(jax.local_devices()[0], "compute_capability", "")).partition(".")[0]
    return generation.isdigit() and int(generation) >= 8


def attend(query: Heads, key: Heads, value: Heads, max_scores: int = _MAX_SCORES) -> Heads:
    batch, tokens, heads, width = query.shape
    # cuDNN's fused kernel never stores the scores, but takes half precision and narrow heads only.
    if query.dtype == jnp.bfloat16 and width in (32, 64, 128) and has_fused_attention():
        return jax.nn.dot_product_attention(query, key, value, implementation="cudnn")

    def mix(queries: Heads) -> Heads:
        return jax.nn.dot_product_attention(queries, key, value, implementation="xla")

    parts = -(-tokens // max(max_scores // (heads * tokens), 1))
    if parts == 1:
        return mix(query)
    # Each query's softmax is its own, so parts are exact. The checkpoint keeps their scores out of the backward pass.
    padded = jnp.pad(query, ((0, 0), (0, -tokens % parts), (0, 0), (0, 0)))
    mixed = jax.lax.map(jax.checkpoint(mix), padded.reshape(batch, parts, -1, heads, width).swapaxes(0, 1))
    return mixed.swapaxes(0, 1).reshape(padded.shape)[:, :tokens]
