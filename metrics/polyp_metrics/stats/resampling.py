"""Seeded bootstrap intervals and paired comparisons.

The data are one row of counts for each frame or video, and a statistic is a function of the summed rows. A mean is the
special case of rows `[value, 1]`; MOTA and HOTA are functions of summed counts as well. AP is not: see
`detection.bootstrap` for how it is resampled.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from polyp_metrics.stats import limits
from polyp_metrics.stats.clusters import number_labels
from polyp_metrics.stats.limits import Span
from polyp_metrics.storage.results import defined

Statistic = Callable[[np.ndarray], np.ndarray]
"""Maps summed counts of shape (resamples, *row shape) to scores of shape (resamples,), NaN where undefined."""

Clusters = Sequence[Hashable] | None
"""One label for each row. Rows that share a label are resampled together."""

RESAMPLES = 2000
CONFIDENCE = 0.95
METHOD = "95%: the widest of a BCa bootstrap, Student's t, and empirical likelihood that allows for unseen failures"
FEWEST_CLUSTERS = 10
"""With fewer clusters than this, no verdict on noise is given."""
_ANY = (-np.inf, np.inf)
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
    span: Span = _ANY,
    failure: float | None = None,
) -> Estimate:
    """`statistic` of the summed rows of `counts`, with an interval from resampling whole clusters.

    `span` holds the values that the statistic can take. The interval stays inside it, and allows for rare clusters
    anywhere in it. `failure` limits how far from the value those may lie.
    """
    rows = _sum_clusters(counts, clusters)
    value = _total(statistic, rows)
    if value is None or len(rows) < 2:
        return Estimate(value)
    batches = enumerate(_batch_sizes(resamples, len(rows)))
    scores = np.concatenate([_evaluate(statistic, _draw(len(rows), size, seed, i), rows) for i, size in batches])
    values = _cluster_values(statistic, rows, value)
    found = [
        limits.bca_limits(value, scores[np.isfinite(scores)], values, confidence),
        limits.likelihood_limits(values, _unseen(value, values, span, failure), confidence),
        limits.student_limits(values, confidence),
    ]
    low, high = np.clip([np.min(found), np.max(found)], *span)
    return Estimate(value, (min(float(low), value), max(float(high), value)))


def bootstrap_mean(
    values: Sequence[float] | np.ndarray,
    *,
    clusters: Clusters = None,
    seed: int = 0,
    resamples: int = RESAMPLES,
    span: Span = _ANY,
    failure: float | None = None,
) -> Estimate:
    """The mean of `values` and its interval."""
    rows = mean_counts(values)
    return bootstrap(
        rows, mean_of_counts, clusters=clusters, seed=seed, resamples=resamples, span=span, failure=failure
    )


def compare(
    first: np.ndarray,
    second: np.ndarray,
    statistic: Statistic,
    *,
    clusters: Clusters = None,
    seed: int = 0,
    resamples: int = RESAMPLES,
    span: Span = _ANY,
    failure: float | None = None,
) -> Comparison:
    """Compare two methods whose counts describe the same frames or videos, in the same order.

    The interval resamples both with the same draws. `span` holds the values that the difference can take. `failure` is
    how far apart the methods may be on a rare cluster. It defaults to the size of the scores, so give it for drops.
    """
    pairs = _sum_clusters(np.stack([first, second], axis=1), clusters)
    one, other = (_total(statistic, pairs[:, side]) for side in (0, 1))
    if one is None or other is None:
        return Comparison(one, other, Estimate(None), None)
    if failure is None:
        sides = [_cluster_values(statistic, pairs[:, side], value) for side, value in enumerate((one, other))]
        failure = limits.largest_unseen(np.concatenate(sides))
    difference = bootstrap(pairs, _gap(statistic), seed=seed, resamples=resamples, span=span, failure=failure)
    p = p_value(pairs[:, 0], pairs[:, 1], statistic, seed=seed, resamples=resamples)
    return Comparison(one, other, difference, p)


def p_value(
    first: np.ndarray,
    second: np.ndarray,
    statistic: Statistic,
    *,
    clusters: Clusters = None,
    seed: int = 0,
    resamples: int = RESAMPLES,
) -> float | None:
    """A two-sided paired permutation test, which swaps the methods within random clusters."""
    pairs, gap = _sum_clusters(np.stack([first, second], axis=1), clusters), _gap(statistic)
    if len(pairs) < 2 or (observed := _total(gap, pairs)) is None:
        return None
    sums, change, as_extreme, valid = pairs.sum(axis=0), pairs[:, 1] - pairs[:, 0], 0, 0
    for swapped in _swaps(len(pairs), resamples, seed):
        moved = _weighted_sums(swapped, change)
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps = statistic(sums[0] + moved) - statistic(sums[1] - moved)
        as_extreme += int(np.count_nonzero(np.abs(gaps) >= abs(observed) - 1e-12))
        valid += int(np.count_nonzero(np.isfinite(gaps)))
    return (as_extreme + 1) / (valid + 1)


def widen_unanimous_rate(rate: Estimate, clusters: int) -> Estimate:
    """A rate of exactly 0 or 1, such as no alarm in 40 frames, gets the exact binomial bound."""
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


def _gap(statistic: Statistic) -> Statistic:
    return lambda sums: statistic(sums[:, 0]) - statistic(sums[:, 1])


def _total(statistic: Statistic, rows: np.ndarray) -> float | None:
    return defined(_evaluate(statistic, np.ones((1, len(rows))), rows)[0])


def _cluster_values(statistic: Statistic, rows: np.ndarray, value: float) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return limits.cluster_values(value, np.asarray(statistic(rows.sum(axis=0) - rows), np.float64))


def _unseen(value: float, values: np.ndarray, span: Span, failure: float | None) -> Span:
    """Where a cluster outside the sample may lie. An open end of the range says nothing about that."""
    low, high = span
    if failure is not None:
        return max(low, value - failure), min(high, value + failure)
    if low >= 0:
        high = min(high, limits.largest_unseen(values))
    return low if np.isfinite(low) else value, high if np.isfinite(high) else value


def _evaluate(statistic: Statistic, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(statistic(_weighted_sums(weights, rows)), np.float64)


def _weighted_sums(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rows of detections are wide, and almost all zeros."""
    if rows.size < 100_000 or np.count_nonzero(rows) > rows.size / 100:
        return np.tensordot(weights, rows, axes=1)
    from scipy.sparse import csr_array  # Slow to import.

    return (weights @ csr_array(rows.reshape(len(rows), -1))).reshape(len(weights), *rows.shape[1:])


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
        yield np.arange(1, 2**n)[:, None] >> np.arange(n) & 1
    else:
        yield from (_random_swaps(n, size, seed, i) for i, size in enumerate(_batch_sizes(resamples, 2 * n)))


@lru_cache(maxsize=4)  # A report compares every pair of segmenters over the same frames.
def _random_swaps(n: int, size: int, seed: int, batch: int) -> np.ndarray:
    return np.random.default_rng([seed, batch, 1]).integers(2, size=(size, n)).astype(np.float64)


def _batch_sizes(resamples: int, width: int) -> Iterator[int]:
    step = max(1, _DRAWS_AT_ONCE // width)
    return (min(step, resamples - start) for start in range(0, resamples, step))


@lru_cache(maxsize=6)  # A report draws hundreds of intervals over the same frames.
def _draw(n: int, size: int, seed: int, batch: int) -> np.ndarray:
    """How often each of `n` clusters is picked, in each of `size` resamples."""
    picks = np.random.default_rng([seed, batch]).integers(n, size=(size, n)) + n * np.arange(size)[:, None]
    return np.bincount(picks.ravel(), minlength=size * n).reshape(size, n).astype(np.float64)
