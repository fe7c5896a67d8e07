"""The settings that all agents with networks share, and the calls that apply them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl.agents.base import Agent, require_space
from jaxrl.core import trees
from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, FRACTION, NON_NEGATIVE, POSITIVE, require, setting, static
from jaxrl.data.replay import Experience
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.envs.masks import check_mask_space
from jaxrl.envs.spaces import Box, narrow
from jaxrl.nn import kernels
from jaxrl.nn.activations import ACTIVATIONS
from jaxrl.nn.encoders import Encoder
from jaxrl.nn.mlp import MLP, PRECISIONS, Head
from jaxrl.nn.parameters import Optimizer
from jaxrl.nn.recurrent import GRU
from jaxrl.rl.clock import Clock
from jaxrl.rl.intrinsic import IntrinsicReward, Rewards
from jaxrl.rl.metrics import Metrics, episode_metrics
from jaxrl.rl.normalizing import ObsNormalizer, RewardNormalizer

Features = Mapping[str, Array]


class DeepAgent(Agent):
    """The base of agents that learn networks by gradient descent.

    It has no state and no loop of its own. Its methods apply its settings, and a subclass calls them where it needs to.
    """

    learning_rate: float | optax.Schedule = setting(3e-4, "Step size, or an Optax schedule of updates.", NON_NEGATIVE)
    learning_rate_decay: float = setting(0.0, "Share of the step size that is gone by the end of the run.", FRACTION)
    rollout_steps: int = static(1, "Steps of each copy in one iteration.", COUNT)
    hidden: tuple[int, ...] = static((64, 64), "Width of each hidden layer.", COUNT)
    activation: str = static("tanh", "Nonlinearity after each hidden layer.", tuple(ACTIVATIONS))
    max_grad_norm: float | None = setting(10.0, "Norm that gradients are clipped to; none for no clipping.", POSITIVE)
    normalize_obs: bool = static(False, "Standardise observations by their running mean and deviation.")
    normalize_rewards: bool = static(False, "Divide rewards by the running deviation of the discounted return.")
    network: Encoder | None = static(None, "A ConvTorso or Flax module to go ahead of the hidden layers.")
    optimizer: Callable[..., optax.GradientTransformation] | None = static(
        None, "Makes an Optax optimiser from the step size; none for Adam."
    )
    precision: str = static("high", "Of matrix products on accelerators: high is TF32, highest is float32.", PRECISIONS)
    fused: bool = static(False, "Run each network as one kernel; needs an NVIDIA Hopper card, such as an H100.")
    intrinsic: IntrinsicReward | None = setting(None, "A bonus for exploring, such as jaxrl.RND(); none for no bonus.")
    intrinsic_coef: float = setting(0.1, "With intrinsic: weight of the bonus beside the reward.", NON_NEGATIVE)
    metrics: Callable[[Any, Features], Metrics] | None = static(
        None, "A function of the state and the networks' features, which gives more curves."
    )

    def validate(self) -> None:
        super().validate()
        is_module = hasattr(self.network, "init") and hasattr(self.network, "apply")
        require(
            self.network is None or (is_module and not isinstance(self.network, type)),
            "network must be an instance of jaxrl.ConvTorso or of a Flax Linen module; flax.nnx.bridge.to_linen "
            "makes one from an NNX class.",
        )
        try:
            hash(self.network)
        except TypeError:
            raise InputError("network's fields must be hashable; give it tuples in place of lists.") from None
        is_factory = self.optimizer is None or callable(self.optimizer)
        require(is_factory, "optimizer must be a function of the learning rate, such as optax.adamw uncalled.")
        is_bonus = self.intrinsic is None or isinstance(self.intrinsic, IntrinsicReward)
        require(is_bonus, "intrinsic must be an instance of rl.IntrinsicReward, such as jaxrl.RND().")
        require(self.metrics is None or callable(self.metrics), "metrics must be a function of (state, features).")
        self.require_effect(bool(self.hidden), "without a hidden layer", "activation")
        self.require_effect(self.intrinsic is not None, "without intrinsic", "intrinsic_coef")

    def check(self, env: Env) -> None:
        if self.fused:
            kernels.require_covered(self.hidden, self.activation)
            kernels.require_supported()
        check_mask_space(env.observation_space, env.action_space)
        if self.normalize_obs:
            moments = jax.eval_shape(lambda: ObsNormalizer.create(env.observation_space, normalize=True).moments)
            require(bool(jax.tree.leaves(moments)), "normalize_obs has no effect on discrete observations.")

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def warmup_iterations(self) -> int:
        starts: int = getattr(self, "learning_starts", 0)  # every agent that waits to learn calls the setting that
        return (starts - (starts > 0)) // self.steps_per_iteration

    # Refusing what cannot work.

    def require_switch(self, switch: str, *names: str) -> None:
        """Refuse a change to any of these settings while the setting `switch` is false."""
        self.require_effect(getattr(self, switch), f"unless {switch} is true", *names)

    def require_even_minibatches(self, minibatches: int, sequences: bool) -> None:
        """Refuse a number of minibatches that does not divide a rollout's steps, or with `sequences` its copies."""
        if sequences:
            whole = f"A minibatch holds whole sequences, and {self.num_envs} num_envs do"
        else:
            whole = f"A rollout of {self.num_envs} num_envs x {self.rollout_steps} rollout_steps does"
        size = self.num_envs if sequences else self.steps_per_iteration
        require(size % minibatches == 0, f"{whole} not divide into {minibatches} minibatches.")

    def require_bounded_actions(self, env: Env) -> None:
        """Refuse an environment whose actions are not floats between finite bounds."""
        require_space(self, env, "action", Box, "DQN and PPO take discrete ones")
        space, name, env_name = narrow(env.action_space, Box), type(self).__name__, type(env).__name__
        is_float = jnp.issubdtype(space.dtype, jnp.floating)
        require(is_float, f"{name} needs actions that are floats, but those of {env_name} are {space.dtype}.")
        is_bounded = (space.low > -math.inf) & (space.high < math.inf)
        require(is_bounded, f"{name} needs bounded actions, but those of {env_name} are not; PPO takes unbounded ones.")

    # Networks.

    def make_mlp(self, *heads: Head, memory_size: int | None = None, kind: type[MLP] = MLP, **options: Any) -> MLP:
        """A network with these heads, as `network`, `hidden`, `activation` and `precision` say.

        With a `memory_size` it is an `nn.GRU`. Otherwise it is of the class `kind`, which gets any further options.
        """
        own: dict[str, Any] = {"hidden": self.hidden, "activation": self.activation, "encoder": self.network}
        options = {**own, "heads": heads, "precision": self.precision, "fused": self.fused, **options}
        return kind(**options) if memory_size is None else GRU(memory_size=memory_size, **options)

    def make_optimizer(self, clock: Clock | None = None) -> Optimizer:
        """The optimiser at this point in the run. Leave out the clock to make its first state."""
        scale = 1.0 if clock is None else 1 - self.learning_rate_decay * clock.progress
        return Optimizer(self.learning_rate, self.max_grad_norm, self.optimizer, scale)

    # The rewards to learn from, as `normalize_rewards`, `intrinsic` and `intrinsic_coef` say.

    def init_rewards(self, env: Env, key: Array) -> Rewards:
        normalizer = RewardNormalizer.create(self.num_envs, self.gamma, self.normalize_rewards)
        return Rewards(normalizer, None if self.intrinsic is None else self.intrinsic.init(env, key))

    def update_rewards(self, rewards: Rewards, steps: Transition, key: Array) -> Rewards:
        """Take in an iteration's steps, [time, env, ...]."""
        rewards = rewards._replace(normalizer=rewards.normalizer.update(steps.reward, steps.done, self.gamma))
        if self.intrinsic is None:
            return rewards
        return rewards._replace(intrinsic=self.intrinsic.update(rewards.intrinsic, trees.merge_leading(steps), key))

    def reward(self, rewards: Rewards, steps: Transition | Experience) -> Array:
        """The reward to learn from for each of some steps, which may have any leading axes."""
        scaled = rewards.normalizer.scale(steps.reward)
        return scaled if self.intrinsic is None else scaled + self._bonus(self.intrinsic, rewards, steps)

    def _bonus(self, intrinsic: IntrinsicReward, rewards: Rewards, steps: Transition | Experience) -> Array:
        shape = steps.reward.shape
        given = steps.obs, steps.action, steps.next_obs
        rows = jax.tree.map(lambda leaf: leaf.reshape(math.prod(shape), *leaf.shape[len(shape) :]), given)
        bonus = intrinsic.bonus(rewards.intrinsic, *rows)
        require(
            jnp.shape(bonus) == (math.prod(shape),),
            f"{type(intrinsic).__name__}.bonus must give one number for each transition, not {jnp.shape(bonus)}.",
        )
        return (self.intrinsic_coef * bonus).astype(jnp.float32).reshape(shape)

    # Curves.

    def report(self, state: Any, steps: Transition, metrics: Metrics, features: Callable[[], Features]) -> Metrics:
        """An iteration's curves: the update's `metrics`, those of the episodes and the bonus, and the user's own.

        `state.rewards` must come from `init_rewards`. `features` is called only if the setting `metrics` is given.
        """
        curves = {**episode_metrics(steps), **metrics}
        if self.intrinsic is not None:
            curves["intrinsic_reward"] = self._bonus(self.intrinsic, state.rewards, steps).mean()
        own = {} if self.metrics is None else self.metrics(state, features())
        require(isinstance(own, Mapping), f"metrics must return a dictionary of numbers, not {type(own).__name__}.")
        taken = sorted(own.keys() & curves.keys())
        require(not taken, f"metrics returns {', '.join(taken)}, which the agent reports itself; rename it.")
        return curves | dict(own)
