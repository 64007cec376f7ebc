"""The SUN database: a text file for each case, with a line of `name.jpg x1,y1,x2,y2,class` for each frame."""

import re
from dataclasses import replace
from pathlib import Path

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.columns import parse_columns
from polyp_metrics.formats.frame_names import clip_numbers
from polyp_metrics.formats.names import group_and_frame
from polyp_metrics.formats.reader import FileFormat, Side
from polyp_metrics.formats.sample import Sample
from polyp_metrics.formats.table_rows import read_objects
from polyp_metrics.formats.text import Row, require_width
from polyp_metrics.formats.timeline import named_frames
from polyp_metrics.storage.files import read_text

_LINE = re.compile(r"\s*(\S.{0,500}?\.(?:jpe?g|png|bmp))(?: \s*(.*))?", re.IGNORECASE)
_BOX = re.compile(r"[-+\d.eE]+(,[-+\d.eE]+){4}")
_NO_POLYP = "1"


def read_sun(path: Path, side: Side) -> Annotations:
    """SUN's class is 0 for a polyp and 1 for none. Keras's YOLO lists look alike, but their classes are real ones."""
    frames: dict[str, int] = {}
    rows, owners = [], []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not (line := _tidy(line)) or line.startswith("#"):
            continue
        if (match := _LINE.fullmatch(line)) is None:
            raise InputError(f"{path}, line {number}: SUN has an image's name, and then x1,y1,x2,y2,class")
        frame = frames.setdefault(group_and_frame(match[1])[1], len(frames))
        for box in _boxes(match[2] or ""):
            rows.append(Row(number, box.split(",")))
            owners.append(frame)
    require_width(path, rows, 5, "SUN has x1,y1,x2,y2,class after the name")
    names, columns = list(frames), parse_columns("x1,y1,x2,y2,class").positions
    if not side.stated and not all(name.startswith("case") for name in names):
        return read_objects(path, rows, columns, owners, named_frames(names))
    numbers = clip_numbers(names)
    polyps = [k for k, row in enumerate(rows) if row.cells[4] != _NO_POLYP]
    timeline = replace(named_frames(names, video=True), numbers=numbers, numbered=True)
    del columns["label"]
    return read_objects(path, [rows[k] for k in polyps], columns, [numbers[owners[k]] for k in polyps], timeline)


def _tidy(line: str) -> str:
    """Without the quotes and empty cells that a spreadsheet adds."""
    return line.replace('"', "").strip().rstrip(",; \t")


def _boxes(text: str) -> list[str]:
    return ",".join(cell.strip() for cell in re.split("[,;\t]", text)).split()


def _is_sun(sample: Sample) -> bool:
    lines = (_LINE.fullmatch(_tidy(line)) for line in sample.head.split("\n")[:1000])
    boxes = next((_boxes(match[2]) for match in lines if match and match[2]), [""])
    return bool(_LINE.fullmatch(_tidy(sample.first_line)) and _BOX.match(boxes[0]))


SUN = FileFormat("sun", "SUN", read_sun, _is_sun)
