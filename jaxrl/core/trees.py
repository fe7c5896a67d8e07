"""Small operations on pytrees of arrays."""

import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array

Tree = TypeVar("Tree")


def select(condition: Array, if_true: Tree, if_false: Tree) -> Tree:
    """`jnp.where` on every leaf, with `condition` lined up against the leading axes."""

    def choose(a: Array, b: Array) -> Array:
        spare_axes = max(jnp.ndim(a), jnp.ndim(b)) - condition.ndim
        return jnp.where(condition.reshape(condition.shape + (1,) * spare_axes), a, b)

    return jax.tree.map(choose, if_true, if_false)


def take(tree: Tree, index: Any) -> Tree:
    """`leaf[index]` for every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def repeat(tree: Tree, count: int) -> Tree:
    """`count` copies of every leaf along a new first axis."""
    return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (count, *jnp.shape(leaf))), tree)


def merge_leading(tree: Tree) -> Tree:
    """Leaves of shape [a, b, ...] as [a * b, ...]."""
    return jax.tree.map(lambda leaf: leaf.reshape(leaf.shape[0] * leaf.shape[1], *leaf.shape[2:]), tree)


def signature(tree: Any) -> Hashable:
    """Equal for exactly the trees that can share a compiled program."""
    leaves, structure = jax.tree.flatten(tree)
    kinds = tuple((leaf.shape, leaf.dtype) if hasattr(leaf, "shape") else type(leaf) for leaf in leaves)
    return cast(Hashable, (structure, kinds))


def leading_size(tree: Any) -> int:
    """The length of the first axis, which all the leaves share."""
    return len(jax.tree.leaves(tree)[0])


def byte_size(tree: Any) -> int:
    """The bytes that the leaves take, whether they are arrays or only shapes."""
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def difference(before: Any, after: Any) -> str | None:
    """The first change of structure, shape or dtype between two trees, in words; None if there is none."""
    if jax.tree.structure(before) != jax.tree.structure(after):  # type: ignore[operator]
        return f"its structure changed from {jax.tree.structure(before)} to {jax.tree.structure(after)}"
    for (path, old), new in zip(jax.tree.leaves_with_path(before), jax.tree.leaves(after)):
        old, new = (f"{jax.typeof(leaf).dtype}{list(jax.typeof(leaf).shape)}" for leaf in (old, new))
        if old != new:
            return f"{jax.tree_util.keystr(path).lstrip('.') or 'it'} changed from {old} to {new}"
    return None


def until_unchanged(update: Callable[[Array], Array], mask: Array) -> Array:
    """The fixed point of an update that only ever grows a mask, or only ever shrinks it."""

    def step(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        new = update(carry[0])
        return new, (new != carry[0]).any()

    return jax.lax.while_loop(lambda carry: carry[1], step, (mask, jnp.asarray(True)))[0]
