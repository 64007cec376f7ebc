"""The one parser for delimited text, as scripts write it and as spreadsheets save it again."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.storage.files import read_text

_GROUPED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_MOTS = re.compile(r"\s*([\d.]+[\s,]+){5}")  # Its masks may hold semicolons.


class Row(NamedTuple):
    line: int
    cells: list[str]
    path: Path | None = None
    """Given where the rows of several files are read together."""

    @property
    def place(self) -> int | str:
        return f"{self.path.name}, line {self.line}" if self.path else self.line


def read_rows(path: Path) -> list[Row]:
    return split_rows(path, read_text(path))


def read_frame_rows(path: Path) -> list[Row]:
    """The rows of one file among many, each knowing its file, and without the empty cells that may end it."""
    rows = [Row(row.line, row.cells, path) for row in read_rows(path)]
    header = bool(rows) and not any(map(is_number, rows[0].cells))
    for row in () if header else rows:
        while not row.cells[-1]:
            row.cells.pop()
    return rows


def split_rows(path: Path, text: str, *, strict: bool = True) -> list[Row]:
    """The rows that hold anything but a `#` comment, split at the file's separator, with their cells stripped."""
    return _filled(_split(path, text, _separator(text), strict))


def read_table(path: Path, names: Sequence[str]) -> tuple[list[str], list[Row]]:
    """The header, in lower case, and the rows below it. The header is the first row that has all the column `names`."""
    text = read_text(path)
    for separator in (",", ";", "\t", "|", None):
        rows = _split(path, text, separator, strict=False)
        for position, row in enumerate(rows):
            header = [re.sub(r"\W+", "_", cell.lower()) for cell in row.cells]
            if set(names) <= set(header):
                body = _filled(rows[position + 1 :])
                if separator is None:  # A space inside a value would move the cells after it.
                    require_width(path, body, len(header), f"the header has {len(header)}")
                return header, body
    raise InputError(f"{path}: a header line must name the columns {' and '.join(names)}")


def readings_of(path: Path) -> Iterator[list[Row]]:
    """The file's filled rows, split at each separator in turn, for a table whose header is not known."""
    text = read_text(path)
    return (_filled(_split(path, text, separator, strict=False)) for separator in (",", ";", "\t", "|", None))


def to_number(cell: str) -> float:
    """`float`, except that it reads a decimal comma, and refuses `1_0`, which Python reads as ten."""
    return float(cell.replace(",", ".").replace("_", "?"))


def is_number(cell: str) -> bool:
    try:
        to_number(cell)
    except ValueError:
        return False
    return True


def numbers(path: Path, rows: Sequence[Row], columns: Sequence[int]) -> np.ndarray:
    """The `columns` of `rows` as floats. A decimal comma is read unless it could separate thousands."""
    cells = [row.cells[column] for row in rows for column in columns]
    table = _floats(path, cells, lambda index: (rows[index // len(columns)], columns[index % len(columns)]))
    return table.reshape(len(rows), len(columns))


def all_numbers(path: Path, rows: Sequence[Row]) -> np.ndarray:
    """Every cell as a float, with the rows laid end to end."""

    def locate(index: int) -> tuple[Row, int]:
        return next(islice(((row, column) for row in rows for column in range(len(row.cells))), index, None))

    return _floats(path, [cell for row in rows for cell in row.cells], locate)


def require_width(path: Path, rows: Sequence[Row], width: int, expected: str) -> None:
    for row in rows:
        if len(row.cells) != width:
            raise InputError(f"{row.path or path}, line {row.line}: has {len(row.cells)} columns, but {expected}")


def _floats(path: Path, cells: Sequence[str], locate: Callable[[int], tuple[Row, int]]) -> np.ndarray:
    text = "".join(cells)
    commas = [index for index, cell in enumerate(cells) if "," in cell] if "," in text else []
    if commas and (all(_GROUPED_THOUSANDS.fullmatch(cells[i]) for i in commas) or "." in text):
        row = locate(commas[0])[0]
        raise InputError(
            f"{row.path or path}, line {row.line}: the comma in {cells[commas[0]]!r} may mark decimals or thousands; "
            "write numbers with a decimal point and no grouping"
        )
    try:
        return np.fromiter(map(to_number if commas or "_" in text else float, cells), np.float64, len(cells))
    except ValueError:
        index = next(index for index, cell in enumerate(cells) if not is_number(cell))
        row, column = locate(index)
        raise InputError(
            f"{row.path or path}, line {row.line}: column {column + 1} holds {cells[index][:40]!r}, not a number"
        ) from None


def _split(path: Path, text: str, separator: str | None, strict: bool) -> list[Row]:
    if separator is None:
        return [Row(line, content.split()) for line, content in enumerate(text.split("\n"), 1)]
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        return [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _filled(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if any(row.cells) and row.cells[0].partition(" ")[0] not in ("#", "sep=", "sep=,")]


def _separator(text: str) -> str | None:
    """The separator of most of the first lines, or None for spaces. A comma beside another one marks decimals."""
    if not any(separator in text for separator in ";\t|,"):
        return None
    lines = [line for line in text.lstrip()[:20_000].split("\n")[:50] if line.strip() and not line.startswith("# ")]
    for separator in ";\t|,":
        votes = sum(line.count(separator) >= 3 and not (separator == ";" and _MOTS.match(line)) for line in lines)
        if votes and 2 * votes >= len(lines):
            return separator
    return None
