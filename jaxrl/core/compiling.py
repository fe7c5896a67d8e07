"""Compiling with the options that suit these programs, without touching JAX's global settings."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.extend

from jaxrl.core.recent import Recent
from jaxrl.core.tracing import Trace, Version, at_version, is_tracing, version_of
from jaxrl.core.trees import Tree, signature

# XLA otherwise stops at 256-bit vectors, even on processors with full-speed 512-bit ones.
CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
KEPT_SHAPES = 32  # for which compiled programs stay in memory; the ones used longest ago make way
ENVS_AXIS = "jaxrl_envs"
BARRIERS_STOP_FUSION = jax.__version_info__ >= (0, 11, 2)


def compiler_options() -> dict[str, Any]:
    return CPU_OPTIONS if on_cpu() else {}


class Jitted:
    """`jax.jit` for a function that runs agents, environments or policies: each call runs their code as it is now.

    jaxrl's own parts are traced once. Any others are traced at every call, and compiled only if the trace is new.
    """

    def __init__(self, function: Callable[..., Any], static_argnums: int | tuple[int, ...] = ()) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._static = (static_argnums,) if isinstance(static_argnums, int) else static_argnums
        self._nested = jax.jit(function, static_argnums=self._static)
        self._kept: Recent[Any] = Recent(KEPT_SHAPES)  # JAX frees a function's programs along with the function

    def __call__(self, *args: Any) -> Any:
        if is_tracing():  # the caller has settled the version
            return self._nested(*args)
        version, options = version_of(args), compiler_options() if is_outermost() else {}
        if version.is_built_in:
            return self._for_built_in(version, options, args)(*args)
        traced, trace = self._trace(version, args)
        function = trace.as_function()
        may_be_stale = trace.fingerprint.has_own_rules and not is_outermost()
        if not may_be_stale and not any(isinstance(constant, jax.core.Tracer) for constant in trace.jaxpr.consts):
            key = trace.fingerprint, bool(options)
            function = self._kept.get(key, functools.partial(jax.jit, function, compiler_options=options))
        return jax.tree.unflatten(jax.tree.structure(trace.outputs), function(*jax.tree.leaves(traced)))

    def eval_shape(self, *args: Any) -> Any:
        if is_tracing():
            return self._nested.eval_shape(*args)
        version = version_of(args)
        if version.is_built_in:
            return self._for_built_in(version, {}, args).eval_shape(*args)
        return jax.jit(at_version(version, self._function), static_argnums=self._static).eval_shape(*args)

    def _for_built_in(self, version: Version, options: dict[str, Any], args: tuple[Any, ...]) -> Any:
        def make() -> Any:
            return jax.jit(at_version(version, self._function), static_argnums=self._static, compiler_options=options)

        traced = [given for place, given in enumerate(args) if place not in self._static]
        return self._kept.get((version, bool(options), signature(traced), *(args[at] for at in self._static)), make)

    def _trace(self, version: Version, args: tuple[Any, ...]) -> tuple[dict[int, Any], Trace]:
        @functools.wraps(self._function, ("__name__",))
        def with_static(traced: dict[int, Any]) -> Any:
            return self._function(*(traced.get(place, given) for place, given in enumerate(args)))

        traced = {place: given for place, given in enumerate(args) if place not in self._static}
        return traced, Trace.of(version, with_static, traced)


def jit(function: Callable[..., Any], static_argnums: int | tuple[int, ...] = ()) -> Jitted:
    return Jitted(function, static_argnums)


def is_outermost() -> bool:
    """Whether no transformation surrounds this call. Only then may it set the compiler's options."""
    state = jax.extend.core.get_opaque_trace_state()
    with jax.core.eval_context():
        return bool(state == jax.extend.core.get_opaque_trace_state())


class Memory(NamedTuple):
    """The bytes that a compiled program holds on a device while it runs, by the compiler's own count."""

    arguments: int
    added: int

    @classmethod
    def of(cls, program: jax.stages.Compiled) -> "Memory":
        counted: Any = program.memory_analysis()
        outputs = counted.output_size_in_bytes - counted.alias_size_in_bytes
        return cls(counted.argument_size_in_bytes, counted.temp_size_in_bytes + outputs)


def peak_bytes(program: jax.stages.Compiled) -> int:
    return sum(Memory.of(program))


def on_cpu() -> bool:
    """Whether programs run on a CPU. It steers how work is arranged, never what is computed."""
    return jax.default_backend() == "cpu"


def materialize(tree: Tree) -> Tree:
    """Have a CPU compute these arrays once, where XLA would repeat their arithmetic inside every consumer."""
    return jax.lax.optimization_barrier(tree) if on_cpu() else tree


def spread(batch: Tree) -> Tree:
    """Share the first axis among devices if the engine is spreading one run's environments; otherwise nothing."""
    if ENVS_AXIS not in jax.sharding.get_abstract_mesh().axis_names:
        return batch
    return jax.lax.with_sharding_constraint(batch, jax.sharding.PartitionSpec(ENVS_AXIS))
