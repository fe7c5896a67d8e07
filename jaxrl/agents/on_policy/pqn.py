"""The parallelised Q-network (Gallici et al., 2025)."""

import functools
from typing import Any, NamedTuple

import optax
from jax import Array

from jaxrl.agents.base import require_space
from jaxrl.agents.off_policy.dqn import QNetworkPolicy
from jaxrl.agents.on_policy.base import OnPolicyAgent, OnPolicyState, means
from jaxrl.core import keys, short_axis, trees
from jaxrl.core.settings import COUNT, FRACTION, require, setting, static
from jaxrl.envs.base import Env
from jaxrl.envs.spaces import Discrete, Space
from jaxrl.nn.networks import Network
from jaxrl.rl import losses, returns
from jaxrl.rl.bootstrap import rollout_values
from jaxrl.rl.clock import Clock
from jaxrl.rl.exploration import epsilon_greedy
from jaxrl.rl.metrics import Metrics, episode_metrics


class Sample(NamedTuple):
    obs: Any
    action: Array
    target: Array


class PQN(OnPolicyAgent):
    """Q(λ) over many copies at once. Layer normalisation keeps it stable with no replay and no target network."""

    figures = ("q_loss", "mean_q")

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

    def validate(self) -> None:
        super().validate()
        self.require_effect(self.exploration_fraction > 0, "with exploration_fraction=0", "epsilon_start")
        self.require_even(self.minibatches)
        require(self.hidden or not self.layer_norm, "layer_norm needs a hidden layer; set it to false.")

    def check(self, env: Env) -> None:
        super().check(env)
        require_space(self, env, "action", Discrete, "PPO takes continuous ones")

    def first_params(self, key: Array, inputs: Any, actions: Space) -> Any:
        return self._network(actions).init(key, inputs)

    def iterate(self, env: Env, state: OnPolicyState, key: Array, clock: Clock) -> tuple[OnPolicyState, Metrics]:
        rollout_key, shuffle_key = keys.split(key)
        behaviour = self.policy(state)
        epsilon = clock.decay(self.epsilon_start, self.epsilon, self.exploration_fraction)

        def act(obs: Any, key: Array) -> tuple[Array, None]:
            return epsilon_greedy(key, behaviour.values(obs), epsilon), None

        envs, steps, _ = state.envs.collect(env, rollout_key, self.rollout_steps, act)
        state = state.after(envs, steps, self.gamma)

        _, next_value = rollout_values(lambda obs: short_axis.maximum(self.policy(state).values(obs)), steps)
        reward = state.rewards.scale(steps.reward)
        target = returns.lambda_returns(
            reward, next_value, steps.terminated, steps.truncated, self.gamma, self.q_lambda
        )

        loss, samples = (
            functools.partial(self.loss, state),
            trees.merge_leading(Sample(steps.obs, steps.action, target)),
        )
        state, figures = self.descend(loss, state, samples, shuffle_key, clock, self.epochs, self.minibatches)
        return state.having_seen(steps.obs), episode_metrics(steps) | figures

    def loss(self, state: OnPolicyState, tree: Any, sample: Sample) -> tuple[Array, Array]:
        """The mean loss of a minibatch under the parameters in `tree`, and the mean of each of `figures`."""
        value = short_axis.pick(self._policy(state, tree).values(sample.obs), sample.action)
        loss = losses.half_squared_error(value, sample.target)
        return loss.mean(), means(loss, value)

    def policy(self, state: OnPolicyState) -> QNetworkPolicy:
        return self._policy(state, state.params.tree)

    def _policy(self, state: OnPolicyState, tree: Any) -> QNetworkPolicy:
        return QNetworkPolicy(
            observation_space=state.observer.space,
            action_space=state.action_space,
            network=self._network(state.action_space),
            params=tree,
            moments=state.observer.moments,
            epsilon=self.epsilon,
        )

    def _network(self, actions: Space) -> Network:
        assert isinstance(actions, Discrete)
        return self.make_network(actions.n, layer_norm=self.layer_norm)
