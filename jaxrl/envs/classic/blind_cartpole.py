"""CartPole with its velocities hidden, so that only an agent with memory can balance it."""

import math

from jax import Array

from jaxrl.envs.classic.cartpole import CartPole, CartPoleState
from jaxrl.envs.classic.physics import vector
from jaxrl.envs.spaces import Box


class CartPoleNoVelocity(CartPole):
    """Keep a pole upright without seeing how fast anything moves.

    Observation: cart position and pole angle.
    Action, reward and ending: as in `CartPole`.
    """

    @property
    def observation_space(self) -> Box:
        return Box(-math.inf, math.inf, (2,))

    def observe(self, state: CartPoleState) -> Array:
        return vector(state.x, state.theta)
