"""What agents without replay share: each learns from one fresh rollout, then drops it."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.deep import DeepAgent
from jaxrl.core.settings import COUNT, require, static
from jaxrl.data.minibatches import for_each_minibatch
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch, Transition
from jaxrl.envs.spaces import Space
from jaxrl.nn.parameters import OptimizerState, Parameters
from jaxrl.rl.clock import Clock
from jaxrl.rl.normalizing import Observer, RewardScaler

# From parameters and a batch: the mean loss, and the mean of each of the agent's figures.
Loss = Callable[[Any, Any], tuple[Array, Array]]


class OnPolicyState(NamedTuple):
    params: Parameters
    optimizer: OptimizerState
    observer: Observer
    rewards: RewardScaler
    action_space: Space
    envs: EnvBatch

    def after(self, envs: EnvBatch, steps: Transition, gamma: float) -> "OnPolicyState":
        """This state once a rollout is collected, with the rewards' statistics brought up to date."""
        return self._replace(envs=envs, rewards=self.rewards.update(steps.reward, steps.done, gamma))

    def having_seen(self, obs: Any) -> "OnPolicyState":
        """Call this after learning, so that networks learn from the very inputs that they acted on."""
        return self._replace(observer=self.observer.update(obs))


class OnPolicyAgent(DeepAgent):
    """Learns from rollouts of its present policy. A subclass gives `first_params`, `iterate` and `policy`."""

    figures: ClassVar[tuple[str, ...]] = ()  # names for what the loss reports

    rollout_steps: int = static(128, "Steps of each copy in one rollout.", COUNT)

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps

    def require_even(self, minibatches: int) -> None:
        require(
            self.steps_per_iteration % minibatches == 0,
            f"A rollout of {self.num_envs} num_envs x {self.rollout_steps} rollout_steps does not divide into "
            f"{minibatches} minibatches.",
        )

    def first_params(self, key: Array, inputs: Any, actions: Space) -> Any:
        """The parameters of every network, for a batch of inputs like this one."""
        raise NotImplementedError

    def training_env(self, env: Env) -> Any:
        """What the copies step through."""
        return env

    def init(self, env: Env, key: Array) -> OnPolicyState:
        params_key, env_key = jax.random.split(key)
        observer = Observer.create(env.observation_space, self.normalize_obs)
        params = Parameters.pack(self.first_params(params_key, observer.example(), env.action_space))
        rewards = RewardScaler.create(self.num_envs, self.normalize_rewards)
        envs = EnvBatch.start(self.training_env(env), env_key, self.num_envs)
        return OnPolicyState(params, self.make_optimizer().init(params), observer, rewards, env.action_space, envs)

    def descend(
        self, loss: Loss, state: OnPolicyState, samples: Any, key: Array, clock: Clock, epochs: int, minibatches: int
    ) -> tuple[OnPolicyState, dict[str, Array]]:
        """One gradient step for each minibatch of each epoch, and the mean of each figure over them."""
        optimizer = self.make_optimizer(clock)

        def update(carry: Any, minibatch: Any) -> Any:
            params, optimizer_state, totals = carry
            gradient, figures = jax.grad(loss, has_aux=True)(params.tree, minibatch)
            return *optimizer.step(params, optimizer_state, gradient), totals + figures

        carry = state.params, state.optimizer, jnp.zeros(len(self.figures), jnp.float32)
        if minibatches == 1:  # the order within a batch makes no difference
            carry = jax.lax.fori_loop(0, epochs, lambda _, carry: update(carry, samples), carry)
        else:
            carry = for_each_minibatch(update, carry, samples, key, epochs, minibatches)
        params, optimizer_state, totals = carry
        figures = dict(zip(self.figures, totals / (epochs * minibatches)))
        return state._replace(params=params, optimizer=optimizer_state), figures


def means(*figures: Array) -> Array:
    """The mean of each figure over a batch, all in one reduction."""
    return jnp.stack(figures, dtype=jnp.float32).mean(axis=1)
