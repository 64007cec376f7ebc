"""Distances between two sets of feature vectors: Fréchet's, and KID (Bińkowski et al., 2018)."""

import numpy as np

from polyp_metrics.errors import InputError
from polyp_metrics.interop.arrays import as_numpy
from polyp_metrics.stats.clusters import number_labels
from polyp_metrics.stats.resampling import CONFIDENCE, Clusters, Estimate

_ROUNDING = 1e-12  # as a share of the total variance
_ROWS_AT_ONCE = 512
_FEWEST_FOR_INTERVAL = 10


def frechet_distance(x: np.ndarray, y: np.ndarray) -> float:
    """The squared Fréchet distance between Gaussians fitted to the rows of `x` and of `y`, as FID reports it.

    It is biased upwards, the more so the fewer the rows, so compare only figures from equally many.
    """
    x, y = _checked(x, y)
    a, b = _covariance_factor(x), _covariance_factor(y)
    # With covariances AᵀA and BᵀB, the trace of the root of their product is the sum of the singular values of ABᵀ.
    shared = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    variance = np.sum(a**2) + np.sum(b**2)
    distance = np.sum((x.mean(axis=0) - y.mean(axis=0)) ** 2) + variance - 2 * shared
    return float(distance) if distance > _ROUNDING * variance else 0.0


def kid(x: np.ndarray, y: np.ndarray, *, paired: bool = False, clusters: Clusters = None) -> Estimate:
    """The unbiased squared MMD under the kernel (x·y / d + 1)³, with a 95% jackknife interval. It can be negative.

    Set `paired` when row i of `y` comes from the same frame as row i of `x`. The usual estimator takes the sets as
    independent, and the likeness of each edit to its own source would pull it below the truth; `paired` leaves those
    terms out. `clusters` gives each pair a label, such as its video, and leaves out all terms within a label.
    """
    from scipy.special import stdtrit  # Slow to import.

    x, y = _checked(x, y)
    of_x, of_y = _cluster_numbers(len(x), len(y), paired, clusters)
    count = int(of_y.max()) + 1
    if count < 2:
        return Estimate(None)
    # Row 0 is the whole sample; row c + 1 lacks cluster c.
    scores = _kernel_means(x, of_x, x, of_x, count) + _kernel_means(y, of_y, y, of_y, count)
    scores -= 2 * _kernel_means(x, of_x, y, of_y, count)
    value, fewest = float(scores[0]), min(len(np.unique(of_x)), len(np.unique(of_y)))
    if fewest < _FEWEST_FOR_INTERVAL:
        return Estimate(value)
    reach = float(stdtrit(fewest - 1, (1 + CONFIDENCE) / 2) * np.sqrt((count - 1) * np.var(scores[1:])))
    return Estimate(value, (value - reach, value + reach))


def _checked(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y = (as_numpy(each, "features").astype(np.float64) for each in (x, y))
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1] or min(len(x), len(y)) < 2 or not x.size:
        raise InputError(f"features must be (n, d) and (m, d), with at least 2 rows each, not {x.shape} and {y.shape}")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("the features hold NaN or infinity")
    return x, y


def _covariance_factor(rows: np.ndarray) -> np.ndarray:
    """A matrix A of min(n, d) rows whose AᵀA is the sample covariance."""
    factor = (rows - rows.mean(axis=0)) / np.sqrt(len(rows) - 1)
    return np.asarray(np.linalg.qr(factor, mode="r")) if len(rows) > rows.shape[1] else factor


def _cluster_numbers(n: int, m: int, paired: bool, clusters: Clusters) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row of the two sets. Rows with different numbers are independent."""
    if not paired:
        if clusters is not None:
            raise InputError("clusters label pairs of rows, so they need paired=True")
        return np.arange(n), np.arange(n, n + m)
    labels = range(n) if clusters is None else clusters
    if not n == m == len(labels):
        raise InputError(f"paired sets need as many rows each, and one cluster a row, not {n}, {m} and {len(labels)}")
    numbers = np.array(number_labels(labels))
    return numbers, numbers


def _kernel_means(x: np.ndarray, of_x: np.ndarray, y: np.ndarray, of_y: np.ndarray, count: int) -> np.ndarray:
    """The kernel's mean over rows of different clusters, and then the same with each of the `count` left out."""
    by_row, by_column = np.zeros(len(x)), np.zeros(len(y))
    for start in range(0, len(x), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        base = x[block] @ y.T / x.shape[1] + 1
        kernel = base * base * base * (of_x[block, None] != of_y)
        by_row[block] = kernel.sum(axis=1)
        by_column += kernel.sum(axis=0)
    in_x, in_y = np.bincount(of_x, minlength=count), np.bincount(of_y, minlength=count)
    lost_sums = np.bincount(of_x, by_row, count) + np.bincount(of_y, by_column, count)
    lost_terms = in_x * (len(y) - in_y) + in_y * (len(x) - in_x)
    terms = len(x) * len(y) - in_x @ in_y - np.append(0, lost_terms)
    return (by_row.sum() - np.append(0, lost_sums)) / np.where(terms, terms, np.nan)
