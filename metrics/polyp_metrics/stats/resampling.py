"""Seeded bootstrap intervals and paired comparisons.

The data are one row of counts for each frame or video, and a statistic is a function of the summed rows. A mean is the
special case of rows `[value, 1]`; MOTA and HOTA are functions of summed counts as well. AP is not: see
`detection.bootstrap` for how it is resampled.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from polyp_metrics.stats.clusters import number_labels
from polyp_metrics.storage.results import defined

Statistic = Callable[[np.ndarray], np.ndarray]
"""Maps summed counts of shape (resamples, *row shape) to scores of shape (resamples,), NaN where undefined."""

Clusters = Sequence[Hashable] | None
"""One label for each row. Rows that share a label are resampled together."""

RESAMPLES = 2000
CONFIDENCE = 0.95
METHOD = "95% BCa bootstrap, widened by Student's t"
FEWEST_CLUSTERS = 10
"""With fewer clusters than this, resampling alone gives too narrow an interval, and no verdict on noise is given."""
_DRAWS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Estimate:
    """A score and its 95% interval, which is None with fewer than two clusters."""

    value: float | None
    interval: tuple[float, float] | None = None

    @property
    def excludes_zero(self) -> bool:
        return self.interval is not None and (self.interval[0] > 0 or self.interval[1] < 0)


@dataclass(frozen=True)
class Comparison:
    """Two methods on the same frames. `difference` is first minus second; `p_value` is two-sided."""

    first: float | None
    second: float | None
    difference: Estimate
    p_value: float | None


def bootstrap(
    counts: np.ndarray,
    statistic: Statistic,
    *,
    clusters: Clusters = None,
    seed: int = 0,
    resamples: int = RESAMPLES,
    confidence: float = CONFIDENCE,
    span: tuple[float, float] = (-np.inf, np.inf),
) -> Estimate:
    """`statistic` of the summed rows of `counts`, with an interval from resampling whole clusters.

    `span` holds the values that the statistic can take. An interval is never widened beyond it.
    """
    rows = _sum_clusters(counts, clusters)
    value = defined(_evaluate(statistic, np.ones((1, len(rows))), rows)[0])
    if value is None or len(rows) < 2:
        return Estimate(value)
    batches = enumerate(_batch_sizes(resamples, len(rows)))
    scores = np.concatenate([_evaluate(statistic, _draw(len(rows), size, seed, i), rows) for i, size in batches])
    scores = scores[np.isfinite(scores)]
    with np.errstate(divide="ignore", invalid="ignore"):
        leave_one_out = np.asarray(statistic(rows.sum(axis=0) - rows), np.float64)
    low, high = np.quantile(scores, _bca_levels(value, scores, leave_one_out, confidence))
    if len(rows) < FEWEST_CLUSTERS:
        reach = _jackknife_reach(leave_one_out, confidence)
        low, high = min(low, max(value - reach, span[0])), max(high, min(value + reach, span[1]))
    return Estimate(value, (float(low), float(high)))


def bootstrap_mean(
    values: Sequence[float] | np.ndarray,
    *,
    clusters: Clusters = None,
    seed: int = 0,
    resamples: int = RESAMPLES,
    span: tuple[float, float] = (-np.inf, np.inf),
) -> Estimate:
    """The mean of `values` and its interval."""
    return bootstrap(mean_counts(values), mean_of_counts, clusters=clusters, seed=seed, resamples=resamples, span=span)


def compare(
    first: np.ndarray,
    second: np.ndarray,
    statistic: Statistic,
    *,
    clusters: Clusters = None,
    seed: int = 0,
    resamples: int = RESAMPLES,
) -> Comparison:
    """Compare two methods whose counts describe the same frames or videos, in the same order.

    The interval resamples both with the same draws. The p-value comes from swapping the methods within random
    clusters, which is a paired permutation test.
    """
    pairs = _sum_clusters(np.stack([first, second], axis=1), clusters)

    def gap(sums: np.ndarray) -> np.ndarray:
        return statistic(sums[:, 0]) - statistic(sums[:, 1])

    difference = bootstrap(pairs, gap, seed=seed, resamples=resamples)
    everything = np.ones((1, len(pairs)))
    one, other = (defined(_evaluate(statistic, everything, pairs[:, side])[0]) for side in (0, 1))
    if difference.value is None or difference.interval is None:
        return Comparison(one, other, difference, None)
    both_orders, as_extreme, valid = np.concatenate([pairs, pairs[:, ::-1]]), 0, 0
    for orders in _swaps(len(pairs), resamples, seed):
        gaps = _evaluate(gap, orders, both_orders)
        as_extreme += int(np.count_nonzero(np.abs(gaps) >= abs(difference.value) - 1e-12))
        valid += int(np.count_nonzero(np.isfinite(gaps)))
    return Comparison(one, other, difference, (as_extreme + 1) / (valid + 1))


def widen_unanimous_rate(rate: Estimate, clusters: int) -> Estimate:
    """No alarm in 40 frames resamples to [0, 0], which claims too much. Use the exact binomial bound there."""
    if rate.interval is None or rate.value not in (0, 1):
        return rate
    bound = ((1 - CONFIDENCE) / 2) ** (1 / clusters)
    return Estimate(rate.value, (bound, 1.0) if rate.value else (0.0, 1 - bound))


def mean_counts(values: Sequence[float] | np.ndarray) -> np.ndarray:
    """The rows `[value, 1]` that make a mean a function of sums."""
    return np.stack([np.asarray(values, np.float64), np.ones(len(values))], axis=1)


def mean_of_counts(sums: np.ndarray) -> np.ndarray:
    """The statistic that goes with `mean_counts`."""
    return sums[:, 0] / sums[:, 1]


def _evaluate(statistic: Statistic, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(statistic(np.tensordot(weights.astype(np.float64), rows, axes=1)), np.float64)


def _sum_clusters(counts: np.ndarray, clusters: Clusters) -> np.ndarray:
    rows = np.asarray(counts, np.float64)
    if clusters is None:
        return rows
    if len(clusters) != len(rows):
        raise ValueError(f"{len(clusters)} cluster labels for {len(rows)} rows")
    index = np.array(number_labels(clusters), np.intp)
    sums = np.zeros((index.max(initial=-1) + 1, *rows.shape[1:]))
    np.add.at(sums, index, rows)
    return sums


def _swaps(n: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """Which clusters swap their methods: in every way but the observed one if those are few, or else at random."""
    if 2**n <= resamples:
        yield _orders(np.arange(1, 2**n)[:, None] >> np.arange(n) & 1)
    else:
        yield from (_random_swaps(n, size, seed, i) for i, size in enumerate(_batch_sizes(resamples, 2 * n)))


@lru_cache(maxsize=4)  # A report compares every pair of segmenters over the same frames.
def _random_swaps(n: int, size: int, seed: int, batch: int) -> np.ndarray:
    return _orders(np.random.default_rng([seed, batch, 1]).integers(2, size=(size, n)))


def _orders(swapped: np.ndarray) -> np.ndarray:
    """Weights for the clusters in their own order, and then for the clusters swapped."""
    return np.hstack([1 - swapped, swapped]).astype(np.uint8)


def _batch_sizes(resamples: int, width: int) -> Iterator[int]:
    step = max(1, _DRAWS_AT_ONCE // width)
    return (min(step, resamples - start) for start in range(0, resamples, step))


@lru_cache(maxsize=8)  # A report draws hundreds of intervals over the same frames.
def _draw(n: int, size: int, seed: int, batch: int) -> np.ndarray:
    """How often each of `n` clusters is picked, in each of `size` resamples."""
    picks = np.random.default_rng([seed, batch]).integers(n, size=(size, n)) + n * np.arange(size)[:, None]
    return np.bincount(picks.ravel(), minlength=size * n).reshape(size, n).astype(np.uint8)


def _jackknife_reach(leave_one_out: np.ndarray, confidence: float) -> float:
    """Half of Student's interval. A resampled mean never leaves the range of its clusters, but the truth may."""
    from scipy.special import stdtrit

    known = leave_one_out[np.isfinite(leave_one_out)]
    n = len(known)
    return float(stdtrit(n - 1, (1 + confidence) / 2) * np.sqrt((n - 1) * known.var())) if n > 1 else 0.0


def _bca_levels(value: float, scores: np.ndarray, leave_one_out: np.ndarray, confidence: float) -> np.ndarray:
    """Which quantiles of the resampled scores bound the interval.

    Dice is skewed, with most frames high and a few at 0, so the plain percentiles cover too seldom. BCa corrects for
    bias and skew, and Student's t in place of the normal quantile widens the interval for few clusters.
    """
    from scipy.special import ndtr, ndtri, stdtrit  # Slow to import, and most commands draw no interval.

    n = len(leave_one_out)
    ties = np.abs(scores - value) < 1e-12
    bias = ndtri(np.clip(np.mean((scores < value) & ~ties) + np.mean(ties) / 2, 0.001, 0.999))
    known = leave_one_out[np.isfinite(leave_one_out)]
    influence = known.mean() - known if len(known) else known
    scatter = np.sum(influence**2)
    acceleration = np.sum(influence**3) / (6 * scatter**1.5) if scatter > 1e-24 else 0.0
    z = bias + np.array([-1, 1]) * np.sqrt(n / (n - 1)) * stdtrit(n - 1, (1 + confidence) / 2)
    return ndtr(bias + z / np.maximum(1 - acceleration * z, 1e-9))
