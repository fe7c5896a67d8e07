"""Running a policy, or random actions, in thousands of copies of an environment."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.compiling import jit
from jaxrl.core.errors import whole_number
from jaxrl.core.settings import INT32_MAX, require
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch, Transition
from jaxrl.envs.masks import random_action
from jaxrl.envs.registry import EnvLike, make


class EpisodeStats(NamedTuple):
    """The episodes that ended during a rollout. The means are NaN unless every copy ended one."""

    episodes: Array
    mean_return: Array
    mean_length: Array


def rollout(
    env: EnvLike, policy: Any, key: Array, *, num_envs: int, num_steps: int, greedy: bool = False
) -> Transition:
    """Every transition of `num_envs` copies over `num_steps` steps, each field as [time, env, ...].

    `policy` is a `jaxrl.Policy`, which samples its actions unless `greedy`; a function of one observation and a
    key; or None for uniformly random legal actions. Copies are reset as they finish.
    """
    return _kept(*_arguments(env, policy, key, num_envs, greedy), whole_number("num_steps", num_steps, 1, INT32_MAX))


def rollout_stats(
    env: EnvLike, policy: Any, key: Array, *, num_envs: int, num_steps: int, greedy: bool = False
) -> EpisodeStats:
    """The same steps as `rollout`, keeping only totals, so that memory does not grow with `num_steps`.

    Each copy's finished episodes are averaged first, so a copy that happens on many short ones counts no more than
    the others. If some copy ends no episode, the rollout was too short to tell the means, and they are NaN.
    """
    if not isinstance(num_steps, jax.core.Tracer):
        num_steps = whole_number("num_steps", num_steps, 1, INT32_MAX)
    return _summed(*_arguments(env, policy, key, num_envs, greedy), num_steps)


def _arguments(env: EnvLike, policy: Any, key: Array, num_envs: int, greedy: bool) -> tuple[Any, ...]:
    keys.require_key(key)
    can_act = policy is None or callable(policy)
    require(can_act, f"policy must be a jaxrl.Policy, a function or None, not a {type(policy).__name__}.")
    if callable(policy) and not hasattr(policy, "act"):
        policy = jax.tree_util.Partial(policy)
    return make(env), policy, key, whole_number("num_envs", num_envs, 1, INT32_MAX), greedy


@functools.partial(jit, static_argnums=(3, 4, 5))
def _kept(env: Env, policy: Any, key: Array, num_envs: int, greedy: bool, num_steps: int) -> Transition:
    start, advance = _stepper(env, policy, key, num_envs, greedy)
    return jax.lax.scan(advance, start, jnp.arange(num_steps))[1]


@functools.partial(jit, static_argnums=(3, 4))
def _summed(env: Env, policy: Any, key: Array, num_envs: int, greedy: bool, num_steps: Array) -> EpisodeStats:
    start, advance = _stepper(env, policy, key, num_envs, greedy)

    def add_step(time: Array, carry: Any) -> Any:
        walkers, (episodes, returns) = carry
        walkers, step = advance(walkers, time)
        return walkers, (episodes + step.done, returns + jnp.where(step.done, step.episode_return, 0))

    zeros = jnp.zeros(num_envs, jnp.int32), jnp.zeros(num_envs, jnp.float32)
    (envs, _), (episodes, returns) = jax.lax.fori_loop(0, num_steps, add_step, (start, zeros))
    # However many episodes a copy ends, they are exchangeable, so their mean is as unbiased as its first episode.
    counts, lengths = episodes.astype(jnp.float32), num_steps - envs.state.time
    return EpisodeStats(counts.sum(), (returns / counts).mean(), (lengths / counts).mean())


def _stepper(env: Env, policy: Any, key: Array, num_envs: int, greedy: bool) -> tuple[Any, Callable[..., Any]]:
    """The copies with their policy's memory, and the function that moves both on from a given time."""
    start_key, steps_key = jax.random.split(keys.fast_key(key))
    is_policy = hasattr(policy, "act")
    blank = trees.repeat(policy.init(), num_envs) if is_policy else ()
    if is_policy:
        policy.check(env)

    def act(memory: Any, obs: Any, key: Array) -> tuple[Any, Any]:
        if is_policy:
            return policy.act(memory, obs, None if greedy else key)
        choose = functools.partial(random_action, env.action_space) if policy is None else policy
        return (), jax.vmap(choose)(obs, jax.random.split(key, num_envs))

    def advance(walkers: tuple[EnvBatch, Any], time: Array) -> tuple[tuple[EnvBatch, Any], Transition]:
        envs, memory = walkers
        action_key, step_key = jax.random.split(jax.random.fold_in(steps_key, time))
        memory, action = act(memory, envs.obs, action_key)
        envs, transition = envs.step(env, step_key, action)
        return (envs, trees.select(transition.done, blank, memory)), transition

    return (EnvBatch.start(env, start_key, num_envs), blank), advance
