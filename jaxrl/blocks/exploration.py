"""Choosing actions from their values while learning."""

import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, short_axis
from jaxrl.core.compiling import materialize


def epsilon_greedy_weights(values: Array, epsilon: Array | float) -> Array:
    """ε-greedy probabilities, times the number of best actions, which spares a draw the division.

    The best actions share equally: were ties to go to the first, a blank table would never explore.
    """
    is_best = (values >= short_axis.maximum(values)[..., None]).astype(jnp.float32)
    return (epsilon / values.shape[-1]) * short_axis.total(is_best)[..., None] + (1 - epsilon) * is_best


def epsilon_greedy(key: Array, values: Array, epsilon: Array | float) -> Array:
    """For each row of `values`, any action with probability `epsilon`, and otherwise one of the best."""
    weights = epsilon_greedy_weights(values, epsilon)
    return materialize(short_axis.draw(weights, keys.uniform(key, values.shape[:-1])))
