"""Text with a file for each frame and a row for each box: Kvasir's CSV, PolypGen, LDPolypVideo, or named columns."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.columns import Columns, header_columns, header_position, parse_columns
from polyp_metrics.formats.frame_names import is_image_file
from polyp_metrics.formats.reader import FrameFiles, FrameFormat
from polyp_metrics.formats.sample import Sample
from polyp_metrics.formats.table_rows import below_header, in_stated_order, read_named_frames
from polyp_metrics.formats.text import Row, is_number, numbers, read_frame_rows, require_width
from polyp_metrics.formats.timeline import Timeline


def rows_of(files: FrameFiles, read: Callable[[Path], list[Row]] = read_frame_rows) -> tuple[list[Row], list[int]]:
    """The rows of all files, and the position of each one's frame. An image stands for a frame that has no file."""
    each = [[] if is_image_file(path.name) else read(path) for path in files.paths.values()]
    return [row for rows in each for row in rows], [frame for frame, rows in enumerate(each) for _ in rows]


def read_named_columns(files: FrameFiles, timeline: Timeline | None = None) -> Annotations:
    stated = files.side.columns
    rows, frames = rows_of(files, lambda path: in_stated_order(path, read_frame_rows(path), stated))
    return read_named_frames(files.folder, rows, stated.positions, frames, timeline or files.timeline())


def read_csv_by_image(files: FrameFiles) -> Annotations:
    """Each file has its own header, as in Kvasir-SEG's `bbox` folder."""
    side, roles = files.side, list[str]()

    def read(path: Path) -> list[Row]:
        if not (rows := read_frame_rows(path)):
            return []
        if (start := header_position(rows, side.columns)) is None:
            raise InputError(f"{path}: has no header that names the box columns")
        columns, _ = header_columns(path, rows[start], side.columns, side.flag)
        roles.extend([] if roles else columns)
        if columns.keys() != set(roles):
            raise InputError(f"{path}: has other columns than the files before it")
        return [row._replace(cells=[row.cells[columns[r]] for r in roles]) for row in below_header(path, rows, start)]

    rows, frames = rows_of(files, read)
    columns = {role: k for k, role in enumerate(roles or ("left", "top", "right", "bottom"))}
    return read_named_frames(files.folder, rows, columns, frames, files.timeline())


def read_polypgen(files: FrameFiles) -> Annotations:
    """`class x1 y1 x2 y2` in pixels. Detections have a score too: second in the EndoCV challenges, or last."""
    rows, frames = rows_of(files)
    width = 6 if rows and len(rows[0].cells) == 6 else 5
    require_width(files.folder, rows, width, "PolypGen has class x1 y1 x2 y2, and a score on every line or on none")
    names, values = "class,x1,y1,x2,y2", numbers(files.folder, rows, range(1, width))
    if width == 6:
        second, last = (((column >= 0) & (column <= 1)).all() for column in (values[:, 0], values[:, -1]))
        if second == last:
            raise InputError(f"{files.folder}: the score may be the second column or the last")
        names = "class,score,x1,y1,x2,y2" if second else "class,x1,y1,x2,y2,score"
    found = read_named_frames(files.folder, rows, parse_columns(names).positions, frames, files.timeline())
    if files.side.stated:
        return found
    if found.timeline.relative:
        raise InputError(
            f"{files.folder}: the boxes are fractions of the frame, and may be corners or a centre and size"
        )
    # Some scripts write a width and a height in the same layout.
    corners = np.hstack([found.boxes[:, :2], found.boxes[:, :2] + found.boxes[:, 2:]])
    return replace(found, rival_boxes=np.abs(corners), readings=(names, names.replace("x1,y1,x2,y2", "x,y,w,h")))


def read_ldpolyp(files: FrameFiles) -> Annotations:
    """The number of boxes, and then `x1 y1 x2 y2 [score]` for each."""
    rows, frames = rows_of(files, _after_the_count)
    scored = bool(rows) and len(rows[0].cells) == 5
    require_width(files.folder, rows, 4 + scored, "LDPolypVideo has x1 y1 x2 y2, and a score on every line or on none")
    columns = parse_columns("x1,y1,x2,y2" + ",score" * scored).positions
    return read_named_frames(files.folder, rows, columns, frames, files.timeline(video=True))


def _after_the_count(path: Path) -> list[Row]:
    rows = read_frame_rows(path)
    if not rows or not _is_count(rows[0]):
        raise InputError(f"{path}: an LDPolypVideo file starts with the number of boxes, 0 if there are none")
    count, *boxes = rows
    if count.cells[0].lstrip("0") != str(len(boxes)).lstrip("0"):
        raise InputError(f"{path}: announces {count.cells[0]} boxes but holds {len(boxes)}")
    return boxes


def _is_count(row: Row) -> bool:
    return len(row.cells) == 1 and row.cells[0].isdigit()


def _is_polypgen(sample: Sample) -> bool:
    label, *values = sample.rows[0].cells
    return len(values) in (4, 5) and all(map(is_number, values)) and label[:1].isalpha() and "." not in label


def _is_csv_by_image(sample: Sample) -> bool:
    """Only if every column is known, since any other might be the frame."""
    if (start := header_position(sample.rows, Columns())) is None:
        return False
    try:
        columns, unknown = header_columns(sample.path, sample.rows[start], Columns(), "")
    except InputError:
        return False
    return not unknown and columns.keys().isdisjoint(("frame", "image", "video", "id"))


NAMED_COLUMNS = FrameFormat("", "text with named columns", read_named_columns, sparse=True)
CSV_BY_IMAGE = FrameFormat("kvasir-csv", "CSV for each image", read_csv_by_image, _is_csv_by_image)
POLYPGEN = FrameFormat("polypgen", "PolypGen", read_polypgen, _is_polypgen)
LDPOLYP = FrameFormat("ldpolyp", "LDPolypVideo", read_ldpolyp, lambda sample: _is_count(sample.rows[0]))
