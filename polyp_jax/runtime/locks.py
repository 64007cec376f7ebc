"""One writer at a time in a local output folder, and never among files that are not ours."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from polyp_jax.runtime.files import is_remote
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import list_folder, remove_drafts


@contextmanager
def locked(folder: os.PathLike[str]) -> Iterator[None]:
    """Lock a local folder. The system frees the lock if the process dies. A bucket has no such lock, and gets none."""
    if is_remote(folder):
        yield
        return
    os.makedirs(folder, exist_ok=True)
    try:
        lock = FileLock(Path(folder, ".lock")).acquire(blocking=False)
    except Timeout:
        raise folder_in_use(folder) from None
    with lock:
        remove_drafts(Path(folder))
        yield


def folder_in_use(folder: os.PathLike[str]) -> InputError:
    return InputError(f"{folder}: another command is writing to this folder")


def refuse_foreign(folder: Path, marker: str) -> None:
    """`marker` is the file that we write first in a folder of this kind."""
    if folder.exists() and not (folder / marker).exists() and list_folder(folder):
        raise InputError(f"{folder}: holds other files and no {marker}; choose a new or empty folder for --out")
