"""Targets built from rewards. Time is the first axis throughout.

An episode's end does two separate things: a termination stops the bootstrap, and either kind of end stops a trace.
"""

import chex
import jax
import jax.numpy as jnp
from jax import Array


def td_target(reward: Array, next_value: Array, terminated: Array, gamma: float | Array) -> Array:
    """The reward, plus the discounted value of what follows unless the episode truly ended (Sutton, 1988).

    The arguments broadcast against each other. `next_value` is that of the true next observation, even at a time limit.

    Args:
        reward: Of each step, such as [batch].
        next_value: Of the observation that the step led to.
        terminated: Whether the episode truly ended there.
        gamma: The discount; for n-step returns, that of all the steps together.
    """
    return reward + jnp.where(terminated, 0, gamma * next_value)


def backward_sum(terms: Array, carry_over: Array) -> Array:
    """`sums[t] = terms[t] + carry_over[t] * sums[t + 1]`, with nothing after the last step."""
    chex.assert_equal_shape([terms, carry_over])

    def add(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        now = step[0] + step[1].astype(terms.dtype) * later
        return now, now

    return jax.lax.scan(add, jnp.zeros_like(terms[0]), (terms, carry_over), reverse=True, unroll=4)[1]


def discounted_returns(reward: Array, done: Array, gamma: float) -> Array:
    """The discounted sum of the rewards from each step to the end of its episode; all are [time, ...].

    `done` marks each episode's last step, and `gamma` is the discount. Nothing is added after the rollout's end.

    >>> discounted_returns(jnp.array([-1.0, -1.0, 10.0]), jnp.array([False, False, True]), 0.9).round(4)
    Array([ 6.2,  8. , 10. ], dtype=float32)
    """
    return backward_sum(reward, jnp.where(done, 0, gamma))


def gae(
    reward: Array, value: Array, next_value: Array, terminated: Array, truncated: Array, gamma: float, lam: float
) -> Array:
    """Generalised advantage estimates (Schulman et al., 2016); the arrays and the result are all [time, ...].

    A `lam` of 0 trusts the values after one step, and 1 trusts the sampled rewards.

    Args:
        reward: Of each step.
        value: Of the observation that the step began from.
        next_value: Of the one that it led to, before any reset.
        terminated: Whether the episode truly ended at that step, which stops the bootstrap and the trace.
        truncated: Whether a time limit cut it there, which stops only the trace.
        gamma: The discount.
        lam: The trace's decay, λ.

    Returns:
        The advantages. Add `value` to them for the critic's targets.
    """
    chex.assert_equal_shape([reward, value, next_value, terminated, truncated])
    errors = td_target(reward, next_value, terminated, gamma).astype(value.dtype) - value
    return backward_sum(errors, jnp.where(terminated | truncated, 0, gamma * lam))


def lambda_returns(
    reward: Array, next_value: Array, terminated: Array, truncated: Array, gamma: float, lam: float
) -> Array:
    """λ-returns, which with each next state's best action value are the targets of Q(λ) (Peng and Williams, 1996).

    The arrays and the result are all [time, ...]. A `lam` of 0 gives one-step targets, and 1 gives sampled returns.

    Args:
        reward: Of each step.
        next_value: Of the observation that the step led to, before any reset.
        terminated: Whether the episode truly ended at that step, which stops the bootstrap and the trace.
        truncated: Whether a time limit cut it there, which stops only the trace.
        gamma: The discount.
        lam: The trace's decay, λ.
    """
    chex.assert_equal_shape([reward, next_value, terminated, truncated])
    # Wherever the trace goes on, the next return takes the place of this share of the next value.
    carry_over = jnp.where((terminated | truncated).at[-1].set(True), 0, gamma * lam)
    terms = td_target(reward, next_value, terminated, gamma) - carry_over * next_value
    return backward_sum(terms.astype(next_value.dtype), carry_over)
