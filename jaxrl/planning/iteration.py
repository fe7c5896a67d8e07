"""Policy evaluation, value iteration and policy iteration (Sutton and Barto, 2018, chapter 4).

Each takes a first guess, and returns the values and whether they settled within `limit` rounds.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import short_axis
from jaxrl.core.trees import Tree
from jaxrl.planning.model import Model

TOLERANCE = 1e-13  # of a sweep's change, as a share of the largest value
DENSE_STATES = 128  # up to this many, a policy's transitions are written out as a matrix
# Policy iteration gives one evaluation this many multiplications, or this many sweeps if that is more.
EVALUATION_WORK, EVALUATION_SWEEPS = 2_000_000, 16
# Endings are discounted at this rate to choose between equals, and resting for ever counts this much.
HASTE, REST = 0.999, 1e-6

Settled = tuple[Array, Array]


def has_settled(before: Array, after: Array) -> Array:
    """Whether values have stopped changing. A far reward's first trace counts, however faint it is."""
    is_moving = (jnp.abs(after - before) > TOLERANCE * jnp.abs(after).max()) | ((before == 0) & (after != 0))
    return ~is_moving.any()


def repeat(improve: Callable[[Tree], tuple[Tree, Array]], values: Tree, limit: Array | int) -> tuple[Tree, Array]:
    """Apply `improve` until it reports that the values have settled."""
    _, values, settled = jax.lax.while_loop(
        lambda carry: (carry[0] < limit) & ~carry[2],
        lambda carry: (carry[0] + 1, *improve(carry[1])),
        (jnp.int32(0), values, jnp.asarray(False)),
    )
    return values, settled


def value_iteration(model: Model, gamma: Array | float, values: Array, limit: Array | int) -> Settled:
    """Back up the best action of every state, again and again. With one action, this evaluates a policy."""

    def sweep(values: Array) -> Settled:
        new = model.backup(values, gamma).max(0)
        return new, has_settled(values, new)

    return repeat(sweep, values, limit)


def policy_evaluation(model: Model, gamma: Array | float, values: Array, limit: Array | int) -> Settled:
    """The values of a problem with one action. A small one needs no guess, and looks twice as far each round.

    A poor policy can take millions of steps to end, which sweeps would follow one at a time.
    """
    if (states := len(values)) > DENSE_STATES:
        return value_iteration(model, gamma, values, limit)

    def double(ahead: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        gathered, onward = ahead
        further = gathered + onward @ gathered
        return (further, onward @ onward), has_settled(gathered, further)

    onward = (gamma * model.onward[:, 0, :, None] * (model.next_state[:, 0, :, None] == jnp.arange(states))).sum(0)
    # It stops at `limit ** 2` steps, near where rounding would take over.
    (values, _), settled = repeat(double, (model.reward[0], onward), 2 * jnp.log2(limit + 1.0))
    return values, settled


def policy_iteration(model: Model, gamma: Array | float, values: Array, limit: Array | int) -> Settled:
    """Evaluate the greedy policy, again and again. A large problem moves on before an evaluation has settled."""
    sweeps = max(EVALUATION_SWEEPS, EVALUATION_WORK // model.onward[:, 0].size)

    def improve(values: Array) -> Settled:
        q = model.backup(values, gamma)
        evaluated, _ = value_iteration(model.following(_best(q)), gamma, q.max(0), sweeps)
        return evaluated, has_settled(values, q.max(0))

    # Counted in sweeps, so that `limit` bounds the time.
    return repeat(improve, values, limit // EVALUATION_SWEEPS + 1)


def hastiest(model: Model, pairs: Array, resting: Array | bool = False) -> Array:
    """The policy within `pairs` that ends the episode soonest, or failing that comes to one of the `resting` pairs.

    It maximises the mean of `HASTE ** length`. That rises from 0 with every sweep, so the policy has a chance
    of ending wherever there is one, without the sweeps having to converge.
    """

    def promise(chance: Array) -> Array:
        return jnp.where(pairs, jnp.maximum(model.ending + HASTE * model.expect(chance), REST * resting), -1)

    def sweep(chance: Array) -> Settled:
        new = jnp.maximum(promise(chance).max(0), 0)
        return new, (new <= 1.0001 * chance).all()

    chance, _ = repeat(sweep, jnp.zeros_like(model.reward[0]), jnp.iinfo(jnp.int32).max)
    return _best(promise(chance))


def _best(q: Array) -> Array:
    # jnp.argmax of 64-bit values cannot be lowered inside a caller's 32-bit jit.
    return short_axis.argmax(q.T)
