"""LDPolypVideo: a text file for each frame, with the number of boxes and then their corners."""

from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.records import FrameFiles, Record
from polyp_metrics.formats.text import Row, numbers, read_rows, require_width


def is_ldpolyp(row: Row) -> bool:
    return len(row.cells) == 1 and row.cells[0].isdigit()


def read_ldpolyp(files: FrameFiles) -> Annotations:
    return files.gather([_records(path) for path in files.paths.values()], "xyxy", video=True)


def _records(path: Path) -> list[Record]:
    rows = read_rows(path)
    if not rows or not is_ldpolyp(rows[0]):
        raise InputError(f"{path}: an LDPolypVideo file starts with the number of boxes, 0 if there are none")
    count, *boxes = rows
    if count.cells[0].lstrip("0") != str(len(boxes)).lstrip("0"):
        raise InputError(f"{path}: announces {count.cells[0]} boxes but holds {len(boxes)}")
    width = 5 if boxes and len(boxes[0].cells) == 5 else 4
    require_width(path, boxes, width, "LDPolypVideo has x1 y1 x2 y2, and a score on every line or on none")
    table = zip(boxes, numbers(path, boxes, range(width)).tolist(), strict=True)
    return [Record(f"{path.name}, line {row.line}", values[:4], *values[4:]) for row, values in table]
