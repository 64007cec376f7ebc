"""From matches to the scores of a group, or of several together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyp_metrics.detection.classes import confusion_matrix
from polyp_metrics.detection.matches import AREAS, FALSE, HIT, Matches
from polyp_metrics.detection.ranking import Ranking, average_precision, froc_curve
from polyp_metrics.detection.scores import BOX_SCORES, SCORES
from polyp_metrics.detection.videos import count_alarms, count_false_alarm_events, duration, find_lesions
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import count_entries, mean_of_defined
from polyp_metrics.storage.results import defined


@dataclass(frozen=True, eq=False)
class BoxTotals:
    """What the scores of one class are computed from. The counts are NumPy numbers, so that 0 / 0 gives NaN."""

    tp: np.integer
    fp: np.integer
    truth: np.integer
    ap_by_size: Mapping[str, np.ndarray]
    """The AP at each of COCO's thresholds, for some of `AREAS`."""

    def average_precision(self, thresholds: slice) -> float:
        return float(self.ap_by_size["all"][thresholds].mean())

    def entries(self, scores: Sequence[Score]) -> dict[str, Any]:
        with np.errstate(divide="ignore", invalid="ignore"):
            values = {score.name: defined(score.compute(self)) for score in scores}
        return values | {"tp": int(self.tp), "fp": int(self.fp), "fn": int(self.truth - self.tp)}


@dataclass(frozen=True, eq=False)
class Totals(BoxTotals):
    """What all scores are computed from. A number that is unknown for one group is NaN."""

    classes: Mapping[str, Mapping[str, Any]]
    frames: float
    minutes: float
    healthy_frames: float
    alarms: np.integer
    events: float
    lesions: float
    found: float
    total_delay: float
    delays: list[float]
    delay_seconds: list[float]

    def mean_over_classes(self, score: Score) -> float | None:
        return mean_of_defined(entries[score.name] for entries in self.classes.values())


def summarise(groups: Sequence[Matches], ranking: Ranking, classes: Sequence[str]) -> dict[str, Any]:
    predicted, n_truth = ranking.predicted, ranking.truth.counted.sum(0)
    outcomes = predicted.outcomes[predicted.kept, 0, 0]
    frames, minutes = duration(groups)
    alarms, polyp_frames = np.sum([count_alarms(group) for group in groups], axis=0)
    totals = Totals(
        tp=np.sum(outcomes == HIT),
        fp=np.sum(outcomes == FALSE),
        truth=n_truth[0],
        ap_by_size={size: average_precision(predicted.outcomes[:, i, 1:], n_truth[i]) for i, size in enumerate(AREAS)},
        classes={name: _class_totals(ranking, name).entries(BOX_SCORES) for name in classes},
        frames=frames,
        minutes=minutes,
        healthy_frames=frames - polyp_frames,
        alarms=alarms,
        events=np.sum([count_false_alarm_events(group) if group.timeline.video else np.nan for group in groups]),
        **_lesion_totals(groups),
    )
    counts = {
        "false_alarm_events": totals.events,
        "lesions": totals.lesions,
        "lesions_found": totals.found,
        "ignored": len(outcomes) - totals.tp - totals.fp,
        "below_threshold": len(predicted.kept) - len(outcomes),
        "frames": frames,
    }
    return totals.entries(SCORES) | count_entries(counts) | {"classes": totals.classes}


def curves(groups: Sequence[Matches], ranking: Ranking, classes: Sequence[str]) -> dict[str, Any]:
    """The FROC curve, and the confusion matrix if classes are scored."""
    lesions = [found.best_scores for group in groups if (found := find_lesions(group))]
    curve = froc_curve(ranking, np.concatenate(lesions) if len(lesions) == len(groups) else None, *duration(groups))
    # A point that adds only false alarms to the one before it says nothing new, unless it ends the curve.
    corners = np.diff(np.nan_to_num(curve["recall"]), prepend=0) > 0
    corners[-1:] = True
    details: dict[str, Any] = {"froc": {name: _listed(values[corners]) for name, values in curve.items()}}
    if classes:
        details["confusion"] = {"classes": list(classes), "matrix": confusion_matrix(ranking, classes).tolist()}
    return details


def _class_totals(ranking: Ranking, name: str) -> BoxTotals:
    """A polyp with the wrong class is a false positive for the class given and a miss for its own."""
    predicted, truth = ranking.predicted, ranking.truth
    rows, n_truth = predicted.labels == name, np.sum(truth.counted[:, 0] & (truth.labels == name))
    outcomes = predicted.class_outcomes[rows & predicted.kept, 0]
    ap = average_precision(predicted.class_outcomes[rows, 1:], n_truth)
    return BoxTotals(np.sum(outcomes == HIT), np.sum(outcomes == FALSE), n_truth, {"all": ap})


def _lesion_totals(groups: Sequence[Matches]) -> dict[str, Any]:
    videos = [(lesions, group.timeline.fps or np.nan) for group in groups if (lesions := find_lesions(group))]
    if len(videos) < len(groups):
        return {"lesions": np.nan, "found": np.nan, "total_delay": np.nan, "delays": [], "delay_seconds": []}
    delays = [delay for lesions, _ in videos for delay in lesions.delays]
    return {
        "lesions": np.sum([len(lesions.best_scores) for lesions, _ in videos]),
        "found": len(delays),
        "total_delay": np.sum(delays),
        "delays": delays,
        "delay_seconds": [delay / fps for lesions, fps in videos for delay in lesions.delays],
    }


def _listed(values: np.ndarray) -> list[float | None]:
    return [None] * len(values) if np.isnan(values).all() else values.tolist()
