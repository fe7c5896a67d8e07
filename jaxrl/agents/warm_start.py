"""Starting a run from what another has learned."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.core.errors import InputError
from jaxrl.envs.spaces import Space

ANOTHER_KIND = "init is the state of another kind of agent, or of a network with other layers."


def inherit(fresh: Any, learned: Any) -> Any:
    """`fresh` with the arrays of `learned`, except where that has None.

    Spaces stay fresh, since their bounds follow the new physics. Named tuples match by their fields, so that a copy
    of an agent can start from the original's state.
    """

    def choose(path: Any, kept: Any, new: Any) -> Any:
        if kept is None or isinstance(kept, Space):
            return new
        if jnp.shape(kept) != jnp.shape(new):
            raise InputError(f"init{jax.tree_util.keystr(path)} has the shape {jnp.shape(kept)}, not {jnp.shape(new)}.")
        return jnp.asarray(kept, jnp.result_type(new))

    if hasattr(fresh, "_fields") and getattr(learned, "_fields", None) == fresh._fields:
        learned = fresh._make(learned)
    try:
        return jax.tree.map_with_path(
            choose, learned, fresh, is_leaf=lambda part: part is None or isinstance(part, Space)
        )
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(ANOTHER_KIND) from error
