"""Rankings of sweeps that really train, read as a user reads them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl

sweep = functools.partial(jaxrl.sweep, seeds=4, steps=9_000, tile_width=4, progress=False)


class Lottery(jaxrl.Env):
    """Pays one normal draw with a mean of 0. Each `salt` has draws of its own."""

    salt: int = 0
    observation_space = property(lambda self: jaxrl.Discrete(1))
    action_space = property(lambda self: jaxrl.Discrete(2))

    def reset(self, key):
        return jnp.int32(0), jnp.int32(0)

    def step(self, key, state, action):
        return state, jaxrl.Step(state, jax.random.normal(jax.random.fold_in(key, self.salt)), True)


@pytest.mark.parametrize("seeds", [2, 4])
def test_the_interval_of_few_seeds_holds_the_truth(seeds):
    space = {"env.salt": range(1_000)}
    summary = sweep(jaxrl.QLearning(), Lottery(), space, seeds=seeds, steps=2, tile_width=2_000).summary()
    assert ((summary.ci_low <= 0) & (summary.ci_high >= 0)).mean() >= 0.93


def test_runs_that_are_all_optimal_aggregate_to_the_best_value():
    result = sweep("q-learning", "Pits-v0")
    assert result.runs.score.tolist() == pytest.approx([0.9] * 4)
    assert result.aggregate().iqm.tolist() == [1]


def test_an_aggregate_of_winners_covers_every_task():
    points = [{"env.slip": slip, "learning_rate": rate} for slip, rate in [(0, 0.1), (0, 0), (0.1, 0.2), (0.1, 0)]]
    searched = sweep("q-learning", "Pits-v0", points)
    for result in (sweep("q-learning", "Pits-v0", points, strategy="halving"), jaxrl.confirm(searched, 2, top=1)):
        assert result.aggregate().tasks.tolist() == [2]


def test_where_all_tie_none_leads_and_no_edge_is_advised():
    result = sweep("q-learning", "Pits-v0", {"gamma": [0.5, 0.6, 0.7], "learning_rate": 0.0})
    assert result.summary()["rank"].tolist() == [1, 1, 1]
    assert "further" not in " ".join(result.notes())


def test_prediction_is_ranked_by_its_error():
    result = sweep("td-prediction", "RandomWalk-v0", {"learning_rate": [0.0001, 0.9, 0.05]}, steps=2_000)
    assert result.summary().learning_rate.tolist() == [0.05, 0.9, 0.0001]


def test_the_table_counts_episodes_that_were_cut():
    result = sweep(jaxrl.QLearning(learning_rate=0.0), "CliffWalking-v1", steps=10)
    assert "128 of 128 greedy scoring episodes were cut" in repr(result)
    assert result.summary().cut_episodes.tolist() == [128]


def test_values_in_single_precision_are_found_as_they_were_meant():
    result = sweep("q-learning", "Pits-v0", {"learning_rate": np.float32([0.1, 0.3])})
    assert result.select({"learning_rate": 0.1}).tolist() == [0]


def test_two_lambdas_are_told_apart():
    potentials = [lambda obs: 0.0 * obs, lambda obs: 0.1 * obs]
    shaped = jaxrl.Shaped(jaxrl.make("Pits-v0"), potentials[0])
    assert sweep("q-learning", shaped, {"env.potential": potentials}, steps=10).configurations.nunique().item() == 2


def test_a_printed_result_has_only_the_columns_that_say_something():
    head, columns, *_ = repr(sweep("q-learning", "Pits-v0", seeds=1)).splitlines()
    assert head == "Result of 1 run in 1 configuration"
    assert " ".join(columns.split()) == "score (iqm) auc seeds steps"
    printed = repr(sweep("q-learning", "Pits-v0", {"learning_rate": [0.0, 0.1, 0.2]})).splitlines()
    assert " ".join(printed[1].split()) == "rank learning_rate score (iqm) ci_low ci_high auc seeds steps tied"
    assert [row.endswith("yes") for row in printed[3:6]] == [True, True, False]


def test_a_note_explains_the_rows_that_halving_stopped():
    result = sweep("q-learning", "Pits-v0", {"learning_rate": [0.0, 0.2]}, strategy="halving")
    assert "Halving stopped 1 of 2 configurations early" in repr(result)
