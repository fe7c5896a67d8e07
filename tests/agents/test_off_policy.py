"""What the agents with replay share, shown on DQN."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.engine import loop
from tests import probes
from tests.off_policy import KEY

AGENT = jaxrl.DQN(hidden=(), num_envs=3, rollout_steps=2, batch_size=8, buffer_size=60, learning_starts=18)


@jax.jit
def history(agent):
    """The states before and after each of 20 iterations on the counter, and the metrics."""
    env = probes.Counter()

    def iterate(state, iteration):
        after, metrics = agent.iterate(env, state, jax.random.fold_in(KEY, iteration), jaxrl.Clock(iteration, 20))
        return after, (state, after, metrics)

    return jax.lax.scan(iterate, agent.init(env, KEY), jnp.arange(20))[1]


def changes(before, after):
    """The iterations, counted from 0, in which these parameters changed."""
    return np.flatnonzero((np.asarray(before.vector) != np.asarray(after.vector)).any(axis=1)).tolist()


def test_nothing_is_learned_or_reported_before_learning_starts():
    before, after, metrics = history(AGENT)
    assert changes(before.params, after.params) == list(range(2, 20))
    assert after.optimizer.updates[-1] == 18
    assert metrics["q_loss"].count.tolist() == [False] * 2 + [True] * 18


def test_the_target_period_counts_updates_and_makes_a_full_copy_by_default():
    before, after, _ = jax.device_get(history(AGENT.replace(target_period=4)))
    copies = changes(before.target, after.target)
    assert copies == [5, 9, 13, 17]  # 18 updates // 4, although an iteration has 6 steps
    np.testing.assert_array_equal(after.target.vector[copies], after.params.vector[copies])


def test_tau_moves_the_target_part_of_the_way():
    before, after, _ = jax.device_get(history(AGENT.replace(target_period=4, tau=0.25, learning_rate=0.1)))
    expected = 0.75 * before.target.vector[5] + 0.25 * after.params.vector[5]
    np.testing.assert_allclose(after.target.vector[5], expected, atol=1e-6)


def test_replay_holds_true_last_observations_and_never_a_reset():
    stored = jax.device_get(history(AGENT)[1].replay.slots.unpack())
    steps = set(zip(stored.obs[-1].flat, stored.next_obs[-1].flat, stored.truncated[-1].flat))
    assert steps == {(0, 1, False), (1, 2, False), (2, 3, True)}
    assert not stored.terminated.any()


class Lottery(probes.Probe):
    """Pays 1 one time in ten. The rare wins have the large errors, so priorities favour them."""

    def step(self, key, state, action):
        return state, jaxrl.Step(state, jax.random.bernoulli(key, 0.1).astype(jnp.float32), True)


@pytest.mark.parametrize(("importance_exponent", "low", "high"), [(1.0, 0.07, 0.13), (0.0, 0.18, 0.3)])
def test_priorities_favour_large_errors_and_weights_undo_their_bias(importance_exponent, low, high):
    agent = jaxrl.DQN(hidden=(), prioritized=True, priority_exponent=1, importance_exponent=importance_exponent)
    agent = agent.replace(learning_rate=0.005, epsilon=1, buffer_size=2_000)

    # The clock stands at the start of a long run, where the exponent has its first value.
    state = advance_1_000(agent, Lottery())
    value = float(agent.policy(state).values(np.int32([0])).mean())
    assert low < value < high  # unweighted, 0.1 (1 - v)² = 0.9 v² gives 0.25
    priority, reward = np.ravel(state.replay.priorities.levels[0]), np.ravel(state.replay.slots.unpack().reward)
    assert np.median(priority[reward == 1]) == pytest.approx(1 - value, abs=0.05)
    assert np.median(priority[reward == 0]) == pytest.approx(value, abs=0.05)


@jax.jit
def advance_1_000(agent, env):
    return loop.advance(agent, env, KEY, loop.start(agent, env, KEY, 1), jnp.array([10**6]), 0, 1_000).state


def test_no_iteration_copies_or_sums_anything_that_grows_with_the_buffer():
    agent, env = jaxrl.DQN(hidden=(), n_step=3, prioritized=True, updates=2, buffer_size=1_000_000), probes.Counter()
    run = loop.start.eval_shape(agent, env, KEY, 1)
    program = jax.jit(loop.advance, donate_argnums=3).lower(agent, env, KEY, run, np.int32([9]), 0, 9).compile()
    made = re.findall(r"= \w+\[([\d,]+)\]\S* (?:copy|add|select|reduce|pad)\(", program.as_text())
    assert 0 < max(math.prod(map(int, shape.split(","))) for shape in made) < 10_000
