"""Scoring a policy on fresh episodes, and telling whether a run has diverged."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.agents.policies import Policy
from jaxrl.core import keys, trees
from jaxrl.engine import loop
from jaxrl.envs.base import Env, EnvState
from jaxrl.envs.batch import copy_keys
from jaxrl.nn.parameters import OptimizerState, Parameters

EVAL_EPISODES = 32
EVAL_MAX_STEPS = 1_000


class Assessment(NamedTuple):
    score: Array
    diverged: Array
    curves: dict[str, Array]
    learned: Any


class _Episodes(NamedTuple):
    time: Array
    state: EnvState
    obs: Any
    memory: Any
    total: Array
    is_running: Array


def assess(
    agent: Agent, env: Env, key: Array, run: loop.Run, iteration: Array, episodes: int, max_steps: Array
) -> Assessment:
    """All that is kept of a run at one iteration."""
    key = jax.random.fold_in(loop.RunKeys.of(key).evaluation, iteration)
    score = episode_returns(agent.policy(run.state), env, key, episodes, max_steps).mean()
    diverged = has_diverged(agent, run.state) | ~jnp.isfinite(score)
    return Assessment(jnp.where(diverged, jnp.nan, score), diverged, loop.curves(run.log), agent.learned(run.state))


def episode_returns(policy: Policy, env: Env, key: Array, episodes: int, max_steps: Array | int) -> Array:
    """The undiscounted, unshaped return of the greedy policy in each of `episodes` episodes.

    Each copy plays exactly one episode, so short ones count no more than long ones. `max_steps` cuts the episodes
    of an environment that has no time limit of its own.
    """
    env = env.for_scoring()
    limit = max_steps if env.time_limit is None else env.time_limit
    reset_key, steps_key = keys.split(keys.fast_key(key))

    def play(now: _Episodes) -> _Episodes:
        memory, action = policy.act(now.memory, now.obs, None)
        step_keys = copy_keys(jax.random.fold_in(steps_key, now.time), episodes)
        state, step = jax.vmap(env.step)(step_keys, now.state, action)
        total = now.total + jnp.where(now.is_running, step.reward, 0)
        return _Episodes(
            now.time + 1, state, step.obs, memory, total, now.is_running & ~(step.terminated | step.truncated)
        )

    state, obs = jax.vmap(env.reset)(copy_keys(reset_key, episodes))
    memory = trees.repeat(policy.init(), episodes)
    first = _Episodes(jnp.int32(0), state, obs, memory, jnp.zeros(episodes, jnp.float32), jnp.ones(episodes, bool))
    return jax.lax.while_loop(lambda now: now.is_running.any() & (now.time < limit), play, first).total


def has_diverged(agent: Agent, state: Any) -> Array:
    """Whether anything learned is NaN, or a network or its optimiser holds an infinity.

    Other infinities can be meant, such as the bounds of a space or the value of a forbidden action.
    """

    def is_strict(part: Any) -> bool:
        return isinstance(part, Parameters | OptimizerState)

    def floats(tree: Any) -> list[Array]:
        return [leaf for leaf in jax.tree.leaves(tree) if jnp.issubdtype(leaf.dtype, jnp.floating)]

    strict = [part for part in jax.tree.leaves(state, is_leaf=is_strict) if is_strict(part)]
    faults = [jnp.isnan(leaf).any() for leaf in floats(agent.learned(state))]
    return jnp.array([False, *faults, *(~jnp.isfinite(leaf).all() for leaf in floats(strict))]).any()
