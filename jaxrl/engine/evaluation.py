"""Scoring a policy on fresh episodes, and telling whether a run has diverged."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.agents.policies import Policy
from jaxrl.core import keys, trees
from jaxrl.engine import loop
from jaxrl.engine.episodes import curves, unfinished_returns
from jaxrl.envs import faults
from jaxrl.envs.base import Env, EnvState
from jaxrl.envs.batch import copy_keys
from jaxrl.nn.parameters import OptimizerState, Parameters

EVAL_EPISODES = 32
EVAL_MAX_STEPS = 1_000


class Assessment(NamedTuple):
    """`numbers` holds one number for each name, which is that of a field of a stored record."""

    numbers: dict[str, Array]
    curves: dict[str, Array]
    unfinished: Array
    learned: Any


class Episodes(NamedTuple):
    """Each field has an entry for each episode."""

    returns: Array
    is_cut: Array  # by `max_steps`
    fault: Array  # 0, or a key of `faults.CAUSES`


class _Playing(NamedTuple):
    time: Array
    state: EnvState
    obs: Any
    memory: Any
    total: Array
    is_running: Array
    fault: Array


def assess(
    agent: Agent, env: Env, key: Array, run: loop.Run, iteration: Array, episodes: int, max_steps: Array
) -> Assessment:
    """All that is kept of a run at one iteration."""
    key, policy = jax.random.fold_in(loop.RunKeys.of(key).evaluation, iteration), agent.policy(run.state)
    play = functools.partial(play_episodes, policy, env, key, episodes, max_steps)
    if policy.learns_distribution:  # one loop is compiled, and runs twice
        played = jax.lax.map(play, jnp.array([True, False]))
        greedy, sampled = trees.take(played, 0), trees.take(played, 1)
        noise = jnp.std(sampled.returns - greedy.returns, ddof=1) / episodes**0.5
        scores = {"score": greedy.returns.mean(), "sampled_score": sampled.returns.mean()}
        cut = {"cut_episodes": greedy.is_cut, "sampled_cut_episodes": sampled.is_cut}
    else:
        played, noise = play(True), None
        scores, cut = {"score": played.returns.mean()}, {"cut_episodes": played.is_cut}

    fault = jnp.maximum(played.fault.max(), loop.training_fault(run)).astype(jnp.int8)
    has_failed = has_diverged(agent, run.state) | ~jnp.isfinite(jnp.stack([*scores.values()])).all() | (fault != 0)
    scores |= {} if noise is None else {"sampled_noise": noise}
    numbers = {name: jnp.where(has_failed, jnp.nan, score) for name, score in scores.items()}
    numbers |= {name: (is_cut & ~has_failed).sum(dtype=jnp.int32) for name, is_cut in cut.items()}
    # What an agent makes of a faulty observation, NaN included, is no failing of its own.
    numbers |= {"fault": fault, "diverged": has_failed & (fault == 0)}
    log = run.log, run.underway
    return Assessment(numbers, curves(*log), unfinished_returns(*log), agent.learned(run.state))


def play_episodes(
    policy: Policy, env: Env, key: Array, episodes: int, max_steps: Array | int, greedy: Array | bool
) -> Episodes:
    """The undiscounted, unshaped returns of `episodes` episodes. Their starts do not depend on `greedy`.

    Each copy plays exactly one episode, so short ones count no more than long ones. `max_steps` cuts the episodes
    of an environment that has no time limit of its own.
    """
    env = env.for_scoring()
    limit = max_steps if env.time_limit is None else env.time_limit
    reset_key, steps_key, actions_key = keys.split(keys.fast_key(key), 3)

    def act(now: _Playing) -> tuple[Any, Any]:
        def choose(is_greedy: bool) -> tuple[Any, Any]:
            return policy.act(now.memory, now.obs, None if is_greedy else jax.random.fold_in(actions_key, now.time))

        # The compiler runs the network once for both.
        return choose(greedy) if isinstance(greedy, bool) else trees.select(greedy, choose(True), choose(False))

    def play(now: _Playing) -> _Playing:
        memory, action = act(now)
        step_keys = copy_keys(jax.random.fold_in(steps_key, now.time), episodes)
        state, step = jax.vmap(env.step)(step_keys, now.state, action)
        total = now.total + jnp.where(now.is_running, step.reward, 0)
        is_running, fault = now.is_running & ~(step.terminated | step.truncated), now.fault
        if (found := faults.step_faults(env.observation_space, env.action_space, now.obs, step.obs)) is not None:
            fault = jnp.where(now.is_running & (fault == 0), found, fault)
        return _Playing(now.time + 1, state, step.obs, memory, total, is_running, fault)

    state, obs = jax.vmap(env.reset)(copy_keys(reset_key, episodes))
    blanks = jnp.zeros(episodes, jnp.float32), jnp.ones(episodes, bool), jnp.zeros(episodes, jnp.int32)
    first = _Playing(jnp.int32(0), state, obs, trees.repeat(policy.init(), episodes), *blanks)
    last = jax.lax.while_loop(lambda now: now.is_running.any() & (now.time < limit), play, first)
    return Episodes(last.total, last.is_running & (env.time_limit is None), last.fault)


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
