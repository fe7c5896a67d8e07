"""Bonuses that an agent pays itself for exploring."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys
from jaxrl.core.settings import COUNT, NON_NEGATIVE, Settings, setting, static
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.nn.encoders import Encoder
from jaxrl.nn.mlp import MLP, Head
from jaxrl.nn.parameters import Optimizer, OptimizerState, Parameters
from jaxrl.rl.normalizing import CLIP, Moments, ObsNormalizer, RewardNormalizer


class IntrinsicReward(Settings):
    """The base of what a deep agent takes as `intrinsic=`. A subclass gives `bonus`.

    A bonus that keeps a state gives `init` and `update` too. Its settings are annotated fields, as an agent's are.
    The agent learns from the bonus times its `intrinsic_coef`, on top of the reward. Scores and returns leave it out.
    """

    def init(self, env: Env, key: Array) -> Any:
        """The state before any step: a pytree of arrays."""
        return ()

    def update(self, state: Any, steps: Transition, key: Array) -> Any:
        """The state after the transitions [batch, ...] that an iteration has just collected."""
        return state

    def bonus(self, state: Any, obs: Any, action: Array, next_obs: Any) -> Array:
        """The bonus [batch] for each transition. An agent with replay asks again whenever it replays one.

        `obs`, `action` and `next_obs` are [batch, ...], and the observations are as the environment gave them.
        """
        raise NotImplementedError(f"{type(self).__name__} has no bonus.")


class Rewards(NamedTuple):
    """The part of an agent's state that turns transitions into the rewards that it learns from."""

    normalizer: RewardNormalizer
    intrinsic: Any  # the state of its IntrinsicReward; None without one

    def adopt(self, learned: "Rewards") -> "Rewards":
        """What a warm start takes from another run. A bonus may be added or dropped."""
        return learned._replace(intrinsic=None) if self.intrinsic is None else learned


class RNDState(NamedTuple):
    obs_normalizer: ObsNormalizer
    target: Parameters
    predictor: Parameters
    optimizer: OptimizerState
    gradient: Parameters  # summed over the observations since the predictor's last step
    pending: Array  # their number
    errors: Moments  # of the whole run
    recent_error: Array


class RND(IntrinsicReward):
    """Random network distillation (Burda et al., 2019): a bonus for reaching observations unlike those seen so far.

    A predictor learns to copy a fixed random network on the agent's observations, and the bonus is its squared error.
    That is divided by the root mean square of all its errors so far, so it fades as the predictor learns. Unlike in
    the paper, the mean of the recent errors is taken off: a bonus that is always positive would pay an agent to keep
    away from a goal that ends its episode.
    """

    learning_rate: float = setting(3e-3, "Step size of the predictor.", NON_NEGATIVE)
    batch_size: int = setting(256, "Fewest observations behind each of its steps, over one iteration or more.", COUNT)
    hidden: tuple[int, ...] = static((64,), "Width of each hidden layer of both networks.", COUNT)
    outputs: int = static(32, "Numbers that the predictor must match.", COUNT)
    network: Encoder | None = static(None, "A ConvTorso or Flax module to go ahead of the hidden layers.")

    def init(self, env: Env, key: Array) -> RNDState:
        normalizer = ObsNormalizer.create(env.observation_space, normalize=True)
        target, predictor = (Parameters.pack(self._mlp.init_params(k, normalizer.example())) for k in keys.split(key))
        return RNDState(
            obs_normalizer=normalizer,
            target=target,
            predictor=predictor,
            optimizer=Optimizer(self.learning_rate).init(predictor),
            gradient=jax.tree.map(jnp.zeros_like, predictor),
            pending=jnp.int32(0),
            errors=Moments.empty(),
            recent_error=jnp.float32(0),
        )

    def update(self, state: RNDState, steps: Transition, key: Array) -> RNDState:
        state = state._replace(obs_normalizer=state.obs_normalizer.update(steps.next_obs))

        def loss(predictor: Any) -> tuple[Array, Array]:
            errors = self._errors(state, predictor, steps.next_obs)
            return errors.sum(), errors

        gradient, errors = jax.grad(loss, has_aux=True)(state.predictor.tree)
        moments = state.errors.update(errors)
        share = jnp.minimum(1, len(errors) / jnp.minimum(self.batch_size, moments.samples))
        recent_error = state.recent_error + share * (errors.mean() - state.recent_error)
        return self._learn(state._replace(errors=moments, recent_error=recent_error), gradient, len(errors))

    def bonus(self, state: RNDState, obs: Any, action: Array, next_obs: Any) -> Array:
        surprise = self._errors(state, state.predictor.tree, next_obs) - state.recent_error
        return jnp.clip(surprise * jax.lax.rsqrt(state.errors.mean**2 + state.errors.variance + 1e-12), -CLIP, CLIP)

    def _learn(self, state: RNDState, gradient: Any, count: int) -> RNDState:
        """Gradients add up until a batch is full, so that novelty fades alike however few steps an iteration has."""
        total, pending = jax.tree.map(jnp.add, state.gradient, Parameters.pack(gradient)), state.pending + count
        is_due, mean = pending >= self.batch_size, jax.tree.map(lambda sums: sums / pending, total.tree)
        predictor, optimizer = Optimizer(self.learning_rate).step(state.predictor, state.optimizer, mean, is_due)
        total, pending = jax.tree.map(lambda sums: jnp.where(is_due, 0, sums), (total, pending))
        return state._replace(predictor=predictor, optimizer=optimizer, gradient=total, pending=pending)

    @property
    def _mlp(self) -> MLP:
        heads = (Head("embedding", self.outputs),)
        return MLP(heads=heads, hidden=self.hidden, activation="relu", encoder=self.network)

    def _errors(self, state: RNDState, predictor: Any, obs: Any) -> Array:
        inputs = state.obs_normalizer.encode(obs)
        predicted, target = (self._mlp(own, (), inputs)[1]["embedding"] for own in (predictor, state.target.tree))
        return jnp.mean((predicted - target) ** 2, axis=1)
