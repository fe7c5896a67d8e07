"""The classes behind `to_gymnasium` and `to_gymnasium_vector`. Importing this file needs Gymnasium."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from jaxrl.core import trees
from jaxrl.core.errors import InputError, unknown, whole_number
from jaxrl.core.settings import require
from jaxrl.envs.base import Env
from jaxrl.envs.spaces import Box, Dict, Discrete, MultiDiscrete, Space, narrow
from jaxrl.interop.forking import require_usable_jax, watch_forks
from jaxrl.interop.stepping import Carry, Stepper, stepper

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}
MAX_ENVS = 2**20


class GymnasiumEnv(gymnasium.Env[Any, Any]):
    """One copy of `jaxrl_env`, which keeps its own state and speaks NumPy."""

    metadata = METADATA

    def __init__(self, env: Env, render_mode: str | None = None) -> None:
        self.jaxrl_env, self.render_mode = env, _checked_render_mode(render_mode)
        self.observation_space, self.action_space = _space(env.observation_space), _space(env.action_space)
        self.spec = _spec(env, render_mode)
        self._observations, self._actions = env.observation_space, env.action_space
        self._carry: Carry | None = None
        watch_forks()

    @functools.cached_property
    def _stepper(self) -> Stepper:
        return stepper(self.jaxrl_env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        require(not options, f"reset takes no options, but got {options}; give physics to jaxrl.make instead.")
        require_usable_jax()  # not at construction, where AsyncVectorEnv would lose the message
        super().reset(seed=seed)
        if seed is not None:
            _take_up_edits(self)
        self._carry, obs = self._stepper.reset(self.np_random.integers(2**32, size=2, dtype=np.uint32))
        return _to_numpy(self._observations, obs), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._carry, obs, packed, info, _ = self._stepper.step(_begun(self._carry), _checked(self._actions, action))
        numbers = np.asarray(packed)
        reward, terminated, truncated = numbers[:3].tolist()
        obs = numbers[3:].reshape(self.observation_space.shape) if obs is None else obs
        info = info and jax.tree.map(lambda leaf: np.array(leaf)[()], info)
        return _to_numpy(self._observations, obs), reward, terminated > 0, truncated > 0, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return np.array(self.jaxrl_env.render(self._stepper.state(_begun(self._carry))))

    def __getstate__(self) -> dict[str, Any]:
        return _without_stepper(self)


class GymnasiumVectorEnv(gymnasium.vector.VectorEnv[Any, Any, Any]):
    """`num_envs` copies of `jaxrl_env`, which end and restart as those of Gymnasium's `SyncVectorEnv` do."""

    def __init__(self, env: Env, num_envs: int, autoreset_mode: Any, render_mode: str | None = None) -> None:
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            raise unknown("autoreset_mode", autoreset_mode, (mode.value for mode in AutoresetMode)) from None
        self.jaxrl_env, self.num_envs = env, whole_number("num_envs", num_envs, 1, MAX_ENVS)
        self.metadata = METADATA | {"autoreset_mode": self.autoreset_mode}
        self.render_mode, self.spec = _checked_render_mode(render_mode), _spec(env, render_mode)
        self._observations, self._actions = env.observation_space, env.action_space
        self.single_observation_space, self.single_action_space = _space(self._observations), _space(self._actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._carry: Carry | None = None
        self._has_ended = np.zeros(self.num_envs, bool)
        watch_forks()

    @functools.cached_property
    def _stepper(self) -> Stepper:
        return stepper(self.jaxrl_env, self.num_envs, self.autoreset_mode.value)

    def __getstate__(self) -> dict[str, Any]:
        return _without_stepper(self)

    def reset(
        self, *, seed: int | Sequence[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Reset every copy, or those marked in `options["reset_mask"]`. A list of seeds has one for each copy."""
        if stray := (options or {}).keys() - {"reset_mask"}:
            raise unknown("option of reset", min(stray), ["reset_mask"])
        require_usable_jax()
        words = self._key_words(seed)
        if options:
            mask = np.asarray(options["reset_mask"])
            is_mask = mask.shape == (self.num_envs,) and mask.dtype == bool
            require(is_mask, f"reset_mask must be an array of {self.num_envs} booleans.")
            self._carry, obs = self._stepper.reset_some(_begun(self._carry), words, mask)
            self._has_ended = self._has_ended & ~mask
        else:
            if seed is not None:
                _take_up_edits(self)
            self._carry, obs = self._stepper.reset(words)
            self._has_ended = np.zeros(self.num_envs, bool)
        return _to_numpy(self._observations, obs), {}

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self.autoreset_mode is AutoresetMode.DISABLED and self._has_ended.any():
            raise gymnasium.error.ResetNeeded("Some copies have ended; reset them with options={'reset_mask': ...}.")
        actions = _checked(self._actions, actions, (self.num_envs,))
        self._carry, obs, packed, info, final_obs = self._stepper.step(_begun(self._carry), actions)
        numbers = np.asarray(packed)
        reward, terminated, truncated = numbers[:, 0].astype(np.float64), numbers[:, 1] > 0, numbers[:, 2] > 0
        had_ended, ended = self._has_ended, terminated | truncated
        self._has_ended = ended
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            infos = _masked(info, ~ended) | self._endings(final_obs, info, ended)
        else:
            infos = _masked(info, ~had_ended)
        return _to_numpy(self._observations, obs), reward, terminated, truncated, infos

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        states = self._stepper.state(_begun(self._carry))
        return tuple(np.array(self.jaxrl_env.render(trees.take(states, copy))) for copy in range(self.num_envs))

    def _key_words(self, seed: Any) -> np.ndarray:
        if not isinstance(seed, Sequence | np.ndarray):
            super().reset(seed=seed)
            return self.np_random.integers(2**32, size=(self.num_envs, 2), dtype=np.uint32)  # type: ignore[has-type]
        require(len(seed) == self.num_envs, f"Give one seed, or one for each of the {self.num_envs} copies.")
        seeds = [whole_number("A seed", one, 0) for one in seed]
        self.np_random = np.random.default_rng(seeds)
        return np.stack([np.random.default_rng(one).integers(2**32, size=2, dtype=np.uint32) for one in seeds])

    def _endings(self, obs: Any, info: dict[str, Any], ended: np.ndarray) -> dict[str, Any]:
        """The last observation and info of the copies that were reset in this step."""
        if not ended.any():
            return {}
        obs, final_obs = _to_numpy(self._observations, obs), np.full(self.num_envs, None, object)
        for copy in np.flatnonzero(ended):
            final_obs[copy] = trees.take(obs, copy)
        final_info = _masked(info, ended)
        return {
            "final_obs": final_obs,
            "_final_obs": ended.copy(),
            "final_info": final_info,
            "_final_info": ended.copy(),
        }


def _take_up_edits(adapter: GymnasiumEnv | GymnasiumVectorEnv) -> None:
    """A seeded reset begins an experiment, and is rare enough to trace the environment again."""
    adapter.__dict__.pop("_stepper", None)


def _without_stepper(env: Any) -> dict[str, Any]:
    """Compiled functions cannot be pickled, so a copy asks for its own."""
    return {name: value for name, value in vars(env).items() if name != "_stepper"}


def _space(space: Space) -> gymnasium.Space[Any]:
    if isinstance(space, Discrete):
        return gymnasium.spaces.Discrete(space.n)
    if isinstance(space, MultiDiscrete):
        return gymnasium.spaces.MultiDiscrete(list(space.nvec))
    if isinstance(space, Box):
        dtype: Any = np.dtype(space.dtype)
        return gymnasium.spaces.Box(np.array(space.low), np.array(space.high), space.shape, dtype)
    if isinstance(space, Dict):
        return gymnasium.spaces.Dict({name: _space(part) for name, part in space.spaces.items()})
    raise InputError(f"Gymnasium has no space for {type(space).__name__}; use Box, Discrete, MultiDiscrete or Dict.")


def _spec(env: Env, render_mode: str | None) -> EnvSpec:
    limit = None if env.time_limit is None else int(env.time_limit)
    arguments = {"env": env, "render_mode": render_mode}
    return EnvSpec(f"jaxrl/{type(env).__name__}", GymnasiumEnv, max_episode_steps=limit, kwargs=arguments)


def _checked_render_mode(render_mode: str | None) -> str | None:
    if render_mode is not None and render_mode not in METADATA["render_modes"]:
        raise unknown("render_mode", render_mode, METADATA["render_modes"])
    return render_mode


def _begun(carry: Carry | None) -> Carry:
    if carry is None:
        raise gymnasium.error.ResetNeeded("Call reset before step or render.")
    require_usable_jax()
    return carry


def _checked(space: Space, action: Any, batch: tuple[int, ...] = ()) -> Any:
    """An action in the one dtype that was compiled for. Compiled code would clamp or broadcast a wrong one."""
    if isinstance(space, Dict):
        if not isinstance(action, Mapping) or action.keys() != space.spaces.keys():
            raise InputError(f"An action must be a dictionary with the keys {sorted(space.spaces)}.")
        return {name: _checked(part, action[name], batch) for name, part in space.spaces.items()}
    array = np.asarray(action)
    shape = batch if isinstance(space, Discrete) else batch + _shape(space)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InputError(f"An action must be numbers of the shape {shape}, not {array.dtype} of {array.shape}.")
    if isinstance(space, Box):
        return array.astype(space.dtype)
    if isinstance(space, MultiDiscrete):
        if array.dtype.kind == "f" or ((array < 0) | (array >= space.nvec)).any():
            raise InputError(f"An action must be integers from 0 to below {list(space.nvec)}, not {array}.")
        return array.astype(np.int32)
    count = narrow(space, Discrete).n
    low, high = (array.min(), array.max()) if batch else (array.item(),) * 2
    if array.dtype.kind == "f" or low < 0 or high >= count:
        raise InputError(f"An action must be an integer from 0 to {count - 1}, not {array}.")
    return array.astype(np.int32)


def _shape(space: Space) -> tuple[int, ...]:
    return (len(space.nvec),) if isinstance(space, MultiDiscrete) else narrow(space, Box).shape


def _to_numpy(space: Space, obs: Any) -> Any:
    """A copy that the caller owns, in the dtype of Gymnasium's space."""
    if isinstance(space, Dict):
        return {name: _to_numpy(part, obs[name]) for name, part in space.spaces.items()}
    return np.array(obs, space.dtype) if isinstance(space, Box) else np.array(obs, np.int64)[()]


def _masked(info: dict[str, Any], mask: np.ndarray) -> dict[str, Any]:
    """Gymnasium's vector form of an info: beside each entry, `_name` marks the copies that have it."""
    infos = {}
    for name, value in info.items():
        infos[name] = _masked(value, mask) if isinstance(value, dict) else jax.tree.map(np.array, value)
        infos[f"_{name}"] = mask.copy()
    return infos
