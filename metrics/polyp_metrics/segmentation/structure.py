"""S-measure (Fan et al. 2017) from a map's moments, and E-measure (Fan et al. 2018) from its counts."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

_EPSILON = 2.0**-52
# Two binary masks have only four kinds of pixel: found, false, missed and true background.
_TRUE, _PREDICTED = np.array([[1], [0], [1], [0]]), np.array([[1], [1], [0], [0]])


class Moments(NamedTuple):
    """A map's values in one region. `scatter` is the sum of squared deviations, and is exactly 0 if all are equal."""

    pixels: float
    mean: float
    scatter: float


def s_measure(quadrants: Sequence[Sequence[Moments]]) -> float:
    """The mean of object and region similarity, from `SoftMap.quadrants`."""
    background, polyp = (reduce(_joined, side) for side in zip(*quadrants, strict=True))
    if not (background.pixels and polyp.pixels):
        return polyp.mean if polyp.pixels else 1 - background.mean
    objects = _object_similarity(polyp) + _object_similarity(background._replace(mean=1 - background.mean))
    regions = sum(_region_similarity(*quadrant) for quadrant in quadrants)
    return max(0.0, (objects + regions) / (background.pixels + polyp.pixels) / 2)


def e_measure_curve(tp: np.ndarray, fp: np.ndarray, polyp: int, pixels: int) -> np.ndarray:
    """Enhanced alignment at each threshold.

    The published code divides by one less than the pixel count, so a perfect mask scores slightly more than 1.
    """
    if polyp in (0, pixels):
        return (tp if polyp else pixels - fp) / max(pixels - 1, 1)
    counts = np.array([tp, fp, polyp - tp, pixels - polyp - fp])
    a, b = _TRUE - polyp / pixels, _PREDICTED - (tp + fp) / pixels
    return (counts * (1 + 2 * a * b / (a**2 + b**2)) ** 2).sum(axis=0) / (4 * (pixels - 1))


def _joined(one: Moments, other: Moments) -> Moments:
    if not (one.pixels and other.pixels):
        return one if one.pixels else other
    pixels, gap = one.pixels + other.pixels, other.mean - one.mean
    scatter = one.scatter + other.scatter + gap**2 * one.pixels * other.pixels / pixels
    return Moments(pixels, one.mean + gap * other.pixels / pixels, scatter)


def _object_similarity(region: Moments) -> float:
    """Times the region's pixels, like `_region_similarity`."""
    spread = (region.scatter / max(region.pixels - 1, 1)) ** 0.5
    return region.pixels * 2 * region.mean / (region.mean**2 + 1 + spread)


def _region_similarity(background: Moments, polyp: Moments) -> float:
    """SSIM of one quadrant. The published epsilon is kept, as it counts when the quadrant has few polyp pixels."""
    pixels, mean, scatter = _joined(background, polyp)
    share = polyp.pixels / max(pixels, 1)
    shared = polyp.pixels * (polyp.mean - mean)
    denominator = (mean**2 + share**2) * (scatter + polyp.pixels * (1 - share))
    return pixels * (4 * mean * share * shared / (denominator + _EPSILON * (pixels - 1)) if denominator else 1)
