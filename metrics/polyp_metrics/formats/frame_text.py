"""A text file for each frame: LDPolypVideo's count and corners, and YOLO's fractions of the frame."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.names import REAL_COLON_VIDEO
from polyp_metrics.formats.records import Record, gather, named_frames
from polyp_metrics.formats.text import Row, is_number, numbers, require_width, split_rows
from polyp_metrics.storage.files import read_text

_MOST_FRACTION = 1.5  # Detectors let a box hang over the frame's edge.


def is_ldpolyp(row: Row) -> bool:
    return len(row.cells) == 1 and row.cells[0].isdigit()


def is_yolo(row: Row) -> bool:
    """Five columns are too few for MOTChallenge, and with more, a box of at most a pixel is no polyp."""
    cells = row.cells
    if len(cells) < 5 or not all(map(is_number, cells)):
        return False
    return len(cells) == 5 or all(abs(float(cell.replace(",", "."))) <= _MOST_FRACTION for cell in cells[1:5])


def read_ldpolyp(root: Path, group: str, files: Mapping[str, Path]) -> Annotations:
    records = []
    for frame, path in enumerate(files.values()):
        rows = split_rows(path, read_text(path))
        if not rows or not is_ldpolyp(rows[0]):
            raise InputError(f"{path}: an LDPolypVideo file starts with the number of boxes, 0 if there are none")
        count, *boxes = rows
        if count.cells[0].lstrip("0") != str(len(boxes)).lstrip("0"):
            raise InputError(f"{path}: announces {count.cells[0]} boxes but holds {len(boxes)}")
        width = 5 if boxes and len(boxes[0].cells) == 5 else 4
        require_width(path, boxes, width, "LDPolypVideo has x1 y1 x2 y2, and a score on every line or on none")
        for row, values in zip(boxes, numbers(path, boxes, range(width)).tolist(), strict=True):
            records.append(Record(frame, values[:4], f"{path.name}, line {row.line}", *values[4:]))
    return gather(records, "xyxy", named_frames(list(files), video=True), next(iter(files.values())).parent, "file")


def read_yolo(root: Path, group: str, files: Mapping[str, Path]) -> Annotations:
    """A file that is not text is the image of a frame that has no label file, and so no objects."""
    records = []
    for frame, path in enumerate(files.values()):
        if path.suffix.lower() == ".txt":
            records += [_yolo_record(path, row, frame) for row in split_rows(path, read_text(path))]
    timeline = named_frames(list(files), relative=True, video=bool(REAL_COLON_VIDEO.fullmatch(group)))
    return gather(records, "cxcywh", timeline, next(iter(files.values())).parent, "file")


def _yolo_record(path: Path, row: Row, frame: int) -> Record:
    """`class cx cy w h [score [id]]`, or `class x y x y ... [score]` for a polygon."""
    if len(row.cells) < 5:
        raise InputError(f"{path}, line {row.line}: has {len(row.cells)} columns; YOLO needs class cx cy w h")
    label, *values = numbers(path, [row], range(len(row.cells)))[0].tolist()
    is_box = len(values) < 6 or (len(values) == 6 and row.cells[-1].lstrip("-").isdigit())
    end = 4 if is_box else len(values) // 2 * 2
    box, extras = values[:end], values[end:]
    if not all(abs(value) <= _MOST_FRACTION for value in box):
        raise InputError(f"{path}, line {row.line}: YOLO coordinates are fractions of the frame, from 0 to 1")
    if label % 1 or (extras and not 0 <= extras[0] <= 1):
        raise InputError(
            f"{path}, line {row.line}: YOLO has a whole class first, and a score from 0 to 1 after the box"
        )
    if not is_box:
        points = np.reshape(box, (-1, 2))
        box = [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)]
    score, track = [*extras, None, None][:2]
    return Record(frame, box, f"{path.name}, line {row.line}", score, str(int(label)), track)
