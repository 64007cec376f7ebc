"""Take NumPy, JAX and PyTorch arrays alike, without importing either framework."""

from typing import Any

import numpy as np

from polyp_metrics.errors import InputError


def as_numpy(array: Any, name: str = "array") -> np.ndarray:
    """`array` on the host, detached from any gradient. Floats narrower than 32 bits are widened, which is exact."""
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        if array.is_floating_point() and array.element_size() < 4:
            array = array.float()  # NumPy has no bfloat16.
    try:
        result = np.asarray(array)
    except ValueError as error:
        raise InputError(f"{name}: not a rectangular array of numbers") from error
    if result.dtype.itemsize < 4 and "float" in result.dtype.type.__name__:
        return result.astype(np.float32)
    if result.dtype.kind not in "biuf":
        raise InputError(f"{name}: holds {result.dtype}, not real numbers")
    return result
