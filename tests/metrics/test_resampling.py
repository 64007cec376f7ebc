import numpy as np
import pytest
from scipy import optimize, stats

from polyp_metrics.stats.limits import likelihood_limits
from polyp_metrics.stats.resampling import bootstrap, bootstrap_mean, compare, mean_counts, mean_of_counts
from polyp_metrics.stats.verdicts import beyond_noise, holm


def skewed_drops(generator, n):
    """Most frames barely change, and one in eight fails."""
    return np.where(generator.random(n) < 0.125, generator.uniform(0.1, 0.9, n), generator.normal(0, 0.03, n))


def test_with_many_frames_an_interval_spans_scipys_bca_and_students():
    values = skewed_drops(np.random.default_rng(0), 300)
    expected = stats.bootstrap([values], np.mean, n_resamples=20_000, random_state=0).confidence_interval
    low = stats.ttest_1samp(values, 0).confidence_interval().low
    assert bootstrap_mean(values, resamples=20_000).interval == pytest.approx((low, expected.high), abs=1e-3)


@pytest.mark.parametrize("n", [60, 100, pytest.param(622, marks=pytest.mark.slow)])
def test_intervals_cover_the_true_drop_93_to_99_per_cent_of_the_time(n):
    generator = np.random.default_rng(n)
    intervals = [bootstrap_mean(skewed_drops(generator, n), span=(-1, 1)).interval for _ in range(1500)]
    assert 0.93 <= np.mean([low <= 0.125 * 0.5 <= high for low, high in intervals]) <= 0.99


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
    outcome = compare(mean_counts(first), mean_counts(second), mean_of_counts, resamples=20_000, failure=1)
    assert outcome.p_value == pytest.approx(exact.pvalue, abs=0.01)
    alone = bootstrap_mean(first - second, resamples=20_000, failure=1)
    assert outcome.difference.interval == pytest.approx(alone.interval)


@pytest.mark.parametrize("n", [2, 3, 5, 9])
def test_a_few_clusters_get_students_interval_and_the_exact_p_value(n):
    values = np.random.default_rng(n).normal(0.1, 0.02, n)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    interval = bootstrap_mean(values).interval
    assert interval == pytest.approx((low, high), abs=0.15 * (high - low))
    assert interval[0] <= low + 1e-12 and interval[1] >= high - 1e-12
    assert compare(mean_counts(values), mean_counts(0 * values), mean_of_counts).p_value == 2 / 2**n


@pytest.mark.parametrize("n", [10, 16, 30, 60])
@pytest.mark.parametrize("collapsing", [0.03, 0.06, 0.2])
def test_intervals_cover_the_true_drop_when_a_few_frames_collapse(n, collapsing):
    generator = np.random.default_rng(n)
    collapsed = generator.random((300, n)) < collapsing
    samples = np.where(collapsed, generator.uniform(0.6, 0.95, (300, n)), generator.normal(0, 0.01, (300, n)))
    intervals = [bootstrap_mean(drops, span=(-1, 1), resamples=500).interval for drops in samples]
    assert np.mean([low <= collapsing * 0.775 <= high for low, high in intervals]) >= 0.93


def test_the_likelihood_limit_agrees_with_a_general_optimiser():
    values = np.array([0.9, 0.01, -0.02, 0.8, 0.03, 0.0, 0.1, -0.05, 0.02, 0.7, 0.0, 0.01])
    support, threshold = np.append(values, 1), stats.t.ppf(0.975, 11) ** 2
    rules = [
        {"type": "eq", "fun": lambda shares: shares.sum() - 1},
        {"type": "ineq", "fun": lambda shares: threshold + 2 * np.log(12 * shares[:12]).sum()},
    ]
    best = optimize.minimize(lambda p: -p @ support, np.full(13, 1 / 13), bounds=[(1e-9, 1)] * 13, constraints=rules)
    assert likelihood_limits(values, (-1, 1), 0.95)[1] == pytest.approx(-best.fun, abs=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_a_paired_interval_holds_its_value_and_stays_in_the_range(seed):
    generator = np.random.default_rng(seed)
    first, second = generator.beta(0.3, 0.1, (2, generator.integers(2, 15)))
    found = compare(mean_counts(first), mean_counts(1 - second), mean_of_counts, span=(-1, 1)).difference
    assert -1 <= found.interval[0] <= found.value <= found.interval[1] <= 1


def test_holm_gives_the_values_worked_by_hand():
    assert holm([0.01, None, 0.04, 0.03, 0.005, 0.6]) == pytest.approx([0.04, None, 0.09, 0.09, 0.025, 0.6])


@pytest.mark.parametrize(
    ("lead", "n", "verdict"), [(0.5, 9, None), (0.5, 10, True), (0.02, 30, False), (0.02, 300, True)]
)
def test_a_small_steady_lead_needs_enough_frames_to_rule_out_a_rare_failure(lead, n, verdict):
    second = np.random.default_rng(0).uniform(0.4, 0.5, n)
    outcome = compare(mean_counts(second + lead), mean_counts(second), mean_of_counts, span=(-1, 1), failure=1)
    assert outcome.p_value < 0.01 and beyond_noise(outcome.difference, outcome.p_value, n) is verdict
