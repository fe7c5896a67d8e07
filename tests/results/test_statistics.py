import numpy as np
import pytest
from scipy import stats

from jaxrl.results import statistics

NAN = np.nan


def trimmed(scores, axis=-1):
    return stats.trim_mean(scores, 0.25, axis=axis)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 8, 101])
def test_iqm_is_the_mean_trimmed_by_a_quarter(count):
    scores = np.random.default_rng(count).standard_cauchy((3, count))
    np.testing.assert_allclose(statistics.iqm(scores), trimmed(scores))


@pytest.mark.parametrize("count", [10, 64, 256, 257, 1_500])
@pytest.mark.parametrize("kind", ["skewed", "win or lose"])
def test_the_interval_is_scipys_percentile_bootstrap(count, kind):
    generator = np.random.default_rng(count)
    scores = generator.lognormal(size=count) if kind == "skewed" else np.arange(count) % 5 < 2
    scores = 1e6 + scores
    expected = stats.bootstrap([scores], trimmed, n_resamples=4_000, method="percentile", rng=0).confidence_interval
    step = (kind != "skewed") * 2 / count  # the least by which a mean of wins can move
    np.testing.assert_allclose(
        statistics.iqm_interval(scores), expected, rtol=0, atol=0.06 * (expected.high - expected.low) + step
    )


@pytest.mark.parametrize(
    ("count", "coverage"), [(2, 0.5), (4, 0.875), (8, 0.92), (16, 0.94), (64, 0.95), (1_000, 0.95)]
)
def test_how_often_the_interval_holds_the_true_value(count, coverage):
    low, high = statistics.iqm_interval(np.random.default_rng(0).normal(size=(4_000, count)))
    assert np.mean((low <= 0) & (high >= 0)) == pytest.approx(coverage, abs=0.02)


def test_one_score_has_no_interval_and_equal_scores_have_no_width():
    assert np.isnan(statistics.iqm_interval([3.0])).all()
    assert statistics.iqm_interval([0.1] * 7) == (0.1, 0.1)


def test_stratified_resampling_stays_within_each_task():
    assert statistics.stratified_iqm([[0, 0, 0, 0], [1, 1, 1, 1]]) == (0.5, 0.5, 0.5)
    assert np.isnan(statistics.stratified_iqm([[0, 1], [1]])[1:]).all()


def test_the_stratified_interval_is_scipys_over_independent_samples():
    generator = np.random.default_rng(0)
    tasks = [generator.normal(mean, 1, size) for mean, size in ((0, 300), (1, 12), (4, 200))]

    def pooled(*samples, axis):
        return trimmed(np.concatenate(samples, axis=axis), axis)

    expected = stats.bootstrap(tasks, pooled, n_resamples=4_000, method="percentile", rng=0).confidence_interval
    centre, *bounds = statistics.stratified_iqm(tasks)
    assert centre == pytest.approx(trimmed(np.concatenate(tasks)))
    np.testing.assert_allclose(bounds, expected, atol=0.06 * (expected.high - expected.low))


def test_the_probability_of_being_better_is_mann_whitneys():
    ours, theirs = np.random.default_rng(0).integers(6, size=30), np.random.default_rng(1).integers(5, size=17)
    expected = stats.mannwhitneyu(ours, theirs).statistic / (30 * 17)
    assert statistics.probability_better(ours, theirs) == pytest.approx(expected)
    assert statistics.probability_better([NAN, 5], [-1e30]) == 0.5
    assert statistics.probability_better([NAN], [NAN]) == 0.5


def test_the_area_fills_gaps_and_ends_where_the_run_does():
    curves = np.array([[1, 2, 3, 6], [NAN, 2, NAN, 6], [1, 3, 50, NAN], [NAN, NAN, 5, 5], [1, 1, 1, 1]])
    np.testing.assert_array_equal(statistics.area_under(curves, np.array([4, 4, 2, 2, 0])), [3, 3, 2, NAN, NAN])


def test_groups_of_any_size_leave_out_what_does_not_exist():
    values, group = np.array([1, 9, NAN, 3, 7, NAN]), np.array([0, 2, 0, 0, 3, 1])
    expected = [[2, NAN, 9, 7], [1, NAN, NAN, NAN], [3, NAN, NAN, NAN]]
    np.testing.assert_array_equal(statistics.by_group(values, group, 4, with_interval=True), expected)
