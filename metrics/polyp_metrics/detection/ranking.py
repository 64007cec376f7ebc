"""Scores that sweep over the score threshold: average precision and FROC."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np

from polyp_metrics.detection.matches import FALSE, HIT, IGNORED, Matches, Predictions, TrueObjects

Columns = TypeVar("Columns", Predictions, TrueObjects)
_RECALLS = np.linspace(0, 1, 101)
_MOST_POINTS = 1000  # Of a resampled curve. AP reads it at 101 recalls, so more points barely change it.
_CELLS_AT_ONCE = 100_000  # Small enough to stay in the processor's cache.


@dataclass(frozen=True, eq=False)
class Ranking:
    """The predictions of several groups by falling score. Equal scores stay in frame order, as in COCO."""

    predicted: Predictions
    order: np.ndarray
    """Each prediction's position when the groups are laid end to end."""
    truth: TrueObjects


def rank(groups: Sequence[Matches]) -> Ranking:
    predicted = _join([group.predicted for group in groups])
    order = np.lexsort((predicted.ranks, -predicted.scores))
    ranked = Predictions(**{name: column[order] for name, column in vars(predicted).items()})
    return Ranking(ranked, order, _join([group.truth for group in groups]))


def average_precision(outcomes: np.ndarray, n_truth: float) -> np.ndarray:
    """COCO's 101-point AP for each column of ranked `outcomes`."""
    if not n_truth:
        return np.full(outcomes.shape[1], np.nan)
    scores = []
    for column in np.ascontiguousarray(outcomes.T):
        made = np.flatnonzero(column[column != IGNORED] == HIT)[None] + 1.0
        scores.append(_area(np.arange(1.0, made.size + 1)[None], made, np.array([n_truth]))[0])
    return np.array(scores)


def resampled_precision(
    outcomes: np.ndarray, blocks: np.ndarray, weights: np.ndarray, n_truth: np.ndarray
) -> np.ndarray:
    """The AP of one column of ranked `outcomes` for each row of `weights`, which says how often each block is drawn.

    One row is the score itself, and is exact. Several are resamples, whose long curves are thinned.
    """
    from scipy.sparse import csr_array  # Slow to import.

    counted = (outcomes != IGNORED) & (weights.max(axis=0) > 0)[blocks]
    hits, blocks = outcomes[counted] == HIT, blocks[counted]
    # Precision and recall both rise along a run of hits, so only its end matters.
    ends = hits & ~np.append(hits[1:], False)
    if len(weights) > 1 and (count := ends.sum()) > _MOST_POINTS:
        # One box moves precision a lot at the head of the curve, so half of the points crowd there.
        kept = [spacing(1, count, _MOST_POINTS // 2).round() for spacing in (np.linspace, np.geomspace)]
        ends &= np.isin(np.cumsum(ends), np.array(kept, int))
    runs, shape = np.cumsum(ends) - ends, (ends.sum() + 1, weights.shape[1])
    found, made = (csr_array((each.astype(np.float32), (runs, blocks)), shape) for each in (hits, np.ones_like(hits)))
    step, scores = max(8, _CELLS_AT_ONCE // shape[0]), []
    for start in range(0, len(weights), step):
        batch = np.ascontiguousarray(weights[start : start + step].T, np.float32)
        hit, every = (np.cumsum((each @ batch).T, axis=1, dtype=float) for each in (found, made))
        scores.append(_area(hit, every, n_truth[start : start + step]))
    return np.concatenate(scores)


def _area(found: np.ndarray, made: np.ndarray, n_truth: np.ndarray) -> np.ndarray:
    """Each row is a curve: how many hits and how many predictions there are up to each of its points."""
    if len(found) > found.shape[1]:  # Many short curves, as in a small study's bootstrap, are quicker all at once.
        best = np.maximum.accumulate((found / np.maximum(made, 1))[:, ::-1], axis=1)[:, ::-1]
        reached = _RECALLS.searchsorted(found / np.maximum(n_truth, 1)[:, None], "right")
        return np.where(n_truth, np.sum(best * np.diff(reached, prepend=0), axis=1) / len(_RECALLS), np.nan)
    best = np.full((len(found), len(_RECALLS)), np.nan)
    precision = np.append(found / np.maximum(made, 1), np.zeros((len(found), 1)), axis=1)
    for row in np.flatnonzero(n_truth):
        best[row] = np.maximum.reduceat(precision[row], (found[row] / n_truth[row]).searchsorted(_RECALLS))
    return np.maximum.accumulate(best[:, ::-1], axis=1).mean(axis=1)


def precision_curve(ranking: Ranking, points: int = 256) -> dict[str, np.ndarray]:
    """Precision, recall and F1 at up to `points` score thresholds, from the highest to the lowest."""
    scores, outcomes = ranking.predicted.scores, ranking.predicted.outcomes[:, 0, 0]
    ends = np.flatnonzero(np.diff(scores, append=-np.inf) != 0)
    hits, false = np.cumsum(outcomes == HIT)[ends], np.cumsum(outcomes == FALSE)[ends]
    truth = ranking.truth.counted[:, 0].sum() or np.nan
    precision = hits / np.where(hits + false, hits + false, np.nan)
    curve = {"threshold": scores[ends], "precision": precision, "recall": hits / truth}
    curve["f"] = 2 * hits / (hits + false + truth)
    # Spread evenly along the curve, since most thresholds of a detector add only false boxes at its end.
    length = np.cumsum(np.nan_to_num(np.abs(np.diff([precision, curve["recall"]], prepend=0))).sum(axis=0))
    kept = np.unique(length.searchsorted(np.linspace(0, length[-1], points))) if len(ends) > points else np.s_[:]
    return {name: values[kept] for name, values in curve.items()}


def froc_curve(
    ranking: Ranking, best_lesion_scores: np.ndarray | None, frames: float, minutes: float
) -> dict[str, np.ndarray]:
    """Sensitivity against false alarms at each distinct score. `frames` and `minutes` are NaN when unknown."""
    scores, outcomes = ranking.predicted.scores, ranking.predicted.outcomes[:, 0, 0]
    ends = np.flatnonzero(np.diff(scores, append=-np.inf) != 0)
    false = np.cumsum(outcomes == FALSE)[ends]
    lesions = np.sort(-best_lesion_scores) if best_lesion_scores is not None else np.zeros(0)
    return {
        "threshold": scores[ends],
        "fp_per_frame": false / (frames or np.nan),
        "fp_per_minute": false / (minutes or np.nan),
        "recall": np.cumsum(outcomes == HIT)[ends] / (ranking.truth.counted[:, 0].sum() or np.nan),
        "lesion_recall": lesions.searchsorted(-scores[ends], "right") / (len(lesions) or np.nan),
    }


def _join(parts: Sequence[Columns]) -> Columns:
    columns: dict[str, Any] = {
        column.name: np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(parts[0])
    }
    return type(parts[0])(**columns)
