import itertools

import numpy as np
import pandas as pd
import pytest

import jaxrl
from jaxrl.results import ranking
from tests.sweeps.common import GRID, STRATEGIES, assert_same_runs, interrupted, sweep
from tests.sweeps.scripted import search

THREE_GENERATIONS = STRATEGIES["population"]


def generations(result, seed):
    return [rows.set_index("run") for _, rows in result.lineage[result.lineage.seed == seed].groupby("generation")]


@pytest.mark.parametrize("seed", [0, 1])
def test_the_worst_take_the_nudged_settings_of_the_best(uninterrupted, seed):
    tables = generations(uninterrupted("population"), seed)
    assert [set(table.step) for table in tables] == [{300}, {600}, {900}]
    for before, after in itertools.pairwise(tables):
        is_new = after.parent != after.index
        assert is_new.tolist() == (before.score < before.score.nsmallest(3).max() - 1e-6).tolist()
        assert (before.score[after.parent[is_new]] >= before.score.nlargest(2).min() - 1e-6).all()
        pd.testing.assert_frame_equal(after.loc[~is_new, list(GRID)], before.loc[~is_new, list(GRID)])
        for _, child in after[is_new].iterrows():
            parent, signs = before.loc[int(child.parent)], np.array([-1, 1])
            rates = np.clip(parent.learning_rate * 900.0 ** (0.15 * signs), 0.001, 0.9)
            epsilons = np.clip(parent.epsilon + 0.7 * 0.15 * signs, 0.1, 0.8)
            assert np.isclose(child.learning_rate, rates).any() and np.isclose(child.epsilon, epsilons).any()


def test_a_member_that_is_never_replaced_trains_as_if_alone(uninterrupted):
    lineage = uninterrupted("population").lineage
    untouched = (lineage.parent == lineage.run).groupby(lineage.run).all()
    assert 8 <= untouched.sum() < 16
    assert_same_runs(uninterrupted("population"), uninterrupted(), untouched.index[untouched])


def test_a_copy_takes_its_parents_state_and_trains_with_its_new_settings():
    space, strategy = {"learning_rate": [0.0, 0.3]}, jaxrl.Population(generations=2)
    result = sweep(space, seeds=1, strategy=strategy)
    assert result.lineage.parent.tolist() == [0, 1, 1, 1]
    assert result.runs.ancestor.tolist() == [1, 1]
    assert result.runs.learning_rate.tolist() == pytest.approx(result.lineage.learning_rate[2:].tolist())
    assert result.agent(0).learning_rate == pytest.approx(result.lineage.learning_rate[2])

    # A nudge too small to change a float32 leaves the copy its parent's twin, since they share a seed.
    twins = sweep(space, seeds=1, strategy=strategy.replace(mutation=1e-12))
    assert twins.state(1).q.any()
    np.testing.assert_array_equal(twins.state(0).q, twins.state(1).q)


def test_no_member_is_replaced_while_its_equal_is_kept():
    halves = jaxrl.Population(generations=2, replace_fraction=0.5)
    lineage = sweep({"learning_rate": 0.0, "gamma": [0.6, 0.7, 0.8, 0.9]}, strategy=halves).lineage
    assert (lineage.parent == lineage.run).all()


def test_the_order_of_the_space_changes_no_selection(uninterrupted):
    backward = sweep({name: values[::-1] for name, values in GRID.items()}, strategy=THREE_GENERATIONS)
    mirrored = np.arange(16).reshape(8, 2)[::-1].ravel()
    assert_same_runs(backward, uninterrupted("population"), range(16), mirrored)
    assert backward.agent() == uninterrupted("population").agent()


def test_generations_share_out_what_the_warm_up_leaves_and_sampled_play_selects():
    lineage = search(THREE_GENERATIONS, [0.1, 0.4, 0.2, 0.3], warmup=600, greedy_share=-1.0).lineage
    assert lineage.step.unique().tolist() == [700, 800, 900]
    assert lineage.parent[4:8].tolist() == [1, 1, 2, 3]
    assert lineage.sampled_score.equals(-lineage.score)


def test_a_selection_that_is_stored_stands(tmp_path, monkeypatch):
    def call():
        return sweep(seeds=1, strategy=THREE_GENERATIONS, out=tmp_path)

    before = interrupted(call, 23).lineage
    assert (before.generation == 1).sum() == 8 and (before.parent != before.run).any()
    monkeypatch.setattr(ranking, "levels", lambda values, _: np.argsort(np.argsort(values)))  # the worst would now lead
    columns = ["run", "generation", "parent", *GRID]
    pd.testing.assert_frame_equal(call().lineage[columns][:16], before[columns][:16])


def test_each_seed_is_a_population_of_its_own(uninterrupted):
    alone = sweep(seeds=[1], strategy=THREE_GENERATIONS)
    assert_same_runs(alone, uninterrupted("population"), range(8), range(1, 16, 2))


def test_keep_holds_the_best_member_of_each_population(uninterrupted):
    result = sweep(strategy=THREE_GENERATIONS, keep=1)
    best = result.runs.sort_values(["score", "auc"], kind="stable").groupby("seed").run.last()
    assert_same_runs(result, uninterrupted("population"), best)
    assert sum(len(record.state_runs) for record in result.ledger.records) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": None}, "several members"),
        ({"space": {"num_envs": [1, 7]}}, "share their shapes"),
        ({"space": {"env.slip": [0, 0.1]}}, "one environment and physics"),
        ({"space": {"gamma": jaxrl.uniform(0, 1.01)}, "samples": 2}, "gamma must be"),
        ({"steps": 2}, "3 generations need"),
    ],
)
def test_what_cannot_be_a_population_is_refused(arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        sweep(strategy=THREE_GENERATIONS, **arguments)


def test_a_population_has_no_configuration_to_confirm(uninterrupted):
    with pytest.raises(jaxrl.InputError, match="change as it trains"):
        jaxrl.confirm(uninterrupted("population"))
