"""Nonlinearities, and layer normalisation."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_jvp
def tanh(x: Array) -> Array:
    """`jnp.tanh`, with a cheaper derivative."""
    return jnp.tanh(x)


@tanh.defjvp
def _tanh_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    output = tanh(primals[0])
    return output, tangents[0] * (1 - output * output)


@jax.custom_jvp
def relu(x: Array) -> Array:
    """`max(x, 0)`, with a cheaper derivative than `jax.nn.relu`."""
    return jnp.maximum(x, 0)


@relu.defjvp
def _relu_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # From the output, which the backward pass holds anyway, so that the input need not be kept as well.
    output = relu(primals[0])
    return output, jnp.where(output > 0, tangents[0], 0)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": tanh,
    "relu": relu,
    "elu": jax.nn.elu,
    "gelu": jax.nn.gelu,
    "silu": jax.nn.silu,
    "swish": jax.nn.silu,
}


def layer_norm(features: Array, scale: Array, shift: Array) -> Array:
    """Each row of [batch, feature] with mean 0 and deviation 1, then scaled and shifted (Ba et al., 2016)."""
    centred = features - features.mean(axis=1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=1, keepdims=True) + 1e-6) * scale + shift


def dormant_fraction(features: Array, threshold: float = 0.025) -> Array:
    """The share of a layer's units that are dormant (Sokar et al., 2023), from its activations [batch, unit].

    A unit is dormant if its mean absolute activation is at most `threshold` times the mean of the layer's.
    """
    activity = jnp.abs(features).mean(axis=0)
    return jnp.mean(activity <= threshold * activity.mean(), dtype=jnp.float32)
