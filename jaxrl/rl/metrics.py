"""The figures that an iteration reports."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl.envs.batch import Transition


class Mean(NamedTuple):
    """A mean over a number of items that varies, and may be zero. Curves weigh iterations by `count`."""

    total: Any
    count: Any


Metrics = Mapping[str, Array | Mean]


def episode_metrics(transitions: Transition) -> dict[str, Mean]:
    """The return and length of the episodes that ended in these transitions."""
    done = transitions.done
    episodes = done.sum(dtype=jnp.float32)
    return {
        "episode_return": Mean(jnp.where(done, transitions.episode_return, 0).sum(), episodes),
        "episode_length": Mean(jnp.where(done, transitions.episode_length, 0).sum(dtype=jnp.float32), episodes),
    }


def only_if(condition: Array, figures: Mapping[str, Array]) -> dict[str, Mean]:
    """Figures that count only while `condition` holds, such as losses before learning starts."""
    return {name: Mean(jnp.where(condition, value, 0), condition) for name, value in figures.items()}


def explained_variance(predicted: Array, actual: Array) -> Mean:
    """1 for a perfect prediction and 0 for a constant one. It does not exist where `actual` never varies."""
    variance = actual.var()
    exists = variance > 1e-12
    return Mean(jnp.where(exists, 1 - (actual - predicted).var() / jnp.where(exists, variance, 1), 0), exists)
