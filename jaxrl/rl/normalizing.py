"""Turning observations into network inputs, and scaling rewards, by running statistics."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import derivatives
from jaxrl.core.settings import require
from jaxrl.envs.spaces import Box, Dict, Discrete, MultiDiscrete, Space, narrow

CLIP = 10.0


def standardize(values: Array) -> Array:
    """`values`, of any shape, with mean 0 and deviation 1; all zeros if they are equal, or there is only one."""
    values = values - values.ravel()[0]  # so that equal values cancel exactly
    return (values - values.mean()) / (derivatives.sqrt(values.var()) + 1e-8)


class Moments(NamedTuple):
    """The mean and variance of all the samples so far, and their number."""

    mean: Array
    variance: Array
    samples: Array
    # What rounding has dropped from each of the three. Late changes are so small that float32 would lose them all.
    residuals: tuple[Array, ...] = ()

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "Moments":
        """Before any sample of this shape: a mean of 0 and a variance of 1."""
        zeros, count = jnp.zeros(shape, jnp.float32), jnp.zeros((), jnp.float32)
        return cls(zeros, zeros + 1, count, (zeros, zeros, count))

    def update(self, batch: Array) -> "Moments":
        """Take in samples with any leading axes (Chan, Golub and LeVeque, 1979), in compensated sums (Kahan, 1965)."""
        batch = batch.reshape(-1, *self.mean.shape).astype(jnp.float32)
        variance = jnp.where(self.samples > 0, self.variance, 0)
        share, shift = len(batch) / (self.samples + len(batch)), batch.mean(0) - self.mean - self.residuals[0]
        changes = share * shift, share * ((1 - share) * shift**2 + batch.var(0) - variance), jnp.float32(len(batch))
        before = self.mean, variance, self.samples
        owed = [change + residual for change, residual in zip(changes, self.residuals)]
        after = [total + change for total, change in zip(before, owed)]
        residuals = tuple(change - (new - old) for change, new, old in zip(owed, after, before))
        return Moments(after[0], jnp.maximum(after[1], 0), after[2], residuals)

    def scale(self, values: Array) -> Array:
        """`values` in units of the deviation, clipped so that a first surprise cannot swamp a network."""
        return jnp.clip(values * jax.lax.rsqrt(self.variance + 1e-8), -CLIP, CLIP)


class ObsNormalizer(NamedTuple):
    """Makes a network's inputs from observations: one-hot vectors of the discrete parts, and floats of the rest.

    Those floats are standardised if asked. Otherwise only bytes, as in an image, are scaled: their upper bound
    becomes 1. Observations may have any leading axes.
    """

    space: Space
    moments: Any  # shaped like an observation, with Moments for each standardised part and None elsewhere

    @classmethod
    def create(cls, space: Space, normalize: bool) -> "ObsNormalizer":
        """For observations of `space`. With `normalize`, it keeps running statistics of each `Box` in it."""
        if isinstance(space, Dict):
            return cls(space, {name: cls.create(part, normalize).moments for name, part in space.spaces.items()})
        return cls(space, Moments.empty(space.shape) if normalize and isinstance(space, Box) else None)

    def update(self, obs: Any) -> "ObsNormalizer":
        """Take these observations into the statistics."""
        if isinstance(self.space, Dict):
            return self._replace(moments={name: part.update(obs[name]).moments for name, part in self._parts().items()})
        return self if self.moments is None else self._replace(moments=self.moments.update(obs))

    def encode(self, obs: Any) -> Any:
        """The inputs for these observations. The one-hot vectors of a `MultiDiscrete` one lie end to end."""
        if isinstance(self.space, Dict):
            return {name: part.encode(obs[name]) for name, part in self._parts().items()}
        if isinstance(self.space, Discrete):
            return jax.nn.one_hot(obs, self.space.n, dtype=jnp.float32)
        if isinstance(self.space, MultiDiscrete):
            entries = [jax.nn.one_hot(obs[..., at], n, dtype=jnp.float32) for at, n in enumerate(self.space.nvec)]
            return jnp.concatenate(entries, axis=-1)
        obs = jnp.asarray(obs, jnp.float32)
        if self.moments is not None:
            return self.moments.scale(obs - self.moments.mean)
        if isinstance(self.space, Box) and self.space.dtype == "uint8":
            return obs / jnp.maximum(self.space.high, 1)
        return obs

    def example(self) -> Any:
        """Inputs for a batch of one, to shape a network by."""
        return self.encode(jax.tree.map(lambda leaf: leaf[None], self.space.example()))

    def adopt(self, learned: "ObsNormalizer") -> "ObsNormalizer":
        """What a warm start takes from another run's normaliser."""
        _require_alike("normalize_obs", self.moments, learned.moments)
        return learned

    def _parts(self) -> dict[str, "ObsNormalizer"]:
        return {name: ObsNormalizer(part, self.moments[name]) for name, part in narrow(self.space, Dict).spaces.items()}


class RunningReturns(NamedTuple):
    """Each copy's discounted sum of the rewards so far in its episode."""

    value: Array

    def advance(self, reward: Array, done: Array, gamma: float) -> tuple["RunningReturns", Array]:
        """Take in rewards of shape [time, env], and give the sum after each. Either kind of end clears it."""

        def add(before: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            after = (gamma * before + step[0]).astype(jnp.float32)
            return jnp.where(step[1], 0, after), after

        value, sums = jax.lax.scan(add, self.value, (reward, done))
        return RunningReturns(value), sums


class RewardNormalizer(NamedTuple):
    """Divides rewards by the deviation of the discounted return (Engstrom et al., 2020), or leaves them be."""

    moments: Moments | None = None
    running: RunningReturns | None = None
    first_gamma: Array | None = None  # the discount that the statistics began under

    @classmethod
    def create(cls, num_envs: int, gamma: float, normalize: bool) -> "RewardNormalizer":
        """For `num_envs` copies and the discount `gamma`. Without `normalize`, it holds nothing."""
        running = RunningReturns(jnp.zeros(num_envs, jnp.float32))
        return cls(Moments.empty(), running, jnp.asarray(gamma, jnp.float32)) if normalize else cls()

    def update(self, reward: Array, done: Array, gamma: float) -> "RewardNormalizer":
        """Take in the steps that follow those seen so far; `reward` and `done` are [time, env]."""
        if self.moments is None or self.running is None:
            return self
        running, sums = self.running.advance(reward, done, gamma)
        return self._replace(moments=self.moments.update(sums), running=running)

    def scale(self, reward: Array) -> Array:
        """Rewards of any shape, as an agent learns from them."""
        return reward if self.moments is None else self.moments.scale(reward)

    def adopt(self, learned: "RewardNormalizer") -> "RewardNormalizer":
        """What a warm start takes from another run's normaliser: the statistics, unless they are of another return."""
        _require_alike("normalize_rewards", self.moments, learned.moments)
        if self.moments is None:
            return learned
        is_stale = has_changed(learned.first_gamma, self.first_gamma)
        moments = jax.tree.map(lambda fresh, kept: jnp.where(is_stale, fresh, kept), self.moments, learned.moments)
        return RewardNormalizer(moments)


def has_changed(recorded: Any, now: Any) -> Array:
    """Whether a setting differs from the value that a state recorded. An infinite record stands for an unknown one."""
    return jnp.isfinite(recorded) & (recorded != now)


def _require_alike(setting: str, fresh: Any, learned: Any) -> None:
    was_on = bool(jax.tree.leaves(learned))
    require(
        was_on == bool(jax.tree.leaves(fresh)),
        f"init was learned with {setting}={was_on}, and its networks would mean something else without that.",
    )
