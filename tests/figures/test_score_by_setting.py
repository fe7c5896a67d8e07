import numpy as np
import pytest

import jaxrl
from tests.results.staged import key_of, staged

SPACE = {"learning_rate": jaxrl.log_uniform(1e-4, 1), "epsilon": jaxrl.uniform(0, 1)}


def test_each_setting_has_a_panel_with_every_configuration_the_median_and_the_best():
    result = staged(SPACE, lambda runs: 2 * runs.epsilon, samples=64)
    rate, epsilon = result.plot_settings()
    assert [(ax.get_xlabel(), ax.get_xscale()) for ax in (rate, epsilon)] == [
        ("learning_rate", "log"),
        ("epsilon", "linear"),
    ]
    dots, median, best = (line.get_xydata() for line in epsilon.lines)
    assert (len(dots), len(median), best[0, 0]) == (64, 8, result.runs.epsilon.max())
    for points in (dots, median):
        np.testing.assert_allclose(points[:, 1], 2 * points[:, 0])
    assert np.ptp(rate.lines[1].get_ydata()) < 0.6  # this setting does not matter


def test_listed_values_stand_side_by_side():
    ax = staged(
        {"gamma": [0.99, 0.5], "epsilon": [0.1, 0.2, 0.9]}, lambda runs: runs.gamma + runs.epsilon
    ).plot_settings("gamma")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.5", "0.99"]
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0, 0.7], [1, 1.19]])


def test_a_few_configurations_show_their_intervals():
    result = staged({"gamma": [0.5, 0.9]})
    (bars,) = result.plot_settings().collections
    np.testing.assert_allclose(np.array(bars.get_segments())[..., 1], result.summary()[["ci_low", "ci_high"]])


def test_unbounded_intervals_are_named_and_not_drawn():
    ax = staged({"gamma": [0.5, 0.9]}, lambda runs: 0 * runs.seed).plot_settings()
    assert (len(ax.collections), [text.get_text() for text in ax.texts]) == (0, ["unbounded intervals are not drawn"])


def test_all_of_the_best_are_starred_and_none_where_all_tie():
    space = {"gamma": [0.5, 0.7, 0.9]}
    ax = staged(space, lambda runs: runs.gamma > 0.6).plot_settings()
    assert (key_of(ax)[-1], sorted(ax.lines[-1].get_xdata())) == ("2 equal best", [1, 2])
    assert not any("best" in label for label in key_of(staged(space, lambda runs: 1 + runs.seed).plot_settings()))


def test_the_least_value_error_is_the_best_and_invalid_runs_are_marked():
    space = {"gamma": [0.5, 0.7, 0.9]}
    ax = staged(space, value_error=lambda runs: runs.gamma, invalid=lambda runs: runs.run == 0).plot_settings()
    assert (ax.get_ylabel(), key_of(ax)[-2:]) == ("Value error (lower is better)", ["invalid", "best"])
    assert ax.lines[-1].get_xydata().tolist() == [[1, 0.7]]


def test_scores_from_other_budgets_are_set_apart_and_get_no_median():
    def score(runs):
        return np.where(runs.configuration == 0, np.nan, runs.epsilon)

    result = staged(SPACE, score, samples=32, iteration=lambda runs: np.where(runs.configuration < 20, 300, 1000))
    ax = result.plot_settings("epsilon")
    assert key_of(ax) == ["part of the budget", "whole budget", "diverged", "best"]
    assert [len(line.get_xdata()) for line in ax.lines] == [19, 12, 1, 1]


def test_a_huge_search_is_thinned_and_says_so():
    assert key_of(staged(SPACE, samples=6000, seeds=1).plot_settings("epsilon"))[0] == "5,000 of 6,000"


def test_several_environments_need_a_choice():
    result = staged({"gamma": [0.5, 0.9]}, env=["Pits-v0", "Traps-v0"])
    with pytest.raises(jaxrl.InputError, match=r"where=\{'env': 'Pits-v0'\}"):
        result.plot_settings()
    assert result.plot_settings(where={"env": "Traps-v0"}).get_xlabel() == "gamma"


def test_one_configuration_is_refused():
    with pytest.raises(jaxrl.InputError, match="No setting varies"):
        staged().plot_settings()
