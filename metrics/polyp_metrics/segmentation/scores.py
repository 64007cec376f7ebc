"""The scores of one image. A result holds their means over images.

The overlap and false-alarm scores need only a `Confusion`. HD95 needs a `SegmentedImage`, which adds the masks.
The structure scores need a `SoftMap`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyp_metrics.segmentation.distances import hd95, weighted_f
from polyp_metrics.segmentation.histograms import SoftMap
from polyp_metrics.segmentation.overlap import Confusion, binarise, confusion
from polyp_metrics.segmentation.structure import s_measure
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.results import ratio


@dataclass(frozen=True, eq=False)
class SegmentedImage(Confusion):
    """What a score is computed from: the pixel counts, and the two bool masks that they come from."""

    truth: np.ndarray
    predicted: np.ndarray


def segmented_image(truth: np.ndarray, prediction: np.ndarray, threshold: float) -> SegmentedImage:
    """Compare a map (uint8 from 0 to 255, or float from 0 to 1) with a bool mask of the same shape."""
    predicted = binarise(prediction, threshold)
    return SegmentedImage(**vars(confusion(truth, predicted)), truth=truth, predicted=predicted)


@dataclass(frozen=True)
class Overlap:
    """A score that is a fraction of `tp`, `fp` and `fn`. Each protocol has its own way to count those."""

    fraction: Callable[[Any, Any, Any], tuple[Any, Any]]
    """The numerator and the denominator, for numbers or arrays."""

    def __call__(self, pixels: Confusion) -> float | None:
        """The score at one threshold. None when the truth is empty, whatever the prediction."""
        numerator, denominator = self.fraction(pixels.tp, pixels.fp, pixels.fn)
        return numerator / max(denominator, 1) if pixels.has_polyp else None


def _fpr(pixels: Confusion) -> float | None:
    """None when the polyp fills the frame."""
    return ratio(pixels.fp, pixels.fp + pixels.tn)


def _fpr_if_healthy(pixels: Confusion) -> float | None:
    return None if pixels.has_polyp else _fpr(pixels)


def _alarm_if_healthy(pixels: Confusion) -> float | None:
    return None if pixels.has_polyp else float(pixels.fp > 0)


def _mae(soft: SoftMap) -> float:
    return (soft.false_mass + soft.area - soft.true_mass) / soft.truth.size


DICE = Score("dice", Overlap(lambda tp, fp, fn: (2 * tp, 2 * tp + fp + fn)), label="Dice")
IOU = Score("iou", Overlap(lambda tp, fp, fn: (tp, tp + fp + fn)), label="IoU")
PRECISION = Score("precision", Overlap(lambda tp, fp, fn: (tp, tp + fp)), label="Precision")
RECALL = Score("recall", Overlap(lambda tp, fp, fn: (tp, tp + fn)), label="Recall")
OVERLAP_SCORES = (DICE, IOU, PRECISION, RECALL)

STRUCTURE_SCORES = (
    Score("weighted_f", weighted_f, label="Weighted F"),
    Score("s_measure", lambda soft: s_measure(soft.values, soft.quadrants), label="S"),
    Score("e_measure_mean", lambda soft: float(soft.e_measures.mean()), label="Mean E"),
    Score("e_measure_max", lambda soft: soft.e_measures, label="Max E"),  # Its peak is taken after the mean.
    Score("mae", _mae, label="MAE", higher_is_better=False),
)

FPR = Score("fpr", _fpr, label="FPR", higher_is_better=False)
FPR_HEALTHY = Score("fpr_healthy", _fpr_if_healthy, label="FPR (healthy)", higher_is_better=False)
ALARM_RATE = Score("alarm_rate", _alarm_if_healthy, label="Alarm rate", higher_is_better=False, binary=True)
FALSE_ALARM_SCORES = (FPR, FPR_HEALTHY, ALARM_RATE)

HD95 = Score(
    "hd95",
    lambda image: hd95(image.truth, image.predicted),
    label="HD95",
    range=(0, math.inf),
    higher_is_better=False,
    undefined_note="whose prediction is empty",
)
