"""Distributions of returns over evenly spaced values, the atoms (Bellemare, Dabney and Munos, 2017)."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array


class Atoms(NamedTuple):
    """Probabilities and logits have the atoms on their last axis."""

    values: Array

    @classmethod
    def between(cls, low: Array | float, high: Array | float, count: int) -> "Atoms":
        return cls(jnp.linspace(low, high, count, dtype=jnp.float32))

    def mean(self, logits: Array) -> Array:
        weights = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
        return (weights * self.values).sum(axis=-1) / weights.sum(axis=-1)

    def project(self, returns: Array, probabilities: Array) -> Array:
        """Share the probability of each of `returns` between the two atoms round it; past an end, the end takes it."""
        chex.assert_equal_shape([returns, probabilities])
        low, high, count = self.values[0], self.values[-1], len(self.values)
        position = jnp.clip((returns - low) * ((count - 1) / (high - low)), 0, count - 1)
        shares = jnp.maximum(1 - jnp.abs(position[..., None] - jnp.arange(count, dtype=jnp.float32)), 0)
        return (shares * probabilities[..., None]).sum(axis=-2)


def kl_divergence(target: Array, logits: Array) -> Array:
    """KL(target, softmax(logits)) for each row: the cross-entropy, less the part that no prediction can remove."""
    chex.assert_equal_shape([target, logits])
    return (target * (jnp.log(jnp.maximum(target, 1e-30)) - jax.nn.log_softmax(logits))).sum(axis=-1)
