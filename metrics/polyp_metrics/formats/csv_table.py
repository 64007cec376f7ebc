"""A table of boxes with a column for the frame or the image. Its header, or the user, names the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.formats.columns import Columns, header_columns, header_position
from polyp_metrics.formats.mot import read_seqinfo
from polyp_metrics.formats.names import REAL_COLON_VIDEO
from polyp_metrics.formats.reader import AnnotationFiles, FileFormat, Side, already_read
from polyp_metrics.formats.table_groups import Table, sort_rows
from polyp_metrics.formats.table_rows import (
    below_header,
    frame_sizes,
    has_box,
    in_stated_order,
    read_named_frames,
    read_objects,
)
from polyp_metrics.formats.text import Row, numbers, read_rows
from polyp_metrics.formats.timeline import named_frames


def read_csv(path: Path, side: Side) -> AnnotationFiles:
    """The table's videos or data sets. A row with empty box cells lists a frame that has no objects."""
    table = _table(path, side)
    placed = sort_rows(table, side)
    members: dict[str, list[int]] = {}
    for position, group in enumerate(placed.groups):
        members.setdefault(group, []).append(position)
    found = {}
    for group, positions in (members or {"": []}).items():
        rows = [table.rows[k] for k in positions]
        if placed.names is None:
            found[group] = _numbered_frames(path, group, rows, table.columns)
            continue
        first_rows = {placed.names[k]: k for k in reversed(positions)}
        frames = {name: k for k, name in enumerate(sorted(first_rows, key=first_rows.__getitem__))}
        timeline = named_frames(list(frames), video=placed.videos or bool(REAL_COLON_VIDEO.fullmatch(group)))
        if placed.keep_order:
            timeline = replace(timeline, ranks=np.array([first_rows[name] for name in frames]))
        own = [frames[placed.names[k]] for k in positions]
        found[group] = read_named_frames(path, rows, table.columns, own, timeline)
    return AnnotationFiles(path, CSV.name, already_read(found), sparse=True, index=placed.unread)


def _table(path: Path, side: Side) -> Table:
    rows, stated = read_rows(path), side.columns
    if stated.in_order:
        return Table(path, stated.in_order, in_stated_order(path, rows, stated), stated.positions, {})
    if not rows:
        return Table(path, ["frame"], [], {"frame": 0, "left": 1, "top": 2, "width": 3, "height": 4}, {})
    start = header_position(rows, stated)
    if start is None:
        raise InputError(f"{path}: has no header that names the box columns; name them with {side.flag}-columns")
    columns, unknown = header_columns(path, rows[start], stated, side.flag)
    return Table(path, rows[start].cells, below_header(path, rows, start), columns, unknown)


def _numbered_frames(path: Path, group: str, rows: Sequence[Row], columns: Mapping[str, int]) -> Annotations:
    rows = [rows[k] for k in has_box(rows, columns)]
    sizes = frame_sizes(path, rows, columns)
    if sizes is not None and (sizes != sizes[0]).any():
        raise InputError(f"{path}: the frame size changes within the video {group}")
    frames = numbers(path, rows, [columns["frame"]])[:, 0].tolist()
    return read_objects(path, rows, columns, frames, read_seqinfo(path, None if sizes is None else sizes[0]))


CSV = FileFormat(
    "csv", "CSV", read_csv, lambda sample: header_position(sample.rows, Columns()) is not None, sparse=True
)
