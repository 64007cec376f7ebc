"""Pascal VOC XML, a file for each frame, as KUMC and REAL-Colon use it."""

import math
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.records import FrameFiles, Record
from polyp_metrics.formats.text import read_table, require_width
from polyp_metrics.formats.timeline import Size
from polyp_metrics.storage.files import read_text


def read_voc(files: FrameFiles) -> Annotations:
    histology = _lookup(files.root, "lesion_info.csv", "unique_object_id", "histology_class")
    rate = (_lookup(files.root, "video_info.csv", "unique_video_name", "fps") or {}).get(files.group)
    frames, sizes = [], []
    for path in files.paths.values():
        tree = _parse(path)
        sizes.append(_size(tree, path))
        frames.append([_record(item, path, histology) for item in tree.iterfind("object")])
    fps = None if not rate else _number(rate, f"video_info.csv of {files.root}", "fps")
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"video_info.csv of {files.root}: the fps of {files.group} is {fps}")
    video = bool(files.group) and all(name.isdigit() for name in files.paths)
    return files.gather(frames, "xyxy", video=video, sizes=sizes, fps=fps)


def _parse(path: Path) -> ElementTree.Element:
    text = read_text(path)
    if "<!ENTITY" in text:
        raise InputError(f"{path}: declares XML entities, which are not expanded; remove them")
    try:
        tree = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not well-formed XML ({error})") from error
    for element in tree.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if tree.tag != "annotation" or len(tree.findall("object")) != len(tree.findall(".//object")):
        raise InputError(f"{path}: not Pascal VOC, which has each <object> directly inside <annotation>")
    return tree


def _size(tree: ElementTree.Element, path: Path) -> Size:
    width, height = (_text(tree, f"size/{tag}") for tag in ("width", "height"))
    if width is None or height is None:
        return None, None
    return _number(width, path, "<width>"), _number(height, path, "<height>")


def _record(item: ElementTree.Element, path: Path, histology: Mapping[str, str] | None) -> Record:
    if len(item.findall("bndbox")) != 1:
        raise InputError(f"{path}: an <object> needs exactly one <bndbox>")
    box = [_number(_text(item, f"bndbox/{tag}"), path, f"<{tag}>") for tag in ("xmin", "ymin", "xmax", "ymax")]
    track, label = _text(item, "unique_id") or _text(item, "track_id") or _text(item, "trackid"), _text(item, "name")
    if histology is not None and track is not None and label in (None, "lesion"):
        if track not in histology:
            raise InputError(f"{path}: the lesion {track} is not in lesion_info.csv")
        label = histology[track]
    score = _text(item, "score") or _text(item, "confidence")
    return Record(path.name, box, None if score is None else _number(score, path, "<score>"), label, track)


def _text(element: ElementTree.Element, tag: str) -> str | None:
    return (element.findtext(tag) or "").strip() or None


def _number(text: str | None, where: Path | str, name: str) -> float:
    try:
        return float(text or "")
    except ValueError:
        found = "missing" if text is None else repr(text[:40])
        raise InputError(f"{where}: {name} is {found}; expected a number") from None


def _lookup(root: Path, name: str, key: str, value: str) -> dict[str, str] | None:
    """Two columns of one of REAL-Colon's tables, which lie beside the videos' folders."""
    path = next((folder / name for folder in (root, root.absolute().parent) if (folder / name).is_file()), None)
    if path is None:
        return None
    header, rows = read_table(path, (key, value))
    require_width(path, rows, len(header), f"the header has {len(header)}")
    return {row.cells[header.index(key)]: row.cells[header.index(value)] for row in rows}
