"""Starting a run from what another has learned."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.envs.spaces import Space

ANOTHER_KIND = "init is the state of another kind of agent, or of a network with other layers."


def inherit(fresh: Any, learned: Any, path: str = "init") -> Any:
    """`fresh` with the arrays of `learned`, except where that has None.

    A part whose meaning depends on settings has a method `fresh.adopt(learned)`, which returns what to take in place
    of `learned`, or refuses it. Spaces stay fresh, since their bounds follow the new physics.
    """
    if learned is not None and hasattr(fresh, "adopt"):
        require(type(learned) is type(fresh), ANOTHER_KIND)
        learned = fresh.adopt(learned)
    if learned is None or isinstance(learned, Space):
        return fresh
    if hasattr(fresh, "_fields") and getattr(learned, "_fields", None) == fresh._fields:
        learned = fresh._make(learned)  # a copy of an agent has a class of its own for the same state
    (parts, structure), (learned_parts, learned_structure) = _children(fresh), _children(learned)
    require(structure == learned_structure, ANOTHER_KIND)
    if jax.tree_util.all_leaves([fresh]):
        if jnp.shape(learned) != jnp.shape(fresh):
            raise InputError(f"{path} has the shape {jnp.shape(learned)}, not {jnp.shape(fresh)}.")
        return jnp.asarray(learned, jnp.result_type(fresh))
    return structure.unflatten(
        inherit(new, kept, path + jax.tree_util.keystr(step)) for (step, new), (_, kept) in zip(parts, learned_parts)
    )


def _children(tree: Any) -> tuple[list[tuple[Any, Any]], Any]:
    return jax.tree.flatten_with_path(tree, is_leaf=lambda part: part is not tree)
