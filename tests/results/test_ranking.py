"""Summaries, notes and comparisons of sweeps whose scores are made up, so that the right answers are known."""

import json

import numpy as np
import pandas as pd
import pytest

import jaxrl
from jaxrl.engine.plan import Plan
from jaxrl.results import tables
from jaxrl.results.ledger import Ledger
from jaxrl.storage.outcomes import Outcome
from jaxrl.sweeps.api import Request

NAN = np.nan


def made_up(space, scores, areas=None, agent=None, **arguments):
    """A result with these scores, [configuration, seed], in which NaN stands for a run that diverged."""
    scores = np.array(scores, float).reshape(len(scores), -1)
    plan = Request(
        agent or jaxrl.PPO(), "CartPole-v1", space, steps=4, seeds=scores.shape[1], log_points=2, **arguments
    ).plan
    plan.iterations[:], plan.steps_per_iteration[:] = 4, 1
    heights = np.broadcast_to(np.reshape(np.zeros(len(scores)) if areas is None else areas, (-1, 1)), scores.shape)
    curves, runs = (
        {"episode_return": np.repeat(heights.reshape(-1, 1), 2, axis=1).astype(float)},
        np.arange(scores.size),
    )
    ledger = Ledger(scores.size)
    ledger.add(Outcome(runs, 4, scores.ravel(), np.isnan(scores.ravel()), curves, runs, {}))
    ledger.flush()
    return jaxrl.Result(plan, ledger)


def order(result, by="score"):
    return result.summary(by).configuration.tolist()


RATES = {"learning_rate": [1e-4, 1e-3, 1e-2]}


def test_the_ranking_goes_by_iqm_and_not_by_a_lucky_seed():
    result = made_up(RATES, [[0, 1, 1, 99], [2, 2, 2, 2], [-99, 3, 3, 3]])
    assert order(result) == [2, 1, 0]
    assert result.summary()[["iqm", "mean"]].values.tolist() == [[3, -22.5], [2, 2], [1, 25.25]]


def test_equal_scores_break_on_the_area_and_the_area_can_lead():
    result = made_up(RATES, [5, 5, 4], areas=[1, 2, 3])
    assert order(result) == [1, 0, 2]
    assert order(result, "auc") == [2, 1, 0]


def test_a_configuration_with_a_diverged_run_ranks_below_every_clean_one():
    result = made_up(RATES, [[NAN, NAN], [500, NAN], [-500, -500]])
    assert order(result) == [2, 1, 0]
    assert result.summary().diverged.tolist() == [0, 1, 2]
    assert result.notes()[0].startswith("3 of 6 runs diverged")


def test_leaders_are_tied_when_their_intervals_meet():
    result = made_up(RATES, [[1, 2, 3, 4], [10, 11, 12, 13], [9, 10, 11, 12]])
    assert result.summary().tied.tolist() == [True, True, False]
    assert result.notes() == ["2 configurations are tied for the lead; more seeds may part them."]
    assert made_up(RATES, [[1, 2], [10, 11], [5, 6]]).notes() == []


def test_one_seed_gives_no_interval():
    result = made_up(RATES, [1, 3, 2])
    assert result.summary()[["ci_low", "ci_high"]].isna().all(axis=None)
    assert result.notes() == ["One seed gives no interval, so this ranking may be luck."]


@pytest.mark.parametrize(
    ("space", "scores", "expected"),
    [
        (RATES, [3, 2, 1], "learning_rate"),
        (RATES, [1, 2, 3], "learning_rate"),
        (RATES, [1, 3, 2], ""),
        (RATES, [NAN, NAN, NAN], ""),
        ({"learning_rate": [1e-4, 1e-3, 1e30]}, [1, 3, 2], ""),
        ({"gamma": [0.5, 0.9, 1.0]}, [1, 2, 3], ""),  # there is nothing further to try
        ({"gamma": [0.5, 0.9, 1.0]}, [3, 2, 1], "gamma"),
        ({"activation": ["tanh", "relu"]}, [1, 2], ""),
    ],
)
def test_on_a_grid_the_edge_is_the_least_or_the_greatest_value(space, scores, expected):
    result = made_up(space, scores)
    assert result.summary().at_edge[0] == expected
    assert any("edge" in note for note in result.notes()) == bool(expected)


@pytest.mark.parametrize(("best", "expected"), [(1.2e-5, "learning_rate"), (1e-4, ""), (0.08, "learning_rate")])
def test_a_drawn_value_is_at_the_edge_when_near_an_end_of_its_range(best, expected):
    space = {"learning_rate": jaxrl.log_uniform(1e-5, 1e-1)}
    rates = made_up(space, np.zeros(64), samples=64).runs.learning_rate
    assert made_up(space, -np.abs(np.log(rates / best)), samples=64).summary().at_edge[0] == expected


def test_physics_left_alone_is_the_same_task_as_physics_spelled_out():
    result = made_up([{"gamma": 0.9}, {"env.length": 0.7}, {"env.length": 0.5}], [1, 2, 3])
    assert result.plan.task.tolist() == [0, 1, 0]
    assert result.configurations.values.tolist() == [[0.9, 0.5], [0.99, 0.7], [0.99, 0.5]]


TWO_TASKS = {"env.length": [0.5, 1.0], "gamma": [0.9, 0.99]}
SCORES = [[0, 10], [5, 10], [1000, 1000], [0, 500]]


def test_the_probability_of_being_better_is_averaged_over_tasks():
    result = made_up(TWO_TASKS, SCORES)
    assert result.probability_better(0, 1) == 0.375
    assert result.probability_better({"gamma": 0.9}, {"gamma": 0.99}) == (0.375 + 1) / 2
    with pytest.raises(jaxrl.InputError, match="different tasks"):
        result.probability_better(0, 2)
    with pytest.raises(jaxrl.InputError, match="one configuration in a task"):
        result.probability_better({"env.length": 0.5}, 0)


def test_aggregating_scales_each_task_alike():
    result = made_up(TWO_TASKS, SCORES)
    table = result.aggregate()  # scaled, the scores are 0, 1, 1, 1 against 0.5, 1, 0, 0.5
    assert table[["gamma", "tasks", "iqm", "ci_low", "ci_high"]].values.tolist() == [
        [0.9, 2, 1, 0.5, 1],
        [0.99, 2, 0.5, 0.25, 0.75],
    ]
    assert result.aggregate(baselines={"CartPole-v1": (0, 10)}).iqm.tolist() == [50.5, 0.75]
    for baselines, message in (({}, "no .* for CartPole-v1"), ({"CartPole-v1": (1, 1)}, "the lower first")):
        with pytest.raises(jaxrl.InputError, match=message):
            result.aggregate(baselines=baselines)


def test_a_plan_comes_back_from_its_json():
    space = [{"hidden": (8, 8), "max_grad_norm": None}, {"env.length": 0.7, "activation": "relu"}, {"hidden": ()}]
    plan = made_up(space, [1, 2, 3]).plan
    again = Plan.from_json(json.loads(json.dumps(plan.to_json())))
    assert [settings for _, settings in again.configurations] == space
    assert [again.build(number) for number in range(3)] == [plan.build(number) for number in range(3)]


def test_text_in_a_table_is_never_a_formula(tmp_path):
    tables.write_csv(pd.DataFrame({"=name": ["=1+1", 'a,"b"\n'], "number": [-1.5, 2]}), tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv").to_dict("list") == {"'=name": ["'=1+1", 'a,"b"\n'], "number": [-1.5, 2]}
