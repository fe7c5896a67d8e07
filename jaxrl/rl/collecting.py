"""Stepping many copies of an environment with an actor that has memory, or noise that drifts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch, Transition, copy_keys, scan_steps
from jaxrl.rl.action_noise import advance_noise

Act = Callable[[Any, Any, Array, Any], tuple[Any, Any, Any]]


class Rollout(NamedTuple):
    """Consecutive steps of every copy. Each array is [time, env, ...]."""

    steps: Transition
    carry: Any  # the actor's memory before it saw `steps.obs`
    next_carry: Any  # and after, which goes with `steps.next_obs` even where an episode ends
    extras: Any  # whatever the actor chose to record


class Collector(NamedTuple):
    """The episodes under way, and what the actor carries through them; each has a row for every copy.

    The actor is a function `act(carry, obs, key, noise)`, which gives `(carry, actions, extras)`. `noise` is standard
    normal and correlated in time. If it is None, the actor should draw its own with `key`.
    """

    envs: EnvBatch
    carry: Any = ()
    noise: Array | None = None

    @classmethod
    def start(cls, env: Env, key: Array, num_envs: int, carry: Any = (), noise_size: int | None = None) -> "Collector":
        """Fresh episodes, each with this memory, such as `network.init_carry()`, and with noise if it has a size."""
        noise = None if noise_size is None else _episode_noise(key, (num_envs, noise_size))
        return cls(EnvBatch.start(env, key, num_envs), trees.repeat(carry, num_envs), noise)

    def collect(
        self, env: Env, key: Array, steps: int, act: Act, first_carry: Any = (), correlation: float | None = None
    ) -> tuple["Collector", Rollout]:
        """A rollout to learn from at once. Each new episode begins with `first_carry`, and with fresh noise.

        Args:
            env: The environment that the copies run.
            key: For the actor and the environment.
            steps: Of each copy; the rollout is [steps, env, ...].
            act: The actor, as the class describes it.
            first_carry: The memory of one sequence, with no batch axis.
            correlation: Of the noise from one step to the next, if there is noise.
        """

        def advance(now: Collector, step_keys: Array) -> tuple[Collector, Rollout]:
            act_key, step_key = step_keys
            noise_key = jax.random.fold_in(step_key, 1)
            after, rollout = now._step(env, act_key, step_key, act, correlation)
            done = rollout.steps.done
            carry = trees.repeat(first_carry, len(done))
            noise = None if now.noise is None else _episode_noise(noise_key, now.noise.shape)
            return Collector(after.envs, *trees.select(done, (carry, noise), (after.carry, after.noise))), rollout

        return scan_steps(advance, self, key, steps)

    def explore(
        self, env: Env, key: Array, steps: int, act: Act, correlation: float | None = None
    ) -> tuple["Collector", Rollout]:
        """The step or few that an agent with replay takes between updates. The noise runs on across episodes."""

        def advance(now: Collector, key: Array) -> tuple[Collector, Rollout]:
            act_key, step_key = keys.split(key)
            return now._step(env, act_key, step_key, act, correlation)

        return jax.lax.scan(advance, self, jax.random.split(key, steps))

    def _step(
        self, env: Env, act_key: Array, step_key: Array, act: Act, correlation: float | None
    ) -> tuple["Collector", Rollout]:
        noise = self.noise
        if noise is not None and correlation is not None:
            noise = advance_noise(noise, act_key, correlation)
        carry, action, extras = act(self.carry, self.envs.obs, act_key, noise)
        envs, step = self.envs.step(env, step_key, action)
        return Collector(envs, carry, noise), Rollout(step, self.carry, carry, extras)


def _episode_noise(key: Array, shape: tuple[int, ...]) -> Array:
    def draw(key: Array) -> Array:
        # An environment splits this same key, so take a child from beyond those that it does.
        return jax.random.normal(jax.random.fold_in(keys.fast_key(key), 2**31 - 1), shape[1:], jnp.float32)

    return jax.vmap(draw)(copy_keys(key, shape[0]))
