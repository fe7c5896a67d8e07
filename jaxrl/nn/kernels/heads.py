"""The kernels behind an `MLP` with `fused=True`, and the calls that do without them."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.nn.kernels import coverage
from jaxrl.nn.kernels.fused import Layers, fused_mlp

# With fewer rows, as in a small rollout's steps, a forward pass has less to keep on chip than a kernel has padding.
FEWEST_ROWS = 32


def fused_heads(plain: list[Array], layers: Layers, inputs: Array, activation: str) -> list[Array]:
    """The outputs `plain` of the heads that end `layers`, from one kernel; XLA drops what is then unused.

    Where the kernels cannot run, a network that was trained with them still acts, but it is refused a gradient.
    """
    depth, sizes = len(layers) - len(plain), [output.shape[1] for output in plain]
    hidden = [len(layer["bias"]) for layer in layers[:depth]]
    coverage.require_covered(hidden, activation, inputs.shape[1], sum(sizes))
    if coverage.unsupported_reason():
        return _without_gradient(plain)
    if jax.export.is_symbolic_dim(inputs.shape[0]):
        return plain

    def fused(layers: Layers, inputs: Array) -> list[Array]:
        joined = jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-1), *layers[depth:])
        outputs = fused_mlp([*layers[:depth], joined], inputs, activation)
        return jnp.split(outputs, list(itertools.accumulate(sizes[:-1])), axis=1)

    return fused(layers, inputs) if len(inputs) >= FEWEST_ROWS else _fused_for_gradients(fused, plain, layers, inputs)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _fused_for_gradients(fused: Callable[..., Any], plain: list[Array], layers: Layers, inputs: Array) -> list[Array]:
    return plain


_fused_for_gradients.defvjp(
    lambda fused, plain, layers, inputs: jax.vjp(fused, layers, inputs),
    lambda fused, backward, by_outputs: (None, *backward(by_outputs)),
)


@jax.custom_jvp
def _without_gradient(outputs: list[Array]) -> list[Array]:
    return outputs


@_without_gradient.defjvp
def _refuse(primals: Any, tangents: Any) -> Any:
    coverage.require_supported()
    return primals[0], tangents[0]
