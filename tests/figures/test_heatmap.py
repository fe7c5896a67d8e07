import io

import numpy as np
import pytest

import jaxrl
from tests.results.staged import staged

GRID = {"learning_rate": [0.3, 0.1, 0.2], "epsilon": [0.0, 0.5]}
XY = ("learning_rate", "epsilon")


def total(runs):
    return 10 * runs.learning_rate + runs.epsilon


def cells(ax):
    return ax.images[0].get_array().filled(np.nan)


def marked(ax):
    """The centres of the hatched cells, and of the outlined one."""
    return [[path.vertices[:4].mean(axis=0).tolist() for path in one.get_paths()] for one in ax.collections]


def test_cells_hold_the_scores_in_ascending_order_of_the_settings():
    ax = staged(GRID, total).heatmap(*XY)
    np.testing.assert_allclose(cells(ax), [[1, 2, 3], [1.5, 2.5, 3.5]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.1", "0.2", "0.3"]
    assert {text.get_position(): text.get_text() for text in ax.texts}[1, 1] == "2.50"
    assert marked(ax) == [[], [[2, 1]]]


def test_all_of_the_best_cells_are_outlined_and_none_where_all_tie():
    assert sorted(marked(staged(GRID, lambda runs: runs.learning_rate).heatmap(*XY))[1]) == [[2, 0], [2, 1]]
    assert marked(staged(GRID, lambda runs: 1 + runs.seed).heatmap(*XY)) == [[], []]


def test_the_colour_bar_names_the_figure_that_is_ranked_by():
    sampled = staged(GRID, lambda runs: 0 * runs.seed, sampled_score=total).heatmap(*XY)
    assert (sampled.figure.axes[-1].get_ylabel(), cells(sampled).max()) == ("Sampled score", 3.5)
    error = staged(GRID, value_error=total).heatmap(*XY)
    assert (error.figure.axes[-1].get_ylabel(), marked(error)[1]) == ("Value error (lower is better)", [[0, 0]])


def test_a_cell_of_several_tasks_shows_the_best_however_they_are_listed():
    slips = np.linspace(0, 0.5, 40)
    for order in (slips, slips[::-1]):
        space = [{"env.slip": slip, "epsilon": slip} for slip in order.tolist()]
        ax = staged(space, lambda runs: runs.epsilon, seeds=1).heatmap("env.slip", "epsilon")
        assert np.nanmax(cells(ax)) == 0.5


def test_the_strength_of_shaping_is_a_setting_and_not_a_task():
    shaped = jaxrl.Shaped(jaxrl.make("Pits-v0"), potential=lambda state: 0.0 * state)
    result = staged(GRID | {"env.strength": [0.0, 1.0]}, lambda runs: total(runs) + runs["env.strength"], env=shaped)
    assert result.heatmap(*XY).figure.axes[-1].get_ylabel() == "Score, best over env.strength"
    assert marked(result.heatmap("env.strength", "epsilon"))[1] == [[1, 1]]


def test_another_setting_is_folded_into_its_best_or_given_panels_on_one_scale():
    result = staged(GRID | {"gamma": [0.5, 0.9]}, lambda runs: total(runs) - runs.gamma)
    ax = result.heatmap(*XY)
    assert cells(ax)[0, 0] == pytest.approx(0.5)
    assert ax.figure.axes[-1].get_ylabel() == "Score, best over gamma"
    axes = result.heatmap(*XY, facet="gamma")
    assert [(ax.get_title(), round(cells(ax)[0, 0], 3)) for ax in axes] == [("gamma=0.5", 0.5), ("gamma=0.9", 0.1)]
    assert axes[0].images[0].get_clim() == axes[1].images[0].get_clim()
    assert cells(result.heatmap(*XY, where={"gamma": 0.9}))[0, 0] == pytest.approx(0.1)


def test_tasks_never_share_a_cell_nor_environments_a_scale():
    axes = staged(GRID, env=["Pits-v0", "Traps-v0"]).heatmap(*XY)
    assert [ax.get_title() for ax in axes] == ["Pits-v0", "Traps-v0"]
    assert axes[0].images[0].get_clim() != axes[1].images[0].get_clim()


def test_random_values_are_binned_on_their_own_scales():
    space = {"learning_rate": jaxrl.log_uniform(1e-4, 1), "epsilon": jaxrl.uniform(0, 1)}
    scores = cells(staged(space, lambda runs: np.log10(runs.learning_rate), samples=1024, seeds=1).heatmap(*XY))
    assert scores.shape == (10, 10)
    np.testing.assert_allclose(scores.max(axis=0), np.linspace(-4, 0, 11)[1:], atol=0.02)


def test_settings_that_are_not_numbers_keep_their_order():
    space = {"hidden": [(64, 64), (8,)], "env.max_steps": [None, 10]}
    ax = staged(space, agent=jaxrl.PPO(), env="CartPole-v1").heatmap("hidden", "env.max_steps")
    assert [label.get_text() for label in (*ax.get_xticklabels(), *ax.get_yticklabels())] == [
        "64×64",
        "8",
        "none",
        "10",
    ]


def test_divergence_and_short_budgets_are_marked_and_never_the_best():
    def score(runs):
        return np.where((total(runs) == 3.5) & (runs.seed == 0), np.nan, total(runs))

    ax = staged(GRID, score, iteration=lambda runs: np.where(total(runs) == 3, 300, 1000)).heatmap(*XY)
    assert marked(ax) == [[[2, 0]], [[1, 1]]]
    assert ax.lines[0].get_xydata().round().tolist() == [[2, 1]]


def test_a_sweep_without_scores_gives_an_empty_map():
    ax = staged(GRID, iteration=0).heatmap(*XY)
    ax.figure.savefig(io.BytesIO())
    assert np.isnan(cells(ax)).all()


@pytest.mark.parametrize(
    ("names", "facet", "message"),
    [
        (("learning_rat", "epsilon"), None, "did you mean 'learning_rate'"),
        (("epsilon", "epsilon"), None, "different settings"),
        (XY, "gamma", "30 panels"),
    ],
)
def test_bad_arguments_are_refused(names, facet, message):
    with pytest.raises(jaxrl.InputError, match=message):
        staged(GRID | {"gamma": np.linspace(0.5, 1, 30)}).heatmap(*names, facet=facet)
