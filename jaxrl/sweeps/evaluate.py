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
from jaxrl.core.errors import whole_number
from jaxrl.core.settings import INT32_MAX, require
from jaxrl.engine import batching
from jaxrl.engine.evaluation import EVAL_MAX_STEPS, episode_returns
from jaxrl.engine.tiles import padded
from jaxrl.envs.base import Env
from jaxrl.envs.registry import EnvLike, make
from jaxrl.results.plan import ENV_PREFIX
from jaxrl.sweeps.planning import MAX_SEED
from jaxrl.sweeps.space import SearchSpace, expand

if TYPE_CHECKING:
    import pandas as pd

EPISODES_AT_ONCE = 4_096
MAX_EPISODES = 10_000_000


def evaluate(
    policy: Policy,
    env: EnvLike,
    physics: SearchSpace = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    eval_max_steps: int = EVAL_MAX_STEPS,
) -> Any:
    """The greedy policy's undiscounted return in each of `episodes` fresh episodes, as a NumPy array.

    With `physics`, a grid such as `{"env.length": [0.25, 0.5, 1.0]}`, the result is a DataFrame with a row for each
    point: the mean return as `score`, and its 95% interval. Every point gets the same random numbers.
    """
    require(
        isinstance(policy, Policy), f"evaluate takes a policy, such as result.policy(), not {type(policy).__name__}."
    )
    episodes, seed = whole_number("episodes", episodes, 1, MAX_EPISODES), whole_number("seed", seed, 0, MAX_SEED)
    max_steps = whole_number("eval_max_steps", eval_max_steps, 1, INT32_MAX)
    base, points = make(env), expand(physics, None, "sobol", 0, copies=1)
    envs = [base.replace(**{name.removeprefix(ENV_PREFIX): value for name, value in point.items()}) for point in points]

    returns = np.zeros((len(envs), episodes))
    at_once = min(episodes, EPISODES_AT_ONCE)
    for group in batching.group_by_signature(envs):
        policy.check(envs[group[0]])
        stacked, width = (
            batching.stack([envs[member] for member in group]),
            min(len(group), EPISODES_AT_ONCE // at_once),
        )
        for first in range(0, len(group), width):
            members = group[first : first + width]
            tile = trees.take(stacked, first + padded(len(members), width))
            blocks = [
                _returns(policy, tile, np.uint32(seed), block, width, at_once, max_steps)
                for block in range(0, episodes, at_once)
            ]
            returns[members] = np.concatenate(blocks, axis=1)[: len(members), :episodes]
    return returns[0] if physics is None else _table(points, returns)


@functools.partial(jit, static_argnums=(4, 5))
def _returns(
    policy: Policy, envs: Env, seed: Array, block: Array, width: int, episodes: int, max_steps: Array
) -> Array:
    key = jax.random.fold_in(jax.random.fold_in(keys.seed_key(seed), INT32_MAX), block)
    return jax.vmap(lambda env: episode_returns(policy, env, key, episodes, max_steps), axis_size=width)(envs)


def _table(points: list[dict[str, Any]], returns: np.ndarray) -> "pd.DataFrame":
    import pandas as pd
    from scipy.special import stdtrit

    from jaxrl.results.tables import label

    def named(point: Mapping[str, Any]) -> dict[str, Any]:
        return {ENV_PREFIX + name.removeprefix(ENV_PREFIX): label(value) for name, value in point.items()}

    score, episodes = returns.mean(axis=1), returns.shape[1]
    margin = stdtrit(episodes - 1, 0.975) * returns.std(axis=1, ddof=1) / episodes**0.5 if episodes > 1 else np.nan
    return pd.DataFrame(map(named, points)).assign(score=score, ci_low=score - margin, ci_high=score + margin)
