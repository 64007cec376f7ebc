"""Open a file or a folder of annotations: find the files, tell their format, and choose its reader.

The readers for XML, JSON and images are imported on first use, so that scoring text files does not wait for them.
"""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats import csv_table, ldpolyp, mot, yolo
from polyp_metrics.formats.annotations import Annotations, no_objects
from polyp_metrics.formats.names import IMAGE_FOLDERS, IMAGE_SUFFIXES, group_and_frame
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.records import AnnotationFiles, FrameFiles, FrameFormat, Groups, VideoFormat, already_read
from polyp_metrics.formats.text import split_rows
from polyp_metrics.storage.files import list_folder, read_text

_KINDS = {".xml": "xml", ".json": "json", ".txt": "text", ".csv": "text", ".tsv": "text"}
_KINDS |= dict.fromkeys(IMAGE_SUFFIXES, "image")
_SIDE_FILES = ("readme", "license", "licence", "classes.txt", "lesion_info.csv", "video_info.csv", "pedestrian_")
_FRAME_FOLDERS = frozenset({"img1", "frame", "frames", *IMAGE_FOLDERS})
_MAX_DEPTH = 12
_SAMPLE_LINES = 30
_SAMPLE_CHARACTERS = 2**16

Format = FrameFormat | VideoFormat

YOLO = FrameFormat("YOLO", yolo.read_yolo, sparse=True)
LDPOLYP = FrameFormat("LDPolypVideo", ldpolyp.read_ldpolyp)
MOT = VideoFormat("MOTChallenge", mot.read_mot)
MOTS = VideoFormat("MOTS", mot.read_mots)
CSV = VideoFormat("CSV", csv_table.read_csv, sparse=True)


def open_annotations(path: Path, options: ReadOptions, truth: AnnotationFiles | None = None) -> AnnotationFiles:
    """Open the truth, or, given `truth`, the predictions for it."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    files = _annotation_files(path) if path.is_dir() else [path]
    kind = _KINDS.get(files[0].suffix.lower(), "text")
    if kind == "xml":
        from polyp_metrics.formats.voc import read_voc

        return _by_frame(path, files, FrameFormat("VOC", read_voc), truth)
    if kind == "image":
        from polyp_metrics.formats.mask_images import read_mask_images
        from polyp_metrics.formats.predictions import full_scale

        read = partial(read_mask_images, options=options, scale=None if truth is None else full_scale(files))
        return _by_frame(path, files, FrameFormat("mask images", read), truth)
    if kind == "json" and len(files) == 1:
        opened = _open_json(files[0], options, truth)
        if path.is_file() or opened.format != "frame-list JSON":
            return opened
    if kind == "json":
        return AnnotationFiles(path, "JSON", _by_video(files, lambda file: _open_json(file, options, None)))
    found = next(filter(None, map(_text_format, files)), None) or _format_of_empty_files(path, files, truth)
    if found is YOLO and truth is None and path.is_dir():
        files += yolo.unlabelled_images(files)
    if isinstance(found, FrameFormat):
        return _by_frame(path, files, found, truth)
    if path.is_file() or (len(files) == 1 and found is CSV):
        opened = _open_text(files[0])
        if path.is_file() or list(opened.groups) != [""] or opened.groups[""]().timeline.names:
            return opened
    return AnnotationFiles(path, found.name, _by_video(files, _open_text), found.sparse)


def video_name(file: Path) -> str:
    """A file's stem, or the folder above for MOTChallenge's `<video>/gt/gt.txt`."""
    path = file.resolve() if file.is_dir() else file.absolute()
    name = path.name if path.is_dir() else path.stem
    if name.lower() == "gt" and path.parent.name.lower() == "gt":
        name = path.parent.parent.name
    elif name.lower() in ("gt", "masks", "labels") and (path.is_dir() or (path.parent / "seqinfo.ini").is_file()):
        name = path.parent.name
    return unicodedata.normalize("NFC", name)


def _walk(folder: Path, depth: int = 0) -> Iterator[Path]:
    if depth > _MAX_DEPTH:
        raise InputError(f"{folder}: folders are nested more than {_MAX_DEPTH} deep, or a link loops")
    for path in list_folder(folder):
        if not path.is_dir():
            if path.suffix.lower() in _KINDS and not path.name.lower().startswith(_SIDE_FILES):
                yield path
        elif path.name.lower() != "img1":
            yield from _walk(path, depth + 1)


def _annotation_files(folder: Path) -> list[Path]:
    files = list(_walk(folder))
    if challenge := [path for path in files if path.name.lower() == "gt.txt"]:
        return challenge
    kinds: dict[str, list[Path]] = {}
    for path in files:
        kinds.setdefault(_KINDS[path.suffix.lower()], []).append(path)
    images = kinds.pop("image", [])
    masks = [path for path in images if _FRAME_FOLDERS.isdisjoint(_folders_between(folder, path))]
    if len(kinds) > 1:
        examples = " and ".join(str(paths[0].relative_to(folder)) for paths in kinds.values())
        raise InputError(f"{folder}: holds annotations of several kinds, such as {examples}; keep one kind")
    if not kinds and not masks:
        raise InputError(f"{folder}: holds no annotation files (.txt, .csv, .json, .xml) and no masks")
    return next(iter(kinds.values()), masks)


def _folders_between(folder: Path, path: Path) -> list[str]:
    return [part.lower() for part in path.parts[len(folder.parts) : -1]]


def _by_frame(path: Path, files: Sequence[Path], kind: FrameFormat, truth: AnnotationFiles | None) -> AnnotationFiles:
    root = path if path.is_dir() else path.parent
    # Two files that each hold one frame are the same frame, whatever they are called.
    lone = truth.path.name if truth and truth.one_file_a_frame and truth.path.is_file() else None
    groups: dict[str, dict[str, Path]] = {}
    for file in sorted(files, key=str):
        group, stem = group_and_frame(lone if lone and file == path else "/".join(file.parts[len(root.parts) :]))
        if groups.setdefault(group, {}).setdefault(stem, file) != file:
            raise InputError(f"{groups[group][stem]} and {file} are the same frame; keep one of them")
    readers = {group: partial(kind.read, FrameFiles(root, group, paths)) for group, paths in groups.items()}
    return AnnotationFiles(path, kind.name, readers, kind.sparse, one_file_a_frame=True)


def _by_video(files: Sequence[Path], open_file: Callable[[Path], AnnotationFiles]) -> Groups:
    def read(file: Path) -> Annotations:
        groups = open_file(file).groups
        if len(groups) > 1:
            raise InputError(f"{file}: holds several videos; give the file itself, not its folder")
        return next(iter(groups.values()))() if groups else no_objects(str(file))

    videos: dict[str, Path] = {}
    for file in files:
        bare = file.stem.lower() == "gt" and file.parent.name.lower() != "gt"
        video = video_name(file.parent if bare else file)
        if videos.setdefault(video, file) != file:
            raise InputError(f"{videos[video]} and {file} are the same video; keep one of them")
    return {video: partial(read, file) for video, file in videos.items()}


def _open_json(file: Path, options: ReadOptions, truth: AnnotationFiles | None) -> AnnotationFiles:
    from polyp_metrics.formats import coco, frame_list, json_text, kvasir

    text = read_text(file)
    if text.lstrip().startswith("["):
        return coco.read_coco_results(file, text, bool(options.masks), truth)
    keys = json_text.top_level_keys(file, text)
    if "annotations" in keys or "images" in keys:
        return coco.read_coco(file, text, bool(options.masks))
    if "frames" in keys:
        return AnnotationFiles(file, "frame-list JSON", already_read(frame_list.read_frame_list(file, text)))
    return AnnotationFiles(file, "Kvasir-SEG", already_read(kvasir.read_kvasir(file, text)))


def _open_text(file: Path) -> AnnotationFiles:
    found = _text_format(file) or MOT
    if isinstance(found, FrameFormat):
        raise InputError(f"{file}: looks like {found.name} text for one frame, but its folder also holds whole videos")
    return AnnotationFiles(file, found.name, already_read(found.read(file)), found.sparse)


def _text_format(file: Path) -> Format | None:
    """The format that a file's first rows show, or None if it has no rows."""
    text = read_text(file, _SAMPLE_CHARACTERS)
    lines = text.split("\n", _SAMPLE_LINES)[:-1]  # The last piece may end in the middle of a line.
    rows = split_rows(file, "\n".join(lines), strict=False)
    if len(rows) < 2:
        text = read_text(file)
        rows = split_rows(file, text)
    if not rows:
        return None
    if csv_table.header_position(rows) is not None:
        return CSV
    if mot.is_mots(rows[0]):
        return MOTS
    if ldpolyp.is_ldpolyp(rows[0]):
        return LDPOLYP
    first_line = text.split("\n", rows[0].line)[rows[0].line - 1]
    return YOLO if yolo.is_yolo(rows[0], first_line) else MOT


def _format_of_empty_files(path: Path, files: Sequence[Path], truth: AnnotationFiles | None) -> Format:
    """Empty files show no format, so the truth decides whether each is a frame or a video."""
    if truth is None or path.is_file() or truth.format in (MOT.name, MOTS.name, "frame-list JSON", "JSON"):
        return MOT
    return MOT if any(video_name(file) in truth.groups for file in files) else YOLO
