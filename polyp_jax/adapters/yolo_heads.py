"""The outputs of Ultralytics' detectors, told apart by their shapes.

| Network | Shape | A box |
|---|---|---|
| YOLOv8 and YOLO11 | (values, cells) | centre, size, a score for each class |
| YOLOv5 | (3 x cells, values) | centre, size, objectness, a score for each class |
| YOLOv10, YOLO26, or `nms=True` | (boxes, values) | two corners, score, class |
| RT-DETR | (boxes, values) | centre and size as fractions, then score and class, or a score for each class |

A head for masks or key points adds its own values after these.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyp_metrics.errors import InputError

_PYRAMIDS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32), (4, 8, 16), (8, 16, 32, 64, 128))  # strides
_NMS, _V5_NMS = 0.7, 0.45  # the defaults of `yolo predict` and of YOLOv5's detect.py
_ROUNDING = 1e-3  # A sigmoid in half precision can step just outside 0 to 1.


@dataclass(frozen=True)
class Head:
    """What the file's metadata says. The number of classes is None without it."""

    classes: int | None
    detr: bool


@dataclass(frozen=True, eq=False)
class Candidates:
    """Boxes in the input's pixels. `nms` is the IoU above which two are one object, and 1 if none are."""

    corners: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    nms: float


def read_head(outputs: Sequence[np.ndarray], head: Head, size: tuple[int, int]) -> Candidates:
    """The candidates for the first frame of a batch."""
    if outputs[0].ndim != 3:
        raise _unknown(outputs)
    rows = outputs[0][0].astype(np.float64)
    if not np.isfinite(rows).all():
        raise InputError("it returned NaN or infinity")
    cells = {sum(math.prod(-(-side // stride) for side in size) for stride in strides) for strides in _PYRAMIDS}
    masks = outputs[1].shape[1] if len(outputs) == 2 and outputs[1].ndim == 4 else 0
    ends_in_class = rows.shape[1] >= 6 and bool((rows[:, 5] == np.rint(rows[:, 5])).all())

    def class_scores(table: np.ndarray, first: int) -> np.ndarray:
        last = first + head.classes if head.classes else table.shape[1] - masks
        if not first < last <= table.shape[1]:
            raise _unknown(outputs)
        return table[:, first:last]

    if head.detr:
        corners = _corners(rows) * np.tile(size, 2)
        listed = rows.shape[1] == 6 and ends_in_class
        found = _listed(corners, rows, head) if listed else _best_class(corners, class_scores(rows, 4), 1)
    elif rows.shape[1] in cells and len(rows) < rows.shape[1]:
        found = _best_class(_corners(rows.T), class_scores(rows.T, 4), _NMS)
    elif len(rows) / 3 in cells:
        found = _best_class(_corners(rows), class_scores(rows, 5) * rows[:, 4:5], _V5_NMS)
    elif ends_in_class and (head.classes or rows.shape[1] == 6 + masks):
        found = _listed(rows[:, :4], rows, head)
    else:
        raise _unknown(outputs)
    _check(found)
    return found


def suppress_overlaps(corners: np.ndarray, scores: np.ndarray, iou: float, most: int) -> list[int]:
    """The rows that greedy NMS keeps, best first. Classes play no part, since they are not scored."""
    left, kept, areas = np.argsort(-scores, stable=True), list[int](), np.prod(corners[:, 2:] - corners[:, :2], axis=1)
    while len(left) and len(kept) < most:
        best, left = left[0], left[1:]
        kept.append(best)
        sides = np.minimum(corners[left, 2:], corners[best, 2:]) - np.maximum(corners[left, :2], corners[best, :2])
        shared = np.prod(sides.clip(0), axis=1)
        left = left if iou == 1 else left[shared <= iou * (areas[left] + areas[best] - shared)]
    return kept


def _corners(rows: np.ndarray) -> np.ndarray:
    return np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])


def _best_class(corners: np.ndarray, scores: np.ndarray, nms: float) -> Candidates:
    return Candidates(corners, scores.max(axis=1), scores.argmax(axis=1), nms)


def _listed(corners: np.ndarray, rows: np.ndarray, head: Head) -> Candidates:
    """The network has removed its own repeats, but may still list one object once for each class."""
    one_class = head.classes == 1 or (head.classes is None and not rows[:, 5].any())
    # An end-to-end head of one class can give a box of negative size, though only with a score near 0.
    ordered = np.hstack([corners[:, :2], np.maximum(corners[:, :2], corners[:, 2:])])
    return Candidates(ordered, rows[:, 4], rows[:, 5], 1 if one_class else _NMS)


def _check(found: Candidates) -> None:
    if len(found.scores) and not -_ROUNDING <= found.scores.min() <= found.scores.max() <= 1 + _ROUNDING:
        raise InputError(
            f"its scores run from {found.scores.min():g} to {found.scores.max():g}, which Ultralytics' do not; "
            "wrap it in a module:function"
        )
    if 0 < np.abs(found.corners).max(initial=0) < 2:
        raise InputError("its boxes are fractions of the frame, and not pixels; wrap it in a module:function")
    found.scores.clip(0, 1, out=found.scores)


def _unknown(outputs: Sequence[np.ndarray]) -> InputError:
    return InputError(
        f"it returned the shapes {[each.shape for each in outputs]}, which no detector of Ultralytics has; wrap it in "
        "a module:function. If it is a segmenter, add size=, normalise= and output="
    )
