"""Files of a model, a run or a data set, which may be local or in a bucket."""

import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import msgspec
from etils import epath

from polyp_metrics.errors import InputError
from polyp_metrics.formats.folder_names import is_companion
from polyp_metrics.formats.mask_values import TOOL_FILES, VALUES_FILE
from polyp_metrics.formats.names import MASK_SUFFIXES
from polyp_metrics.storage.files import check_text_size, read_text, write_atomic
from polyp_metrics.storage.versions import Record, decode_versioned

_DOWNLOADS_AT_ONCE = 32
_DEEPEST_LAYOUT = 5  # SUN-SEG has TestEasyDataset/Seen/GT/case2_3/frame.png


def is_remote(path: os.PathLike[str]) -> bool:
    return "://" in str(path)


def locate(folder: str | os.PathLike[str]) -> epath.Path:
    """A `gs://` address as it is, and a local folder as an absolute path, which Orbax needs."""
    text = os.fspath(folder)
    if "://" not in text:
        return epath.Path(os.path.abspath(os.path.expanduser(text)))
    if not text.startswith("gs://") or not text.removeprefix("gs://").strip("/"):
        raise InputError(f"{text}: give a local folder or gs://BUCKET/FOLDER")
    return epath.Path(text)


def file_names(folder: epath.Path) -> set[str]:
    """What the folder holds, if it exists, without hidden files."""
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")} if folder.exists() else set()


def read_versioned(path: epath.Path, kind: type[Record], newest: int) -> Record:
    if not is_remote(path):
        return decode_versioned(read_text(Path(path)), kind, newest, path)
    check_text_size(path, path.stat().length)
    return decode_versioned(path.read_bytes().decode(errors="replace"), kind, newest, path)


def format_json(value: object, indent: int = 1) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n"


def write_file(path: epath.Path, data: bytes) -> None:
    """An object in a bucket appears whole by itself; a local file needs a rename."""
    if is_remote(path):
        path.write_bytes(data)
    else:
        write_atomic(Path(path), data)


@contextmanager
def local_data(data: str | os.PathLike[str]) -> Iterator[Path]:
    """DATA on this machine: the folder itself, or a temporary copy of a bucket's frames and masks."""
    source = locate(data)
    if not is_remote(source):
        yield Path(data)
        return
    if not source.is_dir():
        raise InputError(f"{source}: no such folder")
    with tempfile.TemporaryDirectory(prefix="polyp-jax-") as scratch:
        copy = Path(scratch) / source.name
        copy.mkdir()

        def fetch(path: epath.Path) -> None:
            write_atomic(copy.joinpath(*path.parts[len(source.parts) :]), path.read_bytes())

        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            list(pool.map(fetch, _pictures(source, levels=_DEEPEST_LAYOUT)))
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(source))) from error


def _pictures(folder: epath.Path, levels: int) -> Iterator[epath.Path]:
    for entry in folder.iterdir():
        if entry.suffix.lower() in MASK_SUFFIXES or entry.name in (VALUES_FILE, *TOOL_FILES):
            yield entry
        elif levels > 1 and entry != folder and entry.name != ".." and not is_companion(entry.name) and entry.is_dir():
            yield from _pictures(entry, levels - 1)
