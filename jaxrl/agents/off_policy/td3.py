"""Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018).

The actor, the critics and the buffer hold unit actions: flat, and from -1 to 1. This file imports only public names,
so a copy runs anywhere.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

import jaxrl
from jaxrl import COUNT, FRACTION, NON_NEGATIVE, data, nn, rl, setting, static


class TD3State(NamedTuple):
    actor: nn.Learner
    critics: nn.Learner
    obs_normalizer: rl.ObsNormalizer
    rewards: rl.Rewards
    action_space: jaxrl.Space
    collector: rl.Collector
    replay: data.Replay


class TD3(jaxrl.DeepAgent, data.ReplaySettings):
    """Moves a deterministic actor up its first critic's slope. Noise is in units of half an action's range."""

    preset_name = "td3"

    learning_rate: float | optax.Schedule = 3e-3
    activation: str = "relu"
    buffer_size: int = 100_000
    rollout_steps: int = 2
    updates: int = 2
    target_period: int = 1
    tau: float = 0.01
    policy_delay: int = static(2, "Updates of the critics for each one of the actor.", COUNT)
    noise_correlation: float = setting(0.0, "Correlation of exploration noise from one step to the next.", FRACTION)
    exploration_noise: float = setting(0.2, "Deviation of the noise on actions while training.", NON_NEGATIVE)
    target_noise: float = setting(0.2, "Deviation of the noise on the next action in a target.", NON_NEGATIVE)
    target_noise_clip: float = setting(0.5, "Largest size of the noise in a target.", NON_NEGATIVE)

    def check(self, env: jaxrl.Env) -> None:
        super().check(env)
        self.require_bounded_actions(env)

    def make_networks(self, env: jaxrl.Env) -> tuple[nn.Network, nn.Network]:
        """The actor, with the head "policy", and the critics, with the head "q"."""
        return self.make_mlp(nn.policy_head(env.action_space)), self.make_mlp(nn.Head("q"), kind=nn.TwinCritics)

    def init(self, env: jaxrl.Env, key: Array) -> TD3State:
        state_key, actor_key, noise_key, rewards_key = rl.split(key, 4)
        critics_key, env_key = rl.split(state_key)
        (actor, critics), optimizer = self.make_networks(env), self.make_optimizer()
        obs_normalizer = rl.ObsNormalizer.create(env.observation_space, self.normalize_obs)
        inputs = obs_normalizer.example()
        noise = jax.random.normal(noise_key, (self.num_envs, nn.action_size(env.action_space)), jnp.float32)
        return TD3State(
            actor=nn.Learner.create(actor, actor.init_params(actor_key, inputs), optimizer),
            critics=nn.Learner.create(critics, critics.init_params(critics_key, (inputs, noise[:1])), optimizer),
            obs_normalizer=obs_normalizer,
            rewards=self.init_rewards(env, rewards_key),
            action_space=env.action_space,
            collector=rl.Collector(jaxrl.EnvBatch.start(env, env_key, self.num_envs), noise=noise),
            replay=self.init_replay(env, action=noise[0]),
        )

    def iterate(self, env: jaxrl.Env, state: TD3State, key: Array, clock: jaxrl.Clock) -> tuple[TD3State, rl.Metrics]:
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

    def update_critics(self, state: TD3State, key: Array, clock: jaxrl.Clock) -> tuple[TD3State, dict[str, Array], Any]:
        batch_key, noise_key = rl.split(key)
        batch = self.sample(state.replay, batch_key, clock, functools.partial(self.reward, state.rewards))
        next_q = self.next_q(state, batch.next_obs, noise_key)
        target = rl.materialize(rl.td_target(batch.reward, next_q, batch.terminated, batch.discount))

        def loss(params: Any) -> tuple[Array, dict[str, Array]]:
            return rl.twin_td_loss(self.critic_outputs(state, params, batch.obs, batch.action)["q"], target)

        optimizer = self.make_optimizer(clock)
        critics, replay, metrics = self.td_update(state.critics, loss, optimizer, state.replay, batch, clock)
        return state._replace(critics=critics, replay=replay), metrics, batch.obs

    def next_q(self, state: TD3State, next_obs: Any, key: Array) -> Array:
        """The lower target critic's value of the target actor's action, smoothed by clipped noise."""
        policy, limit = self.policy(state).replace(params=state.actor.target_tree), self.target_noise_clip
        noise = jnp.clip(self.target_noise * policy.draw_noise(key, next_obs), -limit, limit)
        action = rl.materialize(jnp.clip(policy.greedy(next_obs) + noise, -1, 1))
        return jnp.minimum(*self.critic_outputs(state, state.critics.target_tree, next_obs, action)["q"])

    def update_actor(
        self, state: TD3State, key: Array, obs: Any, clock: jaxrl.Clock
    ) -> tuple[TD3State, dict[str, Array]]:
        gradient, metrics = jax.grad(self.actor_loss, has_aux=True)(state.actor.params.tree, state, obs)
        is_due = self.is_learning(clock) & (state.critics.optimizer.updates % self.policy_delay == 0)
        return state._replace(actor=state.actor.step(self.make_optimizer(clock), gradient, is_due, self.tau)), metrics

    def actor_loss(self, params: Any, state: TD3State, obs: Any) -> tuple[Array, dict[str, Array]]:
        action = self.policy(state).replace(params=params).greedy(obs)
        [q] = self.critic_outputs(state, state.critics.params.tree[:1], obs, action)["q"]
        return -q.mean(), {"policy_loss": -q.mean()}

    def critic_outputs(self, state: TD3State, params: Any, obs: Any, action: Array) -> nn.Outputs:
        return state.critics.network(params, (), (state.obs_normalizer.encode(obs), action))[1]

    def policy(self, state: TD3State) -> jaxrl.DeterministicPolicy:
        return jaxrl.DeterministicPolicy(
            observation_space=state.obs_normalizer.space,
            action_space=state.action_space,
            network=state.actor.network,
            params=state.actor.params.tree,
            moments=state.obs_normalizer.moments,
            deviation=self.exploration_noise,
        )
