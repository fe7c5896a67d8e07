"""A ring buffer of past transitions, on the device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.blocks import tables
from jaxrl.blocks.packing import Packed
from jaxrl.core import keys, trees
from jaxrl.core.compiling import materialize
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition


class Experience(NamedTuple):
    """The part of a transition that is worth replaying."""

    obs: Any
    action: Array
    reward: Array
    next_obs: Any
    terminated: Array
    truncated: Array

    @classmethod
    def of(cls, transition: Transition) -> "Experience":
        return cls(*(getattr(transition, name) for name in cls._fields))

    @classmethod
    def example(cls, env: Env) -> "Experience":
        obs, flag = env.observation_space.example(), jnp.zeros((), bool)
        return cls(obs, env.action_space.example(), jnp.zeros((), jnp.float32), obs, flag, flag)


class Cursor(NamedTuple):
    """Which rows of a buffer hold data. It follows from the clock, so no run carries one of its own."""

    written: Array  # the rows that this iteration writes
    oldest: Array
    filled: Array

    @classmethod
    def at(cls, iteration: Array, steps: int, rows: int) -> "Cursor":
        """The cursor of a buffer that gains `steps` rows in each iteration, this one included."""
        first = (iteration % rows) * steps % rows
        filled = jnp.minimum((jnp.minimum(iteration, rows // steps) + 1) * steps, rows)
        return cls((first + jnp.arange(steps)) % rows, (first + steps - filled) % rows, filled)


class Replay(NamedTuple):
    """A row for each time step and a column for each copy of the environment."""

    slots: Packed

    @classmethod
    def empty(cls, example: Any, rows: int, num_envs: int) -> "Replay":
        slot = Packed.pack(example, leading_axes=0)
        return cls(jax.tree.map(lambda leaf: jnp.zeros((rows, num_envs, *leaf.shape), leaf.dtype), slot))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.slots.words.shape[:2]

    def write(self, cursor: Cursor, items: Any) -> "Replay":
        """Store items of shape [time, env, ...] over the oldest rows."""

        def store(slots: Array, new: Array) -> Array:
            if len(slots) % len(new) == 0:  # such a write never wraps, and a slice is cheaper than a scatter
                return jax.lax.dynamic_update_slice_in_dim(slots, new, cursor.written[0], 0)
            return slots.at[cursor.written].set(new, unique_indices=True, mode="promise_in_bounds")

        return Replay(jax.tree.map(store, self.slots, Packed.pack(items, leading_axes=2)))

    def read(self, row: Array, column: Array) -> Any:
        slot = materialize(row * self.shape[1] + column)
        return jax.tree.map(lambda slots: tables.rows(slots, slot), trees.merge_leading(self.slots)).unpack()

    def draw(self, key: Array, cursor: Cursor, batch_size: int, window: int = 1) -> tuple[Array, Array]:
        """Rows and columns, uniformly and with replacement, at which `window` consecutive stored steps begin."""
        rows, num_envs = self.shape
        row_key, column_key = keys.split(key)
        age = keys.index_below(row_key, jnp.maximum(cursor.filled - window + 1, 1), (batch_size,))
        return (cursor.oldest + age) % rows, keys.index_below(column_key, num_envs, (batch_size,))

    def sample(self, key: Array, cursor: Cursor, batch_size: int) -> Any:
        return self.read(*self.draw(key, cursor, batch_size))
