"""Exact values and optimal policies. Both functions work under `jax.jit` and `jax.vmap`."""

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import short_axis
from jaxrl.core.compiling import jit
from jaxrl.core.errors import InputError, unknown
from jaxrl.core.settings import COUNT, FRACTION, Settings, require, setting
from jaxrl.envs.registry import EnvLike, make
from jaxrl.envs.tabular.finite import (
    Tables,
    all_observations,
    checked_policy,
    has_only_forbidden,
    legal_probabilities,
    require_legal_policy,
    require_no_dead_end,
    require_tables,
    table_shape,
)
from jaxrl.planning.iteration import Settled, hastiest, policy_evaluation, policy_iteration, value_iteration
from jaxrl.planning.model import Model, in_64_bits, stand_ins
from jaxrl.planning.undiscounted import Prepared, prepare

METHODS: dict[str, Callable[..., Settled]] = {"value-iteration": value_iteration, "policy-iteration": policy_iteration}
MAX_SWEEPS = 5_000_000
TIE = 1e-10  # actions whose values differ by less than this share of them are equals


class Solution(NamedTuple):
    """Expected discounted returns when time is unlimited."""

    values: Array  # [state]
    q: Array  # [state, action]; -inf for a forbidden action
    policy: Array  # [state]; or [state, action], if those were the probabilities given to `policy_values`
    start_value: Array  # the mean over the states that an episode starts in


Planned = tuple[Solution, Array | None]  # with the dead ends, if the environment forbids actions


class _Horizon(Settings):
    gamma: float = setting(within=FRACTION)
    max_sweeps: int = setting(within=COUNT)


def solve(
    env: EnvLike, gamma: float = 0.99, *, method: str = "value-iteration", max_sweeps: int = MAX_SWEEPS
) -> Solution:
    """The optimal values and policy of a finite environment. Of equal actions, it takes the one that ends soonest.

    `method` is "value-iteration" or "policy-iteration". At γ = 1 a state may be worth +inf or -inf; if the start is,
    that is an `InputError`. Under `jit` or `vmap` nothing can be raised, so the infinity is returned, and so is NaN
    for values that have not settled in `max_sweeps` sweeps, or if an episode can be left with no legal action.

    >>> round(float(solve("Pits-v0", gamma=0.95).start_value), 5)
    0.68329
    """
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    return _answer(functools.partial(_optimal, method), require_tables(make(env)), gamma, max_sweeps)


def policy_values(env: EnvLike, policy: Any = None, gamma: float = 0.99, *, max_sweeps: int = MAX_SWEEPS) -> Solution:
    """The exact values of following `policy` in a finite environment; infinite ones are treated as `solve` does.

    `policy` is an action for each state, probabilities of shape [state, action], a trained `Policy`, which acts
    greedily, or None for uniformly random actions. Probabilities are shared out among the legal actions, and a state
    in which the policy has none is an error.
    """
    finite = require_tables(make(env))
    if hasattr(policy, "check"):
        policy.check(finite)
        policy = copy.copy(policy)  # a new object, which takes up its code as it is now
    table = checked_policy(policy(all_observations(finite)) if callable(policy) else policy, *table_shape(finite))
    require_legal_policy(table, finite.unwrapped)
    return _answer(functools.partial(_followed, _on_host(table)), finite, gamma, max_sweeps)


def _answer(plan: Callable[..., Planned], env: Any, gamma: float, max_sweeps: int) -> Solution:
    horizon, dtype = _Horizon(gamma=gamma, max_sweeps=max_sweeps), jnp.result_type(float)
    require(jnp.ndim(horizon.gamma) == 0, "gamma must be one number; use jax.vmap for several.")
    may_be_undiscounted = not isinstance(horizon.gamma, float) or horizon.gamma == 1
    # In 32 bits, sweeps stall at an error of 1e-7 / (1 - γ), and ties cannot be told from small losses.
    with in_64_bits():
        solution, dead_ends = plan(_on_host(env), horizon, may_be_undiscounted, dtype)
    if isinstance(solution.start_value, jax.core.Tracer):
        return solution
    if dead_ends is not None:
        require_no_dead_end(env, dead_ends)
    require(
        ~jnp.isnan(solution.start_value), f"The values have not settled in {max_sweeps:,} sweeps; raise max_sweeps."
    )
    if jnp.isinf(solution.start_value):
        cause = "can gather reward for ever" if solution.start_value > 0 else "may go on paying for ever"
        raise InputError(f"At gamma = {gamma} there is no finite answer, as an episode {cause}; use a gamma below 1.")
    return solution


def _on_host(tree: Any) -> Any:
    """An array that was put on a TPU would draw the work there."""
    if jax.default_backend() != "tpu":
        return tree
    return jax.tree.map(lambda leaf: leaf if isinstance(leaf, jax.core.Tracer) else jax.device_get(leaf), tree)


@functools.partial(jit, static_argnums=(0, 3, 4))
def _optimal(method: str, env: Any, horizon: _Horizon, may_be_undiscounted: bool, dtype: Any) -> Planned:
    tables = env.for_training(horizon.gamma).tables()
    problem = _prepared(Model.of(tables), horizon, may_be_undiscounted)
    values, settled = METHODS[method](problem.model, horizon.gamma, problem.guess, horizon.max_sweeps)

    q = problem.model.backup(values, horizon.gamma)
    slack = TIE * (jnp.abs(values) + (horizon.gamma == 1) * jnp.abs(values).max() / 100)
    policy = hastiest(problem.model, q >= q.max(0) - slack, problem.idle & (values <= slack))
    if tables.action_mask is not None:
        policy = short_axis.pick(stand_ins(tables.action_mask), policy)
    return _solution(problem, settled, values, q + problem.infinite, policy, tables, dtype)


@functools.partial(jit, static_argnums=(3, 4))
def _followed(policy: Array, env: Any, horizon: _Horizon, may_be_undiscounted: bool, dtype: Any) -> Planned:
    tables = env.for_training(horizon.gamma).tables()
    model, is_legal = Model.of(tables), None
    if (mask := tables.action_mask) is not None:
        is_legal = ~(has_only_forbidden(policy, mask) & ~env.unwrapped.resting()).any()
        policy = legal_probabilities(policy.astype(jnp.float64), mask) if policy.ndim == 2 else policy
    problem = _prepared(model.following(policy), horizon, may_be_undiscounted)
    values, settled = policy_evaluation(problem.model, horizon.gamma, problem.guess, horizon.max_sweeps)

    q = model.backup(values, horizon.gamma)
    for infinity in (-jnp.inf, jnp.inf):
        q = jnp.where(model.may_enter(problem.infinite == infinity), infinity, q)
    policy = policy.astype(dtype if policy.ndim == 2 else jnp.int32)
    return _solution(problem, settled if is_legal is None else settled & is_legal, values, q, policy, tables, dtype)


def _prepared(model: Model, horizon: _Horizon, may_be_undiscounted: bool) -> Prepared:
    if not may_be_undiscounted:
        return Prepared.discounted(model)
    # Under vmap every member takes this path, so those with a discount are given nothing to work out.
    is_undiscounted = horizon.gamma == 1
    undiscounted = prepare(model.ended_at(jnp.logical_not(is_undiscounted)), jnp.asarray(horizon.max_sweeps))
    return jax.tree.map(functools.partial(jnp.where, is_undiscounted), undiscounted, Prepared.discounted(model))


def _solution(
    problem: Prepared, settled: Array, values: Array, q: Array, policy: Array, tables: Tables, dtype: Any
) -> Planned:
    start, dead_ends = tables.start, None
    if tables.action_mask is not None:
        dead_ends = tables.dead_ends()
        q, settled = jnp.where(tables.action_mask.T, q, -jnp.inf), settled & ~dead_ends.any()
    values += problem.infinite
    starts = jnp.where(start > 0, start * values, 0)
    start_value = jnp.where(jnp.isposinf(starts).any(), jnp.inf, starts.sum() / start.sum())
    values, q, start_value = (
        jnp.where(settled & problem.settled, x, jnp.nan).astype(dtype) for x in (values, q.T, start_value)
    )
    return Solution(values, q, policy, start_value), dead_ends
