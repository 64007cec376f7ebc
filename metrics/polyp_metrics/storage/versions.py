"""Reading a stored JSON record whose format has a version."""

from dataclasses import dataclass
from typing import TypeVar

import msgspec

from polyp_metrics.errors import InputError

Record = TypeVar("Record")


@dataclass(frozen=True)
class _Versioned:
    version: int


def decode_versioned(text: str, kind: type[Record], newest: int, path: object) -> Record:
    """The version is read first, so that a newer file is called newer and not damaged."""
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > newest:
            raise InputError(f"{path}: format version {version} is newer than this release reads; upgrade to open it")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}: damaged file: {error}") from error
