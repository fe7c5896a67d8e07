"""A network with memory."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import trees
from jaxrl.core.settings import COUNT, static
from jaxrl.nn.activations import tanh
from jaxrl.nn.linear import Layer, dense, init_layer
from jaxrl.nn.mlp import MLP
from jaxrl.nn.networks import Outputs, split_time


class GRU(MLP):
    """An `MLP` with a gated recurrent unit (Cho et al., 2014) after its encoder.

    The carry is the unit's state, [batch, memory_size]. The hidden layers see that state beside the unit's input.
    """

    memory_size: int = static(32, within=COUNT)

    def init_params(self, key: Array, inputs: Any) -> dict[str, Any]:
        encoder_key, input_key, memory_key, *layer_keys = jax.random.split(key, 3 + len(self.hidden) + len(self.heads))
        params, width = self._init_encoder(encoder_key, inputs)
        return params | {
            "from_input": self._init_gates(input_key, width),
            "from_memory": self._init_gates(memory_key, self.memory_size),
            "layers": self._init_layers(layer_keys, self.memory_size + width),
        }

    def init_carry(self) -> Array:
        return jnp.zeros(self.memory_size, jnp.float32)

    def __call__(self, params: dict[str, Any], carry: Array, inputs: Any) -> tuple[Array, Outputs]:
        encoded = self._encode(params, inputs)
        carry = self._remember(params, carry, dense(params["from_input"], encoded, self.precision))
        return carry, self._through_layers(params, jnp.concatenate([carry, encoded], axis=1))

    def unroll(self, params: dict[str, Any], carry: Array, inputs: Any, done: Array) -> Outputs:
        def advance(carry: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            carry = self._remember(params, carry, step[0])
            return jnp.where(step[1][:, None], 0, carry), carry

        # Only the unit itself needs a loop; the layers on either side of it take all the steps as one batch.
        encoded = self._encode(params, trees.merge_leading(inputs))
        from_input = split_time(dense(params["from_input"], encoded, self.precision), done.shape)
        _, carries = jax.lax.scan(advance, carry, (from_input, done))
        outputs = self._through_layers(params, jnp.concatenate([trees.merge_leading(carries), encoded], axis=1))
        return split_time(outputs, done.shape)

    def _init_gates(self, key: Array, inputs: int) -> Layer:
        # This gain gives each gate the variance of one input, however few the inputs are.
        return init_layer(key, inputs, 3 * self.memory_size, math.sqrt(max(1, 3 * self.memory_size / inputs)))

    def _remember(self, params: dict[str, Any], carry: Array, from_input: Array) -> Array:
        from_memory = dense(params["from_memory"], carry, self.precision)
        reset, keep, new = zip(jnp.split(from_input, 3, axis=1), jnp.split(from_memory, 3, axis=1))
        candidate = tanh(new[0] + jax.nn.sigmoid(reset[0] + reset[1]) * new[1])
        return candidate + jax.nn.sigmoid(keep[0] + keep[1]) * (carry - candidate)
