"""A critic's values over a finished rollout."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import trees
from jaxrl.core.compiling import on_cpu
from jaxrl.envs.batch import Transition

# From here on, one time step makes a full batch, and a whole rollout's activations would not fit a CPU's cache.
MANY_ENVS = 256


def rollout_values(critic: Callable[[Any], Array], steps: Transition) -> tuple[Array, Array]:
    """The value of each observation and of each true next observation, both [time, env].

    `critic` takes a batch of observations. The next value of a terminated step is arbitrary, since nothing uses it.
    """
    time, num_envs = steps.reward.shape

    def values(obs: Any) -> Array:
        if on_cpu() and num_envs >= MANY_ENVS:
            return jax.lax.map(critic, obs)
        return critic(trees.merge_leading(obs)).reshape(time, num_envs)

    value = values(steps.obs)
    if not on_cpu():  # one more pass is cheaper there than a loop whose length the host must read
        return value, values(steps.next_obs)

    # The next observation is the following step's own, except at the last step and where time ran out.
    is_missing = (steps.truncated & ~steps.terminated).at[-1].set(True)
    columns = jnp.arange(num_envs)

    def fill_earliest(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        next_value, is_missing = carry
        row = jnp.argmax(is_missing, axis=0)
        is_filled = is_missing & (jnp.arange(time)[:, None] == row)
        found = critic(trees.take(steps.next_obs, (row, columns)))
        return jnp.where(is_filled, found, next_value), is_missing & ~is_filled

    shifted = jnp.roll(value, -1, axis=0)
    return value, jax.lax.while_loop(lambda carry: carry[1].any(), fill_earliest, (shifted, is_missing))[0]
