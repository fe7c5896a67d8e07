"""Distributions over actions, for a batch of observations."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, short_axis

HALF_LOG_TAU = 0.5 * math.log(math.tau)


class Categorical(NamedTuple):
    logits: Array  # [..., action]

    def _shifted(self) -> Array:
        return self.logits - jax.lax.stop_gradient(short_axis.maximum(self.logits))[..., None]

    def log_probabilities(self) -> Array:
        shifted = self._shifted()
        return shifted - jnp.log(short_axis.total(jnp.exp(shifted)))[..., None]

    def mode(self) -> Array:
        return short_axis.argmax(self.logits)

    def sample(self, key: Array) -> Array:
        return short_axis.draw(jnp.exp(self._shifted()), keys.uniform(key, self.logits.shape[:-1]))

    def log_prob(self, action: Array) -> Array:
        return short_axis.pick(self.log_probabilities(), action)

    def entropy(self) -> Array:
        log_probabilities = self.log_probabilities()
        return -short_axis.total(jnp.exp(log_probabilities) * log_probabilities)


class Gaussian(NamedTuple):
    """Independent normal distributions along the last axis."""

    mean: Array  # [..., dimension]
    log_std: Array  # broadcasts against the mean

    def mode(self) -> Array:
        return self.mean

    def at(self, noise: Array) -> Array:
        """The draw that standard normal `noise` stands for."""
        return self.mean + jnp.exp(self.log_std) * noise

    def sample(self, key: Array) -> Array:
        return self.at(jax.random.normal(key, self.mean.shape, self.mean.dtype))

    def log_prob(self, action: Array) -> Array:
        standardized = (action - self.mean) * jnp.exp(-self.log_std)
        return short_axis.total(-0.5 * standardized**2 - self.log_std - HALF_LOG_TAU)

    def entropy(self) -> Array:
        return short_axis.total(jnp.broadcast_to(self.log_std + HALF_LOG_TAU + 0.5, self.mean.shape))
