"""Distributions over actions. Each holds a batch, with any leading axes, and gives one number for each of its rows."""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, short_axis
from jaxrl.envs.spaces import Box, Discrete, MultiDiscrete, Space, narrow
from jaxrl.nn.mlp import Head

HALF_LOG_TAU = 0.5 * math.log(math.tau)
FORBIDDEN_LOGIT = -1e9  # its probability is exactly 0, and unlike -inf it leaves entropies and gradients finite
POLICY_GAIN = 0.01  # a small head makes the first policy nearly uniform, or centres it in its bounds


class Categorical(NamedTuple):
    """A choice among discrete actions, from `logits` [..., action]."""

    logits: Array

    def masked(self, mask: Array | None) -> "Categorical":
        """Without the actions that `mask` [..., action] forbids (Huang and Ontañón, 2022); None forbids nothing."""
        return self if mask is None else Categorical(jnp.where(mask, self.logits, FORBIDDEN_LOGIT))

    def _shifted(self) -> Array:
        return self.logits - jax.lax.stop_gradient(short_axis.maximum(self.logits))[..., None]

    def log_probabilities(self) -> Array:
        """Of every action, as [..., action]."""
        shifted = self._shifted()
        return shifted - jnp.log(short_axis.total(jnp.exp(shifted)))[..., None]

    def mode(self) -> Array:
        """The likeliest action of each row, [...]."""
        return short_axis.argmax(self.logits)

    def sample(self, key: Array) -> Array:
        """A random action for each row, [...], all from one `key`."""
        return short_axis.draw(jnp.exp(self._shifted()), keys.uniform(key, self.logits.shape[:-1]))

    def log_prob(self, action: Array) -> Array:
        """The log of the probability of `action` [...], one number for each row."""
        return short_axis.pick(self.log_probabilities(), action)

    def entropy(self) -> Array:
        """In nats, one number for each row."""
        log_probabilities = self.log_probabilities()
        return -short_axis.total(jnp.exp(log_probabilities) * log_probabilities)

    def kl_divergence(self, other: "Categorical") -> Array:
        """KL(self, other)."""
        log_probabilities = self.log_probabilities()
        return short_axis.total(jnp.exp(log_probabilities) * (log_probabilities - other.log_probabilities()))


class MultiCategorical(NamedTuple):
    """Independent choices, one for each entry of a `MultiDiscrete` action [..., entry]."""

    parts: tuple[Categorical, ...]

    def mode(self) -> Array:
        """The likeliest action of each row, [..., entry]."""
        return jnp.stack([part.mode() for part in self.parts], axis=-1)

    def sample(self, key: Array) -> Array:
        """A random action for each row, [..., entry], all from one `key`."""
        return jnp.stack([part.sample(own) for part, own in zip(self.parts, keys.split(key, len(self.parts)))], axis=-1)

    def log_prob(self, action: Array) -> Array:
        """The log of the probability of `action` [..., entry], one number for each row."""
        return _sum(part.log_prob(action[..., entry]) for entry, part in enumerate(self.parts))

    def entropy(self) -> Array:
        """In nats, one number for each row."""
        return _sum(part.entropy() for part in self.parts)

    def kl_divergence(self, other: "MultiCategorical") -> Array:
        """KL(self, other)."""
        return _sum(map(Categorical.kl_divergence, self.parts, other.parts))


class Gaussian(NamedTuple):
    """Independent normal distributions along the last axis; `mean` and `log_std` are [..., dimension]."""

    mean: Array
    log_std: Array

    def mode(self) -> Array:
        """The likeliest action of each row, [..., dimension]."""
        return self.mean

    def at(self, noise: Array | float) -> Array:
        """The draw that standard normal `noise` stands for."""
        return self.mean + jnp.exp(self.log_std) * noise

    def sample(self, key: Array) -> Array:
        """A random action for each row, [..., dimension], all from one `key`."""
        return self.at(jax.random.normal(key, self.mean.shape, self.mean.dtype))

    def squashed(self, noise: Array | float) -> tuple[Array, Array]:
        """The tanh of the draw that `noise` stands for, and the log of its density (Haarnoja et al., 2018)."""
        raw = self.at(noise)
        log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 - tanh²), finite where tanh rounds to 1
        return jnp.tanh(raw), short_axis.total(-0.5 * noise**2 - self.log_std - HALF_LOG_TAU - log_slope)

    def log_prob(self, action: Array) -> Array:
        """The log of the density of `action` [..., dimension], one number for each row."""
        standardized = (action - self.mean) * jnp.exp(-self.log_std)
        return short_axis.total(-0.5 * standardized**2 - self.log_std - HALF_LOG_TAU)

    def entropy(self) -> Array:
        """In nats, one number for each row."""
        return short_axis.total(jnp.broadcast_to(self.log_std + HALF_LOG_TAU + 0.5, self.mean.shape))

    def kl_divergence(self, other: "Gaussian") -> Array:
        """KL(self, other)."""
        log_ratio, shift = self.log_std - other.log_std, (self.mean - other.mean) * jnp.exp(-other.log_std)
        return short_axis.total(0.5 * (jnp.exp(2 * log_ratio) + shift**2 - 1) - log_ratio)


Distribution = Categorical | MultiCategorical | Gaussian


def action_size(action_space: Space) -> int:
    """The numbers that describe a choice: a logit for each discrete option, or a mean for each dimension of a `Box`."""
    if isinstance(action_space, Discrete):
        return action_space.n
    if isinstance(action_space, MultiDiscrete):
        return sum(action_space.nvec)
    return math.prod(narrow(action_space, Box).shape)


def policy_head(action_space: Space, per_number: int = 1) -> Head:
    """The head "policy", [batch, per_number * action_size], which starts out near zero."""
    return Head("policy", per_number * action_size(action_space), POLICY_GAIN)


def make_distribution(
    action_space: Space, output: Array, log_std: Array | None = None, mask: Array | None = None
) -> Distribution:
    """The distribution that a policy head's `output` [..., action_size] stands for.

    A `Box` needs `log_std` [action_size]. Discrete actions may have a `mask`, shaped like `output`.
    """
    if log_std is not None:
        return Gaussian(output, log_std)
    choices = Categorical(output).masked(mask)
    if not isinstance(action_space, MultiDiscrete):
        return choices
    return MultiCategorical(tuple(map(Categorical, jnp.split(choices.logits, np.cumsum(action_space.nvec)[:-1], -1))))


def _sum(terms: Iterable[Array]) -> Array:
    return functools.reduce(jnp.add, terms)
