"""Open a file or a folder of annotations: find the files, and tell their format."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats import csv_table, frame_text, mot
from polyp_metrics.formats.annotations import Annotations, no_objects
from polyp_metrics.formats.names import locate
from polyp_metrics.formats.options import ReadOptions
from polyp_metrics.formats.records import AnnotationFiles, already_read
from polyp_metrics.formats.text import split_rows
from polyp_metrics.storage.files import list_folder, read_text

_KINDS = {".xml": "xml", ".json": "json", ".txt": "text", ".csv": "text", ".tsv": "text"}
_KINDS |= dict.fromkeys((".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff"), "image")
_SIDE_FILES = ("readme", "license", "licence", "classes.txt", "lesion_info.csv", "video_info.csv", "pedestrian_")
_FRAME_FOLDERS = frozenset({"image", "images", "img1", "original", "frame", "frames"})
_ONE_FILE_A_FRAME = ("VOC", "YOLO", "LDPolypVideo", "mask images")
_DEEPEST = 12
_SNIFFED_LINES = 30
_SNIFFED_CHARACTERS = 2**16


def open_annotations(path: Path, options: ReadOptions, truth: AnnotationFiles | None = None) -> AnnotationFiles:
    """Open the truth, or, given `truth`, the predictions for it."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    files = _annotation_files(path) if path.is_dir() else [path]
    kind = _KINDS.get(files[0].suffix.lower(), "text")
    by_frame = partial(_by_frame, path, truth)
    if kind == "xml":
        from polyp_metrics.formats.voc import read_voc

        return by_frame(files, "VOC", read_voc)
    if kind == "image":
        from polyp_metrics.formats.mask_images import read_mask_images
        from polyp_metrics.formats.predictions import full_scale

        scale = None if truth is None else full_scale(files)
        return by_frame(files, "mask images", partial(read_mask_images, options=options, scale=scale))
    if kind == "json" and len(files) == 1:
        source = _open_json(files[0], options, truth)
        if path.is_file() or source.format != "frame-list JSON":
            return source
    if kind == "json":
        return _by_video(path, files, "JSON", lambda file: _open_json(file, options, None))
    text_format = next(filter(None, map(_text_format, files)), None)
    if text_format is None:
        per_frame = truth is not None and truth.format not in ("MOTChallenge", "MOTS", "frame-list JSON", "JSON")
        named_as_videos = truth is not None and any(video_name(file) in truth.groups for file in files)
        text_format = "YOLO" if per_frame and path.is_dir() and not named_as_videos else "MOTChallenge"
    if text_format == "YOLO":
        frames = files + (_unlabelled_images(files) if truth is None and path.is_dir() else [])
        return by_frame(frames, "YOLO", frame_text.read_yolo)
    if text_format == "LDPolypVideo":
        return by_frame(files, "LDPolypVideo", frame_text.read_ldpolyp)
    if path.is_file() or (len(files) == 1 and text_format == "CSV"):
        source = _open_text(files[0])
        if path.is_file() or list(source.groups) != [""] or source.groups[""]().timeline.names:
            return source
    return _by_video(path, files, text_format, _open_text)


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
    if depth > _DEEPEST:
        raise InputError(f"{folder}: folders are nested more than {_DEEPEST} deep, or a link loops")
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


def _unlabelled_images(labels: Sequence[Path]) -> list[Path]:
    """YOLO data sets often have no label file for an empty frame. Each is returned as a path beside the labels."""
    found = []
    for label_folder in dict.fromkeys(path.parent for path in labels):
        parts = label_folder.absolute().parts
        last = max((position for position, part in enumerate(parts) if part == "labels"), default=None)
        images = label_folder if last is None else Path(*parts[:last], "images", *parts[last + 1 :])
        if images.is_dir():
            stems = {path.stem for path in labels if path.parent == label_folder}
            frames = [path for path in list_folder(images) if _KINDS.get(path.suffix.lower()) == "image"]
            found += [label_folder / path.name for path in frames if path.stem not in stems]
    return found


def _by_frame(
    path: Path, truth: AnnotationFiles | None, files: Sequence[Path], name: str, read: Callable[..., Annotations]
) -> AnnotationFiles:
    root = path if path.is_dir() else path.parent
    # Two files that each hold one frame are the same frame, whatever they are called.
    lone = truth.path.name if truth and truth.format in _ONE_FILE_A_FRAME and truth.path.is_file() else None
    groups: dict[str, dict[str, Path]] = {}
    for file in sorted(files, key=str):
        group, stem = locate(lone if lone and file == path else "/".join(file.parts[len(root.parts) :]))
        if groups.setdefault(group, {}).setdefault(stem, file) != file:
            raise InputError(f"{groups[group][stem]} and {file} are the same frame; keep one of them")
    readers = {group: partial(read, root, group, frames) for group, frames in groups.items()}
    return AnnotationFiles(path, name, readers, sparse=name == "YOLO")


def _by_video(
    path: Path, files: Sequence[Path], name: str, open_file: Callable[[Path], AnnotationFiles]
) -> AnnotationFiles:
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
    return AnnotationFiles(
        path, name, {video: partial(read, file) for video, file in videos.items()}, sparse=name == "CSV"
    )


def _open_json(file: Path, options: ReadOptions, truth: AnnotationFiles | None) -> AnnotationFiles:
    from polyp_metrics.formats import coco, json_files

    text = read_text(file)
    name = json_files.json_format(file, text)
    if name == "COCO":
        return coco.read_coco(file, text, bool(options.masks))
    if name == "COCO results":
        return coco.read_coco_results(file, text, bool(options.masks), truth)
    if name == "Kvasir-SEG":
        return json_files.read_kvasir(file, text)
    return AnnotationFiles(file, name, already_read({"": json_files.read_clip(file, text)}))


def _open_text(file: Path) -> AnnotationFiles:
    text = read_text(file)
    name = _text_format(file) or "MOTChallenge"
    if name == "CSV":
        return AnnotationFiles(file, name, already_read(csv_table.read_csv(file, split_rows(file, text))), sparse=True)
    if name in _ONE_FILE_A_FRAME:
        raise InputError(
            f"{file}: looks like {name} text for one frame, but other files in its folder are whole videos"
        )
    return AnnotationFiles(
        file, name, already_read({"": (mot.read_mots if name == "MOTS" else mot.read_mot)(file, text)})
    )


def _text_format(file: Path) -> str | None:
    """The format that a file's first rows show, or None if it has no rows."""
    text = read_text(file, _SNIFFED_CHARACTERS)
    lines = text.split("\n", _SNIFFED_LINES)[:-1]  # The last piece may end in the middle of a line.
    rows = split_rows(file, "\n".join(lines), strict=False)
    if len(rows) < 2:
        text = read_text(file)
        rows = split_rows(file, text)
    if not rows:
        return None
    if csv_table.header_position(rows) is not None:
        return "CSV"
    if mot.is_mots(rows[0]):
        return "MOTS"
    if frame_text.is_ldpolyp(rows[0]):
        return "LDPolypVideo"
    first_line = text.split("\n", rows[0].line)[rows[0].line - 1]
    return (
        "YOLO"
        if frame_text.is_yolo(rows[0]) and len(first_line.split()) > 4 and ", " not in first_line
        else "MOTChallenge"
    )
