"""Losses for each sample; the caller takes the mean."""

import chex
import jax.numpy as jnp
from jax import Array


def policy_gradient(log_prob: Array, advantage: Array) -> Array:
    """The loss whose gradient makes an action likelier in proportion to its advantage (Williams, 1992)."""
    chex.assert_equal_shape([log_prob, advantage])
    return -log_prob * advantage


def clipped_surrogate(log_ratio: Array, advantage: Array, clip_eps: float) -> Array:
    """PPO's pessimistic policy loss (Schulman et al., 2017), given log(new probability / old probability)."""
    chex.assert_equal_shape([log_ratio, advantage])
    ratio = jnp.exp(log_ratio)
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip_eps, 1 + clip_eps) * advantage)


def approximate_kl(log_ratio: Array) -> Array:
    """An unbiased and never negative estimate of KL(old, new) from actions that the old policy took."""
    return jnp.exp(log_ratio) - 1 - log_ratio


def half_squared_error(predicted: Array, target: Array) -> Array:
    chex.assert_equal_shape([predicted, target])
    return 0.5 * (predicted - target) ** 2
