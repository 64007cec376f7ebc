"""A real video with boxes, under the picture ladders. It is read a frame at a time, once for each clip."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from polyp_jax.benchmark.clips.camera import FPS
from polyp_jax.benchmark.clips.sequence import Shot
from polyp_jax.data.pixels import Image, Mask
from polyp_jax.data.view import field_of_view
from polyp_jax.data.view_masks import read_view
from polyp_jax.editing.pictures import PICTURE_EDITS
from polyp_jax.editing.scene import MIN_SIDE
from polyp_metrics.errors import InputError
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.video_boxes import VideoBoxes
from polyp_metrics.storage.clip_records import ClipSource, Event
from polyp_metrics.storage.files import list_folder
from polyp_metrics.storage.variants import LADDER_VARIANTS

SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".m4v", ".mpg", ".mpeg", ".webm", ".wmv")
LADDERS = {name: variant for name, variant in LADDER_VARIANTS.items() if variant.kind in PICTURE_EDITS}
VIDEO_EVENTS = {
    "real": Event("real", "the video as it was recorded"),
    **{name: Event(name, variant.description, "real") for name, variant in LADDERS.items()},
}


@dataclass(frozen=True)
class Video:
    """`rows` are frame, id, x, y, width, height and whether the box is scored, in frame order."""

    path: Path
    source: ClipSource
    view: Mask
    rows: np.ndarray

    def film(self, event: Event, seed: int) -> Iterator[Shot]:
        variant = LADDERS.get(event.name)
        for number, image in enumerate(islice(read_frames(self.path), self.source.frames), start=1):
            if variant:
                # Noise is new in each frame. A smear keeps its direction, a cast its hue, and glare its pattern.
                own_seed = seed + number * (variant.kind == "noise")
                image = PICTURE_EDITS[variant.kind](image, self.view, int(variant.level or 0), own_seed)
            rows = self.rows[slice(*self.rows[:, 0].searchsorted([number, number + 1])), 1:]
            yield Shot(image, np.column_stack([rows, np.ones(len(rows))]))


def find_videos(data: Path) -> dict[str, Path]:
    """A file, or the videos in a folder, by name."""
    found: dict[str, Path] = {}
    for path in [data] if data.is_file() else (each for each in list_folder(data) if each.suffix.lower() in SUFFIXES):
        if found.setdefault(path.stem, path) != path:
            raise InputError(f"{found[path.stem]} and {path} would share the id {path.stem}")
    if not found:
        raise InputError(f"{data}: holds no video ({', '.join(SUFFIXES)}), and --boxes is only for videos")
    return found


def open_video(path: Path, boxes: VideoBoxes, views: Path | None, frames: int | None, notes: Notes) -> Video:
    """Read it through once. Headers misstate the length, and the view shows best in the mean of all frames."""
    total: np.ndarray = np.zeros((0, 0, 3))
    length = 0
    for length, image in enumerate(read_frames(path), start=1):
        total = cv2.accumulate(image, total) if length > 1 else image.astype(np.float64)
    if not length or min(total.shape[:2]) < MIN_SIDE:
        raise InputError(f"{path}: not a video that OpenCV can read, with at least {MIN_SIDE} pixels on each side")
    height, width = total.shape[:2]
    rows, kept = boxes.rows(path.stem, length, (width, height), notes), min(length, frames or length)
    if (view := read_view(views, path.stem, (height, width))) is None:
        view = field_of_view(np.rint(total / length).astype(np.uint8), np.zeros((height, width), bool))
    if not view.any():
        raise InputError(f"{path}: shows no field of view; give a mask of it with --view")
    with path.open("rb") as file:
        pictures = hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256(pictures.encode() + rows.tobytes() + np.packbits(view).tobytes()).hexdigest()
    stated = cv2.VideoCapture(str(path.absolute())).get(cv2.CAP_PROP_FPS)
    fps, identities = round(stated, 2) if 1 <= stated <= 240 else FPS, bool((rows[:, 1] >= 0).all())
    dataset = path.resolve().parent.name
    source = ClipSource(path.stem, dataset, path.name, digest, pictures, width, height, kept, fps, identities)
    return Video(path, source, view, rows)


def read_frames(path: Path) -> Iterator[Image]:
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    try:
        while (read := capture.read())[0]:
            yield cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)
    finally:
        capture.release()
