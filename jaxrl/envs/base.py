"""What an environment is: one copy, pure, with no hidden reset."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core.settings import COUNT, Settings, setting
from jaxrl.envs.spaces import Space


class Step(NamedTuple):
    """What one action led to. `terminated` is a true ending; `truncated` only means that time ran out."""

    obs: Any
    reward: Any
    terminated: Any = False
    truncated: Any = False
    info: dict[str, Any] = {}  # noqa: RUF012 - never written to


class EnvState(NamedTuple):
    """An environment's own state, and the number of steps since its reset."""

    inner: Any
    time: Array


class Env(Settings):
    """The base of all environments. A subclass gives its settings, its two spaces, `reset` and `step`.

    It writes `reset` and `step` for its own state alone. The base wraps that state in an `EnvState`, counts the
    steps, and sets `truncated` at `max_steps`.
    """

    max_steps: int | None = setting(None, "Steps after which an episode is truncated; none for no limit.", COUNT)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.reset = _timed(cls, inspect.unwrap(cls.reset), _timed_reset)  # type: ignore[method-assign]
        cls.step = _timed(cls, inspect.unwrap(cls.step), _timed_step)  # type: ignore[method-assign]

    @property
    def observation_space(self) -> Space:
        raise NotImplementedError(f"{type(self).__name__} has no observation_space.")

    @property
    def action_space(self) -> Space:
        raise NotImplementedError(f"{type(self).__name__} has no action_space.")

    def reset(self, key: Array) -> tuple[Any, Any]:
        """The first state of an episode, and its observation."""
        raise NotImplementedError(f"{type(self).__name__} has no reset.")

    def step(self, key: Array, state: Any, action: Any) -> tuple[Any, Step]:
        """The state after `action`, and what the agent sees of it."""
        raise NotImplementedError(f"{type(self).__name__} has no step.")

    @property
    def time_limit(self) -> Any:
        """The most steps that an episode can take, or None."""
        return self.max_steps

    def for_training(self, gamma: float) -> Self:
        """This environment as an agent with discount `gamma` trains on it."""
        return self

    def for_scoring(self) -> Self:
        """This environment without any shaping of its rewards."""
        return self


def _timed(cls: type, method: Callable[..., Any], with_time: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def wrapper(env: Env, *args: Any, **kwargs: Any) -> Any:
        # A call through super() comes from a subclass that works on the inner state, and keeps the time itself.
        if type(env) is not cls:
            return method(env, *args, **kwargs)
        return with_time(method, env, *args, **kwargs)

    return wrapper


def _timed_reset(reset: Callable[..., Any], env: Env, key: Array) -> tuple[EnvState, Any]:
    inner, obs = _strongly_typed(reset(env, key))
    return EnvState(inner, jnp.zeros((), jnp.int32)), obs


def _timed_step(step: Callable[..., Any], env: Env, key: Array, state: EnvState, action: Any) -> tuple[EnvState, Step]:
    inner, outcome = _strongly_typed(step(env, key, state.inner, action))
    time = state.time + 1
    truncated = jnp.asarray(outcome.truncated, bool)
    return EnvState(inner, time), outcome._replace(
        reward=jnp.asarray(outcome.reward, jnp.float32),
        terminated=jnp.asarray(outcome.terminated, bool),
        truncated=truncated if env.max_steps is None else truncated | (time >= env.max_steps),
    )


def _strongly_typed(tree: Any) -> Any:
    """Python numbers as 32-bit arrays: a weak type would make a loop, or a user's jit, trace twice."""

    def strengthen(leaf: Any) -> Array:
        array = jnp.asarray(leaf)
        if not array.weak_type:
            return array
        return array.astype(jnp.float32 if jnp.issubdtype(array.dtype, jnp.floating) else jnp.int32)

    return jax.tree.map(strengthen, tree)
