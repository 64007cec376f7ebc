"""A 3 x 3 convolution in a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2015).

GPU libraries choose it by themselves and XLA's CPU backend does not. It pays where one kernel is used many times.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

TILE = 4

Transformed = Float[Array, "36 inputs outputs"]

# From interpolating at 0, 1, -1, 2, -2 and infinity.
_KERNEL = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_OUTPUT = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))
# Without a barrier XLA fuses one pass into the next, and computes it again for each of its uses.
_keep = jax.lax.optimization_barrier


def transform(kernel: Float[Array, "3 3 inputs outputs"]) -> Transformed:
    both_axes = np.kron(_KERNEL, _KERNEL).astype(np.float32)
    return jnp.matmul(both_axes, kernel.reshape(9, -1), precision="highest").reshape(36, *kernel.shape[2:])


def fits(x: Float[Array, "batch height width inputs"]) -> bool:
    return x.shape[1] % TILE == x.shape[2] % TILE == 0


def convolve(x: Float[Array, "batch height width inputs"], kernel: Transformed) -> Array:
    """With stride 1 and padding 1. `x` must be one that `fits`."""
    batch, height, width, channels = x.shape
    rows, columns = height // TILE, width // TILE
    x = _keep(jnp.pad(x, ((0, 0), (1, TILE - 1), (1, TILE - 1), (0, 0)))).reshape(batch, rows + 1, TILE, -1, channels)
    x = _keep(_mix(_INPUT, [x[:, at // TILE :, at % TILE][:, :rows] for at in range(6)], 0))
    x = x.reshape(6, batch * rows, columns + 1, TILE, channels)
    x = _mix(_INPUT, [x[:, :, at // TILE :, at % TILE][:, :, :columns] for at in range(6)], 1)
    y = (x.reshape(36, -1, channels) @ kernel).reshape(6, 6, batch * rows, columns, -1)
    return _to_tiles(y).reshape(batch, height, width, -1)


@jax.custom_vjp
def _to_tiles(y: Float[Array, "6 6 rows columns outputs"]) -> Float[Array, "rows 4 columns 4 outputs"]:
    y = _keep(_mix(_OUTPUT, [y[:, at] for at in range(6)], 3))
    return _keep(_mix(_OUTPUT, list(y), 1))


def _to_tiles_backward(_: None, tiles: Array) -> tuple[Array]:
    """The transpose, spelt in the same way. JAX's own pads each slice with zeros, and takes three times as long."""
    transposed = list(zip(*_OUTPUT, strict=True))
    tiles = _keep(_mix(transposed, [tiles[:, at] for at in range(TILE)], 0))
    return (_mix(transposed, [tiles[:, :, :, at] for at in range(TILE)], 1),)


_to_tiles.defvjp(lambda y: (_to_tiles(y), None), _to_tiles_backward)


def _mix(matrix: Sequence[Sequence[int]], parts: Sequence[Array], axis: int) -> Array:
    """A product with a small sparse matrix, spelt as sums: as a matrix product it is several times slower."""
    terms = [[part * weight for weight, part in zip(row, parts, strict=True) if weight] for row in matrix]
    return jnp.stack([sum(each[1:], each[0]) for each in terms], axis)
