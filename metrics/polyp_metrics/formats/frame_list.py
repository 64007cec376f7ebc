"""One video as JSON: `{width, height, fps, frames: [[{bbox: [x1, y1, x2, y2], conf}]]}`. Frames count from 1."""

from pathlib import Path

import msgspec
import numpy as np

from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.json_text import Key, Positive, as_label, decode, first_given
from polyp_metrics.formats.reader import FileFormat, Side
from polyp_metrics.formats.records import Record, gather
from polyp_metrics.formats.timeline import Timeline


class _Object(msgspec.Struct):
    bbox: tuple[float, float, float, float]
    conf: float | None = None
    score: float | None = None
    confidence: float | None = None
    id: Key | None = None
    track_id: Key | None = None
    label: Key | None = None
    class_: Key | None = msgspec.field(name="class", default=None)


class _Clip(msgspec.Struct):
    frames: list[list[_Object]]
    width: Positive | None = None
    height: Positive | None = None
    fps: Positive | None = None


def read_frame_list(path: Path, side: Side) -> Annotations:
    clip = decode(path, _Clip, "a list of frames")
    frames = [[_record(frame, item) for item in items] for frame, items in enumerate(clip.frames, 1)]
    size = np.array([clip.width, clip.height]) if clip.width and clip.height else None
    timeline = Timeline(numbers=np.arange(1, len(frames) + 1), sizes=size, fps=clip.fps, video=True)
    return gather(frames, "xyxy", timeline, path, "frame")


def _record(frame: int, item: _Object) -> Record:
    score, label = first_given(item.conf, item.score, item.confidence), first_given(item.label, item.class_)
    return Record(frame, item.bbox, score, as_label(label), first_given(item.track_id, item.id))


FRAME_LIST = FileFormat("frame-list", "frame-list JSON", read_frame_list, lambda sample: "frames" in sample.keys)
