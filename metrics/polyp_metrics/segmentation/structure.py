"""S-measure (Fan et al. 2017) and E-measure (Fan et al. 2018), from histograms. The truth must not be empty."""

import numpy as np

_EPSILON = 2.0**-52


def s_measure(values: np.ndarray, quadrants: np.ndarray) -> float:
    """The mean of object and region similarity, from the counts in `SoftMap.quadrants`."""
    background, polyp = quadrants.sum(axis=0)
    pixels, share = quadrants.sum(), polyp.sum() / quadrants.sum()
    if not background.any():
        return _mean_and_scatter(values, polyp)[0]
    objects = share * _object_similarity(values, polyp) + (1 - share) * _object_similarity(1 - values, background)
    regions = sum(counts.sum() / pixels * _region_similarity(values, counts) for counts in quadrants if counts.any())
    return max(0.0, float(objects + regions) / 2)


def e_measure_curve(tp: np.ndarray, fp: np.ndarray, polyp: int, pixels: int) -> np.ndarray:
    """Enhanced alignment at each threshold. Two binary masks have only four kinds of pixel, each with one score.

    The published code divides by one less than the pixel count, so a perfect mask scores slightly more than 1.
    """
    if polyp == pixels:
        return tp / max(pixels - 1, 1)
    true_share, predicted_share = polyp / pixels, (tp + fp) / pixels
    total = np.zeros(len(tp))
    for count, true, predicted in ((tp, 1, 1), (fp, 0, 1), (polyp - tp, 1, 0), (pixels - polyp - fp, 0, 0)):
        a, b = true - true_share, predicted - predicted_share
        total += count * (1 + 2 * a * b / (a**2 + b**2)) ** 2 / 4
    return total / (pixels - 1)


def _mean_and_scatter(values: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The mean and the sum of squared deviations. A constant region has a scatter of exactly 0."""
    mean = float((counts / counts.sum()) @ values)
    return mean, float(counts @ (values - mean) ** 2)


def _object_similarity(values: np.ndarray, counts: np.ndarray) -> float:
    mean, scatter = _mean_and_scatter(values, counts)
    return 2 * mean / (mean**2 + 1 + (scatter / max(counts.sum() - 1, 1)) ** 0.5)


def _region_similarity(values: np.ndarray, counts: np.ndarray) -> float:
    """SSIM of one quadrant. The published epsilon is kept, as it counts when the quadrant has few polyp pixels."""
    polyp, pixels = counts[1].sum(), counts.sum()
    mean, scatter = _mean_and_scatter(values, counts.sum(axis=0))
    share = polyp / pixels
    shared = counts[1] @ (values - mean) if polyp < pixels else 0.0
    denominator = (mean**2 + share**2) * (scatter + polyp * (1 - share))
    return float(4 * mean * share * shared / (denominator + _EPSILON * (pixels - 1))) if denominator else 1.0
