"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.deep import DeepAgent
from jaxrl.agents.policies import ActorPolicy
from jaxrl.blocks import losses, returns
from jaxrl.blocks.bootstrap import rollout_values
from jaxrl.blocks.clock import Clock
from jaxrl.blocks.metrics import Metrics, episode_metrics, explained_variance
from jaxrl.blocks.minibatches import for_each_minibatch
from jaxrl.blocks.networks import Network
from jaxrl.blocks.normalizing import Observer, RewardScaler, standardize
from jaxrl.blocks.parameters import OptimizerState, Parameters
from jaxrl.core import keys, trees
from jaxrl.core.settings import COUNT, FRACTION, NON_NEGATIVE, POSITIVE, require, setting, static
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch
from jaxrl.envs.spaces import Box, Discrete, Space

FIGURES = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction")


class PPOState(NamedTuple):
    params: Parameters  # actor, critic, and log_std for continuous actions
    optimizer: OptimizerState
    observer: Observer
    rewards: RewardScaler
    action_space: Space
    envs: EnvBatch


class Sample(NamedTuple):
    obs: Any
    draw: Array  # the action as sampled, before any stretching or clipping
    log_prob: Array
    advantage: Array
    target: Array


class PPO(DeepAgent):
    """Collects a rollout, then takes several passes of small, clipped policy-gradient steps over it."""

    num_envs: int = static(4, "Copies of the environment that one run steps together.", COUNT)
    max_grad_norm: float | None = setting(0.5, "Norm that gradients are clipped to; none for no clipping.", POSITIVE)
    rollout_steps: int = static(128, "Steps of each copy in one rollout.", COUNT)
    epochs: int = static(4, "Passes over each rollout.", COUNT)
    minibatches: int = static(4, "Gradient steps in each pass.", COUNT)
    gae_lambda: float = setting(0.95, "Trust in sampled rewards over the critic, for advantages.", FRACTION)
    clip_eps: float = setting(0.2, "How far an action's probability ratio may move from 1.", POSITIVE)
    entropy_coef: float = setting(0.01, "Weight of the entropy bonus.", NON_NEGATIVE)
    value_coef: float = setting(0.5, "Weight of the critic's loss.", NON_NEGATIVE)
    normalize_advantages: bool = static(True, "Standardise the advantages of each rollout.")

    def validate(self) -> None:
        super().validate()
        require(
            self.steps_per_iteration % self.minibatches == 0,
            f"A rollout of {self.num_envs} num_envs x {self.rollout_steps} rollout_steps does not divide into "
            f"{self.minibatches} minibatches.",
        )

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps

    def check(self, env: Env) -> None:
        super().check(env)
        require(isinstance(env.action_space, Box | Discrete), "PPO needs Discrete or Box actions.")

    def init(self, env: Env, key: Array) -> PPOState:
        actor_key, critic_key, env_key = jax.random.split(key, 3)
        observer = Observer.create(env.observation_space, self.normalize_obs)
        actor = self._actor(env.action_space)
        tree: dict[str, Any] = {
            "actor": actor.init(actor_key, observer.example()),
            "critic": self.make_network(1).init(critic_key, observer.example()),
            "log_std": jnp.zeros(actor.outputs) if isinstance(env.action_space, Box) else None,
        }
        params = Parameters.pack(tree)
        rewards = RewardScaler.create(self.num_envs, self.normalize_rewards)
        envs = EnvBatch.start(env, env_key, self.num_envs)
        return PPOState(params, self.make_optimizer().init(params), observer, rewards, env.action_space, envs)

    def iterate(self, env: Env, state: PPOState, key: Array, clock: Clock) -> tuple[PPOState, Metrics]:
        rollout_key, shuffle_key = keys.split(key)
        behaviour = self.policy(state)

        def act(obs: Any, key: Array) -> tuple[Array, tuple[Array, Array]]:
            outputs = behaviour.outputs(obs)
            draw = behaviour.distribution(outputs).sample(key)
            return behaviour.to_action(draw), (outputs, draw)

        envs, steps, (outputs, draw) = state.envs.collect(env, rollout_key, self.rollout_steps, act)
        rewards = state.rewards.update(steps.reward, steps.done, self.gamma)
        state = state._replace(envs=envs, observer=state.observer.update(steps.obs), rewards=rewards)

        tree = state.params.tree
        value, next_value = rollout_values(lambda obs: self._value(state, tree, obs), steps)
        advantage = returns.advantages(
            rewards.scale(steps.reward),
            value,
            next_value,
            steps.terminated,
            steps.truncated,
            self.gamma,
            self.gae_lambda,
        )
        target = value + advantage
        advantage = standardize(advantage) if self.normalize_advantages else advantage
        samples = Sample(steps.obs, draw, behaviour.distribution(outputs).log_prob(draw), advantage, target)

        state, figures = self._learn(state, trees.merge_leading(samples), shuffle_key, clock)
        return state, episode_metrics(steps) | figures | {"explained_variance": explained_variance(value, target)}

    def _learn(self, state: PPOState, samples: Sample, key: Array, clock: Clock) -> tuple[PPOState, dict[str, Any]]:
        optimizer = self.make_optimizer(clock)

        def update(carry: Any, minibatch: Sample) -> Any:
            params, optimizer_state, totals = carry
            gradient, figures = jax.grad(self.loss, has_aux=True)(params.tree, state, minibatch)
            return *optimizer.step(params, optimizer_state, gradient), totals + figures

        start = state.params, state.optimizer, jnp.zeros(len(FIGURES), jnp.float32)
        params, optimizer_state, totals = for_each_minibatch(update, start, samples, key, self.epochs, self.minibatches)
        figures = dict(zip(FIGURES, totals / (self.epochs * self.minibatches)))
        return state._replace(params=params, optimizer=optimizer_state), figures

    def loss(self, tree: Any, state: PPOState, sample: Sample) -> tuple[Array, Array]:
        """The loss of a minibatch under the parameters in `tree`, and the mean of each of `FIGURES`."""
        policy = self._policy(state, tree)
        distribution = policy.distribution(policy.outputs(sample.obs))
        log_ratio = distribution.log_prob(sample.draw) - sample.log_prob
        policy_loss = losses.clipped_surrogate(log_ratio, sample.advantage, self.clip_eps)
        value_loss = losses.half_squared_error(self._value(state, tree, sample.obs), sample.target)
        entropy = distribution.entropy()

        loss = policy_loss + self.value_coef * value_loss - self.entropy_coef * entropy
        is_clipped = jnp.abs(jnp.exp(log_ratio) - 1) > self.clip_eps
        figures = [policy_loss, value_loss, entropy, losses.approximate_kl(log_ratio), is_clipped]
        return loss.mean(), jnp.stack(figures, dtype=jnp.float32).mean(axis=1)

    def policy(self, state: PPOState) -> ActorPolicy:
        return self._policy(state, state.params.tree)

    def _policy(self, state: PPOState, tree: Any) -> ActorPolicy:
        return ActorPolicy(
            observation_space=state.observer.space,
            action_space=state.action_space,
            network=self._actor(state.action_space),
            params=tree["actor"],
            moments=state.observer.moments,
            log_std=tree["log_std"],
        )

    def _actor(self, space: Any) -> Network:
        # A small head makes the first policy nearly uniform.
        return self.make_network(space.n if isinstance(space, Discrete) else math.prod(space.shape), head_gain=0.01)

    def _value(self, state: PPOState, tree: Any, obs: Any) -> Array:
        return self.make_network(1)(tree["critic"], state.observer.encode(obs))[:, 0]
