"""A table that says more about each frame or video, such as its centre or its pathology: the file of `--by`."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from polyp_metrics.errors import InputError, abridge
from polyp_metrics.formats.text import Row, readings_of

NO_VALUE = "(none)"
Part = TypeVar("Part")

_FRAME_COLUMN = re.compile(r"(frame|image|img|file|mask|stem)_?(name|id|path)?|path")
_FOLDER_COLUMN = re.compile(r"(video|clip|case|sequence|seq|folder|group|set|data_?set)_?(name|id)?")
_SUFFIX = re.compile(r"\.(bmp|jpe?g|png|tiff?|np[yz]|txt|xml|json|avi|mkv|mov|mp4|mpe?g|webm|wmv)$")
_MASK_TAG = re.compile(r"(?<=[^\W_])[-_](mask|gt|seg|label)$")  # The mask of frame 12 may be 12_mask.
_BETWEEN_VALUES = re.compile(r"\s*[;|,]\s*")


@dataclass(frozen=True)
class Place:
    """What was scored: one frame of a folder, or with no `frame`, a whole video or data set."""

    folder: str
    frame: str = ""


@dataclass(frozen=True)
class Attributes:
    members: dict[str, dict[str, list[int]]]
    """For each column and each of its values, the positions of the places that have this value."""
    notes: list[str]

    def parts(self, take: Callable[[list[int]], Part]) -> dict[str, dict[str, Part]]:
        """`members`, with whatever `take` finds at each list of positions."""
        return {column: {value: take(own) for value, own in each.items()} for column, each in self.members.items()}


@dataclass(frozen=True, eq=False)
class _Entry:
    row: Row
    folders: frozenset[str]
    """What the row says of where its frame or video lies."""


@dataclass(frozen=True)
class _Table:
    header: list[str]
    rows: list[Row]
    key: int
    """The column that names the frames, or else the videos."""
    by_frame: bool

    def named(self, pattern: re.Pattern[str]) -> list[int]:
        return [column for column in _named(self.header, pattern) if column != self.key]


def read_attributes(path: Path | str | None, places: Sequence[Place], columns: Sequence[str] = ()) -> Attributes | None:
    """Group `places` by each of `columns`, or by every column but the one that names them. None without a file."""
    if path is None:
        if columns:
            raise InputError("--by-column names a column of the file of --by, which is not given")
        return None
    path = Path(path)
    folders = {folder: _parts(folder) for folder in {place.folder for place in places}}
    paths = [(folders[place.folder], _parts(place.frame)) for place in places]
    table = _read_table(path, {frame[-1] for _, frame in paths if frame}, set().union(*folders.values()), places[0])
    rows = _rows_of_places(path, table, [folder + frame for folder, frame in paths])
    notes, members = [], {}
    if unlisted := [place.frame or place.folder for place, found in zip(places, rows, strict=True) if not found]:
        notes.append(
            f"{path}: has no row for {len(unlisted)} of {len(places)}, shown as {NO_VALUE}: {abridge(unlisted, 5)}."
        )
    for column in _chosen_columns(path, table, columns):
        name, values = table.header[column], [_values(found, column) for found in rows]
        if not table.by_frame and table.named(_FRAME_COLUMN):
            _refuse_values_of_frames(path, name, column, rows)
        members[name] = _members(values)
        if sum(map(len, members[name].values())) > len(places):
            notes.append(f"{path}: some rows have several values of {name!r}, and count under each of them.")
    return Attributes(members, notes)


def _read_table(path: Path, frames: Collection[str], folders: Collection[str], example: Place) -> _Table:
    """Try each separator, until a column holds the names of what was scored."""
    for rows in readings_of(path):
        if (width := max((len(row.cells) for row in rows), default=0)) < 2:
            continue
        # A title above the header has only one cell filled, unless it holds the separator.
        start = next((k for k, row in enumerate(rows) if sum(map(bool, row.cells)) > 1), 0)
        start = next((k for k, row in enumerate(rows[:10]) if _is_header(row)), start)
        header, first = rows[start].cells, (_parts(rows[start].cells[0]) or ("",))[-1]
        names_a_frame = first in frames or first in folders or _SUFFIX.search(header[0].lower())
        if names_a_frame and not _is_header(rows[start]):  # SUN-SEG's classification.txt has no header.
            header, start = [f"column {k + 1}" for k in range(width)], start - 1
        body = rows[start + 1 :]
        keys = [(column, True) for column in _named(header, _FRAME_COLUMN)]
        keys += [(column, False) for column in sorted(_named(header, _FOLDER_COLUMN), key=lambda k: -_variety(body, k))]
        for key, by_frame in [*keys, *([] if 0 in dict(keys) else [(0, True), (0, False)])]:
            known = frames if by_frame else folders
            if any((_parts(_cell(row, key)) or ("",))[-1] in known for row in body):
                if wide := next((row for row in body if any(row.cells[len(header) :])), None):
                    raise InputError(
                        f"{path}, line {wide.line}: has more cells than the header; quote a list of values"
                    )
                return _Table(header, body, key, by_frame)
    raise InputError(
        f"{path}: no row names a frame or video that was scored, such as {example.frame or example.folder!r}. "
        "It needs a column `frame` or `video`, and a column for each attribute"
    )


def _rows_of_places(path: Path, table: _Table, places: Sequence[tuple[str, ...]]) -> list[list[Row]]:
    """The rows about each place. Where names repeat across folders, a row must also say which folder it means."""
    entries: dict[str, list[_Entry]] = {}
    about_folders = table.named(_FOLDER_COLUMN)
    for row in table.rows:
        *above, name = _parts(_cell(row, table.key)) or ("",)
        stated = frozenset(above).union(*(_parts(_cell(row, column)) for column in about_folders))
        entries.setdefault(name, []).append(_Entry(row, stated))
    known = {part for place in places for part in (place[:-1] if table.by_frame else place)}
    names_folders = any(entry.folders & known for same in entries.values() for entry in same)

    def fits(entry: _Entry, place: tuple[str, ...]) -> bool:
        ours = entry.folders & known
        return ours.issubset(place) and bool(ours or not (names_folders and entry.folders))

    found, taken = [], dict[int, tuple[str, ...]]()
    for place in places:
        names = place[-1:] if table.by_frame else reversed(place)
        fitting = next((same for name in names if (same := [e for e in entries.get(name, ()) if fits(e, place)])), [])
        if len({entry.folders for entry in fitting}) > 1:
            lines = abridge([entry.row.line for entry in fitting], 5)
            raise InputError(f"{path}: lines {lines} could each be about {'/'.join(place)}; keep only its own rows")
        if table.by_frame and fitting and taken.setdefault(line := fitting[0].row.line, place) != place:
            both = " or ".join("/".join(each) for each in (taken[line], place))
            raise InputError(f"{path}, line {line}: could be about {both}; add a column `set` or `video`")
        found.append([entry.row for entry in fitting])
    return found


def _chosen_columns(path: Path, table: _Table, wanted: Sequence[str]) -> list[int]:
    skipped = [table.key, *table.named(_FRAME_COLUMN)]
    offered = [column for column, name in enumerate(table.header) if name and column not in skipped]
    by_name = {_spelling(table.header[column]): column for column in offered}
    if len(by_name) < len(offered) or not offered:
        raise InputError(f"{path}: needs a column for each attribute, with a name of its own")
    if unknown := [name for name in wanted if _spelling(name) not in by_name]:
        raise InputError(f"{path}: has no attribute {unknown[0]!r}, only {abridge([table.header[k] for k in offered])}")
    return [by_name[_spelling(name)] for name in wanted] or offered


def _refuse_values_of_frames(path: Path, name: str, column: int, rows: Sequence[Sequence[Row]]) -> None:
    for found in rows:
        if other := next((row for row in found if _cell(row, column) != _cell(found[0], column)), None):
            raise InputError(
                f"{path}, lines {found[0].line} and {other.line}: {name!r} changes within a video or set, but its "
                "frames are not scored under these names. Give one row for each video, or see --by-column"
            )


def _values(rows: Sequence[Row], column: int) -> list[str]:
    cells = (_cell(row, column) for row in rows)
    lists = ([cell] if re.fullmatch(r"\d+,\d+", cell) else _BETWEEN_VALUES.split(cell) for cell in cells)
    return [value for values in lists for value in values if value] or [NO_VALUE]


def _members(values: Sequence[Sequence[str]]) -> dict[str, list[int]]:
    """Values that differ only in letter case or spaces are one, under their first spelling. Numbers sort as numbers."""
    groups: dict[str, tuple[str, list[int]]] = {}
    for position, own in enumerate(values):
        for key, value in {" ".join(value.casefold().split()): value for value in own}.items():
            groups.setdefault(key, (value, []))[1].append(position)
    order = sorted(groups, key=lambda key: (key == NO_VALUE, re.sub(r"\d+", lambda digits: digits[0].zfill(20), key)))
    return dict(groups[key] for key in order)


def _parts(name: str) -> tuple[str, ...]:
    """A path, or a name like `<set>__<stem>`, in one spelling. A spreadsheet saves 007 as 7, and pandas as 7.0."""
    bare = _MASK_TAG.sub("", _SUFFIX.sub("", unicodedata.normalize("NFC", name).casefold()))
    return tuple(re.sub(r"^0*(\d+)(\.0)?$", r"\1", part) for part in re.split(r"[/\\]|__", bare) if part)


def _is_header(row: Row) -> bool:
    return sum(map(bool, row.cells)) > 1 and bool(_named(row.cells, _FRAME_COLUMN) or _named(row.cells, _FOLDER_COLUMN))


def _named(header: Sequence[str], pattern: re.Pattern[str]) -> list[int]:
    return [column for column, name in enumerate(header) if pattern.fullmatch(_spelling(name))]


def _variety(rows: Sequence[Row], column: int) -> int:
    return len({_cell(row, column) for row in rows})


def _spelling(heading: str) -> str:
    return re.sub(r"\W+", "_", heading.casefold().strip())


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""
