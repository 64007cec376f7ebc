"""A COCO data set, with `images` and `annotations`. REAL-Colon's export and SUN-SEG's boxes are dialects of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, rows_by_group
from polyp_metrics.formats.coco_json import Image, Named, Object, category_names, column, read_objects
from polyp_metrics.formats.frame_names import clip_numbers, same_frames
from polyp_metrics.formats.json_text import Key, decode
from polyp_metrics.formats.names import REAL_COLON_VIDEO, FrameNames, group_and_frame, group_names
from polyp_metrics.formats.reader import AnnotationFiles, FileFormat, Side, already_read
from polyp_metrics.formats.sample import Sample
from polyp_metrics.formats.timeline import Timeline


class _SunSegBox(msgspec.Struct, gc=False):
    """Its `id` is the image's. SUN-SEG's description calls the box corners, but its files hold a width and a height."""

    id: Key
    bbox: tuple[float, ...]


class _DataSet(msgspec.Struct):
    images: list[Image]
    annotations: list[Object] | None = None
    annotation: list[_SunSegBox] | None = None
    categories: list[Named] = []
    videos: list[Named] = []


@dataclass(frozen=True)
class Index:
    """The images of a data set, which objects refer to."""

    images: Sequence[Image]
    files: Sequence[str]
    ids: np.ndarray
    """In ascending order, which is that of the images at `order`."""
    order: np.ndarray
    groups: np.ndarray
    frames: np.ndarray
    timelines: Mapping[str, Timeline]
    objects: Annotations | None = None
    """The data set's own, with the position of their image for a frame."""

    @cached_property
    def stems(self) -> dict[str, int]:
        """Each image's position by its stem, or -1 where that could be two images."""
        found: dict[str, int] = {}
        for position, file in enumerate(self.files):
            stem = group_and_frame(file)[1]
            found[stem] = -1 if stem in found else position
        return found

    def by_id(self, keys: Sequence[Key]) -> np.ndarray:
        """The position of each image, or -1. Some detectors write an image's stem, or its id as text, for its id."""
        if self.ids.dtype.kind == "i" and len(self.ids) and (numbers := np.array(keys)).dtype.kind == "i":
            found = np.minimum(self.ids.searchsorted(numbers), len(self.ids) - 1)
            return np.where(self.ids[found] == numbers, self.order[found], -1)
        ids = dict(zip(map(str, self.ids.tolist()), self.order.tolist(), strict=True))
        positions = {key: ids.get(str(key), -1) for key in set(keys)}
        # A number is not taken for a stem here: the numbers that happen to be ids would then name the wrong images.
        words = [key for key, at in positions.items() if isinstance(key, str) and (at < 0 or self.images[at].id != key)]
        for word, named in zip(words, self.by_stem(words).tolist(), strict=True):
            meant = {named, positions[word]} - {-1}
            positions[word] = meant.pop() if len(meant) == 1 else -1
        return np.array([positions[key] for key in keys], np.int64)

    def by_stem(self, files: Sequence[str]) -> np.ndarray:
        if not files:
            return np.zeros(0, np.int64)
        stems = {file: group_and_frame(file)[1] for file in set(files)}
        same = same_frames(list(self.stems), list(stems.values()))
        found = {file: self.stems.get(same.get(stem, stem), -1) for file, stem in stems.items()}
        return np.array([found[file] for file in files], np.int64)

    def divide(self, objects: Annotations) -> dict[str, Annotations]:
        """By video or data set, from `objects` whose frames are the positions of their images."""
        placed = replace(objects, frames=self.frames[objects.frames])
        if len(self.timelines) == 1:
            return {group: replace(placed, timeline=timeline) for group, timeline in self.timelines.items()}
        parts = zip(
            self.timelines.items(), rows_by_group(self.groups[objects.frames], len(self.timelines)), strict=True
        )
        return {group: replace(placed.take(rows), timeline=timeline) for (group, timeline), rows in parts}


def read_coco(path: Path, side: Side) -> AnnotationFiles:
    if Sample(path).is_list:
        from polyp_metrics.formats.coco_results import read_results

        return read_results(path, side)
    data = decode(path, _DataSet, "COCO")
    if data.annotations is None and data.annotation is None:
        raise InputError(f"{path}: not valid as COCO: it has no `annotations`")
    items = data.annotations or [Object(box.id, box.bbox) for box in data.annotation or ()]
    index, keys = index_images(path, data.images, data.videos), column(items, "image_id")
    objects = read_objects(path, items, index.images, required(path, index.by_id(keys), keys), side)
    names = category_names(data.categories, items)
    if objects.labels is not None:
        numbers, rows = np.unique(objects.labels, return_inverse=True)
        objects = replace(objects, labels=np.array([names.get(str(n), str(n)) for n in numbers])[rows])
    groups = already_read(index.divide(objects))
    return AnnotationFiles(path, COCO.name, groups, class_names=names, index=replace(index, objects=objects))


def required(path: Path, positions: np.ndarray, keys: Sequence[Key]) -> np.ndarray:
    for place in np.flatnonzero(positions < 0)[:1]:
        raise InputError(f"{path}, annotation {place}: the image_id {keys[place]!r} names no one image of the data set")
    return positions


def index_images(path: Path, images: Sequence[Image], videos: Sequence[Named] = ()) -> Index:
    # A data set may have millions of images, so each pass over them counts.
    ids = np.array([image.id for image in images])
    files: list[Any] = [image.file_name for image in images]
    order, (ranks, frames, groups) = np.argsort(ids, stable=True), np.zeros((3, len(images)), np.int64)
    ids, ranks[order] = ids[order], np.arange(len(order))
    for repeated in ids[1:][ids[1:] == ids[:-1]][:1].tolist():
        raise InputError(f"{path}: two images have the id {repeated!r}")
    if set(map(type, files)) != {str} or not all(files):
        files = [str(image.id if image.file_name in (None, "") else image.file_name) for image in images]
    owners, rates = _owners(path, images, files, videos)
    codes = {name: code for code, name in enumerate(dict.fromkeys(owners if any(owners) else owners[:1]))}
    if len(codes) > 1:
        groups = np.fromiter(map(codes.__getitem__, owners), np.int64, len(images))
    widths, heights = [image.width for image in images], [image.height for image in images]
    sizes = np.stack([_floats(widths), _floats(heights)], 1)
    timelines = {}
    for group, members in zip(codes, rows_by_group(groups[order], len(codes)), strict=True):
        rows = order[members]
        first, names = images[rows[0]], FrameNames(files, rows)
        stated = None if first.frame_id is None else _frame_ids(path, group, [images[row].frame_id for row in rows])
        stated = clip_numbers(names) if stated is None and first.case_name else stated
        frames[rows] = np.arange(len(rows)) if stated is None else stated
        timelines[group] = Timeline(
            numbers=frames[rows],
            names=names,
            numbered=stated is not None,
            ranks=ranks[rows],
            sizes=sizes[rows],
            fps=rates.get(first.video_id),
            video=first.video_id is not None or bool(first.case_name or REAL_COLON_VIDEO.fullmatch(group)),
        )
    return Index(images, files, ids, order, groups, frames, timelines)


def _owners(
    path: Path, images: Sequence[Image], files: Sequence[str], videos: Sequence[Named]
) -> tuple[list[str], dict[Key | None, float]]:
    """The video or data set of each image, and the frame rate of each video."""
    names = {video.id: str(video.name) for video in videos if video.name}
    if len(set(names.values())) < len(names):
        raise InputError(f"{path}: two videos have one name")
    owners = group_names(files)
    keys = column(images, "case_name") if images and images[0].case_name else [image.video_id for image in images]
    if keys.count(None) < len(keys):
        owners = [owner if key is None else names.get(key, str(key)) for owner, key in zip(owners, keys, strict=True)]
    return owners, {video.id: video.fps for video in videos if video.fps and 0 < video.fps < np.inf}


def _floats(values: Sequence[float | None]) -> np.ndarray:
    return np.fromiter(values, np.float64, len(values))  # None becomes NaN.


def _frame_ids(path: Path, group: str, stated: list[int | None]) -> np.ndarray | None:
    if None in stated:
        return None
    if len(set(stated)) < len(stated):
        raise InputError(f"{path}: two images of {group or 'one video'} have the same frame_id; give each a video_id")
    return np.array(stated, np.int64)


def _is_coco(sample: Sample) -> bool:
    if sample.mentions("images", "annotations") and not sample.mentions("frames", "shapes"):
        return True
    return "annotations" in sample.keys or "images" in sample.keys


COCO = FileFormat("coco", "COCO", read_coco, _is_coco)
