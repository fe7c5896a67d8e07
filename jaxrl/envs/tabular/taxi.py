"""Fetch a passenger and deliver them (Dietterich, 2000)."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.settings import COUNT, FRACTION, require, setting, static
from jaxrl.envs.spaces import Discrete
from jaxrl.envs.tabular.finite import FiniteEnv, Outcome

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas

SIDE = 5
STANDS = {"red": 0, "green": 4, "yellow": 20, "blue": 23}  # cells are row * SIDE + column
WALLED_TO_THE_EAST = (1, 6, 15, 17, 20, 22)
SOUTH, NORTH, EAST, WEST, PICK_UP, DROP_OFF = range(6)
ABOARD = len(STANDS)
RAINY_PROBABILITY = 0.8


def _decode(state: Any) -> tuple[Any, Any, Any]:
    """The taxi's cell, the passenger's stand or `ABOARD`, and the stand that they want."""
    place = state >> 2
    return place // 5, place % 5, state & 3


def _is_among(cell: Array, cells: Any) -> Array:
    # A set of cells is the bits of one number, since a shift is cheaper than a lookup.
    return (jnp.int32(sum(1 << one for one in set(cells))) >> cell) & 1 == 1


def _drive(cell: Array, direction: Array) -> Array:
    """The next cell in a direction, unless a wall or the edge is in the way."""
    no_way_east = [*WALLED_TO_THE_EAST, *range(SIDE - 1, SIDE**2, SIDE)]
    south, north = (direction == SOUTH) & (cell < SIDE * (SIDE - 1)), (direction == NORTH) & (cell >= SIDE)
    east = (direction == EAST) & ~_is_among(cell, no_way_east)
    west = (direction == WEST) & ~_is_among(cell, [(one + 1) % SIDE**2 for one in no_way_east])
    return cell + SIDE * (south.astype(jnp.int32) - north) + east - west


class Taxi(FiniteEnv):
    """Drive round a 5x5 town, pick the passenger up at one of four stands, and drop them off at another.

    Observation: `((row * 5 + column) * 5 + passenger) * 4 + destination`; passenger 4 is in the taxi.
    Action: south, north, east, west, pick up or drop off.
    Reward: 20 for the delivery, -10 for picking up or dropping off where that cannot be done, and otherwise -1.
    Ending: the delivery.
    """

    max_steps: int | None = setting(200, "Steps after which an episode is truncated.", COUNT)
    is_rainy: bool = static(False, "Whether a move can skid to either side.")
    rainy_probability: float = setting(RAINY_PROBABILITY, "In the rain, the probability of not skidding.", FRACTION)

    setting_hints: ClassVar[Mapping[str, str]] = {
        **FiniteEnv.setting_hints,
        **dict.fromkeys(("fickle_passenger", "fickle_probability"), "this passenger keeps to one destination"),
    }

    def validate(self) -> None:
        require(
            self.is_rainy or abs(self.rainy_probability - RAINY_PROBABILITY) < 1e-6,
            "rainy_probability has no effect without is_rainy.",
        )

    @property
    def observation_space(self) -> Discrete:
        return Discrete(500)

    @property
    def action_space(self) -> Discrete:
        return Discrete(6)

    def starts(self) -> Array:
        _, passenger, destination = _decode(np.arange(500))
        return jnp.asarray(np.flatnonzero((passenger != ABOARD) & (passenger != destination)), jnp.int32)

    def branches(self, state: Array, action: Array) -> Array:
        """In the rain: go straight, or skid to one side or the other."""
        if not self.is_rainy:
            return super().branches(state, action)
        return jnp.where(jnp.arange(3) == 0, self.rainy_probability, (1 - self.rainy_probability) / 2)

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        cell, passenger, destination = _decode(state)
        moved = _drive(cell, action)
        if self.is_rainy:  # a taxi that does not move does not skid
            sideways = jnp.where(action < EAST, EAST, SOUTH) + branch - 1
            moved = jnp.where((branch > 0) & (moved != cell), _drive(cell, sideways), moved)

        stand = sum((index + 1) * (cell == one) for index, one in enumerate(STANDS.values())) - 1  # -1 off the stands
        boards = (action == PICK_UP) & (passenger == stand)
        alights = (action == DROP_OFF) & (passenger == ABOARD) & (stand >= 0)
        delivered = alights & (stand == destination)
        passenger = jnp.where(boards, ABOARD, jnp.where(alights, stand, passenger))
        reward = jnp.where(delivered, 20.0, jnp.where((action < PICK_UP) | boards | alights, -1.0, -10.0))
        return Outcome((moved * 5 + passenger) * 4 + destination, reward, delivered)

    def resting(self) -> Array:
        _, passenger, destination = _decode(jnp.arange(500))
        return passenger == destination

    def draw(self, canvas: "Canvas", state: Array) -> None:
        cell, passenger, destination = _decode(int(state))
        stands = list(STANDS.values())
        colors = np.zeros(SIDE**2, int)
        colors[stands] = 1 + np.arange(len(stands))
        canvas.grid(colors.reshape(SIDE, SIDE), ["light", *STANDS])

        def centre(cell: int) -> np.ndarray:
            return np.array([cell % SIDE, -(cell // SIDE)])

        for walled in WALLED_TO_THE_EAST:
            canvas.line(centre(walled) + np.array([(0.5, -0.5), (0.5, 0.5)]), width=0.08)
        house = np.array([(-0.36, -0.38), (0.36, -0.38), (0.36, 0.15), (0, 0.42), (-0.36, 0.15)])
        canvas.polygon(centre(stands[destination]) + house, "paper")
        canvas.rectangle(centre(cell) - (0.3, 0.2), centre(cell) + np.array([0.3, 0.2]), "orange", radius=0.1)
        canvas.circle(centre(cell if passenger == ABOARD else stands[passenger]), 0.13 if passenger == ABOARD else 0.2)
