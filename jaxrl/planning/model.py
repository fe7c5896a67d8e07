"""A finite problem laid out for sweeping over all its states, and what its graph alone decides."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import short_axis
from jaxrl.core.trees import until_unchanged
from jaxrl.envs.tabular.finite import Tables


@contextlib.contextmanager
def in_64_bits() -> Iterator[None]:
    """Where a `Model` is made and used. A TPU supports float64 only in part, so there the host's CPU does the work."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(jax.enable_x64(True))
        if jax.default_backend() == "tpu":
            stack.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
        yield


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
        """A forbidden action becomes a copy of a legal one, which changes no value and needs no infinities."""
        if tables.action_mask is not None:
            tables = _with_stand_ins(tables, tables.action_mask)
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
        return sum(terms[1:], terms[0]) if len(terms) <= short_axis.SHORT else terms.sum(0)  # a short sum fuses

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


def stand_ins(action_mask: Array) -> Array:
    """As [state, action]: each legal action itself, and for a forbidden one the first legal action of its state."""
    first = short_axis.argmax(action_mask.astype(jnp.int32))
    return jnp.where(action_mask, jnp.arange(action_mask.shape[-1], dtype=jnp.int32), first[:, None])


def _with_stand_ins(tables: Tables, action_mask: Array) -> Tables:
    actions = stand_ins(action_mask)[..., None]
    probability, next_state, reward, terminated = (jnp.take_along_axis(x, actions, axis=1) for x in tables[:4])
    is_over = ~action_mask.any(-1)[:, None, None]
    return Tables(
        jnp.where(is_over, 1, probability),
        next_state,
        jnp.where(is_over, 0, reward),
        terminated | is_over,
        tables.start,
    )
