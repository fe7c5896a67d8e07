"""What one run costs in arithmetic and memory, read from its trace without compiling it."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.extend
import jax.numpy as jnp

from jaxrl.agents.base import Agent
from jaxrl.core import trees
from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.core.tracing import Version, at_version
from jaxrl.engine import loop
from jaxrl.engine.batching import remembered
from jaxrl.envs.base import Env
from jaxrl.rl.clock import Clock

# A backward pass holds a few activations of each network at once; XLA's own count is checked after compiling.
LIVE_INTERMEDIATES = 6


class Workload(NamedTuple):
    matmul_flops: int  # in one iteration
    run_bytes: int  # carried between iterations
    working_bytes: int  # an estimate of the rest, during an iteration
    result_bytes: int  # of the curves
    learned_bytes: int
    operations: int = 1  # in one iteration, of any size

    @property
    def peak_bytes(self) -> int:
        return self.run_bytes + self.working_bytes


def require_learning(agent: Agent, iterations: int) -> None:
    """Refuse a budget that ends before the first update."""
    start = f"learning_starts={agent.learning_starts}" if hasattr(agent, "learning_starts") else "its warm-up"
    require(
        agent.warmup_iterations < iterations,
        f"{type(agent).__name__} would never learn, since a run of {iterations * agent.steps_per_iteration:,} steps "
        f"ends before {start}; raise steps, or let it start sooner.",
    )


def measure(version: Version, agent: Agent, env: Env, log_points: int, learned: Any = None) -> Workload:
    """The workload of one run. Its leaves are arrays, as the engine passes them, so that the trace is reused."""
    trace = functools.partial(at_version(version, _measure), agent, env, log_points, learned)
    return remembered(version, ("workload", log_points), (agent, env, learned), trace)


def _measure(agent: Agent, env: Env, log_points: int, learned: Any) -> Workload:
    key = jax.eval_shape(lambda: loop.RunKeys.of(jax.random.key(0)).train)
    count: Any = jax.ShapeDtypeStruct((), jnp.int32)
    try:
        run = loop.start.eval_shape(agent, env, key, log_points, learned)
    except (jax.errors.ConcretizationTypeError, jax.errors.TracerIntegerConversionError) as error:
        raise InputError(
            f"{type(agent).__name__} or {type(env).__name__} uses a traced value as a size or in an if; "
            "mark such a setting with jaxrl.static(), and choose between arrays with jnp.where."
        ) from error
    iteration = jax.make_jaxpr(lambda *given: loop.iterate(*given))(agent, env, run.state, key, Clock(count, count))
    equations = list(_equations(iteration.jaxpr))
    carried = {math.prod(leaf.shape) for leaf in jax.tree.leaves(run.state)}
    made = (var.aval for equation, _ in equations for var in equation.outvars if hasattr(var.aval, "shape"))
    largest = max((trees.byte_size(aval) for aval in made if math.prod(aval.shape) not in carried), default=0)
    return Workload(
        matmul_flops=sum(times * _flops(equation) for equation, times in equations),
        operations=sum(times for _, times in equations),
        run_bytes=trees.byte_size(run),
        working_bytes=LIVE_INTERMEDIATES * largest,
        result_bytes=trees.byte_size(run.log) // 2,
        learned_bytes=trees.byte_size(agent.learned(run.state)),
    )


def _equations(jaxpr: Any, times: int = 1) -> Iterator[tuple[Any, int]]:
    """Every equation, nested ones included, with how often it runs. A loop of unknown length counts once."""
    for equation in jaxpr.eqns:
        yield equation, times
        repeats = equation.params["length"] if equation.primitive.name == "scan" else 1
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from _equations(inner, times * repeats)


def _flops(equation: Any) -> int:
    if equation.primitive.name == "dot_general":
        (contracted, _), _ = equation.params["dimension_numbers"]
        depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
    elif equation.primitive.name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        depth = kernel.size // kernel.shape[equation.params["dimension_numbers"].rhs_spec[0]]
    else:
        return 0
    return int(2 * depth * equation.outvars[0].aval.size)
