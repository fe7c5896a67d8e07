"""Keeping a fast or fragile computation differentiable, at no cost while no derivative is asked for."""

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_jvp
def sqrt(value: Array) -> Array:
    """The square root, with a derivative of 0 at 0, where an infinite one would turn every gradient into NaN."""
    return jnp.sqrt(value)


@sqrt.defjvp
def _sqrt_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    is_positive = primals[0] > 0
    slope = jnp.where(is_positive, 0.5 * jax.lax.rsqrt(jnp.where(is_positive, primals[0], 1)), 0)
    return sqrt(primals[0]), tangents[0] * slope


@jax.custom_jvp
def with_derivative_of(value: Array, plain: Array) -> Array:
    """`value`, with the derivative of `plain`, which is the same quantity by a slower route.

    Unless a derivative is taken, nothing reads `plain`, and the compiler drops it.
    """
    return value


@with_derivative_of.defjvp
def _plain_derivative(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return with_derivative_of(*primals), tangents[1]
