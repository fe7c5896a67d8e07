"""Show an agent its last few observations together."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core.settings import Range, static
from jaxrl.envs.base import EnvState, Step
from jaxrl.envs.spaces import ACTION_MASK, Box, Dict, Discrete, MultiDiscrete, Space, narrow
from jaxrl.envs.wrappers.base import Wrapper


class StackState(NamedTuple):
    env: EnvState
    stack: Any


class FrameStack(Wrapper):
    """Joins the last `frames` observations along their last axis, the oldest first: an image gains channels.

    An episode starts with copies of its first observation. A discrete observation becomes a one-hot vector for
    each of its entries, and each part of a dictionary is stacked apart. An `action_mask` is that of the latest alone.
    """

    positional = ("env", "frames")
    frames: int = static(4, "Observations shown together.", Range(1, 1024))

    if TYPE_CHECKING:

        def __init__(self, env: Any, frames: int = ..., **settings: Any) -> None: ...

    @property
    def observation_space(self) -> Space:
        return _stacked(self.env.observation_space, self.frames)

    def reset(self, key: Array) -> tuple[StackState, Any]:
        state, obs = self.env.reset(key)
        stack = jax.tree.map(lambda frame: jnp.tile(frame, self.frames), _frame(self.env.observation_space, obs))
        return StackState(state, stack), _with_mask(stack, obs)

    def step(self, key: Array, state: StackState, action: Any) -> tuple[StackState, Step]:
        inner, step = self.env.step(key, state.env, action)
        stack = jax.tree.map(_push, state.stack, _frame(self.env.observation_space, step.obs))
        return StackState(inner, stack), step._replace(obs=_with_mask(stack, step.obs))


def _push(stack: Array, frame: Array) -> Array:
    return jnp.concatenate([stack[..., frame.shape[-1] :], frame], axis=-1)


def _frame(space: Space, obs: Any) -> Any:
    if isinstance(space, Dict):
        return {name: _frame(part, obs[name]) for name, part in space.spaces.items() if name != ACTION_MASK}
    if isinstance(space, MultiDiscrete):
        return jnp.concatenate([_frame(Discrete(n), obs[entry]) for entry, n in enumerate(space.nvec)])
    return jax.nn.one_hot(obs, space.n, dtype=jnp.float32) if isinstance(space, Discrete) else jnp.atleast_1d(obs)


def _with_mask(stack: Any, obs: Any) -> Any:
    if not isinstance(obs, dict):
        return stack
    return {name: part if name == ACTION_MASK else _with_mask(stack[name], part) for name, part in obs.items()}


def _stacked(space: Space, frames: int) -> Space:
    if isinstance(space, Dict):
        parts = space.spaces.items()
        return Dict({name: part if name == ACTION_MASK else _stacked(part, frames) for name, part in parts})
    if isinstance(space, MultiDiscrete):
        return Box(0, 1, (sum(space.nvec) * frames,))
    if isinstance(space, Discrete):
        return Box(0, 1, (space.n * frames,))
    space = narrow(space, Box)
    # Bounds that are known stay NumPy arrays, even while a program is traced.
    low, high = (bound.__array_namespace__().tile(bound, frames) for bound in (space.low, space.high))
    return Box(low, high, dtype=space.dtype)
