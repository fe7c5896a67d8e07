"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018).

The actor, the critics and the buffer hold unit actions: flat, and from -1 to 1. This file imports only public names,
so a copy runs anywhere.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

import jaxrl
from jaxrl import COUNT, FRACTION, POSITIVE, data, nn, require, rl, setting, static

UNIFORM_ENTROPY = math.log(2)


class SACState(NamedTuple):
    actor: nn.Learner  # its parameters are the "network" and the "log_temperature_change"
    critics: nn.Learner
    obs_normalizer: rl.ObsNormalizer
    rewards: rl.Rewards
    action_space: jaxrl.Space
    collector: rl.Collector
    replay: data.Replay
    first_temperature: Array  # what the change is relative to, for a later warm start


class SAC(jaxrl.DeepAgent, data.ReplaySettings):
    """Maximises return plus entropy, and learns the temperature at which its entropy meets a target."""

    preset_name = "sac"

    learning_rate: float | optax.Schedule = 3e-3
    activation: str = "relu"
    buffer_size: int = 100_000
    target_period: int = 1
    tau: float = 0.01
    policy_delay: int = static(1, "Updates of the critics for each one of the actor.", COUNT)
    noise_correlation: float = setting(0.0, "Correlation of exploration noise from one step to the next.", FRACTION)
    temperature: float = setting(1.0, "First weight of entropy against reward.", POSITIVE)
    target_entropy: float | None = setting(-1.0, "Entropy to hold, per action dimension; none fixes the temperature.")

    def validate(self) -> None:
        super().validate()
        require(
            self.target_entropy is None or self.target_entropy < UNIFORM_ENTROPY,
            "target_entropy must be below log 2, the entropy of a uniformly random action.",
        )

    def check(self, env: jaxrl.Env) -> None:
        super().check(env)
        self.require_bounded_actions(env)

    def make_networks(self, env: jaxrl.Env) -> tuple[nn.Network, nn.Network]:
        """The actor, with the head "policy", and the critics, with the head "q"."""
        actor = self.make_mlp(nn.policy_head(env.action_space, per_number=2))
        return actor, self.make_mlp(nn.Head("q"), kind=nn.TwinCritics)

    def init(self, env: jaxrl.Env, key: Array) -> SACState:
        state_key, actor_key, noise_key, rewards_key = rl.split(key, 4)
        critics_key, env_key = rl.split(state_key)
        (actor, critics), optimizer = self.make_networks(env), self.make_optimizer()
        obs_normalizer = rl.ObsNormalizer.create(env.observation_space, self.normalize_obs)
        inputs = obs_normalizer.example()
        noise = jax.random.normal(noise_key, (self.num_envs, nn.action_size(env.action_space)), jnp.float32)
        actor_params = {"network": actor.init_params(actor_key, inputs), "log_temperature_change": jnp.zeros(())}
        return SACState(
            actor=nn.Learner.create(actor, actor_params, optimizer, has_target=False),
            critics=nn.Learner.create(critics, critics.init_params(critics_key, (inputs, noise[:1])), optimizer),
            obs_normalizer=obs_normalizer,
            rewards=self.init_rewards(env, rewards_key),
            action_space=env.action_space,
            collector=rl.Collector(jaxrl.EnvBatch.start(env, env_key, self.num_envs), noise=noise),
            replay=self.init_replay(env, action=noise[0]),
            first_temperature=jnp.asarray(self.temperature, jnp.float32),
        )

    def iterate(self, env: jaxrl.Env, state: SACState, key: Array, clock: jaxrl.Clock) -> tuple[SACState, rl.Metrics]:
        rollout_key, update_key, rewards_key, features_key = rl.split(key, 4)
        act = self.policy(state).explorer(self.is_learning(clock))
        collector, rollout = state.collector.explore(env, rollout_key, self.rollout_steps, act, self.noise_correlation)
        steps = rollout.steps._replace(action=rollout.extras)
        state = state._replace(
            collector=collector,
            replay=self.store(state.replay, steps, clock),
            obs_normalizer=state.obs_normalizer.update(steps.obs),
            rewards=self.update_rewards(state.rewards, steps, rewards_key),
        )
        critics = functools.partial(self.update_critics, clock=clock)
        actor = functools.partial(self.update_actor, clock=clock)
        state, metrics = rl.scan_delayed_updates(critics, actor, state, update_key, self.updates, self.policy_delay)

        def features() -> dict[str, Array]:
            batch = self.sample(state.replay, features_key, clock)
            of_critics = self.critic_outputs(state, state.critics.params.tree, batch.obs, batch.action)
            return nn.named_features({"actor": self.policy(state).outputs(batch.obs), "critic": of_critics})

        return state, self.report(state, steps, rl.only_if(self.is_learning(clock), metrics), features)

    def update_critics(self, state: SACState, key: Array, clock: jaxrl.Clock) -> tuple[SACState, dict[str, Array], Any]:
        batch_key, noise_key = rl.split(key)
        batch = self.sample(state.replay, batch_key, clock, functools.partial(self.reward, state.rewards))
        next_value, _ = self.soft_value(state, self.policy(state), state.critics.target_tree, batch.next_obs, noise_key)
        target = rl.materialize(rl.td_target(batch.reward, next_value, batch.terminated, batch.discount))

        def loss(params: Any) -> tuple[Array, dict[str, Array]]:
            return rl.twin_td_loss(self.critic_outputs(state, params, batch.obs, batch.action)["q"], target)

        optimizer = self.make_optimizer(clock)
        critics, replay, metrics = self.td_update(state.critics, loss, optimizer, state.replay, batch, clock)
        return state._replace(critics=critics, replay=replay), metrics, batch.obs

    def update_actor(
        self, state: SACState, key: Array, obs: Any, clock: jaxrl.Clock
    ) -> tuple[SACState, dict[str, Array]]:
        gradient, metrics = jax.grad(self.actor_loss, has_aux=True)(state.actor.params.tree, state, obs, key)
        if self.target_entropy is not None:  # too much entropy lowers the temperature, and too little raises it
            surplus = metrics["entropy"] - self.target_entropy * nn.action_size(state.action_space)
            gradient["log_temperature_change"] = surplus
        is_due = self.is_learning(clock) & (state.critics.optimizer.updates % self.policy_delay == 0)
        return state._replace(actor=state.actor.step(self.make_optimizer(clock), gradient, is_due)), metrics

    def actor_loss(self, params: Any, state: SACState, obs: Any, key: Array) -> tuple[Array, dict[str, Array]]:
        policy = self.policy(state).replace(params=params["network"])
        value, log_prob = self.soft_value(state, policy, state.critics.params.tree, obs, key)
        loss, entropy = -jnp.stack([value, log_prob]).mean(axis=1)
        return loss, {"policy_loss": loss, "entropy": entropy, "temperature": self.current_temperature(state)}

    def soft_value(
        self, state: SACState, policy: jaxrl.SquashedPolicy, critics: Any, obs: Any, key: Array
    ) -> tuple[Array, Array]:
        """The lower critic's value of a sampled action plus its entropy bonus, and that action's log density."""
        action, log_prob = policy.sample(obs, policy.draw_noise(key, obs))
        q = jnp.minimum(*self.critic_outputs(state, critics, obs, action)["q"])
        return q - self.current_temperature(state) * log_prob, log_prob

    def critic_outputs(self, state: SACState, params: Any, obs: Any, action: Array) -> nn.Outputs:
        return state.critics.network(params, (), (state.obs_normalizer.encode(obs), action))[1]

    def current_temperature(self, state: SACState) -> Array:
        return self.temperature * jnp.exp(state.actor.params.tree["log_temperature_change"])

    def policy(self, state: SACState) -> jaxrl.SquashedPolicy:
        return jaxrl.SquashedPolicy(
            observation_space=state.obs_normalizer.space,
            action_space=state.action_space,
            network=state.actor.network,
            params=state.actor.params.tree["network"],
            moments=state.obs_normalizer.moments,
        )

    def warm_start(self, fresh: SACState, learned: SACState) -> SACState:
        """The learned temperature goes on, unless this agent fixes its own or has another first one."""
        state: SACState = super().warm_start(fresh, learned)
        restarts = self.target_entropy is None or rl.has_changed(learned.first_temperature, fresh.first_temperature)
        weights = state.actor.params.tree
        weights["log_temperature_change"] = jnp.where(restarts, 0, weights["log_temperature_change"])
        actor = state.actor._replace(params=nn.Parameters.pack(weights))
        return state._replace(actor=actor, first_temperature=fresh.first_temperature)
