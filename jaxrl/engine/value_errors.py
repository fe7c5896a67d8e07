"""How far the tables of prediction agents lie from the exact values."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.agents.tabular.prediction import GivenPolicy, Prediction
from jaxrl.core import trees
from jaxrl.core.compiling import jit
from jaxrl.core.errors import InputError
from jaxrl.envs.base import Env
from jaxrl.envs.tabular.finite import all_observations, require_tables
from jaxrl.planning.solve import MAX_SWEEPS, policy_values

BATCH_STATES = 2**14  # over the problems that are solved together
MAX_BACKUPS = 10**9  # of states, for one problem; values that have not settled by then give no error


def value_errors(agents: Agent, envs: Env, learned: Any) -> np.ndarray:
    """For each run of a tile, the root mean square error of its state values. NaN where there are no exact ones."""
    gammas = np.asarray(agents.gamma)
    if not isinstance(agents, Prediction) or not _is_solvable(trees.take(envs, 0)):
        return np.full(len(gammas), np.nan, np.float32)
    learned = jax.device_get(learned)
    # Runs that differ only in their seeds and in how they learn share one solution.
    solved, solution_of = _distinct_rows((gammas, agents.target_policy, envs))
    width = min(1 << (len(solved) - 1).bit_length(), max(1, BATCH_STATES // learned.values.shape[1]))
    # A γ that all share stays a number, which spares the work that γ = 1 might need.
    solve = jax.vmap(functools.partial(_exact_values, float(gammas[0]) if np.ptp(gammas) == 0 else None))
    batches = np.resize(solved, (-(-len(solved) // width), width))
    parts = [solve(*trees.take((agents, envs, learned), rows)) for rows in batches]
    exact, is_resting = (np.concatenate(column)[solution_of] for column in zip(*parts))
    with np.errstate(invalid="ignore"):
        errors = np.sqrt(np.mean((learned.values - exact.astype(float)) ** 2, axis=1, where=~is_resting))
    return np.where(np.isfinite(errors), errors, np.nan).astype(np.float32)


def _is_solvable(env: Env) -> bool:
    try:
        _tables.eval_shape(require_tables(env))
    except InputError:  # it is not finite, or too large to write out
        return False
    return True


def _distinct_rows(tree: Any) -> tuple[np.ndarray, np.ndarray]:
    """One row of each kind, and for every row the position of its kind among those."""
    leaves = [np.ascontiguousarray(leaf).reshape(len(leaf), -1) for leaf in jax.tree.leaves(tree)]
    varying = [leaf.view(np.uint8) for leaf in leaves if (leaf != leaf[0]).any()]
    rows = np.concatenate([np.zeros((len(leaves[0]), 1), np.uint8), *varying], axis=1)
    _, first, kind = np.unique(rows.view(f"V{rows.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return first, kind


def _exact_values(gamma: float | None, agent: Prediction, env: Env, learned: Any) -> tuple[Array, Array]:
    """The values that the agent is learning, with any shaping; and the states in which no episode acts."""
    probabilities, is_resting = _target(agent, env, learned)
    sweeps = min(MAX_SWEEPS, MAX_BACKUPS // len(is_resting))
    exact = policy_values(env, probabilities, agent.gamma if gamma is None else gamma, max_sweeps=sweeps)
    return exact.values, is_resting


@jit
def _target(agent: Prediction, env: Env, learned: Any) -> tuple[Array, Array]:
    policy: GivenPolicy = agent.policy(learned)
    return policy.weights(all_observations(env)), require_tables(env.unwrapped).resting()


@jit
def _tables(env: Env) -> Any:
    return require_tables(env).tables()
