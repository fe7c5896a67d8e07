"""What an environment is: one copy, pure, with no hidden reset."""

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, Settings, require, setting
from jaxrl.envs.spaces import Discrete, Space

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas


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
    """The base of all environments. A subclass gives its settings, its two spaces, `reset`, `step` and `draw`.

    It writes those three for its own state alone. The base wraps that state in an `EnvState`, counts the steps,
    and sets `truncated` at `max_steps`.
    """

    max_steps: int | None = setting(None, "Steps after which an episode is truncated; none for no limit.", COUNT)

    setting_hints: ClassVar[Mapping[str, str]] = {
        "max_episode_steps": "use max_steps",
        "render_mode": "env.render(state) always gives a picture, and jaxrl.to_gymnasium takes render_mode",
        "disable_env_checker": "nothing is checked unless you call jaxrl.check_env",
    }

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.reset = _timed(cls, cls.reset, _timed_reset)  # type: ignore[method-assign]
        cls.step = _timed(cls, cls.step, _timed_step)  # type: ignore[method-assign]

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

    def draw(self, canvas: "Canvas", state: Any) -> None:
        """Draw one state, whose arrays are NumPy's. Only `render` needs it."""
        raise InputError(f"{type(self).__name__} cannot be rendered, since it has no draw(canvas, state) method.")

    def render(self, state: EnvState, size: int = 480) -> np.ndarray:
        """A picture of one state, as uint8 of shape [height, width, 3], with `size` pixels on its longer side."""
        from jaxrl.envs.drawing.canvas import Canvas

        require(
            isinstance(state, EnvState) and np.ndim(state.time) == 0,
            "render takes the state of one copy, as reset and step return it.",
        )
        canvas = Canvas(size)
        jax.device_get(self).draw(canvas, jax.device_get(state.inner))
        return canvas.pixels()

    @property
    def unwrapped(self) -> "Env":
        """The environment inside all wrappers."""
        return self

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


def shorter_limit(one: Any, other: Any) -> Any:
    """The tighter of two time limits, each a number, an array or None. Numbers need no compiling."""
    if one is None or other is None:
        return other if one is None else one
    return min(one, other) if isinstance(one, int) and isinstance(other, int) else jnp.minimum(one, other)


def _timed(cls: type, method: Callable[..., Any], with_time: Callable[..., Any]) -> Any:
    method = getattr(method, "untimed", method)  # an inherited method already keeps the time for its own class

    @functools.wraps(method)
    def wrapper(env: Env, *args: Any, **kwargs: Any) -> Any:
        # A call through super() comes from a subclass that works on the inner state, and keeps the time itself.
        if type(env) is not cls:
            return method(env, *args, **kwargs)
        return with_time(method, env, *args, **kwargs)

    vars(wrapper)["untimed"] = method
    return wrapper


def _timed_reset(reset: Callable[..., Any], env: Env, key: Array) -> tuple[EnvState, Any]:
    result = reset(env, key)
    require(_is_pair(result), f"{type(env).__name__}.reset must return the pair (state, obs).")
    inner, obs = _strongly_typed(result)
    return EnvState(inner, jnp.zeros((), jnp.int32)), obs


def _timed_step(step: Callable[..., Any], env: Env, key: Array, state: EnvState, action: Any) -> tuple[EnvState, Step]:
    name = type(env).__name__
    require(isinstance(state, EnvState), f"{name}.step takes a key, a state from reset or step, and an action.")
    if isinstance(action, int | np.integer) and isinstance(space := env.action_space, Discrete):
        require(0 <= action < space.n, f"An action of {name} is from 0 to {space.n - 1}, not {action}.")
    result = step(env, key, state.inner, action)
    require(
        _is_pair(result) and isinstance(result[1], Step),
        f"{name}.step must return the pair (state, jaxrl.Step(obs, reward, terminated)).",
    )
    inner, taken = _strongly_typed(result)
    time = state.time + 1
    truncated = jnp.asarray(taken.truncated, bool)
    return EnvState(inner, time), taken._replace(
        reward=jnp.asarray(taken.reward, jnp.float32),
        terminated=jnp.asarray(taken.terminated, bool),
        truncated=truncated if env.max_steps is None else truncated | (time >= env.max_steps),
    )


def _is_pair(result: Any) -> bool:
    return type(result) is tuple and len(result) == 2


def _strongly_typed(tree: Any) -> Any:
    """Python numbers as 32-bit arrays: a weak type would make a loop, or a user's jit, trace twice."""

    def strengthen(leaf: Any) -> Array:
        array = jnp.asarray(leaf)
        if not array.weak_type:
            return array
        return array.astype(jnp.float32 if jnp.issubdtype(array.dtype, jnp.floating) else jnp.int32)

    return jax.tree.map(strengthen, tree)
