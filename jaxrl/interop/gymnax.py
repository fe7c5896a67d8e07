"""gymnax's environments as jaxrl's. Both its 0.0.9 and its 1.x interface work."""

import dataclasses
import functools
import json
import math
import operator
import uuid
import zlib
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.compiling import jit
from jaxrl.core.errors import InputError, unknown
from jaxrl.core.settings import COUNT, INT32_MAX, require, setting, static
from jaxrl.envs.base import Env, Step
from jaxrl.envs.spaces import ACTION_MASK, Box, Dict, Discrete, Space
from jaxrl.interop.extras import needing
from jaxrl.storage.descriptions import describe
from jaxrl.storage.files import Arrays, checksum

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

LIMIT = "max_steps_in_episode"
# gymnax's CartPole stores these beside the numbers that they follow from, and never works them out again.
DERIVED = {
    "total_mass": (operator.add, "masscart", "masspole"),
    "polemass_length": (operator.mul, "masspole", "length"),
}
# gymnax's classes whose last step is part of the task. All but Freeway, a game against the clock, show the time.
FINITE_HORIZONS = {"DiscountingChain", "BernoulliBandit", "GaussianBandit", "MetaMaze", "PointRobot", "MinFreeway"}
CHANNEL_COLORS = ("blue", "orange", "gray", "green", "red", "purple", "yellow", "ink")


def from_gymnax(env: Any, params: Any = None, /, *, finite_horizon: bool | None = None, **settings: Any) -> Env:
    """A gymnax environment, or the name of one, as a jaxrl environment.

    Each field of `params` becomes a setting, which can be changed here, replaced and swept. `max_steps_in_episode`
    becomes `max_steps`. Reaching it terminates an episode if `finite_horizon` says that the horizon is part of the
    task, and otherwise only truncates it. That is known for gymnax's own environments, and false for others.
    """
    if isinstance(env, str):
        env = _named(env)
    _require_bare(env)
    params = env.default_params if params is None else params
    is_params = dataclasses.is_dataclass(params) and not isinstance(params, type)
    require(is_params, f"params must be the environment's EnvParams, not {params!r}.")
    values = {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}
    kinds = tuple(_kind(field, values[field.name]) for field in dataclasses.fields(params))
    max_steps = values.pop(LIMIT, None)
    is_board = len(getattr(env.observation_space(params), "shape", ())) in (2, 3)
    require(finite_horizon in (None, True, False), f"finite_horizon must be true or false, not {finite_horizon!r}.")
    finite_horizon = _has_finite_horizon(env) if finite_horizon is None else bool(finite_horizon)
    adapter = _adapter_class(_Recipe(is_board, env, type(params), kinds, finite_horizon))
    return adapter(max_steps=max_steps, **values).replace(**settings)


class _Recipe(NamedTuple):
    """All that an adapter's class is made from."""

    is_board: bool
    source: Any
    params_class: type
    kinds: tuple[tuple[str, str, bool], ...]
    finite_horizon: bool


class GymnaxEnv(Env):
    """The base of the classes that `from_gymnax` makes, which add a setting for each of gymnax's parameters."""

    wraps_other_code = True
    source: ClassVar[Any]
    params_class: ClassVar[type]
    limit_kind: ClassVar[str | None]  # "int" or "float"; None where the parameters hold no time limit
    finite_horizon: ClassVar[bool]
    _recipe: ClassVar[_Recipe]
    _token: ClassVar[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank_adapter, (self._token, self._recipe), vars(self)  # no module holds the class by name

    def convert(self, name: str, value: Any) -> Any:
        is_array = self.fields[name].types == {Array} and isinstance(value, list | tuple)
        return np.asarray(value) if is_array else super().convert(name, value)

    def replace(self, **changes: Any) -> Self:
        changed = super().replace(**changes)
        derived = {
            name: combine(*(getattr(changed, part) for part in parts))
            for name, (combine, *parts) in DERIVED.items()
            if {name, *parts} <= self.fields.keys() and name not in changes and changes.keys() & parts
        }
        return changed.replace(**derived) if derived else changed

    @property
    def params(self) -> Any:
        """The settings as gymnax's `EnvParams`."""
        return self._params(self.max_steps)

    @property
    def observation_space(self) -> Space:
        return _observation_space(self.source.observation_space(self.params), _first_obs.eval_shape(self))

    @property
    def action_space(self) -> Space:
        return _action_space(self.source.action_space(self.params))

    def reset(self, key: Array) -> tuple[Any, Any]:
        obs, state = self.source.reset_env(key, self.params)
        # Python numbers get JAX's default width, as they do in gymnax; the base would make them 32-bit in any mode.
        return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state), _observed(obs)

    def step(self, key: Array, state: Any, action: Any) -> tuple[Any, Step]:
        if isinstance(self.action_space, Discrete):  # in 64-bit mode, gymnax's versions expect different widths
            action = jnp.asarray(action, jnp.result_type(self.source.action_space(self.params).dtype))
        same_key = jax.random.clone(key)
        # gymnax's own `step` resets, which loses the last observation.
        obs, after, reward, done, info = self.source.step_env(key, state, action, self.params)
        # Before 1.0, `done` includes the time limit. The same step without a limit tells whether the episode really
        # ended, and the compiler does the work that the two share only once.
        unlimited = self.source.step_env(same_key, state, action, self._params(None))
        terminated = jnp.reshape(unlimited[3], ()).astype(bool)
        truncated = jnp.reshape(done, ()).astype(bool) & ~terminated
        if hasattr(self.source, "is_truncated"):
            truncated |= self.source.is_truncated(after, self.params)
        if self.finite_horizon:
            terminated |= truncated
        after = jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype).reshape(old.shape), after, state)
        info = {name: value for name, value in info.items() if name != "discount"}  # it is 0 at a time limit too
        return after, Step(_observed(obs), jnp.reshape(reward, ()), terminated, truncated, info)

    def _params(self, max_steps: Any) -> Any:
        values = {name: getattr(self, name) for name in self.fields if name != "max_steps"}
        values = {name: jnp.asarray(x) if isinstance(x, np.ndarray) else x for name, x in values.items()}
        if self.limit_kind is not None:
            limit = INT32_MAX if max_steps is None else max_steps
            values[LIMIT] = limit * 1.0 if self.limit_kind == "float" else limit
        return self.params_class(**values)


class GymnaxBoard(GymnaxEnv):
    """One whose observation is [row, column], or [row, column, channel], and so can be drawn."""

    def draw(self, canvas: "Canvas", state: Any) -> None:
        is_lit = np.atleast_3d(np.asarray(_board(self, state))) > 0
        color = 1 + is_lit.argmax(axis=2) % len(CHANNEL_COLORS)
        canvas.grid(np.where(is_lit.any(axis=2), color, 0), ("light", *CHANNEL_COLORS))


@jit
def _first_obs(env: GymnaxEnv) -> Any:
    return env.reset(jax.random.key(0))[1]


@jit
def _board(env: GymnaxEnv, state: Any) -> Array:
    return env.source.get_obs(state, params=env.params)


@functools.cache
def _named(name: str) -> Any:
    with needing("gymnax", "from_gymnax"):
        import gymnax

    if name not in gymnax.registered_envs:
        raise unknown("gymnax environment", name, gymnax.registered_envs)
    return gymnax.make(name)[0]


def _require_bare(env: Any) -> None:
    """Refuse an environment whose `step` or `reset` adds something, which calling `step_env` would skip."""
    if isinstance(env, type) or not hasattr(env, "step_env"):
        raise InputError(f"from_gymnax takes a name, or an environment and its params from gymnax.make, not {env!r}.")
    for outer in ("step", "reset"):
        first = next((cls for cls in type(env).__mro__ if vars(cls).keys() & {outer, f"{outer}_env"}), object)
        require(
            f"{outer}_env" in vars(first),
            f"{type(env).__name__} wraps or overrides gymnax's {outer}; give the bare environment, and use a "
            "jaxrl.Wrapper around the result.",
        )


def _kind(field: dataclasses.Field[Any], value: Any) -> tuple[str, str, bool]:
    """A parameter's name, the type of its setting, and whether that is static."""
    is_static = not field.metadata.get("pytree_node", True)
    if not isinstance(value, int | float | np.ndarray | np.generic | jax.Array):
        return field.name, "Any", is_static or isinstance(value, str)
    if np.ndim(value) > 0:
        return field.name, "Array", is_static
    dtype = jnp.result_type(value)
    if dtype == jnp.bool_:
        return field.name, "bool", True
    is_float = jnp.issubdtype(dtype, jnp.floating) or field.type in (float, "float")
    return field.name, "float" if is_float else "int", is_static


def _has_finite_horizon(source: Any) -> bool:
    return any(cls.__module__.startswith("gymnax.") and cls.__name__ in FINITE_HORIZONS for cls in type(source).__mro__)


_CLASSES: dict[str, type[GymnaxEnv]] = {}  # by token


def _blank_adapter(token: str, recipe: _Recipe) -> GymnaxEnv:
    """For unpickling. Copies of one adapter share its class, without which they would not be equal."""
    return object.__new__(_CLASSES.get(token) or _new_class(token, recipe))


@functools.cache
def _adapter_class(recipe: _Recipe) -> type[GymnaxEnv]:
    return _new_class(uuid.uuid4().hex, recipe)


def _new_class(token: str, recipe: _Recipe) -> type[GymnaxEnv]:
    is_board, source, params_class, kinds, finite_horizon = recipe
    annotations, fields = {"max_steps": "int | None"}, {"max_steps": setting(doc=f"gymnax's {LIMIT}.", within=COUNT)}
    for name, kind, is_static in kinds:
        is_taken = hasattr(GymnaxEnv, name) or name in GymnaxEnv.__annotations__
        require(not is_taken, f"The parameter {name!r} has the name of an attribute of jaxrl.Env; rename it.")
        if name != LIMIT:
            annotations[name], fields[name] = kind, (static if is_static else setting)(doc=f"gymnax's {name}.")
    name = f"Gymnax{type(source).__name__}"
    horizon = "" if finite_horizon == _has_finite_horizon(source) else "_finite" if finite_horizon else "_unending"
    namespace = {
        "__module__": __name__,
        # Stored sweeps know a class by this name, so it tells a DeepSea of size 8 from one of size 10.
        "__qualname__": f"{name}_{_checksum(source):08x}{horizon}",
        "__annotations__": annotations,
        "source": source,
        "params_class": params_class,
        "limit_kind": next((kind for name, kind, _ in kinds if name == LIMIT), None),
        "finite_horizon": finite_horizon,
        "_recipe": recipe,
        "_token": token,
    }
    _CLASSES[token] = type(name, (GymnaxBoard if is_board else GymnaxEnv,), namespace | fields)
    return _CLASSES[token]


def _checksum(source: Any) -> int:
    """Of what an environment was constructed with."""
    arrays: Arrays = {}
    described = describe(vars(source), arrays)
    return zlib.crc32(json.dumps([described, [checksum(array) for array in arrays.values()]]).encode())


def _observed(obs: Any) -> Any:
    """An observation in 32 bits or fewer, whatever JAX's mode."""
    if isinstance(obs, dict):
        return {name: jnp.asarray(part, bool) if name == ACTION_MASK else _observed(part) for name, part in obs.items()}
    require(isinstance(obs, int | float | np.ndarray | jax.Array), "Observations must be arrays or dicts of them.")
    obs = jnp.asarray(obs)
    if obs.dtype == jnp.bool_ or jnp.issubdtype(obs.dtype, jnp.floating):
        return obs.astype(jnp.float32)
    return obs.astype(jnp.int32) if obs.dtype.itemsize == 8 else obs


def _observation_space(declared: Any, obs: Any) -> Space:
    """The space of what is really observed. Several of gymnax's own have the wrong dtype, or bounds too tight."""
    if isinstance(obs, dict):
        return Dict({name: _observation_space(declared.spaces[name], part) for name, part in obs.items()})
    if obs.dtype == jnp.bool_:
        return Box(0, 1, obs.shape, bool)
    if jnp.issubdtype(obs.dtype, jnp.floating):
        return Box(-math.inf, math.inf, obs.shape)
    if hasattr(declared, "n") and obs.shape == ():
        return Discrete(declared.n)
    return Box(np.iinfo(obs.dtype).min, np.iinfo(obs.dtype).max, obs.shape, obs.dtype)


def _action_space(declared: Any) -> Space:
    if hasattr(declared, "n"):
        return Discrete(declared.n)
    if hasattr(declared, "low"):
        return Box(declared.low, declared.high, tuple(declared.shape))
    if isinstance(getattr(declared, "spaces", None), dict):
        return Dict({name: _action_space(part) for name, part in declared.spaces.items()})
    raise InputError(f"gymnax's {type(declared).__name__} actions have no jaxrl space; use Discrete, Box or Dict.")
