"""Deep Q-learning (Mnih et al., 2015), with its successors as settings that combine.

Double: van Hasselt et al., 2016. Dueling: Wang et al., 2016. The other four are credited in their blocks.
This file imports only public names, so a copy runs anywhere.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

import jaxrl
from jaxrl import FRACTION, POSITIVE, Range, data, nn, require, rl, setting, static


class DQNState(NamedTuple):
    network: nn.MLP
    params: nn.Parameters
    target: nn.Parameters
    optimizer: nn.OptimizerState
    obs_normalizer: rl.ObsNormalizer
    rewards: rl.Rewards
    action_space: jaxrl.Space
    collector: rl.Collector
    replay: data.Replay
    # Only with distributional:
    largest_reward: Array | None  # in size, so far
    first_range: rl.ReturnRange | None  # the settings that placed the atoms, for a later warm start


class DQN(jaxrl.DeepAgent, data.ReplaySettings):
    """Fits action values to replayed transitions, against a slowly following copy of its own network."""

    preset_name = "dqn"

    activation: str = "relu"
    num_envs: int = 10
    epsilon: float = setting(0.05, "Final probability of a random action.", FRACTION)
    epsilon_start: float = setting(1.0, "First probability of a random action.", FRACTION)
    exploration_fraction: float = setting(0.1, "Share of the run over which ε falls; 0 keeps it at epsilon.", FRACTION)
    noise_correlation: float | None = setting(
        None, "Correlation of ε-greedy's random number from one step to the next; none for independent.", FRACTION
    )
    double: bool = static(True, "Choose the next action with the online network, and value it with the target.")
    dueling: bool = static(False, "Learn a state's value and each action's advantage apart.")
    distributional: bool = static(False, "Learn the distribution of returns (C51), not only their mean.")
    atoms: int = static(51, "With distributional: the returns that a distribution spreads over.", Range(2, 1_000))
    value_min: float | None = setting(None, "Lowest target; none for the lowest that the rewards allow.")
    value_max: float | None = setting(None, "Highest target; none for the highest that the rewards allow.")
    noisy: bool = static(False, "Explore by learned noise in the weights, as well as by ε.")
    noise_scale: float = setting(0.5, "With noisy: first deviation of a weight, times √inputs.", POSITIVE)

    def validate(self) -> None:
        super().validate()
        self.require_effect(self.exploration_fraction > 0, "with exploration_fraction=0", "epsilon_start")
        self.require_switch("distributional", "atoms")
        self.require_switch("noisy", "noise_scale")
        low, high, _ = self.return_range
        if self.distributional and (low is None or high is None):
            require(self.gamma < 1, "With a gamma of 1, distributional needs value_min and value_max.")
            low, high = self.return_range.bounds()
        require(low is None or high is None or low < high, "value_min must be below value_max.")

    def check(self, env: jaxrl.Env) -> None:
        super().check(env)
        jaxrl.require_space(self, env, "action", jaxrl.Discrete, "PPO takes the other kinds")

    def make_network(self, env: jaxrl.Env) -> nn.MLP:
        """A network whose first head is "q"."""
        size = (nn.action_size(env.action_space) + self.dueling) * (self.atoms if self.distributional else 1)
        return self.make_mlp(nn.Head("q", size))

    def init(self, env: jaxrl.Env, key: Array) -> DQNState:
        state_key, noise_key, rewards_key = rl.split(key, 3)
        params_key, env_key = rl.split(state_key)
        network = self.make_network(env)
        obs_normalizer = rl.ObsNormalizer.create(env.observation_space, self.normalize_obs)
        weights = network.init_params(params_key, obs_normalizer.example())
        params = nn.Parameters.pack(nn.noisy.add_deviations(weights, self.noise_scale) if self.noisy else weights)
        noise = None if self.noise_correlation is None else jax.random.normal(noise_key, (self.num_envs,), jnp.float32)
        return DQNState(
            network=network,
            params=params,
            target=params,
            optimizer=self.make_optimizer().init(params),
            obs_normalizer=obs_normalizer,
            rewards=self.init_rewards(env, rewards_key),
            action_space=env.action_space,
            collector=rl.Collector(jaxrl.EnvBatch.start(env, env_key, self.num_envs), noise=noise),
            replay=self.init_replay(env),
            largest_reward=jnp.float32(0) if self.distributional else None,
            first_range=self.return_range.record() if self.distributional else None,
        )

    def iterate(self, env: jaxrl.Env, state: DQNState, key: Array, clock: jaxrl.Clock) -> tuple[DQNState, rl.Metrics]:
        rollout_key, update_key, rewards_key, features_key = rl.split(key, 4)
        state, steps = self.collect(env, state, rollout_key, clock)
        state = state._replace(
            replay=self.store(state.replay, steps, clock),
            obs_normalizer=state.obs_normalizer.update(steps.obs),
            rewards=self.update_rewards(state.rewards, steps, rewards_key),
        )
        if state.largest_reward is not None:
            state = state._replace(largest_reward=jnp.maximum(state.largest_reward, jnp.abs(steps.reward).max()))
        state, metrics = rl.scan_updates(functools.partial(self.update, clock=clock), state, update_key, self.updates)

        def features() -> dict[str, Array]:
            return self.policy(state).outputs(self.sample(state.replay, features_key, clock).obs)["features"]

        return state, self.report(state, steps, rl.only_if(self.is_learning(clock), metrics), features)

    def collect(
        self, env: jaxrl.Env, state: DQNState, key: Array, clock: jaxrl.Clock
    ) -> tuple[DQNState, jaxrl.Transition]:
        noise_key, steps_key = rl.split(key)
        policy, masked = self.model(state, state.params.tree, noise_key), rl.has_action_mask(env.observation_space)
        epsilon = clock.decay(self.epsilon_start, self.epsilon, self.exploration_fraction)

        def act(carry: Any, obs: Any, key: Array, noise: Array | None) -> tuple[Any, Array, None]:
            weights = rl.epsilon_greedy_weights(policy.values(obs), epsilon, masked)
            return carry, rl.draw(key, weights) if noise is None else rl.draw_at(noise, weights), None

        collector, rollout = state.collector.explore(env, steps_key, self.rollout_steps, act, self.noise_correlation)
        return state._replace(collector=collector), rollout.steps

    def update(self, state: DQNState, key: Array, clock: jaxrl.Clock) -> tuple[DQNState, dict[str, Array]]:
        """One gradient step on a batch from the buffer."""
        batch_key, noise_key = rl.split(key)
        online_key, target_key = rl.split(noise_key)
        batch = self.sample(state.replay, batch_key, clock, functools.partial(self.reward, state.rewards))
        target = self.model(state, state.target.tree, target_key)

        def mean_loss(params: Any) -> tuple[Array, dict[str, Array]]:
            return rl.average_loss(self.td_loss(self.model(state, params, online_key), target, batch), batch.weight)

        gradient, metrics = jax.grad(mean_loss, has_aux=True)(state.params.tree)
        require("td_error" in metrics, 'The metrics of td_loss must include "td_error", one number for each sample.')
        is_learning = self.is_learning(clock)
        params, optimizer = self.make_optimizer(clock).step(state.params, state.optimizer, gradient, is_learning)
        is_due = is_learning & (optimizer.updates % self.target_period == 0)
        return state._replace(
            params=params,
            optimizer=optimizer,
            target=state.target.polyak_update(params, self.tau, is_due),
            replay=self.reprioritize(state.replay, batch, metrics.pop("td_error"), clock),
        ), metrics

    def td_loss(
        self, online: jaxrl.QNetworkPolicy, target: jaxrl.QNetworkPolicy, batch: data.ReplayBatch
    ) -> tuple[Array, dict[str, Array]]:
        """The loss of each transition, and metrics. Among those, "td_error" sets the priorities and is no curve."""
        if online.atoms is None:
            q = rl.pick(online.values(batch.obs), batch.action)
            q_target = jnp.clip(self.td_target(online, target, batch), self.value_min, self.value_max)
            loss = rl.half_squared_error(q, q_target)
            return loss, {"q_loss": loss, "mean_q": q, "td_error": q - q_target}
        logits = rl.pick(online.outputs(batch.obs)["logits"], batch.action[:, None])
        next_action = self.next_action(online, target, batch)
        next_logits = rl.pick(target.outputs(batch.next_obs)["logits"], next_action[:, None])
        returns = rl.td_target(batch.reward, online.atoms.values[:, None], batch.terminated, batch.discount).T
        loss = rl.categorical_loss(online.atoms.project(returns, jax.nn.softmax(next_logits)), logits)
        return loss, {"q_loss": loss, "mean_q": online.atoms.mean(logits), "td_error": loss}

    def td_target(self, online: jaxrl.QNetworkPolicy, target: jaxrl.QNetworkPolicy, batch: data.ReplayBatch) -> Array:
        """What each transition's value should be. No gradient may come through it from `online`."""
        next_q = rl.pick(target.values(batch.next_obs), self.next_action(online, target, batch))
        return rl.td_target(batch.reward, next_q, batch.terminated, batch.discount)

    def next_action(self, online: jaxrl.QNetworkPolicy, target: jaxrl.QNetworkPolicy, batch: data.ReplayBatch) -> Array:
        chooser = jax.lax.stop_gradient(online) if self.double else target
        return rl.argmax(chooser.values(batch.next_obs))

    def model(self, state: DQNState, params: Any, noise_key: Array | None = None) -> jaxrl.QNetworkPolicy:
        """The network bound to `params`; with `noisy` and a key, to one draw of them."""
        if self.noisy:
            params = nn.noisy.mean_params(params) if noise_key is None else nn.noisy.sample_params(params, noise_key)
        return jaxrl.QNetworkPolicy(
            observation_space=state.obs_normalizer.space,
            action_space=state.action_space,
            network=state.network,
            params=params,
            moments=state.obs_normalizer.moments,
            epsilon=self.epsilon,
            dueling=self.dueling,
            atoms=self.make_atoms(state, self.return_range) if self.distributional else None,
        )

    def policy(self, state: DQNState) -> jaxrl.QNetworkPolicy:
        return self.model(state, state.params.tree)

    # The atoms of a distribution.

    @property
    def return_range(self) -> rl.ReturnRange:
        return rl.ReturnRange(self.value_min, self.value_max, self.gamma)

    def make_atoms(self, state: DQNState, return_range: rl.ReturnRange) -> rl.Atoms:
        """They widen with the largest reward so far, so that no return is cut off."""
        assert state.largest_reward is not None
        size = jnp.maximum(state.rewards.normalizer.scale(state.largest_reward), 1)
        size = size if self.intrinsic is None else size + self.intrinsic_coef
        return rl.Atoms.between(*return_range.bounds(size), self.atoms)

    def warm_start(self, fresh: DQNState, learned: DQNState) -> DQNState:
        """Distributions that were learned on other atoms move to these."""
        state: DQNState = super().warm_start(fresh, learned)
        if learned.first_range is None:
            return state
        old, new = self.make_atoms(learned, learned.first_range), self.make_atoms(state, self.return_range)

        def moved(params: nn.Parameters) -> nn.Parameters:
            weights, head = params.tree, len(state.network.hidden)
            weights["layers"][head] = old.move_head(weights["layers"][head], new)
            return nn.Parameters.pack(weights)

        return state._replace(params=moved(state.params), target=moved(state.target))
