"""Whether a map's values can be read as probabilities. A map is uint8 from 0 to 255, or float from 0 to 1."""

import numpy as np

from polyp_metrics.segmentation.soft_maps import ROUNDING

BINS = 15


def calibration_error(truth: np.ndarray, prediction: np.ndarray) -> float:
    """ECE of the polyp's probability, over equal bins. A value on the edge of two bins is in the lower one."""
    probabilities = _probabilities(prediction)
    bins = ((probabilities - ROUNDING / 255) * BINS).astype(np.intp)
    return float(np.abs(np.bincount(bins, probabilities - truth.ravel())).sum() / truth.size)


def brier_score(truth: np.ndarray, prediction: np.ndarray) -> float:
    return float(np.square(_probabilities(prediction) - truth.ravel()).mean())


def _probabilities(prediction: np.ndarray) -> np.ndarray:
    return np.divide(prediction.ravel(), 255 if prediction.dtype == np.uint8 else 1, dtype=np.float64)
