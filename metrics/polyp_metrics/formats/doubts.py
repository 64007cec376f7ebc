"""Signs in the boxes themselves that a side was numbered or laid out otherwise than it was read."""

from dataclasses import dataclass

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations, Pair
from polyp_metrics.formats.notes import Notes

_MOST_ROWS = 2_000
_MOST_IN_A_FRAME = 8
_FRAMES_FOR_HINT = 10
_FRAMES_FOR_HINT_AT_ZERO = 3


@dataclass
class Readings:
    """Two ways to read the predictions' columns, and how many true objects each finds over all videos."""

    names: tuple[str, str] | None = None
    source: str = ""
    hits: int = 0
    rival_hits: int = 0

    def add(self, truth: Annotations, predicted: Annotations, rival: Annotations) -> None:
        self.names, self.source = predicted.readings, predicted.source
        self.hits += count_hits(truth.frames, truth.boxes, predicted.frames, predicted.boxes)
        self.rival_hits += count_hits(truth.frames, truth.boxes, rival.frames, rival.boxes)

    def check(self) -> None:
        if self.names and self.rival_hits > self.hits:
            raise InputError(
                f"{self.source}: the columns can be read in two ways, and the less usual one fits the truth better. "
                f"Pass --pred-columns {self.names[1]} for that one, or --pred-columns {self.names[0]}"
            )


def count_hits(true_frames: np.ndarray, true_boxes: np.ndarray, frames: np.ndarray, boxes: np.ndarray) -> int:
    """How many of a sample of `boxes` have an IoU of 0.5 with a true box. It compares readings, and is no score."""
    return int((nearest_truth(true_frames, true_boxes, frames, boxes)[2] >= 0.5).sum())


def nearest_truth(
    true_frames: np.ndarray, true_boxes: np.ndarray, frames: np.ndarray, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of a sample of `boxes`, the row of the true box that each overlaps most, and their IoU."""
    sample = np.arange(0, len(frames) if len(true_frames) else 0, len(frames) // _MOST_ROWS + 1)
    frames, theirs, order = frames[sample], boxes[sample, None], np.argsort(true_frames, stable=True)
    rows = true_frames[order].searchsorted(frames)[:, None] + np.arange(_MOST_IN_A_FRAME)
    rows = order[np.minimum(rows, len(order) - 1)]
    ours = true_boxes[rows]
    far = np.minimum(ours[..., :2] + ours[..., 2:], theirs[..., :2] + theirs[..., 2:])
    shared = np.maximum(far - np.maximum(ours[..., :2], theirs[..., :2]), 0).prod(-1)
    shared *= true_frames[rows] == frames[:, None]
    iou = shared / np.where(shared > 0, ours[..., 2:].prod(-1) + theirs[..., 2:].prod(-1) - shared, 1)
    return sample, rows[np.arange(len(rows)), iou.argmax(1)], iou.max(1)


def note_better_offset(pair: Pair, offset: int, notes: Notes) -> None:
    """Suggest another offset only on evidence. That one side lacks frame 0 is none: it may have found nothing there."""
    truth, predicted = pair.truth, pair.predicted
    if not (truth.timeline.video and len(truth) and len(predicted)):
        return
    spans = [(int(side.frames.min()), int(side.frames.max())) for side in (truth, predicted)]
    shift = spans[0][0] - spans[1][0]
    at_zero = not offset and abs(shift) == 1 and 0 in (spans[0][0], spans[1][0])
    errors = _errors_by_shift(truth, predicted, _FRAMES_FOR_HINT_AT_ZERO if at_zero else _FRAMES_FOR_HINT)
    if errors and errors[best := min(errors, key=errors.__getitem__)] < errors[0] / 2:
        notes.add(
            f"the boxes fit the truth much better with --frame-offset {offset + best}; "
            "check whether one side counts frames from 0.",
            pair.name,
        )
    elif at_zero and spans[0][1] - spans[1][1] == shift and (not errors or errors[shift] <= errors[0]):
        side = "predictions" if shift > 0 else "truth"
        notes.add(
            f"frame 0 occurs only in the {side}, and the other side starts and ends one frame later; "
            f"if it counts from 1, use --frame-offset {shift}.",
            pair.name,
        )


def _errors_by_shift(truth: Annotations, predicted: Annotations, fewest: int) -> dict[int, float]:
    """How far the boxes are from the truth's under each shift. Empty if there are too few."""
    if min(len(truth), len(predicted)) < fewest:
        return {}
    (our_frames, our_boxes), (frames, boxes) = _single_boxes(truth), _single_boxes(predicted)
    errors = {}
    for shift in (0, -1, 1):
        _, ours, theirs = np.intersect1d(our_frames, frames + shift, assume_unique=True, return_indices=True)
        if len(ours) < fewest - (fewest == _FRAMES_FOR_HINT_AT_ZERO):
            return {}
        errors[shift] = float(np.median(np.abs(our_boxes[ours] - boxes[theirs]).sum(1)))
    return errors


def _single_boxes(side: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """The first thousand frames that hold just one object, and its box."""
    frames, rows, counts = np.unique(side.frames, return_index=True, return_counts=True)
    return frames[counts == 1][:1000], side.boxes[rows[counts == 1][:1000]]
