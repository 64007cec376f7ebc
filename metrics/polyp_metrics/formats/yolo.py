"""YOLO: a text file for each frame, with boxes or polygons in fractions of the frame."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.names import IMAGE_SUFFIXES
from polyp_metrics.formats.records import FrameFiles, Record
from polyp_metrics.formats.text import Row, is_number, numbers, read_rows, to_number
from polyp_metrics.storage.files import list_folder

_MAX_FRACTION = 1.5  # Detectors let a box hang over the frame's edge.


def is_yolo(row: Row, line: str) -> bool:
    """Five columns are too few for MOTChallenge, and with more, a box of at most a pixel is no polyp."""
    cells = row.cells
    if len(line.split()) < 5 or ", " in line or len(cells) < 5 or not all(map(is_number, cells)):
        return False
    return len(cells) == 5 or all(abs(to_number(cell)) <= _MAX_FRACTION for cell in cells[1:5])


def read_yolo(files: FrameFiles) -> Annotations:
    """A file that is not text is the image of a frame that has no label file, and so no objects."""
    frames = [
        [_record(path, row) for row in read_rows(path)] if path.suffix.lower() == ".txt" else []
        for path in files.paths.values()
    ]
    return files.gather(frames, "cxcywh", relative=True)


def unlabelled_images(labels: Sequence[Path]) -> list[Path]:
    """YOLO data sets often have no label file for an empty frame. Each is returned as a path beside the labels."""
    found = []
    for label_folder in dict.fromkeys(path.parent for path in labels):
        parts = label_folder.absolute().parts
        last = max((position for position, part in enumerate(parts) if part == "labels"), default=None)
        images = label_folder if last is None else Path(*parts[:last], "images", *parts[last + 1 :])
        if images.is_dir():
            stems = {path.stem for path in labels if path.parent == label_folder}
            frames = [path for path in list_folder(images) if path.suffix.lower() in IMAGE_SUFFIXES]
            found += [label_folder / path.name for path in frames if path.stem not in stems]
    return found


def _record(path: Path, row: Row) -> Record:
    """`class cx cy w h [score [id]]`, or `class x y x y ... [score]` for a polygon."""
    if len(row.cells) < 5:
        raise InputError(f"{path}, line {row.line}: has {len(row.cells)} columns; YOLO needs class cx cy w h")
    label, *values = numbers(path, [row], range(len(row.cells)))[0].tolist()
    is_box = len(values) < 6 or (len(values) == 6 and row.cells[-1].lstrip("-").isdigit())
    end = 4 if is_box else len(values) // 2 * 2
    box, extras = values[:end], values[end:]
    if not all(abs(value) <= _MAX_FRACTION for value in box):
        raise InputError(f"{path}, line {row.line}: YOLO coordinates are fractions of the frame, from 0 to 1")
    if label % 1 or (extras and not 0 <= extras[0] <= 1):
        raise InputError(
            f"{path}, line {row.line}: YOLO has a whole class first, and a score from 0 to 1 after the box"
        )
    if not is_box:
        points = np.reshape(box, (-1, 2))
        box = [*(points.min(0) + points.max(0)) / 2, *np.ptp(points, axis=0)]
    score, track = [*extras, None, None][:2]
    return Record(f"{path.name}, line {row.line}", box, score, str(int(label)), track)
