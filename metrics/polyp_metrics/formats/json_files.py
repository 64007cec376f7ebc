"""Tell the JSON formats apart, and read Kvasir-SEG's boxes and lists of frames."""

from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.names import locate
from polyp_metrics.formats.records import UNKNOWN_SIZE, AnnotationFiles, Record, already_read, gather, named_frames
from polyp_metrics.formats.timeline import Timeline

Parsed = TypeVar("Parsed")
Whole = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Box = tuple[float, float, float, float]


class _KvasirBox(msgspec.Struct):
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    label: str | Whole | None = None
    score: float | None = None
    confidence: float | None = None


class _KvasirImage(msgspec.Struct):
    bbox: list[_KvasirBox]
    width: Positive | None = None
    height: Positive | None = None


class _FrameObject(msgspec.Struct):
    bbox: Box
    conf: float | None = None
    score: float | None = None
    confidence: float | None = None
    id: str | Whole | None = None
    track_id: str | Whole | None = None
    label: str | Whole | None = None
    class_: str | Whole | None = msgspec.field(name="class", default=None)


class _Clip(msgspec.Struct):
    frames: list[list[_FrameObject]]
    width: Positive | None = None
    height: Positive | None = None
    fps: Positive | None = None


def decode(path: Path, text: str, layout: Any, name: str) -> Any:
    """`text` checked against `layout`. Numbers written as `3.0` or `"3"` pass for whole numbers."""
    try:
        return msgspec.json.decode(text, type=layout, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: not valid as {name}: {error}") from error
    except (msgspec.DecodeError, RecursionError) as error:
        if not text.strip():
            raise InputError(f"{path}: the file is empty; JSON with no predictions is []") from error
        cause = "nested too deeply" if isinstance(error, RecursionError) else str(error)
        hint = "; JSON does not allow NaN or Infinity" if "NaN" in text or "Infinity" in text else ""
        raise InputError(f"{path}: {cause}{hint}") from error


def json_format(path: Path, text: str) -> str:
    if text.lstrip().startswith("["):
        return "COCO results"
    keys = decode(path, text, dict[str, msgspec.Raw], "annotations")
    if "annotations" in keys or "images" in keys:
        return "COCO"
    return "frame-list JSON" if "frames" in keys else "Kvasir-SEG"


def read_clip(path: Path, text: str) -> Annotations:
    """`{"width", "height", "fps", "frames": [[{"bbox": [x1, y1, x2, y2], "conf"}]]}`. The first frame is number 1."""
    clip: _Clip = decode(path, text, _Clip, "a list of frames")
    records = [
        Record(
            frame,
            item.bbox,
            frame,
            first_given(item.conf, item.score, item.confidence),
            as_label(first_given(item.label, item.class_)),
            first_given(item.track_id, item.id),
        )
        for frame, items in enumerate(clip.frames, 1)
        for item in items
    ]
    size = np.array([clip.width, clip.height]) if clip.width and clip.height else None
    timeline = Timeline(numbers=np.arange(1, len(clip.frames) + 1), sizes=size, fps=clip.fps, video=True)
    return gather(records, "xyxy", timeline, path, "frame")


def read_kvasir(path: Path, text: str) -> AnnotationFiles:
    layout = "COCO, a list of frames, or Kvasir-SEG's {stem: {height, width, bbox}}"
    images: dict[str, _KvasirImage] = decode(path, text, dict[str, _KvasirImage], layout)
    if text.count('"bbox"') > len(images):
        raise InputError(f"{path}: an image, or its bbox list, appears twice")
    records = [
        Record(frame, (b.xmin, b.ymin, b.xmax, b.ymax), name, first_given(b.score, b.confidence), as_label(b.label))
        for frame, (name, image) in enumerate(images.items())
        for b in image.bbox
    ]
    sizes = [(image.width, image.height) if image.width and image.height else UNKNOWN_SIZE for image in images.values()]
    found = gather(records, "xyxy", named_frames([locate(name)[1] for name in images], sizes), path, "image")
    return AnnotationFiles(path, "Kvasir-SEG", already_read({"": found}))


def first_given(*values: Parsed | None) -> Parsed | None:
    return next((value for value in values if value is not None), None)


def as_label(value: str | int | None) -> str | None:
    return None if value is None else str(value)
