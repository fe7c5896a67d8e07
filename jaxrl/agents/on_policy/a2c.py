"""Advantage actor-critic: the synchronous form of A3C (Mnih et al., 2016)."""

import functools

import optax
from jax import Array

from jaxrl.agents.on_policy.actor_critic import ActorCritic
from jaxrl.agents.on_policy.base import OnPolicyState
from jaxrl.core import keys, trees
from jaxrl.core.settings import FRACTION, setting
from jaxrl.envs.base import Env
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics


class A2C(ActorCritic):
    """Takes one policy-gradient step on each short rollout, with the critic standing in for all that comes later."""

    learning_rate: float | optax.Schedule = 3e-3
    learning_rate_decay: float = 1.0
    num_envs: int = 16
    rollout_steps: int = 16
    gae_lambda: float = setting(0.95, "Trust in sampled rewards over the critic, for advantages.", FRACTION)

    def iterate(self, env: Env, state: OnPolicyState, key: Array, clock: Clock) -> tuple[OnPolicyState, Metrics]:
        rollout_key, learn_key = keys.split(key)
        state, rollout = self.collect(env, state, rollout_key)
        samples, metrics = self.judge(state, rollout, self.gae_lambda)
        loss, samples = functools.partial(self.batch_loss, state), trees.merge_leading(samples)
        state, figures = self.descend(loss, state, samples, learn_key, clock, epochs=1, minibatches=1)
        return state.having_seen(samples.obs), {**metrics, **figures}
