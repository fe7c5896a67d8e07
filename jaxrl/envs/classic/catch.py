"""Catch a falling ball, seen as pixels."""

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys
from jaxrl.core.settings import FRACTION, Range, setting, static
from jaxrl.envs.base import Env, Step, shorter_limit
from jaxrl.envs.spaces import Box, Discrete

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

SIDE = Range(2, 1024)


class CatchState(NamedTuple):
    ball_row: Array
    ball_column: Array
    heading: Array  # columns that the ball moves in a step: -1, 0 or 1
    paddle: Array


class Catch(Env):
    """Move a paddle along the bottom row, to be under a ball that falls one row in each step.

    Observation: an image of shape [rows, columns, 1], with 1 at the ball and the paddle and 0 elsewhere.
    Action: 0 moves left, 1 stays, 2 moves right.
    Reward: 1 for a catch and -1 for a miss.
    Ending: the ball reaches the bottom row.
    """

    rows: int = static(10, "Height of the image.", SIDE)
    columns: int = static(5, "Width of the image.", SIDE)
    drift: float = setting(0.0, "Probability of a ball that falls diagonally, which one frame cannot show.", FRACTION)

    @property
    def observation_space(self) -> Box:
        return Box(0, 1, (self.rows, self.columns, 1))

    @property
    def action_space(self) -> Discrete:
        return Discrete(3)

    @property
    def time_limit(self) -> int | Array:
        return shorter_limit(self.rows - 1, self.max_steps)

    def reset(self, key: Array) -> tuple[CatchState, Array]:
        column_key, heading_key = keys.split(keys.fast_key(key))
        chance = keys.uniform(heading_key)
        heading = jnp.where(chance < self.drift, jnp.where(chance < self.drift / 2, -1, 1), 0).astype(jnp.int32)
        column = keys.index_below(column_key, self.columns)
        state = CatchState(jnp.int32(0), column, heading, jnp.int32(self.columns // 2))
        return state, self._image(state)

    def step(self, key: Array, state: CatchState, action: Array) -> tuple[CatchState, Step]:
        ahead = state.ball_column + state.heading
        heading = jnp.where((ahead < 0) | (ahead >= self.columns), -state.heading, state.heading)
        paddle = jnp.clip(state.paddle + jnp.asarray(action, jnp.int32) - 1, 0, self.columns - 1)
        state = CatchState(state.ball_row + 1, state.ball_column + heading, heading, paddle)
        has_landed = state.ball_row >= self.rows - 1
        reward = jnp.where(has_landed, jnp.where(paddle == state.ball_column, 1.0, -1.0), 0.0)
        return state, Step(self._image(state), reward, has_landed)

    def _image(self, state: CatchState) -> Array:
        pixel = jnp.arange(self.rows * self.columns, dtype=jnp.int32)
        ball, paddle = state.ball_row * self.columns + state.ball_column, (self.rows - 1) * self.columns + state.paddle
        return ((pixel == ball) | (pixel == paddle)).astype(jnp.float32).reshape(self.rows, self.columns, 1)

    def draw(self, canvas: "Canvas", state: CatchState) -> None:
        canvas.grid(np.zeros((self.rows, self.columns), np.uint8), ["light"])
        x, y = float(state.paddle), 1 - self.rows
        canvas.token(int(state.ball_row), int(state.ball_column), "orange")
        canvas.rectangle((x - 0.46, y - 0.46), (x + 0.46, y - 0.24), "blue", radius=0.1)
