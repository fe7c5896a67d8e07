"""Continuous observations as the cells of a grid, so that a table can learn from them."""

import math
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import short_axis
from jaxrl.core.settings import COUNT, require, setting, static
from jaxrl.envs.base import Step
from jaxrl.envs.masks import replace_beside_mask, replace_space_beside_mask, space_without_mask, without_mask
from jaxrl.envs.spaces import Box, Discrete, Space, narrow
from jaxrl.envs.tabular.finite import as_array
from jaxrl.envs.wrappers.base import Wrapper

MAX_CELLS = 2**24


class Discretize(Wrapper):
    """Cuts each entry of a `Box` observation into equal bins, and shows the number of the cell that it falls in.

    Whatever lies beyond `low` or `high` falls in the outermost bin. The last entry counts fastest, so a table's
    states reshape to `bins`. An `action_mask` beside the `Box` is passed on.
    """

    positional = ("env", "bins")
    bins: tuple[int, ...] = static((10,), "Bins for each entry of the observation, or one number for all.", COUNT)
    low: Any = setting(None, "Where the bins start, for each entry; none for the space's own bounds.")
    high: Any = setting(None, "Where the bins end, for each entry; none for the space's own bounds.")

    if TYPE_CHECKING:

        def __init__(self, env: Any, bins: int | tuple[int, ...] = ..., **settings: Any) -> None: ...

    def convert(self, name: str, value: Any) -> Any:
        if name in ("low", "high") and value is not None:
            return as_array(name, value).astype(np.float32).ravel()
        return super().convert(name, value)

    def validate(self) -> None:
        super().validate()
        space = space_without_mask(self.env.observation_space)
        require(isinstance(space, Box), f"Discretize needs Box observations, not {type(space).__name__} ones.")
        size = math.prod(self._box.shape)
        for name in ("bins", "low", "high"):
            if (given := getattr(self, name)) is not None:
                require(len(given) in (1, size), f"{name} needs one number or {size}, not {len(given)}.")
        require(math.prod(self.shape) <= MAX_CELLS, f"These bins make more cells than the limit of {MAX_CELLS:,}.")
        low, high = self._bounds
        require(high - low < math.inf, f"{type(self.env).__name__}'s observations are unbounded; give low and high.")
        require(low < high, "low must be below high.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The bins of each entry."""
        return self.bins if len(self.bins) > 1 else self.bins * math.prod(self._box.shape)

    @property
    def observation_space(self) -> Space:
        return replace_space_beside_mask(self.env.observation_space, Discrete(math.prod(self.shape)))

    def cell(self, obs: Any) -> Array:
        """The cell of one of the wrapped environment's observations."""
        (low, high), bins = self._bounds, np.array(self.shape, np.int32)
        share = (jnp.ravel(jnp.asarray(without_mask(obs), jnp.float32)) - low) / (high - low)
        index = jnp.clip((share * bins).astype(jnp.int32), 0, bins - 1)
        return short_axis.total(index * (bins.prod() // bins.cumprod()).astype(np.int32))

    def reset(self, key: Array) -> tuple[Any, Any]:
        state, obs = self.env.reset(key)
        return state, replace_beside_mask(obs, self.cell(obs))

    def step(self, key: Array, state: Any, action: Any) -> tuple[Any, Step]:
        state, step = self.env.step(key, state, action)
        return state, step._replace(obs=replace_beside_mask(step.obs, self.cell(step.obs)))

    @property
    def _box(self) -> Box:
        return narrow(space_without_mask(self.env.observation_space), Box)

    @property
    def _bounds(self) -> tuple[Any, Any]:
        space = self._box
        return (
            space.low.ravel() if self.low is None else self.low,
            space.high.ravel() if self.high is None else self.high,
        )
