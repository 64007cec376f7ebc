"""From matches to the scores of a group, or of several together."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from polyp_metrics.detection.classes import class_scores, confusion_matrix
from polyp_metrics.detection.matches import AREAS, FALSE, HIT, Matches
from polyp_metrics.detection.ranking import Ranking, average_precision, froc_curve
from polyp_metrics.detection.videos import count_false_alarm_events, false_alarm_frames, find_lesions
from polyp_metrics.storage.results import defined, ratio

_AP75 = 5


def summarise(groups: Sequence[Matches], ranking: Ranking, classes: Sequence[str]) -> dict[str, Any]:
    predicted, n_truth = ranking.predicted, ranking.truth.counted.sum(0).tolist()
    outcomes = predicted.outcomes[predicted.kept, 0, 0]
    tp, fp = int(np.sum(outcomes == HIT)), int(np.sum(outcomes == FALSE))
    overall, *by_size = (average_precision(predicted.outcomes[:, area, 1:], n) for area, n in enumerate(n_truth))
    by_class = class_scores(ranking, classes)
    frames, minutes = duration(groups)
    return {
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, n_truth[0]),
        "f1": ratio(2 * tp, tp + fp + n_truth[0]),
        "ap50": defined(overall[0]),
        "ap75": defined(overall[_AP75]),
        "ap": defined(overall.mean()),
        **{f"ap_{size}": defined(scores.mean()) for size, scores in zip(list(AREAS)[1:], by_size, strict=True)},
        "classification_f1": _mean(scores["f1"] for scores in by_class.values()),
        "map50": _mean(scores["ap50"] for scores in by_class.values()),
        "map": _mean(scores["ap"] for scores in by_class.values()),
        "fp_per_frame": defined(ratio(fp, frames)),
        "fp_per_minute": defined(ratio(fp, minutes)),
        **_alarms(groups, frames, minutes),
        **_lesions(groups),
        "tp": tp,
        "fp": fp,
        "fn": n_truth[0] - tp,
        "ignored": len(outcomes) - tp - fp,
        "below_threshold": len(predicted.kept) - len(outcomes),
        "frames": None if np.isnan(frames) else int(frames),
        "classes": by_class,
    }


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


def duration(groups: Sequence[Matches]) -> tuple[float, float]:
    """The number of frames and of minutes, each NaN unless it is known for every group."""
    frames = np.array([group.timeline.length for group in groups], float)
    rates = np.array([group.timeline.fps if group.timeline.video else None for group in groups], float)
    return float(frames.sum()), float(np.sum(frames / rates) / 60)


def _alarms(groups: Sequence[Matches], frames: float, minutes: float) -> dict[str, Any]:
    healthy, alarmed = frames, 0
    for group in groups:
        with_polyp = np.unique(group.truth.frames[group.truth.counted[:, 0]])
        healthy -= len(with_polyp)
        alarmed += int(np.sum(~np.isin(false_alarm_frames(group), with_polyp)))
    events = sum(map(count_false_alarm_events, groups)) if all(group.timeline.video for group in groups) else None
    return {
        "alarm_rate": defined(ratio(alarmed, healthy)),
        "false_alarm_events": events,
        "events_per_minute": None if events is None else defined(ratio(events, minutes)),
    }


def _lesions(groups: Sequence[Matches]) -> dict[str, Any]:
    found = [(lesions, group.timeline.fps or np.nan) for group in groups if (lesions := find_lesions(group))]
    total = sum(len(lesions.best_scores) for lesions, _ in found)
    frames = [delay for lesions, _ in found for delay in lesions.delays]
    seconds = [delay / fps for lesions, fps in found for delay in lesions.delays]
    scores = {
        "lesions": total,
        "lesions_found": len(frames),
        "lesion_recall": ratio(len(frames), total),
        "delay_frames": _mean(frames),
        "delay_frames_median": defined(float(np.median(frames))) if frames else None,
        "delay_seconds": _mean(seconds),
        "delay_seconds_median": defined(float(np.median(seconds))) if seconds else None,
    }
    return scores if len(found) == len(groups) else dict.fromkeys(scores)


def _mean(scores: Iterable[float | None]) -> float | None:
    known = [score for score in scores if score is not None]
    return defined(ratio(sum(known), len(known)))


def _listed(values: np.ndarray) -> list[float | None]:
    return [None] * len(values) if np.isnan(values).all() else values.tolist()
