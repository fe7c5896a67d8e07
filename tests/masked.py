"""Environments that forbid actions."""

import jax.numpy as jnp
import numpy as np

import jaxrl

BRIBE = 100.0  # what a forbidden action pays, so that any use of one shows


def mask_space(size):
    return jaxrl.Box(0, 1, (size,), bool)


def ladder(**settings):
    """Three rungs, of which each forbids another action. Of the two legal ones, the first pays -1 and the second -2."""
    legal = np.vstack([~np.eye(3, dtype=bool), np.zeros(3, bool)])
    reward = np.array([[BRIBE, -1, -2], [-1, BRIBE, -2], [-1, -2, BRIBE], [0, 0, 0]])[..., None]
    next_state = np.minimum(np.arange(4) + 1, 3)[:, None, None]
    arrays = {"next_state": next_state, "reward": reward, "terminated": next_state == 3, "action_mask": legal}
    return jaxrl.MDP(probability=np.ones((4, 3, 1)), **arrays | settings)


class NoBumping(jaxrl.GridWorld):
    """A gridworld in which a move must lead to another cell."""

    @property
    def observation_space(self):
        return jaxrl.Dict({"cell": super().observation_space, "action_mask": mask_space(4)})

    def legal_actions(self, state):
        return self.neighbour(state, jnp.arange(4)) != state


class Dials(jaxrl.Env):
    """Two dials, each of which must be turned to a new position at every step."""

    max_steps = 5

    @property
    def observation_space(self):
        return jaxrl.Dict({"dials": self.action_space, "action_mask": mask_space(5)})

    @property
    def action_space(self):
        return jaxrl.MultiDiscrete([2, 3])

    def observe(self, dials):
        return {"dials": dials, "action_mask": jnp.append(jnp.arange(2) != dials[0], jnp.arange(3) != dials[1])}

    def reset(self, key):
        return self.action_space.example(), self.observe(self.action_space.example())

    def step(self, key, dials, action):
        return action, jaxrl.Step(self.observe(action), jnp.where((action == dials).any(), jnp.nan, 1.0))
