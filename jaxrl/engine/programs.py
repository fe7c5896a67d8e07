"""The three compiled programs that train a tile of runs: start, advance and assess."""

import contextlib
import functools
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import Agent
from jaxrl.core import keys, trees
from jaxrl.core.compiling import compiler_options, peak_bytes
from jaxrl.engine import evaluation, loop
from jaxrl.engine.placement import cores
from jaxrl.envs.base import Env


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


@functools.partial(jax.jit, static_argnums=0)
def start(log_points: int, inputs: Inputs, learned: Any) -> loop.Run:
    return _over_tile(lambda *run: loop.start(*run, log_points, learned), inputs)


@functools.partial(jax.jit, donate_argnums=1)
def advance(inputs: Inputs, run: loop.Run, edges: Array, first: Array, last: Array) -> loop.Run:
    return _over_tile(lambda agent, env, key, run: loop.advance(agent, env, key, run, edges, first, last), inputs, run)


@functools.partial(jax.jit, static_argnums=0)
def assess(episodes: int, inputs: Inputs, run: loop.Run, iteration: Array, max_steps: Array) -> evaluation.Assessment:
    return _over_tile(lambda *one: evaluation.assess(*one, iteration, episodes, max_steps), inputs, run)


class Programs(NamedTuple):
    """The programs for one shape of tile on one lane. They compile in the background, side by side."""

    start: Future[Any]
    advance: Future[Any]
    assess: Future[Any]
    run_shapes: loop.Run

    @classmethod
    def build(cls, lane: Any, inputs: Inputs, learned: Any, log_points: int, episodes: int) -> "Programs":
        def shapes(tree: Any) -> Any:
            return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=lane), tree)

        count, edges = shapes([jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((), (log_points,))])
        inputs, learned = shapes((inputs, learned))
        # Traced here, in the caller's thread, so that the caller's JAX settings apply.
        with jax.set_mesh(lane.mesh) if hasattr(lane, "mesh") else contextlib.nullcontext():
            started = start.trace(log_points, inputs, learned)
            run = shapes(started.out_info)
            advancing = _compile(advance.trace(inputs, run, edges, count, count), lane)
            starting = _compile(started, lane)
            return cls(starting, advancing, _compile(assess.trace(episodes, inputs, run, count, count), lane), run)

    @property
    def is_ready(self) -> bool:
        return self.start.done() and self.advance.done()

    @property
    def peak_bytes(self) -> int:
        """Asking the compiler takes longer than starting and scoring a tile, so its answer is kept."""
        if self.advance not in _peaks:
            _peaks[self.advance] = peak_bytes(self.advance.result())
        return _peaks[self.advance]


# JAX returns the same jaxpr for the same shapes and settings, so an entry lives as long as JAX's own trace.
_compiled: weakref.WeakKeyDictionary[Any, dict[Any, Future[Any]]] = weakref.WeakKeyDictionary()
_peaks: weakref.WeakKeyDictionary[Future[Any], int] = weakref.WeakKeyDictionary()


@functools.cache
def _compilers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(2, cores()), "jaxrl-compile")


def _compile(traced: Any, lane: Any) -> Future[Any]:
    by_lane = _compiled.setdefault(traced.jaxpr, {})
    if lane not in by_lane:
        by_lane[lane] = _compilers().submit(traced.lower().compile, compiler_options())
    return by_lane[lane]
