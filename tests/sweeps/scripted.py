"""An agent whose score at every iteration is written down beforehand, for tests of what a search decides."""

import jax.numpy as jnp

import jaxrl


class Lever(jaxrl.Env):
    """Pays the action, once."""

    observation_space = property(lambda _: jaxrl.Discrete(1))
    action_space = property(lambda _: jaxrl.Box(-1e4, 1e4, ()))

    def reset(self, key):
        return jnp.int32(0), jnp.int32(0)

    def step(self, key, state, action):
        return state, jaxrl.Step(state, action, jnp.bool_(True), jnp.bool_(False))


class Pull(jaxrl.Policy):
    learns_distribution = True

    greedy: object
    sampled: object

    def act(self, carry, obs, key):
        return carry, jnp.full(len(obs), self.greedy if key is None else self.sampled)


class Scripted(jaxrl.Agent):
    """After its warm-up, its score falls by `pace` an iteration for `dip` iterations, and then rises from 0."""

    pace: float = 1.0
    warmup: int = 0
    dip: int = 0
    greedy_share: float = 1.0  # of the sampled score

    @property
    def warmup_iterations(self):
        return self.warmup

    def init(self, env, key):
        return jnp.int32(0)

    def iterate(self, env, iterations, key, clock):
        return iterations + 1, {}

    def policy(self, iterations):
        updates = jnp.maximum(iterations - self.warmup, 0)
        score = self.pace * jnp.where(updates < self.dip, -updates, updates - self.dip)
        spaces = {"observation_space": Lever().observation_space, "action_space": Lever().action_space}
        return Pull(**spaces, greedy=self.greedy_share * score, sampled=score)


def search(strategy, paces, out=None, **settings):
    options = {"steps": 900, "tile_width": 4, "log_points": 10, "progress": False}
    return jaxrl.sweep(Scripted(**settings), Lever(), {"pace": list(paces)}, strategy=strategy, out=out, **options)
