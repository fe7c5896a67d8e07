"""Exploration noise that is correlated in time."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import derivatives


def advance_noise(noise: Array, key: Array, correlation: float) -> Array:
    """One step of an Ornstein-Uhlenbeck process that stays standard normal, whatever its correlation.

    `noise` may have any shape. See Hollenstein, Martius and Piater (2024) for its use with policy gradients.
    """
    fresh = jax.random.normal(key, noise.shape, jnp.float32)
    return (correlation * noise + derivatives.sqrt(1 - correlation**2) * fresh).astype(jnp.float32)


def as_uniform(noise: Array) -> Array:
    """Standard normal noise as uniform noise from -1 to 1, which keeps its correlation in time."""
    return jax.lax.erf(noise / math.sqrt(2))
