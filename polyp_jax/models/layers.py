"""Layers that keep float32 weights and compute in the type of their input, so one cast selects the precision."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Shaped

from polyp_jax.models import winograd

# Within one call, axes of the same name have the same size. The tests check that.
Images = Float[Array, "batch height width 3"]
Latent = Float[Array, "batch latent_height latent_width latent_channels"]
Features = Float[Array, "batch height width channels"]
Projected = Float[Array, "batch height width new_channels"]
Resampled = Float[Array, "batch new_height new_width new_channels"]


def _weights(rngs: nnx.Rngs, shape: tuple[int, ...], fan_in: int, gain: float) -> nnx.Param:
    bound = gain * fan_in**-0.5
    # Drawn flat: XLA compiles a one-dimensional draw much faster.
    size = fan_in * shape[-1]
    return nnx.Param(jax.random.uniform(rngs.params(), (size,), jnp.float32, -bound, bound).reshape(shape))


class Conv(nnx.Module):
    """`padding` is (before, after) on both axes. It is spelt out because `SAME` differs from PyTorch at stride 2."""

    transformed: winograd.Transformed | None = None  # see `use_winograd`

    def __init__(
        self,
        inputs: int,
        outputs: int,
        rngs: nnx.Rngs,
        *,
        size: int = 3,
        stride: int = 1,
        padding: tuple[int, int] | None = None,
        gain: float = 1.0,
    ) -> None:
        self.kernel = _weights(rngs, (size, size, inputs, outputs), size * size * inputs, gain)
        self.bias = nnx.Param(jnp.zeros(outputs))
        self.stride = stride
        self.padding = padding or (size // 2, size // 2)

    def __call__(self, x: Features) -> Resampled:
        kernel = self.kernel[...].astype(x.dtype)
        if kernel.shape[0] == self.stride == 1:
            y = x @ kernel[0, 0]
        elif self.transformed is not None and x.dtype == jnp.float32 and winograd.fits(x):
            y = winograd.convolve(x, self.transformed)
        else:
            layout = ("NHWC", "HWIO", "NHWC")
            y = jax.lax.conv_general_dilated(x, kernel, (self.stride,) * 2, (self.padding,) * 2, None, None, layout)
        return y + self.bias[...].astype(x.dtype)


class Linear(nnx.Module):
    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs, *, gain: float = 1.0) -> None:
        self.kernel = _weights(rngs, (inputs, outputs), inputs, gain)
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Array) -> Array:
        return x @ self.kernel[...].astype(x.dtype) + self.bias[...].astype(x.dtype)


class GroupNorm(nnx.Module):
    """Reduces over space first and groups second, which keeps the large reduction on the contiguous axis."""

    def __init__(self, width: int, groups: int, epsilon: float) -> None:
        self.scale = nnx.Param(jnp.ones(width))
        self.bias = nnx.Param(jnp.zeros(width))
        self.groups = groups
        self.epsilon = epsilon

    def __call__(self, x: Features) -> Features:
        batch, *_, width = x.shape
        # A product, where a repeat would be fused into the last line and keep a CPU from vectorising it.
        spread = np.repeat(np.eye(self.groups, dtype=np.float32), width // self.groups, axis=1)

        def group_mean(by_channel: Array) -> Array:
            means = by_channel.reshape(batch, self.groups, -1).mean(-1)
            return jnp.matmul(means, spread, precision="highest")[:, None, None]

        wide = x.astype(jnp.float32)
        channel_mean = wide.mean((1, 2), keepdims=True)
        mean = group_mean(channel_mean)
        variance = group_mean(((wide - channel_mean) ** 2).mean((1, 2), keepdims=True) + (channel_mean - mean) ** 2)
        gain = jax.lax.rsqrt(variance + self.epsilon) * self.scale[...]
        return ((wide - mean) * gain + self.bias[...]).astype(x.dtype)


def use_winograd(network: nnx.Module) -> None:
    """On a CPU, transform the 3 x 3 kernels once, for a loop or a batch that will use them many times.

    A narrow kernel would gain nothing, and a very wide one would take too much memory at four times its size.
    """
    for _, layer in nnx.iter_modules(network):
        if isinstance(layer, Conv) and jax.default_backend() == "cpu":
            size, _, inputs, outputs = layer.kernel.shape
            plain = (size, layer.stride, layer.padding) == (3, 1, (1, 1))
            if plain and min(inputs, outputs) >= 32 and inputs * outputs <= 512**2:
                layer.transformed = nnx.data(winograd.transform(layer.kernel[...]))


def average_pool(x: Features, factor: int = 2) -> Float[Array, "batch height//{factor} width//{factor} channels"]:
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // factor, factor, width // factor, factor, channels).mean((2, 4))


def enlarge(x: Features, factor: int = 2) -> Float[Array, "batch height*{factor} width*{factor} channels"]:
    """Nearest-neighbour, picking the pixels that PyTorch picks."""
    batch, height, width, channels = x.shape
    tiled = jnp.broadcast_to(x[:, :, None, :, None], (batch, height, factor, width, factor, channels))
    return tiled.reshape(batch, height * factor, width * factor, channels)


def space_to_depth(x: Shaped[Array, "batch _ _ _"], factor: int) -> Shaped[Array, "batch _ _ _"]:
    batch, height, width, channels = x.shape
    patches = x.reshape(batch, height // factor, factor, width // factor, factor, channels).swapaxes(2, 3)
    return patches.reshape(batch, height // factor, width // factor, -1)


def depth_to_space(x: Features, factor: int) -> Resampled:
    batch, height, width, _ = x.shape
    patches = x.reshape(batch, height, width, factor, factor, -1).swapaxes(2, 3)
    return patches.reshape(batch, height * factor, width * factor, -1)
