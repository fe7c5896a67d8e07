"""Twin delayed deep deterministic policy gradient (Fujimoto, van Hoof and Meger, 2018)."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.off_policy.base import OffPolicyState
from jaxrl.agents.off_policy.twin_critics import Actor, BoundedPolicy, TwinCriticAgent, action_size
from jaxrl.core.compiling import materialize
from jaxrl.core.settings import NON_NEGATIVE, setting
from jaxrl.envs.spaces import Space
from jaxrl.nn.networks import tanh
from jaxrl.nn.parameters import Parameters


class DeterministicPolicy(BoundedPolicy):
    """A network whose outputs tanh squashes into bounds. With a key it adds Gaussian noise of `deviation`."""

    deviation: float = 0.0

    def greedy(self, obs: Any) -> Array:
        return materialize(tanh(self.outputs(obs)))

    def unit_action(self, obs: Any, noise: Array | float) -> Array:
        return jnp.clip(self.greedy(obs) + self.deviation * noise, -1, 1)


class TD3(TwinCriticAgent):
    """Moves a deterministic actor up its first critic's slope. Noise is in units of half an action's range."""

    rollout_steps: int = 2
    updates: int = 2
    policy_delay: int = 2
    exploration_noise: float = setting(0.2, "Deviation of the noise on actions while training.", NON_NEGATIVE)
    target_noise: float = setting(0.2, "Deviation of the noise on the next action in a target.", NON_NEGATIVE)
    target_noise_clip: float = setting(0.5, "Largest size of the noise in a target.", NON_NEGATIVE)

    def first_actor(self, actions: Space, key: Array, inputs: Any) -> Actor:
        params = Parameters.pack(self.actor_network(action_size(actions)).init(key, inputs))
        return Actor(params, self.make_optimizer().init(params), target=params)

    def next_value(self, state: OffPolicyState, next_obs: Any, key: Array) -> Array:
        policy, limit = self.actor_policy(state, state.actor.target.tree), self.target_noise_clip
        noise = jnp.clip(self.target_noise * policy.draw_noise(key, next_obs), -limit, limit)
        action = materialize(jnp.clip(policy.greedy(next_obs) + noise, -1, 1))
        return jnp.minimum(*self.critic_values(state, state.target.tree, next_obs, action))

    def actor_loss(self, tree: Any, state: OffPolicyState, obs: Any, key: Array) -> tuple[Array, dict[str, Array]]:
        [value] = self.critic_values(state, state.params.tree[:1], obs, self.actor_policy(state, tree).greedy(obs))
        return -value.mean(), {"policy_loss": -value.mean()}

    def actor_policy(self, state: OffPolicyState, tree: Any) -> DeterministicPolicy:
        return DeterministicPolicy(
            observation_space=state.observer.space,
            action_space=state.action_space,
            network=self.actor_network(action_size(state.action_space)),
            params=tree,
            moments=state.observer.moments,
            deviation=self.exploration_noise,
        )
