"""From rows of text whose columns are known to the table of objects. Every delimited format ends here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.columns import BOXES, MORE_CORNERS, Columns, box_format_of
from polyp_metrics.formats.records import gather_columns
from polyp_metrics.formats.text import Row, is_number, numbers, require_width
from polyp_metrics.formats.timeline import MAX_FRACTION, Timeline


def below_header(path: Path, rows: Sequence[Row], start: int) -> list[Row]:
    """The rows after the header at `start`, each as wide as it."""
    width = max(position for position, cell in enumerate(rows[start].cells) if cell) + 1
    return _of_width(path, rows[start + 1 :], width, f"the header has {width}")


def in_stated_order(path: Path, rows: Sequence[Row], stated: Columns) -> list[Row]:
    """The rows of a file whose columns the user has listed, without its own header if it has one."""
    width = len(stated.in_order)
    headers = (k for k, row in enumerate(rows[:20]) if sum(bool(c) and not is_number(c) for c in row.cells) >= width)
    rows = rows[next(headers, -1) + 1 :]
    if stated.open_ended:
        rows = [row._replace(cells=row.cells[:width]) for row in rows]
    return _of_width(path, rows, width, f"{width} were named; end the names with ,... to pass over the rest")


def has_box(rows: Sequence[Row], columns: Mapping[str, int]) -> list[int]:
    """Which rows hold an object. One with empty box cells lists a frame that has none."""
    box = [columns[role] for role in BOXES[box_format_of(columns) or "xyxy"] if role in columns]
    return [k for k, row in enumerate(rows) if any(row.cells[column] for column in box)]


def read_objects(
    path: Path, rows: Sequence[Row], columns: Mapping[str, int], frames: Sequence[float], timeline: Timeline
) -> Annotations:
    """An object for each row, in its entry of `frames`. Boxes of at most a pixel are fractions of the frame."""
    box_format = box_format_of(columns)
    if box_format is None:
        raise InputError(f"{path}: the header does not name all four columns of a box")
    quadrilateral = box_format == "xyxy" and columns.keys() >= set(MORE_CORNERS)
    roles = [*BOXES[box_format], *(MORE_CORNERS if quadrilateral else ()), *(["score"] if "score" in columns else [])]
    values = numbers(path, rows, [columns[role] for role in roles])
    boxes = values[:, :4]
    if quadrilateral:
        corners = values[:, :8].reshape(-1, 4, 2)
        boxes = np.hstack([corners.min(1), corners.max(1)])
    found = {"frame": frames, "box": boxes, "place": [row.place for row in rows]}
    if "score" in columns:
        found["score"] = values[:, -1].tolist()
    if "label" in columns:
        found["label"] = [row.cells[columns["label"]] or None for row in rows]
        if rows and rows[-1].cells[columns["label"]].lower() in ("total", "sum"):
            raise InputError(f"{rows[-1].path or path}, line {rows[-1].line}: is a row of totals; remove it")
    if "track" in columns and any(ids := [row.cells[columns["track"]] for row in rows]):
        found["id"] = [track or "-1" for track in ids]
    relative = bool(np.abs(boxes).max() <= MAX_FRACTION and (boxes % 1).any()) if rows else timeline.relative
    place_name = "file" if rows and rows[0].path else "line"
    return gather_columns(found, box_format, replace(timeline, relative=relative), path, place_name)


def frame_sizes(path: Path, rows: Sequence[Row], columns: Mapping[str, int]) -> np.ndarray | None:
    """The frame's width and height on each row, if the table states them."""
    if rows and "frame_width" in columns and "frame_height" in columns:
        return numbers(path, rows, [columns["frame_width"], columns["frame_height"]])
    if not (rows and columns.keys() >= {*BOXES["xyxy"], "width", "height"}):
        return None
    # Beside corners, `width` and `height` are the frame's in some tools and the box's in others.
    table = numbers(path, rows, [columns[role] for role in (*BOXES["xyxy"], "width", "height")])
    with np.errstate(invalid="ignore", over="ignore"):
        return None if np.isclose(table[:, 4:] + table[:, :2], table[:, 2:4], rtol=0, atol=1.5).all() else table[:, 4:]


def read_named_frames(
    path: Path, rows: Sequence[Row], columns: Mapping[str, int], frames: Sequence[int], timeline: Timeline
) -> Annotations:
    """`read_objects` for rows that may have no box, where `frames` are positions among the `timeline`'s names."""
    filled = has_box(rows, columns)
    rows, frames = [rows[k] for k in filled], [frames[k] for k in filled]
    if (sizes := frame_sizes(path, rows, columns)) is not None:
        listed = np.full((len(timeline.names or ()), 2), np.nan)
        listed[frames] = sizes
        timeline = replace(timeline, sizes=listed)
    return read_objects(path, rows, columns, frames, timeline)


def _of_width(path: Path, rows: Sequence[Row], width: int, expected: str) -> list[Row]:
    """Spreadsheets pad rows with empty cells."""
    trimmed = [
        row._replace(cells=row.cells[:width]) if len(row.cells) > width and not any(row.cells[width:]) else row
        for row in rows
    ]
    require_width(path, trimmed, width, expected)
    return trimmed
