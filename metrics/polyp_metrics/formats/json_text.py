"""What the JSON readers share: typed decoding with clear errors."""

import codecs
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import read_text

Parsed = TypeVar("Parsed")
Whole = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Key = str | Whole


def decode(path: Path, layout: type[Parsed], name: str) -> Parsed:
    """The file checked against `layout`. Numbers written as `3.0` or `"3"` pass for whole numbers."""
    read_text(path, 1)  # Refuses what is no file, or too large. The parser takes bytes, which saves decoding them.
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(codecs.BOM_UTF8), type=layout, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not valid as {name}: {error}") from error
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        text = read_text(path)
        if not text.strip():
            raise InputError(f"{path}: the file is empty; JSON with no predictions is []") from error
        cause = "nested too deeply" if isinstance(error, RecursionError) else str(error)
        hint = "; JSON does not allow NaN or Infinity" if "NaN" in text or "Infinity" in text else ""
        raise InputError(f"{path}: {cause}{hint}") from error


def top_level_keys(path: Path) -> list[str]:
    return list(decode(path, dict[str, msgspec.Raw], "annotations"))


def first_given(*values: Parsed | None) -> Parsed | None:
    return next((value for value in values if value is not None), None)


def as_label(value: str | int | None) -> str | None:
    return None if value is None else str(value)
