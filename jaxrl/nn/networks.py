"""The network behind every deep agent: an optional encoder, hidden layers, and a linear head."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, Settings, require, static
from jaxrl.nn.dense import dense, orthogonal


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

Layer = dict[str, Array]


def new_layer(key: Array, inputs: int, outputs: int, gain: float = math.sqrt(2)) -> Layer:
    """An orthogonal kernel and a zero bias."""
    return {"kernel": gain * orthogonal(key, inputs, outputs), "bias": jnp.zeros(outputs, jnp.float32)}


def layer_norm(features: Array, scale: Array, shift: Array) -> Array:
    """Each row with mean 0 and deviation 1, then scaled and shifted (Ba, Kiros and Hinton, 2016)."""
    centred = features - features.mean(axis=1, keepdims=True)
    return centred * jax.lax.rsqrt(jnp.mean(centred**2, axis=1, keepdims=True) + 1e-6) * scale + shift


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
    layer_norm: bool = static(False)

    def init(self, key: Array, inputs: Any) -> dict[str, Any]:
        """Fresh parameters for inputs shaped like these: orthogonal kernels and zero biases."""
        encoder_key, *layer_keys = jax.random.split(key, len(self.hidden) + 2)
        params, width = self._new_encoder(encoder_key, inputs)
        return params | {"layers": self._new_layers(layer_keys, width)}

    def __call__(self, params: dict[str, Any], inputs: Any) -> Array:
        """The outputs, as [batch, output]."""
        return self._through_layers(params, self._encode(params, inputs))

    def _new_encoder(self, key: Array, inputs: Any) -> tuple[dict[str, Any], int]:
        """The encoder's parameters, if there is one, and the number of features that reach the first layer."""
        try:
            params = {} if self.encoder is None else {"encoder": _new_variables(self.encoder, key, inputs)}
            return params, jax.eval_shape(self._encode, params, inputs).shape[1]
        except InputError:
            raise
        except Exception as error:  # a user's module can raise anything
            shapes, cause = jax.tree.map(lambda part: ("batch", *part.shape[1:]), inputs), str(error).split("\n")[0]
            raise InputError(f"network fails on inputs shaped {shapes} with {type(error).__name__}: {cause}") from error

    def _new_layers(self, layer_keys: list[Array], width: int) -> list[Layer]:
        sizes = (width, *self.hidden)
        layers = [new_layer(*arguments) for arguments in zip(layer_keys, sizes, self.hidden)]
        if self.layer_norm:
            for layer in layers:
                layer |= {"scale": jnp.ones_like(layer["bias"]), "shift": jnp.zeros_like(layer["bias"])}
        return [*layers, new_layer(layer_keys[-1], sizes[-1], self.outputs, self.head_gain)]

    def _encode(self, params: dict[str, Any], inputs: Any) -> Array:
        batch = trees.leading_size(inputs)
        if self.encoder is not None:
            with jax.default_matmul_precision(self.precision):
                inputs = self.encoder.apply(_only_params_learn(params["encoder"]), inputs)
        parts = jax.tree.leaves(inputs)
        require(
            all(part.shape[:1] == (batch,) for part in parts), "network must keep its inputs' first axis, the batch."
        )
        return jnp.concatenate([part.reshape(batch, -1) for part in parts], 1, dtype=jnp.float32)

    def _through_layers(self, params: dict[str, Any], features: Array) -> Array:
        *hidden, head = params["layers"]
        for layer in hidden:
            features = dense(self.precision, features, layer["kernel"], layer["bias"])
            if self.layer_norm:
                features = layer_norm(features, layer["scale"], layer["shift"])
            features = ACTIVATIONS[self.activation](features)
        return dense(self.precision, features, head["kernel"], head["bias"])


def _new_variables(encoder: Any, key: Array, inputs: Any) -> Any:
    """A module's variables as plain arrays, without the boxes in which Flax keeps their metadata."""

    def is_boxed(variable: Any) -> bool:
        return hasattr(variable, "unbox")

    variables = encoder.init(keys.standard_key(keys.fast_key(key)), inputs)
    require(
        "batch_stats" not in variables,
        "network keeps batch statistics, which no agent updates; use layer normalisation or normalize_obs.",
    )
    return jax.tree.map(lambda leaf: leaf.unbox() if is_boxed(leaf) else leaf, variables, is_leaf=is_boxed)


def _only_params_learn(variables: Any) -> Any:
    """Flax's other collections hold constants, such as a fixed random projection."""
    if not isinstance(variables, Mapping):
        return variables
    return {name: part if name == "params" else jax.lax.stop_gradient(part) for name, part in variables.items()}
