"""A finite problem laid out for sweeping over all its states, and what its graph alone decides."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core.short_axis import SHORT
from jaxrl.envs.tabular.finite import Tables


class Model(NamedTuple):
    """Dynamics in 64 bits, with states on the last axis so that a sweep runs along whole vectors.

    A mask of shape [action, state] is called `pairs`.
    """

    onward: Array  # [branch, action, state]: the probability of this branch, or 0 if it ends the episode
    next_state: Array  # [branch, action, state]
    reward: Array  # [action, state], expected
    ending: Array  # [action, state]: the probability that the episode ends

    @classmethod
    def of(cls, tables: Tables) -> "Model":
        probability = tables.probability.T.astype(jnp.float64)
        probability /= probability.sum(0)  # a sum just above 1 would grow without end at γ = 1
        terminated = tables.terminated.T
        return cls(
            jnp.where(terminated, 0, probability),
            tables.next_state.T,
            (probability * tables.reward.T).sum(0),
            jnp.where(terminated, probability, 0).sum(0),
        )

    def following(self, policy: Array) -> "Model":
        """The problem with one action left, which is to follow `policy`: [state] actions or [state, action] odds."""
        if policy.ndim == 1:
            index = policy[None]
            return Model(*(jnp.take_along_axis(x, index if x.ndim == 2 else index[None], axis=-2) for x in self))
        odds = policy.T.astype(jnp.float64)
        odds /= odds.sum(0)
        branches = (x.reshape(-1, 1, len(policy)) for x in (odds * self.onward, self.next_state))
        return Model(*branches, *((odds * x).sum(0, keepdims=True) for x in (self.reward, self.ending)))

    def ended_at(self, states: Array) -> "Model":
        """The problem in which these states are worth nothing more."""
        onward, reward = (jnp.where(states, 0, x) for x in (self.onward, self.reward))
        return Model(onward, self.next_state, reward, jnp.where(states, 1, self.ending))

    def expect(self, values: Array) -> Array:
        """For each pair, the mean of `values` over the next state; 0 where the episode ends."""
        following = values.at[self.next_state].get(mode="promise_in_bounds", wrap_negative_indices=False)
        terms = self.onward * following
        return sum(terms[1:], terms[0]) if len(terms) <= SHORT else terms.sum(0)  # a short sum fuses; see short_axis

    def backup(self, values: Array, gamma: Array | float) -> Array:
        return self.reward + gamma * self.expect(values)

    def may_enter(self, states: Array) -> Array:
        """The pairs that can lead to one of `states`."""
        return self.expect(states) > 0

    def sustainable(self, pairs: Array) -> Array:
        """Those of `pairs` after which, whatever happens, the episode ends or another such pair is on offer."""
        return until_unchanged(lambda kept: kept & ~self.may_enter(~kept.any(0)), pairs)

    def may_reach(self, states: Array, pairs: Array | bool = True) -> Array:
        """The states from which `pairs` can lead to one of `states`, those included."""
        return until_unchanged(lambda found: found | (pairs & self.may_enter(found)).any(0), states)


def until_unchanged(update: Callable[[Array], Array], mask: Array) -> Array:
    """The fixed point of an update that only ever grows a mask, or only ever shrinks it."""

    def step(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        new = update(carry[0])
        return new, (new != carry[0]).any()

    return jax.lax.while_loop(lambda carry: carry[1], step, (mask, jnp.asarray(True)))[0]
