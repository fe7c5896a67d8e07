"""REINFORCE (Williams, 1992)."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

import jaxrl
from jaxrl import nn, rl, static
from jaxrl.agents.on_policy.ppo import PPO, PPOBatch, PPOState

CRITIC_METRICS = ("value_loss", "explained_variance")


class NoCritic(nn.Network):
    """Values everything at zero, and has no parameters."""

    def init_params(self, key: Array, inputs: Any) -> None:
        return None

    def __call__(self, params: None, carry: Any, inputs: Any) -> tuple[Any, nn.Outputs]:
        return carry, {"value": jnp.zeros(len(jax.tree.leaves(inputs)[0]), jnp.float32)}


class Reinforce(PPO):
    """Takes one step on each long rollout, weighing every action by the discounted return that followed it.

    That is PPO with one pass, one minibatch and a `gae_lambda` of 1, at which an advantage is the return less the
    baseline. Where a time limit or the end of the rollout cuts a return short, the baseline supplies the rest. Without
    one nothing can, and the return stops there; so let a rollout be about as long as an episode.
    """

    preset_name = "reinforce"

    epochs: ClassVar[int] = 1  # type: ignore[misc]
    minibatches: ClassVar[int] = 1  # type: ignore[misc]
    clip_eps: ClassVar[float] = float("inf")  # type: ignore[misc]
    gae_lambda: ClassVar[float] = 1.0  # type: ignore[misc]

    learning_rate: float | optax.Schedule = 5e-3
    learning_rate_decay: float = 1.0
    rollout_steps: int = 500
    baseline: bool = static(True, "Learn each state's value, and subtract it from the return.")

    def validate(self) -> None:
        super().validate()
        self.require_switch("baseline", "value_coef", "shared_torso")

    def make_network(self, env: jaxrl.Env) -> nn.Towers:
        network = super().make_network(env)
        return network if self.baseline else nn.Towers(network.networks | {"critic": NoCritic()})

    def iterate(self, env: jaxrl.Env, state: PPOState, key: Array, clock: jaxrl.Clock) -> tuple[PPOState, rl.Metrics]:
        state, metrics = super().iterate(env, state, key, clock)
        return state, {name: metrics[name] for name in metrics if self.baseline or name not in CRITIC_METRICS}

    def policy_loss(self, log_prob: Array, batch: PPOBatch) -> tuple[Array, dict[str, Array]]:
        return rl.policy_gradient(log_prob, batch.advantage), {}
