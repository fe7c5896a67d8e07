"""Many agents or environments of one shape, as one pytree with a row for each."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from jaxrl.core.compiling import on_cpu
from jaxrl.core.recent import Recent
from jaxrl.core.tracing import Version
from jaxrl.core.trees import signature

Value = TypeVar("Value")
REMEMBERED = 256
NARROWED = {"f": np.float32, "i": np.int32}


def shapes(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), tree)


_remembered: Recent[Any] = Recent(REMEMBERED)


def remembered(version: Version, question: Hashable, tree: Any, trace: Callable[[], Value]) -> Value:
    """What `trace` finds out about trees of this signature, without tracing one version of the code twice."""
    answer: Value = _remembered.get((version, question, signature(tree), on_cpu(), repr(jax.config.values)), trace)
    return answer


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
