"""Show an agent its last few observations together."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core.settings import Range, static
from jaxrl.envs.base import EnvState, Step
from jaxrl.envs.spaces import Box, Dict, Discrete, Space
from jaxrl.envs.wrappers.base import Wrapper


class StackState(NamedTuple):
    env: EnvState
    stack: Any


class FrameStack(Wrapper):
    """Joins the last `frames` observations along their last axis, the oldest first: an image gains channels.

    An episode starts with copies of its first observation. A discrete observation becomes a one-hot vector, and
    each part of a dictionary is stacked apart.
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
        return StackState(state, stack), stack

    def step(self, key: Array, state: StackState, action: Any) -> tuple[StackState, Step]:
        inner, step = self.env.step(key, state.env, action)
        stack = jax.tree.map(_push, state.stack, _frame(self.env.observation_space, step.obs))
        return StackState(inner, stack), step._replace(obs=stack)


def _push(stack: Array, frame: Array) -> Array:
    return jnp.concatenate([stack[..., frame.shape[-1] :], frame], axis=-1)


def _frame(space: Space, obs: Any) -> Any:
    if isinstance(space, Dict):
        return {name: _frame(part, obs[name]) for name, part in space.spaces.items()}
    return jax.nn.one_hot(obs, space.n, dtype=jnp.float32) if isinstance(space, Discrete) else jnp.atleast_1d(obs)


def _stacked(space: Any, frames: int) -> Space:
    if isinstance(space, Dict):
        return Dict({name: _stacked(part, frames) for name, part in space.spaces.items()})
    if isinstance(space, Discrete):
        return Box(0, 1, (space.n * frames,))
    # Bounds that are known stay NumPy arrays, even while a program is traced.
    low, high = (bound.__array_namespace__().tile(bound, frames) for bound in (space.low, space.high))
    return Box(low, high, dtype=space.dtype)
