"""Observations that no agent can act on. Compiled code cannot raise, so it reports them as numbers."""

import functools
import operator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrl.core.errors import InputError
from jaxrl.envs import masks
from jaxrl.envs.spaces import Dict, Discrete, MultiDiscrete, Space

OUTSIDE_SPACE, NO_LEGAL_ACTION = 1, 2
CAUSES = {
    OUTSIDE_SPACE: "the environment gave an observation outside its Discrete or MultiDiscrete space",
    NO_LEGAL_ACTION: "the environment gave an action_mask with no legal action, in an episode that had not ended",
}


def step_faults(space: Space, action_space: Space, obs: Any, next_obs: Any) -> Array | None:
    """For each copy that acted on `obs` and saw `next_obs`, 0 or a key of `CAUSES`. None if the spaces allow none."""
    is_outside = [*_outside(space, obs), *_outside(space, next_obs)]
    mask = masks.action_mask(obs)
    if mask is None and not is_outside:
        return None
    stuck = 0 if mask is None else NO_LEGAL_ACTION * ~masks.has_legal_action(action_space, mask)
    is_any_outside = functools.reduce(operator.or_, is_outside, jnp.asarray(False))
    return jnp.where(is_any_outside, OUTSIDE_SPACE, stuck).astype(jnp.int32)


def require_none(faults: ArrayLike) -> None:
    """Raise an `InputError` that names a fault, if there is one."""
    if fault := int(np.max(faults)):
        raise InputError(f"No agent can act here: {CAUSES[fault]}.")


def as_infinity(faults: Array) -> Array:
    """0 or an infinity for each entry, so that a sum of finite numbers can carry a fault at no extra cost."""
    return jnp.where(faults == OUTSIDE_SPACE, jnp.inf, jnp.where(faults == NO_LEGAL_ACTION, -jnp.inf, jnp.float32(0)))


def from_infinity(sums: Array) -> Array:
    """The fault that any of these sums carries. One that carries both is NaN."""
    is_outside = (jnp.isnan(sums) | jnp.isposinf(sums)).any()
    return jnp.where(is_outside, OUTSIDE_SPACE, NO_LEGAL_ACTION * jnp.isneginf(sums).any()).astype(jnp.int32)


def _outside(space: Space, obs: Any) -> list[Array]:
    """For each discrete part of a batch of observations, the copies in which it is out of range."""
    if isinstance(space, Dict):
        return [found for name, part in space.spaces.items() for found in _outside(part, obs[name])]
    if not isinstance(space, Discrete | MultiDiscrete):
        return []
    obs = obs if jnp.issubdtype(obs.dtype, jnp.floating) else obs.astype(jnp.int32)  # a narrow type may not hold n
    if isinstance(space, Discrete):
        return [((obs < 0) | (obs >= space.n)).reshape(len(obs))]
    return [((obs < 0) | (obs >= np.array(space.nvec, np.int32))).any(axis=-1)]
