"""LabelMe: a JSON file for each image, with a list of `shapes`."""

import base64
import io
import math
from pathlib import Path

import msgspec
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle, shapes
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.json_text import Key, Positive, decode
from polyp_metrics.formats.notes import NO_AREA
from polyp_metrics.formats.reader import FrameFiles, FrameFormat, Side
from polyp_metrics.formats.records import Record
from polyp_metrics.formats.timeline import Size

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(msgspec.Struct):
    label: Key
    points: list[list[float]]
    shape_type: str | None = None
    group_id: Key | None = None
    mask: str | None = None
    score: float | None = None  # X-AnyLabeling adds it.


class _Image(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_width: Positive | None = None
    image_height: Positive | None = None


def read_labelme(files: FrameFiles) -> Annotations:
    frames, sizes = zip(*(_read_image(path, files.side) for path in files.paths.values()), strict=True)
    if any(record.id is not None for records in frames for record in records):
        frames = tuple([r._replace(id=-1) if r.id is None else r for r in records] for records in frames)
    return files.gather(frames, "xyxy", sizes=sizes)


def _read_image(path: Path, side: Side) -> tuple[list[Record], Size]:
    """As in LabelMe's own exports, the shapes with one label and one `group_id` are one object."""
    image = decode(path, _Image, "LabelMe")
    size = image.image_width, image.image_height
    objects: dict[object, list[_Shape]] = {}
    for position, item in enumerate(image.shapes):
        if item.shape_type in _WITHOUT_AREA:
            side.notes.add(NO_AREA)
        elif item.label != "_background_":
            objects.setdefault(position if item.group_id is None else (item.label, item.group_id), []).append(item)
    records = []
    for parts in objects.values():
        first = parts[0]
        try:
            shape = shapes.union([_shape(part) for part in parts])
            mask = shape.mask(size) if side.options.masks else None
        except (ValueError, OSError, SyntaxError) as error:
            raise InputError(f"{path}, shape {image.shapes.index(first)}: {error}") from error
        score = first.score if side.truth else None  # Truth may keep the scores of the model that suggested it.
        records.append(
            Record(path.name, shape.corners, score, str(first.label), first.group_id, mask, first.label == "__ignore__")
        )
    return records, size


def _shape(item: _Shape) -> shapes.Shape:
    points, kind = item.points, item.shape_type
    if kind in ("circle", "mask") or (kind == "rectangle" and len(points) < 3):
        if len(points) != 2 or any(len(point) != 2 for point in points):
            raise ValueError(f"a {kind} needs two points")
        start, end = points
        if kind == "circle":
            return shapes.ellipse(start, [math.dist(start, end)] * 2)
        if kind == "rectangle":
            return shapes.rectangle(start, end)
        return shapes.patch(start[0], start[1], _pixels(item.mask))
    if kind not in (None, "polygon", "rectangle", "oriented_rectangle", "rotation"):
        raise ValueError(f"the shape_type {kind!r} is not known")
    return shapes.polygon(points)


def _pixels(encoded: str | None) -> np.ndarray:
    from PIL import PngImagePlugin

    with PngImagePlugin.PngImageFile(io.BytesIO(base64.b64decode(encoded or ""))) as image:
        rle.check_size(image.height, image.width)
        return np.asarray(image.convert("L")) > 0


LABELME = FrameFormat("labelme", "LabelMe", read_labelme, lambda sample: "shapes" in sample.keys)
