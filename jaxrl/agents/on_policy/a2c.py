"""Advantage actor-critic: the synchronous form of A3C (Mnih et al., 2016)."""

from typing import ClassVar

import optax
from jax import Array

from jaxrl import rl
from jaxrl.agents.on_policy.ppo import PPO, PPOBatch


class A2C(PPO):
    """Takes one policy-gradient step on each short rollout, with the critic standing in for all that comes later.

    That is PPO with one pass and one minibatch, in which no probability has moved yet, and so nothing is clipped.
    """

    preset_name = "a2c"

    epochs: ClassVar[int] = 1  # type: ignore[misc]
    minibatches: ClassVar[int] = 1  # type: ignore[misc]
    clip_eps: ClassVar[float] = float("inf")  # type: ignore[misc]

    learning_rate: float | optax.Schedule = 3e-3
    learning_rate_decay: float = 1.0
    num_envs: int = 16
    rollout_steps: int = 16

    def policy_loss(self, log_prob: Array, batch: PPOBatch) -> tuple[Array, dict[str, Array]]:
        return rl.policy_gradient(log_prob, batch.advantage), {}
