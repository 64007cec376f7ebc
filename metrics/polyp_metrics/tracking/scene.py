"""One video made ready for scoring: ids checked, unscored rows removed, overlaps found."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.formats.annotations import Annotations
from polyp_metrics.matching.assignment import match_frames
from polyp_metrics.matching.overlaps import EPSILON, Overlaps, find_overlaps, run_starts

Benchmark = Literal["mot15", "mot17", "mot20", "mots"]
MATCH_IOU = 0.5

_MOST_MATCHES = 10_000  # A bonus for each pair that makes their number count before their IoU.
_PEDESTRIAN, _MOTS_PEDESTRIAN, _LAST_MOT_CLASS = 1, 2, 13
# A person on a vehicle, a static person, a distractor and a reflection; MOT20 adds vehicles without a motor.
_DISTRACTORS = {"mot17": (2, 7, 8, 12), "mot20": (2, 6, 7, 8, 12)}


@dataclass(frozen=True, eq=False)
class Tracks:
    """One side's scored objects in frame order, with ids renumbered from 0."""

    rows: Annotations
    ids: np.ndarray
    lengths: np.ndarray
    """The number of objects with each id."""
    left_out: int


@dataclass(frozen=True, eq=False)
class Scene:
    truth: Tracks
    predicted: Tracks
    overlaps: Overlaps
    links: np.ndarray
    """For each overlap, the number of its pair of ids. Only pairs that overlap somewhere have one."""
    link_truth: np.ndarray
    link_predicted: np.ndarray


def build_scene(truth: Annotations, predicted: Annotations, benchmark: Benchmark | None = None) -> Scene:
    if benchmark not in (None, "mot15", "mot17", "mot20", "mots"):
        raise InputError(f"benchmark must be mot15, mot17, mot20 or mots, not {benchmark!r}")
    truth, predicted = truth.in_frame_order(), predicted.in_frame_order()
    for side in (truth, predicted):
        _check_ids(side)
    if benchmark is not None:
        _check_benchmark(truth, predicted, benchmark)
    truth = _merge_ignored_masks(truth)
    overlaps = find_overlaps(truth, predicted, corner_areas=True)
    keep_truth, keep_predicted = _rows_to_score(truth, predicted, overlaps, benchmark)
    if not (keep_truth.all() and keep_predicted.all()):
        kept = overlaps.take(keep_truth[overlaps.truth] & keep_predicted[overlaps.predicted])
        overlaps = Overlaps(
            np.cumsum(keep_truth)[kept.truth] - 1, np.cumsum(keep_predicted)[kept.predicted] - 1, kept.iou
        )
    true_tracks, predicted_tracks = _tracks(truth, keep_truth), _tracks(predicted, keep_predicted)
    width = max(1, len(predicted_tracks.lengths))
    keys = true_tracks.ids[overlaps.truth] * width + predicted_tracks.ids[overlaps.predicted]
    pairs, links = _renumber(keys)
    return Scene(true_tracks, predicted_tracks, overlaps, links, *np.divmod(pairs, width))


def _renumber(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `keys` and each one's position among them. A table does it without sorting when keys are small."""
    if not len(keys) or keys.min() < 0 or keys.max() > 8 * len(keys):
        ordered = np.sort(keys)  # `np.unique` finds the positions by `argsort`, with several times the time and memory.
        distinct = ordered[run_starts(ordered)]
        return distinct, distinct.searchsorted(keys)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def _tracks(side: Annotations, keep: np.ndarray) -> Tracks:
    rows = side if keep.all() else side.take(keep)
    _, ids = _renumber(np.zeros(0, np.int64) if rows.ids is None else rows.ids)
    return Tracks(rows, ids, np.bincount(ids), int(np.count_nonzero(~keep & ~_regions(side))))


def _regions(side: Annotations) -> np.ndarray:
    return np.zeros(len(side), bool) if side.ignored is None else side.ignored


def _check_ids(side: Annotations) -> None:
    if _regions(side).any():
        side = side.take(~_regions(side))
    if not len(side):
        return
    if side.ids is None:
        raise InputError(f"{side.source}: has no track ids; `polyp-metrics detect` scores untracked detections")
    cause = "the id {} marks an untracked detection; run a tracker, use `detect`, or pass --untracked skip"
    side.require(side.ids >= 0, side.ids, cause)
    distinct, ids = _renumber(side.ids)
    keys = side.frames * len(distinct) + ids
    order = np.argsort(keys, stable=True)
    repeats = order[1:][np.diff(keys[order]) == 0]
    if len(repeats):
        row = int(repeats.min())
        side.refuse(row, f"the id {side.ids[row]} appears twice in frame {side.frames[row]}")


def _check_benchmark(truth: Annotations, predicted: Annotations, benchmark: Benchmark) -> None:
    for side in (truth, predicted):
        if len(side) and (side.masks is not None) != (benchmark == "mots"):
            raise InputError(
                f"{side.source}: --benchmark {benchmark} scores {'masks' if benchmark == 'mots' else 'boxes'}"
            )
        if len(side) and benchmark == "mots":
            _classes(side, benchmark)
            _check_masks_are_disjoint(_merge_ignored_masks(side))
    if benchmark in _DISTRACTORS:
        classes = _classes(truth, benchmark)
        cause = f"the class {{}} is not one of MOTChallenge's; leave out --benchmark {benchmark}"
        truth.require((classes >= 1) & (classes <= _LAST_MOT_CLASS), classes, cause)
    if benchmark != "mots" and predicted.labels is not None:
        classes = _classes(predicted, benchmark)
        predicted.require(classes <= _PEDESTRIAN, classes, f"--benchmark {benchmark} scores only class 1, not {{}}")


def _classes(side: Annotations, benchmark: Benchmark) -> np.ndarray:
    if not len(side):
        return np.zeros(0, np.int64)
    if side.labels is None or not np.char.isdigit(np.char.lstrip(np.unique(side.labels).astype(str), "-")).all():
        raise InputError(f"{side.source}: --benchmark {benchmark} needs MOTChallenge's class numbers, and found none")
    return side.labels.astype(np.int64)


def _check_masks_are_disjoint(side: Annotations) -> None:
    pairs = find_overlaps(side, side, corner_areas=True)
    for row in pairs.predicted[pairs.truth != pairs.predicted][:1]:
        side.refuse(row, f"the mask overlaps another in frame {side.frames[row]}, which --benchmark mots forbids")


def _merge_ignored_masks(side: Annotations) -> Annotations:
    """MOTS judges a prediction against the union of a frame's ignore regions."""
    if side.masks is None or not _regions(side).any():
        return side
    from polyp_metrics.formats import rle

    regions, masks, keep = np.flatnonzero(_regions(side)), side.masks.copy(), ~_regions(side)
    for rows in np.split(regions, run_starts(side.frames[regions]))[1:]:
        if len({tuple(mask["size"]) for mask in masks[rows]}) > 1:
            side.refuse(rows[0], "the frame's ignore regions are not all of one size")
        masks[rows[0]], keep[rows[0]] = rle.union(masks[rows]), True
    return replace(side, masks=masks).take(keep)


def _rows_to_score(
    truth: Annotations, predicted: Annotations, overlaps: Overlaps, benchmark: Benchmark | None
) -> tuple[np.ndarray, np.ndarray]:
    regions = _regions(truth)
    keep_truth, keep_predicted = ~regions, ~_regions(predicted)
    if truth.scores is not None:
        # TrackEval reads the confidence as a whole number.
        keep_truth &= (truth.scores if benchmark is None else np.trunc(truth.scores)) != 0
    if benchmark == "mots":
        keep_truth &= _classes(truth, benchmark) == _MOTS_PEDESTRIAN
        keep_predicted &= _classes(predicted, benchmark) == _MOTS_PEDESTRIAN
    if benchmark in _DISTRACTORS:
        classes = _classes(truth, benchmark)
        matches = _match_by_iou(truth, predicted, overlaps.take(~regions[overlaps.truth]))
        keep_predicted[matches.predicted[np.isin(classes[matches.truth], _DISTRACTORS[benchmark])]] = False
        keep_truth &= classes == _PEDESTRIAN
    if regions.any():
        scored = overlaps.take(keep_truth[overlaps.truth] & keep_predicted[overlaps.predicted])
        inside = overlaps.predicted[regions[overlaps.truth] & (overlaps.iou > 0.5 + EPSILON)]
        keep_predicted[np.setdiff1d(inside, _match_by_iou(truth, predicted, scored, _MOST_MATCHES).predicted)] = False
    return keep_truth, keep_predicted


def _match_by_iou(truth: Annotations, predicted: Annotations, overlaps: Overlaps, bonus: float = 0) -> Overlaps:
    close = overlaps.take(overlaps.iou >= MATCH_IOU - EPSILON)
    return close.take(match_frames(truth.frames, predicted.frames, close, close.iou + bonus))
