"""Running all of an environment's code once, so that a trace shows it."""

from typing import Any

import jax

from jaxrl.envs.base import Env


def first_step(env: Env) -> Any:
    """Both spaces, a reset and a step."""
    key = jax.random.key(0)
    state, obs = env.reset(key)
    return env.observation_space, env.action_space, obs, env.step(key, state, env.action_space.example())
