"""Turning observations into network inputs, and scaling rewards, by running statistics."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.envs.spaces import Box, Dict, Discrete, Space

CLIP = 10.0


def standardize(values: Array) -> Array:
    """`values` with mean 0 and deviation 1; all zeros if they are equal, or there is only one."""
    values = values - values.ravel()[0]  # so that equal values cancel exactly
    return (values - values.mean()) / (values.std() + 1e-8)


class Moments(NamedTuple):
    """The mean and variance of everything seen so far."""

    mean: Array
    variance: Array
    samples: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...] = ()) -> "Moments":
        return cls(jnp.zeros(shape, jnp.float32), jnp.ones(shape, jnp.float32), jnp.zeros((), jnp.float32))

    def update(self, batch: Array) -> "Moments":
        """Take in samples with any leading axes (Chan, Golub and LeVeque, 1979)."""
        batch = batch.reshape(-1, *self.mean.shape).astype(jnp.float32)
        samples = self.samples + len(batch)
        share, shift = len(batch) / samples, batch.mean(0) - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * batch.var(0)
        return Moments(self.mean + share * shift, variance, samples)

    def scale(self, values: Array) -> Array:
        """`values` in units of the deviation, clipped so that a first surprise cannot swamp a network."""
        return jnp.clip(values * jax.lax.rsqrt(self.variance + 1e-8), -CLIP, CLIP)


class Observer(NamedTuple):
    """Makes network inputs: a one-hot vector of a discrete observation, and floats of the rest.

    Those are normalised if asked. Otherwise only bytes, as in an image, are scaled: their upper bound becomes 1.
    """

    space: Space
    moments: Any  # shaped like an observation, with Moments for each normalised part and None elsewhere

    @classmethod
    def create(cls, space: Space, normalize: bool) -> "Observer":
        if isinstance(space, Dict):
            return cls(space, {name: cls.create(part, normalize).moments for name, part in space.spaces.items()})
        return cls(space, Moments.empty(space.shape) if normalize and isinstance(space, Box) else None)

    def _parts(self) -> dict[str, "Observer"]:
        assert isinstance(self.space, Dict)
        return {name: Observer(part, self.moments[name]) for name, part in self.space.spaces.items()}

    def update(self, obs: Any) -> "Observer":
        if isinstance(self.space, Dict):
            return self._replace(moments={name: part.update(obs[name]).moments for name, part in self._parts().items()})
        return self if self.moments is None else self._replace(moments=self.moments.update(obs))

    def encode(self, obs: Any) -> Any:
        if isinstance(self.space, Dict):
            return {name: part.encode(obs[name]) for name, part in self._parts().items()}
        if isinstance(self.space, Discrete):
            return jax.nn.one_hot(obs, self.space.n, dtype=jnp.float32)
        obs = jnp.asarray(obs, jnp.float32)
        if self.moments is not None:
            return self.moments.scale(obs - self.moments.mean)
        if isinstance(self.space, Box) and self.space.dtype == "uint8":
            return obs / jnp.maximum(self.space.high, 1)
        return obs

    def example(self) -> Any:
        """Inputs for a batch of one, to shape a network by."""
        return self.encode(jax.tree.map(lambda leaf: leaf[None], self.space.example()))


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


class RewardScaler(NamedTuple):
    """Divides rewards by the deviation of the discounted return (Engstrom et al., 2020), or leaves them be."""

    moments: Moments | None
    running: RunningReturns | None

    @classmethod
    def create(cls, num_envs: int, normalize: bool) -> "RewardScaler":
        return cls(Moments.empty(), RunningReturns(jnp.zeros(num_envs, jnp.float32))) if normalize else cls(None, None)

    def update(self, reward: Array, done: Array, gamma: float) -> "RewardScaler":
        if self.moments is None or self.running is None:
            return self
        running, sums = self.running.advance(reward, done, gamma)
        return RewardScaler(self.moments.update(sums), running)

    def scale(self, reward: Array) -> Array:
        return reward if self.moments is None else self.moments.scale(reward)
