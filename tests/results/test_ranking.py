"""Summaries, notes and comparisons of sweeps whose scores are made up, so that the right answers are known."""

import functools
import itertools
import json

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import jaxrl
from jaxrl.engine.plan import Plan
from jaxrl.results import ranking, tables
from jaxrl.results.timing import Timing
from tests.results.staged import POINTS, STEPS, staged

NAN = np.nan


def made_up(space, scores, areas=0.0, agent=None, env="CartPole-v1", **arguments):
    """A result with these scores, [configuration, seed], in which NaN stands for a run that diverged."""
    scores = np.array(scores, float).reshape(len(scores), -1)

    def per_run(values):
        values = np.asarray(values)
        return np.broadcast_to(values.reshape(len(values), -1) if values.ndim else values, scores.shape).ravel()

    figures = {"sampled_score", "sampled_noise", "value_error", "cut_episodes", "invalid"} & arguments.keys()
    arguments |= {name: per_run(arguments[name]) for name in figures}
    arguments = {"seeds": scores.shape[1], "agent": agent or jaxrl.PPO(), "env": env} | arguments
    curves = np.repeat(per_run(areas)[:, None], POINTS, axis=1)
    return staged(space, lambda _: scores.ravel(), curves=lambda _: curves, **arguments)


def advice(result):
    return [note for note in result.notes() if "further" in note or "more seeds" in note or "luck" in note]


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


def test_a_failed_seed_counts_as_the_worst_of_its_task():
    result = made_up(
        RATES,
        [[500, NAN, NAN, NAN], [400, 400, 400, NAN], [0, 20, 20, 100]],
        invalid=[[0, 1, 0, 0], [0] * 4, [0] * 4],
        seeds=4,
    )
    summary = result.summary()
    assert summary[["configuration", "seeds", "diverged", "invalid"]].values.tolist() == [
        [2, 4, 0, 0],
        [1, 4, 1, 0],
        [0, 4, 2, 1],
    ]
    assert not (summary.iqm[2] > 0) and not (summary["mean"][2] > 125)
    assert result.runs.status[:3].tolist() == ["finished", "invalid", "diverged"]
    assert any(note.startswith("1 of 12 runs are invalid, because the environment") for note in result.notes())


def test_leaders_are_tied_when_the_seeds_do_not_tell_them_apart():
    result = made_up(RATES, [[1, 2, 3, 4], [10, 11, 12, 13], [9, 10, 11, 12]])
    assert result.summary().tied.tolist() == [True, True, False]
    assert advice(result) == ["2 configurations are tied for the lead; more seeds may part them."]
    assert advice(made_up(RATES, [[1, 2, 3, 4], [10, 11, 12, 13], [5, 6, 7, 8]])) == []


def test_equal_configurations_share_a_rank_and_get_no_advice():
    result = made_up(RATES, [[5, 6], [5, 6], [5, 6]])
    assert result.summary()[["rank", "at_edge"]].values.tolist() == [[1, ""]] * 3
    assert advice(result) == advice(made_up(RATES, [5, 5, 5])) == []
    assert "All 3 configurations have the same score, so there is no leader." in result.notes()
    assert made_up(RATES, [0.9, 0.1, np.float32(0.9)]).summary()["rank"].tolist() == [1, 1, 3]


def test_no_order_of_the_space_or_the_seeds_changes_which_of_equals_is_taken():
    taken = set()
    for rates, names, seeds in zip(
        itertools.permutations(RATES["learning_rate"]), itertools.cycle([1, -1]), itertools.permutations([4, 2, 7])
    ):
        result = made_up(
            dict([("learning_rate", list(rates)), ("gamma", [0.9, 0.5][::names])][::names]),
            np.ones((6, 3)),
            seeds=seeds,
        )
        best, kept = result.runs.loc[result.best_run()], result.runs[ranking.may_lead(result.plan, result.ledger, 1)]
        assert set(kept.configuration) == {best.configuration}
        listed = tuple(map(tuple, result.summary()[["learning_rate", "gamma"]].values))
        taken.add((best.learning_rate, best.gamma, best.seed, listed))
    assert len(taken) == 1


def test_sampled_play_ranks_a_task_where_it_is_clearly_the_better():
    space = {"env.length": [0.5, 1.0], "gamma": [0.9, 0.99]}
    result = made_up(space, [-200, -190, 50, 40], sampled_score=[-12, -30, 30, 45], sampled_noise=1.0)
    summary = result.summary()
    assert summary.ranked_by.tolist() == ["sampled_score"] * 2 + ["score"] * 2
    assert summary[["configuration", "iqm", "score"]].values.tolist() == [
        [0, -12, -200],
        [1, -30, -190],
        [2, 50, 50],
        [3, 40, 40],
    ]
    assert result.best_run({"env.length": 0.5}) == 0 and result.best_run({"env.length": 0.5}, "greedy_score") == 1
    assert result.probability_better({"gamma": 0.9}, {"gamma": 0.99}) == 1
    assert result.aggregate().iqm.tolist() == [1, 0]
    assert ranking.may_lead(result.plan, result.ledger, 1).tolist() == [True, False, True, False]
    assert "Ranked by sampled_score on 1 of 2 tasks" in repr(result)


def test_a_lead_that_the_luck_of_the_episodes_explains_changes_nothing():
    result = made_up(RATES, [0.5, 0.4, 0.3], sampled_score=[0.4, 0.7, 0.3], sampled_noise=0.1)
    assert (set(result.summary().ranked_by), order(result)) == ({"score"}, [0, 1, 2])
    assert order(result, "sampled_score") == [1, 0, 2]


def test_an_agent_without_a_distribution_competes_with_its_score():
    agents = {"ppo": jaxrl.PPO(), "dqn": jaxrl.DQN(), "pqn": jaxrl.PQN()}
    result = made_up(None, [-200, -5, -50], agent=agents, sampled_score=[-12, NAN, NAN], sampled_noise=1.0)
    assert result.summary()[["agent", "iqm"]].values.tolist() == [["dqn", -5], ["ppo", -12], ["pqn", -50]]


def test_keep_holds_the_leaders_of_both_ways_of_playing_until_the_last_run_is_in():
    figures = {"sampled_score": [0, 5, 0, NAN], "sampled_noise": 0.1, "iteration": np.array([STEPS] * 3 + [0])}
    result = made_up({"gamma": [0.6, 0.7, 0.8, 0.9]}, [9, 1, 0, 0], **figures)
    assert ranking.may_lead(result.plan, result.ledger, 1).tolist() == [True, True, False, True]


def test_agents_that_predict_are_ranked_by_their_value_error():
    errors = [[0.5, 0.6], [0.1, 0.2], [0.3, 0.4]]
    result = made_up(RATES, np.ones((3, 2)), agent=jaxrl.TDPrediction(), env="Pits-v0", value_error=errors)
    summary = result.summary()
    assert (set(summary.ranked_by), order(result), result.best_run()) == ({"value_error"}, [1, 2, 0], 2)
    assert summary.iqm.tolist() == pytest.approx([0.15, 0.35, 0.55])
    assert ((summary.ci_low >= 0) & (summary.ci_low <= summary.iqm) & (summary.iqm <= summary.ci_high)).all()
    assert result.probability_better(1, 0) == 1
    assert result.aggregate().learning_rate.tolist() == [1e-3, 1e-2, 1e-4]


def test_the_table_counts_cut_episodes_and_has_no_column_that_does_not_apply():
    result = made_up(RATES, [[3, 3], [2, 2], [1, 1]], cut_episodes=[0, 0, 32])
    assert result.summary().cut_episodes.tolist() == [0, 0, 64]
    assert any(note.startswith("64 of 192 greedy scoring episodes were cut") for note in result.notes())
    plain = made_up(RATES, [3, 2, 1])
    assert not {"cut_episodes", "invalid", "sampled_score", "value_error"} & {*plain.summary(), *plain.runs}


def test_the_notes_tell_how_the_runs_came_about():
    result = made_up(RATES, [3, 2, 1])
    result.plan.notes.append("The code could not be compared.")
    result.timing = Timing(trained_runs=1, reused_runs=2)
    assert repr(result).endswith("The code could not be compared.\nTrained 1 run and reused 2.")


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
    assert made_up(space, scores).summary().at_edge[0] == expected


@pytest.mark.parametrize(
    ("scores", "is_advised"),
    [
        ([[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]], True),
        ([[1, 2, 3, 4], [5, 7, 9, 11], [6, 8, 10, 12]], False),
        ([[1, 2, 3, 4], [9, 9, 9, 9], [9, 9, 9, 9]], False),
        ([1, 2, 3], False),
    ],
)
def test_going_further_is_advised_only_on_a_trend(scores, is_advised):
    assert (
        any("highest learning_rate; try going further" in note for note in made_up(RATES, scores).notes()) == is_advised
    )


def test_a_setting_that_makes_no_difference_is_not_at_an_edge():
    result = made_up(RATES | {"gamma": [0.5, 0.9]}, np.repeat([1, 2, 3], 2)[:, None] + np.arange(4) / 10)
    assert result.summary().at_edge[:3].tolist() == ["learning_rate", "learning_rate", ""]
    assert len(advice(result)) == 1


@pytest.mark.parametrize(("best", "expected"), [(1.2e-5, "learning_rate"), (1e-4, ""), (0.08, "learning_rate")])
def test_a_drawn_value_is_at_the_edge_when_near_an_end_of_its_range(best, expected):
    space = {"learning_rate": jaxrl.log_uniform(1e-5, 1e-1)}
    rates = made_up(space, np.zeros(64), samples=64).runs.learning_rate
    result = made_up(space, -np.abs(np.log(rates / best)), samples=64)
    assert result.summary().at_edge[0] == expected
    assert any("further" in note for note in result.notes()) == bool(expected)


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
    assert table[["gamma", "tasks", "iqm", "rank"]].values.tolist() == [[0.9, 2, 1, 1], [0.99, 2, 0.5, 2]]
    assert ((table.ci_low < table.iqm) & (table.iqm <= table.ci_high)).all()
    assert result.aggregate(baselines={"CartPole-v1": (0, 10)}).iqm.tolist() == [50.5, 0.75]
    for baselines, message in (({}, "no .* for CartPole-v1"), ({"CartPole-v1": (1, 1)}, "the lower first")):
        with pytest.raises(jaxrl.InputError, match=message):
            result.aggregate(baselines=baselines)


def test_runs_that_are_all_alike_are_all_the_best():
    assert made_up(None, [[0.9] * 4]).aggregate().iqm.tolist() == [1]
    assert made_up(RATES, [[0, 0], [0, NAN], [0, 0]]).aggregate()[["iqm", "rank"]].values.tolist() == [
        [1, 1],
        [1, 1],
        [0.5, 3],
    ]


def test_every_row_of_an_aggregate_covers_the_same_tasks():
    def finishing(*configurations):
        return lambda runs: np.where(runs.configuration.isin(configurations), STEPS, 100)

    shared = made_up(TWO_TASKS, SCORES, iteration=finishing(0, 1, 2)).aggregate()
    assert shared[["gamma", "tasks"]].values.tolist() == [[0.9, 2]]
    agents = {"ppo": jaxrl.PPO(), "a2c": jaxrl.A2C()}
    apart = made_up(TWO_TASKS, [*SCORES, *[[-5, -6]] * 4], agent=agents, iteration=finishing(0, 3, 4, 6)).aggregate()
    assert apart[["agent", "gamma", "tasks"]].values.tolist() == [["ppo", "by task", 2], ["a2c", 0.9, 2]]


def test_where_finds_a_number_in_either_precision():
    assert made_up({"gamma": np.array([0.5, 0.1], np.float32)}, [1, 2]).select({"gamma": 0.1}).tolist() == [1]
    assert made_up({"gamma": [0.5, 0.1]}, [1, 2]).select({"gamma": np.float32(0.1)}).tolist() == [1]
    with pytest.raises(jaxrl.InputError, match="No configuration"):
        made_up({"gamma": [0.5, 0.1]}, [1, 2]).select({"gamma": 0.1001})


class Torso(nn.Module):
    squash: object

    def __call__(self, inputs):
        return self.squash(inputs)


def constant(rate, step):
    return rate


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("learning_rate", [lambda step: 0.1, lambda step: 0.2]),
        ("learning_rate", [functools.partial(constant, 0.1), functools.partial(constant, 0.2)]),
        ("network", [Torso(lambda x: x), Torso(lambda x: 2 * x)]),
    ],
)
def test_things_of_one_name_have_labels_of_their_own(name, values):
    result = made_up({name: values}, [1, 2])
    labels = result.configurations[name].tolist()
    assert len(set(labels)) == 2
    assert made_up({name: values[::-1]}, [1, 2]).configurations[name].tolist() == labels[::-1]
    loaded = jaxrl.Result(Plan.from_json(json.loads(json.dumps(result.plan.to_json()))), result.ledger)
    assert loaded.configurations[name].tolist() == labels
    for one, (number, value) in itertools.product((result, loaded), enumerate(values)):
        assert one.select({name: value}).tolist() == one.select({name: labels[number]}).tolist() == [number]


def test_a_plan_comes_back_from_its_json():
    space = [{"hidden": (8, 8), "max_grad_norm": None}, {"env.length": 0.7, "activation": "relu"}, {"hidden": ()}]
    plan = made_up(space, [1, 2, 3]).plan
    again = Plan.from_json(json.loads(json.dumps(plan.to_json())))
    assert [settings for _, settings in again.configurations] == space
    assert [again.build(number) for number in range(3)] == [plan.build(number) for number in range(3)]


def test_text_in_a_table_is_never_a_formula(tmp_path):
    tables.write_csv(pd.DataFrame({"=name": ["=1+1", 'a,"b"\n'], "number": [-1.5, 2]}), tmp_path / "table.csv")
    assert pd.read_csv(tmp_path / "table.csv").to_dict("list") == {"'=name": ["'=1+1", 'a,"b"\n'], "number": [-1.5, 2]}
