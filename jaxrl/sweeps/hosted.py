"""Playing a policy in an environment that lives in Python, known only by Gymnasium's interface."""

import functools
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any, Protocol, TypeGuard

import jax
import numpy as np

from jaxrl.agents.policies import Policy
from jaxrl.core import trees
from jaxrl.core.errors import InputError
from jaxrl.engine.evaluation import Episodes
from jaxrl.envs import faults
from jaxrl.envs.base import Env
from jaxrl.envs.spaces import Box, Dict, Discrete, MultiDiscrete, Space

ACTIONS_STREAM = 1  # apart from the numbers that the environment draws from the same seed


class HostedEnv(Protocol):
    """A Gymnasium environment, single or vector."""

    @property
    def unwrapped(self) -> object: ...

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Any]: ...

    def step(self, action: Any, /) -> tuple[Any, Any, Any, Any, Any]: ...


def is_hosted(env: object) -> TypeGuard[HostedEnv]:
    return not isinstance(env, Env | type) and all(hasattr(env, name) for name in ("reset", "step", "unwrapped"))


def hosted_episodes(policy: Policy, env: HostedEnv, episodes: int, seed: int, max_steps: int, greedy: bool) -> Episodes:
    """As `play_episodes`, with NumPy arrays. `max_steps` cuts the episodes if `env` has no time limit."""
    prefix, copies = ("single_", getattr(env, "num_envs", 1)) if hasattr(env, "single_action_space") else ("", None)
    spaces = {name: _space(getattr(env, prefix + name)) for name in ("observation_space", "action_space")}
    policy.check(SimpleNamespace(**spaces))  # type: ignore[arg-type]
    policy = jax.device_put(policy)  # a new object, which takes up its code as it is now
    limit, generator = _time_limit(env), None if greedy else np.random.default_rng([seed, ACTIONS_STREAM])
    # Each copy plays one episode in a round and then waits for the rest, so short ones count no more than long ones.
    rounds = [
        _round(policy, env, copies, None if first else seed, limit or max_steps, generator)
        for first in range(0, episodes, copies or 1)
    ]
    returns, is_running, fault = (np.ravel(column)[:episodes] for column in zip(*rounds))
    return Episodes(returns, is_running & (limit is None), fault)  # type: ignore[arg-type]


def _round(
    policy: Policy,
    env: HostedEnv,
    copies: int | None,
    seed: int | None,
    limit: int,
    generator: np.random.Generator | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each copy's episode: its return, whether it was still running at `limit`, and its fault."""
    memory = policy.init() if copies is None else trees.repeat(policy.init(), copies)
    total, is_running, fault = (np.full(copies or (), blank) for blank in (0.0, True, 0))
    never_resets = getattr(getattr(env, "metadata", {}).get("autoreset_mode"), "value", None) == "Disabled"
    find_faults = _fault_finder(policy, is_vector=copies is not None)
    obs = _plain(env.reset(seed=seed)[0])
    for _ in range(limit):
        key: Any = generator and generator.integers(2**32, size=2, dtype=np.uint32)
        memory, action = policy.step(memory, obs, key)
        next_obs, reward, terminated, truncated, _ = env.step(_to_numpy(action))
        done, next_obs = np.logical_or(terminated, truncated), _plain(next_obs)
        total += np.where(is_running, reward, 0).reshape(total.shape)
        if find_faults is not None:
            fault = np.where(is_running, find_faults(obs, next_obs), 0)
        is_running &= ~done
        if fault.any() or not is_running.any():
            break
        obs = _plain(env.reset(options={"reset_mask": done})[0]) if copies and never_resets and done.any() else next_obs
    return total, is_running, fault


def _fault_finder(policy: Policy, is_vector: bool) -> Callable[[Any, Any], Any] | None:
    """None where the policy's spaces allow no fault."""
    spaces = policy.observation_space, policy.action_space
    example = spaces[0].example()
    if _faults.eval_shape(*spaces, example, example, False) is None:
        return None
    return lambda obs, next_obs: _faults(*spaces, obs, next_obs, is_vector)


@functools.partial(jax.jit, static_argnums=4)
def _faults(space: Space, action_space: Space, obs: Any, next_obs: Any, is_vector: bool) -> Any:
    if is_vector:
        return faults.step_faults(space, action_space, obs, next_obs)
    return trees.take(faults.step_faults(space, action_space, *trees.repeat((obs, next_obs), 1)), 0)


def _plain(obs: Any) -> Any:
    """A copy, since an environment may write its next observation into the same arrays."""
    return {name: _plain(part) for name, part in obs.items()} if isinstance(obs, Mapping) else np.array(obs)


def _to_numpy(action: Any) -> Any:
    if isinstance(action, dict):
        return {name: _to_numpy(part) for name, part in action.items()}
    array = np.array(action)
    return array.item() if array.shape == () and array.dtype.kind == "i" else array


def _time_limit(env: HostedEnv) -> int | None:
    """From the environment's specification, a `TimeLimit` around it, or the first of its copies."""
    stated = getattr(getattr(env, "spec", None), "max_episode_steps", None) or vars(env).get("_max_episode_steps")
    inner = vars(env).get("env") or next(iter(vars(env).get("envs", ())), None)
    return stated or (_time_limit(inner) if is_hosted(inner) else None)


def _space(space: Any) -> Space:
    if isinstance(getattr(space, "spaces", None), Mapping):
        return Dict({name: _space(part) for name, part in space.spaces.items()})
    if hasattr(space, "low") or type(space).__name__ == "MultiBinary":
        return Box(-np.inf, np.inf, space.shape)  # only the shape is compared
    if hasattr(space, "n") and space.shape == () and space.start == 0:
        return Discrete(int(space.n))
    if hasattr(space, "nvec") and len(space.shape) == 1 and not space.start.any():
        return MultiDiscrete(space.nvec.tolist())
    raise InputError(
        f"A policy takes Box, MultiBinary and Dict spaces, and Discrete and flat MultiDiscrete ones that start at 0, "
        f"not {space}."
    )
