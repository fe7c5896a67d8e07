"""Choosing actions from their values while learning."""

import jax.numpy as jnp
from jax import Array, lax

from jaxrl.core import keys, short_axis
from jaxrl.core.compiling import materialize

NOVELTY_DISCOUNT = 0.95


def draw(key: Array, weights: Array) -> Array:
    """An action for each row, with probability in proportion to its weight."""
    return materialize(short_axis.draw(weights, keys.uniform(key, weights.shape[:-1])))


def mean_value(weights: Array, values: Array) -> Array:
    """For each row, the mean value of the actions that `draw` takes with these weights."""
    return short_axis.total(weights * values) / short_axis.total(weights)


def epsilon_greedy_weights(values: Array, epsilon: Array | float) -> Array:
    """ε-greedy probabilities, times the number of best actions, which spares a draw the division.

    The best actions share equally: were ties to go to the first, a blank table would never explore.
    """
    is_best = (values >= short_axis.maximum(values)[..., None]).astype(jnp.float32)
    return (epsilon / values.shape[-1]) * short_axis.total(is_best)[..., None] + (1 - epsilon) * is_best


def epsilon_greedy(key: Array, values: Array, epsilon: Array | float) -> Array:
    """For each row of `values`, any action with probability `epsilon`, and otherwise one of the best."""
    return draw(key, epsilon_greedy_weights(values, epsilon))


def softmax_weights(values: Array, temperature: Array | float) -> Array:
    """Weights in proportion to `exp(value / temperature)`."""
    return jnp.exp((values - short_axis.maximum(values)[..., None]) / temperature)


def upper_bounds(values: Array, visits: Array, bonus: Array | float) -> Array:
    """Each value plus `bonus * sqrt(ln(state's visits) / action's visits)`; untried actions come first (UCB1)."""
    doubt = jnp.log(jnp.maximum(short_axis.total(visits), 1))[..., None] / jnp.maximum(visits, 1)
    return jnp.where(visits == 0, jnp.inf, values + bonus * jnp.sqrt(doubt))


def novelty_target(visits: Array, next_novelty: Array) -> Array:
    """An action's novelty: the discounted mean of `1 / sqrt(1 + visits)` over it and the most novel path after it.

    It starts at 1 and is kept apart from the values, which so stay those of the real rewards. Unlike an upper
    bound, it draws the agent across familiar states toward unfamiliar ones.
    """
    return (1 - NOVELTY_DISCOUNT) * lax.rsqrt(1 + visits) + NOVELTY_DISCOUNT * next_novelty
