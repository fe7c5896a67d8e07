"""Layers that explore by learned noise in their weights (Fortunato et al., 2018).

A noisy network is an ordinary one with a deviation for each weight, so one draw of it is an ordinary network again.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys
from jaxrl.core.compiling import materialize


def add_deviations(params: dict[str, Any], scale: float) -> dict[str, Any]:
    """An `MLP`'s parameters, and for each layer's weights a first deviation of `scale / sqrt(inputs)`."""

    def deviations(layer: dict[str, Array]) -> dict[str, Array]:
        first = scale / math.sqrt(len(layer["kernel"]))
        return {name: jnp.full_like(layer[name], first) for name in ("kernel", "bias")}

    return params | {"deviations": [deviations(layer) for layer in params["layers"]]}


def mean_params(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters from `add_deviations` with no noise, as an ordinary `MLP` takes them."""
    return {name: part for name, part in params.items() if name != "deviations"}


def sample_params(params: dict[str, Any], key: Array) -> dict[str, Any]:
    """The parameters from `add_deviations` with one draw of noise: a weight's is its input's times its output's."""

    def factors(key: Array, count: int) -> Array:
        normal = jax.random.normal(key, (count,), jnp.float32)
        return jnp.sign(normal) * jnp.sqrt(jnp.abs(normal))

    def perturb(layer: dict[str, Array], deviation: dict[str, Array], key: Array) -> dict[str, Array]:
        inputs, outputs = layer["kernel"].shape
        noise = materialize(factors(key, inputs + outputs))
        kernel = layer["kernel"] + deviation["kernel"] * noise[:inputs, None] * noise[inputs:]
        return layer | {"kernel": kernel, "bias": layer["bias"] + deviation["bias"] * noise[inputs:]}

    layers = map(perturb, params["layers"], params["deviations"], keys.split(key, len(params["layers"])))
    return mean_params(params) | {"layers": list(layers)}
