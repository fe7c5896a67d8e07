"""A whole training run as one pure function."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.core.compiling import jit
from jaxrl.core.errors import whole_number
from jaxrl.core.keys import require_key
from jaxrl.core.settings import INT32_MAX, require
from jaxrl.engine import loop
from jaxrl.envs.base import Env
from jaxrl.envs.registry import EnvLike, make


def fit(
    agent: Agent, env: EnvLike, key: Array, *, steps: float, log_points: int = loop.LOG_POINTS, init: Any = None
) -> tuple[Any, dict[str, Array]]:
    """Train one run, and return its last state and its curves. It works under `jax.jit` and `jax.vmap`.

    The budget is rounded up to a whole iteration. Each curve has a value for each log point, and `curve["step"]`
    says where those lie. `init` is a state to start from, such as `result.state(0)`.
    """
    require(isinstance(agent, Agent), f"fit takes an agent object, such as jaxrl.preset(name, env), not {agent!r}.")
    require_key(key)
    env = make(env)
    agent.check(env)
    iterations = loop.count_iterations(agent, steps)
    edges = loop.log_edges(iterations, min(iterations, whole_number("log_points", log_points, 1, loop.MAX_LOG_POINTS)))
    state, curves = _fit(agent, env, key, edges, init)
    step = edges.astype(np.int64) * agent.steps_per_iteration
    return state, {"step": jnp.asarray(step, jnp.int32 if step[-1] <= INT32_MAX else jnp.float32), **curves}


@jit
def _fit(agent: Agent, env: Env, key: Array, edges: Array, init: Any) -> tuple[Any, dict[str, Array]]:
    run = loop.start(agent, env, key, len(edges), None if init is None else agent.learned(init))
    run = loop.advance(agent, env, key, run, edges, jnp.int32(0), edges[-1])
    return run.state, loop.curves(run.log)
