"""The parallelised Q-network (Gallici et al., 2025). It imports only public names, so a copy runs anywhere."""

from typing import Any, NamedTuple

import jax
import optax
from jax import Array

import jaxrl
from jaxrl import COUNT, FRACTION, data, nn, require, rl, setting, static


class PQNState(NamedTuple):
    network: nn.Network
    params: nn.Parameters
    optimizer: nn.OptimizerState
    obs_normalizer: rl.ObsNormalizer
    rewards: rl.Rewards
    action_space: jaxrl.Space
    collector: rl.Collector


class PQNBatch(NamedTuple):
    """What the loss learns from: a row for each step."""

    steps: jaxrl.Transition
    carry: Any
    target: Array


class PQN(jaxrl.DeepAgent):
    """Q(λ) over many copies at once. Layer normalisation keeps it stable with no replay and no target network."""

    preset_name = "pqn"

    learning_rate: float | optax.Schedule = 1e-3
    learning_rate_decay: float = 1.0
    activation: str = "relu"
    num_envs: int = 32
    rollout_steps: int = 32
    epochs: int = static(4, "Passes over each rollout.", COUNT)
    minibatches: int = static(8, "Gradient steps in each pass.", COUNT)
    q_lambda: float = setting(0.9, "Trust in sampled rewards over the network, for targets.", FRACTION)
    epsilon: float = setting(0.05, "Final probability of a random action.", FRACTION)
    epsilon_start: float = setting(1.0, "First probability of a random action.", FRACTION)
    exploration_fraction: float = setting(0.2, "Share of the run over which ε falls; 0 keeps it at epsilon.", FRACTION)
    layer_norm: bool = static(True, "Normalise each hidden layer, before its nonlinearity.")
    memory_size: int | None = static(None, "Numbers that a recurrent unit carries; none for no memory.", COUNT)

    def validate(self) -> None:
        super().validate()
        self.require_effect(self.exploration_fraction > 0, "with exploration_fraction=0", "epsilon_start")
        self.require_even_minibatches(self.minibatches, sequences=self.memory_size is not None)
        require(self.hidden or not self.layer_norm, "layer_norm needs a hidden layer; set it to false.")

    def check(self, env: jaxrl.Env) -> None:
        super().check(env)
        jaxrl.require_space(self, env, "action", jaxrl.Discrete, "PPO takes the other kinds")

    def make_network(self, env: jaxrl.Env) -> nn.Network:
        """A network with the head "q"."""
        head = nn.Head("q", nn.action_size(env.action_space))
        return self.make_mlp(head, memory_size=self.memory_size, layer_norm=self.layer_norm)

    def init(self, env: jaxrl.Env, key: Array) -> PQNState:
        params_key, env_key, rewards_key = rl.split(key, 3)
        network = self.make_network(env)
        obs_normalizer = rl.ObsNormalizer.create(env.observation_space, self.normalize_obs)
        params = nn.Parameters.pack(network.init_params(params_key, obs_normalizer.example()))
        return PQNState(
            network=network,
            params=params,
            optimizer=self.make_optimizer().init(params),
            obs_normalizer=obs_normalizer,
            rewards=self.init_rewards(env, rewards_key),
            action_space=env.action_space,
            collector=rl.Collector.start(env, env_key, self.num_envs, network.init_carry()),
        )

    def iterate(self, env: jaxrl.Env, state: PQNState, key: Array, clock: jaxrl.Clock) -> tuple[PQNState, rl.Metrics]:
        rollout_key, shuffle_key, rewards_key = rl.split(key, 3)
        state, rollout = self.collect(env, state, rollout_key, clock)
        state = state._replace(rewards=self.update_rewards(state.rewards, rollout.steps, rewards_key))
        state, metrics = self.update(state, self.compute_targets(state, rollout), shuffle_key, clock)
        # Only now, so that the network learns from the very inputs that it acted on.
        state = state._replace(obs_normalizer=state.obs_normalizer.update(rollout.steps.obs))
        return state, self.report(state, rollout.steps, metrics, lambda: self.policy(state).features(rollout))

    def collect(self, env: jaxrl.Env, state: PQNState, key: Array, clock: jaxrl.Clock) -> tuple[PQNState, rl.Rollout]:
        policy, masked = self.policy(state), rl.has_action_mask(env.observation_space)
        epsilon = clock.decay(self.epsilon_start, self.epsilon, self.exploration_fraction)

        def act(carry: Any, obs: Any, key: Array, noise: None) -> tuple[Any, Array, None]:
            carry, outputs = policy.apply(carry, obs)
            return carry, rl.epsilon_greedy(key, outputs["q"], epsilon, masked), None

        collector, rollout = state.collector.collect(env, key, self.rollout_steps, act, policy.init())
        return state._replace(collector=collector), rollout

    def compute_targets(self, state: PQNState, rollout: rl.Rollout) -> PQNBatch:
        """The rollout, as [time, env, ...], with each step's λ-return."""
        policy, steps = self.policy(state), rollout.steps
        _, next_q = rl.rollout_values(lambda carry, obs: rl.maximum(policy.apply(carry, obs)[1]["q"]), rollout)
        reward = self.reward(state.rewards, steps)
        target = rl.lambda_returns(reward, next_q, steps.terminated, steps.truncated, self.gamma, self.q_lambda)
        return PQNBatch(steps, rollout.carry, target)

    def update(self, state: PQNState, batch: PQNBatch, key: Array, clock: jaxrl.Clock) -> tuple[PQNState, rl.Metrics]:
        """One gradient step for each minibatch of each epoch. With memory, a minibatch holds whole sequences."""
        optimizer, policy = self.make_optimizer(clock), self.policy(state)

        def mean_loss(params: Any, batch: PQNBatch) -> tuple[Array, dict[str, Array]]:
            outputs = policy.replace(params=params).replay(batch.carry, batch.steps, self.rollout_steps)
            return rl.average_loss(self.loss(outputs, batch))

        def step(learner: tuple[nn.Parameters, nn.OptimizerState], batch: PQNBatch) -> tuple[Any, dict[str, Array]]:
            gradient, metrics = jax.grad(mean_loss, has_aux=True)(learner[0].tree, batch)
            return optimizer.step(*learner, gradient), metrics

        (params, optimizer_state), metrics = data.scan_minibatches(
            step, (state.params, state.optimizer), batch, key, self.epochs, self.minibatches, state.network.has_memory
        )
        return state._replace(params=params, optimizer=optimizer_state), metrics

    def loss(self, outputs: nn.Outputs, batch: PQNBatch) -> tuple[Array, dict[str, Array]]:
        """The loss of each step under the network's present `outputs`, and metrics for the curves."""
        q = rl.pick(outputs["q"], batch.steps.action)
        loss = rl.half_squared_error(q, batch.target)
        return loss, {"q_loss": loss, "mean_q": q}

    def policy(self, state: PQNState) -> jaxrl.QNetworkPolicy:
        return jaxrl.QNetworkPolicy(
            observation_space=state.obs_normalizer.space,
            action_space=state.action_space,
            network=state.network,
            params=state.params.tree,
            moments=state.obs_normalizer.moments,
            epsilon=self.epsilon,
        )
