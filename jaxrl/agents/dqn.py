"""Deep Q-learning (Mnih et al., 2015), double (van Hasselt et al., 2016) and dueling (Wang et al., 2016)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import require_space
from jaxrl.agents.deep import DeepAgent
from jaxrl.agents.policies import NetworkPolicy, ValuePolicy
from jaxrl.blocks import losses, returns
from jaxrl.blocks.clock import Clock
from jaxrl.blocks.exploration import epsilon_greedy
from jaxrl.blocks.metrics import Metrics, episode_metrics, only_if
from jaxrl.blocks.networks import ACTIVATIONS, Network
from jaxrl.blocks.normalizing import Observer, RewardScaler
from jaxrl.blocks.parameters import OptimizerState, Parameters
from jaxrl.blocks.replay import Cursor, Experience, Replay
from jaxrl.core import keys, short_axis
from jaxrl.core.settings import COUNT, COUNT_OR_ZERO, FRACTION, INT32_MAX, POSITIVE_FRACTION, require, setting, static
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch
from jaxrl.envs.spaces import Discrete

FIGURES = ("q_loss", "mean_q")


class QNetworkPolicy(NetworkPolicy, ValuePolicy):
    """A network that gives each action's value, or with `dueling` its advantage and then the state's value."""

    dueling: bool = False

    def values(self, obs: Any) -> Array:
        outputs = self.outputs(obs)
        if not self.dueling:
            return outputs
        advantage, value = outputs[:, :-1], outputs[:, -1]
        return advantage + (value - short_axis.total(advantage) / advantage.shape[1])[:, None]


class DQNState(NamedTuple):
    params: Parameters
    target: Parameters
    optimizer: OptimizerState
    observer: Observer
    rewards: RewardScaler
    action_space: Discrete
    envs: EnvBatch
    replay: Replay


class DQN(DeepAgent):
    """Fits action values to replayed transitions, against a slowly following copy of its own network."""

    num_envs: int = static(10, "Copies of the environment that one run steps together.", COUNT)
    activation: str = static("relu", "Nonlinearity after each hidden layer.", tuple(ACTIVATIONS))
    epsilon: float = setting(0.05, "Final probability of a random action.", FRACTION)
    epsilon_start: float = setting(1.0, "First probability of a random action.", FRACTION)
    exploration_fraction: float = setting(0.1, "Share of the run over which ε falls; 0 keeps it at epsilon.", FRACTION)
    buffer_size: int = static(10_000, "Transitions kept for replay, rounded up to a multiple of num_envs.", COUNT)
    batch_size: int = static(128, "Transitions in each update.", COUNT)
    learning_starts: int = setting(1_000, "Transitions to collect before the first update.", COUNT_OR_ZERO)
    rollout_steps: int = static(1, "Steps of each copy in one iteration.", COUNT)
    updates: int = static(1, "Gradient steps in one iteration.", COUNT)
    target_period: int = setting(50, "Updates between moves of the target network.", COUNT)
    tau: float = setting(1.0, "Share of the way that the target network moves; 1 copies.", POSITIVE_FRACTION)
    double: bool = static(True, "Choose the next action with the online network, and value it with the target.")
    dueling: bool = static(False, "Learn a state's value and each action's advantage apart.")

    def validate(self) -> None:
        super().validate()
        require(
            self.buffer_size >= self.steps_per_iteration,
            f"buffer_size must hold one iteration, which has {self.steps_per_iteration:,} transitions.",
        )
        require(
            self._rows * self.rollout_steps <= INT32_MAX,
            "buffer_size / num_envs x rollout_steps must stay below 2**31.",
        )

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def _rows(self) -> int:
        return -(-self.buffer_size // self.num_envs)

    def check(self, env: Env) -> None:
        super().check(env)
        require_space(self, env, "action", Discrete, "PPO takes continuous ones")

    def init(self, env: Env, key: Array) -> DQNState:
        network_key, env_key = keys.split(key)
        assert isinstance(actions := env.action_space, Discrete)
        observer = Observer.create(env.observation_space, self.normalize_obs)
        params = Parameters.pack(self._network(actions).init(network_key, observer.example()))
        return DQNState(
            params=params,
            target=params,
            optimizer=self.make_optimizer().init(params),
            observer=observer,
            rewards=RewardScaler.create(self.num_envs, self.normalize_rewards),
            action_space=actions,
            envs=EnvBatch.start(env, env_key, self.num_envs),
            replay=Replay.empty(Experience.example(env), self._rows, self.num_envs),
        )

    def iterate(self, env: Env, state: DQNState, key: Array, clock: Clock) -> tuple[DQNState, Metrics]:
        rollout_key, replay_key = keys.split(key)
        behaviour = self.policy(state)
        epsilon = clock.decay(self.epsilon_start, self.epsilon, self.exploration_fraction)

        def act(obs: Any, key: Array) -> tuple[Array, None]:
            return epsilon_greedy(key, behaviour.values(obs), epsilon), None

        envs, steps, _ = state.envs.collect(env, rollout_key, self.rollout_steps, act)
        cursor = Cursor.at(clock.iteration, self.rollout_steps, self._rows)
        state = state._replace(
            envs=envs,
            replay=state.replay.write(cursor, Experience.of(steps)),
            observer=state.observer.update(steps.obs),
            rewards=state.rewards.update(steps.reward, steps.done, self.gamma),
        )

        # Early updates are computed and dropped: a branch would copy the buffer, and stall an accelerator.
        is_learning = clock.has_collected(self.learning_starts, self.steps_per_iteration)
        optimizer = self.make_optimizer(clock)

        def update(carry: Any, key: Array) -> tuple[Any, Array]:
            params, target, optimizer_state = carry
            batch = state.replay.sample(key, cursor, self.batch_size)
            gradient, figures = jax.grad(self.loss, has_aux=True)(params.tree, target.tree, state, batch)
            params, optimizer_state = optimizer.step(params, optimizer_state, gradient, enabled=is_learning)
            is_due = is_learning & (optimizer_state.updates % self.target_period == 0)
            return (params, target.toward(params, jnp.where(is_due, self.tau, 0)), optimizer_state), figures

        start = state.params, state.target, state.optimizer
        (params, target, optimizer_state), figures = jax.lax.scan(
            update, start, jax.random.split(replay_key, self.updates)
        )
        state = state._replace(params=params, target=target, optimizer=optimizer_state)
        return state, episode_metrics(steps) | only_if(is_learning, dict(zip(FIGURES, figures.mean(axis=0))))

    def loss(self, tree: Any, target_tree: Any, state: DQNState, batch: Experience) -> tuple[Array, Array]:
        """The loss of a batch under the parameters in `tree`, and the mean of each of `FIGURES`."""
        next_values = self._policy(state, target_tree).values(batch.next_obs)
        judge = self._policy(state, jax.lax.stop_gradient(tree)).values(batch.next_obs) if self.double else next_values
        next_value = short_axis.pick(next_values, short_axis.argmax(judge))
        target = returns.td_target(state.rewards.scale(batch.reward), next_value, batch.terminated, self.gamma)

        value = short_axis.pick(self._policy(state, tree).values(batch.obs), batch.action)
        loss = losses.half_squared_error(value, target)
        return loss.mean(), jnp.stack([loss, value], dtype=jnp.float32).mean(axis=1)

    def policy(self, state: DQNState) -> QNetworkPolicy:
        return self._policy(state, state.params.tree)

    def _policy(self, state: DQNState, tree: Any) -> QNetworkPolicy:
        return QNetworkPolicy(
            observation_space=state.observer.space,
            action_space=state.action_space,
            network=self._network(state.action_space),
            params=tree,
            moments=state.observer.moments,
            epsilon=self.epsilon,
            dueling=self.dueling,
        )

    def _network(self, actions: Discrete) -> Network:
        return self.make_network(actions.n + self.dueling)
