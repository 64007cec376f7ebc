"""Pictures laid out in a grid, for people to look at."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import UInt8

from polyp_jax.data.pixels import Image


def sheet(rows: Sequence[Sequence[Image]], gap: int = 2) -> UInt8[np.ndarray, "sheet_height sheet_width 3"]:
    """Every picture must have the same size."""
    border = ((0, gap), (0, gap), (0, 0))
    return np.vstack([np.hstack([np.pad(cell, border, constant_values=255) for cell in row]) for row in rows])
