"""When a difference may be called real."""

from collections.abc import Sequence

from polyp_metrics.stats.resampling import FEWEST_CLUSTERS, RESAMPLES, Estimate

LEVEL = 0.05


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values, in the same order. None is a test that could not be made, and is not counted."""
    ranked = sorted((p, position) for position, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, position) in enumerate(ranked):
        adjusted[position] = highest = max(highest, min(1.0, (len(ranked) - rank) * p))
    return adjusted


def resamples_for(tests: int) -> int:
    """Enough permutations that the smallest p-value is well under the level that Holm sets for this many tests."""
    return max(RESAMPLES, round(3 * tests / LEVEL))


def beyond_noise(estimate: Estimate, adjusted_p: float | None, clusters: int) -> bool | None:
    """Whether both the test and the interval show a difference. None withholds the verdict.

    The test alone would pass a small, steady lead that one unseen failure could undo.
    """
    if clusters < FEWEST_CLUSTERS or adjusted_p is None:
        return None
    return adjusted_p < LEVEL and estimate.excludes_zero
