"""Open a file or a folder of annotations: choose its format, and sort its files into videos or data sets."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from polyp_metrics.errors import InputError
from polyp_metrics.formats import yolo_dataset
from polyp_metrics.formats.annotations import Annotations, no_objects
from polyp_metrics.formats.catalogue import Kind, formats_of, recognise, stated_format
from polyp_metrics.formats.csv_table import CSV
from polyp_metrics.formats.finding import KINDS, annotation_files
from polyp_metrics.formats.frame_tables import CSV_BY_IMAGE
from polyp_metrics.formats.mot import MOT, MOTS
from polyp_metrics.formats.names import group_and_frame
from polyp_metrics.formats.reader import (
    AnnotationFiles,
    FileFormat,
    Format,
    FrameFiles,
    FrameFormat,
    Side,
    already_read,
)
from polyp_metrics.formats.sample import Sample
from polyp_metrics.formats.yolo import YOLO

Found = TypeVar("Found")
_TABLE_SUFFIX = re.compile(r"\.(json|csv|tsv)$", re.IGNORECASE)
_NAMED_BY_FOLDER = {"gt", "det", "annotations", "_annotations.coco", "bbox_annotation"}


def open_annotations(path: Path, side: Side) -> AnnotationFiles:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    kind, found = stated_format(side)
    if path.is_dir():
        kind, files = annotation_files(path, side, kind)
    else:
        kind, files = kind or KINDS.get(path.suffix.lower(), "text"), [path]
    if kind == "image" and side.truth and (found is YOLO or (not side.format and yolo_dataset.is_empty_run(path))):
        side.notes.add(f"{path}: holds no label files, which in YOLO means that nothing was found.")
        return AnnotationFiles(path, YOLO.name, {}, sparse=True, one_file_a_frame=True)
    if not files:
        raise InputError(f"{path}: holds no annotation files (.txt, .csv, .json, .xml) and no masks")
    if kind == "image":
        return _open_masks(path, side)
    first = next((file for file in files if kind != "text" or Sample(file).rows), None)
    if first is None and found is None:
        return replace(_open(path, files, kind, _format_of_empty_files(path, files, side.truth), side), blank=True)
    return _open(path, files, kind, found or _proven_format(first or files[0], kind, side, alone=first == path), side)


def video_name(file: Path) -> str:
    """A file's stem, or the folder above for MOTChallenge's `<video>/gt/gt.txt`."""
    path = file.resolve() if file.is_dir() else file.absolute()
    name = path.name if path.is_dir() else path.stem
    if name.lower() in ("gt", "det") and path.parent.name.lower() == name.lower():
        name = path.parent.parent.name
    elif name.lower() in ("gt", "masks", "labels") and (path.is_dir() or (path.parent / "seqinfo.ini").is_file()):
        name = path.parent.name
    return unicodedata.normalize("NFC", name)


def _open_masks(path: Path, side: Side) -> AnnotationFiles:
    from polyp_metrics.formats.mask_images import find_mask_images

    masks = find_mask_images(path, side)
    if not masks.names:
        raise InputError(f"{path}: holds no annotation files (.txt, .csv, .json, .xml) and no masks")
    return _by_frame(path, list(masks.names), FrameFormat("masks", "mask images", masks.read), side, names=masks.names)


def _proven_format(file: Path, kind: Kind, side: Side, alone: bool) -> Format:
    """If the file proves none, the plainest reader of its kind is left to say what is wrong with it."""
    found = recognise(file, kind) or formats_of(kind)[-1]
    # One table with no frame column holds one frame only if the truth is one frame too.
    return CSV if found is CSV_BY_IMAGE and alone and side.truth and not _lone_frame(side.truth) else found


def _format_of_empty_files(path: Path, files: Sequence[Path], truth: AnnotationFiles | None) -> Format:
    """Empty files show no format, so the layout or the truth decides whether each is a frame or a video."""
    if path.is_file() or (truth and any(video_name(file) in truth.groups for file in files)):
        return MOT
    of_frames = truth is not None and truth.format not in (MOT.name, MOTS.name, "frame-list JSON")
    return YOLO if of_frames or yolo_dataset.is_data_set(files) else MOT


def _open(path: Path, files: Sequence[Path], kind: Kind, found: Format, side: Side) -> AnnotationFiles:
    if found is YOLO and side.truth is None and path.is_dir():
        opened = _by_frame(path, [*files, *yolo_dataset.unlabelled_images(files)], YOLO, side, kind)
        return replace(opened, class_names=yolo_dataset.class_names(path, files[0]))
    if isinstance(found, FrameFormat):
        return _by_frame(path, files, found, side, kind)
    if len(files) > 1:
        return _by_video(path, files, kind, found, side)
    opened = _open_file(files[0], kind, found, side)
    if path.is_file() or list(opened.groups) != [""] or opened.groups[""]().timeline.names:
        return opened
    if found.key == "cvat" and files[0].parent == path:  # An unpacked export, whose folder may have any name.
        return replace(opened, path=path)
    return replace(opened, path=path, groups={_video_in_folder(files[0]): opened.groups[""]})


def _open_file(file: Path, kind: Kind, found: FileFormat, side: Side) -> AnnotationFiles:
    contents = _advising(partial(found.read, file, side), kind, found, side)
    if isinstance(contents, AnnotationFiles):
        return contents
    return AnnotationFiles(file, found.name, already_read(contents), found.sparse)


def _by_frame(
    path: Path,
    files: Sequence[Path],
    found: FrameFormat,
    side: Side,
    kind: Kind = "image",
    names: Mapping[Path, str] = {},
) -> AnnotationFiles:
    root = path if path.is_dir() else path.parent
    # Two files that each hold one frame are the same frame, whatever they are called.
    lone = side.truth.path.name if side.truth and _lone_frame(side.truth) else None
    groups: dict[str, dict[str, Path]] = {}
    for file in sorted(files, key=str):
        name = lone if lone and file == path else names.get(file) or "/".join(file.parts[len(root.parts) :])
        group, stem = group_and_frame(_TABLE_SUFFIX.sub(".txt", name))
        if groups.setdefault(group, {}).setdefault(stem, file) != file:
            raise InputError(f"{groups[group][stem]} and {file} are the same frame; keep one of them")
    readers = {
        group: partial(_advising, partial(found.read, FrameFiles(root, group, paths, side)), kind, found, side)
        for group, paths in groups.items()
    }
    return AnnotationFiles(path, found.name, readers, found.sparse, one_file_a_frame=True)


def _by_video(path: Path, files: Sequence[Path], kind: Kind, found: FileFormat, side: Side) -> AnnotationFiles:
    def read(file: Path) -> Annotations:
        own = stated_format(side)[1] or _proven_format(file, kind, side, alone=False)
        if isinstance(own, FrameFormat):
            raise InputError(f"{file}: looks like {own.name} for one frame, but its folder also holds whole videos")
        groups = _open_file(file, kind, own, replace(side, one_of_many=True)).groups
        if len(groups) > 1:
            raise InputError(f"{file}: holds several videos; give the file itself, not its folder")
        return next(iter(groups.values()))() if groups else no_objects(str(file))

    videos: dict[str, Path] = {}
    for file in files:
        if videos.setdefault(video := _video_in_folder(file), file) != file:
            raise InputError(f"{videos[video]} and {file} are the same video; keep one of them")
    return AnnotationFiles(path, found.name, {name: partial(read, file) for name, file in videos.items()}, found.sparse)


def _advising(read: Callable[[], Found], kind: Kind, found: Format, side: Side) -> Found:
    """A text file that its reader refuses may be in a format that only looks alike, so the message says what to do."""
    try:
        return read()
    except InputError as error:
        if kind != "text" or side.stated or f"{side.flag}-" in str(error):
            raise
        advice = f"It was read as {found.name}; for another reading, see {side.flag}-format and {side.flag}-columns"
        raise InputError(f"{error}. {advice}") from error


def _video_in_folder(file: Path) -> str:
    stem = file.stem.lower()
    return video_name(file.parent if stem in _NAMED_BY_FOLDER and file.parent.name.lower() != stem else file)


def _lone_frame(files: AnnotationFiles) -> bool:
    return files.one_file_a_frame and files.path.is_file()
