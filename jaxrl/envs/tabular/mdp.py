"""A finite environment made from a user's own arrays."""

from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys, short_axis
from jaxrl.core.settings import require, setting
from jaxrl.envs.masks import STATE
from jaxrl.envs.spaces import ACTION_MASK, Box, Dict, Discrete, Space
from jaxrl.envs.tabular.finite import FiniteEnv, Outcome, Tables, as_array, observation, require_probabilities

if TYPE_CHECKING:
    from jaxrl.envs.drawing.canvas import Canvas


class MDP(FiniteEnv):
    """A Markov decision process written out as sparse arrays; `from_dense` takes the textbook's dense ones.

    Each action in each state has a few branches. `next_state`, `reward` and `terminated` are broadcast against
    `probability`, which is [state, action, branch].

    Observation: the state's number. With `action_mask`, a dictionary of that `state` and its row of the mask.
    Action: a number that indexes the second axis of the arrays.
    Reward: that of the branch taken.
    Ending: a branch that is `terminated`.
    """

    probability: Any = setting(doc="The probability of each branch, as [state, action, branch].")
    next_state: Any = setting(doc="The state that each branch leads to.")
    reward: Any = setting(doc="The reward of each branch.")
    terminated: Any = setting(False, "Whether each branch ends the episode.")
    start: Any = setting(0, "The first state, or a probability for each state.")
    action_mask: Any = setting(None, "Whether each action is legal, as [state, action]; none if all are.")

    @classmethod
    def from_dense(
        cls, transitions: Any, rewards: Any, terminal: Any = None, *, action_mask: Any = None, **settings: Any
    ) -> Self:
        """From `transitions[state, action, next_state]`, and rewards by [state], [state, action] or all three.

        `terminal` marks, for each state, whether entering it ends the episode. `action_mask[state, action]` marks
        the legal actions; the rows of the others may be all zeros.

        >>> MDP.from_dense([[[0.5, 0.5]], [[0, 1]]], [1, 0], terminal=[False, True]).action_space
        Discrete(n=1)
        """
        dense, rewards = as_array("transitions", transitions), as_array("rewards", rewards)
        shape = dense.shape
        require(
            len(shape) == 3 and shape[0] == shape[2] and dense.size > 0,
            f"transitions must be [state, action, next_state], not of the shape {shape}.",
        )
        require(
            rewards.ndim > 0 and rewards.shape == shape[: rewards.ndim],
            f"rewards must have the shape {shape[:1]}, {shape[:2]} or {shape}, not {rewards.shape}.",
        )
        ends = np.zeros(len(dense), bool) if terminal is None else as_array("terminal", terminal)
        require(ends.shape == shape[:1] and ends.dtype == bool, "terminal must be True or False for each state.")
        is_unused, states = ends[:, None, None], np.arange(len(dense), dtype=np.int32)
        if action_mask is not None:
            action_mask = _as_mask(action_mask)
            _require_mask_shape(action_mask, shape)
            is_unused = is_unused | ~action_mask[..., None]
        arrays: Any = jnp if any(isinstance(x, jax.core.Tracer) for x in (dense, rewards, is_unused)) else np

        # Whatever the rows of a terminal state or a forbidden action say, it stays where it is and pays 0.
        dense = arrays.where(is_unused, states[:, None, None] == states, dense)
        rewards = arrays.where(is_unused, 0, rewards.reshape(rewards.shape + (1,) * (3 - rewards.ndim)))
        require_probabilities("transitions", dense)
        successors = np.broadcast_to(states, shape)
        if arrays is np:  # traced arrays cannot tell which branches to leave out
            successors = np.argsort(dense == 0, axis=-1, kind="stable")[..., : (dense != 0).sum(-1).max()]
        probability, reward = (
            arrays.take_along_axis(arrays.broadcast_to(x, shape), successors, -1) for x in (dense, rewards)
        )
        return cls(
            probability=probability,
            next_state=successors,
            reward=reward,
            terminated=ends[successors],
            action_mask=action_mask,
            **settings,
        )

    def convert(self, name: str, value: Any) -> Any:
        if name == "action_mask":
            return None if value is None else _as_mask(value)
        return as_array(name, value) if name in Tables._fields else super().convert(name, value)

    def validate(self) -> None:
        shape = self.probability.shape
        require(len(shape) == 3 and 0 not in shape, f"probability must be [state, action, branch], not {shape}.")
        probability = self.probability
        if self.action_mask is not None:
            _require_mask_shape(self.action_mask, shape)
            is_legal = self.action_mask[..., None]
            probability = probability * is_legal + ~is_legal / shape[2]  # a forbidden action needs no branches
        require_probabilities("probability", probability)
        for name in ("next_state", "reward", "terminated"):
            given = getattr(self, name).shape
            fits = given == () or (len(given) == 3 and all(size in (1, full) for size, full in zip(given, shape)))
            require(fits, f"{name} must be one number, or have three axes that broadcast to {shape}, not {given}.")
        for name, states in (("next_state", self.next_state), *[("start", self.start)] * (self.start.ndim == 0)):
            is_state = states.dtype.kind in "iu" and (states >= 0) & (states < shape[0])
            require(is_state, f"{name} must hold integers from 0 to {shape[0] - 1}.")
        if self.start.ndim:
            require(self.start.shape == shape[:1], f"start must be a state, or {shape[0]} probabilities.")
            require_probabilities("start", self.start)

    @property
    def observation_space(self) -> Space:
        states, actions, _ = self.probability.shape
        if self.action_mask is None:
            return Discrete(states)
        return Dict({STATE: Discrete(states), ACTION_MASK: Box(0, 1, (actions,), bool)})

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.probability.shape[1])

    def start_probabilities(self) -> Array:
        start = jnp.asarray(self.start)
        return (start if start.ndim else jnp.arange(len(self.probability)) == start).astype(float)

    def reset(self, key: Array) -> tuple[Array, Any]:
        if np.ndim(self.start):
            state = short_axis.draw(self.start_probabilities(), keys.uniform(keys.fast_key(key)))
        else:
            state = jnp.asarray(self.start, jnp.int32)
        return state, observation(self, state)

    def legal_actions(self, state: Array) -> Array | None:
        return None if self.action_mask is None else jnp.asarray(self.action_mask)[state]

    def branches(self, state: Array, action: Array) -> Array:
        return jnp.asarray(self.probability, float)[state, action]

    def outcome(self, state: Array, action: Array, branch: Array) -> Outcome:
        columns = self.next_state, self.reward, self.terminated
        return Outcome(*(jnp.broadcast_to(x, self.probability.shape)[state, action, branch] for x in columns))

    def draw(self, canvas: "Canvas", state: Array) -> None:
        """The states on a circle, clockwise from the top, with an arrow to each that the current one can lead to."""
        count = len(self.probability)
        angles = 2 * np.pi * np.arange(count) / count
        places, radius = np.stack([np.sin(angles), np.cos(angles)], -1), min(0.15, 2.5 / count)
        canvas.view(-1.25, 1.25, -1.25, 1.25)
        is_legal = True if self.action_mask is None else self.action_mask[state, :, None]
        is_possible = is_legal & (self.probability[state] > 0)
        successors = np.broadcast_to(self.next_state, self.probability.shape)[state][is_possible]
        for other in np.setdiff1d(successors, state):
            way = places[other] - places[state]
            canvas.arrow(places[state], places[other] - radius * way / np.linalg.norm(way), "gray")
        for number in range(0, count, 1 + count // 1000):
            canvas.circle(places[number], radius, "light")
        canvas.circle(places[state], max(radius, 0.03), "blue")
        for number in range(count if count <= 40 else 0):
            canvas.text(places[number], number, "paper" if number == state else "ink", radius)

    def __repr__(self) -> str:
        return f"MDP({' x '.join(map(str, np.shape(self.probability)))})"


def _as_mask(value: Any) -> Any:
    mask = as_array("action_mask", value)
    require((mask == 0) | (mask == 1), "action_mask must hold True or False for each action of each state.")
    return mask.astype(bool)


def _require_mask_shape(mask: Any, shape: tuple[int, ...]) -> None:
    require(
        mask.shape == shape[:2], f"action_mask must be [state, action], of the shape {shape[:2]}, not {mask.shape}."
    )
