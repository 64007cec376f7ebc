"""Pixel counts at one threshold, and the scores that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from polyp_metrics.storage.results import ratio

Count = TypeVar("Count", float, np.ndarray)


@dataclass(frozen=True)
class Confusion:
    """True and false positive, and false and true negative, pixels."""

    tp: int
    fp: int
    fn: int
    tn: int

    @property
    def has_polyp(self) -> bool:
        return self.tp + self.fn > 0

    @cached_property  # A report pairs each frame's Dice many times.
    def dice(self) -> float | None:
        """None when the truth is empty, whatever the prediction."""
        return ratio(*overlap_fractions(self.tp, self.fp, self.fn)["dice"]) if self.has_polyp else None

    @property
    def iou(self) -> float | None:
        """None when the truth is empty, whatever the prediction."""
        return ratio(*overlap_fractions(self.tp, self.fp, self.fn)["iou"]) if self.has_polyp else None

    @property
    def fpr(self) -> float | None:
        """None when the polyp fills the frame."""
        return ratio(self.fp, self.fp + self.tn)


def overlap_fractions(tp: Count, fp: Count, fn: Count) -> dict[str, tuple[Count, Count]]:
    """The numerator and denominator of each overlap score."""
    return {
        "dice": (2 * tp, 2 * tp + fp + fn),
        "iou": (tp, tp + fp + fn),
        "precision": (tp, tp + fp),
        "recall": (tp, tp + fn),
    }


def binarise(prediction: np.ndarray, threshold: float) -> np.ndarray:
    """Where a map (uint8 from 0 to 255, or float from 0 to 1) is at or above the threshold."""
    if prediction.dtype == np.uint8:
        return prediction >= np.uint8(np.searchsorted(np.arange(256) / 255, threshold))
    return prediction >= threshold


def confusion(truth: np.ndarray, predicted: np.ndarray) -> Confusion:
    """Count the pixels of two bool masks."""
    tp = int(np.count_nonzero(truth & predicted))
    fp, fn = int(np.count_nonzero(predicted)) - tp, int(np.count_nonzero(truth)) - tp
    return Confusion(tp, fp, fn, truth.size - tp - fp - fn)
