"""Reading and updating a table from many copies of an environment at once."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array

# Cells come from states and actions, which are in range, so XLA's own care over them is spared.
IN_RANGE: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def rows(table: Array, states: Array) -> Array:
    return table.at[states].get(**IN_RANGE)


def add_mean(table: Array, cells: tuple[Array, ...], changes: Array) -> Array:
    """Add each change to its cell. Copies that meet in one cell add their mean, whatever their order or number."""
    flat = jnp.ravel_multi_index(cells, table.shape, mode="clip") if len(cells) > 1 else cells[0]
    shares = changes if len(flat) == 1 else changes / _collisions(flat, table.size)
    return table.ravel().at[flat].add(shares.astype(table.dtype), **IN_RANGE).reshape(table.shape)


def _collisions(cells: Array, size: int) -> Array:
    """For each entry, how many entries share its cell: by the cheapest of three ways to count."""
    copies = len(cells)
    if copies**2 <= min(size, 128**2):
        return (cells[:, None] == cells).sum(axis=1)
    if size <= 64 * copies * math.log2(copies):
        return jnp.zeros(size, jnp.int32).at[cells].add(1, **IN_RANGE)[cells]
    ordered = jnp.sort(cells)
    return jnp.searchsorted(ordered, cells, side="right") - jnp.searchsorted(ordered, cells, side="left")
