"""Remember a sign all the way down a corridor (Bakker, 2001)."""

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys
from jaxrl.core.settings import COUNT, Range, setting
from jaxrl.envs.base import Env, Step
from jaxrl.envs.spaces import Discrete

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

UP, RIGHT, DOWN, LEFT = range(4)
SIGN_UP, SIGN_DOWN, CORRIDOR, JUNCTION = range(4)


class TMazeState(NamedTuple):
    column: Array
    row: Array  # -1 and 1 are the upper and the lower arm
    sign: Array


class TMaze(Env):
    """Walk down a corridor, and turn the way that a sign at its start pointed.

    Observation: 0 or 1 at the start, for a sign that points up or down; 2 in the corridor; 3 at the junction.
    Action: up, right, down or left.
    Reward: `goal_reward` in the arm that the sign pointed to, `wrong_reward` in the other, `bump_reward` at a wall.
    Ending: entering either arm. Without memory, half of the turns are wrong.
    """

    max_steps: int | None = setting(100, "Steps after which an episode is truncated.", COUNT)
    length: int = setting(5, "Moves from the sign to the junction.", Range(1, 1_000_000))
    goal_reward: float = setting(4.0, "Reward for turning the way the sign pointed.")
    wrong_reward: float = setting(-0.1, "Reward for turning the other way.")
    bump_reward: float = setting(-0.1, "Reward for walking into a wall.")

    @property
    def observation_space(self) -> Discrete:
        return Discrete(4)

    @property
    def action_space(self) -> Discrete:
        return Discrete(4)

    def reset(self, key: Array) -> tuple[TMazeState, Array]:
        sign = keys.index_below(keys.fast_key(key), 2)
        return TMazeState(jnp.int32(0), jnp.int32(0), sign), sign

    def step(self, key: Array, state: TMazeState, action: Array) -> tuple[TMazeState, Step]:
        at_junction = state.column == self.length
        row = (at_junction & (action == DOWN)).astype(jnp.int32) - (at_junction & (action == UP))
        column = state.column + (~at_junction & (action == RIGHT)) - ((state.column > 0) & (action == LEFT))
        has_turned = row != 0
        reward = jnp.where(
            has_turned,
            jnp.where((row < 0) == (state.sign == SIGN_UP), self.goal_reward, self.wrong_reward),
            jnp.where(column == state.column, self.bump_reward, 0),
        )
        obs = jnp.where(column == 0, state.sign, jnp.where(column == self.length, JUNCTION, CORRIDOR))
        return TMazeState(column, row, state.sign), Step(obs, reward, has_turned)

    def draw(self, canvas: "Canvas", state: TMazeState) -> None:
        goal_row = 0 if state.sign == SIGN_UP else 2
        cells = np.zeros((3, int(self.length) + 1), np.uint8)
        cells[1], cells[2 - goal_row, -1], cells[goal_row, -1] = 1, 2, 3
        canvas.grid(cells, ["paper", "light", "red", "green"])
        pointing = 0.3 * (1 - goal_row)
        canvas.arrow((0, -pointing), (0, pointing), "orange", width=0.1)
        canvas.token(int(state.row) + 1, int(state.column))
