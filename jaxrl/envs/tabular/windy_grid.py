"""A gridworld with a crosswind (Sutton and Barto, 2018, example 6.5)."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
from jax import Array

from jaxrl.core.settings import COUNT_OR_ZERO, require, static
from jaxrl.envs.tabular.gridworld import GridWorld

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas


class WindyGrid(GridWorld):
    """A `GridWorld` in which each move is shifted up by the wind of the column that it leaves.

    Only the cell landed on counts: the wind carries the walker over any that lie between.

    Observation, action, reward and ending: as in `GridWorld`.
    """

    wind: tuple[int, ...] = static((0, 0, 0, 1, 1, 1, 2, 2, 1, 0), "Cells of lift in each column.", COUNT_OR_ZERO)

    def validate(self) -> None:
        super().validate()
        width = self.map.cells.shape[-1]
        require(len(self.wind) == width, f"wind needs a number for each of {width} columns, not {len(self.wind)}.")

    def neighbour(self, state: Array, direction: Array) -> Array:
        height, width = self.map.cells.shape
        row, column = jnp.divmod(state, width)
        row += (direction == 2).astype(jnp.int32) - (direction == 0) - jnp.array(self.wind, jnp.int32)[column]
        column += (direction == 1).astype(jnp.int32) - (direction == 3)
        return jnp.clip(row, 0, height - 1) * width + jnp.clip(column, 0, width - 1)

    def draw(self, canvas: "Canvas", state: Array) -> None:
        super().draw(canvas, state)
        height = self.map.cells.shape[0]
        for column, lift in enumerate(self.wind):
            canvas.arrow((column + 0.38, 1 - height), (column + 0.38, min(1 - height + lift, 0)), "gray")
