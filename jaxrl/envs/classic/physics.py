"""Arithmetic that the classic-control environments share."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys
from jaxrl.core.compiling import BARRIERS_STOP_FUSION, materialize
from jaxrl.core.trees import Tree

PI_HEAD = 3.140625  # the first bits of π, few enough that its multiples are exact in float32
# Least-squares fits of sin(x) / x and cos(x) as polynomials in x², highest power first.
FITTED_TO = 1.575
SINE = (2.5984587e-06, -1.98058303e-04, 8.33300515e-03, -0.166666565, 1.0)
COSINE = (-2.6065699e-07, 2.47612322e-05, -1.38883905e-03, 4.16666397e-02, -0.499999995, 1.0)


def float32(tree: Tree) -> Tree:
    """Every leaf as float32, whatever the precision of the settings that went into it."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), tree)


def uniforms(key: Array, *bounds: tuple[Any, Any]) -> list[Array]:
    """One uniform number for each (low, high) pair."""
    units = keys.uniform(keys.fast_key(key), (len(bounds),))
    return [float32(low + (high - low) * unit) for (low, high), unit in zip(bounds, units)]


def wrap_angle(angle: Array) -> Array:
    """The same direction, between -π and π."""
    return angle - 2 * math.pi * jnp.round(angle / (2 * math.pi))


def sin_cos(angle: Array) -> tuple[Array, Array]:
    """Both at once, to float32 precision, several times faster on a CPU than XLA's own pair."""
    half_turns = jnp.round(angle * (1 / math.pi))
    rest = jnp.clip(angle - half_turns * PI_HEAD - half_turns * (math.pi - PI_HEAD), -FITTED_TO, FITTED_TO)
    sign = jnp.where(half_turns.astype(jnp.int32) & 1, -1, 1).astype(rest.dtype)
    sin, cos = (functools.reduce(lambda total, term: total * rest**2 + term, series) for series in (SINE, COSINE))
    return materialize((jnp.clip(sign * rest * sin, -1, 1), sign * cos))


def vector(*entries: Array) -> Array:
    """`jnp.stack` for an observation. Fused into a stack, the arithmetic behind the entries runs unvectorised."""
    if BARRIERS_STOP_FUSION:
        return jnp.stack(materialize(entries))
    position, stacked = jnp.arange(len(entries)), entries[0]
    for index, entry in enumerate(entries):
        stacked = jnp.where(position == index, entry, stacked)
    return stacked
