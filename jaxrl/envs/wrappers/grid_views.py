"""Gridworlds seen as images: whole, or through a window round the walker."""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
from jax import Array

from jaxrl.core.settings import Range, require, static
from jaxrl.envs.base import Step
from jaxrl.envs.masks import replace_beside_mask, replace_space_beside_mask, space_without_mask, without_mask
from jaxrl.envs.spaces import Box, Discrete, Space
from jaxrl.envs.tabular.gridworld import GridWorld
from jaxrl.envs.tabular.maps import CLIFF, GOAL, PIT, WALL
from jaxrl.envs.wrappers.base import Wrapper

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

CHANNELS = (WALL, CLIFF, GOAL, PIT)


class GridView(Wrapper):
    """Shows a gridworld's state as an image, beside any `action_mask`. A subclass gives `image_shape` and `image`."""

    def validate(self) -> None:
        super().validate()
        require(
            isinstance(self.unwrapped, GridWorld)
            and space_without_mask(self.env.observation_space) == Discrete(self.cells.size),
            f"{type(self).__name__} needs a GridWorld that shows its cell's number, not {type(self.env).__name__}.",
        )

    @property
    def cells(self) -> Any:
        world: Any = self.unwrapped
        return world.map.cells

    @property
    def image_shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def observation_space(self) -> Space:
        return replace_space_beside_mask(self.env.observation_space, Box(0, 1, self.image_shape))

    def image(self, row: Array, column: Array) -> Array:
        """What the walker sees from one cell, as booleans."""
        raise NotImplementedError

    def reset(self, key: Array) -> tuple[Any, Any]:
        state, obs = self.env.reset(key)
        return state, self.observe(obs)

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Step]:
        state, step = self.env.step(key, state, action)
        return state, step._replace(obs=self.observe(step.obs))

    def observe(self, obs: Any) -> Any:
        """This view of one of the gridworld's own observations."""
        image = self.image(*jnp.divmod(without_mask(obs), self.cells.shape[1]))
        return replace_beside_mask(obs, image.astype(jnp.float32))


class GridImage(GridView):
    """The whole map as [row, column, 5], with a channel of zeros and ones for walls, cliffs, goals, pits and walker."""

    @property
    def image_shape(self) -> tuple[int, ...]:
        return *self.cells.shape, len(CHANNELS) + 1

    def image(self, row: Array, column: Array) -> Array:
        rows, columns = jnp.indices(self.cells.shape, jnp.int32, sparse=True)
        walker = (rows == row) & (columns == column)
        return jnp.concatenate([_channels(self.cells), walker[..., None]], axis=-1)


class GridWindow(GridView):
    """The square of cells round the walker, with a channel of zeros and ones for walls, cliffs, goals and pits.

    Whatever lies beyond the map looks like a wall. The shape is the same for every map, and so is a step's cost.
    """

    positional = ("env", "radius")
    radius: int = static(2, "Cells seen in each direction.", Range(1, 512))

    if TYPE_CHECKING:

        def __init__(self, env: Any, radius: int = ..., **settings: Any) -> None: ...

    @property
    def image_shape(self) -> tuple[int, ...]:
        side = 2 * self.radius + 1
        return side, side, len(CHANNELS)

    def image(self, row: Array, column: Array) -> Array:
        offsets = jnp.arange(-self.radius, self.radius + 1, dtype=jnp.int32)
        window = jnp.asarray(self.cells).at[row + offsets[:, None], column + offsets]
        return _channels(window.get(mode="fill", fill_value=WALL, wrap_negative_indices=False))

    def draw(self, canvas: "Canvas", state: Any) -> None:
        super().draw(canvas, state)
        row, column = divmod(int(self.unwrapped_state(state)), self.cells.shape[1])
        corners = (-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)
        reach = self.radius + 0.5
        canvas.line([(column + reach * x, reach * y - row) for x, y in corners], "blue")


def _channels(cells: Array) -> Array:
    return cells[..., None] == jnp.array(CHANNELS, jnp.int32)
