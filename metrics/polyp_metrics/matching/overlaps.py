"""The pairs of a true and a predicted object that overlap. Most pairs in a frame do not, so the list is sparse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import MAX_OBJECTS_PER_FRAME, Annotations
from polyp_metrics.matching.memory import spare_memory

EPSILON = float(np.finfo(np.float64).eps)
MAX_PAIRS = 50_000_000
_PAIRS_THAT_ALWAYS_FIT = 500_000
_CANDIDATES_AT_ONCE = 100_000  # Small enough to stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Overlaps:
    """Row numbers on both sides, sorted by truth and then by prediction, and each pair's IoU."""

    truth: np.ndarray
    predicted: np.ndarray
    iou: np.ndarray

    def take(self, pairs: np.ndarray) -> Self:
        return type(self)(self.truth[pairs], self.predicted[pairs], self.iou[pairs])


def find_overlaps(
    truth: Annotations, predicted: Annotations, *, corner_areas: bool, bytes_for_a_pair: int = 170
) -> Overlaps:
    """Overlaps by mask if both sides have masks, else by box. Both sides must be in frame order.

    Against an ignore region, the overlap is the share of the prediction that lies inside it.

    TrackEval takes a box's area from its corners (`corner_areas`) and COCO from its width and height. The two differ
    in the last bit, which decides a pair whose IoU is exactly at a threshold.

    `bytes_for_a_pair` is what the caller needs at its peak. The default is what tracking needs if all pairs are rivals.
    """
    if not len(truth) or not len(predicted):
        return Overlaps(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))
    for side in (truth, predicted):
        crowded = side.frames[MAX_OBJECTS_PER_FRAME:] == side.frames[:-MAX_OBJECTS_PER_FRAME]
        side.require(~crowded, side.frames, f"frame {{}} is over the limit of {MAX_OBJECTS_PER_FRAME:,} objects")
    if (truth.masks is None) != (predicted.masks is None):
        raise InputError("one side has masks and the other has boxes")
    is_region = np.zeros(len(truth), bool) if truth.ignored is None else truth.ignored
    if truth.masks is None:
        batches = _box_overlaps(truth, predicted, is_region, corner_areas)
    else:
        batches = _mask_overlaps(truth, predicted, is_region)
    parts, total, limit = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0))], 0, None
    for batch in batches:
        parts.append(batch)
        total += len(batch[0])
        if total > _PAIRS_THAT_ALWAYS_FIT and total > (limit := limit or _most_pairs(bytes_for_a_pair)):
            cause = "" if limit == MAX_PAIRS else ", which is all that fit in this process's memory"
            raise InputError(
                f"{predicted.source}: over the limit of {limit:,} overlapping pairs in one video{cause}; "
                "apply non-maximum suppression or a score threshold first"
            )
    return Overlaps(*map(np.concatenate, zip(*parts, strict=True)))


def frame_rows(frames: np.ndarray, frame: int) -> slice:
    """The rows of one frame among sorted `frames`."""
    return slice(int(frames.searchsorted(frame)), int(frames.searchsorted(frame, "right")))


def run_starts(values: np.ndarray) -> np.ndarray:
    """The positions at which a run of equal values begins."""
    return np.flatnonzero(np.concatenate([np.ones(min(1, len(values)), bool), values[1:] != values[:-1]]))


def _most_pairs(bytes_for_a_pair: int) -> int:
    return int(min(max(spare_memory() / bytes_for_a_pair, _PAIRS_THAT_ALWAYS_FIT), MAX_PAIRS))


def _box_overlaps(
    truth: Annotations, predicted: Annotations, is_region: np.ndarray, corner_areas: bool
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    left, top, right, bottom, area = _edges(truth.boxes, corner_areas)
    p_left, p_top, p_right, p_bottom, p_area = _edges(predicted.boxes, corner_areas)
    order, first, counts = _sweep(truth.frames, left, right, predicted.frames, p_left, p_right)
    sorted_top, sorted_bottom = p_top[order], p_bottom[order]
    ends = np.cumsum(counts)
    cuts = [*run_starts(ends // _CANDIDATES_AT_ONCE).tolist(), len(counts)]
    for rows in map(slice, cuts, cuts[1:]):
        n = counts[rows]
        candidates = np.arange(n.sum()) + np.repeat(first[rows] - (np.cumsum(n) - n), n)
        level = np.flatnonzero(
            (sorted_top[candidates] < np.repeat(bottom[rows], n))
            & (sorted_bottom[candidates] > np.repeat(top[rows], n))
        )
        t, p = np.repeat(np.arange(rows.start, rows.stop), n)[level], order[candidates[level]]
        width = np.minimum(right[t], p_right[p]) - np.maximum(left[t], p_left[p])
        shared = width * (np.minimum(bottom[t], p_bottom[p]) - np.maximum(top[t], p_top[p]))
        kept = np.flatnonzero((shared > 0) & (area[t] > EPSILON) & (p_area[p] > EPSILON))
        kept = kept[np.argsort(t[kept] * len(order) + p[kept], stable=True)]
        t, p, shared = t[kept], p[kept], shared[kept]
        yield t, p, shared / np.where(is_region[t], p_area[p], area[t] + p_area[p] - shared)


def _edges(boxes: np.ndarray, corner_areas: bool) -> tuple[np.ndarray, ...]:
    left, top, width, height = np.ascontiguousarray(boxes.T)
    right, bottom = left + width, top + height
    return left, top, right, bottom, (right - left) * (bottom - top) if corner_areas else width * height


def _sweep(
    frames: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    p_frames: np.ndarray,
    p_left: np.ndarray,
    p_right: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort the predictions along x, and give each true box the first and the number of those that may reach it.

    The frames are laid side by side on one axis, so that one search serves them all. Rounding on that axis keeps
    order, so it can add candidates but never lose one.
    """
    origin = min(left.min(), p_left.min())
    stride = 2.0 ** np.ceil(np.log2(2 * (max(right.max(), p_right.max()) - origin) + 1))
    starts = p_frames * stride + (p_left - origin)
    order = np.argsort(starts, stable=True)
    reach = np.maximum.accumulate((p_frames * stride + (p_right - origin))[order])
    first = reach.searchsorted(frames * stride + (left - origin))
    last = starts[order].searchsorted(frames * stride + (right - origin), "right")
    return order, first, np.maximum(last - first, 0)


def _mask_overlaps(
    truth: Annotations, predicted: Annotations, is_region: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    from polyp_metrics.formats import rle

    assert truth.masks is not None and predicted.masks is not None
    for frame in np.intersect1d(truth.frames, predicted.frames):
        rows, columns = frame_rows(truth.frames, frame), frame_rows(predicted.frames, frame)
        if len({tuple(mask["size"]) for mask in (*truth.masks[rows], *predicted.masks[columns])}) > 1:
            predicted.refuse(columns.start, f"the masks of frame {frame} are not all of one size")
        step = _CANDIDATES_AT_ONCE // (columns.stop - columns.start) + 1
        for start in range(rows.start, rows.stop, step):
            part = slice(start, min(start + step, rows.stop))
            matrix = rle.overlap_matrix(predicted.masks[columns], truth.masks[part], is_region[part])
            t, p = np.nonzero(matrix > 0)
            yield t + start, p + columns.start, matrix[t, p]
