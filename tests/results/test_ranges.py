"""Intervals as a result gives them, which reach towards the range that each task has shown."""

import numpy as np
import pytest

from tests.results.staged import POINTS, staged

INF = np.inf
LEARNING = np.minimum(np.arange(POINTS) / 3, 1)
MANY = np.linspace(0, 0.5, 1_000)


def interval(result):
    return tuple(result.summary().loc[0, ["ci_low", "ci_high"]])


def from_twenty(scores, noise=0.0):
    """Curves that begin where an untrained agent balances CartPole, and end at the scores."""
    wobble = np.random.default_rng(0).normal(0, noise, (len(scores), POINTS))
    return 20 + (np.asarray(scores)[:, None] - 20) * LEARNING + wobble


@pytest.mark.parametrize("seeds", [2, 3, 4, 6, 8, 12, 16])
@pytest.mark.parametrize("setting", ["epsilon", "env.slip"], ids=["one task", "a task each"])
def test_the_summary_covers_normal_and_two_humped_scores(seeds, setting):
    generator, size = np.random.default_rng(seeds), len(MANY) * seeds
    cases = [(300, generator.normal(300, 40, size))]
    for share in (0.1, 0.3, 0.5, 0.7, 0.9):
        cases.append((10 + 490 * np.clip(2 * share - 0.5, 0, 1), np.where(generator.random(size) < share, 500, 10)))
    for truth, scores in cases:
        curves = from_twenty(scores, noise=2)
        summary = staged({setting: MANY}, lambda _, x=scores: x, curves=lambda _, x=curves: x, seeds=seeds).summary()
        assert ((summary.ci_low <= truth) & (truth <= summary.ci_high)).mean() >= 0.93, truth
        if setting == "epsilon":
            assert np.isfinite(summary[["ci_low", "ci_high"]]).all(axis=None)


def test_seeds_that_all_succeed_allow_for_others_that_stay_where_training_began():
    result = staged(None, lambda _: [500] * 8, curves=lambda _: from_twenty([500] * 8), seeds=8)
    failures = 1 - 0.025 ** (1 / 8)
    assert interval(result) == pytest.approx((500 - 480 * (2 * failures - 0.5), 500))


@pytest.mark.parametrize(("seeds", "expected"), [(2, (-INF, INF)), (12, (-INF, INF)), (13, (10, 10))])
def test_few_seeds_that_all_fail_cannot_know_what_success_would_score(seeds, expected):
    result = staged(None, lambda _: [10] * seeds, curves=lambda _: from_twenty([10] * seeds, 2), seeds=seeds)
    assert interval(result) == expected


def test_other_configurations_show_the_range_but_other_tasks_do_not():
    def score(runs):
        return np.where(runs.configuration == 3, 500, 10)

    def failures(setting):
        result = staged({setting: [0.1, 0.2, 0.3, 0.4]}, score, curves=lambda runs: from_twenty(score(runs)))
        return result.summary().set_index("configuration").ci_high[0]

    successes = 1 - 0.025 ** (1 / 4)
    assert failures("epsilon") == pytest.approx(10 + 490 * (2 * successes - 0.5))
    assert failures("env.slip") == INF


def test_a_time_before_any_episode_ended_counts_as_where_training_began():
    curves = np.where(np.arange(POINTS) < 4, np.nan, np.ones((4, 1)))
    low, high = interval(staged(None, lambda _: [1] * 4, curves=lambda _: curves))
    assert (low, high) == pytest.approx((2 * 0.025 ** (1 / 4) - 0.5, 1))
