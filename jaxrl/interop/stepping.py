"""An environment compiled for stepping from Python, one call at a time.

At this scale a call costs by the array that crosses it, not by the arithmetic. So the settings are constants of the
program, the state travels packed, and one array brings back the reward, the two flags and, if it can, the observation.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.compiling import KEPT_SHAPES
from jaxrl.core.packing import Packed
from jaxrl.core.tracing import Pinned, at_version
from jaxrl.envs.base import Env, EnvState
from jaxrl.envs.probing import first_step

Carry = list[Array]


class Copy(NamedTuple):
    """One copy between two steps."""

    state: EnvState
    key_words: Array
    obs: Any = None  # kept only where some copies may be reset without the others
    is_over: Any = None  # kept only where the next step is a reset


class Stepper(NamedTuple):
    """Compiled functions of a carry. With several copies, every other array has a first axis of that length."""

    reset: Callable[..., tuple[Carry, Any]]  # of each copy's two words of key: the carry and the observation
    reset_some: Callable[..., tuple[Carry, Any]]  # of a carry, the words, and a mask of the copies to reset
    # Of a carry and an action: the carry, the observation, [reward, terminated, truncated], the info, and, where a
    # reset follows in the same step, the observation before it. A lone float32 observation is None, and its entries
    # follow those three.
    step: Callable[..., tuple[Carry, Any, Array, dict[str, Any], Any]]
    state: Callable[[Carry], EnvState]


def stepper(env: Env, num_envs: int | None = None, autoreset: str = "Disabled") -> Stepper:
    """The functions for one copy of `env`, or for `num_envs` of them with one of Gymnasium's auto-reset modes."""
    return _stepper(env, num_envs, autoreset, Pinned(env, lambda _: first_step(env)))


@functools.lru_cache(maxsize=KEPT_SHAPES)  # equal environments share one compilation
def _stepper(env: Env, num_envs: int | None, autoreset: str, code: Pinned) -> Stepper:
    def draw(key_words: Array) -> tuple[Array, Array]:
        kept, used = keys.split(keys.fast_key(jax.random.wrap_key_data(key_words, impl="threefry2x32")))
        return jax.random.key_data(kept), keys.standard_key(used)

    def begin(key_words: Array) -> tuple[Copy, Any]:
        key_words, key = draw(key_words)
        state, obs = env.reset(key)
        is_over = jnp.asarray(False) if autoreset == "NextStep" else None
        return Copy(state, key_words, None if num_envs is None else obs, is_over), obs

    def advance(copy: Copy, action: Any) -> tuple[Copy, Any, Array, dict[str, Any], Any]:
        key_words, key = draw(copy.key_words)
        state, step = env.step(key, copy.state, action)
        done, final_obs = step.terminated | step.truncated, None
        after = Copy(state, key_words, None if num_envs is None else step.obs)
        if autoreset == "NextStep":
            fresh, obs = begin(key_words)
            blank = jax.tree.map(jnp.zeros_like, step)._replace(obs=obs)
            after, step = trees.select(copy.is_over, (fresh, blank), (after._replace(is_over=done), step))
        elif autoreset == "SameStep":
            after, final_obs = trees.select(done, begin(key_words)[0], after), step.obs
            step = step._replace(obs=after.obs)
        numbers = jnp.stack([step.reward, step.terminated, step.truncated], dtype=jnp.float32)
        if num_envs is None and getattr(env.observation_space, "dtype", None) == "float32":
            return after, None, jnp.append(numbers, step.obs).astype(jnp.float32), step.info, final_obs
        return after, step.obs, numbers, step.info, final_obs

    def each(function: Callable[..., Any]) -> Callable[..., Any]:
        return function if num_envs is None else jax.vmap(function)

    batch = () if num_envs is None else (num_envs,)
    words = jax.ShapeDtypeStruct((*batch, 2), jnp.uint32)
    packed = at_version(code.version, lambda words: Packed.pack(each(begin)(words)[0], len(batch)))
    structure = jax.tree.structure(jax.eval_shape(packed, words))

    def pack(copy: Copy, *rest: Any) -> Any:
        return jax.tree.leaves(Packed.pack(copy, len(batch))), *rest

    def unpack(carry: Carry) -> Any:
        return jax.tree.unflatten(structure, carry).unpack()

    def reset_some(carry: Carry, words: Array, mask: Array) -> Any:
        copy = trees.select(mask, each(begin)(words)[0], unpack(carry))
        return pack(copy, copy.obs)

    return Stepper(
        reset=code.jit(lambda words: pack(*each(begin)(words))),
        reset_some=code.jit(reset_some),
        step=code.jit(lambda carry, action: pack(*each(advance)(unpack(carry), action))),
        state=code.jit(lambda carry: unpack(carry).state),
    )
