"""One training run as a pure function: starting it, and advancing it by any number of iterations."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.core import keys, trees
from jaxrl.core.compiling import jit
from jaxrl.core.errors import InputError, whole_number
from jaxrl.core.settings import INT32_MAX
from jaxrl.engine import episodes
from jaxrl.envs.base import Env
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Mean

LOG_POINTS = 50
MAX_LOG_POINTS = 100_000
# Sums are moved to the log this often, since one float32 total stops growing after 2**24 terms.
FLUSH_PERIOD = 4096


class RunKeys(NamedTuple):
    """A run's independent streams. Each is indexed by iteration, so none depends on logging or pauses."""

    init: Array
    train: Array
    evaluation: Array

    @classmethod
    def of(cls, key: Array) -> "RunKeys":
        return cls(*jax.random.split(keys.fast_key(key), 3))


class Run(NamedTuple):
    """All that a run carries from one iteration to the next."""

    state: Any
    pending: dict[str, Mean]  # sums since the last flush
    log: dict[str, Mean]  # sums for each log point
    underway: episodes.Underway | None


def count_iterations(agent: Agent, steps: object) -> int:
    """The budget in iterations, rounded up."""
    iterations = -(-whole_number("steps", steps) // agent.steps_per_iteration)
    if iterations > INT32_MAX - FLUSH_PERIOD:
        raise InputError(f"{steps:,} steps take {iterations:,} iterations, past the limit of 2**31; raise num_envs.")
    return iterations


def log_edges(iterations: int, log_points: int) -> np.ndarray:
    """The iteration at which each log point closes. With fewer iterations than points, the last edge repeats."""
    points = np.arange(1, log_points + 1, dtype=np.int64)
    return np.minimum(points * iterations // min(log_points, iterations), iterations).astype(np.int32)


@jit
def iterate(agent: Agent, env: Env, state: Any, key: Array, clock: Clock) -> tuple[Any, dict[str, Mean]]:
    """One iteration, traced once however many programs hold it, with every metric as a total and a count."""
    after, metrics = agent.iterate(env.for_training(agent.gamma), state, key, clock)
    if difference := trees.difference(state, after):
        raise InputError(f"{type(agent).__name__}.iterate must return a state like its input, but {difference}.")
    means = {name: value if isinstance(value, Mean) else Mean(jnp.mean(value), 1) for name, value in metrics.items()}
    return after, jax.tree.map(lambda number: jnp.asarray(number, jnp.float32), episodes.count_abandoned(after, means))


@functools.partial(jit, static_argnums=3)
def start(agent: Agent, env: Env, key: Array, log_points: int, learned: Any = None) -> Run:
    """A run before its first iteration, knowing what `learned` knows if that is given."""
    run_keys = RunKeys.of(key)
    state = agent.init(env.for_training(agent.gamma), run_keys.init)
    state = state if learned is None else agent.warm_start(state, learned)
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
    _, metrics = iterate.eval_shape(agent, env, state, run_keys.train, Clock(jnp.int32(0), jnp.int32(1)))
    pending = jax.tree.map(lambda _: jnp.zeros((), jnp.float32), metrics)
    return Run(state, pending, trees.repeat(pending, log_points), episodes.Underway.blank(state, pending, log_points))


def advance(agent: Agent, env: Env, key: Array, run: Run, edges: Array, first: Array, last: Array) -> Run:
    """Run the iterations from `first` up to `last`. Where a run is cut into such calls never changes a bit of it."""
    train_key = RunKeys.of(key).train

    def go_on(carry: tuple[Array, Run]) -> tuple[Array, Run]:
        return _run_to_flush(agent, env, train_key, carry[1], edges, carry[0], last, jax.lax.fori_loop)

    return jax.lax.while_loop(lambda carry: carry[0] < last, go_on, (first, run))[1]


def advance_by(count: int, agent: Agent, env: Env, key: Array, run: Run, edges: Array, first: Array) -> Run:
    """`advance` by a fixed number of iterations, which end at `next_flush` or before it.

    An accelerator runs a loop of known length by itself. For any other it waits for the host at every iteration.
    """

    def fixed_loop(first: Array, _: Array, add_iteration: Callable[..., Any], carry: Any) -> Any:
        def add_next(carry: Any, done: Array) -> tuple[Any, None]:
            return add_iteration(first + done, carry), None

        return jax.lax.scan(add_next, carry, jnp.arange(count, dtype=jnp.int32), unroll=count == 1)[0]

    return _run_to_flush(agent, env, RunKeys.of(key).train, run, edges, first, first + count, fixed_loop)[1]


def next_flush(edges: Any, iteration: Any) -> tuple[Any, Any]:
    """The log point that an iteration belongs to, and where its sums next move to the log. For NumPy or JAX."""
    point = (edges <= iteration).sum(dtype=np.int32)
    return point, edges[point].clip(max=(iteration // FLUSH_PERIOD + 1) * FLUSH_PERIOD)


def advance_reversibly(agent: Agent, env: Env, key: Array, run: Run, edges: Array, iterations: int) -> Run:
    """`advance` from the start, one iteration at a time, in loops of known length that reverse mode can go back along.

    It keeps about 2 √`iterations` states and the intermediate values of one iteration, and computes the rest again.
    """
    size = math.isqrt(iterations - 1) + 1

    def run_one(run: Run, iteration: Array) -> Run:
        return advance_by(1, agent, env, key, run, edges, iteration)

    def repeat(step: Callable[[Run, Array], Run], run: Run, firsts: Array) -> Run:
        forgetful = jax.checkpoint(step, prevent_cse=False)
        return jax.lax.scan(lambda run, first: (forgetful(run, first), None), run, firsts)[0]

    def run_if_due(run: Run, iteration: Array) -> Run:
        after: Run = jax.lax.cond(iteration < iterations, run_one, lambda run, _: run, run, iteration)
        return after

    def run_block(run: Run, first: Array) -> Run:
        return repeat(run_if_due, run, first + jnp.arange(size, dtype=jnp.int32))

    return repeat(run_block, run, jnp.arange(0, iterations, size, dtype=jnp.int32))


def _run_to_flush(
    agent: Agent,
    env: Env,
    train_key: Array,
    run: Run,
    edges: Array,
    first: Array,
    last: Array,
    loop: Callable[..., Any],
) -> tuple[Array, Run]:
    """Go on to the next flush or to `last`, and say where that is. `loop` works as `jax.lax.fori_loop` does."""

    def add_iteration(iteration: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, pending = carry
        clock = Clock(iteration, edges[-1])
        state, metrics = iterate(agent, env, state, jax.random.fold_in(train_key, iteration), clock)
        return state, jax.tree.map(jnp.add, pending, metrics)

    point, flush = next_flush(jnp.asarray(edges), first)
    stop = jnp.minimum(flush, last)
    state, pending = loop(first, stop, add_iteration, (run.state, run.pending))
    log = jax.tree.map(lambda sums, new: sums.at[point].add(jnp.where(stop == flush, new, 0)), run.log, pending)
    underway = run.underway and run.underway.record(state, agent.steps_per_iteration, stop, edges, point)
    return stop, Run(state, jax.tree.map(lambda new: jnp.where(stop == flush, 0, new), pending), log, underway)


def training_fault(run: Run) -> Array:
    """0, or the key of `faults.CAUSES` for an observation that the run has met and no agent can act on."""
    return jnp.maximum(episodes.fault_in(run.log), episodes.fault_in(run.pending))
