"""YOLO: a text file for each frame, with boxes or polygons in fractions of the frame.

A row is `class`, the shape, and then perhaps a score and a track id. Ultralytics writes the score only with
`save_conf`, and the id only in the frames where its tracker has confirmed a track. No single row shows which of them
it has, so that is decided from all the rows of a folder together.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats import yolo_dataset
from polyp_metrics.formats.annotations import Annotations, no_objects, to_xywh
from polyp_metrics.formats.frame_tables import read_named_columns, rows_of
from polyp_metrics.formats.reader import FrameFiles, FrameFormat, Side
from polyp_metrics.formats.sample import Sample
from polyp_metrics.formats.text import Row, all_numbers, is_number, to_number
from polyp_metrics.formats.timeline import MAX_FRACTION


@dataclass(frozen=True)
class _Rows:
    """Rows of unequal length, laid end to end."""

    text: Sequence[Row]
    frames: np.ndarray
    values: np.ndarray
    starts: np.ndarray
    counts: np.ndarray
    """How many numbers follow the class."""

    def from_end(self, back: int | np.ndarray) -> np.ndarray:
        return self.values[self.starts + self.counts - back]

    def require(self, valid: np.ndarray, cause: str) -> None:
        if not valid.all():
            row = self.text[int(np.argmin(valid))]
            raise InputError(f"{row.path}, line {row.line}: {cause}")


def read_yolo(files: FrameFiles) -> Annotations:
    side, stated = files.side, files.side.columns
    timeline = files.timeline(relative=True, measure=yolo_dataset.measurer(files.paths))
    if stated.in_order and "polygon" not in stated.in_order:
        return read_named_columns(files, timeline)
    text, frames = rows_of(files)
    if not text:
        return no_objects(str(files.folder), timeline)
    counts = np.array([len(row.cells) for row in text]) - 1
    if side.truth and counts.max() > 6 and counts.min() < 3:  # Newer versions of Ultralytics leave these out too.
        side.notes.add("{n} YOLO rows have no polygon, and were left out.", count=int((counts < 3).sum()))
        text, frames, counts = (
            list(compress(text, counts >= 3)),
            list(compress(frames, counts >= 3)),
            counts[counts >= 3],
        )
    rows = _Rows(text, np.array(frames), all_numbers(files.folder, text), np.cumsum(counts + 1) - counts - 1, counts)
    rows.require(counts >= 4, "has too few columns; YOLO needs class cx cy w h")
    rows.require(np.logical_and.reduceat(np.isfinite(rows.values), rows.starts), "holds NaN or infinity")
    scored, tracked = _stated_extras(rows, side) if stated.in_order else _extras(rows, side)
    lengths = counts - scored - tracked
    rows.require((lengths >= 4) & (lengths % 2 == 0), "does not hold a box, or an x and a y for each point")
    boxes, shapes = _shapes(rows, lengths)
    scores, labels = rows.from_end(tracked.astype(int)), rows.values[rows.starts]
    rows.require(scored == scored.any(), "has no score, though other objects have one")
    in_range = ~scored | ((scores >= 0) & (scores <= 1))
    rows.require((labels % 1 == 0) & in_range, "YOLO has a whole class first, and a score from 0 to 1 after the box")
    found = Annotations(
        frames=rows.frames,
        boxes=boxes,
        ids=np.where(tracked, rows.from_end(0), -1) if tracked.any() else None,
        scores=scores if scored.any() else None,
        labels=labels,
        outlines=_outlines(shapes, lengths, boxes) if side.options.masks and lengths.max() > 4 else None,
        places=np.fromiter((row.place for row in text), object, len(text)),
        place_name="file",
        source=str(files.folder),
        timeline=timeline,
    ).checked()
    if side.truth and len({(frame, *row.cells) for frame, row in zip(frames, text, strict=True)}) < len(text):
        side.notes.add("some YOLO rows are repeated; Ultralytics adds to the label files of an earlier run.")
    return found if side.stated or np.ptp(counts) else _with_rival(found, rows.values.reshape(len(text), -1), side)


def _extras(rows: _Rows, side: Side) -> tuple[np.ndarray, np.ndarray]:
    """Which rows end in a score, and which in an id. A shape has an even count of numbers."""
    last = rows.from_end(0)
    one, two = rows.counts % 2 == 1, (rows.counts % 2 == 0) & (rows.counts > 4)
    if two.any() and (last[two] % 1 == 0).all() and _end_in_score_and_id(rows, one, two, side):
        return one | two, two
    if not one.any() or (last[one] % 1).any():
        return one, np.zeros_like(one)
    # Whole numbers are ids, unless all are 0 or 1. Those may be scores, and are if a frame has one of them twice.
    if np.abs(last[one]).max() > 1 or not one.all():
        return np.zeros_like(one), one
    if _once_a_frame(rows, one) and (side.tracking or (side.truth is None and not last.all())):
        side.notes.add("every YOLO row ends in 0 or 1, which was read as the track id and not as a score.")
        return np.zeros_like(one), one
    return one, np.zeros_like(one)


def _once_a_frame(rows: _Rows, chosen: np.ndarray) -> bool:
    return len(set(zip(rows.frames[chosen].tolist(), rows.from_end(0)[chosen].tolist(), strict=True))) == chosen.sum()


def _end_in_score_and_id(rows: _Rows, one: np.ndarray, two: np.ndarray, side: Side) -> bool:
    """Whether two last numbers, of which the second is always whole, are a score and an id or a point on the edge."""
    last = rows.from_end(0)
    if last[two].max() > 1 or last[two].min() < 0 or (last[one] % 1).any():
        return True
    if rows.counts.max() == 6:
        return all(rows.text[k].cells[-1].isdigit() for k in np.flatnonzero(two))
    if one.any() or not _once_a_frame(rows, two) or (side.truth is None and not side.tracking):
        return False
    ends = zip(rows.starts[two] + 1, rows.counts[two], strict=True)
    polygons = [rows.values[start : start + count] for start, count in ends]
    between = all(p[:-2:2].min() <= p[-2] <= p[:-2:2].max() for p in polygons)
    if between and all(np.abs(p[1:-2:2] - p[-1]).min() <= 0.01 for p in polygons):
        return False
    if between and len(polygons) == 1:
        raise InputError(
            f"{rows.text[int(np.argmax(two))].path}: the last two numbers may be a point, or a score and an id. "
            f"Pass {side.flag}-columns class,polygon or {side.flag}-columns class,polygon,score,id"
        )
    return True


def _stated_extras(rows: _Rows, side: Side) -> tuple[np.ndarray, np.ndarray]:
    names = side.columns.in_order
    if names[:2] != ("label", "polygon") or names[2:] not in ((), ("score",), ("track",), ("score", "track")):
        raise InputError(f"{side.flag}-columns: a polygon comes as class,polygon and then perhaps score and id")
    scored = np.full(len(rows.counts), "score" in names)
    return scored, ("track" in names) & ((rows.counts - scored) % 2 == 1)


def _shapes(rows: _Rows, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's box, and the numbers of all shapes as pairs."""
    firsts = np.cumsum(lengths) - lengths
    pairs = rows.values[np.arange(lengths.sum()) + np.repeat(rows.starts + 1 - firsts, lengths)].reshape(-1, 2)
    low, high = np.minimum.reduceat(pairs, firsts // 2), np.maximum.reduceat(pairs, firsts // 2)
    rows.require(
        np.maximum(-low, high).max(1) <= MAX_FRACTION, "YOLO coordinates are fractions of the frame, from 0 to 1"
    )
    centred = np.hstack([pairs[firsts // 2], pairs[firsts // 2 + 1]])
    return to_xywh(np.where(lengths[:, None] == 4, centred, np.hstack([(low + high) / 2, high - low])), "cxcywh"), pairs


def _outlines(pairs: np.ndarray, lengths: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    shapes = zip(np.split(pairs, np.cumsum(lengths // 2)[:-1]), boxes, strict=True)
    return np.fromiter((p if len(p) > 2 else box[:2] + square * box[2:] for p, box in shapes), object, len(boxes))


def _with_rival(found: Annotations, table: np.ndarray, side: Side) -> Annotations:
    """Other tools write rows of the same length: with corners, with the score or an id second, or with a keypoint."""
    width, extra = table.shape[1], ",score" if found.ids is None else ",id"
    if width == 8 and side.truth is None and not side.tracking and np.isin(table[:, 7], (0, 1, 2)).all():
        raise InputError(
            f"{found.source}: each row may be a triangle, or a box and a keypoint; name the columns, as in "
            "--gt-columns class,cx,cy,w,h,..."
        )
    if width == 6 and (table[:, 1] % 1 == 0).all() and (table[:, 5] % 1).all():
        raise InputError(
            f"{found.source}: the second column is always whole, so it is no centre of a box; name the columns, "
            f"as in {side.flag}-columns class,id,cx,cy,w,h"
        )
    if width > 6:
        return _with_keypoint_rival(found, table)
    usual = "class,cx,cy,w,h" + extra * (width == 6)
    if (table[:, 3:5] > table[:, 1:3]).all():
        corners = usual.replace("cx,cy,w,h", "x1,y1,x2,y2")
        return replace(found, rival_boxes=to_xywh(table[:, 1:5], "xyxy"), readings=(usual, corners))
    rival = to_xywh(np.abs(table[:, -4:]), "cxcywh")
    ours, theirs = (((b[:, :2] > -0.01) & (b[:, :2] + b[:, 2:] < 1.01)).all(1).mean() for b in (found.boxes, rival))
    if found.scores is None or not theirs or theirs < min(0.8, ours):
        return found
    return replace(found, rival_boxes=rival, readings=(usual, "class,score,cx,cy,w,h"))


def _with_keypoint_rival(found: Annotations, table: np.ndarray) -> Annotations:
    """A pose model writes points after its box, and they lie in it. The points of a polygon seldom look so."""
    if np.mean((np.abs(table[:, 5:7] - table[:, 1:3]) <= table[:, 3:5] / 2 + 0.02).all(1)) < 0.5:
        return found
    ends = ",score" * (found.scores is not None) + ",id" * (found.ids is not None)
    pose = "class,cx,cy,w,h" + ",-" * (table.shape[1] - 5 - ends.count(",")) + ends
    return replace(found, rival_boxes=to_xywh(np.abs(table[:, 1:5]), "cxcywh"), readings=(f"class,polygon{ends}", pose))


def _is_yolo(sample: Sample) -> bool:
    """Five columns are too few for MOTChallenge, and with more, a box of at most a pixel is no polyp."""
    cells, line = sample.rows[0].cells, sample.first_line
    if len(line.split()) < 5 or ", " in line or len(cells) < 5 or not all(map(is_number, cells)):
        return False
    return len(cells) == 5 or all(abs(to_number(cell)) <= MAX_FRACTION for cell in cells[1:5])


YOLO = FrameFormat("yolo", "YOLO", read_yolo, _is_yolo, sparse=True)
