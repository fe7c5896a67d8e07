"""Three ways to pass a step's news back to the table entries before it (Sutton and Barto, 2018, chapters 5, 7, 12).

Each keeps a memory for every copy of the environment, and does a fixed amount of work for each step. Make one with
`init`, keep it in the agent's state, and call its `update` with the `Table` and the `TDStep` of every step.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl.core import trees
from jaxrl.core.compiling import materialize
from jaxrl.rl.tables import Table, rows

# With more than one, a `MonteCarloTrace` that has fallen behind after a long episode catches up again.
REPLAYS_PER_STEP = 2
# A window this short keeps each step in arrays of its own, which vectorise across runs and shift for nothing.
UNROLLED_STEPS = 32


class TDStep(NamedTuple):
    """One step of each copy, as a table sees it. Every field is [copy]."""

    cell: Array  # the position, in the flattened table, of the entry that was acted from
    value: Array  # that entry's
    reward: Array
    target: Array  # the reward plus the discounted value of what follows
    done: Array
    # For a learner of the greedy policy, the best value on offer. Taking less cuts the trace (Watkins, 1989).
    best: Array | None = None

    @property
    def is_off_policy(self) -> Array:
        """Whether the action was not that of the greedy policy being learned."""
        return jnp.zeros_like(self.done) if self.best is None else self.value < self.best


class PartialReturns(NamedTuple):
    """Visits whose n-step returns are still being gathered, as [step, copy], oldest first."""

    cell: Array  # -1 until the window has filled
    gathered: Array
    discount: Array  # of the next reward; 0 once the return is complete

    def extended(self, reward: Array | float, discount: Array | float) -> "PartialReturns":
        return PartialReturns(self.cell, self.gathered + self.discount * reward, self.discount * discount)


class NStepTrace(NamedTuple):
    """n-step returns (Watkins, 1989). An entry moves n - 1 steps after its visit, even if its episode ended sooner."""

    blocks: tuple[PartialReturns, ...]  # the last n - 1 steps: one to a block, or all in one

    @classmethod
    def init(cls, n_step: int, copies: int) -> "NStepTrace":
        """No visits yet, for returns of `n_step` rewards, which is at least 2, in each of `copies` copies."""
        count = n_step - 1 if n_step <= UNROLLED_STEPS else 1
        zeros = jnp.zeros(((n_step - 1) // count, copies), jnp.float32)
        return cls((PartialReturns(jnp.full(zeros.shape, -1, jnp.int32), zeros, zeros),) * count)

    def update(self, table: Table, td: TDStep, gamma: float) -> tuple["NStepTrace", Table]:
        """The trace with `td` added at the discount `gamma`, and `table` after the update that has come due."""
        td, blocks = materialize(td), self.blocks
        if td.best is not None:
            blocks = tuple(
                block.extended(jnp.where(td.is_off_policy, td.best, 0), ~td.is_off_policy) for block in blocks
            )
        cell, target, _ = trees.take(blocks[0].extended(td.target, 0), 0)
        table = table.update_to(jnp.maximum(cell, 0), target, cell >= 0)

        newest = PartialReturns(td.cell[None], jnp.zeros_like(td.reward)[None], jnp.ones_like(td.reward)[None])
        if len(blocks[0].cell) > 1:
            newest = jax.tree.map(lambda past, new: jnp.concatenate([past[1:], new]), blocks[0], newest)
        reward, discount = jnp.where(td.done, td.target, td.reward), jnp.where(td.done, 0, gamma)
        return NStepTrace(tuple(block.extended(reward, discount) for block in (*blocks[1:], newest))), table


class EligibilityTrace(NamedTuple):
    """TD(λ) (Sutton, 1988): every error moves every entry, by as much as its last visits still count."""

    weights: Array  # [copy, cell]

    @classmethod
    def init(cls, cells: int, copies: int) -> "EligibilityTrace":
        """No visits yet, for a table of `cells` entries and each of `copies` copies."""
        return cls(jnp.zeros((copies, cells), jnp.float32))

    def update(self, table: Table, td: TDStep, decay: float, replacing: bool) -> tuple["EligibilityTrace", Table]:
        """The trace and `table` after the step `td`.

        `decay` is γλ. A visit sets its weight to 1 if `replacing` (Singh and Sutton, 1996), and otherwise adds 1.
        """
        is_visited = jnp.arange(table.values.size, dtype=jnp.int32) == td.cell[:, None]
        weights = jnp.where(td.is_off_policy[:, None], 0, self.weights)
        weights = jnp.where(is_visited, 1 if replacing else weights + 1, weights)
        change = ((td.target - td.value)[:, None] * weights).sum(0)
        if len(weights) > 1:  # as in one-step learning, copies that meet in a cell share one step
            change /= jnp.maximum(jnp.minimum(weights, 1).sum(0), 1)
        table = table.counted(td.cell)
        values = table.values + table.step_size() * change.reshape(table.values.shape)
        decayed = weights * jnp.where(td.done, 0, decay)[:, None]
        return EligibilityTrace(decayed.astype(jnp.float32)), table._replace(values=values.astype(jnp.float32))


class MonteCarloTrace(NamedTuple):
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
    def init(cls, horizon: int, copies: int) -> "MonteCarloTrace":
        """No steps yet, for `copies` copies whose returns are cut short, and bootstrap, after `horizon` steps."""
        ring, zero = jnp.zeros((2 * horizon + 1, copies, 2), jnp.int32), jnp.zeros(copies, jnp.int32)
        return cls(ring, zero, zero, zero, zero, jnp.zeros(copies, jnp.float32))

    def update(self, table: Table, td: TDStep, gamma: float, time: Array) -> tuple["MonteCarloTrace", Table]:
        """The trace with `td` stored, and `table` after two visits' updates. `time` counts the calls from 0."""
        slots = len(self.ring)
        is_last = td.done | (time + 1 - self.finished >= slots // 2)
        bits = lax.bitcast_convert_type(jnp.where(is_last, td.target, td.reward), jnp.int32)
        record = jnp.stack(materialize([jnp.where(is_last, ~td.cell, td.cell), bits]), -1)
        trace = self._replace(
            ring=lax.dynamic_update_index_in_dim(self.ring, record, time % slots, 0),
            finished=jnp.where(is_last, time + 1, self.finished).astype(jnp.int32),
        )
        for _ in range(REPLAYS_PER_STEP):
            trace, table = trace._read_back(table, gamma)
        return trace, table

    def _read_back(self, table: Table, gamma: float) -> tuple["MonteCarloTrace", Table]:
        is_through = self.unread == self.first
        first, last = jnp.where(is_through, self.last, self.first), jnp.where(is_through, self.finished, self.last)
        unread = jnp.where(is_through, last, self.unread)
        has_step = unread > first
        unread -= has_step

        slots, copies, _ = self.ring.shape
        place = (unread.astype(jnp.uint32) % slots).astype(jnp.int32) * copies + jnp.arange(copies, dtype=jnp.int32)
        marked, bits = rows(self.ring.reshape(-1, 2), place).T
        reward = lax.bitcast_convert_type(bits, jnp.float32)
        returns = (reward + jnp.where(marked < 0, 0, gamma * self.following)).astype(jnp.float32)
        table = table.update_to(jnp.maximum(marked, ~marked), returns, has_step)
        return self._replace(first=first, last=last, unread=unread, following=returns), table


Trace = NStepTrace | EligibilityTrace | MonteCarloTrace | None
