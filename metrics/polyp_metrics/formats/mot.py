"""MOTChallenge text (`frame,id,x,y,w,h,conf,class,...`) and MOTS text (`frame id class height width rle`)."""

import configparser
import math
from pathlib import Path

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import rle
from polyp_metrics.formats.annotations import Annotations, no_objects
from polyp_metrics.formats.reader import FileFormat, Side
from polyp_metrics.formats.sample import Sample
from polyp_metrics.formats.text import is_number, numbers, read_rows, require_width
from polyp_metrics.formats.timeline import Timeline
from polyp_metrics.storage.files import read_text

_MOTS_IGNORE_CLASS = 10
_MOT_COLUMNS = "frame, id, x, y, width, height"


def read_mot(path: Path, side: Side) -> Annotations:
    table, lines = _read_fast(path) or _read_general(path)
    if not len(table):
        return no_objects(str(path), read_seqinfo(path))
    if table.shape[1] < 6:
        raise InputError(f"{path}, line {lines[0]}: has {table.shape[1]} columns; MOTChallenge needs {_MOT_COLUMNS}")
    classes = table[:, 7] if table.shape[1] > 7 else None
    # MOT15 keeps a world coordinate in the class column, and trackers write -1 there.
    has_classes = classes is not None and (classes == np.rint(classes)).all() and (classes != -1).any()
    return Annotations(
        frames=table[:, 0],
        boxes=np.asfortranarray(table[:, 2:6]),
        ids=table[:, 1],
        scores=_scores(path, table, side),
        labels=classes if has_classes else None,
        places=lines,
        place_name="line",
        source=str(path),
        timeline=read_seqinfo(path),
    ).checked()


def _scores(path: Path, table: np.ndarray, side: Side) -> np.ndarray | None:
    """Trackers that have no score fill its column with -1. BoxMOT has filled it with 1, and put the score ninth."""
    if table.shape[1] < 7 or (table[0, 6] == -1 and (table[:, 6] == -1).all()):
        return None
    scores = table[:, 6].copy()
    if side.truth is None or side.tracking or side.stated:
        return scores
    if -1 in scores and ((scores == -1) | (scores >= 0)).all():
        side.notes.add("{n} predictions have the score -1, and rank last.", count=int(np.sum(scores == -1)))
    ninth = table[:, 8] if table.shape[1] > 8 and (scores == 1).all() and path.stem.lower() != "gt" else np.zeros(1)
    if ((ninth >= 0) & (ninth <= 1)).all() and (ninth % 1).any():
        advice = (
            "column 7, the score, is always 1, and column 9 may hold the scores. If so, pass "
            "--pred-columns frame,id,x,y,w,h,-,class,score,...; if it holds the visibility, pass --pred-format mot"
        )
        # A copy of MOTChallenge's truth has classes from 1, and objects in full view.
        if 0 in table[:, 7] or 1 not in ninth:
            raise InputError(f"{path}: {advice}")
        side.notes.add(f"{advice}.")
    return scores


def _is_mot(sample: Sample) -> bool:
    cells = [cell for cell in sample.rows[0].cells if cell]
    return len(cells) >= 6 and all(map(is_number, cells))


def _is_mots(sample: Sample) -> bool:
    """Five whole numbers and a run-length string, which in any real frame holds more than digits."""
    row = sample.rows[0]
    return (
        len(row.cells) == 6
        and all(cell.replace(".0", "").lstrip("-").isdigit() for cell in row.cells[:5])
        and (not is_number(row.cells[5]) and len(row.cells[5]) > 1)
    )


def read_mots(path: Path, side: Side) -> Annotations:
    if not (rows := read_rows(path)):
        return no_objects(str(path), read_seqinfo(path))
    require_width(path, rows, 6, "MOTS has frame, id, class, height, width and the mask")
    table = numbers(path, rows, range(5))
    masks = []
    for row, (height, width) in zip(rows, table[:, 3:], strict=True):
        try:
            masks.append(rle.from_text(row.cells[5], int(height), int(width)))
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}, line {row.line}: {error}") from error
    column = rle.column(masks)
    found = Annotations(
        frames=table[:, 0],
        boxes=rle.bounding_boxes(column),
        ids=table[:, 1],
        labels=table[:, 2],
        masks=column,
        ignored=table[:, 2] == _MOTS_IGNORE_CLASS,
        places=np.array([row.line for row in rows]),
        place_name="line",
        source=str(path),
        timeline=read_seqinfo(path, table[0, [4, 3]]),
    ).checked()
    found.require(table[:, 3:] == table[0, 3:], table[:, 3:], "the height and width {} differ from the first mask's")
    return found


def read_seqinfo(path: Path, size: np.ndarray | None = None) -> Timeline:
    """What the `seqinfo.ini` of a `<video>/gt/gt.txt` or a `<video>/gt.txt` says."""
    folder = path.absolute().parent
    ini = (folder.parent if folder.name.lower() == "gt" else folder) / "seqinfo.ini"
    if path.stem.lower() != "gt" or not ini.is_file():
        return Timeline(video=True, sizes=size)
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    text = read_text(ini)
    try:
        parser.read_string(text)
        stated = {key: value.strip('"') for section in parser.values() for key, value in section.items()}
        length, fps, width, height = (
            float(stated[key]) if key in stated else None for key in ("seqlength", "framerate", "imwidth", "imheight")
        )
    except (configparser.Error, ValueError) as error:
        raise InputError(f"{ini}: {' '.join(str(error).split())}") from error
    positive = all(0 < value < math.inf for value in (length, fps, width, height) if value is not None)
    if not positive or (length or 0) % 1:
        raise InputError(f"{ini}: seqLength must be a whole number, and it, frameRate and the size above 0")
    if size is None and width and height:
        size = np.array([width, height])
    return Timeline(video=True, sizes=size, length=int(length) if length else None, fps=fps)


def _read_fast(path: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """NumPy's parser is ten times faster than the general one, but needs commas and a row on every line.

    It reads the file itself, in pieces: a list of the lines would take several times the file's size in memory.
    """
    text = read_text(path)
    if not text or text.isspace():
        return None
    tail = text[-1000:]
    n_lines = text.count("\n") + 1 - tail.count("\n", len(tail.rstrip()))
    try:
        table = np.loadtxt(path.absolute(), delimiter=",", comments=None, ndmin=2, encoding="utf-8-sig")
    except ValueError:
        return None
    return (table, np.arange(1, n_lines + 1)) if len(table) == n_lines else None


def _read_general(path: Path) -> tuple[np.ndarray, np.ndarray]:
    rows = [row for row in read_rows(path) if not row.cells[0].startswith("#")]
    for row in rows:
        while not row.cells[-1]:
            row.cells.pop()
    if not rows:
        return np.zeros((0, 6)), np.zeros(0, int)
    if not is_number(rows[0].cells[0]):
        raise InputError(
            f"{path}, line {rows[0].line}: {' '.join(rows[0].cells)[:60]!r} is neither a row of {_MOT_COLUMNS} "
            "nor a header that names the box columns"
        )
    width = len(rows[0].cells)
    require_width(path, rows, width, f"line {rows[0].line} has {width}")
    return numbers(path, rows, range(width)), np.array([row.line for row in rows])


MOT = FileFormat("mot", "MOTChallenge", read_mot, _is_mot)
MOTS = FileFormat("mots", "MOTS", read_mots, _is_mots)
