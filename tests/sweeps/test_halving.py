import numpy as np
import pytest

import jaxrl
from jaxrl.engine.tiles import Trainer
from tests.sweeps.common import AGENT, GRID, WORLD, assert_same_runs, counting_programs, sweep


def test_each_rung_keeps_a_third_and_pays_only_for_those(uninterrupted):
    result = uninterrupted("halving")
    assert result.summary().steps.tolist() == [900, 300, 300, 100, 100, 100, 100, 100]
    assert result.runs.status.value_counts().to_dict() == {"stopped": 14, "finished": 2}
    estimate = jaxrl.dry_run(AGENT, WORLD, GRID, steps=900, seeds=2, strategy="halving")
    assert result.timing.steps == result.runs.steps.sum() == estimate.steps == 4_000


def test_a_survivor_ends_as_it_would_have_in_the_full_sweep(uninterrupted):
    result = uninterrupted("halving")
    assert_same_runs(result, uninterrupted(), result.runs.query("status == 'finished'").run)


def test_the_survivors_are_those_that_scored_best_at_each_rung(uninterrupted):
    evaluated = sweep(log_points=9, evaluations=9).curves
    steps = uninterrupted("halving").runs.groupby("configuration").steps.min()
    for rung in (100, 300):
        scores = evaluated[evaluated.step == rung].eval_return.to_numpy(float).reshape(8, 2).mean(axis=1)
        assert scores[steps > rung].min() >= scores[steps == rung].max()
        assert scores[steps > rung].max() > scores[steps == rung].min()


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


@pytest.mark.parametrize(
    ("arguments", "message"), [({"steps": 8}, "need 9 iterations"), ({"space": None}, "give a search space")]
)
def test_what_cannot_be_halved_is_refused(arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        sweep(strategy="halving", **arguments)
