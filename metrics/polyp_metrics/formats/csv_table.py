"""A table of boxes whose header names its columns."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, BoxFormat
from polyp_metrics.formats.mot import read_seqinfo
from polyp_metrics.formats.names import REAL_COLON_VIDEO, group_and_frame
from polyp_metrics.formats.records import gather_columns
from polyp_metrics.formats.text import Row, is_number, numbers, read_rows, require_width
from polyp_metrics.formats.timeline import named_frames

_SPELLINGS = {
    "video": "video videoid videoname videofile videofilename videopath sequence sequenceid sequencename "
    "seq seqid seqname clip clipid clipname",
    "frame": "frame frameid framenumber frameno frameindex frameidx",
    "image": "image imageid imagename imagepath filename file path",
    "track": "trackid track objectid instanceid uniqueid lesionid",
    "id": "id",
    "score": "score conf confidence probability prob",
    "label": "label class classname category histology classid categoryid cls",
    "left": "x xmin x1 left bbleft bboxleft bboxx",
    "top": "y ymin y1 top bbtop bboxtop bboxy",
    "right": "xmax x2 right",
    "bottom": "ymax y2 bottom",
    "width": "w width bbwidth bboxwidth bboxw boxwidth",
    "height": "h height bbheight bboxheight bboxh boxheight",
    "centre_x": "cx xc xcenter centerx xcentre centrex",
    "centre_y": "cy yc ycenter centery ycentre centrey",
    "frame_width": "imagewidth imgwidth framewidth imwidth",
    "frame_height": "imageheight imgheight frameheight imheight",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_BOXES: dict[BoxFormat, tuple[str, ...]] = {
    "xyxy": ("left", "top", "right", "bottom"),
    "xywh": ("left", "top", "width", "height"),
    "cxcywh": ("centre_x", "centre_y", "width", "height"),
}
_CASE = re.compile(r"(procedure|colonoscopy|recording|exam|examination|study|case|patient)(id|name|no|number)?")
_MOT_WORLD = ["x", "y", "z"]


def header_position(rows: Sequence[Row]) -> int | None:
    """Which of the first rows names the columns of a box. Any rows above it are a title."""
    for position, row in enumerate(rows[:20]):
        roles = {_ROLES.get(_spelling(cell)) for cell in row.cells}
        if any(roles.issuperset(needed) for needed in _BOXES.values()):
            return position
        if all(map(is_number, row.cells)) and len(row.cells) > 3:
            break
    return None


def read_csv(path: Path) -> dict[str, Annotations]:
    """The table's videos or data sets. A row with empty box cells lists a frame that has no objects."""
    rows = read_rows(path)
    start = header_position(rows)
    if start is None:
        raise InputError(f"{path}: has no header that names the box columns")
    header, body = rows[start], rows[start + 1 :]
    columns = _columns(path, header)
    named = max(position for position, cell in enumerate(header.cells) if cell) + 1
    body = [Row(row.line, row.cells[:named]) if not any(row.cells[named:]) else row for row in body]
    require_width(path, body, named, f"the header has {named}")
    by_name = "frame" not in columns or any(not is_number(row.cells[columns["frame"]]) for row in body[:1])
    key = columns.get("image", columns.get("frame")) if by_name else columns["frame"]
    if key is None:
        raise InputError(f"{path}, line {header.line}: the header needs a column named frame or image")
    unread = {cell: k for k, cell in enumerate(header.cells[:named]) if cell and k not in columns.values()}
    if by_name or "video" in columns:
        unread = {}
    elif cases := [k for cell, k in unread.items() if _CASE.fullmatch(_spelling(cell))]:
        # Numbered frames of two procedures must not be laid over each other. The finest such column names the video.
        columns["video"], unread = max(cases, key=lambda k: len({row.cells[k] for row in body})), {}
    groups: dict[str, list[tuple[str, Row]]] = {}
    for row in body:
        for position in (key, columns.get("video", key)):
            if not row.cells[position]:
                raise InputError(f"{path}, line {row.line}: the column {header.cells[position]} is empty")
        group, name = group_and_frame(row.cells[key]) if by_name else ("", "")
        if "video" in columns:
            group = unicodedata.normalize("NFC", row.cells[columns["video"]])
        groups.setdefault(group, []).append((name, row))
    return {
        group: replace(_read_group(path, group, members, columns, by_name), unread=tuple(unread))
        for group, members in (groups or {"": []}).items()
    }


def _spelling(cell: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell[:100].lower())


def _columns(path: Path, header: Row) -> dict[str, int]:
    spellings = [_spelling(cell) for cell in header.cells]
    if spellings[7:10] == _MOT_WORLD:
        spellings[7:10] = ["", "", ""]
    columns: dict[str, int] = {}
    for position, spelling in enumerate(spellings):
        role = _ROLES.get(spelling)
        if role in columns:
            # A class or a video is often given twice, as a name and as a number.
            twice = role == "label" or all(spellings[p].startswith("video") for p in (columns[role], position))
            if twice and spelling != spellings[columns[role]]:
                order = _SPELLINGS[role].split()
                columns[role] = min((order.index(spellings[p]), p) for p in (columns[role], position))[1]
                continue
            both = f"{header.cells[columns[role]]!r} and {header.cells[position]!r}"
            raise InputError(f"{path}, line {header.line}: the columns {both} mean the same; keep one")
        if role is not None:
            columns[role] = position
    if "id" in columns and "frame" in columns:
        columns.setdefault("track", columns["id"])
    return columns


def _read_group(
    path: Path, group: str, members: Sequence[tuple[str, Row]], columns: Mapping[str, int], by_name: bool
) -> Annotations:
    box_format = next((name for name, roles in _BOXES.items() if columns.keys() >= set(roles)), None)
    if box_format is None:
        raise InputError(f"{path}: the header does not name all four columns of a box")
    box_columns = [columns[role] for role in _BOXES[box_format]]
    positions = {name: position for position, name in enumerate(dict.fromkeys(name for name, _ in members))}
    filled = [(name, row) for name, row in members if any(row.cells[column] for column in box_columns)]
    rows = [row for _, row in filled]
    frames = [positions[name] for name, _ in filled] if by_name else numbers(path, rows, [columns["frame"]])[:, 0]
    values = numbers(path, rows, box_columns + [columns[role] for role in ("score",) if role in columns])
    found = {"frame": frames, "box": values[:, :4].tolist(), "place": [row.line for row in rows]}
    found["score"] = values[:, 4:].ravel().tolist()
    for field, role in (("label", "label"), ("id", "track")):
        found[field] = [row.cells[columns[role]] or None for row in rows] if role in columns else []
    sizes = _frame_sizes(path, rows, columns, values[:, :4], box_format)
    if by_name:
        listed = np.full((len(positions), 2), np.nan)
        if sizes is not None:
            listed[frames] = sizes
        video = "video" in columns or bool(REAL_COLON_VIDEO.fullmatch(group))
        timeline = named_frames(list(positions), listed.tolist(), video=video)
    else:
        if sizes is not None and (sizes != sizes[0]).any():
            raise InputError(f"{path}: the frame size changes within the video {group}")
        timeline = read_seqinfo(path, None if sizes is None else sizes[0])
    relative = bool(len(rows) and np.abs(values[:, :4]).max() <= 1 and (values[:, :4] % 1).any())
    return gather_columns(found, box_format, replace(timeline, relative=relative), path, "line")


def _frame_sizes(
    path: Path, rows: Sequence[Row], columns: Mapping[str, int], boxes: np.ndarray, box_format: BoxFormat
) -> np.ndarray | None:
    if rows and "frame_width" in columns and "frame_height" in columns:
        return numbers(path, rows, [columns["frame_width"], columns["frame_height"]])
    if not (rows and box_format == "xyxy" and "width" in columns and "height" in columns):
        return None
    # Beside corners, `width` and `height` are the frame's in some tools and the box's in others.
    sizes = numbers(path, rows, [columns["width"], columns["height"]])
    return None if np.isclose(sizes + boxes[:, :2], boxes[:, 2:], rtol=0, atol=1.5).all() else sizes
