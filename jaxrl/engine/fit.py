"""A whole training run as one pure function."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from jaxrl.agents.base import Agent
from jaxrl.core.compiling import is_outermost, jit
from jaxrl.core.errors import whole_number
from jaxrl.core.keys import require_key
from jaxrl.core.settings import INT32_MAX, require
from jaxrl.engine import episodes, loop
from jaxrl.engine.workload import require_learning
from jaxrl.envs import faults
from jaxrl.envs.base import Env
from jaxrl.envs.registry import EnvLike, make

Fitted = tuple[Any, dict[str, Array], Array]  # the last state, the curves, and any fault of the environment


def fit(
    agent: Agent, env: EnvLike, key: Array, *, steps: float, log_points: int = loop.LOG_POINTS, init: Any = None
) -> tuple[Any, dict[str, Array]]:
    """Train one run, and return its last state and its curves.

    It works under `jax.jit` and `jax.vmap`, and has derivatives in both modes with respect to the agent's settings,
    the environment's physics and `init`.

    The budget is rounded up to a whole iteration. Each curve has a value for each log point, and `curve["step"]`
    says where those lie. `init` is a state to start from, such as `result.state(0)`.
    """
    require(isinstance(agent, Agent), f"fit takes an agent object, such as jaxrl.preset(name, env), not {agent!r}.")
    require_key(key)
    env = make(env)
    agent.check(env)
    iterations = loop.count_iterations(agent, steps)
    require_learning(agent, iterations)
    edges = loop.log_edges(iterations, min(iterations, whole_number("log_points", log_points, 1, loop.MAX_LOG_POINTS)))
    step = edges.astype(np.int64) * agent.steps_per_iteration
    require(
        step[-1] <= INT32_MAX or jax.dtypes.canonicalize_dtype(np.int64) == np.int64,
        f"fit cannot count {step[-1]:,} steps in 32 bits; use jaxrl.train, or JAX's 64-bit mode.",
    )
    arguments = agent, env, key, edges, init
    state, curves, fault = _fit(None, *arguments) if is_outermost() else _fit_differentiably(iterations, arguments)
    if not isinstance(fault, jax.core.Tracer):
        faults.require_none(fault)
    return state, {"step": jnp.asarray(step, jnp.int32 if step[-1] <= INT32_MAX else jnp.int64), **curves}


def _fit_differentiably(iterations: int, arguments: tuple[Any, ...]) -> Fitted:
    """`_fit` in the engine's quick loop, which serves any budget; and in the reversible one, only if differentiated."""
    leaves, structure = jax.tree.flatten(arguments)

    @jax.custom_jvp
    def fit_leaves(*leaves: Any) -> Fitted:
        fitted: Fitted = _fit(None, *jax.tree.unflatten(structure, leaves))
        return fitted

    @functools.partial(fit_leaves.defjvp, symbolic_zeros=True)
    def with_tangents(leaves: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
        # What does not vary is left out, since even a tangent of 0 costs work, and times an infinity is NaN.
        moving = {place: tangent for place, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)}

        def fit_moved(moved: dict[int, Array]) -> Any:
            given = [moved.get(place, leaf) for place, leaf in enumerate(leaves)]
            return _fit(iterations, *jax.tree.unflatten(structure, given))

        return jax.jvp(fit_moved, [{place: leaves[place] for place in moving}], [moving])

    return fit_leaves(*leaves)


@functools.partial(jit, static_argnums=0)
def _fit(reversible_iterations: int | None, agent: Agent, env: Env, key: Array, edges: Array, init: Any) -> Fitted:
    run = loop.start(agent, env, key, len(edges), None if init is None else agent.learned(init))
    if reversible_iterations is None:
        run = loop.advance(agent, env, key, run, edges, jnp.int32(0), edges[-1])
    else:
        run = loop.advance_reversibly(agent, env, key, run, edges, reversible_iterations)
    fault = loop.training_fault(run)
    curves = episodes.curves(run.log, run.underway)
    return run.state, {name: jnp.where(fault == 0, curve, jnp.nan) for name, curve in curves.items()}, fault
