"""The three compiled programs that train a tile of runs: start, advance and assess."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.core import keys, trees
from jaxrl.core.compiling import Memory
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


def assess(episodes: int, inputs: Inputs, run: loop.Run, iteration: Array, max_steps: Array) -> evaluation.Assessment:
    return _over_tile(lambda *one: evaluation.assess(*one, iteration, episodes, max_steps), inputs, run)


class Programs(NamedTuple):
    """The programs for one shape of tile on one lane. They compile in the background, side by side."""

    start: Program
    advance: Program
    assess: Program
    run_shapes: loop.Run

    @classmethod
    def build(
        cls, lane: Lane, version: Version, inputs: Inputs, learned: Any, log_points: int, episodes: int
    ) -> "Programs":
        """Traced in the caller's thread, so that the caller's JAX settings apply."""
        with jax.set_mesh(lane.mesh) if hasattr(lane, "mesh") else contextlib.nullcontext():
            starting, advancing, assessing = _recipes(version, inputs, learned, log_points, episodes)
            advanced = advancing.program(lane)  # the slowest to compile goes first
            return cls(starting.program(lane), advanced, assessing.program(lane), starting.outputs)

    def awaited(self, with_assess: bool) -> list[Future[Any]]:
        """What has yet to compile."""
        futures = (program.executable.compiled for program in self[: 2 + with_assess])  # type: ignore[union-attr]
        return [future for future in futures if not future.done()]

    @property
    def peak_bytes(self) -> int:
        """The most that any of them needs, of those compiled so far. The runs stay in memory while they are scored."""
        executables = [program.executable for program in (self.start, self.advance, self.assess)]
        start, advance, assess = (one.memory if one.compiled.done() else Memory(0, 0) for one in executables)
        return max(sum(start), sum(advance), advance.arguments + assess.added)


def fingerprints(version: Version, inputs: Inputs, log_points: int, episodes: int) -> tuple[Fingerprint, Fingerprint]:
    """Of the environment alone, and of all that one run computes. Neither depends on the values of traced settings."""
    given = batching.shapes((inputs.env, inputs.agent.gamma))
    trace = functools.partial(Trace.of, version, _probe_env, *given)
    of_env = batching.remembered(version, "environment", given, lambda: trace().fingerprint)
    return of_env, joined(recipe.fingerprint for recipe in _recipes(version, inputs, None, log_points, episodes))


def _probe_env(envs: Env, gammas: Array) -> Any:
    env, gamma = trees.take((envs, gammas), 0)
    return [(first_step(one), one.time_limit) for one in (env.for_training(gamma), env.for_scoring())]


def _recipes(version: Version, inputs: Inputs, learned: Any, log_points: int, episodes: int) -> tuple[Recipe, ...]:
    inputs, learned = batching.shapes((inputs, learned))

    def tracer(function: Callable[..., Any], *args: Any) -> Callable[[], Trace]:
        return functools.partial(Trace.of, version, function, *args)

    def write() -> tuple[Recipe, ...]:
        count, edges = (jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((), (log_points,)))
        starting = Recipe(tracer(functools.partial(start, log_points), inputs, learned))
        run, first = batching.shapes(starting.outputs), len(jax.tree.leaves(inputs))
        donated = range(first, first + len(jax.tree.leaves(run)))
        advancing = Recipe(tracer(advance, inputs, run, edges, count, count), donated)
        return starting, advancing, Recipe(tracer(functools.partial(assess, episodes), inputs, run, count, count))

    question = "programs", log_points, episodes, jax.sharding.get_abstract_mesh()
    return batching.remembered(version, question, (inputs, learned), write)
