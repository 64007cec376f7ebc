"""The scores of one image. A result holds their means over images.

The overlap and false-alarm scores need only a `Confusion`. The optional scores need a `SegmentedImage`, which adds the
masks. The structure and video scores need a `SoftMap`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from polyp_metrics.segmentation.boundaries import boundary_iou, hd95, surface_dice
from polyp_metrics.segmentation.calibration import brier_score, calibration_error
from polyp_metrics.segmentation.distances import weighted_f
from polyp_metrics.segmentation.lesions import SMALLEST_LESION, lesion_recall
from polyp_metrics.segmentation.overlap import Confusion, binarise, confusion
from polyp_metrics.segmentation.soft_maps import SoftMap
from polyp_metrics.segmentation.structure import s_measure
from polyp_metrics.stats.scores import Score
from polyp_metrics.storage.results import ratio


@dataclass(frozen=True, eq=False)
class SegmentedImage(Confusion):
    """What a score is computed from: the pixel counts, the two bool masks that they come from, and the map."""

    truth: np.ndarray
    predicted: np.ndarray
    levels: np.ndarray
    void: np.ndarray | None = None
    """Pixels that are in no count, and in neither mask."""


def segmented_image(
    truth: np.ndarray, prediction: np.ndarray, threshold: float, void: np.ndarray | None = None
) -> SegmentedImage:
    """Compare a map (uint8 from 0 to 255, or float from 0 to 1) with a bool mask of the same shape."""
    predicted = binarise(prediction, threshold)
    if void is not None:
        predicted &= ~void
    pixels, left_out = confusion(truth, predicted), 0 if void is None else int(np.count_nonzero(void))
    return SegmentedImage(pixels.tp, pixels.fp, pixels.fn, pixels.tn - left_out, truth, predicted, prediction, void)


@dataclass(frozen=True)
class Overlap:
    """A score that is a fraction of `tp`, `fp` and `fn`. Each protocol has its own way to count those."""

    fraction: Callable[[Any, Any, Any], tuple[Any, Any]]
    """The numerator and the denominator, for numbers or arrays."""

    def __call__(self, pixels: Confusion) -> float | None:
        """The score at one threshold. None when the truth is empty, whatever the prediction."""
        numerator, denominator = self.fraction(pixels.tp, pixels.fp, pixels.fn)
        return numerator / max(denominator, 1) if pixels.has_polyp else None

    def curve(self, soft: SoftMap) -> np.ndarray:
        """The score at each of the 256 thresholds."""
        numerator, denominator = self.fraction(soft.tp, soft.fp, soft.truth.area - soft.tp)
        return numerator / np.maximum(denominator, 1)


def _fpr(pixels: Confusion) -> float | None:
    """None when the polyp fills the frame."""
    return ratio(pixels.fp, pixels.fp + pixels.tn)


def _fpr_if_healthy(pixels: Confusion) -> float | None:
    return None if pixels.has_polyp else _fpr(pixels)


def _alarm_if_healthy(pixels: Confusion) -> float | None:
    return None if pixels.has_polyp else float(pixels.fp > 0)


def _of_pixels(score: Callable[[np.ndarray, np.ndarray], float], image: SegmentedImage) -> float | None:
    counted = np.s_[:] if image.void is None else ~image.void
    return score(truth, image.levels[counted]) if (truth := image.truth[counted]).size else None


def _mae(soft: SoftMap) -> float:
    return (soft.false_mass + soft.truth.area - soft.true_mass) / max(soft.pixels, 1)


CURVES = {
    "precision": Overlap(lambda tp, fp, fn: (tp, tp + fp)),
    "recall": Overlap(lambda tp, fp, fn: (tp, tp + fn)),
    "f": Overlap(lambda tp, fp, fn: (1.3 * tp, 1.3 * tp + fp + 0.3 * fn)),  # Beta squared is 0.3 in this literature.
}

DICE = Score("dice", Overlap(lambda tp, fp, fn: (2 * tp, 2 * tp + fp + fn)), label="Dice")
IOU = Score("iou", Overlap(lambda tp, fp, fn: (tp, tp + fp + fn)), label="IoU")
PRECISION = Score("precision", CURVES["precision"], label="Precision")
RECALL = Score("recall", CURVES["recall"], label="Recall")
OVERLAP_SCORES = (DICE, IOU, PRECISION, RECALL)

STRUCTURE_SCORES = (
    Score("weighted_f", weighted_f, label="Weighted F"),
    Score("s_measure", lambda soft: s_measure(soft.quadrants), label="S"),
    Score("e_measure_mean", lambda soft: float(soft.e_measures.mean()), label="Mean E"),
    Score("e_measure_max", lambda soft: soft.e_measures, label="Max E"),  # Its peak is taken after the mean.
    Score("mae", _mae, label="MAE", higher_is_better=False),
)
# The other columns of SUN-SEG's leaderboard.
VIDEO_SCORES = (
    Score("f_measure_mean", lambda soft: float(CURVES["f"].curve(soft).mean()), label="Mean F"),
    Score("f_measure_max", CURVES["f"].curve, label="Max F"),
    Score("sensitivity", lambda soft: float(CURVES["recall"].curve(soft).mean()), label="Sensitivity"),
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
F2 = Score("f2", Overlap(lambda tp, fp, fn: (5 * tp, 5 * tp + fp + 4 * fn)), label="F2")
BOUNDARY_IOU = Score("boundary_iou", lambda image: boundary_iou(image.truth, image.predicted), label="Boundary IoU")
ECE = Score("ece", partial(_of_pixels, calibration_error), label="ECE", higher_is_better=False)
BRIER = Score("brier", partial(_of_pixels, brier_score), label="Brier", higher_is_better=False)
LESION_RECALL = "lesion_recall"


@cache
def scores_on_request(tolerance: float = 2, lesion_iou: float = 0.5) -> dict[str, Score]:
    """The scores that `Protocol.also` can name, in the order of their columns."""
    nsd = Score("nsd", lambda image: surface_dice(image.truth, image.predicted, tolerance), label="NSD")
    lesions = Score(
        LESION_RECALL,
        lambda image: lesion_recall(image.truth, image.predicted, lesion_iou),
        label="Lesion recall",
        undefined_note=f"whose regions all have under {SMALLEST_LESION} pixels",
    )
    return {score.name: score for score in (F2, nsd, BOUNDARY_IOU, lesions, ECE, BRIER)}
