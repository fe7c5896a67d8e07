"""Where a run stands in its budget."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Clock(NamedTuple):
    """The iteration under way, counted from 0, and how many the run has in all.

    Runs that train side by side share one clock, so whatever follows from it, such as a replay buffer's cursor,
    is computed once for all of them. Counting iterations rather than steps keeps it inside 32 bits.
    """

    iteration: Array
    iterations: Array

    @property
    def progress(self) -> Array:
        """The share of the budget that is already spent."""
        return jnp.asarray(self.iteration, jnp.float32) / self.iterations

    def has_collected(self, steps: int, steps_per_iteration: int) -> Array:
        """Whether the run has at least `steps` transitions, this iteration's included."""
        return self.iteration >= (steps - 1) // steps_per_iteration

    def decay(self, start: float, end: float, fraction: float) -> Array:
        """A straight line from `start` to `end` over the first `fraction` of the budget, then `end`."""
        remaining = jnp.maximum(fraction - self.progress, 0) / jnp.maximum(fraction, 1e-30)
        return jnp.asarray(end + (start - end) * remaining, jnp.float32)
