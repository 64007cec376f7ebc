"""How each protocol averages over images. A mean is a function of summed rows, so that it can be resampled."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from polyp_metrics.segmentation.image import ImageScores
from polyp_metrics.segmentation.protocols import Protocol
from polyp_metrics.segmentation.scores import CURVES, DICE, FPR, FPR_HEALTHY, LESION_RECALL, PRECISION, RECALL, Overlap
from polyp_metrics.stats.scores import Score

_READ_AT_BEST_DICE = (PRECISION, RECALL)  # Their own peaks say nothing, since recall is 1 at threshold 0.


def is_counted(score: Score, images: Sequence[ImageScores], protocol: Protocol) -> list[bool]:
    if protocol.name == "pooled" and isinstance(score.compute, Overlap):
        return [any(image.pixels.has_polyp for image in images)] * len(images)
    return [score.name in image.scores for image in images]


def score_rows(score: Score, images: Sequence[ImageScores], protocol: Protocol) -> np.ndarray:
    """For each counted image, a numerator (one for each threshold, if the score is a peak) and then a denominator."""
    if not images:
        return np.zeros((0, 2))
    overlap = score.compute if isinstance(score.compute, Overlap) else None
    if protocol.name == "pooled" and (overlap or score in (FPR, FPR_HEALTHY)):
        tp, fp, fn, tn = np.array([[i.pixels.tp, i.pixels.fp, i.pixels.fn, i.pixels.tn] for i in images], float).T
        return np.stack(overlap.fraction(tp, fp, fn) if overlap else (fp, fp + tn), axis=1)
    numerators = np.array([image.scores[score.name] for image in images]).reshape(len(images), -1)
    if protocol.best_threshold and score in _READ_AT_BEST_DICE:
        numerators = numerators[:, [best_threshold(score, images, protocol)]]
    counts_lesions = score.name == LESION_RECALL and LESION_RECALL in protocol.also
    weights = np.array([image.lesions for image in images]) if counts_lesions else _weights(images, protocol)
    return np.column_stack([numerators * weights[:, None], weights])


def best_ratio(sums: np.ndarray) -> np.ndarray:
    """The statistic that goes with `score_rows`."""
    with np.errstate(invalid="ignore"):
        return sums[:, :-1].max(axis=1) / sums[:, -1]


def best_threshold(score: Score, images: Sequence[ImageScores], protocol: Protocol) -> int:
    """Where a score that is a curve is read."""
    key = DICE.name if score in _READ_AT_BEST_DICE else score.name
    counted = [image for image in images if key in image.scores]
    return int(np.argmax(_weights(counted, protocol) @ np.array([image.scores[key] for image in counted])))


def mean_curves(images: Sequence[ImageScores], protocol: Protocol) -> dict[str, np.ndarray]:
    """Precision, recall and F at the 256 thresholds, over the images with a polyp. Empty if there are none."""
    counted = [image for image in images if image.curves is not None]
    if not counted:
        return {}
    means = np.average(np.array([image.curves for image in counted]), axis=0, weights=_weights(counted, protocol))
    return dict(zip(CURVES, means, strict=True))


def _weights(images: Sequence[ImageScores], protocol: Protocol) -> np.ndarray:
    """Each image weighs the same, or else each clip."""
    if not protocol.by_clip:
        return np.ones(len(images))
    lengths = Counter((image.group, image.clip) for image in images)
    return np.array([1 / lengths[image.group, image.clip] for image in images])
