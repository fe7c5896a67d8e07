"""Evaluating a trained policy, in one environment or over a grid of physics."""

import functools
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast, overload

import jax
import numpy as np
from jax import Array

from jaxrl.agents.policies import Policy
from jaxrl.core import keys, trees
from jaxrl.core.compiling import jit
from jaxrl.core.errors import InputError, whole_number
from jaxrl.core.settings import INT32_MAX, require
from jaxrl.engine import batching
from jaxrl.engine.evaluation import EVAL_MAX_STEPS, Episodes, play_episodes
from jaxrl.engine.plan import ENV_PREFIX
from jaxrl.engine.tiles import padded
from jaxrl.envs import faults
from jaxrl.envs.base import Env
from jaxrl.envs.registry import EnvLike, make
from jaxrl.search.space import Choice, Interval, SearchSpace, expand
from jaxrl.sweeps.hosted import HostedEnv, hosted_episodes, is_hosted
from jaxrl.sweeps.requests import MAX_SEED

if TYPE_CHECKING:
    import pandas as pd

EPISODES_AT_ONCE = 4_096
MAX_EPISODES = 10_000_000


@overload
def evaluate(
    policy: Policy,
    env: EnvLike | HostedEnv,
    physics: None = None,
    *,
    episodes: int = ...,
    seed: int = ...,
    eval_max_steps: int = ...,
    greedy: bool = ...,
) -> np.ndarray: ...


@overload
def evaluate(
    policy: Policy,
    env: EnvLike,
    physics: SearchSpace,
    *,
    episodes: int = ...,
    seed: int = ...,
    eval_max_steps: int = ...,
    greedy: bool = ...,
) -> "pd.DataFrame": ...


def evaluate(
    policy: Policy,
    env: EnvLike | HostedEnv,
    physics: SearchSpace = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    eval_max_steps: int = EVAL_MAX_STEPS,
    greedy: bool = True,
) -> "np.ndarray | pd.DataFrame":
    """The policy's undiscounted return in each of `episodes` fresh episodes, as a NumPy array.

    `env` is a jaxrl environment, a name or a map file; or a Gymnasium environment, single or vector. Where it has no
    time limit, episodes are cut at `eval_max_steps`, and a warning says how many were. With `greedy=False` the policy
    samples its actions.

    With `physics`, a grid such as `{"env.length": [0.25, 0.5, 1.0]}`, the result is a DataFrame with a row for each
    point: the mean return as `score`, its 95% interval, and `cut_episodes` if any were cut. Every point gets the same
    random numbers.
    """
    require(
        isinstance(policy, Policy), f"evaluate takes a policy, such as result.policy(), not {type(policy).__name__}."
    )
    require(isinstance(greedy, bool | np.bool_), f"greedy must be True or False, not {greedy!r}.")
    episodes, seed = whole_number("episodes", episodes, 1, MAX_EPISODES), whole_number("seed", seed, 0, MAX_SEED)
    max_steps = whole_number("eval_max_steps", eval_max_steps, 1, INT32_MAX)
    if is_hosted(env):
        require(physics is None, "physics needs a jaxrl environment; a Gymnasium one is evaluated as it is.")
        return _checked(hosted_episodes(policy, env, episodes, seed, max_steps, bool(greedy)), max_steps)

    base, points = make(cast(EnvLike, env)), _points(physics, episodes)
    envs = [base.replace(**point) for point in points]
    played = _compiled_episodes(policy, envs, episodes, seed, max_steps, bool(greedy))
    returns = _checked(played, max_steps)
    return returns[0] if physics is None else _table(base, points, returns, np.sum(played.is_cut, axis=1))


def _checked(played: Episodes, max_steps: int) -> np.ndarray:
    """The returns, with a word for the caller if they are not those of whole episodes."""
    faults.require_none(played.fault)
    if cut := int(played.is_cut.sum()):
        warnings.warn(
            f"{cut:,} of {played.is_cut.size:,} episodes had not ended after eval_max_steps={max_steps:,} steps, "
            "and count with their return up to there.",
            stacklevel=3,
        )
    return np.asarray(played.returns)


def _points(physics: SearchSpace, episodes: int) -> list[dict[str, Any]]:
    """The environment's settings at each point of the grid, without their prefix."""
    is_list = isinstance(physics, list | tuple) and physics and all(isinstance(one, Mapping) for one in physics)
    if not (physics is None or is_list or isinstance(physics, Mapping)):
        raise InputError(
            f"physics is a grid such as {{'env.length': [0.5, 1.0]}} or a list of points, not {physics!r}."
        )
    for settings in [physics] if isinstance(physics, Mapping) else physics or ():
        require(all(isinstance(name, str) for name in settings), "The name of a setting in physics is text.")
        names = {name.removeprefix(ENV_PREFIX) for name in settings}
        require(len(names) == len(settings), f"physics names a setting twice, with and without {ENV_PREFIX!r}.")
        is_drawn = any(isinstance(values, Interval | Choice) for values in settings.values())
        require(not is_drawn, "physics takes lists of values, not distributions.")
    points = expand(physics, None, "sobol", 0, copies=1)
    if (total := len(points) * episodes) > MAX_EPISODES:
        raise InputError(f"This grid takes {total:,} episodes, and the limit is {MAX_EPISODES:,}.")
    return [{name.removeprefix(ENV_PREFIX): value for name, value in point.items()} for point in points]


def _compiled_episodes(
    policy: Policy, envs: list[Env], episodes: int, seed: int, max_steps: int, greedy: bool
) -> Episodes:
    """NumPy arrays of [environment, episode], a bounded number of episodes at a time."""
    groups = batching.group_by_signature(envs)
    for group in groups:
        policy.check(envs[group[0]])
    columns: list[Any] = [np.zeros((len(envs), episodes), kind) for kind in (float, bool, np.int8)]
    at_once = min(episodes, EPISODES_AT_ONCE)
    for group in groups:
        stacked = batching.stack([envs[member] for member in group])
        width = min(len(group), EPISODES_AT_ONCE // at_once)
        for first in range(0, len(group), width):
            members = group[first : first + width]
            tile = trees.take(stacked, first + padded(len(members), width))
            blocks = [
                _play(policy, tile, np.uint32(seed), block, width, at_once, greedy, max_steps)
                for block in range(0, episodes, at_once)
            ]
            for column, parts in zip(columns, zip(*blocks)):
                column[members] = np.concatenate(parts, axis=1)[: len(members), :episodes]
    return Episodes(*columns)


@functools.partial(jit, static_argnums=(4, 5, 6))
def _play(
    policy: Policy, envs: Env, seed: Array, block: Array, width: int, episodes: int, greedy: bool, max_steps: Array
) -> Episodes:
    key = jax.random.fold_in(jax.random.fold_in(keys.seed_key(seed), INT32_MAX), block)
    return jax.vmap(lambda env: play_episodes(policy, env, key, episodes, max_steps, greedy), axis_size=width)(envs)


def _table(base: Env, points: list[dict[str, Any]], returns: np.ndarray, cut: np.ndarray) -> "pd.DataFrame":
    import pandas as pd

    from jaxrl.results.labels import label_column
    from jaxrl.results.statistics import mean_interval

    def column(name: str) -> pd.Series:
        return label_column([point[name] if name in point else getattr(base, name, np.nan) for point in points])

    names = {name: None for point in points for name in point}
    table = pd.DataFrame({ENV_PREFIX + name: column(name) for name in names}, index=pd.RangeIndex(len(points)))
    low, high = mean_interval(returns)
    table = table.assign(score=returns.mean(axis=1), ci_low=low, ci_high=high)
    return table.assign(cut_episodes=cut) if cut.any() else table
