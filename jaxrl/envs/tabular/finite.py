"""Environments with countable states, whose one definition serves both stepping and exact solving."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, short_axis
from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.envs.base import Env, Step
from jaxrl.envs.spaces import Discrete

MAX_BRANCHES = 100_000_000  # in all the tables; the largest map has 48 million


class Outcome(NamedTuple):
    next_state: Array
    reward: Array
    terminated: Array


class Tables(NamedTuple):
    """A finite environment's dynamics, sparse: the first four arrays are each [state, action, branch]."""

    probability: Array
    next_state: Array
    reward: Array
    terminated: Array
    start: Array  # [state]: the probability of starting there


class FiniteEnv(Env):
    """An environment whose state is the integer that it shows. An action takes one of a few branches at random.

    A subclass gives its two `Discrete` spaces, `starts`, `branches` and `outcome`.
    """

    @property
    def observation_space(self) -> Discrete:
        raise NotImplementedError

    @property
    def action_space(self) -> Discrete:
        raise NotImplementedError

    def starts(self) -> Array:
        """The states that an episode may start in, all equally likely."""
        raise NotImplementedError

    def start_probabilities(self) -> Array:
        starts = jnp.asarray(self.starts())
        return jnp.zeros(self.observation_space.n, float).at[starts].add(1 / len(starts))

    def branches(self, state: Array, action: Array) -> Array:
        """The probability of each branch."""
        return jnp.ones(1, jnp.float32)

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        """Where one branch of an action leads."""
        raise NotImplementedError

    def resting(self) -> Array:
        """For each state, whether no episode ever acts from it. Solving gives those states the value 0."""
        return jnp.zeros(self.observation_space.n, bool)

    def reset(self, key: Array) -> tuple[Array, Array]:
        starts = jnp.asarray(self.starts(), jnp.int32)
        state = starts[keys.index_below(keys.fast_key(key), len(starts)) if len(starts) > 1 else 0]
        return state, state

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Step]:
        action = jnp.asarray(action, jnp.int32)
        branch = short_axis.draw(self.branches(state, action), keys.uniform(keys.fast_key(key)))
        next_state, reward, terminated = self.outcome(state, action, branch)
        next_state = jnp.asarray(next_state, jnp.int32)
        return next_state, Step(next_state, reward, terminated)

    def tables(self) -> Tables:
        """Every branch of every action in every state."""

        def spell_out(state: Array, action: Array) -> tuple[Array, Outcome]:
            probability = self.branches(state, action)
            branches = jnp.arange(len(probability), dtype=jnp.int32)
            return probability, jax.vmap(self.outcome, (None, None, 0))(state, action, branches)

        states, actions = (
            jnp.arange(space.n, dtype=jnp.int32) for space in (self.observation_space, self.action_space)
        )
        size = len(states) * len(actions) * len(jax.eval_shape(self.branches, states[0], actions[0]))
        require(size <= MAX_BRANCHES, f"These tables would hold {size:,} branches, and the limit is {MAX_BRANCHES:,}.")
        probability, outcome = jax.vmap(jax.vmap(spell_out, (None, 0)), (0, None))(states, actions)
        resting = self.resting()[:, None, None]
        return Tables(
            probability.astype(float),
            outcome.next_state.astype(jnp.int32),
            jnp.where(resting, 0, outcome.reward).astype(float),
            resting | jnp.asarray(outcome.terminated, bool),
            self.start_probabilities(),
        )


def require_tables(env: Env) -> Any:
    """`env`, if it can be solved exactly: a `FiniteEnv`, or a wrapper that has `tables` of its own."""
    if not (hasattr(env, "tables") and isinstance(env.unwrapped, FiniteEnv)):
        raise InputError(
            f"Exact answers need a finite environment, such as a GridWorld or an MDP, not {type(env).__name__}."
        )
    return env


def as_array(name: str, value: Any) -> Any:
    """A user's numbers as an array, which stays on the host unless it is traced, so that it can be checked."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        return jnp.asarray(value)
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"The rows of {name} differ in length.") from None
    require(array.dtype.kind in "biuf", f"{name} must be an array of numbers, not {type(value).__name__}.")
    require(np.isfinite(array), f"{name} must hold no NaN or infinity.")
    return array


def require_probabilities(name: str, array: Any) -> None:
    is_valid = (array >= 0).all() & (abs(array.sum(-1) - 1) <= 1e-4).all()
    require(is_valid, f"The probabilities in {name} must be at least 0 and sum to 1 along the last axis.")


def checked_policy(policy: Any, states: int, actions: int) -> Any:
    """A policy written out, as an action for each state or as [state, action] probabilities. None acts at random."""
    table = np.full((states, actions), 1 / actions) if policy is None else as_array("the policy", policy)
    shapes = (states,), (states, actions)
    require(table.shape in shapes, f"The policy must have the shape {shapes[0]} or {shapes[1]}, not {table.shape}.")
    if table.ndim == 2:
        require_probabilities("the policy", table)
    else:
        is_action = table.dtype.kind in "iu" and (table >= 0) & (table < actions)
        require(is_action, f"The policy's actions must be integers from 0 to {actions - 1}.")
    return table
