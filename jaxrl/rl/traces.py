"""Three ways to pass a step's news back to the table entries before it (Sutton and Barto, 2018, chapters 5, 7, 12).

Each keeps a memory for every copy of the environment, and does a fixed amount of work for each step.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl.core import trees
from jaxrl.core.compiling import materialize
from jaxrl.rl.tables import Table, rows

# With more than one, an `Episodes` that has fallen behind after a long episode catches up again.
REPLAYS_PER_STEP = 2
# A window this short keeps each step in arrays of its own, which vectorise across runs and shift for nothing.
UNROLLED_STEPS = 32


class Experience(NamedTuple):
    """One step of each copy, as a table sees it."""

    cell: Array  # the entry that was acted from
    value: Array  # that entry's
    reward: Array
    target: Array  # the reward plus the discounted value of what follows
    done: Array
    # For a learner of the greedy policy, the best value on offer. Taking less cuts the trace (Watkins, 1989).
    best: Array | None = None

    @property
    def strays(self) -> Array:
        return jnp.zeros_like(self.done) if self.best is None else self.value < self.best


class Pending(NamedTuple):
    """Visits whose n-step returns are still being gathered, as [step, copy], oldest first."""

    cell: Array  # -1 until the window has filled
    gathered: Array
    discount: Array  # of the next reward; 0 once the return is complete

    def extended(self, reward: Array | float, discount: Array | float) -> "Pending":
        return Pending(self.cell, self.gathered + self.discount * reward, self.discount * discount)


class Window(NamedTuple):
    """n-step returns. An entry moves n - 1 steps after its visit, even if its episode ended sooner."""

    blocks: tuple[Pending, ...]  # the last n - 1 steps: one to a block, or all in one

    @classmethod
    def empty(cls, n_step: int, copies: int) -> "Window":
        count = n_step - 1 if n_step <= UNROLLED_STEPS else 1
        zeros = jnp.zeros(((n_step - 1) // count, copies), jnp.float32)
        return cls((Pending(jnp.full(zeros.shape, -1, jnp.int32), zeros, zeros),) * count)

    def learn(self, table: Table, now: Experience, gamma: float) -> tuple["Window", Table]:
        now, blocks = materialize(now), self.blocks
        if now.best is not None:
            blocks = tuple(block.extended(jnp.where(now.strays, now.best, 0), ~now.strays) for block in blocks)
        cell, target, _ = trees.take(blocks[0].extended(now.target, 0), 0)
        table = table.moved_toward(jnp.maximum(cell, 0), target, cell >= 0)

        newest = Pending(now.cell[None], jnp.zeros_like(now.reward)[None], jnp.ones_like(now.reward)[None])
        if len(blocks[0].cell) > 1:
            newest = jax.tree.map(lambda past, new: jnp.concatenate([past[1:], new]), blocks[0], newest)
        reward, discount = jnp.where(now.done, now.target, now.reward), jnp.where(now.done, 0, gamma)
        return Window(tuple(block.extended(reward, discount) for block in (*blocks[1:], newest))), table


class Eligibility(NamedTuple):
    """λ-returns, viewed backward: every error moves every entry, by as much as its last visits still count."""

    weights: Array  # [copy, cell]

    @classmethod
    def empty(cls, cells: int, copies: int) -> "Eligibility":
        return cls(jnp.zeros((copies, cells), jnp.float32))

    def learn(self, table: Table, now: Experience, fading: float, replacing: bool) -> tuple["Eligibility", Table]:
        """`fading` is γλ. A visit sets its weight to 1 if `replacing`, and otherwise adds 1."""
        is_visited = jnp.arange(table.values.size, dtype=jnp.int32) == now.cell[:, None]
        weights = jnp.where(now.strays[:, None], 0, self.weights)
        weights = jnp.where(is_visited, 1 if replacing else weights + 1, weights)
        change = ((now.target - now.value)[:, None] * weights).sum(0)
        if len(weights) > 1:  # as in one-step learning, copies that meet in a cell share one step
            change /= jnp.maximum(jnp.minimum(weights, 1).sum(0), 1)
        table = table.counted(now.cell)
        values = table.values + table.step_size() * change.reshape(table.values.shape)
        faded = weights * jnp.where(now.done, 0, fading)[:, None]
        return Eligibility(faded.astype(jnp.float32)), table._replace(values=values.astype(jnp.float32))


class Episodes(NamedTuple):
    """Whole returns: steps go into a ring, and finished episodes are read back from their ends, a little each step.

    Reading an episode all at once would make every step cost as much as the longest episode. Times count iterations.
    """

    # [slot, copy, 2]: a cell, and the bits of its reward. An episode's last step is marked by holding ~cell, and
    # its reward includes the value of whatever was cut off.
    ring: Array
    finished: Array  # the time at which the episode under way began
    first: Array  # the steps from `first` up to `last` are being read back,
    last: Array
    unread: Array  # and those before this time are still to come
    following: Array  # the return from `unread` on

    @classmethod
    def empty(cls, horizon: int, copies: int) -> "Episodes":
        ring, zero = jnp.zeros((2 * horizon + 1, copies, 2), jnp.int32), jnp.zeros(copies, jnp.int32)
        return cls(ring, zero, zero, zero, zero, jnp.zeros(copies, jnp.float32))

    def learn(self, table: Table, now: Experience, gamma: float, time: Array) -> tuple["Episodes", Table]:
        slots = len(self.ring)
        is_last = now.done | (time + 1 - self.finished >= slots // 2)
        bits = lax.bitcast_convert_type(jnp.where(is_last, now.target, now.reward), jnp.int32)
        record = jnp.stack(materialize([jnp.where(is_last, ~now.cell, now.cell), bits]), -1)
        episodes = self._replace(
            ring=lax.dynamic_update_index_in_dim(self.ring, record, time % slots, 0),
            finished=jnp.where(is_last, time + 1, self.finished).astype(jnp.int32),
        )
        for _ in range(REPLAYS_PER_STEP):
            episodes, table = episodes._read_back(table, gamma)
        return episodes, table

    def _read_back(self, table: Table, gamma: float) -> tuple["Episodes", Table]:
        is_through = self.unread == self.first
        first, last = jnp.where(is_through, self.last, self.first), jnp.where(is_through, self.finished, self.last)
        unread = jnp.where(is_through, last, self.unread)
        has_step = unread > first
        unread -= has_step

        slots, copies, _ = self.ring.shape
        place = (unread.astype(jnp.uint32) % slots).astype(jnp.int32) * copies + jnp.arange(copies, dtype=jnp.int32)
        marked, bits = rows(self.ring.reshape(-1, 2), place).T
        reward = lax.bitcast_convert_type(bits, jnp.float32)
        following = (reward + jnp.where(marked < 0, 0, gamma * self.following)).astype(jnp.float32)
        table = table.moved_toward(jnp.maximum(marked, ~marked), following, has_step)
        return self._replace(first=first, last=last, unread=unread, following=following), table


Trace = Window | Eligibility | Episodes | None
