"""Pascal VOC XML, a file for each frame, as KUMC and REAL-Colon use it."""

import math
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.reader import FrameFiles, FrameFormat
from polyp_metrics.formats.records import Record
from polyp_metrics.formats.text import read_table, require_width
from polyp_metrics.formats.timeline import Size
from polyp_metrics.formats.xml_text import number, parse, text_of


def read_voc(files: FrameFiles) -> Annotations:
    histology = _lookup(files.root, "lesion_info.csv", "unique_object_id", "histology_class")
    rate = (_lookup(files.root, "video_info.csv", "unique_video_name", "fps") or {}).get(files.group)
    frames, sizes = [], []
    for path in files.paths.values():
        tree = _parse(path)
        sizes.append(_size(tree, path))
        frames.append([_record(item, path, histology) for item in tree.iterfind("object")])
    fps = None if not rate else number(rate, f"video_info.csv of {files.root}", "fps")
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"video_info.csv of {files.root}: the fps of {files.group} is {fps}")
    video = bool(files.group) and all(name.isdigit() for name in files.paths)
    return files.gather(frames, "xyxy", video=video, sizes=sizes, fps=fps)


def _parse(path: Path) -> ElementTree.Element:
    tree = parse(path)
    if tree.tag != "annotation" or len(tree.findall("object")) != len(tree.findall(".//object")):
        raise InputError(f"{path}: not Pascal VOC, which has each <object> directly inside <annotation>")
    return tree


def _size(tree: ElementTree.Element, path: Path) -> Size:
    width, height = (text_of(tree, f"size/{tag}") for tag in ("width", "height"))
    if width is None or height is None:
        return None, None
    return number(width, path, "<width>"), number(height, path, "<height>")


def _record(item: ElementTree.Element, path: Path, histology: Mapping[str, str] | None) -> Record:
    if len(item.findall("bndbox")) != 1:
        raise InputError(f"{path}: an <object> needs exactly one <bndbox>")
    box = [number(text_of(item, f"bndbox/{tag}"), path, f"<{tag}>") for tag in ("xmin", "ymin", "xmax", "ymax")]
    track, label = (
        text_of(item, "unique_id") or text_of(item, "track_id") or text_of(item, "trackid"),
        text_of(item, "name"),
    )
    if histology is not None and track is not None and label in (None, "lesion"):
        if track not in histology:
            raise InputError(f"{path}: the lesion {track} is not in lesion_info.csv")
        label = histology[track]
    score = text_of(item, "score") or text_of(item, "confidence")
    return Record(path.name, box, None if score is None else number(score, path, "<score>"), label, track)


def _lookup(root: Path, name: str, key: str, value: str) -> dict[str, str] | None:
    """Two columns of one of REAL-Colon's tables, which lie beside the videos' folders."""
    path = next((folder / name for folder in (root, root.absolute().parent) if (folder / name).is_file()), None)
    if path is None:
        return None
    header, rows = read_table(path, (key, value))
    require_width(path, rows, len(header), f"the header has {len(header)}")
    return {row.cells[header.index(key)]: row.cells[header.index(value)] for row in rows}


VOC = FrameFormat("voc", "VOC", read_voc, lambda sample: "<annotation" in sample.head.lower())
