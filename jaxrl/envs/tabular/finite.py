"""Environments with countable states, whose one definition serves both stepping and exact solving."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, short_axis
from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.core.trees import until_unchanged
from jaxrl.envs.base import Env, Step
from jaxrl.envs.masks import action_mask, check_mask_space, has_action_mask, replace_beside_mask, space_without_mask
from jaxrl.envs.spaces import ACTION_MASK, Box, Dict, Discrete, Space, narrow

MAX_BRANCHES = 100_000_000  # in all the tables; the largest map has 48 million


class Outcome(NamedTuple):
    """Where one branch of an action leads, what it pays, and whether it ends the episode."""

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
    action_mask: Array | None = None  # [state, action]; None where every action is legal

    def dead_ends(self) -> Array:
        """For each state, whether it has no legal action although a legal episode can be under way there."""
        if self.action_mask is None:
            return jnp.zeros(len(self.start), bool)
        goes_on = (self.probability > 0) & ~self.terminated & self.action_mask[..., None]

        def spread(reached: Array) -> Array:
            return reached.at[self.next_state].max(goes_on & reached[:, None, None])

        return until_unchanged(spread, jnp.asarray(self.start > 0)) & ~self.action_mask.any(-1)


class FiniteEnv(Env):
    """An environment whose state is the integer that it shows. An action takes one of a few branches at random.

    A subclass gives its two `Discrete` spaces, `starts`, `branches` and `outcome`. To forbid actions it also gives
    `legal_actions`, and its observation space is a `Dict` of the `Discrete` state and an `action_mask`.
    """

    @property
    def observation_space(self) -> Space:
        raise NotImplementedError

    @property
    def action_space(self) -> Discrete:
        raise NotImplementedError

    def starts(self) -> Array:
        """The states that an episode may start in, all equally likely."""
        raise NotImplementedError

    def start_probabilities(self) -> Array:
        starts = jnp.asarray(self.starts())
        return jnp.zeros(table_shape(self)[0], float).at[starts].add(1 / len(starts))

    def branches(self, state: Array, action: Array) -> Array:
        """The probability of each branch."""
        return jnp.ones(1, jnp.float32)

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        """Where one branch of an action leads."""
        raise NotImplementedError

    def resting(self) -> Array:
        """For each state, whether no episode ever acts from it. Solving gives those states the value 0."""
        return jnp.zeros(table_shape(self)[0], bool)

    def legal_actions(self, state: Array) -> Array | None:
        """For each action, whether it may be taken in `state`; None if this environment forbids none."""
        return None

    def reset(self, key: Array) -> tuple[Array, Any]:
        starts = jnp.asarray(self.starts(), jnp.int32)
        state = starts[keys.index_below(keys.fast_key(key), len(starts)) if len(starts) > 1 else 0]
        return state, observation(self, state)

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Step]:
        action = jnp.asarray(action, jnp.int32)
        branch = short_axis.draw(self.branches(state, action), keys.uniform(keys.fast_key(key)))
        next_state, reward, terminated = self.outcome(state, action, branch)
        next_state = jnp.asarray(next_state, jnp.int32)
        return next_state, Step(observation(self, next_state), reward, terminated)

    def tables(self) -> Tables:
        """Every branch of every action in every state."""

        def spell_out(state: Array, action: Array) -> tuple[Array, Outcome]:
            probability = self.branches(state, action)
            branches = jnp.arange(len(probability), dtype=jnp.int32)
            return probability, jax.vmap(self.outcome, (None, None, 0))(state, action, branches)

        states, actions = (jnp.arange(size, dtype=jnp.int32) for size in table_shape(self))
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
            action_mask(all_observations(self)),
        )


def table_shape(env: Env) -> tuple[int, int]:
    """The numbers of states and of actions, in an environment where both are `Discrete`."""
    return narrow(space_without_mask(env.observation_space), Discrete).n, narrow(env.action_space, Discrete).n


def observation(env: FiniteEnv, state: Array) -> Any:
    """What `env` shows in `state`: its number, with the legal actions if it forbids any."""
    name, space, legal = type(env).__name__, env.observation_space, env.legal_actions(state)
    if legal is None:
        require(not has_action_mask(space), f"{name} has an action_mask in its observations, so give legal_actions.")
        return state
    require(
        has_action_mask(space) and isinstance(space_without_mask(space), Discrete),
        f"{name} has legal_actions, so its observation_space must be a Dict of the Discrete state and an action_mask.",
    )
    check_mask_space(space, env.action_space)
    mask = narrow(narrow(space, Dict).spaces[ACTION_MASK], Box)
    legal = jnp.asarray(legal, mask.dtype)
    require(legal.shape == mask.shape, f"{name}.legal_actions must have the shape {mask.shape}, not {legal.shape}.")
    return replace_beside_mask(space.example(), state) | {ACTION_MASK: legal}


def all_observations(env: Env) -> Any:
    """A batch with the observation of every state of the `FiniteEnv` inside `env`."""
    finite = require_tables(env.unwrapped)
    states = jnp.arange(table_shape(finite)[0], dtype=jnp.int32)
    return jax.vmap(lambda state: observation(finite, state))(states)


def require_no_dead_end(env: Env, dead_ends: Array) -> None:
    """Refuse an environment in which an episode can come to a state with no legal action, and not end."""
    for state in np.flatnonzero(dead_ends):
        raise InputError(
            f"State {state} of {type(env.unwrapped).__name__} has no legal action, but an episode does not end there."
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


def legal_probabilities(probabilities: Array, mask: Array | None) -> Array:
    """Probabilities [..., action], given that the action is legal. With no chance of that, legal ones are alike."""
    if mask is None:
        return probabilities
    kept = jnp.where(mask, probabilities, 0)
    kept = jnp.where(kept.any(-1, keepdims=True), kept, mask | ~mask.any(-1, keepdims=True))
    return kept / kept.sum(-1, keepdims=True)


def require_legal_policy(policy: Any, env: FiniteEnv) -> None:
    """Refuse a policy from `checked_policy` that has only forbidden actions for a state which offers others."""
    if not has_action_mask(env.observation_space):
        return
    is_stuck = has_only_forbidden(policy, all_observations(env)[ACTION_MASK].astype(bool)) & ~env.resting()
    for state in () if isinstance(is_stuck, jax.core.Tracer) else np.flatnonzero(is_stuck):
        raise InputError(f"The policy takes a forbidden action in state {state}.")


def has_only_forbidden(policy: Array, mask: Array) -> Array:
    """For each state, whether it has legal actions, and a policy from `checked_policy` takes none of them."""
    may_take = policy > 0 if policy.ndim == 2 else policy[:, None] == jnp.arange(mask.shape[-1])
    return mask.any(-1) & ~(may_take & mask).any(-1)
