"""The kernels behind an `MLP` with `fused=True`, and the calls that do without them."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.nn.kernels import coverage
from jaxrl.nn.kernels.fused import fused_mlp

# Below this, as in a small rollout's steps, the activations are smaller than the padding that a kernel would read.
FEWEST_ROWS = 32


def fused_heads(
    plain: list[Array], layers: Sequence[Mapping[str, Array]], inputs: Array, activation: str
) -> list[Array]:
    """The outputs `plain` of the heads that end `layers`, from one kernel; XLA drops what is then unused.

    Where the kernels cannot run, a network that was trained with them still acts, but it is refused a gradient.
    """
    hidden, heads = layers[: -len(plain)], layers[-len(plain) :]
    sizes = [output.shape[1] for output in plain]
    coverage.require_covered([len(layer["bias"]) for layer in hidden], activation, inputs.shape[1], sum(sizes))
    if coverage.unsupported_reason():
        return _without_gradient(plain)
    if jax.export.is_symbolic_dim(inputs.shape[0]) or len(inputs) < FEWEST_ROWS:
        return plain
    joined = {name: jnp.concatenate([head[name] for head in heads], axis=-1) for name in ("kernel", "bias")}
    return jnp.split(fused_mlp([*hidden, joined], inputs, activation), list(itertools.accumulate(sizes[:-1])), axis=1)


@jax.custom_jvp
def _without_gradient(outputs: list[Array]) -> list[Array]:
    return outputs


@_without_gradient.defjvp
def _refuse(primals: Any, tangents: Any) -> Any:
    coverage.require_supported()
    return primals[0], tangents[0]
