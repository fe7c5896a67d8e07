"""Deep Q-learning (Mnih et al., 2015), with its successors as settings that combine.

Double: van Hasselt et al., 2016. Dueling: Wang et al., 2016. The other four are credited in their blocks.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import require_space
from jaxrl.agents.off_policy.base import Fit, OffPolicyAgent, OffPolicyState, Turn, repeat
from jaxrl.agents.policies import NetworkPolicy, ValuePolicy
from jaxrl.core import keys, short_axis
from jaxrl.core.compiling import materialize
from jaxrl.core.settings import FRACTION, POSITIVE, Range, require, setting, static
from jaxrl.data.replay import Batch
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.envs.spaces import Discrete, Space
from jaxrl.nn import noisy
from jaxrl.nn.networks import Network
from jaxrl.rl import action_noise, exploration, losses, returns
from jaxrl.rl.atoms import Atoms, kl_divergence


class QNetworkPolicy(NetworkPolicy, ValuePolicy):
    """A network that gives each action's value, or with `dueling` its advantage and then the state's value.

    With `atoms`, each of those outputs is a row of logits, and an action's value is the mean of its distribution.
    """

    dueling: bool = False
    atoms: Atoms | None = None

    def estimates(self, obs: Any) -> Array:
        """Values as [batch, action], or with `atoms` logits as [batch, atom, action]."""
        outputs = self.outputs(obs)
        if self.atoms is not None:
            outputs = outputs.reshape(len(outputs), -1, len(self.atoms.values)).mT
        if not self.dueling:
            return outputs
        advantage, value = outputs[..., :-1], outputs[..., -1]
        return advantage + (value - short_axis.total(advantage) / advantage.shape[-1])[..., None]

    def values(self, obs: Any) -> Array:
        return self.estimates(obs) if self.atoms is None else self.atoms.mean(self.estimates(obs).mT)

    def estimate(self, obs: Any, action: Array) -> Array:
        """The value, or the logits, of one action for each observation."""
        return short_axis.pick(self.estimates(obs), action if self.atoms is None else action[:, None])


class DQN(OffPolicyAgent):
    """Fits action values to replayed transitions, against a slowly following copy of its own network."""

    num_envs: int = 10
    epsilon: float = setting(0.05, "Final probability of a random action.", FRACTION)
    epsilon_start: float = setting(1.0, "First probability of a random action.", FRACTION)
    exploration_fraction: float = setting(0.1, "Share of the run over which ε falls; 0 keeps it at epsilon.", FRACTION)
    noise_correlation: float | None = setting(
        None, "Correlation of ε-greedy's luck from one step to the next; none for independent.", FRACTION
    )
    double: bool = static(True, "Choose the next action with the online network, and value it with the target.")
    dueling: bool = static(False, "Learn a state's value and each action's advantage apart.")
    distributional: bool = static(False, "Learn the distribution of returns (C51), not only their mean.")
    atoms: int = static(51, "With distributional: the returns that a distribution spreads over.", Range(2, 1_000))
    value_min: float | None = setting(None, "Lowest target; none for the lowest that the rewards allow.")
    value_max: float | None = setting(None, "Highest target; none for the highest that the rewards allow.")
    noisy: bool = static(False, "Explore by learned noise in the weights, as well as by ε.")
    noise_scale: float = setting(0.5, "With noisy: first deviation of a weight, times √inputs.", POSITIVE)

    def validate(self) -> None:
        super().validate()
        self.require_effect(self.exploration_fraction > 0, "with exploration_fraction=0", "epsilon_start")
        self.require_switch("distributional", "atoms")
        self.require_switch("noisy", "noise_scale")
        if self.distributional and (self.value_min is None or self.value_max is None):
            require(self.gamma < 1, "With a gamma of 1, distributional needs value_min and value_max.")
        low, high = self._value_range()
        require(low is None or high is None or low < high, "value_min must be below value_max.")

    def _value_range(self, size: Array | float = 1) -> tuple[Any, Any]:
        """The limits of a target. Atoms need both, so those not given are the returns that rewards of `size` allow."""

        def bound(given: float | None, sign: int) -> Any:
            return sign * size / (1 - self.gamma) if given is None and self.distributional else given

        return bound(self.value_min, -1), bound(self.value_max, 1)

    def _atoms(self, state: OffPolicyState) -> Atoms | None:
        """They widen with the largest reward so far, so that no return is cut off."""
        if state.largest_reward is None:
            return None
        low, high = self._value_range(jnp.maximum(state.rewards.scale(state.largest_reward), 1))
        return Atoms.between(low, high, self.atoms)

    def check(self, env: Env) -> None:
        super().check(env)
        require_space(self, env, "action", Discrete, "SAC, TD3 and PPO take continuous ones")

    def init(self, env: Env, key: Array) -> OffPolicyState:
        state_key, noise_key = keys.split(key)
        noise = None if self.noise_correlation is None else jax.random.normal(noise_key, (self.num_envs,), jnp.float32)
        largest_reward = jnp.float32(0) if self.distributional else None
        return super().init(env, state_key)._replace(noise=noise, largest_reward=largest_reward)

    def first_params(self, env: Env, key: Array, inputs: Any) -> Any:
        params = self._network(env.action_space).init(key, inputs)
        return noisy.with_deviations(params, self.noise_scale) if self.noisy else params

    def collect(self, env: Env, state: OffPolicyState, key: Array, turn: Turn) -> tuple[OffPolicyState, Transition]:
        noise_key, steps_key = keys.split(key)
        behaviour = self._policy(state, state.params.tree, noise_key)
        epsilon = turn.clock.decay(self.epsilon_start, self.epsilon, self.exploration_fraction)

        def advance(state: OffPolicyState, key: Array) -> tuple[OffPolicyState, Transition]:
            luck_key, step_key = keys.split(key)
            weights = exploration.epsilon_greedy_weights(behaviour.values(state.envs.obs), epsilon)
            if self.noise_correlation is None:
                action = exploration.draw(luck_key, weights)
            else:  # luck that drifts makes a random action last for several steps
                state = state._replace(noise=action_noise.advance(state.noise, luck_key, self.noise_correlation))
                action = materialize(short_axis.draw(weights, (action_noise.as_uniform(state.noise) + 1) / 2))
            envs, step = state.envs.step(env, step_key, action)
            return state._replace(envs=envs), step

        state, steps = repeat(advance, state, steps_key, self.rollout_steps)
        if state.largest_reward is not None:
            state = state._replace(largest_reward=jnp.maximum(state.largest_reward, jnp.abs(steps.reward).max()))
        return state, steps

    def fit(self, tree: Any, state: OffPolicyState, batch: Batch, key: Array) -> Fit:
        online_key, target_key = keys.split(key)
        online, target = self._policy(state, tree, online_key), self._policy(state, state.target.tree, target_key)
        judge = jax.lax.stop_gradient(online) if self.double else target
        following = target.estimate(batch.next_obs, short_axis.argmax(judge.values(batch.next_obs)))
        predicted = online.estimate(batch.obs, batch.action)

        def target_for(next_value: Array) -> Array:
            return returns.td_target(batch.reward, next_value, batch.terminated, batch.discount)

        if online.atoms is None:
            wanted = jnp.clip(target_for(following), *self._value_range())
            return Fit(losses.half_squared_error(predicted, wanted), predicted - wanted, predicted)
        moved_atoms = target_for(online.atoms.values[:, None]).T
        loss = kl_divergence(online.atoms.project(moved_atoms, jax.nn.softmax(following)), predicted)
        return Fit(loss, loss, online.atoms.mean(predicted))

    def policy(self, state: OffPolicyState) -> QNetworkPolicy:
        return self._policy(state, state.params.tree)

    def _policy(self, state: OffPolicyState, tree: Any, key: Array | None = None) -> QNetworkPolicy:
        params = noisy.draw_network(tree, key) if self.noisy and key is not None else noisy.mean_network(tree)
        return QNetworkPolicy(
            observation_space=state.observer.space,
            action_space=state.action_space,
            network=self._network(state.action_space),
            params=params,
            moments=state.observer.moments,
            epsilon=self.epsilon,
            dueling=self.dueling,
            atoms=self._atoms(state),
        )

    def _network(self, actions: Space) -> Network:
        assert isinstance(actions, Discrete)
        return self.make_network((actions.n + self.dueling) * (self.atoms if self.distributional else 1))
