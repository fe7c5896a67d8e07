"""Passing over a rollout in shuffled minibatches."""

import itertools
import math
from collections.abc import Callable, Mapping
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import jaxpr_as_fun

from jaxrl.core import keys, trees
from jaxrl.core.compiling import spread
from jaxrl.core.liveness import live_parts
from jaxrl.core.packing import Packed
from jaxrl.core.settings import require
from jaxrl.rl import tables
from jaxrl.rl.updates import Means

Carry = TypeVar("Carry")
Batch = TypeVar("Batch")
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


def scan_minibatches(
    update: Callable[[Carry, Batch], tuple[Carry, Mapping[str, Array]]],
    carry: Carry,
    batch: Batch,
    key: Array,
    epochs: int,
    minibatches: int,
    sequences: bool = False,
) -> tuple[Carry, dict[str, Array]]:
    """`carry, metrics = update(carry, minibatch)` for each minibatch of each epoch; and the metrics' means.

    `batch` is a pytree of arrays [time, env, ...], which is shuffled anew for each epoch. A minibatch is
    [sample, ...]: any steps, or with `sequences` the whole rollouts of some copies, one time step after another.
    Arrays that `update` never reads cost nothing.

    Args:
        update: One step of learning. The metrics that it returns are arrays of any shape.
        carry: What the updates change, such as the parameters and the optimiser's state.
        batch: The rollout, with whatever was computed for each of its steps.
        key: For the shuffles.
        epochs: Passes over the batch; static.
        minibatches: Updates in each pass; static. It must divide the steps, or with `sequences` the copies.
        sequences: Whether to keep each copy's steps together, as a network with memory needs.
    """
    batch, axis = (batch, 1) if sequences else (trees.merge_leading(batch), 0)
    leaves, structure = jax.tree.flatten(batch)
    size = leaves[0].shape[axis]
    require(size % minibatches == 0, f"{size} samples or sequences do not divide into {minibatches} minibatches.")

    def with_means(carry: Carry, leaves: list[Array]) -> tuple[Carry, Means]:
        minibatch = jax.tree.unflatten(structure, leaves)
        carry, metrics = update(carry, trees.merge_leading(minibatch) if sequences else minibatch)
        return carry, Means.of(metrics)

    def one_minibatch(leaf: Array) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((*leaf.shape[:axis], size // minibatches, *leaf.shape[axis + 1 :]), leaf.dtype)

    # Tracing the update ahead of the loop tells which arrays it reads, so that only those are gathered.
    traced, shapes = jax.make_jaxpr(with_means, return_shape=True)(carry, [one_minibatch(leaf) for leaf in leaves])
    _, live = live_parts(traced.jaxpr)
    is_read = [variable in live for variable in traced.jaxpr.invars[-len(leaves) :]]

    def apply(now: tuple[Carry, Array], minibatch: list[Array]) -> tuple[Carry, Array]:
        outputs = jaxpr_as_fun(traced)(*jax.tree.leaves(now[0]), *minibatch)
        carry, means = jax.tree.unflatten(jax.tree.structure(shapes), outputs)
        return carry, now[1] + means.vector

    now = carry, jnp.zeros(shapes[1].vector.shape, jnp.float32)
    if minibatches == 1:  # the order within a batch makes no difference
        carry, totals = jax.lax.fori_loop(0, epochs, lambda _, now: apply(now, leaves), now)
    else:
        gather = _gather_sequences(leaves) if sequences else _gather_steps(leaves, is_read)
        orders = jax.vmap(lambda epoch_key: permutation(epoch_key, size))(jax.random.split(key, epochs))
        orders = orders.reshape(epochs * minibatches, -1)
        (carry, totals), _ = jax.lax.scan(lambda now, indices: (apply(now, gather(indices)), None), now, orders)
    return carry, dict(zip(shapes[1].names, totals / (epochs * minibatches)))


def _gather_sequences(leaves: list[Array]) -> Callable[[Array], list[Array]]:
    return lambda copies: [leaf[:, spread(copies)] for leaf in leaves]


def _gather_steps(leaves: list[Array], is_read: list[bool]) -> Callable[[Array], list[Array]]:
    """The arrays that are read travel in one, for one gather. The compiler drops the gathers of the others."""
    packed = Packed.pack(list(itertools.compress(leaves, is_read)) or leaves, leading_axes=1)

    def gather(indices: Array) -> list[Array]:
        read = iter(spread(jax.tree.map(lambda part: tables.rows(part, indices), packed)).unpack())
        return [next(read) if is_packed else tables.rows(leaf, indices) for leaf, is_packed in zip(leaves, is_read)]

    return gather
