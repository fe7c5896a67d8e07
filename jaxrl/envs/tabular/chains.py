"""States in a row: a random walk to predict, and a corridor to explore."""

from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.settings import COUNT, Range, setting, static
from jaxrl.envs.spaces import Discrete
from jaxrl.envs.tabular.finite import FiniteEnv, Outcome

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

LENGTHS = Range(1, 1_000_000)


class RandomWalk(FiniteEnv):
    """Start in the middle, and drift left or right with equal probability (Sutton and Barto, 2018, example 6.2).

    Observation: the position, from 1 to `length`; 0 and `length + 1` are the ends.
    Action: there is only one.
    Reward: `left_reward` or `right_reward` at that end, and otherwise 0.
    Ending: either end.
    """

    length: int = static(5, "States between the two ends.", LENGTHS)
    left_reward: float = setting(0.0, "Reward for reaching the left end.")
    right_reward: float = setting(1.0, "Reward for reaching the right end.")

    @property
    def observation_space(self) -> Discrete:
        return Discrete(self.length + 2)

    @property
    def action_space(self) -> Discrete:
        return Discrete(1)

    def starts(self) -> Array:
        return jnp.array([(self.length + 1) // 2])

    def branches(self, state: Array, action: Array) -> Array:
        return jnp.full(2, 0.5, jnp.float32)

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        position = jnp.clip(state + 2 * branch - 1, 0, self.length + 1)
        left, right = position == 0, position > self.length
        return Outcome(position, left * self.left_reward + right * self.right_reward, left | right)

    def resting(self) -> Array:
        return jnp.arange(self.length + 2) % (self.length + 1) == 0

    def draw(self, canvas: "Canvas", state: Array) -> None:
        canvas.grid([[1, *[0] * self.length, 2]], ["light", "red", "green"])
        canvas.token(0, int(state))


class Corridor(FiniteEnv):
    """A long way to a single reward, which random actions almost never find within the time limit.

    Observation: the position, from 0 at the start to `length` at the goal.
    Action: 0 steps left, and 1 steps right.
    Reward: `goal_reward` at the goal, and otherwise 0.
    Ending: the goal.
    """

    max_steps: int | None = setting(100, "Steps after which an episode is truncated.", COUNT)
    length: int = static(50, "Steps from the start to the goal.", LENGTHS)
    goal_reward: float = setting(1.0, "Reward for reaching the goal.")

    @property
    def observation_space(self) -> Discrete:
        return Discrete(self.length + 1)

    @property
    def action_space(self) -> Discrete:
        return Discrete(2)

    def starts(self) -> Array:
        return jnp.array([0])

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        position = jnp.clip(state + 2 * action - 1, 0, self.length)
        return Outcome(position, (position == self.length) * self.goal_reward, position == self.length)

    def resting(self) -> Array:
        return jnp.arange(self.length + 1) == self.length

    def draw(self, canvas: "Canvas", state: Array) -> None:
        canvas.grid(np.arange(self.length + 1)[None] // self.length, ["light", "green"])
        canvas.token(0, int(state))
