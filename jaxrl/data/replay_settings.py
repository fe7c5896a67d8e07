"""The settings of a replay buffer, and the calls that apply them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core.settings import (
    COUNT,
    COUNT_OR_ZERO,
    FRACTION,
    INT32_MAX,
    POSITIVE_FRACTION,
    Range,
    Settings,
    require,
    setting,
    static,
)
from jaxrl.data.priorities import importance_weights, priority_of
from jaxrl.data.replay import Cursor, Experience, Replay, ReplayBatch, Reward, stored_reward
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.nn.learner import Learner
from jaxrl.nn.parameters import Optimizer
from jaxrl.rl.clock import Clock
from jaxrl.rl.losses import average_loss

BUFFER_SIZES = Range(1, 2**30)  # slots are numbered in 32 bits, with room to look ahead

TDLoss = Callable[[Any], tuple[Array, dict[str, Array]]]


class ReplaySettings(Settings):
    """Gives an agent a replay buffer: `class Mine(jaxrl.DeepAgent, data.ReplaySettings)`.

    In each iteration, `store` the new steps. Then for each update, `sample` a batch and learn from it with
    `td_update`, or in your own way and `reprioritize` it.
    """

    buffer_size: int = static(10_000, "Transitions kept, rounded up to a multiple of num_envs.", BUFFER_SIZES)
    batch_size: int = static(128, "Transitions in each update.", COUNT)
    learning_starts: int = setting(1_000, "Transitions to collect before the first update.", COUNT_OR_ZERO)
    updates: int = static(1, "Gradient steps in one iteration.", COUNT)
    target_period: int = setting(50, "Updates between moves of the target network.", COUNT)
    tau: float = setting(1.0, "Share of the way that the target network moves; 1 copies.", POSITIVE_FRACTION)
    n_step: int = static(1, "Rewards in a target, before it bootstraps.", COUNT)
    prioritized: bool = static(False, "Replay transitions with large errors more often.")
    priority_exponent: float = setting(0.6, "With prioritized: power of the error in a priority.", FRACTION)
    importance_exponent: float = setting(0.4, "With prioritized: share of its bias undone at first.", FRACTION)

    if TYPE_CHECKING:  # the agent has these
        num_envs: int = 1
        rollout_steps: int = 1
        gamma: float = 0.99

        def require_switch(self, switch: str, *names: str) -> None: ...

    def validate(self) -> None:
        super().validate()
        steps = self.num_envs * self.rollout_steps
        require(self.buffer_size >= steps, f"buffer_size must hold one iteration, which has {steps:,} transitions.")
        require(
            self._rows * self.rollout_steps <= INT32_MAX,
            "buffer_size / num_envs x rollout_steps must stay below 2**31.",
        )
        require(self.n_step <= self._rows, f"n_step must not exceed buffer_size / num_envs, which is {self._rows:,}.")
        self.require_switch("prioritized", "priority_exponent", "importance_exponent")

    def init_replay(self, env: Env, action: Array | None = None) -> Replay:
        """An empty buffer. Give an example of one `action` if those stored differ from the environment's."""
        example = Experience.example(env)
        example = example if action is None else example._replace(action=action)
        return Replay.empty(example, self._rows, self.num_envs, self.prioritized)

    def is_learning(self, clock: Clock) -> Array:
        """Whether `learning_starts` has come. Until then, compute updates and drop them: a branch copies the buffer."""
        return clock.has_collected(self.learning_starts, self.num_envs * self.rollout_steps)

    def store(self, replay: Replay, steps: Transition, clock: Clock) -> Replay:
        """The buffer with this iteration's steps, [rollout_steps, num_envs, ...], over its oldest."""
        return replay.write(self._cursor(clock), Experience.of(steps))

    def sample(self, replay: Replay, key: Array, clock: Clock, reward: Reward = stored_reward) -> ReplayBatch:
        """`batch_size` rows, with replacement. `reward` gives what to learn from for stored steps."""
        cursor = self._cursor(clock)
        batch = replay.batch(replay.draw(key, cursor, self.batch_size), cursor, self.n_step, self.gamma, reward)
        if replay.priorities is None:
            return batch
        correction = clock.decay(self.importance_exponent, 1.0, 1.0)
        return batch._replace(weight=importance_weights(replay.priorities.of(batch.slot), correction))

    def reprioritize(self, replay: Replay, batch: ReplayBatch, error: Array, clock: Clock) -> Replay:
        """The buffer with priorities, if it has any, that follow the size of each row's `error` [batch]."""
        if replay.priorities is None:
            return replay
        priority = priority_of(error, self.priority_exponent)
        priority = jnp.where(self.is_learning(clock), priority, replay.priorities.highest)
        return replay._replace(priorities=replay.priorities.assign(batch.slot, priority))

    def td_update(
        self, learner: Learner, loss: TDLoss, optimizer: Optimizer, replay: Replay, batch: ReplayBatch, clock: Clock
    ) -> tuple[Learner, Replay, dict[str, Array]]:
        """One step of a `learner` of values, with its target's move and the batch's new priorities.

        `loss(params)` gives each row's loss [batch] and metrics, of which "td_error" sets the priorities.
        """

        def mean_loss(params: Any) -> tuple[Array, dict[str, Array]]:
            return average_loss(loss(params), batch.weight)

        gradient, metrics = jax.grad(mean_loss, has_aux=True)(learner.params.tree)
        learner = learner.step(optimizer, gradient, self.is_learning(clock), self.tau, self.target_period)
        return learner, self.reprioritize(replay, batch, metrics.pop("td_error"), clock), metrics

    @property
    def _rows(self) -> int:
        return -(-self.buffer_size // self.num_envs)

    def _cursor(self, clock: Clock) -> Cursor:
        return Cursor.at(clock.iteration, self.rollout_steps, self._rows)
