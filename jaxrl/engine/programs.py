"""The compiled programs that train a tile of runs: start, advance and assess."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.core import keys, trees
from jaxrl.core.fingerprints import Fingerprint, joined
from jaxrl.core.tracing import Trace, Version
from jaxrl.engine import batching, evaluation, loop
from jaxrl.engine.compiler import Program, Recipe
from jaxrl.engine.placement import Lane
from jaxrl.envs.base import Env
from jaxrl.envs.probing import first_step


class Inputs(NamedTuple):
    """All that tells one run from another. In a tile, every leaf has a row for each run."""

    agent: Agent
    env: Env
    seed: Any


def _over_tile(function: Callable[..., Any], inputs: Inputs, *rows: Any) -> Any:
    """`function(agent, env, key, *rows)` for each run. One run goes without vmap, which keeps its products plain."""

    def one(inputs: Inputs, *rows: Any) -> Any:
        return function(inputs.agent, inputs.env, keys.seed_key(inputs.seed), *rows)

    if len(inputs.seed) > 1:
        return jax.vmap(one)(inputs, *rows)
    return trees.repeat(one(*trees.take((inputs, *rows), 0)), 1)


def start(log_points: int, inputs: Inputs, learned: Any) -> loop.Run:
    return _over_tile(lambda *run: loop.start(*run, log_points, learned), inputs)


def advance(inputs: Inputs, run: loop.Run, edges: Array, first: Array, last: Array) -> loop.Run:
    return _over_tile(lambda agent, env, key, run: loop.advance(agent, env, key, run, edges, first, last), inputs, run)


def advance_by(count: int, inputs: Inputs, run: loop.Run, edges: Array, first: Array) -> loop.Run:
    return _over_tile(functools.partial(loop.advance_by, count, edges=edges, first=first), inputs, run)


def assess(episodes: int, inputs: Inputs, run: loop.Run, iteration: Array, max_steps: Array) -> evaluation.Assessment:
    one = functools.partial(evaluation.assess, iteration=iteration, episodes=episodes, max_steps=max_steps)
    return _over_tile(one, inputs, run)


class Programs(NamedTuple):
    """The programs for one shape of tile on one lane. They compile in the background, side by side."""

    start: Program
    advance: Program  # by any number of iterations on a CPU, and by one on an accelerator
    assess: Program
    strides: dict[int, Program]  # on an accelerator, by the iterations that each takes, the longest first
    run_shapes: loop.Run

    @classmethod
    def build(
        cls, lane: Lane, version: Version, inputs: Inputs, learned: Any, log_points: int, episodes: int, stride: int
    ) -> "Programs":
        """Traced in the caller's thread, so that the caller's JAX settings apply. A `stride` of 0 is for a CPU."""
        with jax.set_mesh(lane.mesh) if hasattr(lane, "mesh") else contextlib.nullcontext():
            starting, assessing, *advancing = _recipes(version, inputs, learned, log_points, episodes, stride)
            advances = [recipe.program(lane) for recipe in advancing]  # the slowest to compile go first
            strides = dict(zip(_strides(stride), advances))
            return cls(starting.program(lane), advances[-1], assessing.program(lane), strides, starting.outputs)

    def enqueue(
        self, inputs: Inputs, run: loop.Run, edges: np.ndarray, first: int, goal: int, stop: int, lane: Lane
    ) -> tuple[loop.Run, int]:
        """Have the device train from `first` to about `goal`, and not past `stop`, without waiting for it.

        Which program takes an iteration never depends on the goals, which follow the clock.
        """
        while first < min(goal, stop):
            if self.strides:
                room = min(stop, loop.next_flush(edges, first)[1]) - first
                count = next(count for count in self.strides if count <= room)
                run = self.strides[count](inputs, run, edges, np.int32(first))
            else:
                count = min(goal, stop) - first
                run = self.advance(inputs, run, edges, np.int32(first), np.int32(first + count))
            if len(lane.device_set) > 1:  # the environments come back spread, and the programs take them whole
                run = jax.device_put(run, lane)
            first += count
        return run, first

    def awaited(self, with_assess: bool) -> list[Future[Any]]:
        """What has yet to compile."""
        programs = self.start, self.advance, *self.strides.values(), *[self.assess] * with_assess
        return [program.executable.compiled for program in programs if not program.executable.compiled.done()]

    @property
    def peak_bytes(self) -> int:
        """The most that any of them needs, of those compiled so far. The runs stay in memory while they are scored."""
        training = [program.executable.memory for program in (self.advance, self.start, *self.strides.values())]
        scoring = self.assess.executable.memory.added if self.assess.executable.compiled.done() else 0
        return max(*map(sum, training), training[0].arguments + scoring)


def _strides(longest: int) -> list[int]:
    return sorted({longest, 1}, reverse=True) if longest else []


def fingerprints(version: Version, inputs: Inputs, log_points: int, episodes: int) -> tuple[Fingerprint, Fingerprint]:
    """Of the environment alone, and of all that one run computes. Neither depends on the values of traced settings."""
    given = batching.shapes((inputs.env, inputs.agent.gamma))
    trace = functools.partial(Trace.of, version, _probe_env, *given)
    of_env = batching.remembered(version, "environment", given, lambda: trace().fingerprint)
    return of_env, joined(recipe.fingerprint for recipe in _recipes(version, inputs, None, log_points, episodes, 0))


def _probe_env(envs: Env, gammas: float) -> Any:
    env, gamma = trees.take((envs, gammas), 0)
    return [(first_step(one), one.time_limit) for one in (env.for_training(gamma), env.for_scoring())]


def _recipes(
    version: Version, inputs: Inputs, learned: Any, log_points: int, episodes: int, stride: int
) -> tuple[Recipe, ...]:
    """For starting, for assessing, and for each way of advancing."""
    inputs, learned = batching.shapes((inputs, learned))

    def tracer(function: Callable[..., Any], *args: Any) -> Callable[[], Trace]:
        return functools.partial(Trace.of, version, function, *args)

    def write() -> tuple[Recipe, ...]:
        count, edges = (jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((), (log_points,)))
        starting = Recipe(tracer(functools.partial(start, log_points), inputs, learned))
        run, first = batching.shapes(starting.outputs), len(jax.tree.leaves(inputs))
        donated = range(first, first + len(jax.tree.leaves(run)))
        fixed = [tracer(functools.partial(advance_by, each), inputs, run, edges, count) for each in _strides(stride)]
        advancing = [Recipe(one, donated) for one in fixed or [tracer(advance, inputs, run, edges, count, count)]]
        return starting, Recipe(tracer(functools.partial(assess, episodes), inputs, run, count, count)), *advancing

    question = "programs", log_points, episodes, stride, jax.sharding.get_abstract_mesh()
    return batching.remembered(version, question, (inputs, learned), write)
