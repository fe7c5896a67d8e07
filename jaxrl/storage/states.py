"""A state as arrays by name, and back."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.core.packing import Packed
from jaxrl.storage.files import Arrays
from jaxrl.storage.migrations import upgrade_state


def by_name(tree: Any) -> dict[str, np.ndarray | jax.Array]:
    """A pytree's leaves, named by their paths. They stay where they are."""
    plain = ((path, jax.random.key_data(x) if _is_key(x) else x) for path, x in jax.tree.leaves_with_path(tree))
    return {_name(path): leaf if isinstance(leaf, jax.Array) else np.asarray(leaf) for path, leaf in plain}


def to_arrays(tree: Any) -> Arrays:
    """The same on the host."""
    return {name: np.asarray(leaf) for name, leaf in by_name(tree).items()}


def from_arrays(arrays: Mapping[str, np.ndarray], like: Any) -> Any:
    """The pytree that `to_arrays` took apart, given one with the same structure."""
    arrays = upgrade(arrays, like)

    def fetch(path: Any, leaf: Any) -> Any:
        if _name(path) not in arrays:
            raise InputError(f"The stored state has no {_name(path)!r}; the agent's code has changed since.")
        array = arrays[_name(path)]
        return jax.random.wrap_key_data(jax.numpy.asarray(array), dtype=leaf.dtype) if _is_key(leaf) else array

    return jax.tree.map_with_path(fetch, like)


def upgrade(arrays: Mapping[str, np.ndarray], like: Any) -> Arrays:
    """The arrays of a pytree like this one as `to_arrays` names them now, whichever version stored them."""
    parts = jax.tree.leaves_with_path(like, is_leaf=lambda part: isinstance(part, Packed))
    return upgrade_state(arrays, {_name(path): part for path, part in parts})


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
