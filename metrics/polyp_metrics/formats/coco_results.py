"""A detector's list of results in COCO's layout.

By the standard, `image_id` and `category_id` are those of the truth. Ultralytics' `save_json` writes the image's stem,
as a number if it is one, and the class's index: counted from 0 in older versions, and from 1 in all that also write
`file_name`.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.census import distinct_classes
from polyp_metrics.formats.coco import Index, index_images, required
from polyp_metrics.formats.coco_json import Image, Object, column, read_objects
from polyp_metrics.formats.doubts import count_hits
from polyp_metrics.formats.json_text import Key, decode
from polyp_metrics.formats.names import group_and_frame
from polyp_metrics.formats.reader import AnnotationFiles, FileFormat, Side, already_read


def read_results(path: Path, side: Side, by_stem: bool = False) -> AnnotationFiles:
    """Against COCO truth, `image_id` refers to one of its images. Against any other it is the image's name."""
    items = decode(path, list[Object], RESULTS.name)
    keys, files = column(items, "image_id"), _ultralytics_files(items)
    truth = side.truth
    if truth and isinstance(truth.index, Index) and not side.one_of_many:
        index, numbers = truth.index, truth.class_names
        owners, rival = _find_images(index, keys, files, by_stem, side)
        objects = read_objects(path, items, index.images, required(path, owners, keys), side)
        if rival is not None:
            _refuse_if_stems_fit_better(path, index, objects, rival)
        # Roboflow's unused class 0 may share its name with a real class.
        if files and [*numbers.values()].count(numbers.get("0", "")) == 1 and _has_class(index, numbers["0"]):
            lower = _counted_from_one(objects, side)
            numbers = {name: numbers.get(number, number) for name, number in lower.items()} or numbers
    else:
        names: Sequence[Key] = files or keys
        index, numbers = index_images(path, [Image(name) for name in dict.fromkeys(names)]), {}
        objects = read_objects(path, items, index.images, index.by_id(names), side)
        if truth and truth.format == "YOLO" and files:
            numbers = _counted_from_one(objects, side)
    groups = already_read(index.divide(objects))
    return AnnotationFiles(path, RESULTS.name, groups, sparse=True, class_numbers=numbers)


def _ultralytics_files(items: Sequence[Object]) -> list[str] | None:
    """Each result's `file_name`, if every `image_id` is just its stem."""
    if not items or not all(isinstance(item.file_name, str) for item in items):
        return None
    files = column(items, "file_name")
    for key, file in set(zip(column(items, "image_id"), files, strict=True)):
        if group_and_frame(str(key))[1].lstrip("0") != group_and_frame(file)[1].lstrip("0"):
            return None
    return files


def _find_images(
    index: Index, keys: Sequence[Key], files: Sequence[str] | None, by_stem: bool, side: Side
) -> tuple[np.ndarray, np.ndarray | None]:
    """The position of each result's image. Also its position if numbers are stems, where the files allow both."""
    if by_stem or files:
        named = index.by_stem(files or [str(key) for key in keys])
        if by_stem or (named >= 0).any():
            return named, None
    owners = index.by_id(keys)
    numeric = len(index.files) and any(group_and_frame(index.files[k])[1].isdigit() for k in (0, -1))
    if side.stated or not numeric or not len(keys):
        return owners, None
    named = index.by_stem([str(key) for key in keys])
    if (named < 0).any() or (named == owners).all():
        return owners, None
    if (owners >= 0).all():
        return owners, named
    side.notes.add("some image_id is no id of the truth, and all are stems of its images, so they were read as stems.")
    return named, None


def _refuse_if_stems_fit_better(path: Path, index: Index, found: Annotations, by_stem: np.ndarray) -> None:
    truth = index.objects
    assert truth is not None
    ours, theirs = (count_hits(truth.frames, truth.boxes, frames, found.boxes) for frames in (found.frames, by_stem))
    if theirs > ours:
        raise InputError(
            f"{path}: each image_id is both an id of the truth and the stem of another image, and the boxes fit the "
            "stems better. Pass --pred-format ultralytics-json for stems, or --pred-format coco-results for ids"
        )


def _has_class(index: Index, name: str) -> bool:
    return index.objects is not None and index.objects.labels is not None and name in index.objects.labels.tolist()


def _counted_from_one(found: Annotations, side: Side) -> dict[str, str]:
    classes = distinct_classes(found)
    if side.options.pred_classes or "0" in classes or not all(name.isdecimal() for name in classes):
        return {}
    side.notes.add("Ultralytics' JSON counts classes from 1 and the truth from 0, so 1 was taken off each class.")
    return {name: str(int(name) - 1) for name in classes}


RESULTS = FileFormat("coco-results", "COCO results", read_results, lambda sample: sample.is_list, sparse=True)
ULTRALYTICS = FileFormat(
    "ultralytics-json", RESULTS.name, lambda path, side: read_results(path, side, by_stem=True), sparse=True
)
