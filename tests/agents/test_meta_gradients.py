"""Derivatives through whole training runs of the deep agents, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests.agents.tasks import UNOPTIMISED

SMALL = {"hidden": (4,), "activation": "tanh", "num_envs": 2, "learning_rate": 0.01}
REPLAY = SMALL | {"buffer_size": 16, "batch_size": 4, "learning_starts": 4, "target_period": 2, "tau": 0.5}
ROLLOUTS = SMALL | {"rollout_steps": 4, "epochs": 2, "minibatches": 2}
NORMALIZED = {"normalize_obs": True, "normalize_rewards": True}


def case(name, agent, env, setting, physics, is_slow=False):
    return pytest.param(agent, env, setting, physics, id=name, marks=[pytest.mark.slow] * is_slow)


CASES = [
    case("ppo", jaxrl.PPO(**ROLLOUTS), "Pendulum-v1", "gamma", "l"),
    case("dqn", jaxrl.DQN(**REPLAY), "CartPole-v1", "gamma", "length"),
    case("sac", jaxrl.SAC(**REPLAY), "Pendulum-v1", "temperature", "l", True),
    case("td3", jaxrl.TD3(**REPLAY), "Pendulum-v1", "gamma", "l", True),
    case("pqn", jaxrl.PQN(**ROLLOUTS, **NORMALIZED, memory_size=2), "CartPole-v1", "q_lambda", "length", True),
    case("rainbow", jaxrl.Rainbow(**REPLAY, n_step=2, atoms=5, gamma=0.8), "CartPole-v1", "tau", "length", True),
]


@pytest.mark.parametrize(("agent", "env", "setting", "physics"), CASES)
def test_both_modes_agree_with_finite_differences_in_settings_and_physics(agent, env, setting, physics):
    env = jaxrl.make(env, max_steps=3)
    point = np.float32([agent.learning_rate, 0.9 * getattr(agent, setting), getattr(env, physics)])

    def outcome(values):
        """A fixed projection of everything that the run has learned."""
        changed = agent.replace(**{"learning_rate": values[0], setting: values[1]})
        steps = 6 * agent.steps_per_iteration
        state, _ = jaxrl.fit(changed, env.replace(**{physics: values[2]}), jax.random.key(0), steps=steps, log_points=1)
        learners = (state.actor, state.critics) if hasattr(state, "critics") else (state,)
        learned = jnp.concatenate([learner.params.vector for learner in learners])
        return jnp.cos(jnp.arange(len(learned))) @ learned

    along = jax.jit(lambda values, step: jax.jvp(outcome, (values,), (step,)), compiler_options=UNOPTIMISED)
    steps = np.diag(point * 0.004)
    forward = np.array([along(point, step)[1] for step in steps])
    differences = [(along(point + step, step)[0] - along(point - step, step)[0]) / 2 for step in steps]
    reverse = steps @ jax.jit(jax.grad(outcome), compiler_options=UNOPTIMISED)(point)
    assert np.abs(forward).min() > 1e-5  # well clear of the rounding in the differences
    np.testing.assert_allclose(forward, differences, rtol=0.02, atol=1e-6)
    np.testing.assert_allclose(reverse, forward, rtol=1e-3)
