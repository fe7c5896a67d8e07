"""The network behind every deep agent: an optional encoder, hidden layers, and a linear head."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.blocks.dense import dense, orthogonal
from jaxrl.core import trees
from jaxrl.core.settings import COUNT, Settings, static


@jax.custom_jvp
def tanh(x: Array) -> Array:
    return jnp.tanh(x)


@tanh.defjvp
def _tanh_derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    output = tanh(primals[0])
    return output, tangents[0] * (1 - output * output)


@jax.custom_jvp
def relu(x: Array) -> Array:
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
}
PRECISIONS = ("highest", "high", "default")


class Network(Settings):
    """A network's architecture. Its parameters are a plain dictionary, kept apart.

    Inputs are a batch: an array or a dictionary of arrays, each [batch, ...]. `encoder`, any Flax module, sees
    them as they are; without one they are flattened and joined.
    """

    outputs: int = static(within=COUNT)
    hidden: tuple[int, ...] = static((64, 64), within=COUNT)
    activation: str = static("tanh", within=tuple(ACTIVATIONS))
    encoder: Any = static(None)
    precision: str = static("highest", within=PRECISIONS)
    head_gain: float = static(1.0)

    def init(self, key: Array, inputs: Any) -> dict[str, Any]:
        """Fresh parameters for inputs shaped like these: orthogonal kernels and zero biases."""
        encoder_key, *layer_keys = jax.random.split(key, len(self.hidden) + 2)
        params = {} if self.encoder is None else {"encoder": self.encoder.init(encoder_key, inputs)}
        sizes = (jax.eval_shape(self._encode, params, inputs).shape[1], *self.hidden, self.outputs)
        gains = (*[math.sqrt(2)] * len(self.hidden), self.head_gain)
        params["layers"] = [
            {"kernel": gain * orthogonal(layer_key, fan_in, fan_out), "bias": jnp.zeros(fan_out, jnp.float32)}
            for layer_key, gain, fan_in, fan_out in zip(layer_keys, gains, sizes, sizes[1:])
        ]
        return params

    def __call__(self, params: dict[str, Any], inputs: Any) -> Array:
        """The outputs, as [batch, output]."""
        *hidden, head = params["layers"]
        features = self._encode(params, inputs)
        for layer in hidden:
            features = ACTIVATIONS[self.activation](dense(self.precision, features, layer["kernel"], layer["bias"]))
        return dense(self.precision, features, head["kernel"], head["bias"])

    def _encode(self, params: dict[str, Any], inputs: Any) -> Array:
        if self.encoder is not None:
            with jax.default_matmul_precision(self.precision):
                inputs = self.encoder.apply(params["encoder"], inputs)
        batch = trees.leading_size(inputs)
        return jnp.concatenate([part.reshape(batch, -1) for part in jax.tree.leaves(inputs)], 1, dtype=jnp.float32)
