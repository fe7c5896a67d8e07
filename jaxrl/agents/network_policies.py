"""Policies with a network. An agent also uses them while it learns, as a network bound to its parameters."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.policies import Policy, ValuePolicy
from jaxrl.core import short_axis, trees
from jaxrl.core.compiling import materialize
from jaxrl.core.settings import require, static
from jaxrl.envs.batch import Transition
from jaxrl.envs.masks import action_mask
from jaxrl.envs.spaces import Box
from jaxrl.nn.activations import tanh
from jaxrl.nn.distributions import Distribution, Gaussian, action_size, make_distribution
from jaxrl.nn.networks import Network, Outputs, split_time
from jaxrl.rl.action_noise import as_uniform
from jaxrl.rl.atoms import Atoms
from jaxrl.rl.collecting import Act, Rollout
from jaxrl.rl.exploration import mask_values
from jaxrl.rl.normalizing import ObsNormalizer

LOG_STD_RANGE = (-10.0, 2.0)


class NetworkPolicy(Policy):
    """A network, its parameters, and the `moments` of the `rl.ObsNormalizer` that its inputs come through."""

    network: Network = static()
    params: Any
    moments: Any = None

    def init(self) -> Any:
        return self.network.init_carry()

    def apply(self, carry: Any, obs: Any) -> tuple[Any, Outputs]:
        """The next carry and the outputs by name, for a batch of raw observations."""
        carry, outputs = self.network(self.params, carry, self._inputs(obs))
        return carry, self.interpret(outputs, obs)

    def outputs(self, obs: Any) -> Outputs:
        """`apply`, for a network without memory."""
        require(not self.network.has_memory, "This policy has memory: call policy.init(), then policy.apply.")
        return self.apply(self.init(), obs)[1]

    def replay(self, carry: Any, steps: Transition, rollout_steps: int) -> Outputs:
        """The outputs [sample, ...] for a minibatch from `data.scan_minibatches`, and the carries recorded with it.

        With memory, those are sequences of `rollout_steps`, which run again from the first carry of each.
        """
        if not self.network.has_memory:
            return self.apply(carry, steps.obs)[1]
        shape = rollout_steps, len(steps.done) // rollout_steps
        carry, inputs, done = split_time((carry, self._inputs(steps.obs), steps.done), shape)
        outputs = self.network.unroll(self.params, trees.take(carry, 0), inputs, done)
        return self.interpret(trees.merge_leading(outputs), steps.obs)

    def features(self, rollout: Rollout) -> dict[str, Array]:
        """The activations of each hidden layer, [time * env, unit], on the observations of a rollout."""
        features: dict[str, Array] = self.apply(*trees.merge_leading((rollout.carry, rollout.steps.obs)))[1]["features"]
        return features

    def interpret(self, outputs: Outputs, obs: Any) -> Outputs:
        """The network's outputs, with whatever this kind of policy makes of them."""
        return outputs

    def to_action(self, draw: Array) -> Array:
        """A batch of actions for the environment. Continuous ones are drawn flat, with bounds of -1 and 1."""
        space = self.action_space
        return space.from_unit(draw.reshape(-1, *space.shape)) if isinstance(space, Box) else draw

    def _inputs(self, obs: Any) -> Any:
        return ObsNormalizer(self.observation_space, self.moments).encode(obs)


class ActorPolicy(NetworkPolicy):
    """A network whose head "policy" gives logits of discrete actions, or with `log_std` the mean of continuous ones.

    The outputs gain the "distribution", in which forbidden actions have no probability.
    """

    learns_distribution = True

    log_std: Array | None = None

    def distribution(self, output: Array, obs: Any) -> Distribution:
        """The distribution that the head "policy" stands for, at these observations."""
        return make_distribution(self.action_space, output, self.log_std, action_mask(obs))

    def interpret(self, outputs: Outputs, obs: Any) -> Outputs:
        return outputs | {"distribution": self.distribution(outputs["policy"], obs)}

    def act(self, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Array]:
        carry, outputs = self.apply(carry, obs)
        distribution = outputs["distribution"]
        return carry, self.to_action(distribution.mode() if key is None else distribution.sample(key))


class QNetworkPolicy(NetworkPolicy, ValuePolicy):
    """A network whose head "q" gives each action's value, or with `dueling` its advantage and then the state's value.

    With `atoms`, each of those is a row of logits, and the outputs gain the "logits" [..., atom, action]. In any case
    the output "q" becomes the values [..., action], with -inf for forbidden actions.
    """

    dueling: bool = False
    atoms: Atoms | None = None

    def interpret(self, outputs: Outputs, obs: Any) -> Outputs:
        q = outputs["q"]
        if self.atoms is not None:
            q = q.reshape(*q.shape[:-1], -1, len(self.atoms.values)).mT
        if self.dueling:
            advantage, value = q[..., :-1], q[..., -1]
            q = advantage + (value - short_axis.total(advantage) / advantage.shape[-1])[..., None]
        if self.atoms is not None:
            outputs, q = outputs | {"logits": q}, self.atoms.mean(q.mT)
        return outputs | {"q": mask_values(q, action_mask(obs))}

    def values(self, obs: Any) -> Array:
        values: Array = self.outputs(obs)["q"]
        return values

    def act(self, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Array]:
        carry, outputs = self.apply(carry, obs)
        return carry, self.choose(outputs["q"], key)


class BoundedPolicy(NetworkPolicy):
    """Turns standard normal noise into a unit action: flat, and from -1 to 1. The greedy action is that of no noise."""

    def unit_action(self, obs: Any, noise: Array | float) -> Array:
        raise NotImplementedError

    def draw_noise(self, key: Array, obs: Any) -> Array:
        """Independent noise [batch, dimension] for a batch of observations."""
        shape = jax.tree.leaves(obs)[0].shape[0], action_size(self.action_space)
        return materialize(jax.random.normal(key, shape, jnp.float32))

    def explorer(self, is_learning: Array) -> Act:
        """An actor for an `rl.Collector` with noise, which records its unit actions: uniform until `is_learning`."""

        def act(carry: Any, obs: Any, key: Array, noise: Array) -> tuple[Any, Array, Array]:
            noise = materialize(noise)
            chosen = self.unit_action(obs, noise).astype(jnp.float32)
            unit = materialize(jnp.where(is_learning, chosen, as_uniform(noise)))
            return carry, self.to_action(unit), unit

        return act

    def act(self, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Array]:
        return carry, self.to_action(self.unit_action(obs, 0.0 if key is None else self.draw_noise(key, obs)))


class SquashedPolicy(BoundedPolicy):
    """A network whose head "policy" gives the means and then the log deviations of a Gaussian, which tanh squashes."""

    learns_distribution = True

    def sample(self, obs: Any, noise: Array | float) -> tuple[Array, Array]:
        """The unit actions that this noise leads to, and the log of their density."""
        mean, log_std = jnp.split(self.outputs(obs)["policy"], 2, axis=1)
        return materialize(Gaussian(mean, jnp.clip(log_std, *LOG_STD_RANGE)).squashed(noise))

    def unit_action(self, obs: Any, noise: Array | float) -> Array:
        return self.sample(obs, noise)[0]


class DeterministicPolicy(BoundedPolicy):
    """A network whose head "policy" is squashed by tanh. With a key it adds Gaussian noise of `deviation`."""

    deviation: float = 0.0

    def greedy(self, obs: Any) -> Array:
        """The unit actions, with no noise."""
        return materialize(tanh(self.outputs(obs)["policy"]))

    def unit_action(self, obs: Any, noise: Array | float) -> Array:
        return jnp.clip(self.greedy(obs) + self.deviation * noise, -1, 1)
