"""What the JSON readers share: typed decoding with clear errors."""

from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from polyp_metrics.errors import InputError

Parsed = TypeVar("Parsed")
Whole = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Key = str | Whole


def decode(path: Path, text: str, layout: type[Parsed], name: str) -> Parsed:
    """`text` checked against `layout`. Numbers written as `3.0` or `"3"` pass for whole numbers."""
    try:
        return msgspec.json.decode(text, type=layout, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not valid as {name}: {error}") from error
    except (msgspec.DecodeError, RecursionError) as error:
        if not text.strip():
            raise InputError(f"{path}: the file is empty; JSON with no predictions is []") from error
        cause = "nested too deeply" if isinstance(error, RecursionError) else str(error)
        hint = "; JSON does not allow NaN or Infinity" if "NaN" in text or "Infinity" in text else ""
        raise InputError(f"{path}: {cause}{hint}") from error


def top_level_keys(path: Path, text: str) -> list[str]:
    return list(decode(path, text, dict[str, msgspec.Raw], "annotations"))


def first_given(*values: Parsed | None) -> Parsed | None:
    return next((value for value in values if value is not None), None)


def as_label(value: str | int | None) -> str | None:
    return None if value is None else str(value)
