"""COCO's greedy matching, for every frame and IoU threshold at once."""

import numpy as np

from polyp_metrics.matching.overlaps import Overlaps, run_starts


def match_greedily(
    overlaps: Overlaps, frames: np.ndarray, thresholds: np.ndarray, counted: np.ndarray, is_region: np.ndarray
) -> np.ndarray:
    """The truth row that each prediction takes at each threshold, or -1.

    `frames` are the predictions', which must be sorted by frame and then by falling score. Each in turn takes the free
    true object of highest IoU, the later row in a tie. It takes one that is not `counted` only if it has no other, and
    a region can be taken any number of times.
    """
    partners = np.full((len(frames), len(thresholds)), -1, np.int32)
    pairs = overlaps.take(overlaps.iou >= thresholds.min())
    # Most pairs have no rival on either side, and need no turns.
    alone = (np.bincount(pairs.truth)[pairs.truth] == 1) & (np.bincount(pairs.predicted)[pairs.predicted] == 1)
    lone, pairs = pairs.take(alone), pairs.take(~alone)
    partners[lone.predicted] = np.where(lone.iou[:, None] >= thresholds, lone.truth[:, None].astype(np.int32), -1)
    pairs = pairs.take(np.lexsort((pairs.truth, pairs.iou, counted[pairs.truth], pairs.predicted)))
    turns = _turns(pairs.predicted, frames)
    order = np.argsort(turns, stable=True)
    taken = np.zeros((len(counted), len(thresholds)), bool)
    # Frames are independent, so the first candidates of all frames choose together, then all the second, and so on.
    for batch in np.split(order, run_starts(turns[order]))[1:]:
        edges = pairs.take(batch)
        free = (edges.iou[:, None] >= thresholds) & ~taken[edges.truth]
        starts = run_starts(edges.predicted)
        best = np.where(free, np.arange(len(batch), dtype=np.int32)[:, None], -1)
        if len(starts) < len(batch):
            best = np.maximum.reduceat(best, starts)
        choices = np.append(edges.truth, -1)[best]
        partners[edges.predicted[starts]] = choices
        rows, columns = np.nonzero(best >= 0)
        taken[choices[rows, columns], columns] = ~is_region[choices[rows, columns]]
    return partners


def _turns(predicted: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """For each edge, how many earlier predictions of its frame have an edge."""
    position = np.cumsum(np.diff(predicted, prepend=-1) != 0)
    new_frame = np.diff(frames[predicted], prepend=-1) != 0
    return position - np.maximum.accumulate(np.where(new_frame, position, 0))
