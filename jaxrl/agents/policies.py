"""Trained behaviour, apart from the agent that learned it."""

import functools
import os
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, short_axis, trees
from jaxrl.core.compiling import KEPT_SHAPES
from jaxrl.core.errors import InputError
from jaxrl.core.settings import Settings, require
from jaxrl.core.tracing import Pinned
from jaxrl.envs.base import Env
from jaxrl.envs.masks import action_mask, without_mask
from jaxrl.envs.spaces import Box, Dict, Discrete, MultiDiscrete, Space
from jaxrl.rl.exploration import epsilon_greedy, mask_values


class Policy(Settings):
    """A pytree that maps raw observations to actions. A subclass gives its fields and `act`."""

    __slots__ = ("_bound",)  # outside the instance's dictionary, so that `replace` never copies it

    # Whether sampling is what was learned, and not only a way to explore. Such a policy is scored both ways.
    learns_distribution: ClassVar[bool] = False

    observation_space: Space
    action_space: Space

    def init(self) -> Any:
        """The memory at the start of an episode; empty for a policy that has none."""
        return ()

    def act(self, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Any]:
        """The new memory and the actions for a batch of observations: sampled with a key, greedy without."""
        raise NotImplementedError(f"{type(self).__name__} has no act.")

    def step(self, carry: Any, obs: Any, key: Array | None = None) -> tuple[Any, Any]:
        """`act` for one observation or a batch. The memory from `init` serves for either."""
        carry, action = self._compiled().step(carry, _as_arrays(self.observation_space, obs), key)
        return carry, _on_host(action)

    def __call__(self, obs: Any) -> Any:
        """The greedy action for one observation, or for each of a batch. Outside `jit`, actions are NumPy's."""
        return _on_host(self._compiled().greedy(_as_arrays(self.observation_space, obs)))

    def check(self, env: Env) -> None:
        """Refuse an environment whose observations or actions are not shaped as this policy's are."""
        for role in ("observation", "action"):
            own, given = (getattr(owner, f"{role}_space") for owner in (self, env))
            if _outline(own) != _outline(given):
                raise InputError(
                    f"The policy's {role}s are {_outline(own)}, but the environment's are {_outline(given)}."
                )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one safetensors file that `jaxrl.load_policy` reads."""
        from jaxrl.storage.policy_file import write_policy

        write_policy(path, self)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _compiled(self) -> "_Calls":
        # Taking a policy apart costs more than running a small one, so it is done once and not at every call.
        if not hasattr(self, "_bound"):
            leaves, structure = jax.tree.flatten(self)
            shared = _compile(structure, Pinned(self, _act_both_ways))
            object.__setattr__(self, "_bound", _Calls(*(functools.partial(call, leaves) for call in shared)))
        calls: _Calls = self._bound  # type: ignore[attr-defined]
        return calls


class _Calls(NamedTuple):
    step: Callable[..., tuple[Any, Any]]
    greedy: Callable[..., Any]


def _act_both_ways(policy: Policy) -> Any:
    obs = policy.observation_space.example()
    return [_step(policy, policy.init(), obs, key) for key in (None, keys.seed_key(0))]


@functools.lru_cache(maxsize=KEPT_SHAPES)
def _compile(structure: Any, code: Pinned) -> _Calls:
    """Functions of a policy's leaves, which all the policies of one structure share."""

    def step(leaves: list[Any], carry: Any, obs: Any, key: Array | None) -> tuple[Any, Any]:
        return _step(structure.unflatten(leaves), carry, obs, key)

    def greedy(leaves: list[Any], obs: Any) -> Any:
        policy = structure.unflatten(leaves)
        require(not jax.tree.leaves(policy.init()), "This policy has memory: call policy.init(), then policy.step.")
        return _step(policy, policy.init(), obs, None)[1]

    return _Calls(code.jit(step), code.jit(greedy))


def _on_host(action: Any) -> Any:
    """Actions as NumPy arrays, and a single number as a NumPy scalar, which are what other libraries take."""
    if isinstance(action, jax.core.Tracer):
        return action
    return np.array(action)[()] if isinstance(action, jax.Array) else jax.tree.map(_on_host, action)


def _outline(space: Space) -> Any:
    if isinstance(space, Dict):
        return {name: _outline(part) for name, part in space.spaces.items()}
    return f"Box{space.shape}" if isinstance(space, Box) else repr(space)


def _as_arrays(space: Space, obs: Any) -> Any:
    """Observations as arrays, refusing any that indexing or broadcasting would misread in silence."""
    if isinstance(space, Dict):
        if not isinstance(obs, dict) or obs.keys() != space.spaces.keys():
            raise InputError(f"An observation must be a dictionary with the keys {sorted(space.spaces)}.")
        return {name: _as_arrays(part, obs[name]) for name, part in space.spaces.items()}
    obs = obs if isinstance(obs, jax.Array) else np.asarray(obs)
    shape = space.shape if isinstance(space, Box) else (len(space.nvec),) if isinstance(space, MultiDiscrete) else ()
    if obs.shape[obs.ndim - len(shape) :] != shape:
        raise InputError(f"An observation must have the shape {shape}, or be a batch of those, not {obs.shape}.")
    if isinstance(space, Discrete | MultiDiscrete) and not isinstance(obs, jax.core.Tracer):
        states, count = np.asarray(obs), space.n if isinstance(space, Discrete) else np.array(space.nvec)
        if states.dtype.kind not in "iu" or ((states < 0) | (states >= count)).any():
            raise InputError(f"An observation must be an integer from 0 to {count - 1}, not {states}.")
    return obs


def _step(policy: Policy, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Any]:
    example, blank = policy.observation_space.example(), policy.init()
    first, first_example = jax.tree.leaves(obs)[0], jax.tree.leaves(example)[0]
    batch_shape = first.shape[: first.ndim - first_example.ndim]

    def as_rows(leaf: Array, single: Array) -> Array:
        return jnp.broadcast_to(leaf, (*batch_shape, *single.shape)).reshape(-1, *single.shape).astype(single.dtype)

    carry, obs = jax.tree.map(as_rows, (carry, obs), (blank, example))
    rows = policy.act(carry, obs, None if key is None else keys.fast_key(key))
    return jax.tree.map(lambda leaf: leaf.reshape((*batch_shape, *leaf.shape[1:])), rows)


class ValuePolicy(Policy):
    """Takes the action of highest value, the first of equals. With a key it is ε-greedy."""

    epsilon: float = 0.0

    def values(self, obs: Any) -> Array:
        """The value of every action for a batch of observations. That of a forbidden action is -inf."""
        raise NotImplementedError

    def act(self, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Array]:
        return carry, self.choose(self.values(obs), key)

    def choose(self, values: Array, key: Array | None) -> Array:
        """The action for each row of `values` [batch, action]."""
        return short_axis.argmax(values) if key is None else epsilon_greedy(key, values, self.epsilon)


class TablePolicy(ValuePolicy):
    """Looks up its action values in a table of shape [state, action]."""

    q: Array

    def values(self, obs: Any) -> Array:
        return mask_values(trees.take(jnp.asarray(self.q), without_mask(obs)), action_mask(obs))
