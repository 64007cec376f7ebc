"""The outcome of every prediction in one video or data set. All detection scores are computed from these."""

from dataclasses import dataclass

import numpy as np

from polyp_metrics.detection.protocol import DetectionProtocol
from polyp_metrics.formats.annotations import Annotations, Pair
from polyp_metrics.formats.names import class_labels
from polyp_metrics.formats.notes import Notes
from polyp_metrics.formats.timeline import Timeline
from polyp_metrics.matching.greedy import match_greedily
from polyp_metrics.matching.overlaps import Overlaps, find_overlaps

COCO_IOUS = np.linspace(0.5, 0.95, 10)
AREAS = {"all": (-np.inf, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
IGNORED, FALSE, HIT = -1, 0, 1
_SPECK = 16


@dataclass(frozen=True, eq=False)
class TrueObjects:
    frames: np.ndarray
    counted: np.ndarray
    """(N, areas): whether the object counts in each of `AREAS`. A region counts in none."""
    labels: np.ndarray
    """Empty strings where there are no classes."""
    lesions: np.ndarray
    """Numbers from 0, or -1 where there are no track ids."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """Sorted by frame, then by falling score. In an outcome, threshold 0 is the protocol's and the rest are COCO's."""

    frames: np.ndarray
    scores: np.ndarray
    ranks: np.ndarray
    labels: np.ndarray
    kept: np.ndarray
    """Whether the score reaches the protocol's threshold."""
    outcomes: np.ndarray
    """(N, areas, thresholds), with classes ignored."""
    class_outcomes: np.ndarray
    """(N, thresholds), matched within each class."""
    partners: np.ndarray
    """The truth row that the prediction hit, or -1."""
    mistaken_for: np.ndarray
    """The class of the polyp that the prediction found but named wrongly, or an empty string."""


@dataclass(frozen=True, eq=False)
class Matches:
    name: str
    timeline: Timeline
    truth: TrueObjects
    predicted: Predictions


def scored_rows(pair: Pair) -> tuple[Annotations, Annotations]:
    """Both sides in frame order, without the truth rows of confidence 0 and the predictions' ignore regions."""
    truth, predicted = pair.truth, pair.predicted
    if truth.scores is not None:
        truth = truth.take(truth.scores != 0)
    if predicted.ignored is not None and predicted.ignored.any():
        predicted = predicted.take(~predicted.ignored)
    return truth.in_frame_order(), predicted.in_frame_order()


def match_pair(pair: Pair, protocol: DetectionProtocol, notes: Notes) -> Matches:
    truth, predicted = scored_rows(pair)
    scores = np.ones(len(predicted)) if predicted.scores is None else predicted.scores
    order = np.lexsort((-scores, predicted.frames))
    predicted, scores = predicted.take(order), scores[order]
    overlaps = find_overlaps(truth, predicted, corner_areas=False, bytes_for_a_pair=90)
    is_region = np.zeros(len(truth), bool) if truth.ignored is None else truth.ignored
    counted = _within_areas(object_areas(truth, stated=True), truth.timeline) & ~is_region[:, None]
    in_range = _within_areas(object_areas(predicted, stated=False), truth.timeline)
    # COCO caps the threshold just below 1, so that equal boxes match despite rounding.
    thresholds = np.array([min(protocol.iou_threshold, 1 - 1e-10), *COCO_IOUS])

    def match(edges: Overlaps, area: int = 0, at: np.ndarray = thresholds) -> np.ndarray:
        return match_greedily(edges, predicted.frames, at, counted[:, area], is_region)

    def outcomes_of(partners: np.ndarray, area: int = 0) -> np.ndarray:
        outcomes = np.append(np.where(counted[:, area], HIT, IGNORED), FALSE).astype(np.int8)[partners]
        outcomes[(partners < 0) & ~in_range[:, area, None]] = IGNORED
        return outcomes

    partners = match(overlaps)
    # Which objects count changes a matching only where a prediction has a choice.
    has_choice = np.bincount(overlaps.predicted[overlaps.iou >= thresholds.min()]).max(initial=0) > 1
    outcomes = np.stack(
        [outcomes_of(match(overlaps, area) if area and has_choice else partners, area) for area in range(len(AREAS))], 1
    )
    true_labels, labels = _labels(truth), _labels(predicted)
    kept = np.ones(len(scores), bool) if protocol.score_threshold is None else scores >= protocol.score_threshold
    same_class = true_labels[overlaps.truth] == labels[overlaps.predicted]
    class_partners = partners if same_class.all() else match(overlaps.take(same_class))
    # What each class leaves over is matched across classes, so the confusion matrix agrees with each class's counts.
    spare_truth = ~is_region & ~np.isin(np.arange(len(truth)), class_partners[kept, 0])
    spare = spare_truth[overlaps.truth] & (kept & (class_partners[:, 0] < 0))[overlaps.predicted]
    mistaken_for = np.append(true_labels, "")[match(overlaps.take(spare), at=thresholds[:1])[:, 0]]

    _add_notes(pair, truth, predicted, len(overlaps.iou), notes)
    timeline = truth.timeline
    ranks = (
        np.zeros(len(scores), int) if timeline.ranks is None else timeline.ranks[timeline.positions(predicted.frames)]
    )
    return Matches(
        pair.name,
        timeline,
        TrueObjects(truth.frames, counted, true_labels, _lesions(truth, is_region, protocol)),
        Predictions(
            predicted.frames,
            scores,
            ranks,
            labels,
            kept,
            outcomes,
            outcomes_of(class_partners),
            np.where(outcomes[:, 0, 0] == HIT, partners[:, 0], -1),
            mistaken_for,
        ),
    )


def object_areas(side: Annotations, *, stated: bool) -> np.ndarray:
    """Areas in pixels. COCO sorts the truth into sizes by the area that its file states."""
    areas = side.boxes[:, 2] * side.boxes[:, 3]
    if side.masks is not None:
        from polyp_metrics.formats import rle

        areas = rle.pixel_counts(side.masks)
    return np.where(np.isnan(side.areas), areas, side.areas) if stated and side.areas is not None else areas


def _within_areas(areas: np.ndarray, timeline: Timeline) -> np.ndarray:
    low, high = np.array(list(AREAS.values())).T
    within = (areas[:, None] >= low) & (areas[:, None] <= high)
    within[:, 1:] &= not timeline.relative
    return within


def _labels(side: Annotations) -> np.ndarray:
    return np.full(len(side), "") if side.labels is None else class_labels(side.labels, {})


def _lesions(truth: Annotations, is_region: np.ndarray, protocol: DetectionProtocol) -> np.ndarray:
    lesions = np.full(len(truth), -1)
    if protocol.one_lesion_per_video:
        lesions[~is_region] = 0
    elif truth.ids is not None and (truth.ids[~is_region] >= 0).all():
        lesions[~is_region] = np.unique(truth.ids[~is_region], return_inverse=True)[1]
    return lesions


def _add_notes(pair: Pair, truth: Annotations, predicted: Annotations, n_overlaps: int, notes: Notes) -> None:
    notes.add("{n} rows of the truth have confidence 0, and were left out.", pair.name, len(pair.truth) - len(truth))
    notes.add(
        "{n} predictions are marked as ignore regions, and were left out.",
        pair.name,
        len(pair.predicted) - len(predicted),
    )
    if len(predicted) and predicted.scores is None:
        notes.add("the predictions have no scores. Each was given 1, so AP depends on their order.", pair.name)
    if len(truth) and len(predicted) and not n_overlaps:
        notes.add("no prediction overlaps the truth; check the frame numbers and the box format.", pair.name)
    if not truth.timeline.relative:
        specks = int(np.sum(truth.boxes[:, 2] * truth.boxes[:, 3] < _SPECK))
        notes.add(
            f"{{n}} true boxes cover under {_SPECK} pixels; if they are specks in masks, see --min-area.",
            pair.name,
            specks,
        )
