"""Distributions of returns over evenly spaced values, the atoms (Bellemare, Dabney and Munos, 2017)."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

FALLOFF = 20.0  # the logit lost for each spacing past the last atom, where a distribution has no mass


class Atoms(NamedTuple):
    """The returns [atom] that a distribution spreads over. Probabilities and logits are [..., atom]."""

    values: Array

    @classmethod
    def between(cls, low: Array | float, high: Array | float, count: int) -> "Atoms":
        """`count` evenly spaced atoms, the first at `low` and the last at `high`."""
        return cls(jnp.linspace(low, high, count, dtype=jnp.float32))

    def mean(self, logits: Array) -> Array:
        """The expected return of each row of logits."""
        weights = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
        return (weights * self.values).sum(axis=-1) / weights.sum(axis=-1)

    def project(self, returns: Array, probabilities: Array) -> Array:
        """Share the probability of each of `returns` between the two atoms round it; past an end, the end takes it."""
        chex.assert_equal_shape([returns, probabilities])
        return (self._shares(returns) * probabilities[..., None]).sum(axis=-2)

    def move_head(self, head: dict[str, Array], to: "Atoms") -> dict[str, Array]:
        """A layer that gives rows of logits on these atoms, as one that gives the same distributions on others.

        The logits are interpolated. Nothing changes if the atoms are the same, or if these span no range.
        """
        shares, position = self._shares(to.values), self._position(to.values)
        beyond = jnp.maximum(jnp.maximum(-position, position - (len(self.values) - 1)) - 0.5, 0)

        def interpolated(weights: Array, offset: Array | float = 0.0) -> Array:
            rows = weights.reshape(-1, len(self.values))
            return (jnp.dot(rows, shares.T, precision="highest") + offset).reshape(weights.shape)

        moved = {"kernel": interpolated(head["kernel"]), "bias": interpolated(head["bias"], -FALLOFF * beyond)}
        differ = jnp.isfinite(position + self.values).all() & (self.values != to.values).any()
        return jax.tree.map(lambda new, old: jnp.where(differ, new, old), moved, head)

    def _position(self, returns: Array) -> Array:
        low, high = self.values[0], self.values[-1]
        return (returns - low) * ((len(self.values) - 1) / (high - low))

    def _shares(self, returns: Array) -> Array:
        count = len(self.values)
        position = jnp.clip(self._position(returns), 0, count - 1)
        return jnp.maximum(1 - jnp.abs(position[..., None] - jnp.arange(count, dtype=jnp.float32)), 0)


def categorical_loss(target: Array, logits: Array) -> Array:
    """KL(target, softmax(logits)) for each row: the cross-entropy, less the part that no prediction can remove.

    `target` holds probabilities. It and `logits` are [..., atom] (Bellemare, Dabney and Munos, 2017).
    """
    chex.assert_equal_shape([target, logits])
    return (target * (jnp.log(jnp.maximum(target, 1e-30)) - jax.nn.log_softmax(logits))).sum(axis=-1)


class ReturnRange(NamedTuple):
    """The lowest and highest return: each as given, or if None the furthest that the rewards and `gamma` allow."""

    value_min: Array | float | None
    value_max: Array | float | None
    gamma: Array | float

    def bounds(self, largest_reward: Array | float = 1.0) -> tuple[Array | float, Array | float]:
        """The lowest and highest return, where no reward is larger in size than `largest_reward`."""
        return (
            -largest_reward / (1 - self.gamma) if self.value_min is None else self.value_min,
            largest_reward / (1 - self.gamma) if self.value_max is None else self.value_max,
        )

    def record(self) -> "ReturnRange":
        """As arrays, for a state to keep."""
        return jax.tree.map(lambda number: jnp.asarray(number, jnp.float32), self)

    def adopt(self, learned: "ReturnRange") -> None:
        """A warm start keeps its own record."""
