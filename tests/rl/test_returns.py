"""Returns, advantages and bootstrap values against numbers worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.envs.batch import Transition
from jaxrl.rl import Rollout, bootstrap, returns

ONES = jnp.ones(3)
NEVER = jnp.zeros(3, bool)
SECOND = jnp.array([False, True, False])


def test_td_target_bootstraps_unless_the_episode_terminated():
    target = returns.td_target(jnp.array([-1.0, 10.0]), jnp.array([-2.0, jnp.nan]), jnp.array([False, True]), 0.9)
    np.testing.assert_allclose(target, [-2.8, 10], rtol=1e-6)


@pytest.mark.parametrize(("done", "expected"), [(NEVER, [6.2, 8, 10]), (SECOND, [-1.9, -1, 10])])
def test_discounted_returns_stop_at_the_end_of_an_episode(done, expected):
    np.testing.assert_allclose(returns.discounted_returns(jnp.array([-1.0, -1, 10]), done, 0.9), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("terminated", "truncated", "expected"),
    [
        (NEVER, NEVER, [8.38944, 9.152, 1.6]),
        (NEVER, SECOND, [7.56, 8, 1.6]),
        (SECOND, NEVER, [1.08, -1, 1.6]),
        (SECOND, SECOND, [1.08, -1, 1.6]),
    ],
)
def test_any_end_stops_the_trace_but_only_termination_stops_the_bootstrap(terminated, truncated, expected):
    value, next_value = jnp.array([1.0, 2, 3]), jnp.array([2.0, 10, 4])
    advantages = returns.gae(ONES, value, next_value, terminated, truncated, 0.9, 0.8)
    np.testing.assert_allclose(advantages, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("terminated", "truncated", "lam", "expected"),
    [
        (NEVER, NEVER, 0.5, [15.67, 22.6, 28]),
        (NEVER, NEVER, 0.0, [10, 19, 28]),
        (NEVER, NEVER, 1.0, [24.58, 26.2, 28]),
        (NEVER, SECOND, 0.5, [14.05, 19, 28]),
        (SECOND, NEVER, 0.5, [5.95, 1, 28]),
    ],
)
def test_lambda_returns(terminated, truncated, lam, expected):
    targets = returns.lambda_returns(ONES, jnp.array([10.0, 20, 30]), terminated, truncated, 0.9, lam)
    np.testing.assert_allclose(targets, expected, rtol=1e-6)


@pytest.mark.parametrize(("is_cpu", "many_envs"), [(True, 256), (True, 2), (False, 256)])
def test_next_values_are_those_of_the_true_next_observations(monkeypatch, is_cpu, many_envs):
    monkeypatch.setattr(bootstrap, "MANY_ENVS", many_envs)
    monkeypatch.setattr(bootstrap, "on_cpu", lambda: is_cpu)
    # The first copy runs out of time twice, and the second never does.
    obs = jnp.array([[0.0, 1, 0, 1, 0], [5, 6, 7, 8, 9]]).T
    truncated = jnp.array([[0, 1, 0, 1, 0], [0, 0, 0, 0, 0]], bool).T
    steps = Transition(obs, None, jnp.ones_like(obs), obs + 1, jnp.zeros_like(truncated), truncated, None, None)
    value, next_value = bootstrap.rollout_values(lambda carry, obs: 10 * obs, Rollout(steps, (), (), None))
    np.testing.assert_array_equal(value, 10 * obs)
    np.testing.assert_array_equal(next_value.T, [[10, 20, 10, 20, 10], [60, 70, 80, 90, 100]])

    def total(scale):
        return bootstrap.rollout_values(lambda carry, obs: scale * obs, Rollout(steps, (), (), None))[1].sum()

    assert jax.jacrev(total)(1.0) == jax.jacfwd(total)(1.0) == (obs + 1).sum()
