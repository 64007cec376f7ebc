"""Two methods on the images that both have."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from polyp_metrics.segmentation.classes import as_one_class
from polyp_metrics.segmentation.image import ImageScores
from polyp_metrics.segmentation.means import best_ratio, is_counted, score_rows
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.summary import Bootstrap, by_group
from polyp_metrics.stats import resampling
from polyp_metrics.stats.scores import Score
from polyp_metrics.stats.summaries import compare_score, comparison_entry


def compare_methods(
    first: Sequence[ImageScores], second: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap
) -> dict[str, Any]:
    """First minus second for each score, on the images that both have: overall, and for each group."""
    chosen = protocol.scores

    def compare(score: Score, images: Sequence[ImageScores]) -> dict[str, Any]:
        one, other, statistic, labels = paired_rows(score, images, second, protocol, bootstrap)
        return comparison_entry(
            compare_score(score, one, other, statistic, clusters=labels, seed=bootstrap.seed), len(one)
        )

    names = {image.name for image in second}
    shared = [image for image in first if image.name in names]
    groups = {name: {each.name: compare(each, group) for each in chosen} for name, group in by_group(shared).items()}
    return {"summary": {each.name: compare(each, shared) for each in chosen}, "groups": groups}


def paired_rows(
    score: Score, first: Sequence[ImageScores], second: Sequence[ImageScores], protocol: Protocol, bootstrap: Bootstrap
) -> tuple[np.ndarray, np.ndarray, resampling.Statistic, list[str] | None]:
    """Each method's rows for the images on which both have this score, their statistic, and their clusters."""
    first, second = _shared(first, second)
    in_both = np.logical_and(is_counted(score, first, protocol), is_counted(score, second, protocol))
    first, second = list(compress(first, in_both)), list(compress(second, in_both))
    return score_rows(score, first, protocol), score_rows(score, second, protocol), best_ratio, bootstrap.labels(first)


def paired_class_rows(
    score: Score,
    names: Sequence[str],
    first: Sequence[ImageScores],
    second: Sequence[ImageScores],
    protocol: Protocol,
    bootstrap: Bootstrap,
) -> tuple[np.ndarray, np.ndarray, resampling.Statistic, list[str] | None]:
    """As `paired_rows`, for the mean of these classes. A frame counts for a method that wrongly marks a class in it."""
    sides = _shared(first, second)
    rows = np.zeros((2, len(sides[0]), len(names), 2))
    for side, k in np.ndindex(2, len(names)):
        own = [as_one_class(image, names[k], protocol.empty) for image in sides[side]]
        counted = is_counted(score, own, protocol)
        rows[side, np.flatnonzero(counted), k] = score_rows(score, list(compress(own, counted)), protocol)

    def mean_of_classes(sums: np.ndarray) -> np.ndarray:
        each = sums[..., 0] / sums[..., 1]
        return np.nansum(each, axis=1) / np.isfinite(each).sum(axis=1)

    used = rows[..., 1].sum(axis=(0, 2)) > 0
    return rows[0, used], rows[1, used], mean_of_classes, bootstrap.labels(list(compress(sides[0], used)))


def _shared(first: Sequence[ImageScores], second: Sequence[ImageScores]) -> tuple[list[ImageScores], list[ImageScores]]:
    others = {image.name: image for image in second}
    ours = [image for image in first if image.name in others]
    return ours, [others[image.name] for image in ours]
