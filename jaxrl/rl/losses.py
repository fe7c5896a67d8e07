"""Losses for each sample: the arrays and the result all have one shape, and `average_loss` takes the mean."""

from collections.abc import Mapping, Sequence

import chex
import jax.numpy as jnp
from jax import Array

from jaxrl.core.settings import require


def average_loss(
    losses: tuple[Array, dict[str, Array]], weight: Array | float | None = None
) -> tuple[Array, dict[str, Array]]:
    """What an agent's loss method returned, as one number to differentiate and its metrics.

    Args:
        losses: The pair of each sample's loss, [batch], and the metrics by name.
        weight: Of each sample in the mean, [batch] or one number; None weighs them equally.
    """
    is_pair = isinstance(losses, tuple) and len(losses) == 2 and isinstance(losses[1], Mapping)
    require(is_pair, "A loss must return a pair: the loss of each sample, and a dictionary of metrics.")
    loss, metrics = losses
    require(
        jnp.ndim(loss) == 1 or (jnp.ndim(loss) == 0 and jnp.ndim(0 if weight is None else weight) == 0),
        f"A loss must give one number for each sample, not the shape {jnp.shape(loss)}.",
    )
    return (loss if weight is None else weight * loss).mean(), metrics


def policy_gradient(log_prob: Array, advantage: Array) -> Array:
    """The loss whose gradient makes an action likelier in proportion to its advantage (Williams, 1992).

    `log_prob` is that of each action taken. It, `advantage` and the result have one shape, such as [batch].
    """
    chex.assert_equal_shape([log_prob, advantage])
    return -log_prob * advantage


def clipped_surrogate(log_ratio: Array, advantage: Array, clip_eps: float) -> Array:
    """PPO's pessimistic policy loss (Schulman et al., 2017), for each sample.

    Args:
        log_ratio: log(new probability / old probability) of each action taken, [batch].
        advantage: Of each action, [batch].
        clip_eps: How far the ratio may move from 1 before moving it further gains nothing.
    """
    chex.assert_equal_shape([log_ratio, advantage])
    ratio = jnp.exp(log_ratio)
    return -jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip_eps, 1 + clip_eps) * advantage)


def approximate_kl(log_ratio: Array) -> Array:
    """An unbiased and never negative estimate of KL(old, new) from actions that the old policy took.

    `log_ratio` is log(new probability / old probability). This is the third estimator of Schulman (2020).
    """
    return jnp.exp(log_ratio) - 1 - log_ratio


def half_squared_error(predicted: Array, target: Array) -> Array:
    """`(predicted - target)² / 2`. Compute `target` outside the function that is differentiated.

    Both have the same shape, such as [batch], and so has the result. Nothing is broadcast or averaged.
    """
    chex.assert_equal_shape([predicted, target])
    return 0.5 * (predicted - target) ** 2


def twin_td_loss(q_values: Sequence[Array], target: Array) -> tuple[Array, dict[str, Array]]:
    """The mean of two critics' `half_squared_error`, and the metrics `q_loss`, `mean_q` and `td_error`.

    `q_values` is a pair of arrays [batch], and both learn `target` [batch] (Fujimoto, van Hoof and Meger, 2018).
    """
    first, second = q_values
    loss = (half_squared_error(first, target) + half_squared_error(second, target)) / 2
    error = (jnp.abs(first - target) + jnp.abs(second - target)) / 2
    return loss, {"q_loss": loss, "mean_q": (first + second) / 2, "td_error": error}
