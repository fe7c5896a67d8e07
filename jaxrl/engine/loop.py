"""One training run as a pure function: starting it, advancing it by any number of iterations, and its curves."""

import functools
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
from jaxrl.envs.base import Env
from jaxrl.envs.spaces import Space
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
    return after, jax.tree.map(lambda number: jnp.asarray(number, jnp.float32), means)


@functools.partial(jit, static_argnums=3)
def start(agent: Agent, env: Env, key: Array, log_points: int, learned: Any = None) -> Run:
    """A run before its first iteration, knowing what `learned` knows if that is given."""
    run_keys = RunKeys.of(key)
    state = agent.init(env.for_training(agent.gamma), run_keys.init)
    state = state if learned is None else _inherit(state, learned)
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)
    _, metrics = iterate.eval_shape(agent, env, state, run_keys.train, Clock(jnp.int32(0), jnp.int32(1)))
    pending = jax.tree.map(lambda _: jnp.zeros((), jnp.float32), metrics)
    return Run(state, pending, trees.repeat(pending, log_points))


def advance(agent: Agent, env: Env, key: Array, run: Run, edges: Array, first: Array, last: Array) -> Run:
    """Run the iterations from `first` up to `last`. Where a run is cut into such calls never changes a bit of it."""
    train_key = RunKeys.of(key).train

    def add_iteration(iteration: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, pending = carry
        clock = Clock(iteration, edges[-1])
        state, metrics = iterate(agent, env, state, jax.random.fold_in(train_key, iteration), clock)
        return state, jax.tree.map(jnp.add, pending, metrics)

    def run_to_next_flush(carry: tuple[Array, Run]) -> tuple[Array, Run]:
        iteration, run = carry
        point = jnp.sum(edges <= iteration, dtype=jnp.int32)
        flush = jnp.minimum(edges[point], (iteration // FLUSH_PERIOD + 1) * FLUSH_PERIOD)
        stop = jnp.minimum(flush, last)
        state, pending = jax.lax.fori_loop(iteration, stop, add_iteration, (run.state, run.pending))
        log = jax.tree.map(lambda sums, new: sums.at[point].add(jnp.where(stop == flush, new, 0)), run.log, pending)
        return stop, Run(state, jax.tree.map(lambda new: jnp.where(stop == flush, 0, new), pending), log)

    return jax.lax.while_loop(lambda carry: carry[0] < last, run_to_next_flush, (first, run))[1]


def curves(log: dict[str, Mean], arrays: Any = jnp) -> dict[str, Array]:
    """Each metric's mean at each log point; NaN where nothing was counted. `arrays` is NumPy for a log on the host."""
    return {name: total / arrays.where(count > 0, count, np.nan) for name, (total, count) in log.items()}


def _inherit(fresh: Any, learned: Any) -> Any:
    """`fresh` with the parts of `learned`. Spaces stay fresh, since their bounds follow the new physics."""

    def choose(path: Any, kept: Any, new: Any) -> Any:
        if kept is None or isinstance(kept, Space):
            return new
        if jnp.shape(kept) != jnp.shape(new):
            raise InputError(f"init{jax.tree_util.keystr(path)} has the shape {jnp.shape(kept)}, not {jnp.shape(new)}.")
        return jnp.asarray(kept, jnp.result_type(new))

    try:
        return jax.tree.map_with_path(
            choose, learned, fresh, is_leaf=lambda part: part is None or isinstance(part, Space)
        )
    except (ValueError, TypeError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError("init is the state of another kind of agent, or of a network with other layers.") from error
