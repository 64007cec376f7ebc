"""The parts of COCO's JSON, and the objects that they describe."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.json_text import Key, Whole
from polyp_metrics.formats.reader import Side
from polyp_metrics.formats.records import gather_columns
from polyp_metrics.formats.timeline import Timeline


class Image(msgspec.Struct, gc=False):
    id: Key
    file_name: Key | None = None
    width: float | None = None
    height: float | None = None
    video_id: Key | None = None
    frame_id: Whole | None = None
    case_name: str | None = None  # SUN-SEG's video


class Named(msgspec.Struct):
    id: Key
    name: Key | None = None
    fps: float | None = None
    supercategory: Any = None


class Encoded(msgspec.Struct):
    size: tuple[Whole, Whole]
    counts: str | list[Whole]


Segmentation = list[list[float]] | Encoded


class Attributes(msgspec.Struct, gc=False):
    """CVAT's."""

    track_id: Key | None = None
    occluded: Any = None


class Object(msgspec.Struct, gc=False):
    image_id: Key
    bbox: tuple[float, ...] | None = None
    category_id: Key | None = None
    score: float | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # Most of a file, and needed only for masks.
    area: float | None = None
    iscrowd: bool | Whole | None = None
    track_id: Key | None = None
    instance_id: Key | None = None
    unique_id: Any = None  # REAL-Colon's lesion
    attributes: Attributes | list[Any] | str | None = None
    file_name: Any = None  # Ultralytics'
    poly: Any = None  # Ultralytics' oriented box


def column(items: Sequence[Any], name: str) -> list[Any]:
    return list(map(attrgetter(name), items))


def category_names(categories: Sequence[Named], objects: Sequence[Any]) -> dict[str, str]:
    """By id. Roboflow lists the data set itself as a class 0 that no object has, and LabelMe the background."""
    names = {str(item.id): str(item.name or item.id) for item in categories}
    first, others = names.get("0"), [item for item in categories if str(item.id) != "0"]
    above_all = others and all(item.supercategory == first != item.name for item in others)
    if first and (above_all or first == "_background_") and {0, "0"}.isdisjoint(column(objects, "category_id")):
        del names["0"]
    return names


def segmentation_mask(shape: Segmentation, width: float | None, height: float | None) -> rle.Rle:
    """Raises ValueError, with the cause, on a damaged one."""
    if isinstance(shape, Encoded):
        counts = shape.counts
        return rle.from_text(counts, *shape.size) if isinstance(counts, str) else rle.from_runs(counts, *shape.size)
    if not (width and height):
        raise ValueError("a polygon needs the width and height of its image")
    return rle.from_polygons(shape, int(height), int(width))


def read_objects(
    path: Path, objects: Sequence[Object], images: Sequence[Image], owners: np.ndarray, side: Side
) -> Annotations:
    """All objects, with the position of their image, `owners`, for a frame and their `category_id` for a class."""
    boxes, masks = column(objects, "bbox"), bool(side.options.masks)
    encoded: list[rle.Rle | None] = [None] * len(objects) if masks else []
    if masks or None in boxes or set(map(len, boxes)) != {4}:
        for place in [place for place, box in enumerate(boxes) if masks or box is None or len(box) != 4]:
            try:
                boxes[place], mask = _shape(objects[place], images[owners[place]], masks)
            except (ValueError, OverflowError, TypeError) as error:
                raise InputError(f"{path}, annotation {place}: {error}") from error
            encoded[place : place + 1] = [mask] * masks
    columns = {
        "frame": owners,
        "box": np.fromiter(chain.from_iterable(boxes), np.float64, 4 * len(boxes)).reshape(-1, 4),
        "place": np.arange(len(objects)),
        "score": column(objects, "score"),
        "label": column(objects, "category_id"),
        "id": _track_ids(objects),
        "mask": encoded,
    }
    areas = column(objects, "area")
    return replace(
        gather_columns(columns, "xywh", Timeline(), path, "annotation"),
        ignored=_regions(objects, side),
        areas=None if areas.count(None) == len(areas) else np.array(areas, np.float64),
    )


def _regions(objects: Sequence[Object], side: Side) -> np.ndarray:
    """CVAT sets `iscrowd` on every mask that is stored as run lengths. Its `occluded` attribute gives it away."""
    crowds, marks = side.options.crowds, column(objects, "iscrowd")
    if crowds == "objects" or not any(marks):
        return np.zeros(len(objects), bool)
    regions = np.array([bool(mark) for mark in marks])
    if crowds is None:
        painted = [k for k in np.flatnonzero(regions) if _painted_in_cvat(objects[k])]
        regions[painted] = False
        note = "{n} masks painted in CVAT have iscrowd set, and were scored as ordinary objects; see --crowds ignore."
        side.notes.add(note, count=len(painted))
        note = "{n} objects have iscrowd set, so they are regions to ignore; if they are polyps, pass --crowds objects."
        side.notes.add(note, count=int(regions.sum()))
    return regions


def _painted_in_cvat(item: Object) -> bool:
    return getattr(item.attributes, "occluded", None) is not None and bytes(item.segmentation).startswith(b"{")


def _track_ids(objects: Sequence[Object]) -> list[Any]:
    ids, instances = column(objects, "track_id"), column(objects, "instance_id")
    if instances.count(None) < len(instances):
        ids = [instance if track is None else track for track, instance in zip(ids, instances, strict=True)]
    if ids[:1] != [None]:
        return ids
    if objects[0].unique_id is not None and None not in (lesions := column(objects, "unique_id")):
        return lesions
    if isinstance(objects[0].attributes, Attributes):
        nested = [getattr(item.attributes, "track_id", None) for item in objects]
        return ids if None in nested else nested
    return ids


def _shape(item: Object, image: Image, masks: bool) -> tuple[tuple[float, ...], rle.Rle | None]:
    if item.bbox and len(item.bbox) != 4:
        raise ValueError(f"the bbox has {len(item.bbox)} numbers, not x, y, width and height")
    try:
        shape = msgspec.json.decode(item.segmentation, type=Segmentation | None, strict=False)
    except msgspec.DecodeError as error:
        raise ValueError(f"the segmentation is not valid: {error}") from error
    if not shape and item.poly and not masks:
        points = np.array(item.poly, np.float64).reshape(-1, 2)
        return (*points.min(0), *np.ptp(points, axis=0)), None
    if not shape:
        raise ValueError("has no segmentation" if masks else "has neither a bbox nor a segmentation")
    mask = segmentation_mask(shape, image.width, image.height)
    return tuple(rle.bounding_boxes([mask])[0].tolist()), mask
