"""A world of cells, drawn as text."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.compiling import materialize
from jaxrl.core.errors import InputError
from jaxrl.core.settings import FRACTION, require, setting, static
from jaxrl.envs.base import EnvState
from jaxrl.envs.spaces import Discrete, Space
from jaxrl.envs.tabular.finite import FiniteEnv, Outcome
from jaxrl.envs.tabular.maps import CLIFF, GOAL, PIT, SYMBOLS, WALL, Map, parse_map, read_map_file

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

MAP_FILES = Path(__file__).with_name("map_files")
COMPASS = "URDL"
COLORS = {".": "light", "S": "#c9dcf1", "#": "ink", "C": "purple", "G": "green", "X": "red"}


class GridWorld(FiniteEnv):
    """Walk across a map: S start, G goal, X pit, C cliff, # wall and . floor.

    Observation: `row * width + column`.
    Action: up, right, down or left, in the order of `actions`. A wall or the edge leaves the walker in place.
    Reward: that of the cell entered: goal, pit, cliff, or else `step_reward`.
    Ending: entering a goal or a pit. A cliff only sends the walker back to a start.
    """

    positional: ClassVar[tuple[str, ...]] = ("map",)
    map: Map = setting(doc="The cells, as text with a line for each row.")
    slip: float = setting(0.0, "Probability of moving sideways instead, half to each side.", FRACTION)
    step_reward: float = setting(0.0, "Reward for a move that meets no goal, pit or cliff.")
    goal_reward: float = setting(1.0, "Reward for entering a goal.")
    pit_reward: float = setting(-1.0, "Reward for entering a pit.")
    cliff_reward: float = setting(-100.0, "Reward for stepping off a cliff.")
    actions: str = static(COMPASS, "The direction of each action: the letters U, R, D and L in any order.")

    setting_hints: ClassVar[Mapping[str, str]] = {
        **FiniteEnv.setting_hints,
        "desc": "use map",
        "map_name": "use map, or the environment FrozenLake8x8-v1",
        "is_slippery": "use slip, which is 0 on firm ground and 2/3 on ice",
        "success_rate": "use slip, which is 1 - success_rate",
        "reward_schedule": "use goal_reward, pit_reward and step_reward",
    }

    if TYPE_CHECKING:

        def __init__(self, map: str | Map, **settings: Any) -> None: ...

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **settings: Any) -> Self:
        """The world in a map file. `settings` override the file's own `name = value` lines."""
        return cls(**read_map_file(path, [name for name in cls.fields if name != "map"], cls._clean) | settings)

    @classmethod
    def _clean(cls, name: str, value: Any) -> Any:
        if name != "actions":
            return cls.fields[name].clean(value)
        is_order = isinstance(value, str) and sorted(value.upper()) == sorted(COMPASS)
        require(is_order, f"actions must order U, R, D and L, not {value!r}.")
        return value.upper()

    def convert(self, name: str, value: Any) -> Any:
        if name != "map" or isinstance(value, Map):
            return self._clean(name, value)
        if (text := _as_text(value, "\n")) is None:
            raise InputError(f"A map is text, not {value!r}; GridWorld.from_file reads a file.")
        return parse_map(text)

    @property
    def observation_space(self) -> Space:
        return Discrete(self.map.cells.size)

    @property
    def action_space(self) -> Discrete:
        return Discrete(4)

    def starts(self) -> Array:
        return self.map.starts

    def branches(self, state: Array, action: Array) -> Array:
        """Veer left, go straight or veer right; each once for every start that a cliff may lead back to."""
        turns = jnp.where(jnp.arange(3) == 1, 1 - self.slip, self.slip / 2)
        respawns = len(self.map.starts) if self.map.has_cliffs else 1
        return jnp.tile(turns / respawns, respawns)

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        cells = jnp.asarray(self.map.cells).ravel()
        # Each action's direction is two bits of one number, since a shift is cheaper than a lookup.
        directions = sum(COMPASS.index(letter) << 2 * index for index, letter in enumerate(self.actions))
        respawn, turn = jnp.divmod(branch, 3) if self.map.has_cliffs else (0, branch)
        target = materialize(self.neighbour(state, ((directions >> 2 * action) + turn - 1) & 3))
        entered = cells.at[target].get(mode="clip", wrap_negative_indices=False)

        next_state = jnp.where(entered == WALL, state, target)
        reward = jnp.where(
            entered == GOAL, self.goal_reward, jnp.where(entered == PIT, self.pit_reward, self.step_reward)
        )
        if self.map.has_cliffs:
            next_state = jnp.where(entered == CLIFF, jnp.asarray(self.map.starts)[respawn], next_state)
            reward = jnp.where(entered == CLIFF, self.cliff_reward, reward)
        return Outcome(next_state, reward, (entered == GOAL) | (entered == PIT))

    def neighbour(self, state: Array, direction: Array) -> Array:
        """The cell next to `state`, or `state` itself at the edge. Directions count clockwise from up."""
        height, width = self.map.cells.shape
        column = state.astype(jnp.uint32) % width
        up, down = (direction == 0) & (state >= width), (direction == 2) & (state < (height - 1) * width)
        right, left = (direction == 1) & (column < width - 1), (direction == 3) & (column > 0)
        return state + width * (down.astype(jnp.int32) - up) + right - left

    def resting(self) -> Array:
        return jnp.isin(jnp.asarray(self.map.cells).ravel(), jnp.array([WALL, CLIFF, GOAL, PIT]))

    def draw(self, canvas: "Canvas", state: Array) -> None:
        canvas.grid(self.map.cells, [COLORS[symbol] for symbol in SYMBOLS])
        canvas.token(*divmod(int(state), self.map.cells.shape[1]))

    def _repr_png_(self) -> bytes:
        """The picture that a notebook shows."""
        from PIL import Image

        start = EnvState(self.map.starts[0], jnp.int32(0))
        pixels, file = self.render(start, size=min(40 * max(self.map.cells.shape), 600)), io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG")
        return file.getvalue()


def _as_text(cells: Any, separator: str = "") -> str | None:
    """Text, or a list or array of rows, each of which is text or a list of letters. None for anything else."""
    if isinstance(cells, str | bytes):
        return cells if isinstance(cells, str) else cells.decode(errors="replace")
    cells = cells.tolist() if isinstance(cells, np.ndarray) and cells.ndim else cells
    parts = [_as_text(part) for part in cells] if isinstance(cells, list | tuple) else [None]
    return None if None in parts else separator.join(filter(None, parts))
