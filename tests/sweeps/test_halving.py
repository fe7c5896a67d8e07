import copy
import itertools
import pickle

import numpy as np
import pytest

import jaxrl
from jaxrl.engine.tiles import Trainer
from jaxrl.results import ranking
from tests.sweeps.common import GRID, WORLD, assert_same_runs, counting_programs, interrupted, sweep
from tests.sweeps.scripted import Lever, Scripted, search


def test_each_rung_keeps_a_third_and_pays_only_for_those():
    paces = np.linspace(0.1, 0.8, 8)
    result = search("halving", paces)
    assert result.summary().steps.tolist() == [900, 300, 300, 100, 100, 100, 100, 100]
    assert result.runs.status.value_counts().to_dict() == {"stopped": 7, "finished": 1}
    estimate = jaxrl.dry_run(Scripted(), Lever(), {"pace": paces}, steps=900, strategy="halving")
    assert result.timing.steps == result.runs.steps.sum() == estimate.steps == 2_000


def test_a_survivor_ends_as_it_would_have_in_the_full_sweep(uninterrupted):
    result = uninterrupted("halving")
    assert_same_runs(result, uninterrupted(), result.runs.query("status == 'finished'").run)


def test_the_survivors_are_those_that_scored_best_at_each_rung(uninterrupted):
    evaluated = sweep(log_points=9, evaluations=9).curves
    steps = uninterrupted("halving").runs.groupby("configuration").steps.min()
    for rung in (100, 300):
        scores = evaluated[evaluated.step == rung].eval_return.to_numpy(float).reshape(8, 2).mean(axis=1)
        assert scores[steps > rung].min() > scores[steps == rung].max()


def test_each_task_keeps_its_own_survivors():
    summary = sweep(GRID | {"env.goal_reward": [1.0, 100.0]}, strategy="halving").summary()
    assert summary[summary.steps == 900]["env.goal_reward"].tolist() == [1, 100]


def test_one_program_serves_every_rung_with_little_padding(monkeypatch):
    computed, train = [], Trainer.train

    def training(trainer, tile, lane):
        computed.append(len(tile.inputs.seed) * (tile.until - {100: 0, 300: 100, 900: 300}[tile.until]))
        return train(trainer, tile, lane)

    monkeypatch.setattr(Trainer, "train", training)
    with counting_programs() as found:
        result = sweep({"learning_rate": np.linspace(0.1, 0.9, 36)}, strategy="halving", tile_width=None)
    assert len(found) == 1
    assert sum(computed) <= 1.1 * result.runs.steps.sum()


def test_a_result_in_use_pickles_and_copies(uninterrupted):
    result = uninterrupted("halving")
    expected, policy = repr(result), result.policy()
    for again in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result), copy.copy(result)):
        assert repr(again) == expected
        assert again.policy()(np.arange(9)).tolist() == policy(np.arange(9)).tolist()


def test_equal_scores_go_on_together():
    result = sweep({"learning_rate": 0.0, "gamma": [0.6, 0.7, 0.8, 0.9]}, strategy="halving")
    assert set(result.runs.status) == {"finished"}
    assert set(result.summary()["rank"]) == {1}


def test_the_area_parts_equal_scores_only_once_they_have_been_learned():
    space, dry = {"epsilon": [0.1, 0.4, 0.9]}, WORLD.replace(slip=0.0)
    idle = sweep(space | {"learning_rate": 0.0}, env=dry.replace(step_reward=0.0), strategy="halving")
    assert idle.runs.score.nunique() == 1 < idle.runs.auc.nunique()
    assert set(idle.runs.status) == {"finished"}
    learned = sweep(space | {"learning_rate": 1.0}, env=dry, steps=18_000, strategy="halving")
    assert np.ptp(learned.runs.score) < 1e-6
    assert learned.runs.steps.tolist() == [18_000] * 2 + [2_000] * 4


def test_the_order_of_the_space_changes_no_decision(uninterrupted):
    backward = sweep({name: values[::-1] for name, values in reversed(GRID.items())}, strategy="halving")
    columns = [*GRID, "steps", "iqm", "rank"]
    assert backward.summary()[columns].equals(uninterrupted("halving").summary()[columns])


def test_no_run_is_judged_before_it_has_had_a_share_of_learning():
    result = search("halving", [0.1, 0.2, 0.3], warmup=450)
    assert result.runs.steps.tolist() == [500, 500, 900]
    assert (
        result.timing.steps
        == jaxrl.dry_run(Scripted(warmup=450), Lever(), {"pace": [0.1, 0.2, 0.3]}, steps=900, strategy="halving").steps
    )


@pytest.mark.parametrize("paces", list(itertools.permutations([0.0, 0.001, 1.0]))[::2])
def test_what_learns_nothing_does_not_win_while_the_others_get_worse_first(paces):
    result = search("halving", paces, warmup=450, dip=100)
    assert result.agent().pace == 1
    assert sorted(result.runs.steps) == [600, 600, 900]


def test_sampled_play_decides_where_it_is_clearly_the_better():
    result = search("halving", [0.1, 0.3, 0.2], greedy_share=-1.0)
    assert result.runs.steps.tolist() == [100, 900, 100]
    assert result.summary().ranked_by[0] == "sampled_score"
    assert jaxrl.confirm(search(None, [0.1, 0.3], greedy_share=-1.0), 4, top=1, progress=False).agent().pace == 0.3


@pytest.mark.slow
def test_td3_that_never_learns_does_not_win():
    space = {"learning_rate": [1e-8, 1e-4, 1e-3]}
    result = jaxrl.sweep("td3", "MountainCarContinuous-v0", space, strategy="halving", progress=False)
    assert result.agent().learning_rate != 1e-8
    assert result.runs.steps.min() > result.agent().learning_starts


def test_a_decision_that_is_stored_stands(tmp_path, monkeypatch):
    stopped = interrupted(lambda: sweep(strategy="halving", out=tmp_path), 14).runs.status == "stopped"
    assert stopped.any()
    monkeypatch.setattr(ranking, "levels", lambda values, _: np.nan_to_num(values))  # the worst would now lead
    result = sweep(strategy="halving", out=tmp_path)
    assert set(result.runs.steps[stopped]) == {100}
    assert result.runs.steps[~stopped].min() >= 300


@pytest.mark.parametrize(
    ("arguments", "message"), [({"steps": 8}, "need 9 iterations"), ({"space": None}, "give a search space")]
)
def test_what_cannot_be_halved_is_refused(arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        sweep(strategy="halving", **arguments)
