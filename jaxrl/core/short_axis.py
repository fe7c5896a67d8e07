"""Reductions over a last axis that is usually short: the actions.

XLA makes a reduction its own kernel, vectorised along the reduced axis, which wastes both when that axis has
two or three entries. Written out column by column, the same sums fuse with their neighbours.
"""

import functools
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

SHORT = 8


def _reduce(values: Array, combine: Callable[[Array, Array], Array], whole: Callable[..., Array]) -> Array:
    if values.shape[-1] > SHORT:
        return whole(values, axis=-1)
    return functools.reduce(combine, (values[..., column] for column in range(values.shape[-1])))


def total(values: Array) -> Array:
    """The sum along the last axis."""
    return _reduce(values, jnp.add, functools.partial(jnp.sum, dtype=values.dtype))


def maximum(values: Array) -> Array:
    """The largest entry along the last axis."""
    return _reduce(values, jnp.maximum, jnp.max)


def _columns(values: Array) -> Array:
    return lax.broadcasted_iota(jnp.int32, values.shape, values.ndim - 1)


def pick(values: Array, index: Array) -> Array:
    """`values[..., index]`, with one index for each row."""
    return total(jnp.where(_columns(values) == index[..., None], values, 0))


def argmax(values: Array) -> Array:
    """The first position of each row's largest entry.

    No value is compared with a copy of itself, which XLA on a GPU may have recomputed with other rounding.
    """
    if values.shape[-1] > SHORT:
        return lax.argmax(values, values.ndim - 1, jnp.int32)
    best, position = values[..., 0], jnp.zeros(values.shape[:-1], jnp.int32)
    for column in range(1, values.shape[-1]):
        position = jnp.where(values[..., column] > best, column, position)
        best = jnp.maximum(best, values[..., column])
    return position


def is_argmax(values: Array) -> Array:
    """True at the first position of each row's largest entry, and false elsewhere."""
    return _columns(values) == argmax(values)[..., None]


def draw(weights: Array, uniform: Array) -> Array:
    """A position in each row with probability proportional to its weight, given a uniform number from [0, 1)."""
    if weights.shape[-1] > SHORT:
        running = jnp.cumsum(weights, axis=-1)
        return argmax(((running > uniform[..., None] * running[..., -1:]) & (weights > 0)).astype(jnp.int32))
    threshold = uniform * total(weights)
    position, running = jnp.zeros(threshold.shape, jnp.int32), jnp.zeros_like(threshold)
    for column in range(weights.shape[-1] - 1):
        running += weights[..., column]
        position += running <= threshold
    return position
