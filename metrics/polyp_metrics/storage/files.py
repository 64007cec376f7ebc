"""Write a file whole or not at all, read text of a limited size, and list a folder."""

import os
import re
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

from polyp_metrics.errors import InputError

MAX_TEXT_BYTES = 2 * 2**30

_PART_FILE = re.compile(r"\.[0-9a-f]{32}\.part")
_SYSTEM_FILES = {"__macosx", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information", "@eadir"}


def write_atomic(path: Path, data: bytes | str, *, durable: bool = False) -> None:
    """Write `data` (text as UTF-8) so that a reader sees the old file or the new one, never a part.

    `durable` makes that hold through a power failure too, for files that cannot be made again.
    """
    if path.exists() and not path.is_file():  # The rename would replace a device such as /dev/null.
        raise InputError(f"{path}: not a regular file, so it cannot be written")
    path.parent.mkdir(parents=True, exist_ok=True)
    # Hidden, so that `list_folder` skips one left by a killed process; unique, so that two writers never share one.
    part = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with part.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(part, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        part.unlink(missing_ok=True)


def remove_drafts(folder: Path) -> None:
    """Delete what `write_atomic` left under `folder` when its process was killed. The caller must hold its lock."""
    for parent, children, names in os.walk(folder):
        if Path(parent) != folder and any(name.endswith(".lock") for name in names):
            children.clear()  # another command's folder
            continue
        for name in filter(_PART_FILE.fullmatch, names):
            Path(parent, name).unlink(missing_ok=True)


def check_not_inputs(outputs: Iterable[Path | None], inputs: Sequence[Path | None]) -> None:
    for output in filter(None, outputs):
        if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
            raise InputError(f"{output}: is one of the inputs, and would be overwritten; write to another file")


def check_text_size(path: object, size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise InputError(f"{path}: the file is over the limit of {MAX_TEXT_BYTES // 2**30} GiB")


def read_text(path: Path, max_characters: int = -1) -> str:
    try:
        if path.exists() and not path.is_file():  # A pipe would lose the lines read to tell its format.
            raise InputError(f"{path}: not a regular file; save it to one first")
        check_text_size(path, path.stat().st_size)
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(max_characters)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it with the encoding UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if "\0" in text:
        raise InputError(f"{path}: holds zero bytes, so it is damaged or not UTF-8 text")
    return text


def list_folder(folder: Path) -> list[Path]:
    """The entries of `folder` in name order, without hidden files and what macOS and Windows leave behind."""
    if not folder.is_dir():
        raise InputError(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    names = sorted(os.listdir(folder))
    return [folder / name for name in names if not name.startswith(".") and name.lower() not in _SYSTEM_FILES]
