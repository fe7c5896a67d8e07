"""Losses for each sample: the arrays and the result all have one shape, and the caller takes the mean."""

from collections.abc import Sequence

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
    """An unbiased and never negative estimate of KL(old, new) from actions that the old policy took.

    `log_ratio` is log(new probability / old probability). This is the third estimator of Schulman (2020).
    """
    return jnp.exp(log_ratio) - 1 - log_ratio


def half_squared_error(predicted: Array, target: Array) -> Array:
    """`(predicted - target)² / 2`. Compute `target` outside the function that is differentiated."""
    chex.assert_equal_shape([predicted, target])
    return 0.5 * (predicted - target) ** 2


def twin_td_loss(q_values: Sequence[Array], target: Array) -> tuple[Array, dict[str, Array]]:
    """The mean of two critics' `half_squared_error`, and the metrics `q_loss`, `mean_q` and `td_error`."""
    first, second = q_values
    loss = (half_squared_error(first, target) + half_squared_error(second, target)) / 2
    error = (jnp.abs(first - target) + jnp.abs(second - target)) / 2
    return loss, {"q_loss": loss, "mean_q": (first + second) / 2, "td_error": error}
