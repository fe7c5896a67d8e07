"""Proximal policy optimisation (Schulman et al., 2017). It imports only public names, so a copy runs anywhere."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jaxrl
from jaxrl import COUNT, FRACTION, NON_NEGATIVE, POSITIVE, data, nn, require, rl, setting, static


class PPOState(NamedTuple):
    network: nn.Towers
    params: nn.Parameters
    optimizer: nn.OptimizerState
    obs_normalizer: rl.ObsNormalizer
    rewards: rl.Rewards
    action_space: jaxrl.Space
    collector: rl.Collector


class PPOBatch(NamedTuple):
    """What the loss learns from: a row for each step, with all that was known of it when it was taken."""

    steps: jaxrl.Transition
    carry: Any
    extras: dict[str, Array]  # what `act` recorded
    distribution: nn.Distribution
    action: Array  # as it was drawn, before any stretching or clipping
    log_prob: Array
    value: Array
    advantage: Array
    target: Array  # for the critic


class PPO(jaxrl.DeepAgent):
    """Collects a rollout, then takes several passes of small, clipped policy-gradient steps over it."""

    preset_name = "ppo"

    num_envs: int = 4
    rollout_steps: int = 128
    max_grad_norm: float | None = 0.5
    epochs: int = static(4, "Passes over each rollout.", COUNT)
    minibatches: int = static(4, "Gradient steps in each pass.", COUNT)
    gae_lambda: float = setting(0.95, "Trust in sampled rewards over the critic, for advantages.", FRACTION)
    clip_eps: float = setting(0.2, "How far an action's probability ratio may move from 1.", POSITIVE)
    entropy_coef: float = setting(0.01, "Weight of the entropy bonus.", NON_NEGATIVE)
    value_coef: float = setting(0.5, "Weight of the critic's loss.", NON_NEGATIVE)
    normalize_advantages: bool = static(True, "Standardise the advantages of each rollout.")
    shared_torso: bool = static(False, "Make the actor and the critic two heads of one network.")
    memory_size: int | None = static(None, "Numbers that a recurrent unit carries; none for no memory.", COUNT)
    noise_correlation: float | None = setting(
        None, "Correlation of continuous actions' noise from one step to the next; none for independent.", FRACTION
    )

    def validate(self) -> None:
        super().validate()
        self.require_even_minibatches(self.minibatches, sequences=self.memory_size is not None)
        require(
            self.steps_per_iteration > 1 or not self.normalize_advantages,
            "normalize_advantages would turn a rollout's only advantage into 0; set it to false.",
        )
        has_torso = bool(self.hidden) or self.network is not None or self.memory_size is not None
        self.require_effect(has_torso, "without a layer to share", "shared_torso")

    def check(self, env: jaxrl.Env) -> None:
        super().check(env)
        require(
            isinstance(env.action_space, jaxrl.Discrete | jaxrl.MultiDiscrete | jaxrl.Box),
            f"{type(self).__name__} needs Discrete, MultiDiscrete or Box actions.",
        )
        self.require_effect(isinstance(env.action_space, jaxrl.Box), "on discrete actions", "noise_correlation")

    def make_network(self, env: jaxrl.Env) -> nn.Towers:
        """Networks with the heads "policy" and "value". The one called "actor" is all that a saved policy keeps."""
        mlp = functools.partial(self.make_mlp, memory_size=self.memory_size)
        policy, value = nn.policy_head(env.action_space), nn.Head("value")
        if self.shared_torso:
            return nn.Towers({"actor": mlp(policy, value)})
        return nn.Towers({"actor": mlp(policy), "critic": mlp(value)})

    def init(self, env: jaxrl.Env, key: Array) -> PPOState:
        params_key, env_key, rewards_key = rl.split(key, 3)
        network, size = self.make_network(env), nn.action_size(env.action_space)
        obs_normalizer = rl.ObsNormalizer.create(env.observation_space, self.normalize_obs)
        log_std = jnp.zeros(size) if isinstance(env.action_space, jaxrl.Box) else None
        params = nn.Parameters.pack(network.init_params(params_key, obs_normalizer.example()) | {"log_std": log_std})
        noise_size = None if self.noise_correlation is None else size
        return PPOState(
            network=network,
            params=params,
            optimizer=self.make_optimizer().init(params),
            obs_normalizer=obs_normalizer,
            rewards=self.init_rewards(env, rewards_key),
            action_space=env.action_space,
            collector=rl.Collector.start(env, env_key, self.num_envs, network.init_carry(), noise_size),
        )

    def iterate(self, env: jaxrl.Env, state: PPOState, key: Array, clock: jaxrl.Clock) -> tuple[PPOState, rl.Metrics]:
        rollout_key, shuffle_key, rewards_key = rl.split(key, 3)
        state, rollout = self.collect(env, state, rollout_key)
        state = state._replace(rewards=self.update_rewards(state.rewards, rollout.steps, rewards_key))
        batch = self.compute_advantages(state, rollout)
        state, metrics = self.update(state, batch, shuffle_key, clock)
        # Only now, so that the networks learn from the very inputs that they acted on.
        state = state._replace(obs_normalizer=state.obs_normalizer.update(rollout.steps.obs))

        metrics = {**metrics, "explained_variance": rl.explained_variance(batch.value, batch.target)}
        return state, self.report(state, rollout.steps, metrics, lambda: self.model(state).features(rollout))

    def collect(self, env: jaxrl.Env, state: PPOState, key: Array) -> tuple[PPOState, rl.Rollout]:
        act, first_carry = functools.partial(self.act, self.model(state)), state.network.init_carry()
        collector, rollout = state.collector.collect(
            env, key, self.rollout_steps, act, first_carry, self.noise_correlation
        )
        return state._replace(collector=collector), rollout

    def act(
        self, model: jaxrl.ActorPolicy, carry: Any, obs: Any, key: Array, noise: Array | None
    ) -> tuple[Any, Array, dict[str, Array]]:
        """The next carry, the actions, and what to record of them."""
        carry, outputs = model.apply(carry, obs)
        distribution = outputs["distribution"]
        action = distribution.sample(key) if noise is None else distribution.at(noise)
        return carry, model.to_action(action), {"policy": outputs["policy"], "action": action}

    def compute_advantages(self, state: PPOState, rollout: rl.Rollout) -> PPOBatch:
        """The rollout, as [time, env, ...], with each step's advantage and the critic's target."""
        model, steps, action = self.model(state), rollout.steps, rollout.extras["action"]
        value, next_value = rl.rollout_values(lambda carry, obs: model.apply(carry, obs)[1]["value"], rollout)
        reward = self.reward(state.rewards, steps)
        advantage = rl.gae(reward, value, next_value, steps.terminated, steps.truncated, self.gamma, self.gae_lambda)
        distribution = model.distribution(rollout.extras["policy"], steps.obs)
        return PPOBatch(
            steps=steps,
            carry=rollout.carry,
            extras=rollout.extras,
            distribution=jax.tree.map(lambda x: jnp.broadcast_to(x, (*value.shape, x.shape[-1])), distribution),
            action=action,
            log_prob=distribution.log_prob(action),
            value=value,
            advantage=rl.standardize(advantage) if self.normalize_advantages else advantage,
            target=value + advantage,
        )

    def update(self, state: PPOState, batch: PPOBatch, key: Array, clock: jaxrl.Clock) -> tuple[PPOState, rl.Metrics]:
        """One gradient step for each minibatch of each epoch. With memory, a minibatch holds whole sequences."""
        optimizer = self.make_optimizer(clock)

        def mean_loss(params: Any, batch: PPOBatch) -> tuple[Array, dict[str, Array]]:
            outputs = self.model(state, params).replay(batch.carry, batch.steps, self.rollout_steps)
            return rl.average_loss(self.loss(outputs, batch))

        def step(learner: tuple[nn.Parameters, nn.OptimizerState], batch: PPOBatch) -> tuple[Any, dict[str, Array]]:
            gradient, metrics = jax.grad(mean_loss, has_aux=True)(learner[0].tree, batch)
            return optimizer.step(*learner, gradient), metrics

        (params, optimizer_state), metrics = data.scan_minibatches(
            step, (state.params, state.optimizer), batch, key, self.epochs, self.minibatches, state.network.has_memory
        )
        return state._replace(params=params, optimizer=optimizer_state), metrics

    def loss(self, outputs: nn.Outputs, batch: PPOBatch) -> tuple[Array, dict[str, Array]]:
        """The loss of each step under the networks' present `outputs`, and metrics for the curves."""
        policy_loss, metrics = self.policy_loss(outputs["distribution"].log_prob(batch.action), batch)
        value_loss = rl.half_squared_error(outputs["value"], batch.target)
        entropy = outputs["distribution"].entropy()
        loss = policy_loss + self.value_coef * value_loss - self.entropy_coef * entropy
        return loss, metrics | {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}

    def policy_loss(self, log_prob: Array, batch: PPOBatch) -> tuple[Array, dict[str, Array]]:
        log_ratio = log_prob - batch.log_prob
        is_clipped = jnp.abs(jnp.exp(log_ratio) - 1) > self.clip_eps
        metrics = {"approx_kl": rl.approximate_kl(log_ratio), "clip_fraction": is_clipped}
        return rl.clipped_surrogate(log_ratio, batch.advantage, self.clip_eps), metrics

    def model(self, state: PPOState, params: Any = None) -> jaxrl.ActorPolicy:
        """All the networks, bound to `params` or to the state's own."""
        params = state.params.tree if params is None else params
        return jaxrl.ActorPolicy(
            observation_space=state.obs_normalizer.space,
            action_space=state.action_space,
            network=state.network,
            params=params,
            moments=state.obs_normalizer.moments,
            log_std=params["log_std"],
        )

    def policy(self, state: PPOState) -> jaxrl.ActorPolicy:
        return self.model(state).replace(network=state.network.networks["actor"], params=state.params.tree["actor"])
