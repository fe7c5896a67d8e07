"""The numbers that an iteration reports."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl.envs import faults
from jaxrl.envs.batch import Transition

UNENDED = "unended_"


class Mean(NamedTuple):
    """A mean over a number of items that varies, and may be zero. Curves weigh iterations by `count`."""

    total: Any
    count: Any


class EpisodeMean(Mean):
    """A mean over the episodes that ended. Its curve waits for the slowest copy, so as not to favour short ones."""

    __slots__ = ()


Metrics = Mapping[str, Array | Mean]


def episode_metrics(transitions: Transition) -> dict[str, Mean]:
    """The return and length of the episodes that ended, and the numbers that the environment put in `Step.info`.

    Args:
        transitions: One step of each copy, [env], or a rollout, [time, env].

    Returns:
        Metrics for `iterate` to return whole: `episode_return`, `episode_length` and, for each number in `info`, its
        mean over steps as `info_NAME` and over the last steps of episodes as `final_NAME`. The engine takes in those
        that begin with `unended_`, and they get no curve.
    """
    done, totals = transitions.done, {name: getattr(transitions, name) for name in ("episode_return", "episode_length")}
    info = {name: value.astype(jnp.float32) for name, value in transitions.info.items()}

    def over(is_last: Array, values: Array, otherwise: Array | int = 0) -> EpisodeMean:
        return EpisodeMean(jnp.where(is_last, values, otherwise).sum(dtype=jnp.float32), is_last.sum(dtype=jnp.float32))

    metrics: dict[str, Mean] = {name: over(done, values) for name, values in totals.items()}
    if transitions.fault is not None:  # a sum of its own would cost a table's step one more kernel
        mark = faults.as_infinity(transitions.fault)
        metrics["episode_length"] = over(done, transitions.episode_length + mark, mark)
    if done.ndim == 2:
        metrics |= {UNENDED + name: over(~done.any(axis=0), values[-1]) for name, values in totals.items()}
    metrics |= {f"info_{name}": Mean(values.mean(), 1) for name, values in info.items()}
    return metrics | {f"final_{name}": over(done, values) for name, values in info.items()}


def only_if(condition: Array, metrics: Mapping[str, Array]) -> dict[str, Mean]:
    """Metrics that count only while `condition` holds, such as losses before learning starts.

    `condition` and each of `metrics` are single numbers.
    """
    return {name: Mean(jnp.where(condition, value, 0), condition) for name, value in metrics.items()}


def explained_variance(predicted: Array, actual: Array) -> Mean:
    """1 for a perfect prediction and 0 for a constant one. It does not exist where `actual` never varies.

    `predicted` and `actual` have one shape, such as [time, env]. It is 1 - var(actual - predicted) / var(actual).
    """
    variance = actual.var()
    exists = variance > 1e-12
    return Mean(jnp.where(exists, 1 - (actual - predicted).var() / jnp.where(exists, variance, 1), 0), exists)
