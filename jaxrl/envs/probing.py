"""Running all of an environment's code once, so that a trace shows it."""

from typing import Any

import jax
from jax import Array

from jaxrl.envs.base import Env
from jaxrl.envs.masks import random_action


def first_step(env: Env, key: Array | None = None) -> Any:
    """Both spaces, a reset and a random step: everything that training asks of an environment."""
    reset_key, action_key, step_key = jax.random.split(jax.random.key(0) if key is None else key, 3)
    state, obs = env.reset(reset_key)
    action = random_action(env.action_space, obs, action_key)
    return env.observation_space, env.action_space, obs, env.step(step_key, state, action)
