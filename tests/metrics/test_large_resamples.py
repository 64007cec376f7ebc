"""The short cuts that make resampling quick on large sets of detections."""

import numpy as np
import pytest

from polyp_metrics.detection.ranking import average_precision, resampled_precision
from polyp_metrics.stats.resampling import compare, mean_counts, mean_of_counts


@pytest.mark.parametrize("hit_rates", [(1, 0.3), (0.2, 0.05)])
def test_a_thinned_curve_has_nearly_the_ap_of_the_drawn_boxes_and_one_row_is_exact(hit_rates):
    generator, n = np.random.default_rng(0), 24_000
    outcomes, blocks = (
        (generator.random(n) < np.linspace(*hit_rates, n)).astype(np.int8),
        generator.integers(200, size=n),
    )
    weights = generator.poisson(1, (20, 200))
    truth = 110.0 * weights.sum(axis=1)
    drawn = [np.repeat(outcomes, row[blocks])[:, None] for row in weights]
    exact = [average_precision(each, count)[0] for each, count in zip(drawn, truth, strict=True)]
    assert resampled_precision(outcomes, blocks, weights, truth) == pytest.approx(exact, abs=3e-4)
    assert resampled_precision(outcomes, blocks, weights[:1], truth[:1]) == pytest.approx(exact[:1], abs=1e-12)


def test_wide_rows_of_zeros_and_ones_give_what_the_values_themselves_give():
    first, second = np.random.default_rng(0).random((2, 300))
    values, options = np.concatenate([first, second]), {"resamples": 200, "failure": 1}
    wide = compare(np.eye(300, 600), np.eye(300, 600, 300), lambda sums: sums @ values / sums.sum(axis=1), **options)
    plain = compare(mean_counts(first), mean_counts(second), mean_of_counts, **options)
    assert (wide.p_value, *wide.difference.interval) == pytest.approx((plain.p_value, *plain.difference.interval))
