"""Random mazes, each fixed by its seed."""

import functools
import random
from typing import Any, Self

import jax
import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, COUNT_OR_ZERO, Range, require, setting, static
from jaxrl.envs.tabular.gridworld import GridWorld
from jaxrl.envs.tabular.maps import FLOOR, GOAL, START, WALL, Map

SIDES = Range(3, 1999)


class Maze(GridWorld):
    """A `GridWorld` with exactly one route between any two cells, from the top left corner to the bottom right.

    Observation, action, reward and ending: as in `GridWorld`.

    Mazes of one size share a compiled program, so `env.seed` can be swept.
    """

    positional = ()
    map: Map = setting(None, "The cells, which follow from seed, height and width.")
    seed: int = setting(0, "Which maze it is.", COUNT_OR_ZERO)
    height: int = static(9, "Rows, an odd number.", SIDES)
    width: int = static(9, "Columns, an odd number.", SIDES)
    max_steps: int | None = setting(1000, "Steps after which an episode is truncated.", COUNT)

    def convert(self, name: str, value: Any) -> Any:
        return None if name == "map" and value is None else super().convert(name, value)

    def replace(self, **changes: Any) -> Self:
        stale = {"map": None} if changes.keys() & {"seed", "height", "width"} else {}
        return super().replace(**stale | changes)

    def validate(self) -> None:
        super().validate()
        require(self.height % 2 == self.width % 2 == 1, "A Maze's height and width must be odd.")
        if isinstance(self.seed, jax.core.Tracer) or np.ndim(self.seed):
            require(self.map is not None, "A Maze is dug on the host, so its seed cannot be traced; sweep env.seed.")
        elif self.map is None:
            vars(self)["map"] = _dig(int(self.seed), self.height, self.width)
        elif self.map != _dig(int(self.seed), self.height, self.width):
            raise InputError("A Maze's map follows from its seed; give a map of your own to GridWorld.")

    def __repr__(self) -> str:
        return super().__repr__().replace(f"map={self.map!r}", "").replace("(, ", "(").replace(", , ", ", ")


@functools.lru_cache(maxsize=8)
def _dig(seed: int, height: int, width: int) -> Map:
    """Tunnel at random between the cells of even row and column, backing up from each dead end."""
    draw = random.Random(seed).random  # the one stream that Python promises never to change
    cells, path = np.full((height, width), WALL, np.int32), [(0, 0)]
    cells[0, 0] = START
    while path:
        row, column = path[-1]
        nearby = (row - 2, column), (row, column + 2), (row + 2, column), (row, column - 2)
        if solid := [(r, c) for r, c in nearby if 0 <= r < height and 0 <= c < width and cells[r, c] == WALL]:
            r, c = solid[int(draw() * len(solid))]
            cells[r, c] = cells[(r + row) // 2, (c + column) // 2] = FLOOR
            path.append((r, c))
        else:
            path.pop()
    cells[-1, -1] = GOAL
    cells.flags.writeable = False
    return Map(cells=cells, starts=np.zeros(1, np.int32), has_cliffs=False)
