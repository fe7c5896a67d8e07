"""What γ = 1 needs: finding the states with no finite value, and a first guess that leads to the right answer.

Without a discount the Bellman equation has many solutions, since a loop that pays nothing keeps any value it is
given. The true one is the least that is no worse than stopping (Puterman, 1994, chapter 7), so it is approached
from below.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core.trees import until_unchanged
from jaxrl.planning.iteration import TOLERANCE, hastiest, repeat, value_iteration
from jaxrl.planning.model import Model

SWEEPS_BETWEEN_PROOFS = 16


class Prepared(NamedTuple):
    model: Model  # with no way left into a state of infinite value
    guess: Array  # [state]
    infinite: Array  # [state]: +inf or -inf, and 0 where the value is finite
    idle: Array  # [action, state]: pays nothing, and neither need anything after it
    settled: Array

    @classmethod
    def discounted(cls, model: Model) -> "Prepared":
        zeros = jnp.zeros_like(model.reward[0])
        return cls(model, zeros, zeros, jnp.zeros(model.reward.shape, bool), jnp.asarray(True))


def prepare(model: Model, limit: Array) -> Prepared:
    gaining, settled = _gaining(model, limit)
    idle = model.sustainable(model.reward == 0)
    safe = _sure_to_stop(model, idle) & ~gaining
    is_finite = safe.any(0)
    model = model._replace(reward=jnp.where(safe, model.reward, -jnp.inf)).ended_at(~is_finite)
    guess = jnp.zeros_like(model.reward[0])
    if len(model.reward) > 1:  # any policy that is sure to stop gives a lower bound
        stopping = model.ended_at(idle.any(0))
        guess, is_bound = value_iteration(stopping.following(hastiest(stopping, safe)), 1.0, guess, limit)
        settled &= is_bound
    return Prepared(model, guess, jnp.where(is_finite, 0, jnp.where(gaining, jnp.inf, -jnp.inf)), idle, settled)


def _sure_to_stop(model: Model, idle: Array) -> Array:
    """The pairs after which some policy is certain to end the episode or to become idle."""

    def prune(pairs: Array) -> Array:
        may_stop = model.may_reach((idle | (pairs & (model.ending > 0))).any(0), pairs)
        return model.sustainable(pairs & may_stop)

    return until_unchanged(prune, jnp.ones_like(idle))


def _gaining(model: Model, limit: Array) -> tuple[Array, Array]:
    """The states that can reach a loop which pays on average and never ends.

    Gather reward with the actions that cannot end the episode. Either the totals settle, or some set of states
    that those actions never leave is gaining all at once, which proves that it gains for ever.
    """
    endless = model.sustainable(model.ending == 0)

    def gains(totals: Array) -> Array:
        finite = jnp.where(jnp.isinf(totals), 0, totals)
        gain = model.backup(finite, 1.0) - finite
        return jnp.where(endless & jnp.isfinite(totals) & (gain > TOLERANCE * finite.max()), gain, 0)

    def gather(totals: Array) -> tuple[Array, Array]:
        # Half steps, or the gain would travel round a loop and never show on all of it at once.
        totals = jax.lax.fori_loop(0, SWEEPS_BETWEEN_PROOFS, lambda _, now: now + gains(now).max(0) / 2, totals)
        is_gaining = gains(totals) > 0
        proven = model.may_reach(model.sustainable(is_gaining).any(0))
        return jnp.where(proven, jnp.inf, totals), ~is_gaining.any()

    totals, settled = repeat(gather, jnp.zeros_like(model.reward[0]), limit // SWEEPS_BETWEEN_PROOFS + 1)
    return jnp.isinf(totals), settled
