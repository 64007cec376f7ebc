"""Training frames, each decoded once and then kept in a temporary folder, so a data set need not fit in memory."""

import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from polyp_jax.data.pixels import Image, Mask, resize
from polyp_jax.data.view import clear_of_rim, field_of_view
from polyp_metrics.formats.datasets import Frame, read_pair
from polyp_metrics.parallel import map_in_threads

EDIT_MARK = ".edit-"  # `<stem>.edit-<variant>` is an edit of `<stem>`, and is held out along with it
_HELD_OUT_ONE_IN = 20
_CACHE_PREFIX = "polyp-jax-frames-"


@dataclass(frozen=True)
class TrainingFrame:
    image: Image
    polyp: Mask
    tissue: Mask  # the field of view, clear of its rim


@dataclass(frozen=True)
class Cache:
    """A folder that all workers share. The system keeps in memory as much of it as fits."""

    folder: Path
    reserve: int  # bytes of the disk that stay free; a frame that finds no room is decoded each time


@contextmanager
def temporary_cache() -> Iterator[Cache]:
    """It takes at most half of the free disk. One that a killed run left behind is deleted first."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_CACHE_PREFIX}*/.lock"):
        with suppress(OSError), FileLock(lock, blocking=False):
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=_CACHE_PREFIX, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, ".lock")),
    ):
        yield Cache(Path(folder), shutil.disk_usage(folder).free // 2)


@dataclass(frozen=True)
class FrameStore:
    """Frames at no more than `resolution` pixels on their long side."""

    frames: Sequence[Frame]
    resolution: int
    cache: Cache

    def check(self, indices: Sequence[int]) -> None:
        """Decode these frames, so that a bad one is found now and not hours in."""
        map_in_threads(lambda index: self.load(index).polyp.shape, indices)

    def load(self, index: int) -> TrainingFrame:
        path = self.cache.folder / f"{self.resolution}-{index}.npy"
        with suppress(FileNotFoundError), path.open("rb") as file:
            return TrainingFrame(np.load(file), *np.load(file))
        frame, draft = self._decode(index), path.with_name(uuid.uuid4().hex)
        with suppress(OSError):  # a full disk only makes training slower
            if shutil.disk_usage(self.cache.folder).free > self.cache.reserve:
                with draft.open("wb") as out:
                    np.save(out, frame.image)
                    np.save(out, [frame.polyp, frame.tissue])
                os.replace(draft, path)
        return frame

    def _decode(self, index: int) -> TrainingFrame:
        image, polyp = read_pair(self.frames[index])
        shrink = min(1.0, self.resolution / max(polyp.shape))
        height, width = (max(1, round(side * shrink)) for side in polyp.shape)
        image, polyp = resize(image, width, height), resize(polyp.astype(np.float32), width, height) > 0.5
        return TrainingFrame(image, polyp, clear_of_rim(field_of_view(image, polyp)))


def digest_frames(frames: Sequence[Frame]) -> str:
    """Of their names and their files' bytes, wherever the folder is."""

    def digest(frame: Frame) -> bytes:
        name = frame.id.encode(errors="surrogateescape")
        return hashlib.sha256(
            name + frame.image.read_bytes() + (frame.mask.read_bytes() if frame.mask else b"")
        ).digest()

    return hashlib.sha256(b"".join(map_in_threads(digest, frames))).hexdigest()


def is_held_out(frame: Frame) -> bool:
    """One frame in twenty is never trained on. Its name decides, so adding frames moves none across."""
    source = frame.stem.partition(EDIT_MARK)[0]
    return hashlib.sha256(source.encode(errors="surrogateescape")).digest()[0] < 256 // _HELD_OUT_ONE_IN
