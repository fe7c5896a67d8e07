"""Passing over a rollout in shuffled minibatches."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.compiling import spread
from jaxrl.core.packing import Packed
from jaxrl.rl import tables

Carry = TypeVar("Carry")
ROUNDS = 6


def permutation(key: Array, size: int) -> Array:
    """A random order of `range(size)`, without sorting: a Feistel network on the rows and columns of a rectangle.

    A prime size has no rectangle and is only rotated; but then its minibatches are single samples, or the whole.
    """
    rows = max(divisor for divisor in range(1, math.isqrt(size) + 1) if size % divisor == 0)
    columns = size // rows
    row, column = jnp.divmod(jnp.arange(size, dtype=jnp.uint32), jnp.uint32(columns))
    for row_salt, column_salt in jax.random.bits(key, (ROUNDS // 2, 2), jnp.uint32):
        row = (row + (keys.mix(column ^ row_salt) >> 1)) % rows
        column = (column + (keys.mix(row ^ column_salt) >> 1)) % columns
    return (row * columns + column).astype(jnp.int32)


def for_each_minibatch(
    update: Callable[[Carry, Any], Carry], carry: Carry, samples: Any, key: Array, epochs: int, minibatches: int
) -> Carry:
    """Apply `update(carry, minibatch)` to every minibatch of `samples`, which are shuffled anew for each epoch."""
    size = trees.leading_size(samples)
    packed = Packed.pack(samples, leading_axes=1)
    orders = jax.vmap(lambda epoch_key: permutation(epoch_key, size))(jax.random.split(key, epochs))

    def apply(carry: Carry, indices: Array) -> tuple[Carry, None]:
        minibatch = jax.tree.map(lambda leaf: tables.rows(leaf, indices), packed)
        return update(carry, spread(minibatch).unpack()), None

    return jax.lax.scan(apply, carry, orders.reshape(epochs * minibatches, -1))[0]
