"""Detection scores as functions of how often each video or image is drawn, for the bootstrap.

AP is not a function of summed counts. Each unit's row is therefore an indicator of that unit, so that the summed rows
which `resampling` hands to a statistic are the weights of the units.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyp_metrics.detection.matches import FALSE, HIT, Matches
from polyp_metrics.detection.ranking import average_precision, rank
from polyp_metrics.detection.summary import duration
from polyp_metrics.detection.videos import find_lesions
from polyp_metrics.errors import InputError
from polyp_metrics.stats.resampling import Statistic

MOST_BLOCKS = 1_000
"""More units than this are dealt at random into this many blocks, which are as independent as the units."""


@dataclass(frozen=True, eq=False)
class Resampling:
    kind: str
    n_units: int
    rows: list[np.ndarray]
    """For each method, the indicator rows of its blocks."""
    statistics: dict[str, Statistic]


def prepare_resampling(methods: Sequence[Sequence[Matches]], classes: Sequence[str], seed: int) -> Resampling:
    """For one method, or for two on the same frames."""
    by_video = any(group.timeline.video for group in methods[0])
    frames = [None if by_video else _listed_frames(same) for same in zip(*methods, strict=True)]
    sizes = [1 if listed is None else len(listed) for listed in frames]
    n_units = sum(sizes)
    n = min(n_units, MOST_BLOCKS)
    dealt = np.arange(n_units) if n == n_units else np.random.default_rng(seed).permutation(n_units) % n
    blocks = np.split(dealt, np.cumsum(sizes)[:-1])
    members = [
        (group, listed, own + n * method)
        for method, groups in enumerate(methods)
        for group, listed, own in zip(groups, frames, blocks, strict=True)
    ]
    width = n * len(methods)
    rows = [np.eye(n, width, n * method) for method in range(len(methods))]
    return Resampling("video" if by_video else "image", n_units, rows, _statistics(members, width, classes))


def _listed_frames(same_group: Sequence[Matches]) -> np.ndarray:
    """The frames of a set of images. Those that are known only by their count get numbers of their own."""
    timeline = same_group[0].timeline
    if timeline.numbers is not None:
        return np.sort(timeline.numbers)
    if timeline.length is None:
        raise InputError(f"{same_group[0].name}: resampling images needs their number; see --frames")
    seen = np.unique(np.concatenate([side.frames for group in same_group for side in (group.truth, group.predicted)]))
    return np.concatenate([np.arange(len(seen) - timeline.length, 0), seen])


def _statistics(
    members: Sequence[tuple[Matches, np.ndarray | None, np.ndarray]], width: int, classes: Sequence[str]
) -> dict[str, Statistic]:
    def blocks_of(frames: np.ndarray, listed: np.ndarray | None, blocks: np.ndarray) -> np.ndarray:
        return blocks[np.zeros(len(frames), int) if listed is None else listed.searchsorted(frames)]

    ranking = rank([group for group, _, _ in members])
    predicted, truth = ranking.predicted, ranking.truth
    owner = np.concatenate([blocks_of(g.predicted.frames, listed, own) for g, listed, own in members])[ranking.order]
    true_owner = np.concatenate([blocks_of(g.truth.frames, listed, own) for g, listed, own in members])

    def tally(outcomes: np.ndarray, rows: np.ndarray | bool, true_rows: np.ndarray | bool) -> np.ndarray:
        tp, fp = (
            np.bincount(owner[predicted.kept & rows & (outcomes == kind)], minlength=width) for kind in (HIT, FALSE)
        )
        return np.array([tp, fp, np.bincount(true_owner[truth.counted[:, 0] & true_rows], minlength=width)], float)

    tp, fp, n_truth = tally(predicted.outcomes[:, 0, 0], True, True)
    frames, minutes, lesions, found, delay = np.zeros((5, width))
    for group, listed, blocks in members:
        np.add.at(frames, blocks, duration([group])[0] if listed is None else 1)
        minutes[blocks[:1]] += duration([group])[1]
        seen = find_lesions(group)
        lesions[blocks[:1]] += np.nan if seen is None else len(seen.best_scores)
        found[blocks[:1]] += np.nan if seen is None else len(seen.delays)
        delay[blocks[:1]] += np.nan if seen is None else seen.delays.sum()

    def share(numerator: np.ndarray, denominator: np.ndarray) -> Statistic:
        return lambda weights: (weights @ numerator) / (weights @ denominator)

    def precision_over(thresholds: slice) -> Statistic:
        outcomes = np.asfortranarray(predicted.outcomes[:, 0, thresholds])
        return lambda weights: np.array([average_precision(outcomes, w @ n_truth, w[owner]).mean() for w in weights])

    def classification_f1(weights: np.ndarray) -> np.ndarray:
        hits, false, true = np.moveaxis(by_class @ weights.T, 1, 0)
        scores = 2 * hits / (hits + false + true)
        return np.nansum(scores, 0) / np.isfinite(scores).sum(0)

    by_class = np.array(
        [tally(predicted.class_outcomes[:, 0], predicted.labels == c, truth.labels == c) for c in classes]
    )
    return {
        "precision": share(tp, tp + fp),
        "recall": share(tp, n_truth),
        "f1": share(2 * tp, tp + fp + n_truth),
        "ap50": precision_over(slice(1, 2)),
        "ap": precision_over(slice(1, None)),
        **({"classification_f1": classification_f1} if len(classes) > 1 else {}),
        "fp_per_frame": share(fp, frames),
        "fp_per_minute": share(fp, minutes),
        "lesion_recall": share(found, lesions),
        "delay_frames": share(delay, found),
    }
