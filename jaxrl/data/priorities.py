"""Drawing slots in proportion to their priorities (Schaul et al., 2016), in time logarithmic in their number."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, short_axis
from jaxrl.core.compiling import materialize
from jaxrl.rl import tables

FAN_OUT = short_axis.SHORT
LEAST_ERROR = 1e-6  # so that a transition which was once predicted exactly can still come up


class Priorities(NamedTuple):
    """A tree of sums. Each is recomputed from its children, never adjusted, so rounding errors cannot build up."""

    levels: list[Array]  # from the slots up to the root's children, each [parent, child]
    highest: Array  # of all the priorities ever given

    @classmethod
    def empty(cls, slots: int) -> "Priorities":
        """A tree for this many slots, each with the priority 0."""
        levels: list[Array] = []
        while not levels or slots > 1:
            slots = -(-slots // FAN_OUT)
            levels.append(jnp.zeros((slots, FAN_OUT), jnp.float32))
        return cls(levels, jnp.ones((), jnp.float32))

    def of(self, slot: Array) -> Array:
        """The priorities of these slots, in the shape of `slot`."""
        return tables.rows(self.levels[0].ravel(), slot)

    def assign(self, slot: Array, priority: Array) -> "Priorities":
        """Give these slots new priorities. A slot that is named twice takes the higher, on any hardware."""
        # Zeros, but made from the old priorities. XLA copies every slot unless it sees that those are read first.
        zeros = jnp.where((old := self.of(slot)) < 0, old, 0)
        leaves = self.levels[0].ravel().at[slot].set(zeros, **tables.IN_RANGE).at[slot].max(priority, **tables.IN_RANGE)
        return Priorities(self._summed(leaves, slot), jnp.maximum(self.highest, priority.max()))

    def admit(self, slot: Array) -> "Priorities":
        """Give new transitions the highest priority, so that each is soon replayed."""
        leaves = self.levels[0].ravel().at[slot].set(self.highest, **tables.IN_RANGE)
        return Priorities(self._summed(leaves, slot), self.highest)

    def _summed(self, leaves: Array, changed: Array) -> list[Array]:
        """The levels over new leaves, of which only these slots have changed."""
        levels, node = [leaves.reshape(-1, FAN_OUT)], changed
        for level in self.levels[1:]:
            children, node = levels[-1], node // FAN_OUT
            if len(children) <= FAN_OUT * len(node):  # so few that summing them all beats a gather and a scatter
                sums = jnp.pad(short_axis.total(children), (0, level.size - len(children)))
            else:
                sums = level.ravel().at[node].set(short_axis.total(tables.rows(children, node)), **tables.IN_RANGE)
            levels.append(sums.reshape(level.shape))
        return levels

    def draw(self, key: Array, count: int) -> Array:
        """Slots, with replacement. Each level takes a random number of its own, so none inherits another's rounding."""
        node = jnp.zeros(count, jnp.int32)
        for level, level_key in zip(reversed(self.levels), keys.split(key, len(self.levels))):
            children = level.at[node].get(mode="clip")  # only a diverged run's infinite sums lead out of range
            node = materialize(node * FAN_OUT + short_axis.draw(children, keys.uniform(level_key, (count,))))
        return jnp.minimum(node, self.levels[0].size - 1)


def priority_of(error: Array, exponent: float) -> Array:
    """`|error| ** exponent` for each of a batch of errors, and never quite 0.

    `error` and the result are [batch], and `exponent` is the α of Schaul et al. (2016).
    """
    return ((jnp.abs(error) + LEAST_ERROR) ** exponent).astype(jnp.float32)


def importance_weights(priority: Array, exponent: Array | float) -> Array:
    """Weights that undo the bias of a prioritised batch, fully at an exponent of 1. The largest is 1.

    `priority` and the result are [batch], and `exponent` is the β of Schaul et al. (2016).
    """
    return ((priority.min() / priority) ** exponent).astype(jnp.float32)
