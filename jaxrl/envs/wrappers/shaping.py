"""Potential-based reward shaping (Ng, Harada and Russell, 1999)."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.settings import FRACTION, require, setting
from jaxrl.envs.base import EnvState, Step
from jaxrl.envs.masks import space_without_mask, without_mask
from jaxrl.envs.spaces import Discrete, narrow
from jaxrl.envs.tabular.finite import Tables, all_observations, as_array, require_tables
from jaxrl.envs.wrappers.base import Wrapper


class ShapedState(NamedTuple):
    wrapped: EnvState
    potential: Array  # of the last observation


class Shaped(Wrapper):
    """Adds `gamma * potential(next_obs) - potential(obs)` to each reward, which leaves the best policy as it was.

    The potential after a termination counts as 0; after a truncation it does not. Scores and the curve of
    returns leave the shaping out.
    """

    positional = ("env", "potential")
    potential: Any = setting(doc="A number for each state, or a JAX function from one observation to a number.")
    strength: float = setting(1.0, "Multiplies the potential.")
    gamma: float | None = setting(None, "Discount of the next potential; none for the agent's, or else 1.", FRACTION)

    if TYPE_CHECKING:

        def __init__(self, env: Any, potential: Any, **settings: Any) -> None: ...

    def convert(self, name: str, value: Any) -> Any:
        if name != "potential":
            return super().convert(name, value)
        return value if callable(value) else as_array(name, value).astype(np.float32).ravel()

    def validate(self) -> None:
        super().validate()
        space = self.env.observation_space
        if callable(self.potential):
            shape = jax.eval_shape(lambda: jnp.asarray(self.potential(space.example()))).shape
            require(shape == (), f"potential must return one number, not an array of shape {shape}.")
        else:
            space = space_without_mask(space)
            require(isinstance(space, Discrete), "potential must be a function, as the observations are not Discrete.")
            states = narrow(space, Discrete).n
            require(len(self.potential) == states, f"potential needs {states} numbers, not {len(self.potential)}.")

    def potential_of(self, obs: Any) -> Array:
        height = self.potential(obs) if callable(self.potential) else jnp.asarray(self.potential)[without_mask(obs)]
        return jnp.asarray(self.strength * height, jnp.float32)

    def reset(self, key: Array) -> tuple[ShapedState, Any]:
        state, obs = self.env.reset(key)
        return ShapedState(state, self.potential_of(obs)), obs

    def step(self, key: Array, state: ShapedState, action: Any) -> tuple[ShapedState, Step]:
        wrapped, step = self.env.step(key, state.wrapped, action)
        potential = self.potential_of(step.obs)
        reward = step.reward + self._bonus(state.potential, potential, step.terminated)
        info = {"unshaped_reward": step.reward} | step.info
        return ShapedState(wrapped, potential), step._replace(reward=reward, info=info)

    def tables(self) -> Tables:
        """Those of a finite environment, with the shaping in their rewards."""
        tables, finite = require_tables(self.env).tables(), require_tables(self.unwrapped)
        potentials = jax.vmap(self.potential_of)(all_observations(finite)).astype(float)
        before = jnp.where(finite.resting(), 0, potentials)[:, None, None]
        bonus = self._bonus(before, potentials[tables.next_state], tables.terminated)
        return tables._replace(reward=tables.reward + bonus)

    def for_training(self, gamma: float) -> Self:
        return super().for_training(gamma).replace(gamma=gamma if self.gamma is None else self.gamma)

    def for_scoring(self) -> Any:
        plain = self.env.for_scoring()
        return plain if self.max_steps is None else plain.replace(max_steps=self.time_limit)

    def _bonus(self, before: Array, after: Array, terminated: Array) -> Array:
        return jnp.where(terminated, 0, after if self.gamma is None else self.gamma * after) - before
