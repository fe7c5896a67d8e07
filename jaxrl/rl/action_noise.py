"""Exploration noise that is correlated in time."""

import math

import jax
import jax.numpy as jnp
from jax import Array


def advance(noise: Array, key: Array, correlation: float) -> Array:
    """One step of an Ornstein-Uhlenbeck process that stays standard normal, whatever its correlation."""
    fresh = jax.random.normal(key, noise.shape, jnp.float32)
    return (correlation * noise + jnp.sqrt(1 - correlation**2) * fresh).astype(jnp.float32)


def as_uniform(noise: Array) -> Array:
    """Standard normal noise as uniform noise from -1 to 1, which keeps its correlation in time."""
    return jax.lax.erf(noise / math.sqrt(2))
