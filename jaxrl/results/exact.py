"""The exact worth of every run's policy, on environments that can be solved."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.agents.tabular.prediction import Prediction
from jaxrl.core import trees
from jaxrl.core.compiling import jit
from jaxrl.core.settings import require
from jaxrl.engine.batching import group_by_signature, stack
from jaxrl.engine.value_errors import value_errors
from jaxrl.envs.base import Env
from jaxrl.envs.tabular.finite import all_observations, require_tables, table_shape
from jaxrl.envs.wrappers.grid_views import GridView
from jaxrl.planning.solve import policy_values, solve
from jaxrl.results.result import BaseResult
from jaxrl.storage.files import Arrays
from jaxrl.storage.states import from_arrays

BATCH_PAIRS = 2**16  # states times actions, over the runs that are solved together


def exact_scores(result: BaseResult, gamma: float | None = None) -> pd.DataFrame:
    """`result.runs` with the exact `value` of each run's greedy policy, the `optimum`, and the `gap` between them.

    They are expected discounted returns from the start, without shaping and with no time limit, at each agent's own
    γ unless `gamma` is given. A run that diverged, or whose policy was not kept, has NaN. For an agent that predicts,
    `value` is that of its target policy, and `value_error` is the root mean square error of its table.
    """
    plan = result.plan
    if result.ledger.has_lineage:  # each member of a population has moved on to settings of its own
        owner = np.arange(len(plan.seed))
        built = [(result.agent(run), result.env(run)) for run in range(len(owner))]
    else:
        owner, built = plan.configuration, [plan.build(number) for number in range(len(plan.configurations))]
    built = [(agent if gamma is None else agent.replace(gamma=gamma), env) for agent, env in built]
    groups = group_by_signature(built)
    for group in groups:
        _finite(built[group[0]][1])

    optimum = np.full(len(built), np.nan)
    columns = {"value": np.full(len(plan.seed), np.nan)}
    for group in groups:
        agents, envs = stack([built[number] for number in group])
        first_agent, first_env = built[group[0]]
        width = max(1, BATCH_PAIRS // math.prod(table_shape(_finite(first_env))))
        # A γ that all share stays a number, which is exact, and spares the work that γ = 1 might need.
        shared = first_agent.gamma if (agents.gamma == agents.gamma[0]).all() else None
        optimum[group] = _in_batches(functools.partial(_optimum, shared), (agents, envs), width)
        for runs, arrays in _states(result, np.isin(owner, group)):
            rows = trees.take((agents, envs), np.searchsorted(group, owner[runs]))
            states = from_arrays(arrays, result.state(int(runs[0])))
            columns["value"][runs] = _in_batches(functools.partial(_value, shared), (*rows, states), width)
            if isinstance(first_agent, Prediction):
                columns.setdefault("value_error", np.full(len(plan.seed), np.nan))[runs] = value_errors(*rows, states)

    value, best = columns.pop("value"), optimum[owner]
    with np.errstate(invalid="ignore"):  # at γ = 1 both may be infinite
        return result.runs.assign(value=value, optimum=best, gap=best - value, **columns)


def _finite(env: Env) -> Any:
    env = env.for_scoring()
    return require_tables(env.env if isinstance(env, GridView) else env)


def _states(result: BaseResult, is_chosen: np.ndarray) -> Iterator[tuple[np.ndarray, Arrays]]:
    """The latest states of the chosen runs that are sound, as many at a time as were stored together."""
    ledger = result.ledger
    is_wanted = is_chosen & ~ledger.diverged
    for record in ledger.records:
        latest = record.runs[is_wanted[record.runs] & (ledger.iteration[record.runs] == record.iteration)]
        if len(latest):
            runs, states = record.read_states()
            if (rows := np.isin(runs, latest)).any():
                yield runs[rows], trees.take(states, rows)


def _in_batches(function: Callable[..., Any], arguments: tuple[Any, ...], width: int) -> Any:
    """`function` of each row of `arguments`. Widths are powers of two, so that few of them compile."""
    count = trees.leading_size(arguments)
    width = min(1 << (width.bit_length() - 1), 1 << (count - 1).bit_length())
    batches = (np.minimum(np.arange(first, first + width), count - 1) for first in range(0, count, width))
    parts = [jax.vmap(function)(*trees.take(arguments, rows)) for rows in batches]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:count], *parts)


def _optimum(gamma: float | None, agent: Agent, env: Env) -> Array:
    return solve(_finite(env), agent.gamma if gamma is None else gamma).start_value


def _value(gamma: float | None, agent: Agent, env: Env, state: Any) -> Array:
    policy = _written_out(agent, env.for_scoring(), state)
    return policy_values(_finite(env), policy, agent.gamma if gamma is None else gamma).start_value


@jit
def _written_out(agent: Agent, env: Env, state: Any) -> Array:
    """What a run's policy does in every state."""
    policy: Any = agent.policy(state)
    require(not jax.tree.leaves(policy.init()), f"The policy of {type(agent).__name__} has memory, so no exact value.")
    obs = all_observations(env)
    if isinstance(agent, Prediction):
        return policy.weights(obs)
    return policy(jax.vmap(env.observe)(obs) if isinstance(env, GridView) else obs)
