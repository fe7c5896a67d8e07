"""Drive an underpowered car out of a valley (Moore, 1990)."""

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jaxrl.core.settings import COUNT, NON_NEGATIVE, POSITIVE, require, setting
from jaxrl.envs.base import Env, Step
from jaxrl.envs.classic.physics import float32, sin_cos, uniforms, vector
from jaxrl.envs.spaces import Box, Discrete

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

START = (-0.6, -0.4)
# The car's outline, in hundredths along and above the slope.
BODY = (-8, 2.5), (8, 2.5), (8, 6), (4.5, 6.5), (2.5, 10), (-5, 10), (-8, 6)
WHEELS = (-4.5, 2.4), (4.5, 2.4)


class CarState(NamedTuple):
    position: Array
    velocity: Array


def _on_hill(position: ArrayLike) -> np.ndarray:
    """Points on the hill, whose slope is cos(3 * position)."""
    x = np.asarray(position)
    return np.stack([x, np.sin(3 * x) / 3], axis=-1)


class Valley(Env):
    """The hill and the car's motion on it, whatever drives the car."""

    min_position: float = setting(-1.2, "Left end of the track, where the car stops dead.")
    max_position: float = setting(0.6, "Right end of the track.")
    max_speed: float = setting(0.07, "Top speed, per step.", POSITIVE)
    goal_position: float = setting(0.5, "Position to reach.")
    goal_velocity: float = setting(0.0, "Least velocity that counts at the goal.")
    gravity: float = setting(0.0025, "Pull of the slope, per step.")

    def validate(self) -> None:
        require(
            (self.min_position <= START[0]) & (self.max_position >= START[1]),
            f"min_position and max_position must enclose the starts, from {START[0]} to {START[1]}.",
        )

    @property
    def observation_space(self) -> Box:
        return Box([self.min_position, -self.max_speed], [self.max_position, self.max_speed])

    def reset(self, key: Array) -> tuple[CarState, Array]:
        state = CarState(uniforms(key, START)[0], jnp.float32(0))
        return state, vector(*state)

    def draw(self, canvas: "Canvas", state: CarState) -> None:
        left, right = self.min_position - 0.1, self.max_position + 0.1
        canvas.view(left, right, -0.45, 0.6)
        track = _on_hill(np.linspace(left, right, 120))
        canvas.polygon([*track, (right, -1), (left, -1)], "light")
        canvas.line(track, "gray")
        flag = _on_hill(self.goal_position) + np.array([(0, 0), (0, 0.2), (0.1, 0.165), (0, 0.13)])
        canvas.polygon(flag[1:], "green")
        canvas.line(flag[:2])

        tilt = np.arctan(np.cos(3 * state.position))
        axes = np.array([(np.cos(tilt), np.sin(tilt)), (-np.sin(tilt), np.cos(tilt))])
        body, wheels = (_on_hill(state.position) + np.array(points) / 100 @ axes for points in (BODY, WHEELS))
        canvas.polygon(body, "blue")
        for wheel in wheels:
            canvas.circle(wheel, 0.02)

    def _drive(self, state: CarState, thrust: Array) -> tuple[CarState, Array]:
        """The next state, and whether it is at the goal."""
        _, slope = sin_cos(3 * state.position)
        velocity = jnp.clip(state.velocity + thrust - self.gravity * slope, -self.max_speed, self.max_speed)
        position = jnp.clip(state.position + velocity, self.min_position, self.max_position)
        velocity = jnp.where((position <= self.min_position) & (velocity < 0), 0, velocity)
        has_arrived = (position >= self.goal_position) & (velocity >= self.goal_velocity)
        return float32(CarState(position, velocity)), has_arrived


class MountainCar(Valley):
    """Rock a car back and forth until it can climb the hill on the right.

    Observation: position and velocity.
    Action: 0 drives left, 1 coasts, 2 drives right.
    Reward: -1 for every step.
    Ending: the car reaches the goal.
    """

    max_steps: int | None = setting(200, "Steps after which an episode is truncated.", COUNT)
    force: float = setting(0.001, "Thrust of the engine, per step.", NON_NEGATIVE)

    @property
    def action_space(self) -> Discrete:
        return Discrete(3)

    def step(self, key: Array, state: CarState, action: Array) -> tuple[CarState, Step]:
        state, has_arrived = self._drive(state, (action - 1) * self.force)
        return state, Step(vector(*state), -1.0, has_arrived)


class MountainCarContinuous(Valley):
    """Rock a car up the hill on the right, with a throttle that costs fuel.

    Observation: position and velocity.
    Action: one throttle value, clipped to its bounds.
    Reward: 100 at the goal, less a tenth of the squared action at every step.
    Ending: the car reaches the goal.
    """

    max_steps: int | None = setting(999, "Steps after which an episode is truncated.", COUNT)
    goal_position: float = setting(0.45, "Position to reach.")
    power: float = setting(0.0015, "Thrust of the engine at full throttle, per step.", NON_NEGATIVE)
    min_action: float = setting(-1.0, "Lowest throttle.")
    max_action: float = setting(1.0, "Highest throttle.")

    def validate(self) -> None:
        super().validate()
        require(self.min_action < self.max_action, "min_action must be below max_action.")

    @property
    def action_space(self) -> Box:
        return Box(self.min_action, self.max_action, (1,))

    def step(self, key: Array, state: CarState, action: Array) -> tuple[CarState, Step]:
        throttle = jnp.asarray(action).reshape(())
        state, has_arrived = self._drive(state, jnp.clip(throttle, self.min_action, self.max_action) * self.power)
        return state, Step(vector(*state), jnp.where(has_arrived, 100, 0) - 0.1 * throttle**2, has_arrived)
