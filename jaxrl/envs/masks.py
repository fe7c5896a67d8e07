"""Action masks: the entry of a `Dict` observation that marks the legal actions.

A mask has an entry for each of the `n` actions of a `Discrete` space. For `MultiDiscrete` actions it holds the masks
of all the entries end to end, `sum(nvec)` in all. Without a mask, these functions add nothing to a compiled program.
"""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, short_axis
from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.envs.spaces import ACTION_MASK, Box, Dict, Discrete, MultiDiscrete, Space

STATE = "state"  # the entry beside the mask, in the environments that jaxrl makes


def has_action_mask(observation_space: Space) -> bool:
    """Whether the observations of this space have an `action_mask` entry."""
    return isinstance(observation_space, Dict) and ACTION_MASK in observation_space.spaces


def action_mask(obs: Any) -> Array | None:
    """The legal actions of one observation or a batch, as booleans [..., action]; None if it has no mask."""
    return jnp.asarray(obs[ACTION_MASK], bool) if isinstance(obs, Mapping) and ACTION_MASK in obs else None


def without_mask(obs: Any) -> Any:
    """The entry beside the mask, if an observation has just those two; any other observation as it is."""
    name = _name_beside_mask(obs)
    return obs if name is None else obs[name]


def space_without_mask(space: Space) -> Space:
    """The space of `without_mask(obs)`."""
    return space.spaces[name] if isinstance(space, Dict) and (name := _name_beside_mask(space.spaces)) else space


def replace_beside_mask(obs: Any, value: Any) -> Any:
    """`obs` with `value` in the place of `without_mask(obs)`."""
    name = _name_beside_mask(obs)
    return value if name is None else {**obs, name: value}


def replace_space_beside_mask(space: Space, part: Space) -> Space:
    """`space` with `part` in the place of `space_without_mask(space)`."""
    if isinstance(space, Dict) and (name := _name_beside_mask(space.spaces)):
        return Dict(space.spaces | {name: part})
    return part


def _name_beside_mask(entries: Any) -> str | None:
    if isinstance(entries, Mapping) and ACTION_MASK in entries and len(entries) == 2:
        return next(name for name in entries if name != ACTION_MASK)
    return None


def check_mask_space(observation_space: Space, action_space: Space) -> None:
    """Raise an `InputError` if the observations have a mask that does not fit the actions."""
    if not isinstance(observation_space, Dict) or (mask := observation_space.spaces.get(ACTION_MASK)) is None:
        return
    size = sum(_sizes(action_space))
    given = f"a Box of the shape {mask.shape}" if isinstance(mask, Box) else f"a {type(mask).__name__}"
    require(
        isinstance(mask, Box) and mask.shape == (size,),
        f"For {action_space} actions, the space of action_mask must be Box(0, 1, ({size},), bool), not {given}.",
    )


def has_legal_action(action_space: Space, mask: Array) -> Array:
    """For masks [..., action], whether each leaves something to choose in every entry of the action."""
    return jnp.stack([part.any(-1) for part in _split(action_space, mask)]).all(0)


def random_action(action_space: Space, obs: Any, key: Array) -> Any:
    """One action, drawn uniformly from those that one observation allows."""
    if (mask := action_mask(obs)) is None:
        return action_space.sample(key)
    parts = _split(action_space, mask.astype(jnp.float32))
    draws = [short_axis.draw(part, unit) for part, unit in zip(parts, keys.uniform(key, (len(parts),)))]
    return draws[0] if isinstance(action_space, Discrete) else jnp.stack(draws)


def _split(action_space: Space, mask: Array) -> list[Array]:
    sizes = _sizes(action_space)
    require(mask.shape[-1:] == (sum(sizes),), f"action_mask needs {sum(sizes)} entries, not the shape {mask.shape}.")
    return jnp.split(mask, np.cumsum(sizes)[:-1], axis=-1)


def _sizes(action_space: Space) -> tuple[int, ...]:
    if isinstance(action_space, Discrete):
        return (action_space.n,)
    if isinstance(action_space, MultiDiscrete):
        return action_space.nvec
    raise InputError(f"An action_mask needs Discrete or MultiDiscrete actions, not {type(action_space).__name__} ones.")
