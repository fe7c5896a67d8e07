"""Many copies of one environment, each reset as it finishes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.compiling import on_cpu, spread
from jaxrl.core.packing import Packed
from jaxrl.core.trees import Tree
from jaxrl.envs import faults
from jaxrl.envs.base import Env, EnvState

# An accelerator pays for each kernel that it launches: one for every field stored, and one to count each step.
UNROLL = 8
UNSHAPED_REWARD = "unshaped_reward"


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
    info: dict[str, Array] = {}  # noqa: RUF012 - the entries of `Step.info` that are one number each; never written to
    fault: Array | None = None  # 0, or a key of `faults.CAUSES`; None where the spaces allow no fault

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated


class EnvBatch(NamedTuple):
    """The episodes under way in each copy."""

    state: EnvState
    obs: Any
    episode_return: Array
    # [env, 2]: the return and length of each copy's first episode, once it has ended. Curves of several copies need it.
    first_episode: Array | None = None

    @classmethod
    def start(cls, env: Env, key: Array, num_envs: int) -> "EnvBatch":
        state, obs = jax.vmap(env.reset)(copy_keys(key, num_envs))
        first_episode = jnp.zeros((num_envs, 2), jnp.float32) if num_envs > 1 else None
        return cls(state, obs, jnp.zeros(num_envs, jnp.float32), first_episode)

    def step(self, env: Env, key: Array, action: Any) -> tuple["EnvBatch", Transition]:
        """Take one action in each copy, and start a new episode wherever one ends."""
        num_envs = len(self.episode_return)
        step_key, reset_key = keys.split(key)
        state, step = jax.vmap(env.step)(copy_keys(step_key, num_envs), self.state, action)
        episode_return = self.episode_return + step.info.get(UNSHAPED_REWARD, step.reward)
        fault = None
        if isinstance(env, Env):  # anything with its `reset` and `step` will do, and need have no spaces
            fault = faults.step_faults(env.observation_space, env.action_space, self.obs, step.obs)
        transition = Transition(
            obs=self.obs,
            action=action,
            reward=step.reward,
            next_obs=step.obs,
            terminated=step.terminated,
            truncated=step.truncated,
            episode_return=episode_return,
            episode_length=state.time,
            info={name: value for name, value in step.info.items() if name != UNSHAPED_REWARD and _is_number(value)},
            fault=fault,
        )
        fresh = EnvBatch.start(env, reset_key, num_envs)._replace(first_episode=None)
        envs = trees.select(transition.done, fresh, EnvBatch(state, step.obs, episode_return))
        if (first := self.first_episode) is not None:
            ended = jnp.stack([episode_return, state.time.astype(jnp.float32)], axis=1)
            envs = envs._replace(first_episode=trees.select(transition.done & (first[:, 1] == 0), ended, first))
        return spread(envs), transition

    def collect(
        self, env: Env, key: Array, steps: int, act: Callable[[Any, Array], tuple[Any, Any]]
    ) -> tuple["EnvBatch", Transition, Any]:
        """Take `steps` steps, where `act(obs, key)` returns the actions and anything else worth keeping.

        The transitions and those extras come back as [time, env, ...].
        """

        def advance(envs: EnvBatch, step_keys: Array) -> tuple[EnvBatch, Any]:
            action, extras = act(envs.obs, step_keys[0])
            envs, transition = envs.step(env, step_keys[1], action)
            return envs, (transition, extras)

        envs, (transitions, extras) = scan_steps(advance, self, key, steps)
        return envs, transitions, extras


def scan_steps(
    advance: Callable[[Tree, Array], tuple[Tree, Any]], carry: Tree, key: Array, steps: int
) -> tuple[Tree, Any]:
    """`jax.lax.scan` over steps, where `advance(carry, step_keys)` gets a key to act with and one to step with.

    What it returns beside the carry has a row for each copy, and comes back as [time, env, ...].
    """

    def advance_packed(carry: Tree, step_keys: Array) -> tuple[Tree, Packed]:
        carry, kept = advance(carry, step_keys)
        return carry, Packed.pack(kept, leading_axes=1)

    step_keys = jax.random.split(key, (steps, 2))
    if on_cpu():
        return jax.lax.scan(advance, carry, step_keys)
    carry, packed = jax.lax.scan(advance_packed, carry, step_keys, unroll=UNROLL)
    return carry, packed.unpack()


def copy_keys(key: Array, num_envs: int) -> Array:
    """A key for each copy: derived cheaply, but an ordinary key, so that an environment may use any sampler."""
    return keys.standard_key(jax.random.split(keys.fast_key(key), num_envs))


def _is_number(batch: Any) -> bool:
    """Whether each copy has one real number here."""
    is_vector = isinstance(batch, Array) and batch.ndim == 1
    return is_vector and any(jnp.issubdtype(batch.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_))
