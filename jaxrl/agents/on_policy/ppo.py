"""Proximal policy optimisation (Schulman et al., 2017)."""

import functools

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.on_policy.actor_critic import ActorCritic, Sample
from jaxrl.agents.on_policy.base import OnPolicyState
from jaxrl.core import keys, trees
from jaxrl.core.settings import COUNT, FRACTION, POSITIVE, setting, static
from jaxrl.envs.base import Env
from jaxrl.rl import losses
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics


class PPO(ActorCritic):
    """Collects a rollout, then takes several passes of small, clipped policy-gradient steps over it."""

    figures = (*ActorCritic.figures, "approx_kl", "clip_fraction")

    num_envs: int = 4
    epochs: int = static(4, "Passes over each rollout.", COUNT)
    minibatches: int = static(4, "Gradient steps in each pass.", COUNT)
    gae_lambda: float = setting(0.95, "Trust in sampled rewards over the critic, for advantages.", FRACTION)
    clip_eps: float = setting(0.2, "How far an action's probability ratio may move from 1.", POSITIVE)

    def validate(self) -> None:
        super().validate()
        self.require_even(self.minibatches)

    def iterate(self, env: Env, state: OnPolicyState, key: Array, clock: Clock) -> tuple[OnPolicyState, Metrics]:
        rollout_key, shuffle_key = keys.split(key)
        state, rollout = self.collect(env, state, rollout_key)
        samples, metrics = self.judge(state, rollout, self.gae_lambda)
        loss, samples = functools.partial(self.batch_loss, state), trees.merge_leading(samples)
        state, figures = self.descend(loss, state, samples, shuffle_key, clock, self.epochs, self.minibatches)
        return state.having_seen(samples.obs), {**metrics, **figures}

    def objective(self, log_prob: Array, sample: Sample) -> tuple[Array, ...]:
        log_ratio = log_prob - sample.log_prob
        policy_loss = losses.clipped_surrogate(log_ratio, sample.advantage, self.clip_eps)
        return policy_loss, losses.approximate_kl(log_ratio), jnp.abs(jnp.exp(log_ratio) - 1) > self.clip_eps
