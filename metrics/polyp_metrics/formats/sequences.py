"""Notice frames that were cut from videos: in name order, neighbours are more alike than other pairs."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.images import read_frame
from polyp_metrics.parallel import map_in_threads
from polyp_metrics.storage.manifest import Manifest, image_path

_FEWEST_FRAMES = 12
_MOST_PAIRS = {"sizes": 400, "pictures": 48}
# For independent frames, a neighbour's rank among other frames is uniform from 0 to 1. Its mean must be three standard
# errors under a half, and also under this. Kvasir's training frames give 0.50, and CVC-ClinicDB's 0.10 to 0.23.
_HIGHEST_RANK = 0.42


@dataclass(frozen=True)
class Still:
    """A frame for which no cluster was given. Its picture is read only if the polyps' sizes show nothing."""

    name: str
    dataset: str
    polyp_share: float
    picture: Path | None = None


def video_notes(frames: Iterable[Still]) -> list[str]:
    datasets: dict[str, list[Still]] = {}
    for frame in sorted(frames, key=lambda frame: _in_number_order(frame.name)):
        datasets.setdefault(frame.dataset, []).append(frame)
    filmed = [name or "this data set" for name, own in sorted(datasets.items()) if looks_like_video(own)]
    if not filmed:
        return []
    return [
        f"Neighbouring frames of {abridge(filmed)} look like parts of one video. Such frames are not independent, so "
        "intervals and tests claim too much: group them with --clusters."
    ]


def benchmark_video_notes(bench: Path, manifest: Manifest) -> list[str]:
    return video_notes(Still(s.id, s.dataset, s.polyp_share, image_path(bench, "real", s.id)) for s in manifest.sources)


def looks_like_video(frames: Sequence[Still]) -> bool:
    if len(frames) < _FEWEST_FRAMES:
        return False
    sizes = np.log([[frame.polyp_share + 1e-4] for frame in frames])
    if _neighbours_are_alike(len(frames), _MOST_PAIRS["sizes"], sizes.__getitem__):
        return True
    pictures, thumbnail = [frame.picture for frame in frames if frame.picture], cache(_thumbnail)

    def thumbnails(rows: np.ndarray) -> np.ndarray:
        return np.array(map_in_threads(thumbnail, [pictures[row] for row in rows]))

    try:
        return len(pictures) >= _FEWEST_FRAMES and _neighbours_are_alike(
            len(pictures), _MOST_PAIRS["pictures"], thumbnails
        )
    except InputError:  # The scores do not need the pictures, so a damaged one must not stop them.
        return False


def _neighbours_are_alike(n: int, most_pairs: int, features: Callable[[np.ndarray], np.ndarray]) -> bool:
    rows = np.linspace(0, n - 2, min(n - 1, most_pairs)).round().astype(int)
    distances = np.square(features(rows)[:, None] - features(rows + 1)).sum(axis=-1)
    others = (rows[:, None] != rows) & (rows[:, None] != rows + 1)
    nearer = np.sign(distances.diagonal()[:, None] - distances)[others]
    return bool(0.5 + nearer.mean() / 2 < min(_HIGHEST_RANK, 0.5 - 3 / np.sqrt(12 * len(rows))))


def _thumbnail(path: Path) -> np.ndarray:
    """The colours of the middle of a frame, clear of its black border."""
    frame = read_frame(path)
    top, left = (side * 15 // 100 for side in frame.shape[:2])
    middle = frame[top : frame.shape[0] - top, left : frame.shape[1] - left]
    return cv2.resize(middle, (4, 4), interpolation=cv2.INTER_AREA).ravel().astype(float)


def _in_number_order(name: str) -> list[str]:
    """Frame 9 comes before frame 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
