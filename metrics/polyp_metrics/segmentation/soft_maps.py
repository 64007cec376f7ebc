"""A map's counts at 256 thresholds, and its moments. Of the scores of a map, only weighted F needs more than these."""

from dataclasses import dataclass

import cv2
import numpy as np

from polyp_metrics.segmentation.geometry import Window, bounding_window
from polyp_metrics.segmentation.structure import Moments, e_measure_curve
from polyp_metrics.segmentation.truth import Truth

_EXACT_IN_FLOAT32 = 2**24
ROUNDING = 1e-4
"""In grey levels. A float32 k/255 lies slightly below k/255 for some k. It must still pass threshold k."""


@dataclass(frozen=True, eq=False)
class SoftMap:
    """A map against its truth. The map is `levels / white`, and `levels` is uint8 or float64."""

    truth: Truth
    levels: np.ndarray
    white: float
    pixels: int
    """How many are not void."""
    quadrants: list[list[Moments]]
    """For each quadrant about the polyp's centroid: its background, and its polyp."""
    true_mass: float
    """The sum of the map inside the polyp. `false_mass` is the sum outside."""
    false_mass: float
    tp: np.ndarray
    """A value for each of the 256 thresholds, like `fp` and `e_measures`."""
    fp: np.ndarray
    e_measures: np.ndarray


def soft_map(truth: Truth, prediction: np.ndarray, min_max: bool) -> SoftMap:
    """Measure a uint8 or float map. Min-max leaves a constant map as it is."""
    are_bytes = prediction.dtype == np.uint8
    levels, white = (prediction, 255.0) if are_bytes else (prediction.astype(np.float64), 1.0)
    counted = levels if truth.void is None else levels[~truth.void]
    if min_max and counted.size and (low := counted.min()) < (high := counted.max()):
        levels, white = levels - low if low else levels, float(high - low)
    if truth.void is not None:
        levels = levels * ~truth.void
    moments, last_passed = (_measure_bytes if are_bytes else _measure_floats)(truth, levels, white)
    false_mass, true_mass = (moments[..., 0] * moments[..., 1]).sum(axis=0).tolist()
    fp, tp = last_passed[:, ::-1].cumsum(axis=1)[:, ::-1]
    quadrants = [[Moments(*part) for part in quadrant] for quadrant in moments.tolist()]
    e_measures = e_measure_curve(tp, fp, truth.area, counted.size)
    return SoftMap(truth, levels, white, counted.size, quadrants, true_mass, false_mass, tp, fp, e_measures)


def _measure_bytes(truth: Truth, levels: np.ndarray, white: float) -> tuple[np.ndarray, np.ndarray]:
    """Moments of shape (4, 2, 3), and how many pixels of background and of polyp last pass each threshold."""
    counts, (rows, columns), (row, column) = np.zeros((4, 2, 256)), truth.box, truth.centre
    polyp, in_box = truth.mask[truth.box], levels[truth.box]
    inner = _quadrants(row - rows.start, column - columns.start)
    for quadrant, (whole, part) in enumerate(zip(_quadrants(row, column), inner, strict=True)):
        # Most of a map is 0, and a run of one value is a histogram's slowest input. Count only the box of the rest.
        if (region := levels[whole]).size:
            busy = region[bounding_window(region)]
            counts[quadrant] = _histogram(busy), _histogram(in_box[part], polyp[part])
            counts[quadrant, 0, 0] += region.size - busy.size - (0 if truth.void is None else truth.void[whole].sum())
    counts[:, 0] -= counts[:, 1]
    values, sizes = np.minimum(np.arange(256) / white, 1), counts.sum(axis=2)
    means = (counts / np.maximum(sizes, 1)[..., None]) @ values
    scatters = (counts * (values - means[..., None]) ** 2).sum(axis=2)
    last_passed = np.array([np.bincount(_last_passed(values), side, 256) for side in counts.sum(axis=0)])
    return np.stack([sizes, means, scatters], axis=2), last_passed


def _measure_floats(truth: Truth, levels: np.ndarray, white: float) -> tuple[np.ndarray, np.ndarray]:
    moments, last_passed = np.zeros((4, 2, 3)), np.zeros((2, 256))
    background = ~truth.mask if truth.void is None else ~(truth.mask | truth.void)
    for quadrant, window in enumerate(_quadrants(*truth.centre)):
        for side, where in enumerate((background[window], truth.mask[window])):
            if (values := levels[window][where] / white).size:
                last_passed[side] += np.bincount(_last_passed(values), minlength=256)
                deviations = values - values[0]  # So that a constant region has a scatter of exactly 0.
                deviations -= (shift := deviations.mean())
                moments[quadrant, side] = values.size, values[0] + shift, np.einsum("i,i", deviations, deviations)
    return moments, last_passed


def _last_passed(values: np.ndarray) -> np.ndarray:
    """The highest k for which each value is at or above the threshold k/255."""
    return (values * 255 + ROUNDING).astype(np.intp)


def _quadrants(row: int, column: int) -> list[Window]:
    return [np.s_[:row, :column], np.s_[:row, column:], np.s_[row:, :column], np.s_[row:, column:]]


def _histogram(levels: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    if 0 < levels.size <= _EXACT_IN_FLOAT32:
        return cv2.calcHist([levels], [0], None if where is None else where.view(np.uint8), [256], [0, 256]).ravel()
    return np.bincount(levels.ravel() if where is None else levels[where], minlength=256)
