"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018)."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.off_policy.base import OffPolicyState
from jaxrl.agents.off_policy.twin_critics import Actor, BoundedPolicy, TwinCriticAgent, action_size
from jaxrl.core import short_axis
from jaxrl.core.compiling import materialize
from jaxrl.core.settings import POSITIVE, require, setting
from jaxrl.envs.spaces import Space
from jaxrl.nn.distributions import HALF_LOG_TAU
from jaxrl.nn.parameters import Parameters

LOG_STD_RANGE = (-10.0, 2.0)
UNIFORM_ENTROPY = math.log(2)


class SquashedPolicy(BoundedPolicy):
    """A network that gives the means and then the log deviations of a Gaussian, which tanh squashes into bounds."""

    learns_distribution = True

    def sample(self, obs: Any, noise: Array | float) -> tuple[Array, Array]:
        """The unit actions that this noise leads to, and the log of their density."""
        mean, log_std = jnp.split(self.outputs(obs), 2, axis=1)
        log_std = jnp.clip(log_std, *LOG_STD_RANGE)
        raw = mean + jnp.exp(log_std) * noise
        log_slope = 2 * (math.log(2) - raw - jax.nn.softplus(-2 * raw))  # log(1 - tanh²), finite where tanh rounds to 1
        return materialize((jnp.tanh(raw), short_axis.total(-0.5 * noise**2 - log_std - HALF_LOG_TAU - log_slope)))

    def unit_action(self, obs: Any, noise: Array | float) -> Array:
        return self.sample(obs, noise)[0]


class SAC(TwinCriticAgent):
    """Maximises return plus entropy, and learns the temperature at which its entropy meets a target."""

    temperature: float = setting(1.0, "First weight of entropy against reward.", POSITIVE)
    target_entropy: float | None = setting(-1.0, "Entropy to hold, per action dimension; none fixes the temperature.")

    def validate(self) -> None:
        super().validate()
        require(
            self.target_entropy is None or self.target_entropy < UNIFORM_ENTROPY,
            "target_entropy must be below log 2, the entropy of a uniformly random action.",
        )

    def first_actor(self, actions: Space, key: Array, inputs: Any) -> Actor:
        tree = {"network": self.actor_network(2 * action_size(actions)).init(key, inputs)}
        params = Parameters.pack(tree | {"log_temperature_change": jnp.zeros(())})
        return Actor(params, self.make_optimizer().init(params))

    def current_temperature(self, state: OffPolicyState) -> Array:
        return self.temperature * jnp.exp(state.actor.params.tree["log_temperature_change"])

    def next_value(self, state: OffPolicyState, next_obs: Any, key: Array) -> Array:
        return self._soft_value(state, state.actor.params.tree, state.target.tree, next_obs, key)[0]

    def actor_loss(self, tree: Any, state: OffPolicyState, obs: Any, key: Array) -> tuple[Array, dict[str, Array]]:
        value, log_prob = self._soft_value(state, tree, state.params.tree, obs, key)
        loss, entropy = -jnp.stack([value, log_prob]).mean(axis=1)
        figures = {"policy_loss": loss, "entropy": entropy, "temperature": self.current_temperature(state)}
        if self.target_entropy is None:
            return loss, figures
        surplus = jax.lax.stop_gradient(entropy) - self.target_entropy * action_size(state.action_space)
        return loss + tree["log_temperature_change"] * surplus, figures

    def _soft_value(self, state: OffPolicyState, tree: Any, critics: Any, obs: Any, key: Array) -> tuple[Array, Array]:
        """The lower critic's value of a sampled action plus its entropy bonus, and that action's log density."""
        policy = self.actor_policy(state, tree)
        action, log_prob = policy.sample(obs, policy.draw_noise(key, obs))
        value = jnp.minimum(*self.critic_values(state, critics, obs, action))
        return value - self.current_temperature(state) * log_prob, log_prob

    def actor_policy(self, state: OffPolicyState, tree: Any) -> SquashedPolicy:
        return SquashedPolicy(
            observation_space=state.observer.space,
            action_space=state.action_space,
            network=self.actor_network(2 * action_size(state.action_space)),
            params=tree["network"],
            moments=state.observer.moments,
        )
