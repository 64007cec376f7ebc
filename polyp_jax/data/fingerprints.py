"""A frame's fingerprint: 256 bits that barely change when the frame is resized or saved again."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from polyp_jax.data.pixels import Image
from polyp_metrics.formats.images import read_frame
from polyp_metrics.parallel import map_in_threads

# On the training frames, resizing or JPEG changed at most 8 bits, and cutting off 4 pixels at each edge at most 41.
# Frames that are not copies differed in 56 bits or more.
_MOST_CHANGED_BITS = 46


def fingerprint(image: Image) -> bytes:
    """Which of the lowest frequencies are above their median, in the middle of the frame and so clear of its border."""
    top, left = (side * 15 // 100 for side in image.shape[:2])
    middle = cv2.cvtColor(image[top : image.shape[0] - top, left : image.shape[1] - left], cv2.COLOR_RGB2GRAY)
    lowest = cv2.dct(cv2.resize(middle.astype(np.float32), (32, 32), interpolation=cv2.INTER_AREA))[:16, :16]
    return np.packbits(lowest > np.median(lowest)).tobytes()


def fingerprint_files(paths: Sequence[Path]) -> list[bytes]:
    return map_in_threads(lambda path: fingerprint(read_frame(path)), paths)


def find_copies(frames: Sequence[bytes], known: Sequence[bytes]) -> list[bool]:
    """Whether each of `frames` is a copy of one of `known`."""
    words = np.frombuffer(b"".join(known), np.uint64).reshape(-1, 4)
    changed = (np.bitwise_count(words ^ np.frombuffer(frame, np.uint64)).sum(axis=1) for frame in frames)
    return [bool((bits <= _MOST_CHANGED_BITS).any()) for bits in changed]
