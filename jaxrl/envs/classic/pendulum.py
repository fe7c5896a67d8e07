"""Swing a pendulum up and hold it there."""

import math
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.settings import COUNT, POSITIVE, setting
from jaxrl.envs.base import Env, Step
from jaxrl.envs.classic.physics import float32, sin_cos, uniforms, vector, wrap_angle
from jaxrl.envs.spaces import Box

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas


class PendulumState(NamedTuple):
    theta: Array
    theta_dot: Array


class Pendulum(Env):
    """Swing a pendulum upright with a weak motor.

    Observation: cosine and sine of the angle from upright, and the angular velocity.
    Action: one torque, clipped to `max_torque`.
    Reward: -(angle² + 0.1 velocity² + 0.001 torque²).
    Ending: none; episodes are only truncated.
    """

    max_steps: int | None = setting(200, "Steps after which an episode is truncated.", COUNT)
    max_speed: float = setting(8.0, "Top angular speed.", POSITIVE)
    max_torque: float = setting(2.0, "Strongest torque.", POSITIVE)
    dt: float = setting(0.05, "Seconds between steps.", POSITIVE)
    g: float = setting(10.0, "Downward acceleration, in m/s².")
    m: float = setting(1.0, "Mass of the rod, in kg.", POSITIVE)
    l: float = setting(1.0, "Length of the rod, in m.", POSITIVE)  # noqa: E741 - Gymnasium's name

    @property
    def observation_space(self) -> Box:
        return Box([-1.0, -1.0, -self.max_speed], [1.0, 1.0, self.max_speed])

    @property
    def action_space(self) -> Box:
        return Box(-self.max_torque, self.max_torque, (1,))

    def reset(self, key: Array) -> tuple[PendulumState, Array]:
        speed = jnp.minimum(1, self.max_speed)
        state = PendulumState(*uniforms(key, (-math.pi, math.pi), (-speed, speed)))
        return state, _observe(state)

    def step(self, key: Array, state: PendulumState, action: Array) -> tuple[PendulumState, Step]:
        torque = jnp.clip(jnp.asarray(action).reshape(()), -self.max_torque, self.max_torque)
        cost = wrap_angle(state.theta) ** 2 + 0.1 * state.theta_dot**2 + 0.001 * torque**2
        sin, _ = sin_cos(state.theta)
        acceleration = 1.5 * self.g / self.l * sin + 3 / (self.m * self.l**2) * torque
        theta_dot = jnp.clip(state.theta_dot + acceleration * self.dt, -self.max_speed, self.max_speed)
        # Wrapped, so that float32 keeps its precision however long the pendulum spins.
        state = float32(PendulumState(wrap_angle(state.theta + theta_dot * self.dt), theta_dot))
        return state, Step(_observe(state), -cost)

    def draw(self, canvas: "Canvas", state: PendulumState) -> None:
        reach = 1.25 * max(self.l, 1)
        canvas.view(-reach, reach, -reach, reach)
        canvas.line([(0, 0), (0, 0.92 * reach)], "light")
        tip = -self.l * np.sin(state.theta), self.l * np.cos(state.theta)
        canvas.line([(0, 0), tip], "orange", width=0.12 * reach)
        canvas.circle((0, 0), 0.03 * reach)


def _observe(state: PendulumState) -> Array:
    sin, cos = sin_cos(state.theta)
    return vector(cos, sin, state.theta_dot)
