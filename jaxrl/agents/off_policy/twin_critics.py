"""What SAC and TD3 share: an actor of bounded actions that climbs two critics, and exploration by noise.

Actors, critics and the replay buffer hold actions flat, in units in which the bounds are -1 and 1.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl.agents.base import require_space
from jaxrl.agents.off_policy.base import Fit, OffPolicyAgent, OffPolicyState, Turn, repeat, value_figures
from jaxrl.agents.policies import NetworkPolicy
from jaxrl.core import keys, trees
from jaxrl.core.compiling import materialize
from jaxrl.core.settings import COUNT, FRACTION, require, setting, static
from jaxrl.data.replay import Batch
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.envs.spaces import Box, Space
from jaxrl.nn.networks import Network
from jaxrl.nn.parameters import OptimizerState, Parameters
from jaxrl.rl import action_noise, losses, returns

ACTOR_HEAD_GAIN = 0.01  # first actions lie near the middle of their range, where tanh is steepest


class BoundedPolicy(NetworkPolicy):
    """Turns standard normal noise into an action within bounds. The greedy action is that of no noise."""

    def unit_action(self, obs: Any, noise: Array | float) -> Array:
        raise NotImplementedError

    def to_action(self, unit: Array) -> Array:
        assert isinstance(self.action_space, Box)
        return self.action_space.from_unit(unit.reshape(-1, *self.action_space.shape))

    def draw_noise(self, key: Array, obs: Any) -> Array:
        shape = trees.leading_size(obs), action_size(self.action_space)
        return materialize(jax.random.normal(key, shape, jnp.float32))

    def act(self, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Array]:
        return carry, self.to_action(self.unit_action(obs, 0.0 if key is None else self.draw_noise(key, obs)))


class Actor(NamedTuple):
    params: Parameters
    optimizer: OptimizerState
    target: Parameters | None = None


class ObservationEncoder(NamedTuple):
    """Shows a user's module the observation of an (observation, action) pair, and passes the action on."""

    module: Any

    def init(self, key: Array, inputs: tuple[Any, Array]) -> Any:
        return self.module.init(key, inputs[0])

    def apply(self, params: Any, inputs: tuple[Any, Array]) -> tuple[Any, Array]:
        return self.module.apply(params, inputs[0]), inputs[1]


class TwinCriticAgent(OffPolicyAgent):
    """Trusts the lower of two critics in its targets (Fujimoto, van Hoof and Meger, 2018).

    A subclass gives `first_actor`, `next_value`, `actor_loss` and `actor_policy`.
    """

    learning_rate: float | optax.Schedule = 3e-3
    buffer_size: int = 100_000
    target_period: int = setting(1, "Updates between moves of the critics' target networks.", COUNT)
    tau: float = 0.01
    policy_delay: int = static(1, "Updates of the critics for each one of the actor.", COUNT)
    noise_correlation: float = setting(0.0, "Correlation of exploration noise from one step to the next.", FRACTION)

    def first_actor(self, actions: Space, key: Array, inputs: Any) -> Actor:
        raise NotImplementedError

    def next_value(self, state: OffPolicyState, next_obs: Any, key: Array) -> Array:
        """The values that targets bootstrap from."""
        raise NotImplementedError

    def actor_loss(self, tree: Any, state: OffPolicyState, obs: Any, key: Array) -> tuple[Array, dict[str, Array]]:
        """The loss of the actor's parameters in `tree`, and figures for the curves."""
        raise NotImplementedError

    def actor_policy(self, state: OffPolicyState, tree: Any) -> BoundedPolicy:
        raise NotImplementedError

    def check(self, env: Env) -> None:
        super().check(env)
        require_space(self, env, "action", Box, "DQN and PPO take discrete ones")
        space, name, env_name = env.action_space, type(self).__name__, type(env).__name__
        assert isinstance(space, Box)
        is_float = jnp.issubdtype(space.dtype, jnp.floating)
        require(is_float, f"{name} needs actions that are floats, but those of {env_name} are {space.dtype}.")
        is_bounded = (space.low > -math.inf) & (space.high < math.inf)
        require(is_bounded, f"{name} needs bounded actions, but those of {env_name} are not; PPO takes unbounded ones.")

    def init(self, env: Env, key: Array) -> OffPolicyState:
        state_key, actor_key, noise_key = keys.split(key, 3)
        state = super().init(env, state_key)
        return state._replace(
            actor=self.first_actor(env.action_space, actor_key, state.observer.example()),
            noise=jax.random.normal(noise_key, (self.num_envs, action_size(env.action_space)), jnp.float32),
        )

    def stored_action(self, actions: Space) -> Array:
        return jnp.zeros(action_size(actions), jnp.float32)

    def first_params(self, env: Env, key: Array, inputs: Any) -> Any:
        pair = inputs, self.stored_action(env.action_space)[None]
        return [self._critic.init(critic_key, pair) for critic_key in keys.split(key)]

    def collect(self, env: Env, state: OffPolicyState, key: Array, turn: Turn) -> tuple[OffPolicyState, Transition]:
        behaviour = self.policy(state)

        def advance(state: OffPolicyState, key: Array) -> tuple[OffPolicyState, Transition]:
            noise_key, step_key = keys.split(key)
            noise = materialize(action_noise.advance(state.noise, noise_key, self.noise_correlation))
            chosen = behaviour.unit_action(state.envs.obs, noise).astype(jnp.float32)
            unit = materialize(jnp.where(turn.is_learning, chosen, action_noise.as_uniform(noise)))
            envs, step = state.envs.step(env, step_key, behaviour.to_action(unit))
            return state._replace(envs=envs, noise=noise), step._replace(action=unit)

        return repeat(advance, state, key, self.rollout_steps)

    def learn(self, state: OffPolicyState, key: Array, turn: Turn) -> tuple[OffPolicyState, dict[str, Array]]:
        # The actor can only fall due after whole groups of this size, so no step of it is computed in between.
        group = math.gcd(self.updates, self.policy_delay)

        def update_both(state: OffPolicyState, key: Array) -> tuple[OffPolicyState, Any]:
            critics_key, actor_key = keys.split(key)
            state, (figures, batch) = self.update_values(state, critics_key, turn, group)
            tree, obs = state.actor.params.tree, trees.take(batch.obs, -1)
            gradient, actor_figures = jax.grad(self.actor_loss, has_aux=True)(tree, state, obs, actor_key)
            return state._replace(actor=self._step_actor(state, gradient, turn)), (figures, actor_figures)

        state, (figures, actor_figures) = repeat(update_both, state, key, self.updates // group)
        return state, value_figures(figures) | jax.tree.map(jnp.mean, actor_figures)

    def _step_actor(self, state: OffPolicyState, gradient: Any, turn: Turn) -> Actor:
        actor, is_due = state.actor, turn.is_learning & (state.optimizer.updates % self.policy_delay == 0)
        params, optimizer = self.make_optimizer(turn.clock).step(actor.params, actor.optimizer, gradient, is_due)
        target = None if actor.target is None else actor.target.toward(params, jnp.where(is_due, self.tau, 0))
        return Actor(params, optimizer, target)

    def fit(self, tree: Any, state: OffPolicyState, batch: Batch, key: Array) -> Fit:
        next_value = self.next_value(state, batch.next_obs, key)
        wanted = materialize(returns.td_target(batch.reward, next_value, batch.terminated, batch.discount))
        first, second = self.critic_values(state, tree, batch.obs, batch.action)
        loss = (losses.half_squared_error(first, wanted) + losses.half_squared_error(second, wanted)) / 2
        return Fit(loss, (jnp.abs(first - wanted) + jnp.abs(second - wanted)) / 2, (first + second) / 2)

    def critic_values(self, state: OffPolicyState, critics: list[Any], obs: Any, action: Array) -> list[Array]:
        """What each of these critics, such as `state.params.tree`, makes of a batch of unit actions."""
        return [self._critic(critic, (state.observer.encode(obs), action))[:, 0] for critic in critics]

    def policy(self, state: OffPolicyState) -> BoundedPolicy:
        return self.actor_policy(state, state.actor.params.tree)

    def actor_network(self, outputs: int) -> Network:
        return self.make_network(outputs, head_gain=ACTOR_HEAD_GAIN)

    @property
    def _critic(self) -> Network:
        return self.make_network(1, encoder=None if self.network is None else ObservationEncoder(self.network))


def action_size(actions: Space) -> int:
    assert isinstance(actions, Box)
    return math.prod(actions.shape)
