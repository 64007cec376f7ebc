"""The scores that depend on distance from the polyp: weighted F (Margolin et al. 2014) and HD95."""

from itertools import product

import cv2
import numpy as np

from polyp_metrics.segmentation.histograms import SoftMap, bounding_window, look_up

_BLUR_RADIUS = 3
_BLUR = cv2.getGaussianKernel(2 * _BLUR_RADIUS + 1, 5, cv2.CV_64F)
_BLUR_AREA = np.ones((2 * _BLUR_RADIUS + 1,) * 2, np.uint8)
_SEARCH_RADIUS = int(_BLUR_RADIUS * 2**0.5)
# Steps of (row, column), nearest first. A tie goes left and then up, as in SciPy's distance transform.
_STEPS = np.array(
    sorted(
        product(range(-_SEARCH_RADIUS, _SEARCH_RADIUS + 1), repeat=2), key=lambda s: (s[0] ** 2 + s[1] ** 2, s[1], s[0])
    )
)
_SEARCHES_AT_ONCE = 512  # Keeps the table of candidates in the cache.
_HALVING_DISTANCE = 5
_REACH = 40 * _HALVING_DISTANCE  # Past this, a false pixel's weight is within 1e-12 of its limit of 2.
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def weighted_f(soft: SoftMap) -> float:
    found = soft.area - _missed_mass(soft)
    false = 2 * soft.false_mass - _forgiven_mass(soft)
    return float(2 * found / (soft.area + found + false))


def hd95(truth: np.ndarray, predicted: np.ndarray) -> float | None:
    """In pixels: the larger of the two directed 95th percentiles between outlines. None if either mask is empty."""
    if not (truth.any() and predicted.any()):
        return None
    window = bounding_window(truth | predicted)
    one, other = _outline(truth[window]), _outline(predicted[window])
    return float(max(np.percentile(_distances(a, b), 95) for a, b in ((one, other), (other, one))))


def _missed_mass(soft: SoftMap) -> float:
    """The error inside the polyp, where a pixel is charged the lesser of its own error and its neighbourhood's."""
    window = bounding_window(soft.truth, _BLUR_RADIUS)
    polyp = soft.truth[window]
    error = look_up(1 - soft.values, soft.codes[window])
    # Outside the polyp, the blur sees the error of the nearest polyp pixel.
    rim, nearest = _nearest_polyp_pixels(polyp)
    error[rim] = error[nearest]
    blurred = cv2.sepFilter2D(error, cv2.CV_64F, _BLUR, _BLUR, borderType=cv2.BORDER_CONSTANT)
    return float(np.minimum(error, blurred, out=blurred).sum(where=polyp))


def _nearest_polyp_pixels(polyp: np.ndarray) -> tuple[tuple[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The rim that the blur reaches, and the polyp pixel nearest to each. A short search beats a distance transform."""
    mask = polyp.view(np.uint8)
    rows, columns = np.divmod(np.flatnonzero(cv2.dilate(mask, _BLUR_AREA) > mask), mask.shape[1])
    padded = np.pad(polyp, _SEARCH_RADIUS)
    starts = (rows + _SEARCH_RADIUS) * padded.shape[1] + columns + _SEARCH_RADIUS
    offsets, first = _STEPS @ (padded.shape[1], 1), np.zeros(len(starts), np.intp)
    for start in range(0, len(starts), _SEARCHES_AT_ONCE):
        part = np.s_[start : start + _SEARCHES_AT_ONCE]
        first[part] = padded.ravel().take(starts[part, None] + offsets).argmax(axis=1)
    return (rows, columns), (rows + _STEPS[first, 0], columns + _STEPS[first, 1])


def _forgiven_mass(soft: SoftMap) -> float:
    """A false pixel at distance d weighs 2 - 2^(-d/5). This is the sum of the second term."""
    near = bounding_window(soft.truth, _REACH)
    polyp, codes = soft.truth[near], soft.codes[near]
    false = (codes >= int(np.count_nonzero(soft.values == 0))) & ~polyp
    if not false.any():
        return 0.0
    window = bounding_window(polyp | false)
    distances = _distances(polyp[window], false[window])
    return float((soft.values.take(codes[window][false[window]]) * np.exp2(-distances / _HALVING_DISTANCE)).sum())


def _distances(source: np.ndarray, where: np.ndarray) -> np.ndarray:
    """The distance to `source` from each pixel of `where`."""
    rough = cv2.distanceTransform((~source).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[where]
    # OpenCV answers in float32, but a squared distance between pixels is a whole number.
    return np.sqrt(np.rint(rough.astype(np.float64) ** 2))


def _outline(mask: np.ndarray) -> np.ndarray:
    inside = cv2.erode(mask.astype(np.uint8), _CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return mask & (inside == 0)
