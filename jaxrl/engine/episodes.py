"""Curves of episodes that favour neither those that end early nor the runs that have them.

The training loop only sums the episodes that end. What is still under way is read from the agent's `EnvBatch` when
those sums are moved to the log, so it costs a step nothing.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import trees
from jaxrl.envs import faults
from jaxrl.envs.base import EnvState
from jaxrl.envs.batch import EnvBatch
from jaxrl.rl.metrics import UNENDED, EpisodeMean, Mean

RETURN, LENGTH = "episode_return", "episode_length"


class Underway(NamedTuple):
    """The episodes under way at each log point. All zeros means that nothing is known of them."""

    sums: Array  # [point, 3]: number, return and length; of each copy's first episode until the curve begins
    reach: Array | None  # [point]: how many points back the oldest began, or past the first; None for one copy

    @classmethod
    def blank(cls, state: Any, metrics: dict[str, Mean], log_points: int) -> "Underway | None":
        """None for an agent that carries no episodes from one iteration to the next, or reports none."""
        copies = sum(envs.episode_return.size for envs in _parts(state, EnvBatch))
        if not copies or not all(isinstance(metrics.get(name), EpisodeMean) for name in (RETURN, LENGTH)):
            return None
        return cls(jnp.zeros((log_points, 3), jnp.float32), jnp.zeros(log_points, jnp.int32) if copies > 1 else None)

    def record(self, state: Any, steps_per_iteration: int, iteration: Array, edges: Array, point: Array) -> "Underway":
        """With `point` describing `state`, which has had `iteration` iterations."""
        latest, first_ended = map(jnp.concatenate, zip(*map(_episodes_of, _parts(state, EnvBatch))))
        if self.reach is None:
            return Underway(self.sums.at[point].set(latest[0]), None)
        length = jnp.concatenate([envs.state.time.ravel() for envs in _parts(state, EnvBatch)])
        last_ending = iteration - 1 - length // max(1, steps_per_iteration // len(length))
        is_first = last_ending < 0
        began = jnp.where(is_first.any(), -1, jnp.sum(edges <= last_ending.min(), dtype=jnp.int32))
        is_opening = is_first.any() | _has_waited(self.reach)[point]
        sums = jnp.where((is_opening & ~is_first)[:, None], first_ended, latest).sum(axis=0)
        return Underway(self.sums.at[point].set(sums), self.reach.at[point].set(point - began))


def _episodes_of(envs: EnvBatch) -> tuple[Array, Array]:
    """[copy, 3]: 1, the return and the length of the episode under way; and of the first, or zeros if it is unknown."""
    so_far, length = envs.episode_return.ravel(), envs.state.time.ravel().astype(jnp.float32)
    first = (
        jnp.zeros((len(length), 2), jnp.float32) if envs.first_episode is None else envs.first_episode.reshape(-1, 2)
    )
    return jnp.stack([jnp.ones_like(so_far), so_far, length], axis=1), jnp.column_stack([first[:, 1] > 0, first])


def _has_waited(reach: Array) -> Array:
    """For each point, whether some copy was still in its first episode at the point before."""
    return jnp.append(False, (reach > jnp.arange(len(reach)))[:-1])


def count_abandoned(state: Any, metrics: dict[str, Mean]) -> dict[str, Mean]:
    """The metrics of one iteration. If `state` keeps no episodes, a copy that ended none counts with what it had."""
    kept = {name: mean for name, mean in metrics.items() if not name.startswith(UNENDED)}
    if not _parts(state, EnvState):
        for name in (RETURN, LENGTH):
            if name in kept and (unended := metrics.get(UNENDED + name)):
                kept[name] = EpisodeMean(kept[name].total + unended.total, kept[name].count + unended.count)
    return kept


def fault_in(sums: dict[str, Mean]) -> Array:
    """0, or the key of `faults.CAUSES` that `episode_metrics` has marked these sums with."""
    lengths = sums.get(LENGTH)
    return faults.from_infinity(lengths.total) if isinstance(lengths, EpisodeMean) else jnp.int32(0)


def curves(log: dict[str, Mean], underway: Underway | None) -> dict[str, Array]:
    """Each metric's mean at each log point; NaN where nothing was counted."""
    return {
        name: _episode_curve(name, log, underway) if isinstance(sums, EpisodeMean) else _mean(sums, sums.count > 0)
        for name, sums in log.items()
    }


def unfinished_returns(log: dict[str, Mean], underway: Underway | None) -> Array:
    """At each gap in the curve of returns, the mean return so far, where the value before it is out of date.

    That is so before the first value, and once the episodes under way have outlasted those behind the last one.
    """
    if underway is None:
        return jnp.zeros(0, jnp.float32)
    count, so_far, length = underway.sums.T
    lengths = _episode_curve(LENGTH, log, underway)
    latest = jax.lax.cummax(jnp.where(jnp.isnan(lengths), -1, jnp.arange(len(count), dtype=jnp.int32)))
    is_due = jnp.isnan(lengths) & (count > 0) & ((latest < 0) | (length > count * lengths[latest]))
    return _mean(Mean(so_far, count), is_due)


def _episode_curve(name: str, log: dict[str, Mean], underway: Underway | None) -> Array:
    """The mean of the episodes that ended since the point before, or since as far back as takes in every copy."""
    sums, exists = log[name], log[name].count > 0
    if LENGTH in log:
        exists &= jnp.isfinite(log[LENGTH].total)
    if underway is None or (reach := underway.reach) is None:
        return _mean(sums, exists)
    began = jnp.arange(len(reach), dtype=jnp.int32) - reach

    def widened(each: Array) -> Array:
        running = jnp.cumsum(each)
        return jnp.where(reach > 0, running - running[began] + each[began], each)

    sums = Mean(*map(widened, sums))
    if name in (RETURN, LENGTH):  # while the curve waited, the quick copies went on to more episodes than the slow
        count, total = underway.sums[:, 0], underway.sums[:, 1 if name == RETURN else 2]
        sums = trees.select(_has_waited(reach) & (count > 0), Mean(total, count), sums)
    return _mean(sums, exists & (began >= 0))


def _mean(sums: Mean, exists: Array) -> Array:
    # Dividing by NaN instead would spread it through a gradient.
    return jnp.where(exists, sums.total / jnp.where(exists, sums.count, 1), jnp.nan)


def _parts(state: Any, kind: type) -> list[Any]:
    parts = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, kind))
    return [part for part in parts if isinstance(part, kind)]
