"""The limits of an interval, by three rules. An interval reaches as far as the widest of them.

Scores are skewed: most frames barely change and a few collapse. A small sample often holds no collapse at all, and
resampling cannot draw what is not there. So the last rule also looks at where an unseen cluster could lie.
"""

import numpy as np

Span = tuple[float, float]

# Both are the least cautious values tried that covered 95% on training frames. See docs/statistics.md.
_MISSED = 0.07  # A failure that a sample lacks this often is allowed for, at the very end of the range.
_HEAVY_TAIL = 2  # An error such as FPR stays far below the top of its range. An unseen one is this times the largest.


def cluster_values(value: float, leave_one_out: np.ndarray) -> np.ndarray:
    """The jackknife's pseudo-values, whose mean is `value`. For a plain mean, they are the clusters' own values."""
    known = leave_one_out[np.isfinite(leave_one_out)]
    return value + (len(known) - 1) * (known.mean() - known) if len(known) else np.array([value])


def largest_unseen(values: np.ndarray) -> float:
    """How large a score that is never negative may be on a cluster outside the sample."""
    return _HEAVY_TAIL * float(np.abs(values).max())


def bca_limits(value: float, scores: np.ndarray, values: np.ndarray, confidence: float) -> Span:
    """Quantiles of the resampled `scores`, corrected for bias and skew, and widened by Student's t."""
    from scipy.special import ndtr, ndtri  # Slow to import, and most commands draw no interval.

    n, influence = max(len(values), 2), values - value
    ties = np.abs(scores - value) < 1e-12
    bias = ndtri(np.clip(np.mean((scores < value) & ~ties) + np.mean(ties) / 2, 0.001, 0.999))
    scatter = np.sum(influence**2)
    acceleration = np.sum(influence**3) / (6 * scatter**1.5) if scatter > 1e-20 else 0.0
    z = bias + np.array([-1, 1]) * np.sqrt(n / (n - 1)) * _student(n, confidence)
    low, high = np.quantile(scores, ndtr(bias + z / np.maximum(1 - acceleration * z, 1e-9)))
    return low, high


def student_limits(values: np.ndarray, confidence: float) -> Span:
    """BCa leans toward the tail that the sample shows, but a difference has one on each side."""
    reach = _student(len(values), confidence) * values.std() / np.sqrt(len(values) - 1) if len(values) > 1 else 0.0
    return values.mean() - reach, values.mean() + reach


def likelihood_limits(values: np.ndarray, unseen: Span, confidence: float) -> Span:
    """The means of all populations that could well have given `values`, if their other clusters lie within `unseen`.

    This is Owen's empirical likelihood. `unseen` stops mattering once the sample holds enough failures of its own.
    """
    return -_highest_mean(-values, -unseen[0], confidence), _highest_mean(values, unseen[1], confidence)


def _highest_mean(values: np.ndarray, unseen: float, confidence: float) -> float:
    n, mean, top = len(values), values.mean(), max(values.max(), unseen)
    if n < 2 or top - mean < 1e-12:
        return mean
    # The dual of "the largest mean whose likelihood ratio passes". Each pivot gives a bound, and the least is tight.
    pivots = np.geomspace(1e-4, 1e3, 72)
    gaps = np.log(pivots[:, None] + (top - values) / (top - mean)).mean(axis=1)
    likely = top + (top - mean) * np.min(pivots - np.exp(gaps - _student(n, confidence) ** 2 / (2 * n)))
    # The ratio's threshold is asymptotic, and too kind to a sample with no failure at all. That case has a closed form.
    missed_share = 1 - (_MISSED * (1 - confidence) / 0.05) ** (1 / n)
    return max(min(likely, top), mean + missed_share * (unseen - mean))


def _student(n: int, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(n - 1, (1 + confidence) / 2))
