"""Take a number from Python, NumPy, JAX or PyTorch alike, and give back the plain one that a file can store."""

import math
from numbers import Integral, Real
from typing import Any

from polyp_metrics.errors import InputError


def whole(value: Any, name: str, least: int | None = None) -> int:
    """`value` as an int. 1.0 and True are refused: they are slips, and would be hashed and stored differently."""
    number = _scalar(value)
    if not isinstance(number, Integral) or isinstance(number, bool):
        raise InputError(f"{name} must be a whole number (an int), not {value!r}")
    if least is not None and int(number) < least:
        raise InputError(f"{name} must be at least {least}, not {number}")
    return int(number)


def whole_or_none(value: Any, name: str, least: int | None = None) -> int | None:
    return None if value is None else whole(value, name, least)


def real(value: Any, name: str) -> float:
    """`value` as a finite float."""
    number = _scalar(value)
    if not isinstance(number, Real) or isinstance(number, bool) or not abs(number) < math.inf:
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(number)


def real_or_none(value: Any, name: str) -> float | None:
    return None if value is None else real(value, name)


def _scalar(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value
