"""Curves and areas favour neither the episodes nor the runs that end early."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxrl
from jaxrl.engine import loop
from tests import probes

KEY = jax.random.key(0)
NAN = np.nan


class Timer(probes.Probe):
    """Costs `cost` a step, ends after as many steps as the action says, and then pays `prize`."""

    cost: float = 1.0
    prize: float = 0.0

    def step(self, key, state, action):
        ends = state + 1 >= action
        return state + 1, jaxrl.Step(0, self.prize * ends - self.cost, ends)


class Script(NamedTuple):
    envs: jaxrl.EnvBatch | None
    episodes: jax.Array


class Scripted(jaxrl.Agent):
    """Each copy's episodes last as long as its row of `lengths` says, the last entry for good."""

    lengths: tuple[tuple[int, ...], ...] = jaxrl.static(((1,),))

    def init(self, env, key):
        return Script(jaxrl.EnvBatch.start(env, key, self.num_envs), jnp.zeros(self.num_envs, jnp.int32))

    def iterate(self, env, state, key, clock):
        lengths = jnp.array(self.lengths)
        action = lengths[jnp.arange(self.num_envs), jnp.minimum(state.episodes, lengths.shape[1] - 1)]
        envs, step = state.envs.step(env, key, action)
        return Script(envs, state.episodes + step.done), jaxrl.episode_metrics(step)

    def policy(self, state):
        return jaxrl.TablePolicy(observation_space=jaxrl.Discrete(2), action_space=jaxrl.Discrete(2), q=jnp.eye(2))


def scripted(*lengths, env=Timer(), **arguments):  # noqa: B008 - frozen
    """100 steps of each copy, with a log point every 10."""
    agent = Scripted(lengths=lengths, num_envs=len(lengths))
    return jaxrl.train(agent, env, steps=100 * len(lengths), log_points=10, **arguments)


def test_a_point_takes_in_every_copy_in_results_callbacks_and_fit():
    calls = []
    result = scripted((35,), (40,), (45,), callback=calls.append)
    # Episodes end at steps 35, 40, 45, 70, 80 and 90.
    expected = [NAN] * 4 + [-40, NAN, -155 / 4, -40, -40, NAN]
    np.testing.assert_allclose(result.curves.episode_return, expected)
    np.testing.assert_allclose(result.curves.episode_length, np.negative(expected))
    pd.testing.assert_frame_equal(pd.concat(calls, ignore_index=True), result.curves, check_like=True)
    _, curves = jaxrl.fit(result.agent(), Timer(), KEY, steps=300, log_points=10)
    np.testing.assert_array_equal(curves["episode_return"], result.curves.episode_return)
    assert result.runs.auc[0] == pytest.approx((9 * -40 - 155 / 4) / 10, abs=1e-4)


@pytest.mark.parametrize(
    ("lengths", "env", "heights"),
    [
        ((30,), Timer(), [-30] * 10),  # a steady run is not flattered while it waits
        ((5, 999), Timer(), [-5] + [-95] * 9),  # nor is one early ending held against what follows
        ((999,), Timer(), [-100] * 10),
        ((5, 75, 5), Timer(), [-5] + [-75] * 7 + [-5] * 2),
        ((25,), Timer(cost=0, prize=1), [0, 0] + [1] * 8),  # a prize counts from when it is won
        ((25, 70, 5), Timer(cost=0, prize=1), [0, 0, 1, 1, 1, 0, 0, 0, 0, 1]),
        ((20, 999), Timer(cost=-1), [10, 20, 20, 20, 30, 40, 50, 60, 70, 80]),
    ],
)
def test_unfinished_episodes_count(lengths, env, heights):
    result = scripted(lengths, env=env)
    assert result.runs.auc[0] == pytest.approx(np.mean(heights))


def test_episodes_that_an_agent_abandons_count_too():
    class Afresh(Scripted):
        @property
        def steps_per_iteration(self):
            return 20

        def init(self, env, key):
            return jnp.zeros(())

        def iterate(self, env, state, key, clock):
            envs = jaxrl.EnvBatch.start(env, key, 2)
            return state, jaxrl.episode_metrics(envs.collect(env, key, 10, lambda *_: (jnp.array([6, 99]), None))[1])

    _, curves = jaxrl.fit(Afresh(), Timer(), KEY, steps=40)
    assert curves.keys() == {"step", "episode_return", "episode_length"}
    assert curves["episode_return"].tolist() == [-8, -8]


def test_quick_copies_count_once_in_the_first_value():
    curves = scripted((5,), (35,)).curves
    np.testing.assert_array_equal(curves.episode_return[:4], [NAN, NAN, NAN, -20])


def test_a_run_resumes_to_the_same_curves_while_they_wait():
    agent, edges, advance = Scripted(lengths=((5,), (35,)), num_envs=2), loop.log_edges(100, 10), jax.jit(loop.advance)

    def run_through(*stops):
        run = loop.start(agent, Timer(), KEY, 10)
        for first, last in zip((0, *stops), stops):
            run = advance(agent, Timer(), KEY, run, edges, first, last)
        return jax.tree.leaves(run)

    assert all(map(np.array_equal, run_through(100), run_through(3, 30, 34, 36, 71, 100)))


def test_ppo_starts_near_the_bottom_of_acrobot():
    """A few of so many copies swing up by luck, long before the rest run out of time."""
    agent = jaxrl.PPO(num_envs=256, rollout_steps=16, hidden=(8,), epochs=1, learning_rate=0.0)
    result = jaxrl.train(agent, "Acrobot-v1", steps=256 * 528, seeds=2)
    assert result.curves.groupby("run").episode_return.first().between(-499.99, -490).all()
    assert result.plot().lines[0].get_ydata().max() < -490


def test_every_seed_has_an_area_on_the_cliff():
    result = jaxrl.sweep(jaxrl.QLearning(), "CliffWalking-v1", {"epsilon": [0.9, 1.0]}, steps=3_000, seeds=8)
    assert result.curves.groupby("run").episode_return.count().min() == 0
    assert result.runs.auc.notna().all()
    summary = result.summary(by="auc")
    assert (summary.epsilon.tolist(), summary.seeds.tolist()) == ([0.9, 1.0], [8, 8])
    assert result.plot().lines[1].get_ydata().max() < -10_000


def test_the_area_tells_slow_from_quick_where_every_return_is_the_same():
    corridor = jaxrl.GridWorld("S" + "." * 25 + "G", slip=0.0, step_reward=0.0, max_steps=None)
    result = jaxrl.sweep(jaxrl.Sarsa(td_lambda=0.0), corridor, {"td_lambda": [0.0, 0.95]}, steps=3_000, seeds=16)
    assert set(result.curves.episode_return.dropna()) == {1}
    slow, quick = result.runs.groupby("td_lambda").auc.mean()
    assert 0 < slow < quick < 0.9


class Gauged(probes.Probe):
    max_steps: int | None = 4

    def step(self, key, state, action):
        info = {"height": state + 1, "is_high": state == 3, "picture": jnp.zeros((2, 2))}
        return state + 1, jaxrl.Step(0, 1.0, info=info)


@pytest.mark.parametrize(
    "agent", [jaxrl.QLearning(), jaxrl.A2C(num_envs=2, rollout_steps=8, hidden=(4,))], ids=["table", "network"]
)
def test_numbers_in_info_become_curves(agent):
    _, curves = jaxrl.fit(agent, jaxrl.Shaped(Gauged(), [0, 1]), KEY, steps=32, log_points=2)
    found = {name: curve.tolist() for name, curve in curves.items() if name.startswith(("info", "final"))}
    means = {"info_height": 2.5, "final_height": 4, "info_is_high": 0.25, "final_is_high": 1}
    assert found == {name: [mean] * 2 for name, mean in means.items()}
