import numpy as np
import pytest
from scipy import stats

from polyp_metrics.stats.resampling import bootstrap, bootstrap_mean, compare, mean_counts, mean_of_counts


def skewed_drops(generator, n):
    """Most frames barely change, and one in eight fails."""
    return np.where(generator.random(n) < 0.125, generator.uniform(0.1, 0.9, n), generator.normal(0, 0.03, n))


def test_an_interval_agrees_with_scipys_bca():
    values = skewed_drops(np.random.default_rng(0), 300)
    expected = stats.bootstrap([values], np.mean, n_resamples=20_000, random_state=0).confidence_interval
    assert bootstrap_mean(values, resamples=20_000).interval == pytest.approx(tuple(expected), abs=1e-3)


@pytest.mark.parametrize("n", [60, 100, pytest.param(622, marks=pytest.mark.slow)])
def test_intervals_cover_the_true_drop_93_to_97_per_cent_of_the_time(n):
    generator = np.random.default_rng(n)
    intervals = [bootstrap_mean(skewed_drops(generator, n)).interval for _ in range(1500)]
    assert 0.93 <= np.mean([low <= 0.125 * 0.5 <= high for low, high in intervals]) <= 0.97


def test_clustered_intervals_cover_the_truth_where_independent_ones_do_not():
    generator, videos = np.random.default_rng(0), np.repeat(np.arange(20), 10).tolist()
    samples = [generator.normal(size=20)[videos] + generator.normal(0, 0.3, 200) for _ in range(1000)]
    assert 0.93 <= np.mean([not bootstrap_mean(s, clusters=videos).excludes_zero for s in samples]) <= 0.97
    assert np.mean([not bootstrap_mean(s).excludes_zero for s in samples[:100]]) < 0.7


def test_a_statistic_is_taken_of_the_sums():
    assert bootstrap(np.array([[1, 10], [9, 90], [100, 100]]), lambda s: s[:, 0] / s[:, 1]).value == 0.55


def test_the_seed_fixes_the_interval():
    values = np.random.default_rng(0).random(40)
    assert bootstrap_mean(values, seed=1) == bootstrap_mean(values, seed=1) != bootstrap_mean(values, seed=2)


def test_fewer_than_two_clusters_give_no_interval():
    assert (bootstrap_mean([]).value, bootstrap_mean([1, 3], clusters="aa").value) == (None, 2)
    assert bootstrap_mean([1, 3], clusters="aa").interval is None


def test_the_p_value_agrees_with_scipys_exact_permutation_test():
    generator = np.random.default_rng(0)
    first = generator.random(12)
    second = first + generator.normal(0.03, 0.05, 12)
    exact = stats.permutation_test((first, second), lambda a, b: np.mean(a - b), permutation_type="samples")
    outcome = compare(mean_counts(first), mean_counts(second), mean_of_counts, resamples=20_000)
    assert outcome.p_value == pytest.approx(exact.pvalue, abs=0.01)
    assert outcome.difference.interval == pytest.approx(bootstrap_mean(first - second, resamples=20_000).interval)


@pytest.mark.parametrize("n", [2, 3, 5, 9])
def test_a_few_clusters_get_students_interval_and_the_exact_p_value(n):
    values = np.random.default_rng(n).normal(0.1, 0.02, n)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    interval = bootstrap_mean(values).interval
    assert interval == pytest.approx((low, high), abs=0.15 * (high - low))
    assert interval[0] <= low + 1e-12 and interval[1] >= high - 1e-12
    assert compare(mean_counts(values), mean_counts(0 * values), mean_of_counts).p_value == 2 / 2**n
