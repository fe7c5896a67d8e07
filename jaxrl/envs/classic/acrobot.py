"""Swing a two-link arm above a line (Sutton, 1996)."""

import math
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.settings import COUNT, NON_NEGATIVE, POSITIVE, setting, static
from jaxrl.envs.base import Env, Step
from jaxrl.envs.classic.physics import float32, sin_cos, uniforms, vector, wrap_angle
from jaxrl.envs.spaces import Box, Discrete

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas


class AcrobotState(NamedTuple):
    theta1: Array
    theta2: Array
    theta1_dot: Array
    theta2_dot: Array


class Acrobot(Env):
    """Swing the tip of a hanging two-link arm up, with a motor at the elbow alone.

    Observation: cosine and sine of each joint's angle, then both angular velocities.
    Action: 0, 1 and 2 apply a torque of -1, 0 and 1.
    Reward: -1 for every step but the last.
    Ending: the tip is one link's length above the pivot, counting both links as equally long.
    """

    max_steps: int | None = setting(500, "Steps after which an episode is truncated.", COUNT)
    dt: float = setting(0.2, "Seconds between steps.", POSITIVE)
    g: float = setting(9.8, "Downward acceleration, in m/s².")
    LINK_LENGTH_1: float = setting(1.0, "Length of the upper link, in m.", POSITIVE)
    LINK_MASS_1: float = setting(1.0, "Mass of the upper link, in kg.", POSITIVE)
    LINK_MASS_2: float = setting(1.0, "Mass of the lower link, in kg.", POSITIVE)
    LINK_COM_POS_1: float = setting(0.5, "Distance from the pivot to the upper link's centre of mass.", POSITIVE)
    LINK_COM_POS_2: float = setting(0.5, "Distance from the elbow to the lower link's centre of mass.", POSITIVE)
    LINK_MOI: float = setting(1.0, "Moment of inertia of each link.", POSITIVE)
    MAX_VEL_1: float = setting(4 * math.pi, "Top angular speed at the pivot.", POSITIVE)
    MAX_VEL_2: float = setting(9 * math.pi, "Top angular speed at the elbow.", POSITIVE)
    torque_noise_max: float = setting(0.0, "Largest uniform noise added to the torque.", NON_NEGATIVE)
    book_or_nips: str = static("book", "Equations of the textbook, or of the 1996 paper.", ("book", "nips"))

    @property
    def observation_space(self) -> Box:
        high = [1.0, 1.0, 1.0, 1.0, self.MAX_VEL_1, self.MAX_VEL_2]
        return Box([-bound for bound in high], high)

    @property
    def action_space(self) -> Discrete:
        return Discrete(3)

    def reset(self, key: Array) -> tuple[AcrobotState, Array]:
        state = self._limited(AcrobotState(*uniforms(key, *[(-0.1, 0.1)] * 4)))
        return state, _observe(state)

    def step(self, key: Array, state: AcrobotState, action: Array) -> tuple[AcrobotState, Step]:
        (noise,) = uniforms(key, (-self.torque_noise_max, self.torque_noise_max))
        state = self._runge_kutta(state, action - 1 + noise)
        state = self._limited(state._replace(theta1=wrap_angle(state.theta1), theta2=wrap_angle(state.theta2)))
        (sin1, cos1), (sin2, cos2) = sin_cos(state.theta1), sin_cos(state.theta2)
        is_up = -cos1 - (cos1 * cos2 - sin1 * sin2) > 1
        return state, Step(_observe(state), jnp.where(is_up, 0.0, -1.0), is_up)

    def draw(self, canvas: "Canvas", state: AcrobotState) -> None:
        """Both links are drawn equally long, as the ending counts them."""
        canvas.view(-2.3, 2.3, -2.3, 2.3)
        angles = np.cumsum([state.theta1, state.theta2])
        elbow, tip = np.cumsum(np.stack([np.sin(angles), -np.cos(angles)], axis=1), axis=0)
        canvas.line([(-2.1, 1), (2.1, 1)], "green")
        canvas.line([(0, 0), elbow], "blue", width=0.18)
        canvas.line([elbow, tip], "orange", width=0.18)
        for joint in ((0, 0), elbow):
            canvas.circle(joint, 0.05)

    def _limited(self, state: AcrobotState) -> AcrobotState:
        theta1_dot = jnp.clip(state.theta1_dot, -self.MAX_VEL_1, self.MAX_VEL_1)
        theta2_dot = jnp.clip(state.theta2_dot, -self.MAX_VEL_2, self.MAX_VEL_2)
        return float32(state._replace(theta1_dot=theta1_dot, theta2_dot=theta2_dot))

    def _runge_kutta(self, state: AcrobotState, torque: Array) -> AcrobotState:
        def moved(rate: AcrobotState, seconds: float) -> AcrobotState:
            return jax.tree.map(lambda value, change: value + seconds * change, state, rate)

        k1 = self._rate(state, torque)
        k2 = self._rate(moved(k1, self.dt / 2), torque)
        k3 = self._rate(moved(k2, self.dt / 2), torque)
        k4 = self._rate(moved(k3, self.dt), torque)
        return moved(jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, k1, k2, k3, k4), self.dt / 6)

    def _rate(self, state: AcrobotState, torque: Array) -> AcrobotState:
        m1, m2, l1 = self.LINK_MASS_1, self.LINK_MASS_2, self.LINK_LENGTH_1
        c1, c2 = self.LINK_COM_POS_1, self.LINK_COM_POS_2
        _, _, w1, w2 = state
        (sin1, cos1), (sin2, cos2) = sin_cos(state.theta1), sin_cos(state.theta2)

        coupling = m2 * l1 * c2
        elbow_inertia = m2 * c2**2 + self.LINK_MOI
        shared_inertia = elbow_inertia + coupling * cos2
        pivot_inertia = m1 * c1**2 + m2 * l1**2 + self.LINK_MOI + elbow_inertia + 2 * coupling * cos2

        elbow_load = m2 * c2 * self.g * (sin1 * cos2 + cos1 * sin2)
        pivot_load = (m1 * c1 + m2 * l1) * self.g * sin1 - coupling * w2 * (w2 + 2 * w1) * sin2 + elbow_load
        if self.book_or_nips == "book":
            elbow_load += coupling * w1**2 * sin2

        drive = torque - elbow_load
        per_determinant = 1 / (elbow_inertia * pivot_inertia - shared_inertia**2)
        acc1 = -(shared_inertia * drive + elbow_inertia * pivot_load) * per_determinant
        acc2 = (pivot_inertia * drive + shared_inertia * pivot_load) * per_determinant
        return AcrobotState(w1, w2, acc1, acc2)


def _observe(state: AcrobotState) -> Array:
    (sin1, cos1), (sin2, cos2) = sin_cos(state.theta1), sin_cos(state.theta2)
    return vector(cos1, sin1, cos2, sin2, state.theta1_dot, state.theta2_dot)
