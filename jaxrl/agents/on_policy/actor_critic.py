"""What the policy-gradient agents share: an actor, a separate critic, their rollouts and their advantages."""

import functools
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.on_policy.base import OnPolicyAgent, OnPolicyState, means
from jaxrl.agents.policies import ActorPolicy
from jaxrl.core.settings import FRACTION, NON_NEGATIVE, require, setting, static
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.envs.spaces import Box, Discrete, Space
from jaxrl.nn.distributions import Categorical, Gaussian
from jaxrl.nn.networks import Network
from jaxrl.nn.recurrent import Remembering
from jaxrl.rl import action_noise, losses, returns
from jaxrl.rl.bootstrap import rollout_values
from jaxrl.rl.metrics import Metrics, episode_metrics, explained_variance
from jaxrl.rl.normalizing import standardize

ACTOR_HEAD_GAIN = 0.01  # a small head makes the first policy nearly uniform

Memory = dict[str, Array]


class Rollout(NamedTuple):
    """Each field is [time, env, ...]."""

    steps: Transition  # its observations are pairs: the environment's, and the agent's memory before it saw that
    draw: Array  # the action as sampled, before any stretching or clipping
    log_prob: Array


class Sample(NamedTuple):
    obs: Any
    draw: Array
    log_prob: Array
    advantage: Array
    target: Array  # for the critic


class Prediction(NamedTuple):
    """What the networks now make of some samples."""

    distribution: Categorical | Gaussian
    value: Array


class ActorCritic(OnPolicyAgent):
    """Makes the actions that did better than the critic expected more likely. A subclass gives `iterate`."""

    figures: ClassVar[tuple[str, ...]] = ("policy_loss", "value_loss", "entropy")

    max_grad_norm: float | None = 0.5
    entropy_coef: float = setting(0.01, "Weight of the entropy bonus.", NON_NEGATIVE)
    value_coef: float = setting(0.5, "Weight of the critic's loss.", NON_NEGATIVE)
    normalize_advantages: bool = static(True, "Standardise the advantages of each rollout.")
    noise_correlation: float | None = setting(
        None, "Correlation of continuous actions' noise from one step to the next; none for independent.", FRACTION
    )

    def validate(self) -> None:
        super().validate()
        require(
            self.steps_per_iteration > 1 or not self.normalize_advantages,
            "normalize_advantages would turn a rollout's only advantage into 0; set it to false.",
        )

    def check(self, env: Env) -> None:
        super().check(env)
        require(isinstance(env.action_space, Box | Discrete), f"{type(self).__name__} needs Discrete or Box actions.")
        require(
            self.noise_correlation is None or isinstance(env.action_space, Box),
            "noise_correlation has no effect on discrete actions.",
        )

    # The networks.

    def actor(self, actions: Space) -> Network:
        return self.make_network(_size(actions), head_gain=ACTOR_HEAD_GAIN)

    def critic(self) -> Network | None:
        return self.make_network(1)

    def first_params(self, key: Array, inputs: Any, actions: Space) -> dict[str, Any]:
        actor_key, critic_key = jax.random.split(key)
        critic = self.critic()
        return {
            "actor": self.actor(actions).init(actor_key, inputs),
            "critic": None if critic is None else critic.init(critic_key, inputs),
            "log_std": jnp.zeros(_size(actions)) if isinstance(actions, Box) else None,
        }

    def policy(self, state: OnPolicyState) -> ActorPolicy:
        return self.policy_with(state.params.tree, state)

    def policy_with(self, tree: Any, state: OnPolicyState, kind: type[ActorPolicy] = ActorPolicy) -> ActorPolicy:
        return kind(
            observation_space=state.observer.space,
            action_space=state.action_space,
            network=self.actor(state.action_space),
            params=tree["actor"],
            moments=state.observer.moments,
            log_std=tree["log_std"],
        )

    def value(self, tree: Any, state: OnPolicyState, obs: Any, memory: Memory) -> Array:
        """The critic's value of each of a batch of observations; zero if there is no critic."""
        critic = self.critic()
        if critic is None:
            return jnp.zeros(len(jax.tree.leaves(obs)[0]), jnp.float32)
        return critic(tree["critic"], state.observer.encode(obs))[:, 0]

    # Acting.

    def first_memory(self, actions: Space, key: Array) -> Memory:
        """What one copy carries from step to step, as an episode starts."""
        is_correlated = self.noise_correlation is not None
        return {"noise": jax.random.normal(key, (_size(actions),), jnp.float32)} if is_correlated else {}

    def training_env(self, env: Env) -> Any:
        return Remembering(env, functools.partial(self.first_memory, env.action_space))

    def perceive(self, tree: Any, state: OnPolicyState, obs: Any, memory: Memory) -> tuple[Memory, Array]:
        """The memory after a batch of observations, and the actor's outputs."""
        return memory, self.policy_with(tree, state).outputs(obs)

    def collect(self, env: Env, state: OnPolicyState, key: Array) -> tuple[OnPolicyState, Rollout]:
        tree = state.params.tree
        behaviour = self.policy_with(tree, state)

        def act(seen: tuple[Any, Memory], key: Array) -> tuple[Any, tuple[Array, Array]]:
            memory, outputs = self.perceive(tree, state, *seen)
            distribution = behaviour.distribution(outputs)
            if self.noise_correlation is None:
                draw = distribution.sample(key)
            else:  # each draw alone still follows the policy (Hollenstein, Martius and Piater, 2024)
                assert isinstance(distribution, Gaussian)
                memory = memory | {"noise": action_noise.advance(memory["noise"], key, self.noise_correlation)}
                draw = distribution.at(memory["noise"])
            return (behaviour.to_action(draw), memory), (outputs, draw)

        envs, steps, (outputs, draw) = state.envs.collect(self.training_env(env), key, self.rollout_steps, act)
        rollout = Rollout(steps, draw, behaviour.distribution(outputs).log_prob(draw))
        return state.after(envs, steps, self.gamma), rollout

    # Learning.

    def judge(self, state: OnPolicyState, rollout: Rollout, lam: float) -> tuple[Sample, Metrics]:
        """Each step, as [time, env], with its advantage and the critic's target; and the rollout's metrics."""
        steps, tree = rollout.steps, state.params.tree
        value, next_value = rollout_values(lambda seen: self.value(tree, state, *seen), steps)
        reward = state.rewards.scale(steps.reward)
        advantage = returns.advantages(reward, value, next_value, steps.terminated, steps.truncated, self.gamma, lam)
        target = value + advantage
        advantage = standardize(advantage) if self.normalize_advantages else advantage
        samples = Sample(steps.obs[0], rollout.draw, rollout.log_prob, advantage, target)
        return samples, episode_metrics(steps) | {"explained_variance": explained_variance(value, target)}

    def predict(self, tree: Any, state: OnPolicyState, obs: Any) -> Prediction:
        policy = self.policy_with(tree, state)
        return Prediction(policy.distribution(policy.outputs(obs)), self.value(tree, state, obs, {}))

    def objective(self, log_prob: Array, sample: Sample) -> tuple[Array, ...]:
        """The policy's loss for each sample, then any figures that go with it."""
        return (losses.policy_gradient(log_prob, sample.advantage),)

    def loss(self, prediction: Prediction, sample: Sample) -> tuple[Array, Array]:
        """The mean loss of a batch, and the mean of each of `figures`."""
        policy_loss, *more = self.objective(prediction.distribution.log_prob(sample.draw), sample)
        value_loss = losses.half_squared_error(prediction.value, sample.target)
        entropy = prediction.distribution.entropy()
        loss = policy_loss + self.value_coef * value_loss - self.entropy_coef * entropy
        return loss.mean(), means(policy_loss, value_loss, entropy, *more)

    def batch_loss(self, state: OnPolicyState, tree: Any, sample: Sample) -> tuple[Array, Array]:
        return self.loss(self.predict(tree, state, sample.obs), sample)


def _size(actions: Any) -> int:
    """The actor's outputs: a logit for each discrete action, or a mean for each continuous dimension."""
    return int(actions.n) if isinstance(actions, Discrete) else math.prod(actions.shape)
