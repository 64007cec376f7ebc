"""One writer at a time in an output folder, and never among files that are not ours."""

import itertools
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from etils import epath
from filelock import FileLock, Timeout

from polyp_jax.runtime.files import is_remote
from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import list_folder, remove_drafts

LEASE_BEAT_SECONDS = 3.0
_BEATS_MISSED = 6  # before a lease is taken for that of a dead command


def locked(folder: os.PathLike[str]) -> AbstractContextManager[None]:
    """Hold a local folder or one in a bucket. A command that was killed never blocks the next."""
    return _leased(epath.Path(folder)) if is_remote(folder) else _file_locked(Path(folder))


def busy(folder: os.PathLike[str]) -> InputError:
    return InputError(f"{folder}: another command is writing to this folder")


def refuse_foreign(folder: Path, marker: str) -> None:
    """`marker` is the file that we write first in a folder of this kind."""
    if folder.exists() and not (folder / marker).exists() and list_folder(folder):
        raise InputError(f"{folder}: holds other files and no {marker}; choose a new or empty folder for --out")


@contextmanager
def _file_locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise busy(folder) from None
    try:
        remove_drafts(folder)
        yield
    finally:
        lock.release()


@contextmanager
def _leased(folder: epath.Path) -> Iterator[None]:
    """A bucket has no locks. The holder keeps rewriting an object, and a newcomer watches whether it changes."""
    path, holder, done = folder / ".lock", uuid.uuid4().hex, threading.Event()

    def read() -> str | None:
        try:
            return path.read_text()
        except FileNotFoundError:
            return None

    def renew() -> None:
        for beat in itertools.count():
            if done.wait(LEASE_BEAT_SECONDS):
                return
            with suppress(OSError):  # the next beat tries again
                path.write_text(f"{holder} {beat}")

    if (found := read()) is not None:
        for _ in range(_BEATS_MISSED):
            time.sleep(LEASE_BEAT_SECONDS)
            if read() not in (found, None):
                raise busy(folder)
    path.write_text(holder)
    time.sleep(LEASE_BEAT_SECONDS)  # of two that came at once, the later write stands
    if read() != holder:
        raise busy(folder)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        path.unlink(missing_ok=True)
