"""`train`, `sweep` and `confirm`, and the rules that hold for every sweep."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxrl
from jaxrl.engine import programs
from jaxrl.sweeps import runner
from jaxrl.sweeps.api import Request
from tests import probes
from tests.sweeps.common import (
    AGENT,
    GRID,
    OPTIONS,
    WORLD,
    assert_same,
    assert_same_runs,
    chunks_of,
    counting_programs,
    sweep,
)


def test_tables_have_a_row_for_each_run_point_and_configuration(uninterrupted):
    result = uninterrupted()
    assert result.runs.run.tolist() == list(range(16))
    assert result.runs.seed.tolist() == [0, 1] * 8
    assert result.runs.learning_rate.tolist() == np.repeat(GRID["learning_rate"], 4).tolist()
    assert set(result.runs.status) == {"finished"}
    assert result.curves.step.tolist() == list(range(90, 901, 90)) * 16
    assert result.summary().iqm.is_monotonic_decreasing
    assert result.timing.steps == 16 * 900


def test_a_run_of_a_sweep_is_the_run_that_fit_trains(uninterrupted):
    agent = AGENT.replace(learning_rate=0.3, epsilon=0.8)
    state, curve = jaxrl.fit(agent, WORLD, jax.random.key(1), steps=900, log_points=10)
    result = uninterrupted()
    assert result.agent(11) == agent
    np.testing.assert_allclose(result.state(11).q, state.q, atol=1e-5)
    np.testing.assert_allclose(result.curves.query("run == 11").episode_return, curve["episode_return"], atol=1e-5)


def test_the_default_policy_is_the_best_run_of_the_best_configuration(uninterrupted):
    result = uninterrupted()
    runs = result.runs[result.runs.configuration == result.summary().configuration[0]]
    best = runs.sort_values(["score", "auc"]).run.iloc[-1]
    np.testing.assert_array_equal(result.policy()(np.arange(9)), result.state(best).q.argmax(axis=1))


def test_a_name_takes_its_preset_and_budget():
    plan = Request("q-learning", "Pits-v0", None).plan
    assert plan.bases[0].agent == jaxrl.preset("q-learning", "Pits-v0") != jaxrl.QLearning()
    assert plan.bases[0].steps == jaxrl.preset_steps("q-learning", "Pits-v0")
    assert Request(jaxrl.QLearning(), "Pits-v0", None, steps=1e3).plan.bases[0].agent == jaxrl.QLearning()


def test_randomness_comes_from_the_seed_and_not_from_the_place(uninterrupted):
    alone = sweep({"learning_rate": 0.3, "epsilon": 0.8}, seeds=[7, 1])
    assert_same_runs(alone, uninterrupted(), [1], [11])
    assert not np.array_equal(alone.state(0).q, alone.state(1).q)


def test_chunks_callbacks_and_saving_change_no_bit(uninterrupted, tmp_path):
    rows = []
    with chunks_of(37):
        result = sweep(out=tmp_path, save_seconds=1e-3, callback=rows.append)
    assert_same(result, uninterrupted())
    heard = pd.concat(rows).sort_values(["run", "step"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(heard[list(result.curves)], result.curves, check_exact=True)


def test_logging_and_evaluating_change_neither_what_is_learned_nor_the_budget(uninterrupted):
    result = sweep(log_points=20, evaluations=4)
    assert result.runs.score.tolist() == uninterrupted().runs.score.tolist()
    np.testing.assert_array_equal(result.state(11).q, uninterrupted().state(11).q)
    evaluated = result.curves.dropna(subset="eval_return")
    assert evaluated.step.tolist() == [225, 450, 675, 900] * 16
    assert evaluated.query("step == 900").eval_return.tolist() == result.runs.score.tolist()


def test_only_a_change_of_shape_compiles_again():
    with counting_programs() as found:
        sweep()
        sweep({"gamma": [0.5, 1], "env.slip": [0, 0.5], "env.max_steps": [9, 20]}, steps=1e3, seeds=[5])
        assert len(found) == 1
        sweep({"num_envs": [1, 7], "gamma": [0.5, 0.9]})
        assert len(found) == 2


def test_steps_are_the_budget_rounded_up_to_one_iteration():
    result = sweep({"num_envs": [1, 7]}, steps=20, seeds=1)
    assert result.runs.steps.tolist() == [20, 21]
    assert result.curves.query("run == 1").step.tolist() == [7, 14, 21]


def test_the_score_is_the_greedy_return_under_the_runs_own_physics():
    result = sweep({"epsilon": 1.0, "env.slip": 0.0, "env.goal_reward": [1.0, 5.0]}, steps=9_000)
    np.testing.assert_allclose(result.runs.score, [0.94, 0.94, 4.94, 4.94], rtol=1e-6)
    assert result.curves.query("run == 0").episode_return.max() < 0  # it trained by wandering at random


def test_a_figure_that_does_not_exist_yet_is_nan():
    assert sweep({"env.slip": 0.0}, steps=1).curves.episode_return.isna().all()


def test_an_endless_episode_is_cut_at_eval_max_steps():
    assert sweep(None, env=probes.Endless(max_steps=None), eval_max_steps=17).runs.score.tolist() == [17, 17]


def test_a_diverged_run_ranks_last_and_leaves_its_neighbours_alone(uninterrupted):
    # Its values overflow, and infinity less infinity is NaN.
    space = [{"learning_rate": 1.0, "gamma": 1.0, "env.step_reward": 3e38}, {"learning_rate": 0.3, "epsilon": 0.8}]
    result = sweep(space)
    assert result.runs.status.tolist() == ["diverged", "diverged", "finished", "finished"]
    assert result.runs.score[:2].isna().all()
    assert result.summary().diverged.tolist() == [2, 0]
    assert_same_runs(result, uninterrupted(), [2, 3], [10, 11])


def test_configurations_compete_within_a_task_and_the_best_needs_a_selector():
    result = sweep({"env.goal_reward": [1.0, 100.0], "learning_rate": [0.0, 0.3]})
    summary = result.summary()
    assert summary["rank"].tolist() == [1, 2, 1, 2]
    assert summary.learning_rate.tolist() == [0.3, 0.0, 0.3, 0.0]
    with pytest.raises(jaxrl.InputError, match="several tasks"):
        result.policy()
    assert result.env(where={"env.goal_reward": 1.0}).goal_reward == 1


def test_several_agents_and_environments_share_one_sweep(uninterrupted):
    agents = {"slow": AGENT.replace(learning_rate=0.0), "quick": AGENT.replace(learning_rate=0.3, epsilon=0.8)}
    result = sweep(None, agents, {"dry": WORLD.replace(slip=0.0), "wet": WORLD})
    assert result.runs[["env", "agent"]][::2].values.tolist() == [
        [env, agent] for env in ("dry", "wet") for agent in agents
    ]
    assert_same_runs(result, uninterrupted(), [6, 7], [10, 11])
    assert result.aggregate().agent.tolist() == ["quick", "slow"]
    assert result.probability_better({"agent": "quick"}, {"agent": "slow"}) == 1


def test_init_starts_every_run_from_a_state(uninterrupted):
    learned = uninterrupted().state(11)
    result = sweep({"learning_rate": 0.0}, init=learned)
    np.testing.assert_array_equal(result.state(1).q, learned.q)


def test_device_memory_does_not_follow_the_steps():
    def size(steps):
        return jaxrl.dry_run(AGENT, WORLD, GRID, steps=steps).device_bytes

    assert size(1e3) == size(1e9)


@pytest.mark.parametrize("saved", [False, True])
def test_keep_limits_the_policies_while_the_sweep_runs(uninterrupted, tmp_path, monkeypatch, saved):
    monkeypatch.setattr(runner, "MAX_UNSAVED_BYTES", 0)
    held, drop = [], runner.Runner.drop_states

    def dropping(self):
        drop(self)
        held.append(sum(len(record.state_runs) for record in self.ledger.records))

    monkeypatch.setattr(runner.Runner, "drop_states", dropping)
    result = sweep(keep=2, out=tmp_path if saved else None)
    assert len(held) > 2 and set(held) == {4}
    result = jaxrl.load(tmp_path) if saved else result
    ranked = result.summary().configuration
    assert_same_runs(result, uninterrupted(), result.runs.run[result.runs.configuration.isin(ranked[:2])])
    with pytest.raises(jaxrl.InputError, match="not kept"):
        result.state(2 * ranked[2])


def test_confirm_retrains_the_leaders_on_seeds_that_had_no_part_in_the_choice(uninterrupted):
    result = uninterrupted()
    confirmed = jaxrl.confirm(result, seeds=4, top=2)
    leaders = result.summary()[list(GRID)][:2]
    assert confirmed.configurations.equals(leaders)
    assert_same_runs(confirmed, sweep(leaders.to_dict("records"), seeds=[2, 3, 4, 5]))
    assert jaxrl.confirm(confirmed, seeds=2, top=1).runs.seed.tolist() == [6, 7]


def test_dry_run_counts_without_compiling_or_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(programs.Programs, "build", None)
    space = {"num_envs": [1, 7], "gamma": [0.5, 0.9, 1]}
    estimate = jaxrl.dry_run(AGENT, WORLD, space, steps=20, seeds=5, out=tmp_path / "new")
    assert estimate[:4] == (30, 6, 2, 15 * 20 + 15 * 21)
    assert not (tmp_path / "new").exists()


def test_an_error_in_the_callback_keeps_what_was_done():
    def fail(rows):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        sweep(callback=fail)
    assert jaxrl.partial_result().runs.steps.max() > 0


class Scored(jaxrl.QLearning):
    score: float = 0.0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"learnig_rate": [0.1]}}, "did you mean 'learning_rate'"),
        ({"space": {"slip": [0.1]}}, "write it as env.slip"),
        ({"space": {"env.slop": [0.1]}}, "did you mean 'slip'"),
        ({"space": {"gamma": [0.9, float("nan")]}}, "gamma must be"),
        ({"space": {"gamma": []}}, "no values for gamma"),
        ({"space": {"score": [1.0]}, "agent": Scored()}, "column score"),
        ({"space": {"gamma": np.linspace(0, 1, 5_000), "epsilon": np.linspace(0, 1, 5_000)}}, "50,000,000 runs"),
        ({"space": {"num_envs": range(1, 10_002)}}, "10,001 shapes"),
        (
            {"space": {"num_envs": 2**23, "hidden": (4_096,)}, "env": probes.Counter(), "agent": jaxrl.PPO()},
            "One run needs .* GB",
        ),
        ({"space": None, "seeds": 10**6, "log_points": 10**5}, "results would take .* GB"),
        ({"seeds": 0}, "seeds must be at least 1"),
        ({"seeds": [1, 1]}, "listed twice"),
        ({"seeds": range(10**12)}, "1,000,000,000,000 seeds"),
        ({"seeds": "8"}, "seeds must be a whole number"),
        ({"steps": None}, "Give steps"),
        ({"steps": 0.5}, "steps must be a whole number"),
        ({"env": "CartPole-v1"}, "Discrete observations"),
        ({"agent": [AGENT, AGENT]}, "same name"),
        ({"agent": jaxrl.QLearning}, "name or an instance"),
        ({"strategy": "halve"}, "did you mean 'halving'"),
        ({"sedes": 2}, "did you mean 'seeds'"),
        ({"evaluations": 11}, "must not exceed log_points"),
        ({"init": "best.safetensors"}, "init is a state"),
        ({"init": {"q": jnp.zeros(3)}}, "another kind of agent"),
        ({"callback": 3}, "callback must be a function"),
        ({"save_seconds": 0}, "save_seconds must be above 0"),
    ],
)
def test_bad_input_is_refused_before_anything_is_compiled_or_written(arguments, message, tmp_path, monkeypatch):
    monkeypatch.setattr(programs.Programs, "build", None)
    with pytest.raises(jaxrl.InputError, match=message):
        sweep(**arguments, out=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_train_is_a_sweep_of_one_configuration(uninterrupted):
    result = jaxrl.train(AGENT.replace(learning_rate=0.3, epsilon=0.8), WORLD, **OPTIONS)
    assert_same_runs(result, uninterrupted(), [0, 1], [10, 11])


def test_a_fresh_process_reads_a_halving_sweep_from_its_folder_alone(uninterrupted, tmp_path):
    result = sweep(strategy="halving", out=tmp_path)
    code = "import sys, jaxrl; r = jaxrl.load(sys.argv[1]); print(r.summary().configuration.tolist(), r.policy()(0))"
    printed = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == f"{result.summary().configuration.tolist()} {result.policy()(0)}"
