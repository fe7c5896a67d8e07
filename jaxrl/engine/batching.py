"""Many agents or environments of one shape, as one pytree with a row for each."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, cast

import jax
import numpy as np

NARROWED = {"f": np.float32, "i": np.int32}


def signature(tree: Any) -> Hashable:
    """Equal for exactly the trees that can share a compiled program."""
    leaves, structure = jax.tree.flatten(tree)
    kinds = tuple((leaf.shape, leaf.dtype) if hasattr(leaf, "shape") else type(leaf) for leaf in leaves)
    return cast(Hashable, (structure, kinds))


def group_by_signature(trees: Sequence[Any]) -> list[list[int]]:
    """The positions of the trees of each signature, in order of first appearance."""
    groups = defaultdict(list)
    for position, tree in enumerate(trees):
        groups[signature(tree)].append(position)
    return list(groups.values())


def stack(trees: Sequence[Any]) -> Any:
    """Trees of one signature as one tree of host arrays. Python numbers become 32-bit, in any mode of JAX."""

    def column(leaves: Sequence[Any]) -> np.ndarray:
        array = np.array(leaves)
        return array.astype(NARROWED[array.dtype.kind]) if array.dtype.itemsize == 8 else array

    return jax.tree.unflatten(jax.tree.structure(trees[0]), map(column, zip(*map(jax.tree.leaves, trees))))
