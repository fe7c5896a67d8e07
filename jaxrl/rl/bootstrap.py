"""A critic's values over a finished rollout."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import trees
from jaxrl.core.compiling import on_cpu
from jaxrl.core.derivatives import with_derivative_of
from jaxrl.rl.collecting import Rollout

# From here on, one time step makes a full batch, and a whole rollout's activations would not fit a CPU's cache.
MANY_ENVS = 256


def rollout_values(critic: Callable[[Any, Any], Array], rollout: Rollout) -> tuple[Array, Array]:
    """The value of each observation and of each true next observation, both [time, env].

    `critic(carry, obs)` gives the values [batch] of a batch, with the memory that goes with it. The next value of a
    terminated step is arbitrary, since nothing uses it.
    """
    steps = rollout.steps
    time, num_envs = steps.reward.shape

    def values(seen: tuple[Any, Any]) -> Array:
        if on_cpu() and num_envs >= MANY_ENVS:
            return jax.lax.map(lambda row: critic(*row), seen)
        return critic(*trees.merge_leading(seen)).reshape(time, num_envs)

    seen_next = rollout.next_carry, steps.next_obs
    value, next_value = values((rollout.carry, steps.obs)), values(seen_next)
    if not on_cpu():  # a second pass is cheaper there than a loop whose length the host must read
        return value, next_value

    # The next observation is the following step's own, except at the last step and where time ran out.
    is_missing = (steps.truncated & ~steps.terminated).at[-1].set(True)
    columns = jnp.arange(num_envs)

    def fill_earliest(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        filled, is_missing = carry
        row = jnp.argmax(is_missing, axis=0)
        is_filled = is_missing & (jnp.arange(time)[:, None] == row)
        found = jax.lax.stop_gradient(critic(*trees.take(seen_next, (row, columns))))
        return jnp.where(is_filled, found, filled), is_missing & ~is_filled

    shifted = jax.lax.stop_gradient(jnp.roll(value, -1, axis=0))
    filled, _ = jax.lax.while_loop(lambda carry: carry[1].any(), fill_earliest, (shifted, is_missing))
    return value, with_derivative_of(filled, next_value)  # reverse mode cannot pass through such a loop
