"""Playing a policy in an environment that lives in Python, known only by Gymnasium's interface."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np

from jaxrl.agents.policies import Policy
from jaxrl.core import trees
from jaxrl.core.errors import InputError
from jaxrl.envs.base import Env
from jaxrl.envs.spaces import Box, Dict, Discrete, Space


def is_hosted(env: Any) -> bool:
    """Whether `env` is a Gymnasium environment, single or vector."""
    return not isinstance(env, Env | type) and all(hasattr(env, name) for name in ("reset", "step", "unwrapped"))


def hosted_returns(policy: Policy, env: Any, episodes: int, seed: int, max_steps: int) -> np.ndarray:
    """The greedy policy's return in each episode. `max_steps` cuts them if `env` has no time limit."""
    is_vector = hasattr(env, "single_action_space")
    prefix, copies = ("single_", env.num_envs) if is_vector else ("", None)
    spaces: Any = {name: _space(getattr(env, prefix + name)) for name in ("observation_space", "action_space")}
    policy.check(SimpleNamespace(**spaces))  # type: ignore[arg-type]
    policy = jax.device_put(policy)  # a new object, which takes up its code as it is now
    limit = _time_limit(env) or max_steps
    # Each copy plays one episode in a round and then waits for the rest, so short ones count no more than long ones.
    rounds = [
        _round(policy, env, copies, seed if not first else None, limit) for first in range(0, episodes, copies or 1)
    ]
    return np.ravel(rounds)[:episodes]


def _round(policy: Policy, env: Any, copies: int | None, seed: int | None, limit: int) -> np.ndarray:
    memory = policy.init() if copies is None else trees.repeat(policy.init(), copies)
    total, is_running = np.zeros(copies or ()), np.ones(copies or (), bool)
    never_resets = getattr(getattr(env, "metadata", {}).get("autoreset_mode"), "value", None) == "Disabled"
    obs, _ = env.reset(seed=seed)
    for _ in range(limit):
        memory, action = policy.step(memory, dict(obs) if isinstance(obs, Mapping) else obs)
        obs, reward, terminated, truncated, _ = env.step(_to_numpy(action))
        done = np.logical_or(terminated, truncated)
        total += np.where(is_running, reward, 0).reshape(total.shape)
        is_running &= ~done
        if not is_running.any():
            break
        if copies and never_resets and done.any():
            obs, _ = env.reset(options={"reset_mask": done})
    return total


def _to_numpy(action: Any) -> Any:
    if isinstance(action, dict):
        return {name: _to_numpy(part) for name, part in action.items()}
    array = np.array(action)
    return array.item() if array.shape == () and array.dtype.kind == "i" else array


def _time_limit(env: Any) -> int | None:
    """From the environment's specification, a `TimeLimit` around it, or the first of its copies."""
    stated = getattr(getattr(env, "spec", None), "max_episode_steps", None) or vars(env).get("_max_episode_steps")
    inner = vars(env).get("env") or next(iter(vars(env).get("envs", ())), None)
    return stated or (_time_limit(inner) if is_hosted(inner) else None)


def _space(space: Any) -> Space:
    if isinstance(getattr(space, "spaces", None), Mapping):
        return Dict({name: _space(part) for name, part in space.spaces.items()})
    if hasattr(space, "low"):
        return Box(-np.inf, np.inf, space.shape)  # only the shape is compared
    if hasattr(space, "n") and space.shape == () and space.start == 0:
        return Discrete(int(space.n))
    raise InputError(f"A policy takes Box, Dict and Discrete spaces that start at 0, not {space}.")
