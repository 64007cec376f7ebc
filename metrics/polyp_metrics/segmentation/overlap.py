"""Pixel counts at one threshold."""

from dataclasses import dataclass

import numpy as np

_FRACTIONS = np.arange(256) / 255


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


def binarise(prediction: np.ndarray, threshold: float) -> np.ndarray:
    """Where a map (uint8 from 0 to 255, or float from 0 to 1) is at or above the threshold."""
    if prediction.dtype == np.uint8:
        return prediction >= np.uint8(_FRACTIONS.searchsorted(threshold))
    return prediction >= threshold


def confusion(truth: np.ndarray, predicted: np.ndarray) -> Confusion:
    """Count the pixels of two bool masks."""
    tp = int(np.count_nonzero(truth & predicted))
    fp, fn = int(np.count_nonzero(predicted)) - tp, int(np.count_nonzero(truth)) - tp
    return Confusion(tp, fp, fn, truth.size - tp - fp - fn)
