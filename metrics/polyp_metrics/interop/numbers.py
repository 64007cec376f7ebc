"""Take a number from Python, NumPy, JAX or PyTorch alike, and give back the plain one that a file can store."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from numbers import Integral, Real
from typing import Any, TypeVar, cast

from polyp_metrics.errors import InputError

Public = TypeVar("Public", bound=Callable[..., Any])
Convert = Callable[[Any, str], Any]


def plain(value: Any) -> Any:
    """The Python value of a NumPy scalar, or of an array with no axes. Anything else stays as it is."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def whole(value: Any, name: str, least: int | None = None) -> int:
    """`value` as an int. 1.0 and True are refused: they are slips, and would be hashed and stored differently."""
    if not isinstance(number := plain(value), Integral) or isinstance(number, bool):
        raise InputError(f"{name} must be a whole number (an int), not {value!r}")
    if least is not None and int(number) < least:
        raise InputError(f"{name} must be at least {least}, not {number}")
    return int(number)


def real(value: Any, name: str) -> float:
    if not isinstance(number := plain(value), Real) or isinstance(number, bool):
        raise InputError(f"{name} must be a number, not {value!r}")
    return float(number)


def _measured(value: Any, name: str) -> int:
    """OpenCV gives a video's length and size as floats."""
    number = plain(value)
    return int(number) if isinstance(number, float) and number.is_integer() else whole(value, name)


def _each(convert: Convert, length: int | None, values: Any, name: str) -> Any:
    if isinstance(values, Mapping):
        return {key: convert(value, name) for key, value in values.items()}
    items = list(values) if isinstance(plain(values), Iterable) and not isinstance(values, str) else None
    if items is None or length not in (None, len(items)):
        raise InputError(f"{name} must be {'a pair' if length else 'a list'} of numbers, not {values!r}")
    return tuple(convert(item, name) for item in items)


_PAIR = partial(_each, real, 2)
NUMBERS: dict[str, Convert] = {
    **dict.fromkeys(["seed", "limit", "steps", "batch_size", "rows_per_device", "frames", "port", "side"], whole),
    **dict.fromkeys(["num_processes", "process_id"], whole),
    **dict.fromkeys(["n_frames", "frame_offset", "min_area"], _measured),
    **dict.fromkeys(["threshold", "iou_threshold", "score_threshold", "lesion_iou", "tolerance", "fps"], real),
    **dict.fromkeys(["scale", "factor"], real),
    **dict.fromkeys(["scales", "sizes"], partial(_each, real, None)),
    "shift": _PAIR,
    "shifts": partial(_each, _PAIR, None),
    "frame_size": partial(_each, _measured, 2),
    "lengths": partial(_each, _measured, None),
    **dict.fromkeys(["checks", "whole_frame"], lambda value, _: plain(value)),
}
"""What each name of an argument means throughout the public interface."""


def plain_numbers(public: Public) -> Public:
    """Convert the arguments in `NUMBERS` before a function, or a class's `__init__`, sees them."""
    if isinstance(public, type):
        public.__init__ = plain_numbers(public.__init__)  # type: ignore[misc]
        return cast(Public, public)
    signature = inspect.signature(public)
    # A benchmark hashes its seed, so any will do. A score gives it to NumPy, which takes no negative one.
    known = NUMBERS | ({"seed": partial(whole, least=0)} if public.__module__.startswith("polyp_metrics") else {})

    @wraps(public)
    def call(*args: Any, **keywords: Any) -> Any:
        bound = signature.bind(*args, **keywords)
        for name, value in bound.arguments.items():
            if name in known and not (value is None and signature.parameters[name].default is None):
                bound.arguments[name] = known[name](value, name)
        return public(*bound.args, **bound.kwargs)

    return cast(Public, call)
