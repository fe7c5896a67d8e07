"""Choosing actions from their values while learning. Actions are on the last axis throughout.

A value of -inf marks a forbidden action, which gets no probability. Where a function takes `masked=False`, that
promises there is none, and spares the check.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxrl.core import keys, short_axis
from jaxrl.core.compiling import materialize, on_cpu
from jaxrl.rl.action_noise import as_uniform

NOVELTY_DISCOUNT = 0.95
BELOW_ONE = 1 - 2**-23


def mask_values(values: Array, mask: Array | None) -> Array:
    """`values` with -inf for each action that `mask` forbids; both are [..., action], and None forbids nothing.

    A row with no legal action, as an episode's last observation may be, is left whole, so that its best is finite.
    """
    if mask is None:
        return values
    return jnp.where(mask | ~short_axis.maximum(mask)[..., None], values, -jnp.inf)


def draw(key: Array, weights: Array) -> Array:
    """An action for each row of `weights` [..., action], with probability in proportion to its weight."""
    return materialize(short_axis.draw(weights, keys.uniform(key, weights.shape[:-1])))


def draw_at(noise: Array, weights: Array) -> Array:
    """As `draw`, by one standard normal number for each row. Noise that drifts makes a random action last a while.

    `noise` is [...] and `weights` is [..., action].
    """
    return materialize(short_axis.draw(weights, jnp.minimum((as_uniform(noise) + 1) / 2, BELOW_ONE)))


def mean_value(weights: Array, values: Array, masked: bool = True) -> Array:
    """For each row, the mean value of the actions that `draw` takes with these weights; both are [..., action].

    `masked=False` promises that no value is -inf, the mark of a forbidden action, and spares the check.
    """
    values = jnp.where(weights > 0, values, 0) if masked else values
    return short_axis.total(weights * values) / short_axis.total(weights)


def epsilon_greedy_weights(values: Array, epsilon: Array | float, masked: bool = True) -> Array:
    """ε-greedy probabilities for `values` [..., action], times the number of best actions, which spares a division.

    The best actions share equally: were ties to go to the first, a blank table would never explore.

    `epsilon` is the probability of a random legal action.
    `masked=False` promises that no value is -inf, the mark of a forbidden action, and spares the check.
    """
    is_best = values >= short_axis.maximum(values)[..., None]
    if not on_cpu():  # a GPU may compute the values twice, rounding them otherwise, so that none equals their maximum
        is_best |= short_axis.is_argmax(values)
    best = is_best.astype(jnp.float32)
    if masked:
        legal = ((values > -jnp.inf) | is_best).astype(jnp.float32)
        each = epsilon * legal / short_axis.total(legal)[..., None]
    else:
        each = epsilon / values.shape[-1]  # type: ignore[assignment]
    return each * short_axis.total(best)[..., None] + (1 - epsilon) * best


def epsilon_greedy(key: Array, values: Array, epsilon: Array | float, masked: bool = True) -> Array:
    """For each row of `values` [..., action], any legal action with probability `epsilon`, or else one of the best.

    `masked=False` promises that no value is -inf, the mark of a forbidden action, and spares the check.
    """
    return draw(key, epsilon_greedy_weights(values, epsilon, masked))


def softmax_weights(values: Array, temperature: Array | float) -> Array:
    """Weights in proportion to `exp(value / temperature)`, for `values` [..., action]."""
    gap = values - short_axis.maximum(values)[..., None]
    if not on_cpu():  # as above: a tiny temperature would blow the rounding up
        gap = jnp.where(short_axis.is_argmax(values), 0, jnp.minimum(gap, 0))
    return jnp.exp(gap / temperature)


def upper_bounds(values: Array, visits: Array, bonus: Array | float, masked: bool = True) -> Array:
    """Each value plus `bonus * sqrt(ln(state's visits) / action's visits)`; untried actions come first.

    This is UCB1 (Auer, Cesa-Bianchi and Fischer, 2002). `values` and `visits` are [..., action].

    `masked=False` promises that no value is -inf, the mark of a forbidden action, and spares the check.
    """
    doubt = jnp.log(jnp.maximum(short_axis.total(visits), 1))[..., None] / jnp.maximum(visits, 1)
    is_untried = (visits == 0) & (values > -jnp.inf) if masked else visits == 0
    return jnp.where(is_untried, jnp.inf, values + bonus * jnp.sqrt(doubt))


def novelty_target(visits: Array, next_novelty: Array) -> Array:
    """An action's novelty: the discounted mean of `1 / sqrt(1 + visits)` over it and the most novel path after it.

    It starts at 1 and is kept apart from the values, which so stay those of the real rewards. Unlike an upper
    bound, it draws the agent across familiar states toward unfamiliar ones.

    `visits` counts each action taken, and `next_novelty` is the highest in the state that it led to; both are [batch].
    """
    return (1 - NOVELTY_DISCOUNT) * lax.rsqrt(1 + visits) + NOVELTY_DISCOUNT * next_novelty
