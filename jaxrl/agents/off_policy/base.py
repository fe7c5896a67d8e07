"""What agents with a replay buffer share: collecting, storing, and fitting values to replayed transitions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.deep import DeepAgent
from jaxrl.core import keys
from jaxrl.core.settings import (
    COUNT,
    COUNT_OR_ZERO,
    FRACTION,
    INT32_MAX,
    POSITIVE_FRACTION,
    Range,
    require,
    setting,
    static,
)
from jaxrl.data.priorities import importance_weights, priority_of
from jaxrl.data.replay import Batch, Cursor, Experience, Replay
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch, Transition
from jaxrl.envs.spaces import Space
from jaxrl.nn.parameters import OptimizerState, Parameters
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics, episode_metrics, only_if
from jaxrl.rl.normalizing import Observer, RewardScaler

BUFFER_SIZES = Range(1, 2**30)  # slots are numbered in 32 bits, with room to look ahead


class OffPolicyState(NamedTuple):
    params: Parameters  # of the network, or networks, that give action values
    target: Parameters
    optimizer: OptimizerState
    observer: Observer
    rewards: RewardScaler
    action_space: Space
    envs: EnvBatch
    replay: Replay
    actor: Any = None  # for agents that have one
    noise: Any = None  # exploration that carries over from step to step
    largest_reward: Array | None = None  # in size, for agents whose values have a range


class Fit(NamedTuple):
    """How values fit their targets, for each transition of a batch."""

    loss: Array
    error: Array  # its size sets the priority
    value: Array


class Turn(NamedTuple):
    """What all the updates of an iteration have in common."""

    clock: Clock
    cursor: Cursor
    is_learning: Array


class OffPolicyAgent(DeepAgent):
    """Learns action values from a replay buffer, against a copy of them that follows slowly.

    A subclass gives `first_params`, `collect`, `fit` and `policy`.
    """

    activation: str = "relu"
    buffer_size: int = static(10_000, "Transitions kept, rounded up to a multiple of num_envs.", BUFFER_SIZES)
    batch_size: int = static(128, "Transitions in each update.", COUNT)
    learning_starts: int = setting(1_000, "Transitions to collect before the first update.", COUNT_OR_ZERO)
    rollout_steps: int = static(1, "Steps of each copy in one iteration.", COUNT)
    updates: int = static(1, "Gradient steps in one iteration.", COUNT)
    target_period: int = setting(50, "Updates between moves of the target network.", COUNT)
    tau: float = setting(1.0, "Share of the way that the target network moves; 1 copies.", POSITIVE_FRACTION)
    n_step: int = static(1, "Rewards in a target, before it bootstraps.", COUNT)
    prioritized: bool = static(False, "Replay transitions with large errors more often.")
    priority_exponent: float = setting(0.6, "With prioritized: power of the error in a priority.", FRACTION)
    importance_exponent: float = setting(0.4, "With prioritized: share of its bias undone at first.", FRACTION)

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
        require(self.n_step <= self._rows, f"n_step must not exceed buffer_size / num_envs, which is {self._rows:,}.")
        self.require_switch("prioritized", "priority_exponent", "importance_exponent")

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def warmup_iterations(self) -> Any:
        return (self.learning_starts - (self.learning_starts > 0)) // self.steps_per_iteration

    @property
    def _rows(self) -> int:
        return -(-self.buffer_size // self.num_envs)

    def first_params(self, env: Env, key: Array, inputs: Any) -> Any:
        """Untrained parameters of the action values, for network inputs like these."""
        raise NotImplementedError

    def collect(self, env: Env, state: OffPolicyState, key: Array, turn: Turn) -> tuple[OffPolicyState, Transition]:
        """Explore for `rollout_steps` steps."""
        raise NotImplementedError

    def fit(self, tree: Any, state: OffPolicyState, batch: Batch, key: Array) -> Fit:
        """How the values under the parameters in `tree` fit the targets of a batch."""
        raise NotImplementedError

    def stored_action(self, actions: Space) -> Array:
        """An example of an action as `collect` reports it."""
        return jnp.asarray(actions.example())

    def init(self, env: Env, key: Array) -> OffPolicyState:
        network_key, env_key = keys.split(key)
        observer = Observer.create(env.observation_space, self.normalize_obs)
        params = Parameters.pack(self.first_params(env, network_key, observer.example()))
        example = Experience.example(env)._replace(action=self.stored_action(env.action_space))
        return OffPolicyState(
            params=params,
            target=params,
            optimizer=self.make_optimizer().init(params),
            observer=observer,
            rewards=RewardScaler.create(self.num_envs, self.normalize_rewards),
            action_space=env.action_space,
            envs=EnvBatch.start(env, env_key, self.num_envs),
            replay=Replay.empty(example, self._rows, self.num_envs, self.prioritized),
        )

    def iterate(self, env: Env, state: OffPolicyState, key: Array, clock: Clock) -> tuple[OffPolicyState, Metrics]:
        rollout_key, replay_key = keys.split(key)
        cursor = Cursor.at(clock.iteration, self.rollout_steps, self._rows)
        # Early updates are computed and dropped: a branch would copy the buffer, and stall an accelerator.
        turn = Turn(clock, cursor, clock.has_collected(self.learning_starts, self.steps_per_iteration))
        state, steps = self.collect(env, state, rollout_key, turn)
        state = state._replace(
            replay=state.replay.write(cursor, Experience.of(steps)),
            observer=state.observer.update(steps.obs),
            rewards=state.rewards.update(steps.reward, steps.done, self.gamma),
        )
        state, figures = self.learn(state, replay_key, turn)
        return state, episode_metrics(steps) | only_if(turn.is_learning, figures)

    def learn(self, state: OffPolicyState, key: Array, turn: Turn) -> tuple[OffPolicyState, dict[str, Array]]:
        """All the updates of an iteration, and the figures for its curves."""
        state, (figures, _) = self.update_values(state, key, turn, self.updates)
        return state, value_figures(figures)

    def update_values(self, state: OffPolicyState, key: Array, turn: Turn, times: int) -> tuple[OffPolicyState, Any]:
        """Take some gradient steps. It also gives the figures and the batch of each."""
        return repeat(lambda state, key: self._update(state, key, turn), state, key, times)

    def _update(self, state: OffPolicyState, key: Array, turn: Turn) -> tuple[OffPolicyState, tuple[Array, Batch]]:
        draw_key, fit_key = keys.split(key)
        slot, priorities = state.replay.draw(draw_key, turn.cursor, self.batch_size), state.replay.priorities
        window = state.replay.window(slot, turn.cursor, self.n_step)
        batch = Batch.of(window._replace(rewards=state.rewards.scale(window.rewards)), self.gamma)
        correction = turn.clock.decay(self.importance_exponent, 1.0, 1.0)
        weights = 1 if priorities is None else importance_weights(priorities.of(slot), correction)

        def loss(tree: Any) -> tuple[Array, Fit]:
            fit = self.fit(tree, state, batch, fit_key)
            return (weights * fit.loss).mean(), fit

        gradient, fit = jax.grad(loss, has_aux=True)(state.params.tree)
        params, optimizer = self.make_optimizer(turn.clock).step(
            state.params, state.optimizer, gradient, enabled=turn.is_learning
        )
        is_due = turn.is_learning & (optimizer.updates % self.target_period == 0)
        target = state.target.toward(params, jnp.where(is_due, self.tau, 0))
        if priorities is not None:
            revised = jnp.where(turn.is_learning, priority_of(fit.error, self.priority_exponent), priorities.highest)
            state = state._replace(replay=state.replay._replace(priorities=priorities.assign(slot, revised)))
        figures = jnp.stack([fit.loss, fit.value], dtype=jnp.float32).mean(axis=1)
        return state._replace(params=params, target=target, optimizer=optimizer), (figures, batch)

    def learned(self, state: OffPolicyState) -> Any:
        return super().learned(state._replace(noise=None))


def repeat(step: Callable[[Any, Array], tuple[Any, Any]], state: Any, key: Array, times: int) -> tuple[Any, Any]:
    """`state, output = step(state, key)` several times, each with a key of its own; the outputs come stacked."""
    return jax.lax.scan(step, state, jax.random.split(key, times))


def value_figures(figures: Array) -> dict[str, Array]:
    """The figures of any number of updates, by name."""
    return dict(zip(("q_loss", "mean_q"), figures.reshape(-1, 2).mean(axis=0)))
