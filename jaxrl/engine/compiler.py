"""Compiling each computation once, and keeping the programs that were used last."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from jaxrl.core.compiling import KEPT_SHAPES, Memory, compiler_options
from jaxrl.core.errors import InputError
from jaxrl.core.recent import Recent
from jaxrl.core.tracing import Trace
from jaxrl.engine.background import background
from jaxrl.engine.placement import Lane

PROGRAMS_PER_SHAPE = 3
TRACED_SHAPES = 8


class Executable:
    """The machine code of one trace for one lane. It is freed when nothing refers to it."""

    def __init__(self, trace: Trace, lane: Lane, donated: range) -> None:
        given = [
            jax.ShapeDtypeStruct(aval.shape, aval.dtype, sharding=lane, weak_type=aval.weak_type)
            for aval in trace.jaxpr.in_avals
        ]
        lowered = jax.jit(trace.as_function(), donate_argnums=tuple(donated)).lower(*given)
        self.compiled = background.submit(functools.partial(lowered.compile, compiler_options()))

    @functools.cached_property
    def memory(self) -> Memory:
        """Asking the compiler takes longer than starting and scoring a tile, so its answer is kept."""
        return Memory.of(self.compiled.result())


class Program(NamedTuple):
    """An executable, and the pytree that its outputs go into."""

    executable: Executable
    outputs: Any

    def __call__(self, *args: Any) -> Any:
        return jax.tree.unflatten(self.outputs, self.executable.compiled.result()(*jax.tree.leaves(args)))


class Recipe:
    """A function with the shapes of its arguments. A trace is large, so it is soon let go, and made again if needed."""

    def __init__(self, trace: Callable[[], Trace], donated: range = range(0)) -> None:
        self._trace, self._donated = trace, donated
        first = _traces.get(self, trace)
        self.outputs, self.fingerprint = first.outputs, first.fingerprint

    def program(self, lane: Lane) -> Program:
        """Sets it compiling, unless the same computation has been compiled, for whatever classes."""
        by_lane = _kept.get(self.fingerprint, dict)
        place = lane, self._donated, jax.config.values["jax_threefry_partitionable"]
        if place not in by_lane:
            trace = _traces.get(self, self._trace)
            if trace.fingerprint.digest != self.fingerprint.digest:
                raise InputError("The code of an agent or environment has changed in the middle of a sweep.")
            by_lane[place] = Executable(trace, lane, self._donated)
        return Program(by_lane[place], jax.tree.structure(self.outputs))


_traces: Recent[Trace] = Recent(PROGRAMS_PER_SHAPE * TRACED_SHAPES)
_kept: Recent[dict[Any, Executable]] = Recent(PROGRAMS_PER_SHAPE * KEPT_SHAPES)
