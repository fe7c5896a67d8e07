"""Derivatives of a whole training run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.core.compiling import peak_bytes

KEY = jax.random.key(0)


class Cloner(jaxrl.Agent):
    """Fits a linear model of the reward, while it swings the pendulum by that model's weights."""

    rollout_steps: int = jaxrl.static(4)

    @property
    def steps_per_iteration(self):
        return self.num_envs * self.rollout_steps

    def init(self, env, key):
        return jnp.zeros(3), jaxrl.EnvBatch.start(env, key, self.num_envs)

    def iterate(self, env, state, key, clock):
        weights, envs = state
        envs, steps, _ = envs.collect(
            env, key, self.rollout_steps, lambda obs, _: (jnp.tanh(obs @ weights)[:, None], None)
        )
        loss, gradient = jax.value_and_grad(lambda w: jnp.mean((steps.obs @ w - self.gamma * steps.reward) ** 2))(
            weights
        )
        return (weights - self.learning_rate * gradient, envs), jaxrl.episode_metrics(steps) | {"loss": loss}


def pendulum(numbers, iterations=11, **shape):
    agent = Cloner(**{"num_envs": 3} | shape, learning_rate=numbers[0] / 100, gamma=numbers[1])
    env = jaxrl.make("Pendulum-v1", l=numbers[2], max_steps=10)
    (weights, _), curves = jaxrl.fit(agent, env, KEY, steps=iterations * agent.steps_per_iteration, log_points=8)
    return weights.sum() + jnp.nanmean(curves["episode_return"]) / 10 + curves["loss"][-1] / 10


def table(numbers):
    agent = jaxrl.QLearning(learning_rate=numbers[0], gamma=numbers[1], epsilon=1.0)
    env = jaxrl.make("Pits-v0", step_reward=-numbers[2] / 10)
    return jaxrl.fit(agent, env, KEY, steps=300, log_points=7)[0].q.sum()


@pytest.mark.parametrize("run", [pendulum, table])
def test_derivatives_in_both_modes_match_finite_differences(run):
    numbers, nudge, quick = jnp.array([0.3, 0.9, 0.8]), 2e-3, jax.jit(run)
    differences = [(quick(numbers + step) - quick(numbers - step)) / (2 * nudge) for step in nudge * jnp.eye(3)]
    value, backward = jax.value_and_grad(run)(numbers)
    assert value == pytest.approx(float(quick(numbers)), rel=1e-5)
    assert np.abs(differences).min() > 0.1
    np.testing.assert_allclose(backward, differences, rtol=5e-3)
    np.testing.assert_allclose(jax.jacfwd(quick)(numbers), backward, rtol=1e-4)


def test_reverse_mode_holds_one_iteration_at_a_time():
    def memory(iterations):
        gradient = jax.jit(jax.grad(lambda numbers: pendulum(numbers, iterations, num_envs=64, rollout_steps=64)))
        return peak_bytes(gradient.lower(jnp.ones(3)).compile())

    assert memory(100) < 1.5 * memory(9)


def test_a_step_count_that_32_bits_cannot_hold_is_refused():
    with pytest.raises(jaxrl.InputError, match="cannot count 2,147,483,648 steps"):
        jaxrl.fit(Cloner(num_envs=4), "Pendulum-v1", KEY, steps=2**31)
