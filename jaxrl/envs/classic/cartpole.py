"""Balance a pole on a cart (Barto, Sutton and Anderson, 1983)."""

import math
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.settings import COUNT, NON_NEGATIVE, POSITIVE, setting, static
from jaxrl.envs.base import Env, Step
from jaxrl.envs.classic.physics import float32, sin_cos, uniforms, vector
from jaxrl.envs.spaces import Box, Discrete

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas


class CartPoleState(NamedTuple):
    x: Array
    x_dot: Array
    theta: Array
    theta_dot: Array


class CartPole(Env):
    """Keep a pole upright by pushing its cart left or right.

    Observation: cart position and velocity, pole angle and angular velocity.
    Action: 0 pushes left, 1 pushes right.
    Reward: 1 for every step, the last included.
    Ending: the cart or the pole passes its threshold.
    """

    max_steps: int | None = setting(500, "Steps after which an episode is truncated.", COUNT)
    gravity: float = setting(9.8, "Downward acceleration, in m/s².")
    masscart: float = setting(1.0, "Mass of the cart, in kg.", POSITIVE)
    masspole: float = setting(0.1, "Mass of the pole, in kg.", POSITIVE)
    length: float = setting(0.5, "Half the length of the pole, in m.", POSITIVE)
    force_mag: float = setting(10.0, "Strength of a push, in N.", NON_NEGATIVE)
    tau: float = setting(0.02, "Seconds between steps.", POSITIVE)
    theta_threshold_radians: float = setting(math.radians(12), "Angle at which the pole has fallen.", POSITIVE)
    x_threshold: float = setting(2.4, "Distance from the centre at which the track ends.", POSITIVE)
    kinematics_integrator: str = static("euler", "How positions follow velocities.", ("euler", "semi-implicit"))
    sutton_barto_reward: bool = static(False, "Pay -1 for falling and 0 otherwise.")

    @property
    def observation_space(self) -> Box:
        # Gymnasium's bounds, twice the thresholds, do not hold the last observation under coarse or violent physics.
        return Box(-math.inf, math.inf, (4,))

    @property
    def action_space(self) -> Discrete:
        return Discrete(2)

    def reset(self, key: Array) -> tuple[CartPoleState, Array]:
        state = CartPoleState(*uniforms(key, *[(-0.05, 0.05)] * 4))
        return state, self.observe(state)

    def step(self, key: Array, state: CartPoleState, action: Array) -> tuple[CartPoleState, Step]:
        force = jnp.where(action == 1, self.force_mag, -self.force_mag)
        sin, cos = sin_cos(state.theta)
        per_mass = 1 / (self.masscart + self.masspole)
        pole_moment = self.masspole * self.length

        push = (force + pole_moment * state.theta_dot**2 * sin) * per_mass
        theta_acc = (self.gravity * sin - cos * push) / (self.length * (4 / 3 - self.masspole * cos**2 * per_mass))
        x_acc = push - pole_moment * theta_acc * cos * per_mass

        x_dot, theta_dot = state.x_dot + self.tau * x_acc, state.theta_dot + self.tau * theta_acc
        moving = state if self.kinematics_integrator == "euler" else state._replace(x_dot=x_dot, theta_dot=theta_dot)
        state = float32(
            CartPoleState(
                state.x + self.tau * moving.x_dot, x_dot, state.theta + self.tau * moving.theta_dot, theta_dot
            )
        )
        fallen = (jnp.abs(state.x) > self.x_threshold) | (jnp.abs(state.theta) > self.theta_threshold_radians)
        reward = jnp.where(fallen, -1.0, 0.0) if self.sutton_barto_reward else 1.0
        return state, Step(self.observe(state), reward, fallen)

    def observe(self, state: CartPoleState) -> Array:
        return vector(*state)

    def draw(self, canvas: "Canvas", state: CartPoleState) -> None:
        end, pole = self.x_threshold, 2 * self.length
        unit = max(end / 2.4, pole / 3)  # the cart keeps its size in the picture
        canvas.view(-end - 0.5 * unit, end + 0.5 * unit, -0.9 * unit, pole + 0.7 * unit)
        x, rail = float(state.x), -0.33 * unit
        canvas.line([(-end, rail + 0.1 * unit), (-end, rail), (end, rail), (end, rail + 0.1 * unit)], "gray")
        canvas.rectangle((x - 0.3 * unit, -0.25 * unit), (x + 0.3 * unit, 0.04 * unit), "blue", radius=0.06 * unit)
        for side in (-1, 1):
            canvas.circle((x + side * 0.17 * unit, -0.25 * unit), 0.07 * unit)
        tip = x + pole * np.sin(state.theta), pole * np.cos(state.theta)
        has_fallen = abs(state.theta) > self.theta_threshold_radians
        canvas.line([(x, 0), tip], "red" if has_fallen else "orange", width=0.09 * unit)
        canvas.circle((x, 0), 0.03 * unit)
