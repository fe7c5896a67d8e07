"""Finding what is wrong with an environment, before a sweep does."""

import contextlib
import functools
import inspect
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.errors import InputError, whole_number
from jaxrl.core.settings import require
from jaxrl.core.tracing import tracing, version_of
from jaxrl.envs.base import Env, EnvState, Step
from jaxrl.envs.batch import copy_keys
from jaxrl.envs.masks import action_mask, check_mask_space, has_legal_action, random_action
from jaxrl.envs.probing import first_step
from jaxrl.envs.registry import EnvLike, make
from jaxrl.envs.spaces import ACTION_MASK, Space
from jaxrl.envs.tabular.finite import FiniteEnv, require_no_dead_end
from jaxrl.envs.wrappers.base import Wrapper

NEEDS_A_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)
# These programs run briefly, so compiling them is most of their cost.
_quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def check_env(env: EnvLike, *, num_envs: int = 32, num_steps: int = 500, seed: int = 0) -> None:
    """Raise an `InputError` that names the first fault in `env`, if there is one.

    It traces the environment as a sweep does, takes `num_steps` random legal steps in `num_envs` copies, and
    draws a few states if the environment has `draw`.

    >>> check_env("Pendulum-v1")
    """
    env, key = make(env), keys.seed_key(whole_number("seed", seed, 0, 2**32 - 1))
    num_envs, num_steps = whole_number("num_envs", num_envs), whole_number("num_steps", num_steps)
    with tracing(version_of(env)):  # JAX would otherwise reuse what it traced of a helper before an edit
        _check_spaces(env)
        _check_shapes(env)
        _check_settings(env)
        _check_purity(env)
        if isinstance(env.unwrapped, FiniteEnv):
            _check_tables(env.unwrapped)
        walk = functools.partial(_Walker(num_envs).walk, key=key)
        states = _check_values(env, walk(env, num_steps))
        _check_time_limit(env, walk, num_steps)
        _check_drawing(env, states)


@contextlib.contextmanager
def _blaming(env: Env, part: str) -> Iterator[None]:
    """Turn any failure of one part of `env` into a sentence. The original error stays attached as its cause."""
    name = f"{type(env).__name__}.{part}"
    try:
        yield
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError(str(error) or f"{name} is not written.") from error
    except jax.errors.KeyReuseError as error:
        raise InputError(f"{name} uses one key twice, so its draws are not independent; split the key.") from error
    except NEEDS_A_VALUE as error:
        raise InputError(
            f"{name} needs the value of a traced array{_line(env, error)}; "
            "use jnp.where in place of `if`, and jax.numpy in place of NumPy and math."
        ) from error
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{name} raised {type(error).__name__}{_line(env, error)}: {cause}.") from error


def _line(env: Env, error: Exception) -> str:
    """The last line of the environment's own code that the error passed through."""
    modules = {type(layer).__module__ for layer in _layers(env)}
    frames = traceback.walk_tb(error.__traceback__)
    own = traceback.StackSummary.extract(item for item in frames if item[0].f_globals.get("__name__") in modules)
    return f" at `{own[-1].line}`" if own and own[-1].line else ""


def _layers(env: Env) -> list[Env]:
    return [env, *_layers(env.env)] if isinstance(env, Wrapper) else [env]


def _check_spaces(env: Env) -> None:
    for role in ("observation_space", "action_space"):
        with _blaming(env, role):
            name, space = f"{type(env).__name__}.{role}", getattr(env, role)
        require(not inspect.ismethod(space), f"{name} is a method; put @property above it.")
        kind = f"{type(space).__module__}.{type(space).__name__}"
        require(isinstance(space, Space), f"{name} must be a jaxrl.Box, Discrete, MultiDiscrete or Dict, not a {kind}.")
    check_mask_space(env.observation_space, env.action_space)


def _check_shapes(env: Env) -> None:
    name, key = type(env).__name__, jax.random.key(0)
    with jax.debug_key_reuse(True):
        with _blaming(env, "reset"):
            state, obs = jax.eval_shape(lambda key: env.reset(key), key)
        with _blaming(env, "step"):
            next_state, step = jax.eval_shape(lambda *given: env.step(*given), key, state, env.action_space.example())
    if change := trees.difference(state.inner, next_state.inner):
        raise InputError(f"{name}.step must return a state like that of reset, but {change}.")
    for method, given in (("reset", obs), ("step", step.obs)):
        if change := trees.difference(env.observation_space.example(), given):
            raise InputError(f"{name}.{method} must return an observation like its observation_space, but {change}.")
    for field in ("reward", "terminated", "truncated"):
        shape = getattr(step, field).shape
        require(shape == (), f"{name}.step must return a scalar as {field}, not an array of shape {shape}.")


def _check_settings(env: Env) -> None:
    """A sweep replaces every setting that is not static with a traced array."""
    for layer in _layers(env):
        for extra in vars(layer).keys() - layer.fields.keys():
            raise InputError(
                f"{type(layer).__name__} stores {extra!r}, which would go stale in a sweep; make it a plain @property."
            )
    leaves, structure = jax.tree.flatten(env)

    def failure(traced: range) -> Exception | None:
        def attempt(values: list[Any], key: Array) -> Any:
            return first_step(
                jax.tree.unflatten(structure, [*leaves[: traced.start], *values, *leaves[traced.stop :]]), key
            )

        try:
            jax.eval_shape(attempt, leaves[traced.start : traced.stop], jax.random.key(0))
        except Exception as error:
            return error
        return None

    if not (together := failure(range(len(leaves)))):
        return
    for index, (path, _) in enumerate(jax.tree.leaves_with_path(env)):
        if error := failure(range(index, index + 1)):
            raise InputError(
                f"{type(env).__name__} fails{_line(env, error)} when its setting "
                f"{jax.tree_util.keystr(path).lstrip('.')} is traced, as it is in training; "
                "declare it with jaxrl.static, or use it only through jax.numpy."
            ) from error
    with _blaming(env, "step"):
        raise together


def _check_purity(env: Env) -> None:
    """Whatever comes from outside a function is fixed when it is traced, so two traces give it away."""
    sample = jax.random.split(jax.random.key(0), 8)
    programs = [_quick_jit(jax.vmap(lambda key: first_step(env, key)[2:])).lower(sample) for _ in range(2)]
    if programs[0].as_text() != programs[1].as_text():
        first, second = (jax.tree.leaves(_numbers(program.compile()(sample))) for program in programs)
        require(
            all(np.array_equal(a, b, equal_nan=True) for a, b in zip(first, second)),
            f"{type(env).__name__} gives different results for one key; take all randomness from the key, "
            "and keep whatever changes in the state.",
        )


def _numbers(tree: Any) -> Any:
    """`tree` without the keys that a state may hold."""
    return jax.tree.map(lambda leaf: None if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf, tree)


def _check_tables(env: FiniteEnv) -> None:
    name = type(env).__name__
    with _blaming(env, "tables"):
        tables = jax.device_get(_quick_jit(type(env).tables)(env))
    chances, successors = tables.probability, tables.next_state
    is_legal = np.ones(chances.shape[:2], bool) if tables.action_mask is None else tables.action_mask
    is_improper = is_legal & ((chances < 0).any(-1) | ~np.isclose(chances.sum(-1), 1, atol=1e-4))
    for state, action in np.argwhere(is_improper):
        raise InputError(
            f"{name}.branches must be probabilities that sum to 1, but for action {action} in state {state} "
            f"they are {_shown(chances[state, action])}."
        )
    is_possible = is_legal[..., None] & (chances > 0)
    for state, action, branch in np.argwhere(is_possible & ((successors < 0) | (successors >= len(successors)))):
        raise InputError(
            f"{name}.outcome leads from state {state} by action {action} to {successors[state, action, branch]}, "
            "which is outside its observation_space."
        )
    if tables.action_mask is not None:
        require_no_dead_end(env, _quick_jit(type(tables).dead_ends)(tables))


class _Moment(NamedTuple):
    """All the copies after a reset or a step."""

    source: str
    state: EnvState
    step: Step
    is_inside: Any


class _Walker:
    """Takes random actions. Unlike a rollout it shows every state, an episode's last included, and keeps none."""

    def __init__(self, num_envs: int) -> None:
        def start(env: Env, key: Array, time: int) -> tuple[EnvState, Step, Array]:
            state, obs = jax.vmap(env.reset)(copy_keys(jax.random.fold_in(key, 2 * time), num_envs))
            return state, Step(obs, jnp.zeros(num_envs)), jax.vmap(env.observation_space.contains)(obs)

        def advance(env: Env, key: Array, time: int, done: Array, fresh: Any, going_on: Any) -> Any:
            state, obs = trees.select(done, fresh, going_on)
            action_key, step_key = keys.split(jax.random.fold_in(key, 2 * time + 1))
            action = jax.vmap(functools.partial(random_action, env.action_space))(
                obs, jax.random.split(action_key, num_envs)
            )
            state, step = jax.vmap(env.step)(copy_keys(step_key, num_envs), state, action)
            return state, step, jax.vmap(env.observation_space.contains)(step.obs)

        self.num_envs, self.start, self.advance = num_envs, _quick_jit(start), _quick_jit(advance)

    def walk(self, env: Env, num_steps: int, key: Array) -> Iterator[_Moment]:
        name, done, going_on = type(env).__name__, np.ones(self.num_envs, bool), None
        for time in range(num_steps):
            if done.any():
                yield (fresh := _Moment(f"{name}.reset", *self.start(env, key, time)))
            begun = fresh.state, fresh.step.obs
            state, step, is_inside = self.advance(env, key, time, done, begun, going_on or begun)
            going_on = state, step.obs
            yield _Moment(f"{name}.step", state, step, is_inside)
            done = np.asarray(step.terminated) | np.asarray(step.truncated)


def _check_values(env: Env, moments: Iterator[_Moment]) -> list[EnvState]:
    """Gives some of the states on the way: the first, the last, and one that ends an episode."""
    kept: dict[str, tuple[EnvState, Any]] = {}
    for source, state, step, is_inside in moments:
        numbers = {"an observation": step.obs, "a reward": step.reward}
        for what, leaves in jax.device_get(numbers).items():
            for leaf in jax.tree.leaves(leaves):
                require(np.isfinite(leaf), f"{source} gave {what} that is NaN or infinite.")
        for copy in np.flatnonzero(~np.asarray(is_inside)):
            raise InputError(
                f"{source} gave the observation {_shown(trees.take(step.obs, copy))} after {state.time[copy]} steps, "
                "which is outside its observation_space."
            )
        _check_mask(env, source, state, step)
        kept["last" if kept else "first"] = state, 0
        if np.asarray(step.terminated).any():
            kept["ending"] = state, np.asarray(step.terminated).argmax()
    return [trees.take(jax.device_get(state), copy) for state, copy in kept.values()]


def _check_mask(env: Env, source: str, state: EnvState, step: Step) -> None:
    if (mask := action_mask(step.obs)) is None:
        return
    given = np.asarray(step.obs[ACTION_MASK])
    require(given == np.asarray(mask), f"{source} gave an action_mask with entries other than 0 and 1.")
    may_go_on = np.asarray(has_legal_action(env.action_space, mask))
    for copy in np.flatnonzero(~(may_go_on | np.asarray(step.terminated) | np.asarray(step.truncated))):
        raise InputError(
            f"{source} gave an action_mask with no legal action after {state.time[copy]} steps, "
            "but the episode does not end there."
        )


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name!r}: {_shown(part)}" for name, part in value.items()) + "}"
    return " ".join(np.array2string(np.asarray(value), precision=4, threshold=12, separator=", ").split())


def _check_time_limit(env: Env, walk: Callable[..., Iterator[_Moment]], num_steps: int) -> None:
    """Until a shorter limit is reached, and when it is, the same episodes must terminate."""
    if (limit := env.unwrapped.max_steps) is None or limit < 2:
        return
    if getattr(env.unwrapped, "finite_horizon", False):  # an adapted task whose horizon is part of it
        return
    shorter = min(limit // 2, num_steps)
    for usual, hurried in zip(walk(env, shorter), walk(env.replace(max_steps=shorter), shorter)):
        require(
            np.array_equal(usual.step.terminated, hurried.step.terminated),
            f"{usual.source} reports its time limit as terminated, which stops learners from bootstrapping; "
            "leave max_steps to the base, which sets truncated.",
        )


def _check_drawing(env: Env, states: list[EnvState]) -> None:
    if type(env.unwrapped).draw is Env.draw:
        return
    with _blaming(env, "draw"):
        shapes = {env.render(state).shape for state in states}
    require(
        len(shapes) == 1,
        f"{type(env).__name__}.draw must give every state a view of the same shape, or they cannot be animated.",
    )
