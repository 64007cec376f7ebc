"""`segmenter-frames.json` in a model folder: the fingerprints of the frames that its segmenter was trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from etils import epath

from polyp_jax.data.fingerprints import fingerprint_files
from polyp_jax.models.config import Config
from polyp_jax.runtime.files import format_json, read_versioned, write_file
from polyp_jax.weights.folder import Folder

SEEN_NAME = "segmenter-frames.json"
SEEN_VERSION = 1


class _Seen(Config, frozen=True):
    version: int = SEEN_VERSION
    fingerprints: tuple[Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)], ...] = ()


def read_seen(folder: Folder) -> tuple[bytes, ...]:
    """Nothing for a model from an earlier release."""
    path = epath.Path(folder) / SEEN_NAME
    return read_versioned(path, _Seen, SEEN_VERSION).fingerprints if path.exists() else ()


def write_seen(folder: Folder, images: Sequence[Path], started_from: Folder | None = None) -> None:
    """A segmenter has also seen whatever the one that it started from has seen."""
    seen = {*fingerprint_files(images), *(read_seen(started_from) if started_from else ())}
    write_file(epath.Path(folder) / SEEN_NAME, format_json(_Seen(fingerprints=tuple(sorted(seen)))))
