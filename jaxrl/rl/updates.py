"""Repeating an update, and averaging the metrics that it reports."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.settings import Settings, require, static

State = TypeVar("State")


class Means(Settings):
    """The means of some named metrics in one vector, so that taking or storing them all costs one kernel."""

    vector: Array
    names: tuple[str, ...] = static()

    @classmethod
    def of(cls, metrics: Mapping[str, Array]) -> "Means":
        values = list(metrics.values())
        require(not any(isinstance(value, tuple) for value in values), "An update's metrics must be plain arrays.")
        if len({jnp.shape(value) for value in values}) == 1:
            vector = jnp.stack(values, dtype=jnp.float32).reshape(len(values), -1).mean(axis=1)
        else:
            vector = jnp.array([jnp.mean(value) for value in values], jnp.float32)
        return cls(vector=vector, names=tuple(metrics))

    def by_name(self) -> dict[str, Array]:
        """Each metric's mean, over any leading axes that loops have given the vector."""
        return dict(zip(self.names, self.vector.reshape(-1, len(self.names)).mean(axis=0))) if self.names else {}


def scan_updates(
    update: Callable[[State, Array], tuple[State, Mapping[str, Array]]], state: State, key: Array, updates: int
) -> tuple[State, dict[str, Array]]:
    """`state, metrics = update(state, key)` several times, each with a key of its own; and the metrics' means.

    `updates` is the number of times, and must be static. `update` must keep the state's shapes and types.
    """

    def step(state: State, key: Array) -> tuple[State, Means]:
        state, metrics = update(state, key)
        return state, Means.of(metrics)

    state, means = jax.lax.scan(step, state, jax.random.split(key, updates))
    return state, means.by_name()


def scan_delayed_updates(
    update_critics: Callable[[State, Array], tuple[State, Mapping[str, Array], Any]],
    update_actor: Callable[[State, Array, Any], tuple[State, Mapping[str, Array]]],
    state: State,
    key: Array,
    updates: int,
    policy_delay: int,
) -> tuple[State, dict[str, Array]]:
    """As `scan_updates`, for an actor that steps once in `policy_delay` updates (Fujimoto, van Hoof and Meger, 2018).

    `update_critics(state, key)` also returns its batch's observations, and `update_actor(state, key, obs)` gets the
    last of them. It is called wherever the actor might be due, and must itself skip the step if it is not.
    """
    group = math.gcd(updates, policy_delay)  # the actor can only fall due after whole groups of this size

    def step_critics(state: State, key: Array) -> tuple[State, Any]:
        state, metrics, obs = update_critics(state, key)
        return state, (Means.of(metrics), obs)

    def step_both(state: State, key: Array) -> tuple[State, Any]:
        critics_key, actor_key = keys.split(key)
        state, (means, obs) = jax.lax.scan(step_critics, state, jax.random.split(critics_key, group))
        state, metrics = update_actor(state, actor_key, trees.take(obs, -1))
        return state, (means, {name: jnp.mean(value) for name, value in metrics.items()})

    state, (means, of_actor) = jax.lax.scan(step_both, state, jax.random.split(key, updates // group))
    return state, means.by_name() | jax.tree.map(jnp.mean, of_actor)
