"""Set-up for the tests of agents with replay."""

import jax
import numpy as np

import jaxrl
from jaxrl.data import ReplayBatch
from jaxrl.nn import Parameters
from tests import probes

KEY = jax.random.key(0)
STATES = np.arange(2, dtype=np.int32)


def fit_probe(agent, probe, steps, **settings):
    return jaxrl.fit(agent, probes.AnyProbe.of(probe, **settings), KEY, steps=steps, log_points=4)


def blank_state(agent, env):
    """A state of the right shape that is all zeros, made without compiling."""
    shapes = jax.eval_shape(agent.init, env, KEY)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)._replace(action_space=env.action_space)


def linear(*rows):
    """A network without hidden layers. On one-hot observations it is a table with these rows."""
    kernel = np.float32(rows)
    return {"layers": [{"kernel": kernel, "bias": np.zeros(kernel.shape[1], np.float32)}]}


pack = jax.jit(Parameters.pack)


def from_0_to_1(action, reward, discount):
    """A step from state 0 to state 1, twice: the second terminates."""
    action, reward = np.array([action] * 2), np.float32([reward] * 2)
    return ReplayBatch(np.int32([0, 0]), action, reward, np.int32([1, 1]), np.array([False, True]), discount, STATES)
