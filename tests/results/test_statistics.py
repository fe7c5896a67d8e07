import numpy as np
import pytest
from scipy import stats

from jaxrl.results import statistics

NAN, INF = np.nan, np.inf
COUNTS = [*range(2, 17), 24, 32, 64, 256]
REPEATS = 4_000
SHARES = np.linspace(0.05, 0.95, 19)


def trimmed(scores, axis=-1):
    return stats.trim_mean(scores, 0.25, axis=axis)


def quantiles(distribution, count=20_000):
    return distribution.ppf((np.arange(count) + 0.5) / count)


def two_humps(share, width):
    """A whole population of seeds, of which `share` reach CartPole's 500 and the rest stay at 10."""
    wins = round(20_000 * share)
    return np.r_[10 + width * quantiles(stats.norm, 20_000 - wins), 500 + width * quantiles(stats.norm, wins)]


def draw(population, count, repeats=REPEATS):
    return np.random.default_rng(count).choice(population, (repeats, count))


def coverage(truth, low, high):
    return np.mean((low <= truth) & (truth <= high))


def every_outcome(count):
    """A row for each number of wins in `count` runs."""
    return (np.arange(count) < np.arange(count + 1)[:, None]).astype(float)


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7, 8, 101])
def test_iqm_is_the_mean_trimmed_by_a_quarter(count):
    scores = np.random.default_rng(count).standard_cauchy((3, count))
    np.testing.assert_allclose(statistics.iqm(scores), trimmed(scores))


def test_equal_scores_have_exactly_that_iqm_however_many_they_are():
    assert {float(statistics.iqm([0.1] * count)) for count in range(1, 40)} == {0.1}


@pytest.mark.parametrize("distribution", [stats.norm, stats.lognorm(0.5)], ids=["normal", "skewed"])
def test_the_interval_covers_one_hump_even_where_the_range_is_only_that_of_its_scores(distribution):
    population = quantiles(distribution)
    for count in COUNTS:
        scores = draw(population, count)
        for within in (statistics.UNKNOWN, (scores.min(axis=1), scores.max(axis=1))):
            assert coverage(trimmed(population), *statistics.iqm_interval(scores, within)) >= 0.93, count


@pytest.mark.parametrize("within", [statistics.UNKNOWN, (10, 500)], ids=["scores alone", "with the range"])
@pytest.mark.parametrize("width", [0, 2, 60])
def test_the_interval_covers_two_humps(width, within):
    for share in SHARES[::2]:
        population = two_humps(share, width)
        truth = trimmed(population)
        for count in COUNTS[:-1]:
            assert coverage(truth, *statistics.iqm_interval(draw(population, count), within)) >= 0.93, (share, count)


@pytest.mark.parametrize("within", [statistics.UNKNOWN, (0, 1)], ids=["scores alone", "with the range"])
def test_wins_and_losses_are_covered_in_full_at_every_share(within):
    shares = np.linspace(0, 1, 501)[:, None]
    truth = np.clip(2 * shares - 0.5, 0, 1)
    for count in [*COUNTS, 1_000]:
        low, high = statistics.iqm_interval(every_outcome(count), within)
        chance = stats.binom.pmf(np.arange(count + 1), count, shares)
        assert (chance * ((low <= truth) & (truth <= high))).sum(axis=1).min() >= 0.95, count


@pytest.mark.parametrize("count", [32, 256])
def test_neither_end_misses_often_where_a_hump_ends_at_a_quartile(count):
    population = two_humps(0.75, 2)
    low, high = statistics.iqm_interval(draw(population, count))
    assert max(np.mean(low > trimmed(population)), np.mean(high < trimmed(population))) < 0.035


@pytest.mark.parametrize("count", [6, 8, 13, 50])
def test_for_wins_and_losses_the_intervals_are_clopper_and_pearsons(count):
    exact = np.array([stats.binomtest(wins, count).proportion_ci() for wins in range(count + 1)]).T
    found = statistics.iqm_interval(every_outcome(count), (0, 1))
    np.testing.assert_allclose(found, np.clip(2 * exact - 0.5, 0, 1), atol=1e-9)


@pytest.mark.parametrize(("count", "most"), [(4, 2.3), (8, 1.9), (16, 1.45), (64, 1.15), (1_000, 1.05)])
def test_the_width_comes_down_to_the_spread_of_the_estimate(count, most):
    scores = draw(quantiles(stats.norm), count, 2_000)
    low, high = statistics.iqm_interval(scores, (-3, 3))
    assert np.median(high - low) <= most * 2 * 1.96 * trimmed(scores).std()


def test_for_many_skewed_scores_the_interval_is_the_bootstraps():
    scores = 1e6 + np.random.default_rng(0).lognormal(size=1_500)
    expected = stats.bootstrap([scores], trimmed, n_resamples=2_000, method="percentile", rng=0).confidence_interval
    np.testing.assert_allclose(statistics.iqm_interval(scores), expected, rtol=0, atol=0.06 * np.ptp(expected))


def test_scores_alone_bound_nothing_until_they_are_thirteen():
    assert np.isnan(statistics.iqm_interval([3.0], (0, 5))).all()
    assert statistics.iqm_interval([0.1] * 12) == (-INF, INF)
    assert statistics.iqm_interval([0.1] * 13) == (0.1, 0.1)
    assert statistics.iqm_interval([0.1] * 12, (-INF, 0.1)) == (-INF, 0.1)


def test_a_failed_seed_counts_as_the_worst():
    values, group = np.array([8, NAN, 4, 9, NAN, 1, 2, 3, NAN, NAN]), np.array([0, 0, 0, 1, 2, 2, 2, 2, 3, 3])
    np.testing.assert_array_equal(statistics.by_group(values, group, 5, within=(0, 9))[0], [4, 9, 1.5, NAN, NAN])
    np.testing.assert_array_equal(statistics.by_group(values, group, 5)[0], [NAN, 9, 1.5, NAN, NAN])
    assert np.isnan(statistics.by_group(values, group, 5, True, (0, 9))[1:, [1, 3, 4]]).all()
    assert statistics.iqm_interval([NAN, 5, 6, 7], (0, 9)) == statistics.iqm_interval([0, 5, 6, 7], (0, 9))
    assert statistics.iqm_interval([NAN] * 3 + [5] * 13) == (-INF, 5)
    assert statistics.iqm_interval([NAN] * 3 + [5] * 61) == (5, 5)


def test_each_group_has_its_own_size_and_range():
    generator = np.random.default_rng(0)
    values, group = generator.normal(size=60), generator.integers(6, size=60)
    within = np.array([-np.arange(3, 9), np.arange(4, 10)])
    expected = [
        (trimmed(values[group == one]), *statistics.iqm_interval(values[group == one], within[:, one]))
        for one in range(6)
    ]
    np.testing.assert_allclose(statistics.by_group(values, group, 6, True, within).T, expected)


@pytest.mark.parametrize("count", [2, 3, 5, 8, 20, 40])
def test_the_stratified_interval_covers_wins_and_losses_on_two_tasks(count):
    outcomes = every_outcome(count)
    ends = np.array([[statistics.stratified_iqm([one, other], (0, 1))[1:] for other in outcomes] for one in outcomes])
    for first in SHARES:
        for second in SHARES:
            chance = np.outer(*(stats.binom.pmf(np.arange(count + 1), count, share) for share in (first, second)))
            truth = np.clip(first + second - 0.5, 0, 1)
            assert chance[(ends[..., 0] <= truth) & (truth <= ends[..., 1])].sum() >= 0.93


@pytest.mark.parametrize(("tasks", "count"), [(2, 2), (3, 4), (10, 2), (40, 2), (5, 16)])
def test_the_stratified_interval_covers_tasks_that_differ(tasks, count):
    means = np.linspace(0, 6, tasks)[:, None]
    truth = trimmed(np.ravel(means + quantiles(stats.norm)))
    drawn = means + np.random.default_rng(0).normal(size=(600, tasks, count))
    ends = np.array([statistics.stratified_iqm(list(one), (one.min(), one.max()))[1:] for one in drawn]).T
    assert coverage(truth, *ends) >= 0.93


def test_for_many_runs_the_stratified_interval_is_the_bootstraps_within_each_task():
    generator = np.random.default_rng(0)
    tasks = [generator.normal(mean, 1, size) for mean, size in ((0, 600), (1, 400), (3, 500))]

    def pooled(*samples, axis):
        return trimmed(np.concatenate(samples, axis=axis), axis)

    expected = stats.bootstrap(tasks, pooled, n_resamples=2_000, method="percentile", rng=0).confidence_interval
    centre, *bounds = statistics.stratified_iqm(tasks)
    assert centre == pytest.approx(trimmed(np.concatenate(tasks)))
    np.testing.assert_allclose(bounds, expected, atol=0.1 * np.ptp(expected))
    assert np.isnan(statistics.stratified_iqm([[0, 1], [1]], (0, 1))[1:]).all()


@pytest.mark.parametrize("count", [2, 3, 5, 10, 30, 71, 72, 100, 1_000])
def test_the_interval_of_a_mean_covers(count):
    populations = [quantiles(stats.norm), quantiles(stats.expon), *(two_humps(share, 2) for share in (0.05, 0.5, 0.95))]
    for population in populations:
        tables = draw(population, count, 800).reshape(200, 4, count)  # four points of physics in each
        low, high = np.concatenate([statistics.mean_interval(table) for table in tables], axis=1)
        assert coverage(population.mean(), low, high) >= 0.93


def test_the_interval_of_a_mean_is_open_for_few_episodes_and_near_students_for_many():
    assert statistics.mean_interval(np.arange(20)) == (-INF, INF)
    assert statistics.mean_interval([7.0] * 100) == (7, 7)
    assert np.isnan(statistics.mean_interval([NAN] + [7.0] * 100)).all()
    returns = np.random.default_rng(0).normal(size=10_000)
    expected = stats.ttest_1samp(returns, 0).confidence_interval()
    np.testing.assert_allclose(statistics.mean_interval(returns), expected, atol=0.02 * np.ptp(expected))


def test_clearly_below_is_mann_whitneys_test_against_each_groups_rival():
    generator = np.random.default_rng(0)
    group, rival = generator.integers(200, size=2_000), generator.integers(200, size=200)
    values = (generator.integers(4, size=2_000) + group % 3).astype(float)
    test = {"alternative": "less", "method": "asymptotic", "use_continuity": False}
    chances = [stats.mannwhitneyu(values[group == one], values[group == rival[one]], **test)[1] for one in range(200)]
    np.testing.assert_array_equal(statistics.is_clearly_below(values, group, rival), np.array(chances) < 0.025)


def test_a_failed_run_is_below_any_other_and_equal_groups_are_not_parted():
    values, group = np.array([NAN] * 3 + [-9] * 6), np.arange(9) // 3
    assert statistics.is_clearly_below(values, group, np.array([1, 1, 1, 1])).tolist() == [True, False, False, False]


def test_the_probability_of_being_better_is_mann_whitneys():
    ours, theirs = np.random.default_rng(0).integers(6, size=30), np.random.default_rng(1).integers(5, size=17)
    expected = stats.mannwhitneyu(ours, theirs).statistic / (30 * 17)
    assert statistics.probability_better(ours, theirs) == pytest.approx(expected)
    assert statistics.probability_better([NAN, 5], [-1e30]) == 0.5
    assert statistics.probability_better([NAN], [NAN]) == 0.5
