"""Many copies of one environment, each reset as it finishes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.compiling import on_cpu, spread
from jaxrl.core.packing import Packed
from jaxrl.envs.base import Env, EnvState

# An accelerator pays for each kernel that it launches: one for every field stored, and one to count each step.
UNROLL = 8


class Transition(NamedTuple):
    """One step of each copy. `next_obs` is the true result of the action, even where a reset follows."""

    obs: Any
    action: Any
    reward: Array
    next_obs: Any
    terminated: Array
    truncated: Array
    episode_return: Array  # so far, with this step and without shaping
    episode_length: Array  # so far, with this step

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated


class EnvBatch(NamedTuple):
    """The episodes under way in each copy."""

    state: EnvState
    obs: Any
    episode_return: Array

    @classmethod
    def start(cls, env: Env, key: Array, num_envs: int) -> "EnvBatch":
        state, obs = jax.vmap(env.reset)(copy_keys(key, num_envs))
        return cls(state, obs, jnp.zeros(num_envs, jnp.float32))

    def step(self, env: Env, key: Array, action: Any) -> tuple["EnvBatch", Transition]:
        """Take one action in each copy, and start a new episode wherever one ends."""
        num_envs = len(self.episode_return)
        step_key, reset_key = keys.split(key)
        state, step = jax.vmap(env.step)(copy_keys(step_key, num_envs), self.state, action)
        episode_return = self.episode_return + step.info.get("unshaped_reward", step.reward)
        transition = Transition(
            self.obs, action, step.reward, step.obs, step.terminated, step.truncated, episode_return, state.time
        )
        fresh = EnvBatch.start(env, reset_key, num_envs)
        return spread(trees.select(transition.done, fresh, EnvBatch(state, step.obs, episode_return))), transition

    def collect(
        self, env: Env, key: Array, steps: int, act: Callable[[Any, Array], tuple[Any, Any]]
    ) -> tuple["EnvBatch", Transition, Any]:
        """Take `steps` steps, where `act(obs, key)` returns the actions and anything else worth keeping.

        The transitions and those extras come back as [time, env, ...].
        """

        def advance(envs: EnvBatch, step_keys: Array) -> tuple[EnvBatch, Any]:
            action, extras = act(envs.obs, step_keys[0])
            envs, transition = envs.step(env, step_keys[1], action)
            return envs, (transition, extras) if on_cpu() else Packed.pack((transition, extras), leading_axes=1)

        envs, kept = jax.lax.scan(advance, self, jax.random.split(key, (steps, 2)), unroll=1 if on_cpu() else UNROLL)
        transitions, extras = kept if on_cpu() else kept.unpack()
        return envs, transitions, extras


def copy_keys(key: Array, num_envs: int) -> Array:
    """A key for each copy: derived cheaply, but an ordinary key, so that an environment may use any sampler."""
    return keys.standard_key(jax.random.split(keys.fast_key(key), num_envs))
