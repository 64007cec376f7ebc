"""Kvasir-SEG's boxes: one JSON file of `{stem: {height, width, bbox: [{label, xmin, ymin, xmax, ymax}]}}`."""

from pathlib import Path

import msgspec

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.json_text import Key, Positive, as_label, decode, first_given
from polyp_metrics.formats.names import group_and_frame
from polyp_metrics.formats.reader import FileFormat, Side
from polyp_metrics.formats.records import Record, gather
from polyp_metrics.formats.timeline import named_frames
from polyp_metrics.storage.files import read_text


class _Box(msgspec.Struct):
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    label: Key | None = None
    score: float | None = None
    confidence: float | None = None


class _Image(msgspec.Struct):
    bbox: list[_Box]
    width: Positive | None = None
    height: Positive | None = None


def read_kvasir(path: Path, side: Side) -> Annotations:
    expected = "COCO, LabelMe, YouTube-VIS, a list of frames, or Kvasir-SEG's {stem: {height, width, bbox}}"
    images = decode(path, dict[str, _Image], expected)
    if read_text(path).count('"bbox"') > len(images):
        raise InputError(f"{path}: an image, or its bbox list, appears twice")
    frames = [[_record(name, box) for box in image.bbox] for name, image in images.items()]
    sizes = [(image.width, image.height) for image in images.values()]
    return gather(frames, "xyxy", named_frames([group_and_frame(name)[1] for name in images], sizes), path, "image")


def _record(name: str, box: _Box) -> Record:
    corners = box.xmin, box.ymin, box.xmax, box.ymax
    return Record(name, corners, first_given(box.score, box.confidence), as_label(box.label))


KVASIR = FileFormat("kvasir", "Kvasir-SEG", read_kvasir, lambda sample: sample.mentions("bbox"))
