"""Set-up for the tests of agents with replay."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxrl
from jaxrl.blocks.parameters import Parameters
from jaxrl.blocks.replay import Batch
from tests import probes

KEY = jax.random.key(0)
PROBES = (probes.OneReward, probes.Endless, probes.Delayed, probes.Matching)
STATES = np.arange(2, dtype=np.int32)


class AnyProbe(probes.Probe):
    """The probe at a traced position in PROBES, so that an agent compiles once for all of them."""

    which: int = 0

    def reset(self, key):
        return self._choose([probe.reset(key) for probe in self._probes()], lambda state, obs: (state.inner, obs))

    def step(self, key, state, action):
        timed = jaxrl.EnvState(state, jnp.int32(0))
        steps = [probe.step(key, timed, action) for probe in self._probes()]
        return self._choose(steps, lambda state, step: (state.inner, step))

    def _probes(self):
        return [probe(continuous=self.continuous) for probe in PROBES]

    def _choose(self, outcomes, untimed):
        return jax.tree.map(lambda *leaves: jnp.stack(leaves)[self.which], *(untimed(*one) for one in outcomes))


def fit_probe(agent, probe, steps, continuous=False):
    env = AnyProbe(which=PROBES.index(probe), continuous=continuous, max_steps=5)
    return jaxrl.fit(agent, env, KEY, steps=steps, log_points=4)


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
    return Batch(np.int32([0, 0]), action, reward, np.int32([1, 1]), np.array([False, True]), discount)


def fit_batch(agent, state, batch, key=KEY):
    return jax.jit(type(agent).fit)(agent, state.params.tree, state, batch, key)
