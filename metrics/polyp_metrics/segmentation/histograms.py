"""A map as a table of its distinct values. Every score but weighted F and HD95 needs only their counts."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from polyp_metrics.segmentation.structure import e_measure_curve

Window = tuple[slice, slice]

_EXACT_IN_FLOAT32 = 2**24
# A float32 k/255 lies slightly below k/255 for some k. It must still pass threshold k, as the byte k does.
_ROUNDING = 1e-4


@dataclass(frozen=True, eq=False)
class SoftMap:
    """A map against a truth that is not empty. The map is `values[codes]`, and `values` rises with the code."""

    truth: np.ndarray
    codes: np.ndarray
    values: np.ndarray
    quadrants: np.ndarray
    """Counts of shape (4, 2, values): the quadrants about the polyp's centroid; background, then polyp."""
    area: int
    true_mass: float
    """The sum of the map inside the polyp. `false_mass` is the sum outside."""
    false_mass: float
    tp: np.ndarray
    """A count for each of the 256 thresholds, like `fp`."""
    fp: np.ndarray

    @cached_property  # Two scores read it.
    def e_measures(self) -> np.ndarray:
        return e_measure_curve(self.tp, self.fp, self.area, self.truth.size)


def soft_map(truth: np.ndarray, prediction: np.ndarray, min_max: bool) -> SoftMap:
    """Count the values of a uint8 or float map. Min-max leaves a constant map as it is."""
    if prediction.dtype == np.uint8:
        codes, levels, white = prediction, np.arange(256.0), 255.0
    else:
        levels, codes = np.unique(prediction, return_inverse=True)
        codes, levels, white = codes.reshape(prediction.shape), levels.astype(np.float64), 1.0
    if min_max and (low := float(prediction.min())) < (high := float(prediction.max())):
        values = ((levels - low) / (high - low)).clip(0, 1)
    else:
        values = levels / white
    quadrants = _quadrant_histograms(truth, codes, len(values))
    background, polyp = quadrants.sum(axis=0)
    true_mass, false_mass = float(polyp @ values), float(background @ values)
    tp, fp = _counts_above_thresholds(values, polyp), _counts_above_thresholds(values, background)
    return SoftMap(truth, codes, values, quadrants, int(polyp.sum()), true_mass, false_mass, tp, fp)


def look_up(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`values[codes]` for a 2-D array of codes. OpenCV does it several times faster for bytes."""
    return cv2.LUT(codes, values) if codes.dtype == np.uint8 else values[codes]


def bounding_window(mask: np.ndarray, margin: int = 0) -> Window:
    """The box around a mask that is not empty, grown by `margin` and clipped to the frame."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    rows = slice(max(y - margin, 0), min(y + height + margin, mask.shape[0]))
    return rows, slice(max(x - margin, 0), min(x + width + margin, mask.shape[1]))


def _quadrant_histograms(truth: np.ndarray, codes: np.ndarray, length: int) -> np.ndarray:
    rows, columns = bounding_window(truth)
    polyp, polyp_codes = truth[rows, columns], codes[rows, columns]
    row, column = _split(polyp, 1, rows.start), _split(polyp, 0, columns.start)
    counts = np.zeros((4, 2, length), np.int64)
    inner = _quadrants(row - rows.start, column - columns.start)
    for quadrant, (window, part) in enumerate(zip(_quadrants(row, column), inner, strict=True)):
        counts[quadrant, 1] = _histogram(polyp_codes[part][polyp[part]], length)
        counts[quadrant, 0] = _histogram(codes[window], length) - counts[quadrant, 1]
    return counts


def _counts_above_thresholds(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How many pixels are at or above each of the 256 thresholds k/255."""
    last_passed = (values * 255 + _ROUNDING).astype(np.intp)
    return np.bincount(last_passed, counts, 256)[::-1].cumsum()[::-1]


def _split(polyp: np.ndarray, axis: int, start: int) -> int:
    """One past the centroid's pixel. A half rounds up, as in the S-measure's MATLAB original."""
    areas = np.count_nonzero(polyp, axis=axis)
    moment, area = int(areas @ np.arange(len(areas))), int(areas.sum())
    return start + (2 * moment + area) // (2 * area) + 1


def _quadrants(row: int, column: int) -> list[Window]:
    return [np.s_[:row, :column], np.s_[:row, column:], np.s_[row:, :column], np.s_[row:, column:]]


def _histogram(codes: np.ndarray, length: int) -> np.ndarray:
    if codes.dtype == np.uint8 and 0 < codes.size <= _EXACT_IN_FLOAT32:
        # Most of a map is 0, and a run of one value is a histogram's slowest input. Count only the box of the rest.
        rows = np.atleast_2d(codes)
        x, y, width, height = cv2.boundingRect(rows)
        busy = rows[y : y + max(height, 1), x : x + max(width, 1)]
        counts = cv2.calcHist([busy], [0], None, [256], [0, 256]).ravel().astype(np.int64)
        counts[0] += codes.size - busy.size
        return counts
    return np.bincount(codes.ravel(), minlength=length)
