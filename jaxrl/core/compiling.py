"""Compiling with the options that suit these programs, without touching JAX's global settings."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.extend

from jaxrl.core.trees import Tree

# XLA otherwise stops at 256-bit vectors, even on processors with full-speed 512-bit ones.
CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
ENVS_AXIS = "jaxrl_envs"
BARRIERS_STOP_FUSION = jax.__version_info__ >= (0, 11, 2)


def compiler_options() -> dict[str, Any]:
    return CPU_OPTIONS if on_cpu() else {}


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit` with `compiler_options`, which only the outermost transformation may set."""
    nested = jax.jit(function, **options)
    outermost = functools.cache(lambda: jax.jit(function, compiler_options=compiler_options(), **options))

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        is_outermost = type(jax.extend.core.find_top_trace(())).__name__ == "EvalTrace"
        return (outermost() if is_outermost else nested)(*args)

    return call


def peak_bytes(program: Any) -> int:
    """The device memory that a compiled program holds while it runs, by the compiler's own count."""
    memory = program.memory_analysis()
    outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return int(memory.argument_size_in_bytes + memory.temp_size_in_bytes + outputs)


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
