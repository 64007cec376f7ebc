"""Detection scores as functions of how often each video or image is drawn, for the bootstrap.

AP is not a function of summed counts. So the videos or images are put into blocks, and the row of a block is 1 at its
own position and 0 elsewhere. The sum of the drawn rows then says how often each block was drawn: its weight.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from polyp_metrics.detection.matches import FALSE, HIT, Matches
from polyp_metrics.detection.ranking import rank, resampled_precision
from polyp_metrics.detection.scores import CLASS_F1, RESAMPLED_SCORES
from polyp_metrics.detection.videos import duration, find_lesions
from polyp_metrics.errors import InputError
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import Resampler

MOST_BLOCKS = 1_000
"""More videos or images than this are put at random into this many blocks, which are just as independent."""


@dataclass(frozen=True, eq=False)
class _Resamples:
    """Like `summary.Totals`, with a value for each resample. A count is summed only when a score asks for it."""

    by_block: Mapping[str, np.ndarray]
    by_class_and_block: Mapping[str, np.ndarray]
    outcomes: np.ndarray
    """The ranked predictions' outcomes at COCO's thresholds."""
    blocks: np.ndarray
    """The block of each ranked prediction."""
    weights: np.ndarray

    def __getattr__(self, count: str) -> Any:
        return self.by_block[count] @ self.weights.T

    def average_precision(self, thresholds: slice) -> np.ndarray:
        columns, truth = self.outcomes.T[thresholds], self.weights @ self.by_block["truth"]
        return np.mean([resampled_precision(column, self.blocks, self.weights, truth) for column in columns], axis=0)

    def by_class(self, score: Score) -> np.ndarray:
        """Precision, recall or F1, with a row for each class."""
        return score.compute(replace(self, by_block=self.by_class_and_block))

    def mean_over_classes(self, score: Score) -> Any:
        values = self.by_class(score)
        return np.nansum(values, 0) / np.isfinite(values).sum(0)


def resampler(methods: Sequence[Sequence[Matches]], classes: Sequence[str], seed: int) -> Resampler:
    """For one method, or for two on the same frames."""
    by_video = any(group.timeline.video for group in methods[0])
    frames = [None if by_video else _listed_frames(same) for same in zip(*methods, strict=True)]
    sizes = [1 if listed is None else len(listed) for listed in frames]
    total = sum(sizes)
    n = min(total, MOST_BLOCKS)
    assigned = np.arange(total) if n == total else np.random.default_rng(seed).permutation(total) % n
    blocks = np.split(assigned, np.cumsum(sizes)[:-1])
    members = [
        (group, listed, own + n * method)
        for method, groups in enumerate(methods)
        for group, listed, own in zip(groups, frames, blocks, strict=True)
    ]
    width = n * len(methods)
    rows = [np.eye(n, width, n * method) for method in range(len(methods))]
    scores = [score for score in RESAMPLED_SCORES if score is not CLASS_F1 or len(classes) > 1]
    return Resampler("video" if by_video else "image", total, rows, _count(members, width, classes), scores, seed)


def _listed_frames(same_group: Sequence[Matches]) -> np.ndarray:
    """The frames of a set of images. Those that are known only by their count get numbers of their own."""
    timeline = same_group[0].timeline
    if timeline.numbers is not None:
        return np.sort(timeline.numbers)
    if timeline.length is None:
        raise InputError(f"{same_group[0].name}: resampling images needs their number; see --frames")
    seen = np.unique(np.concatenate([side.frames for group in same_group for side in (group.truth, group.predicted)]))
    return np.concatenate([np.arange(len(seen) - timeline.length, 0), seen])


def _count(
    members: Sequence[tuple[Matches, np.ndarray | None, np.ndarray]], width: int, classes: Sequence[str]
) -> Callable[[np.ndarray], _Resamples]:
    """Count each block once. A member is a group, its images (None for a video), and their blocks."""

    def blocks_of(frames: np.ndarray, listed: np.ndarray | None, blocks: np.ndarray) -> np.ndarray:
        return blocks[np.zeros(len(frames), int) if listed is None else listed.searchsorted(frames)]

    ranking = rank([group for group, _, _ in members])
    predicted, truth = ranking.predicted, ranking.truth
    owner = np.concatenate([blocks_of(g.predicted.frames, listed, own) for g, listed, own in members])[ranking.order]
    true_owner = np.concatenate([blocks_of(g.truth.frames, listed, own) for g, listed, own in members])

    def count_boxes(outcomes: np.ndarray, rows: np.ndarray | bool, true_rows: np.ndarray | bool) -> dict[str, Any]:
        boxes = {
            "tp": owner[predicted.kept & rows & (outcomes == HIT)],
            "fp": owner[predicted.kept & rows & (outcomes == FALSE)],
            "truth": true_owner[truth.counted[:, 0] & true_rows],
        }
        return {name: np.bincount(blocks, minlength=width).astype(float) for name, blocks in boxes.items()}

    counts = count_boxes(predicted.outcomes[:, 0, 0], True, True)
    each = [count_boxes(predicted.class_outcomes[:, 0], predicted.labels == c, truth.labels == c) for c in classes]
    by_class = {name: np.array([of_class[name] for of_class in each]) for name in counts}
    counts |= {name: np.zeros(width) for name in ("frames", "minutes", "lesions", "found", "total_delay")}
    for group, listed, blocks in members:
        (frames, minutes), lesions, first = duration([group]), find_lesions(group), blocks[:1]
        np.add.at(counts["frames"], blocks, frames if listed is None else 1)
        counts["minutes"][first] += minutes
        counts["lesions"][first] += len(lesions.best_scores) if lesions else np.nan
        counts["found"][first] += len(lesions.delays) if lesions else np.nan
        counts["total_delay"][first] += lesions.delays.sum() if lesions else np.nan
    return partial(_Resamples, counts, by_class, np.asfortranarray(predicted.outcomes[:, 0, 1:]), owner)
