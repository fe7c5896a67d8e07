"""A ring buffer of past transitions, on the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, short_axis, trees
from jaxrl.core.compiling import materialize
from jaxrl.core.packing import Packed
from jaxrl.data.priorities import Priorities
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.rl import tables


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
        """That part of transitions with any leading axes."""
        return cls(*(getattr(transition, name) for name in cls._fields))

    @classmethod
    def example(cls, env: Env) -> "Experience":
        """One step with the shapes and types of this environment's, and no batch axis."""
        obs, flag = env.observation_space.example(), jnp.zeros((), bool)
        return cls(obs, env.action_space.example(), jnp.zeros((), jnp.float32), obs, flag, flag)


Reward = Callable[[Experience], Array]


def stored_reward(steps: Experience) -> Array:
    return steps.reward


class ReplayBatch(NamedTuple):
    """What a loss learns from, as [batch, ...]. The target is `reward + discount * next value`, unless `terminated`.

    With n-step returns (Watkins, 1989), each row is several steps as one long one, from `obs` to `next_obs`.
    """

    obs: Any
    action: Array
    reward: Array
    next_obs: Any
    terminated: Array
    discount: Array | float
    slot: Array  # where each row came from
    weight: Array | float = 1.0  # of each row in the loss, to undo the bias of priorities


class Cursor(NamedTuple):
    """Which rows of a buffer hold data. It follows from the clock, so no run carries one of its own."""

    written: Array  # the rows that this iteration writes
    filled: Array  # the rows before this one hold data

    @classmethod
    def at(cls, iteration: Array, steps: int, rows: int) -> "Cursor":
        """The cursor of a buffer that gains `steps` rows in each iteration, this one included."""
        first = (iteration % rows) * steps % rows
        filled = jnp.minimum((jnp.minimum(iteration, rows // steps) + 1) * steps, rows)
        return cls((first + jnp.arange(steps, dtype=jnp.int32)) % rows, filled)


class Replay(NamedTuple):
    """A row for each time step and a column for each copy of the environment. Slots count along the rows."""

    slots: Packed
    priorities: Priorities | None

    @classmethod
    def empty(cls, example: Experience, rows: int, num_envs: int, prioritized: bool = False) -> "Replay":
        """A buffer of `rows` x `num_envs` slots, each of which holds `example` at first."""
        slot = Packed.pack(example, leading_axes=0)
        slots = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (rows, num_envs, *leaf.shape)), slot)
        return cls(slots, Priorities.empty(rows * num_envs) if prioritized else None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of copies."""
        return self.slots.words.shape[:2]

    def write(self, cursor: Cursor, items: Experience) -> "Replay":
        """Store items of shape [time, env, ...] over the oldest rows."""

        def store(slots: Array, new: Array) -> Array:
            if len(slots) % len(new) == 0:  # such a write never wraps, and a slice is cheaper than a scatter
                return jax.lax.dynamic_update_slice_in_dim(slots, new, cursor.written[0], 0)
            return slots.at[cursor.written].set(new, unique_indices=True, mode="promise_in_bounds")

        slots = jax.tree.map(store, self.slots, Packed.pack(items, leading_axes=2))
        if self.priorities is None:
            return Replay(slots, None)
        written = cursor.written[:, None] * self.shape[1] + jnp.arange(self.shape[1], dtype=jnp.int32)
        return Replay(slots, self.priorities.admit(written.ravel()))

    def draw(self, key: Array, cursor: Cursor, batch_size: int) -> Array:
        """Slots that hold data, with replacement: uniformly, or by priority if there are priorities."""
        if self.priorities is None:
            return keys.index_below(key, cursor.filled * self.shape[1], (batch_size,))
        return self.priorities.draw(key, batch_size)

    def read(self, slot: Array) -> Experience:
        """What these slots hold, with the leading axes of `slot`."""
        slot = materialize(slot)
        items: Experience = jax.tree.map(
            lambda slots: tables.rows(slots, slot), trees.merge_leading(self.slots)
        ).unpack()
        return items

    def batch(
        self, slot: Array, cursor: Cursor, n_step: int, gamma: float, reward: Reward = stored_reward
    ) -> ReplayBatch:
        """Up to `n_step` steps from each slot, which stop short at an episode's end and at the newest row.

        `reward` gives what to learn from for stored steps with any leading axes.
        """
        first = self.read(slot)
        if n_step == 1:
            return ReplayBatch(first.obs, first.action, reward(first), first.next_obs, first.terminated, gamma, slot)
        rows, num_envs = self.shape
        ahead = jnp.arange(n_step, dtype=jnp.int32)
        row = (slot[:, None] // num_envs + ahead) % rows
        stretch = row * num_envs + slot[:, None] % num_envs
        each = self.read(stretch)
        stops = each.terminated | each.truncated | (row == cursor.written[-1]) | (ahead == n_step - 1)
        last = materialize(short_axis.argmax(stops.astype(jnp.int32)))
        end = self.read(short_axis.pick(stretch, last))
        powers = jnp.asarray(gamma ** jnp.arange(n_step, dtype=jnp.float32), jnp.float32)
        total = short_axis.total(powers * jnp.where(ahead <= last[:, None], reward(each), 0))
        discount = gamma * short_axis.pick(jnp.broadcast_to(powers, stops.shape), last)
        return ReplayBatch(first.obs, first.action, total, end.next_obs, end.terminated, discount, slot)
