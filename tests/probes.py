"""Tiny environments whose true values are known. Each isolates one thing that a learner can get wrong.

Observations are Discrete, so tables and networks both take them. With `continuous`, the action is a Box from -1
to 1, and its sign stands for action 0 or 1.
"""

import jax
import jax.numpy as jnp

import jaxrl


class Probe(jaxrl.Env):
    continuous: bool = False

    @property
    def observation_space(self):
        return jaxrl.Discrete(2)

    @property
    def action_space(self):
        return jaxrl.Box(-1, 1, (1,)) if self.continuous else jaxrl.Discrete(2)

    def reset(self, key):
        return 0, 0

    def choice(self, action):
        return (action[0] > 0).astype(jnp.int32) if self.continuous else action


class OneReward(Probe):
    """One step that pays 1 and terminates: state 0 is worth 1."""

    def step(self, key, state, action):
        return state, jaxrl.Step(state, 1.0, True)


class Endless(Probe):
    """Pays 1 for ever, and is only truncated: state 0 is worth 1 / (1 - gamma)."""

    max_steps: int | None = jaxrl.setting(5)

    def step(self, key, state, action):
        return state, jaxrl.Step(state, 1.0)


class Delayed(Probe):
    """Pays 0, then 1 and terminates: states 0 and 1 are worth gamma and 1."""

    def step(self, key, state, action):
        return jnp.ones_like(state), jaxrl.Step(jnp.ones_like(state), state.astype(jnp.float32), state == 1)


class Matching(Probe):
    """Starts in either state, and pays 1 for the action that equals it and -1 for the other."""

    def reset(self, key):
        state = jax.random.bernoulli(key).astype(jnp.int32)
        return state, state

    def step(self, key, state, action):
        return state, jaxrl.Step(state, jnp.where(self.choice(action) == state, 1.0, -1.0), True)


class Counter(Probe):
    """Shows the steps taken so far and pays 1 for each, until it is truncated."""

    max_steps: int | None = jaxrl.setting(3)

    @property
    def observation_space(self):
        return jaxrl.Discrete(8)

    def step(self, key, state, action):
        return state + 1, jaxrl.Step(state + 1, 1.0)


KNOWN_VALUES = (OneReward, Endless, Delayed, Matching)


class AnyProbe(Probe):
    """The probe at a traced position in KNOWN_VALUES, so that an agent compiles once for all of them."""

    max_steps: int | None = jaxrl.setting(5)
    position: int = 0
    pay: float = 1.0  # multiplies every reward

    @classmethod
    def of(cls, probe, **settings):
        return cls(position=KNOWN_VALUES.index(probe), **settings)

    def reset(self, key):
        return self._choose([probe.reset(key) for probe in self._probes()])

    def step(self, key, state, action):
        state, step = self._choose([probe.step(key, state, action) for probe in self._probes()])
        return state, step._replace(reward=self.pay * step.reward)

    def _probes(self):
        return [probe(max_steps=None, continuous=self.continuous) for probe in KNOWN_VALUES]

    def _choose(self, outcomes):
        return jax.tree.map(lambda *leaves: jnp.stack(leaves)[self.position], *outcomes)
