"""PPO with memory, for tasks in which one observation does not tell the state."""

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl.agents.on_policy.actor_critic import Memory, Prediction
from jaxrl.agents.on_policy.base import OnPolicyState
from jaxrl.agents.on_policy.ppo import PPO
from jaxrl.agents.policies import ActorPolicy
from jaxrl.core import keys, trees
from jaxrl.core.settings import COUNT, require, static
from jaxrl.envs.base import Env
from jaxrl.envs.spaces import Space
from jaxrl.nn.recurrent import RecurrentNetwork
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics


class RecurrentPolicy(ActorPolicy):
    """An actor that remembers. Take its memory from `init` at the start of every episode, and pass it to `step`."""

    network: RecurrentNetwork = static()

    def init(self) -> Array:
        return self.network.blank()

    def act(self, carry: Array, obs: Any, key: Array | None) -> tuple[Array, Array]:
        carry, outputs = self.network.step(self.params, carry, self.inputs(obs))
        return carry, self.choose(outputs, key)


class RecurrentPPO(PPO):
    """PPO in which the actor and the critic each have a gated recurrent unit.

    Memory is cleared when an episode ends and kept from one rollout to the next. Gradients reach back to the start
    of the rollout, so a minibatch holds the whole rollouts of some of the copies.
    """

    learning_rate: float | optax.Schedule = 3e-3
    learning_rate_decay: float = 1.0
    hidden: tuple[int, ...] = (32,)
    num_envs: int = 32
    rollout_steps: int = 16
    minibatches: int = 2
    memory_size: int = static(16, "Numbers that each recurrent unit carries from step to step.", COUNT)

    def require_even(self, minibatches: int) -> None:
        require(
            self.num_envs % minibatches == 0,
            f"A minibatch holds whole sequences, and {self.num_envs} num_envs do not divide into {minibatches} "
            "minibatches.",
        )

    def make_network(self, outputs: int, **options: Any) -> RecurrentNetwork:
        return RecurrentNetwork(**vars(super().make_network(outputs, **options)), memory_size=self.memory_size)

    if TYPE_CHECKING:  # the base builds these with make_network

        def actor(self, actions: Space) -> RecurrentNetwork: ...

        def critic(self) -> RecurrentNetwork: ...

    def policy(self, state: OnPolicyState) -> ActorPolicy:
        return self.policy_with(state.params.tree, state, RecurrentPolicy)

    def first_memory(self, actions: Space, key: Array) -> Memory:
        return super().first_memory(actions, key) | dict.fromkeys(("actor", "critic"), self.critic().blank())

    def perceive(self, tree: Any, state: OnPolicyState, obs: Any, memory: Memory) -> tuple[Memory, Array]:
        inputs = state.observer.encode(obs)
        of_actor, outputs = self.actor(state.action_space).step(tree["actor"], memory["actor"], inputs)
        of_critic, _ = self.critic().step(tree["critic"], memory["critic"], inputs)
        return memory | {"actor": of_actor, "critic": of_critic}, outputs

    def value(self, tree: Any, state: OnPolicyState, obs: Any, memory: Memory) -> Array:
        return self.critic().step(tree["critic"], memory["critic"], state.observer.encode(obs))[1][:, 0]

    def iterate(self, env: Env, state: OnPolicyState, key: Array, clock: Clock) -> tuple[OnPolicyState, Metrics]:
        rollout_key, shuffle_key = keys.split(key)
        _, first_memory = state.envs.obs
        state, rollout = self.collect(env, state, rollout_key)
        samples, metrics = self.judge(state, rollout, self.gae_lambda)

        def loss(tree: Any, copies: Array) -> tuple[Array, Array]:
            sequences, done = jax.tree.map(lambda leaf: leaf[:, copies], (samples, rollout.steps.done))
            sample = trees.merge_leading(sequences)
            return self.loss(self.replay(tree, state, sample.obs, trees.take(first_memory, copies), done), sample)

        copies = jnp.arange(self.num_envs, dtype=jnp.int32)
        state, figures = self.descend(loss, state, copies, shuffle_key, clock, self.epochs, self.minibatches)
        return state.having_seen(samples.obs), {**metrics, **figures}

    def replay(self, tree: Any, state: OnPolicyState, obs: Any, memory: Memory, done: Array) -> Prediction:
        """What the parameters in `tree` make of sequences that began with `memory`."""
        inputs = state.observer.encode(obs)
        outputs = self.actor(state.action_space).unroll(tree["actor"], memory["actor"], inputs, done)
        value = self.critic().unroll(tree["critic"], memory["critic"], inputs, done)[:, 0]
        return Prediction(self.policy_with(tree, state).distribution(outputs), value)
