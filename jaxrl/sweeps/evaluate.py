"""Evaluating a trained policy, in one environment or over a grid of physics."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax import Array

from jaxrl.agents.policies import Policy
from jaxrl.core import keys, trees
from jaxrl.core.compiling import jit
from jaxrl.core.errors import InputError, whole_number
from jaxrl.core.settings import INT32_MAX, require
from jaxrl.engine import batching
from jaxrl.engine.evaluation import EVAL_MAX_STEPS, episode_returns
from jaxrl.engine.plan import ENV_PREFIX
from jaxrl.engine.tiles import padded
from jaxrl.envs.base import Env
from jaxrl.envs.registry import EnvLike, make
from jaxrl.search.space import Choice, Interval, SearchSpace, expand
from jaxrl.sweeps.hosted import hosted_returns, is_hosted
from jaxrl.sweeps.requests import MAX_SEED

if TYPE_CHECKING:
    import pandas as pd

EPISODES_AT_ONCE = 4_096
MAX_EPISODES = 10_000_000


def evaluate(
    policy: Policy,
    env: EnvLike | Any,
    physics: SearchSpace = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    eval_max_steps: int = EVAL_MAX_STEPS,
) -> Any:
    """The greedy policy's undiscounted return in each of `episodes` fresh episodes, as a NumPy array.

    `env` is a jaxrl environment, a name or a map file; or a Gymnasium environment, single or vector. Where it has no
    time limit, episodes are cut at `eval_max_steps`.

    With `physics`, a grid such as `{"env.length": [0.25, 0.5, 1.0]}`, the result is a DataFrame with a row for each
    point: the mean return as `score`, and its 95% interval. Every point gets the same random numbers.
    """
    require(
        isinstance(policy, Policy), f"evaluate takes a policy, such as result.policy(), not {type(policy).__name__}."
    )
    episodes, seed = whole_number("episodes", episodes, 1, MAX_EPISODES), whole_number("seed", seed, 0, MAX_SEED)
    max_steps = whole_number("eval_max_steps", eval_max_steps, 1, INT32_MAX)
    if is_hosted(env):
        require(physics is None, "physics needs a jaxrl environment; a Gymnasium one is evaluated as it is.")
        return hosted_returns(policy, env, episodes, seed, max_steps)

    base, points = make(env), _points(physics, episodes)
    returns = _compiled_returns(policy, [base.replace(**point) for point in points], episodes, seed, max_steps)
    return returns[0] if physics is None else _table(base, points, returns)


def _points(physics: Any, episodes: int) -> list[dict[str, Any]]:
    """The environment's settings at each point of the grid, without their prefix."""
    is_list = isinstance(physics, list | tuple) and physics and all(isinstance(one, Mapping) for one in physics)
    if not (physics is None or is_list or isinstance(physics, Mapping)):
        raise InputError(
            f"physics is a grid such as {{'env.length': [0.5, 1.0]}} or a list of points, not {physics!r}."
        )
    for settings in physics if is_list else [physics or {}]:
        require(all(isinstance(name, str) for name in settings), "The name of a setting in physics is text.")
        names = {name.removeprefix(ENV_PREFIX) for name in settings}
        require(len(names) == len(settings), f"physics names a setting twice, with and without {ENV_PREFIX!r}.")
        is_drawn = any(isinstance(values, Interval | Choice) for values in settings.values())
        require(not is_drawn, "physics takes lists of values, not distributions.")
    points = expand(physics, None, "sobol", 0, copies=1)
    if (total := len(points) * episodes) > MAX_EPISODES:
        raise InputError(f"This grid takes {total:,} episodes, and the limit is {MAX_EPISODES:,}.")
    return [{name.removeprefix(ENV_PREFIX): value for name, value in point.items()} for point in points]


def _compiled_returns(policy: Policy, envs: list[Env], episodes: int, seed: int, max_steps: int) -> np.ndarray:
    """Returns as [environment, episode], a bounded number of episodes at a time."""
    groups = batching.group_by_signature(envs)
    for group in groups:
        policy.check(envs[group[0]])
    returns, at_once = np.zeros((len(envs), episodes)), min(episodes, EPISODES_AT_ONCE)
    for group in groups:
        stacked = batching.stack([envs[member] for member in group])
        width = min(len(group), EPISODES_AT_ONCE // at_once)
        for first in range(0, len(group), width):
            members = group[first : first + width]
            tile = trees.take(stacked, first + padded(len(members), width))
            blocks = [
                _returns(policy, tile, np.uint32(seed), block, width, at_once, max_steps)
                for block in range(0, episodes, at_once)
            ]
            returns[members] = np.concatenate(blocks, axis=1)[: len(members), :episodes]
    return returns


@functools.partial(jit, static_argnums=(4, 5))
def _returns(
    policy: Policy, envs: Env, seed: Array, block: Array, width: int, episodes: int, max_steps: Array
) -> Array:
    key = jax.random.fold_in(jax.random.fold_in(keys.seed_key(seed), INT32_MAX), block)
    return jax.vmap(lambda env: episode_returns(policy, env, key, episodes, max_steps), axis_size=width)(envs)


def _table(base: Env, points: list[dict[str, Any]], returns: np.ndarray) -> "pd.DataFrame":
    import pandas as pd
    from scipy.special import stdtrit

    from jaxrl.results.tables import label_column

    def column(name: str) -> pd.Series:
        return label_column([point[name] if name in point else getattr(base, name, np.nan) for point in points])

    names = {name: None for point in points for name in point}
    table = pd.DataFrame({ENV_PREFIX + name: column(name) for name in names}, index=pd.RangeIndex(len(points)))
    score, episodes = returns.mean(axis=1), returns.shape[1]
    margin = stdtrit(episodes - 1, 0.975) * returns.std(axis=1, ddof=1) / episodes**0.5 if episodes > 1 else np.nan
    return table.assign(score=score, ci_low=score - margin, ci_high=score + margin)
