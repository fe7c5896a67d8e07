"""Reading and updating a table from many copies of an environment at once.

A cell is a position in the flattened table, such as `state * actions + action`. Indices are trusted to be in range.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl.core.compiling import on_cpu

# Cells come from states and actions, which are in range, so XLA's own care over them is spared.
IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
PAIRWISE_COPIES = 128  # up to this many, comparing every copy with every other is cheap


def rows(table: Array, states: Array) -> Array:
    """`table[states]`: a table [state, ...] and integers [copy] give [copy, ...]."""
    return table.at[states].get(**IN_RANGE)


def entries(table: Array, cells: Array) -> Array:
    """The entries of a table of any shape at `cells` [copy], as [copy]."""
    return rows(table.ravel(), cells)


def add_mean(table: Array, cells: Array, changes: Array, where: Array | None = None) -> Array:
    """Add each change to its cell. Copies that meet in one cell add their mean, whatever their order or number.

    Args:
        table: An array of any shape, which the result has too.
        cells: Integers, [copy].
        changes: What to add, [copy].
        where: Booleans, [copy], that mark the copies which count; None for all.
    """
    if len(cells) > 1 and not on_cpu():
        return _add_mean_once(table, cells if where is None else jnp.where(where, cells, table.size), changes)
    if len(cells) > 1:
        changes /= _collisions(cells if where is None else jnp.where(where, cells, table.size), table.size + 1)
    changes = changes if where is None else jnp.where(where, changes, 0)
    return table.ravel().at[cells].add(changes.astype(table.dtype), **IN_RANGE).reshape(table.shape)


def count(counts: Array, cells: Array, where: Array | None = None) -> Array:
    """Add one to each cell, however many copies meet in it. The arguments are those of `add_mean`.

    Counts are floats, which stall rather than wrap.
    """
    if len(cells) == 1:
        return add_mean(counts, cells, jnp.ones(1), where)
    raised = entries(counts, cells) + (1 if where is None else where)
    return counts.ravel().at[cells].max(raised, **IN_RANGE).reshape(counts.shape)


class Table(NamedTuple):
    """Values, and the size of the steps that they learn by: `learning_rate / updates ** decay`.

    A decay above 0.5 and at most 1 meets the conditions for convergence (Robbins and Monro, 1951).

    >>> Table(jnp.zeros(3), None, 0.5, None).update_to(jnp.array([1]), jnp.array([4.0])).values
    Array([0., 2., 0.], dtype=float32)
    """

    values: Array
    updates: Array | None  # how often each entry has moved; None if steps do not decay
    learning_rate: Array | float
    decay: Array | float | None

    def counted(self, cells: Array, where: Array | None = None) -> "Table":
        """The table with one more update counted in each of `cells` [copy], if it counts them."""
        return self if self.updates is None else self._replace(updates=count(self.updates, cells, where))

    def step_size(self, cells: Array | None = None) -> Array | float:
        """The step size for `cells` [copy], or for the whole table."""
        if self.updates is None or self.decay is None:
            return self.learning_rate
        updates = self.updates if cells is None else entries(self.updates, cells)
        return self.learning_rate * jnp.exp(-self.decay * jnp.log(jnp.maximum(updates, 1)))

    def update(self, cells: Array, errors: Array, where: Array | None = None) -> "Table":
        """The table after each cell has taken one step along its error. All the arguments are [copy]."""
        table = self.counted(cells, where)
        return table._replace(values=add_mean(self.values, cells, table.step_size(cells) * errors, where))

    def update_to(self, cells: Array, targets: Array, where: Array | None = None) -> "Table":
        """The table after each cell has taken one step toward its target. All the arguments are [copy]."""
        return self.update(cells, targets - entries(self.values, cells), where)


def _add_mean_once(table: Array, cells: Array, changes: Array) -> Array:
    """`add_mean` with one write to each cell, and none to a cell past the table's end.

    An accelerator adds colliding writes in whatever order they arrive, so their rounding would differ between runs.
    """
    order = jnp.arange(len(cells), dtype=cells.dtype)
    if len(cells) <= PAIRWISE_COPIES:
        meets = cells[:, None] == cells
        means = jnp.where(meets, changes, 0).sum(1) / meets.sum(1)
        is_last = ~(meets & (order[:, None] < order)).any(1)
    else:
        cells, changes = lax.sort((cells, changes), num_keys=1, is_stable=True)

        def join(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
            return later[0], later[1] + jnp.where(earlier[0] == later[0], earlier[1], 0)

        _, sums = lax.associative_scan(join, (cells[:, None], jnp.stack([changes, jnp.ones_like(changes)], -1)))
        means, is_last = sums[:, 0] / sums[:, 1], jnp.append(cells[:-1] != cells[1:], True)
    written = jnp.where(is_last & (cells < table.size), cells, table.size + order)
    return (
        table.ravel().at[written].add(means.astype(table.dtype), mode="drop", unique_indices=True).reshape(table.shape)
    )


def _collisions(cells: Array, size: int) -> Array:
    """For each entry, how many entries share its cell: by the cheapest of three ways to count."""
    copies = len(cells)
    if copies**2 <= min(size, PAIRWISE_COPIES**2):
        return (cells[:, None] == cells).sum(axis=1)
    if size <= 64 * copies * math.log2(copies):
        return jnp.zeros(size, jnp.int32).at[cells].add(1, **IN_RANGE)[cells]
    ordered = jnp.sort(cells)
    return jnp.searchsorted(ordered, cells, side="right") - jnp.searchsorted(ordered, cells, side="left")
