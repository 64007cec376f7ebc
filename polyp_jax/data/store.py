"""Training frames, decoded on demand and kept in a cache of bounded size."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from polyp_jax.data.pixels import Image, Mask, resize
from polyp_jax.data.view import clear_of_rim, field_of_view
from polyp_metrics.formats.datasets import Frame, read_pair
from polyp_metrics.parallel import map_in_threads

CACHE_BYTES = 1200 * 2**20
EDIT_MARK = ".edit-"  # `<stem>.edit-<variant>` is an edit of `<stem>`, and is held out along with it
_HELD_OUT_ONE_IN = 20


@dataclass(frozen=True)
class TrainingFrame:
    image: Image
    polyp: Mask
    tissue: Mask  # the field of view, clear of its rim


class FrameStore:
    """Frames at no more than `resolution` pixels on their long side."""

    def __init__(self, frames: Sequence[Frame], resolution: int, cache_bytes: int = CACHE_BYTES) -> None:
        self.frames = frames
        self.resolution = resolution
        self.load = lru_cache(maxsize=max(1, cache_bytes // (5 * resolution**2)))(self._load)

    def check(self, indices: Sequence[int]) -> None:
        """Decode these frames, so that a bad one is found now and not hours in."""
        map_in_threads(lambda index: self.load(index).polyp.shape, indices)  # the arrays stay only in the cache

    def _load(self, index: int) -> TrainingFrame:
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
