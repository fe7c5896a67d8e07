"""Moving pictures, and one of a policy playing."""

import base64
import functools
import io
import operator
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jaxrl.agents.policies import Policy
from jaxrl.core import keys
from jaxrl.core.compiling import jit
from jaxrl.core.errors import whole_number
from jaxrl.core.settings import Range, require
from jaxrl.engine.evaluation import EVAL_MAX_STEPS
from jaxrl.envs.base import Env, EnvState
from jaxrl.envs.masks import random_action
from jaxrl.envs.registry import EnvLike, make
from jaxrl.storage import outputs
from jaxrl.storage.files import replacing

FPS = Range(0.1, 50)  # browsers slow a faster GIF down
SLOWEST_FPS, EPISODE_SECONDS, PAUSE_SECONDS = 4, 8, 1
MAX_FRAMES, MAX_STEPS, MAX_SIZE = 250, 100_000, 1_024
PALETTE_FRAMES = 5
STEPS_AT_ONCE = 500  # a user's code is traced anew at every call

_Carry = tuple[Any, EnvState, Any]  # the policy's memory, the state and the observation


@dataclass(frozen=True)
class Animation:
    """A GIF that plays in a notebook. `returns` has the return of each episode in it."""

    gif: bytes = field(repr=False)
    returns: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, draw: Callable[[int], np.ndarray], seconds: Sequence[float], colours: int, returns: Sequence[float] = ()
    ) -> Self:
        """`draw(index)` gives each frame, and `seconds[index]` says how long it stays."""
        from PIL import Image

        # With one palette, only the part of a frame that changed is stored.
        samples = {
            int(index): draw(int(index))
            for index in np.unique(np.linspace(0, len(seconds) - 1, PALETTE_FRAMES, dtype=int))
        }
        require(len({frame.shape for frame in samples.values()}) == 1, "Every frame must be drawn at the same size.")
        palette = Image.fromarray(np.concatenate(list(samples.values()))).quantize(colours, Image.Quantize.MAXCOVERAGE)
        frames = (
            Image.fromarray(samples[index] if index in samples else draw(index)).quantize(
                palette=palette, dither=Image.Dither.NONE
            )
            for index in range(len(seconds))
        )
        gif, milliseconds = io.BytesIO(), [10 * min(round(100 * one), 6_000) for one in seconds]
        next(frames).save(
            gif,
            "GIF",
            save_all=True,
            append_images=frames,
            duration=milliseconds,
            loop=0,
            optimize=False,
            comment=outputs.GIF_COMMENT,
        )
        return cls(gif.getvalue(), tuple(returns))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the GIF. An existing file is replaced only if it is one of jaxrl's animations."""
        require(Path(path).suffix.lower() == ".gif", f"An animation is saved as a GIF, so {path} must end in .gif.")
        with replacing(Path(path).expanduser(), outputs.ANIMATION) as file:
            file.write(self.gif)

    def _repr_html_(self) -> str:
        return f'<img alt="An animation" src="data:image/gif;base64,{base64.b64encode(self.gif).decode()}">'


def animate(
    policy: Policy | None,
    env: EnvLike,
    *,
    seed: int = 0,
    episodes: int = 1,
    max_steps: int | None = None,
    greedy: bool = True,
    fps: float | None = None,
    size: int = 400,
) -> Animation:
    """A policy playing; None takes legal actions at random. It plays in a notebook, and `.save(path)` writes the GIF.

    Args:
        max_steps: Where to cut an episode; by default at its time limit, or at 1,000 steps if it has none.
        greedy: Whether to take the best action, as `score` does, or to sample, as `sampled_score` does.
        fps: Steps shown in a second; by default from 4 to 50, more for longer episodes. Past 250 steps, evenly
            spaced ones are drawn.
        size: Pixels on the longer side.
    """
    require(
        isinstance(policy, Policy | None),
        f"animate takes a policy, such as result.policy(), or None, not {type(policy).__name__}.",
    )
    env = make(env).for_scoring()
    if policy is not None:
        policy.check(env)
    require(fps is None or (isinstance(fps, int | float) and FPS.holds(fps)), f"fps must be {FPS}, not {fps!r}.")
    key, size = keys.seed_key(whole_number("seed", seed, 0, 2**32 - 1)), whole_number("size", size, 16, MAX_SIZE)
    episodes = whole_number("episodes", episodes, 1, MAX_FRAMES // 10)
    own_limit = EVAL_MAX_STEPS if env.time_limit is None else min(int(env.time_limit), MAX_STEPS // episodes)
    limit = own_limit if max_steps is None else whole_number("max_steps", max_steps, 1, MAX_STEPS // episodes)

    player, world = jax.device_put((policy, env))
    played = [
        _play(player, world, jax.random.fold_in(key, episode), limit, greedy, size) for episode in range(episodes)
    ]
    steps = sum(len(states) - 1 for states, _ in played)
    fps = fps or float(np.clip(steps / episodes / EPISODE_SECONDS, SLOWEST_FPS, FPS.high))
    stride = -(-steps // MAX_FRAMES)
    drawn, seconds = [], []
    for states, _ in played:
        drawn += [*states[:-1:stride], states[-1]]
        seconds += [stride / fps] * len(states[:-1:stride]) + [max(PAUSE_SECONDS, 1 / fps)]
    return Animation.of(lambda index: env.render(drawn[index], size), seconds, 64, [total for _, total in played])


def _play(
    policy: Policy | None, env: Env, key: Array, limit: int, greedy: bool, size: int
) -> tuple[list[EnvState], float]:
    """Every state of one episode, the last included, and its return."""
    state, obs = _reset(env, key)
    env.render(state, size)  # so that an environment that cannot draw says so at once
    carry, states, total = (() if policy is None else policy.init(), state, obs), [state], 0.0
    while len(states) <= limit:
        carry, stretch = _advance(policy, env, key, carry, greedy)
        visited, rewards, is_over = jax.device_get(stretch)
        steps = min(limit + 1 - len(states), is_over.argmax() + 1 if is_over.any() else STEPS_AT_ONCE)
        states += [jax.tree.map(operator.itemgetter(step), visited) for step in range(steps)]
        total += float(rewards[:steps].sum(dtype=float))
        if is_over.any():
            break
    return states, total


@jit
def _reset(env: Env, key: Array) -> tuple[EnvState, Any]:
    return env.reset(keys.split(key)[0])


@functools.partial(jit, static_argnums=4)
def _advance(
    policy: Policy | None, env: Env, key: Array, carry: _Carry, greedy: bool
) -> tuple[_Carry, tuple[EnvState, Array, Array]]:
    """The states, rewards and endings of the next steps. What follows an ending means nothing."""

    def one_step(carry: _Carry, _: None) -> tuple[_Carry, tuple[EnvState, Array, Array]]:
        memory, state, obs = carry
        action_key, step_key = keys.split(jax.random.fold_in(keys.split(key)[1], state.time))
        if policy is None:
            action = random_action(env.action_space, obs, action_key)
        else:
            memory, action = policy.step(memory, obs, None if greedy else action_key)
        state, step = env.step(step_key, state, action)
        return (memory, state, step.obs), (state, step.reward, step.terminated | step.truncated)

    return jax.lax.scan(one_step, carry, length=STEPS_AT_ONCE)
