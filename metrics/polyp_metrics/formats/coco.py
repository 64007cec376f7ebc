"""COCO JSON: a data set with `images` and `annotations`, or a detector's list of results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.json_text import Key, Whole, as_label, decode
from polyp_metrics.formats.names import REAL_COLON_VIDEO, FrameNames, group_and_frame, group_names
from polyp_metrics.formats.records import AnnotationFiles, already_read, gather_columns
from polyp_metrics.formats.timeline import Timeline


class _Image(msgspec.Struct, gc=False):
    id: Key
    file_name: str | None = None
    width: float | None = None
    height: float | None = None
    video_id: Key | None = None
    frame_id: Whole | None = None


class _Named(msgspec.Struct):
    id: Key
    name: str | None = None
    fps: float | None = None


class _Encoded(msgspec.Struct):
    size: tuple[Whole, Whole]
    counts: str | list[Whole]


class _Attributes(msgspec.Struct, gc=False):
    track_id: Key | None = None  # where CVAT puts it


class _Object(msgspec.Struct, gc=False):
    image_id: Key
    bbox: tuple[float, ...] | None = None
    category_id: Key | None = None
    score: float | None = None
    segmentation: list[list[float]] | _Encoded | None = None
    area: float | None = None
    iscrowd: bool | Whole | None = None
    track_id: Key | None = None
    instance_id: Key | None = None
    attributes: _Attributes | list[Any] | str | None = None


class _DataSet(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Named] = []
    videos: list[_Named] = []


@dataclass(frozen=True)
class _Index:
    """What a list of results needs from its data set."""

    images: Sequence[_Image]
    positions: Mapping[Key, int]
    groups: np.ndarray
    frames: np.ndarray
    timelines: Mapping[str, Timeline]
    categories: Mapping[str, str]

    @cached_property
    def aliases(self) -> dict[str, int | None]:
        """Each image's position by its id as text and by its stem. None where that could be two images."""
        found: dict[str, int | None] = {}
        for position, image in enumerate(self.images):
            for alias in {str(image.id), group_and_frame(image.file_name or str(image.id))[1]}:
                found[alias] = None if alias in found else position
        return found


@dataclass(frozen=True, kw_only=True)
class CocoFile(AnnotationFiles):
    index: _Index


def read_coco(path: Path, text: str, masks: bool) -> CocoFile:
    data = decode(path, text, _DataSet, "COCO")
    index = _index(path, data)
    return CocoFile(path, "COCO", already_read(_objects(path, data.annotations, index, masks)), index=index)


def read_coco_results(path: Path, text: str, masks: bool, truth: AnnotationFiles | None) -> AnnotationFiles:
    """Against COCO truth, `image_id` is that of the truth. Against any other it is the image's name."""
    objects = decode(path, text, list[_Object], "COCO results")
    if isinstance(truth, CocoFile):
        index = truth.index
    else:
        index = _index(path, _DataSet([_Image(key) for key in dict.fromkeys(item.image_id for item in objects)], []))
    return AnnotationFiles(path, "COCO results", already_read(_objects(path, objects, index, masks)), sparse=True)


def _index(path: Path, data: _DataSet) -> _Index:
    images = data.images
    keys = [image.id for image in images]
    positions = dict(zip(keys, range(len(keys)), strict=True))
    if len(positions) < len(keys):
        repeated = next(key for position, key in enumerate(keys) if positions[key] != position)
        raise InputError(f"{path}: two images have the id {repeated!r}")
    videos = {video.id: video for video in data.videos}
    video_names = {key: video.name for key, video in videos.items() if video.name}
    if len(set(video_names.values())) < len(video_names):
        raise InputError(f"{path}: two videos have one name")
    files = [image.file_name or str(image.id) for image in images]
    owners = group_names(files)
    video_ids, frame_ids = [image.video_id for image in images], [image.frame_id for image in images]
    if video_ids.count(None) < len(images):
        owners = [
            owner if key is None else video_names.get(key, str(key))
            for owner, key in zip(owners, video_ids, strict=True)
        ]
    codes = {name: code for code, name in enumerate(dict.fromkeys(owners))}
    groups = np.fromiter(map(codes.__getitem__, owners), np.int64, len(images))
    order, (ranks, frames) = np.argsort(np.array(keys), stable=True), np.zeros((2, len(images)), np.int64)
    ranks[order] = np.arange(len(order))
    widths, heights = [image.width or 0.0 for image in images], [image.height or 0.0 for image in images]
    sizes = np.stack([np.fromiter(side, np.float64, len(images)) for side in (widths, heights)], 1)
    timelines = {}
    for group, rows in zip(codes, _split(order, groups[order], len(codes)), strict=True):
        stated = None if frame_ids[rows[0]] is None else _frame_ids(path, group, [frame_ids[row] for row in rows])
        frames[rows] = np.arange(len(rows)) if stated is None else stated
        video_id = video_ids[rows[0]]
        fps = videos[video_id].fps if video_id in videos else None
        timelines[group] = Timeline(
            numbers=frames[rows],
            names=FrameNames(files, rows),
            numbered=stated is not None,
            ranks=ranks[rows],
            sizes=sizes[rows],
            fps=fps if fps and 0 < fps < np.inf else None,
            video=video_id is not None or bool(REAL_COLON_VIDEO.fullmatch(group)),
        )
    categories = {str(item.id): item.name or str(item.id) for item in data.categories}
    return _Index(images, positions, groups, frames, timelines, categories)


def _split(rows: np.ndarray, groups: np.ndarray, n_groups: int) -> list[np.ndarray]:
    """`rows` by their group, each in its first order."""
    return np.split(rows[np.argsort(groups, stable=True)], np.cumsum(np.bincount(groups, minlength=n_groups)))[:-1]


def _frame_ids(path: Path, group: str, stated: list[int | None]) -> np.ndarray | None:
    if None in stated:
        return None
    if len(set(stated)) < len(stated):
        raise InputError(f"{path}: two images of {group or 'one video'} have the same frame_id; give each a video_id")
    return np.array(stated, np.int64)


def _objects(path: Path, objects: Sequence[_Object], index: _Index, masks: bool) -> dict[str, Annotations]:
    known = index.positions
    images = [
        known[item.image_id] if item.image_id in known else _position_by_name(path, place, item.image_id, index)
        for place, item in enumerate(objects)
    ]
    boxes = [item.bbox for item in objects]
    encoded: list[dict[str, Any] | None] = [None] * len(objects)
    for place in [place for place, box in enumerate(boxes) if masks or box is None or len(box) != 4]:
        try:
            boxes[place], encoded[place] = _shape(objects[place], index.images[images[place]], masks)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}, annotation {place}: {error}") from error
    names = {key: index.categories.get(str(key), as_label(key)) for key in {item.category_id for item in objects}}
    columns = {
        "frame": index.frames[images],
        "box": boxes,
        "place": range(len(objects)),
        "score": [item.score for item in objects],
        "label": [names[item.category_id] for item in objects],
        "id": _track_ids(objects),
        "mask": encoded,
    }
    found = replace(
        gather_columns(columns, "xywh", Timeline(), path, "annotation"),
        ignored=np.array([bool(item.iscrowd) for item in objects], bool),
        areas=np.array([item.area for item in objects], np.float64),
    )
    parts = _split(np.arange(len(objects)), index.groups[images], len(index.timelines))
    return {
        group: replace(found.take(rows), timeline=timeline)
        for (group, timeline), rows in zip(index.timelines.items(), parts, strict=True)
    }


def _track_ids(objects: Sequence[_Object]) -> list[Key | None]:
    ids = [item.instance_id if item.track_id is None else item.track_id for item in objects]
    if ids[:1] == [None] and isinstance(objects[0].attributes, _Attributes):
        nested = [getattr(item.attributes, "track_id", None) for item in objects]
        return ids if None in nested else nested
    return ids


def _position_by_name(path: Path, place: int, key: Key, index: _Index) -> int:
    """Some detectors write an image's stem, or its id as text, for `image_id`."""
    # A number is never taken for a stem: the numbers that happen to be ids would then name the wrong images.
    if (position := (index.aliases if isinstance(key, str) else index.positions).get(str(key))) is not None:
        return position
    raise InputError(f"{path}, annotation {place}: the image_id {key!r} names no one image of the data set")


def _shape(item: _Object, image: _Image, masks: bool) -> tuple[tuple[float, ...], dict[str, Any] | None]:
    if item.bbox and len(item.bbox) != 4:
        raise ValueError(f"the bbox has {len(item.bbox)} numbers, not x, y, width and height")
    shape = item.segmentation
    if isinstance(shape, _Encoded):
        counts = shape.counts
        mask = rle.from_text(counts, *shape.size) if isinstance(counts, str) else rle.from_runs(counts, *shape.size)
    elif not shape:
        raise ValueError("has no segmentation" if masks else "has neither a bbox nor a segmentation")
    elif not (image.width and image.height):
        raise ValueError("a polygon needs the width and height of its image")
    else:
        mask = rle.from_polygons(shape, int(image.height), int(image.width))
    return tuple(rle.bounding_boxes([mask])[0].tolist()), mask if masks else None
