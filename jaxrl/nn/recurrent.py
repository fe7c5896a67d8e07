"""A network with memory, and the means to carry memory through a rollout."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys, trees
from jaxrl.core.settings import COUNT, static
from jaxrl.envs.base import Env, EnvState, Step
from jaxrl.nn.dense import dense
from jaxrl.nn.networks import Layer, Network, new_layer, tanh


class RecurrentNetwork(Network):
    """A gated recurrent unit (Cho et al., 2014) after the encoder. The hidden layers see its state and its input."""

    memory_size: int = static(32, within=COUNT)

    def init(self, key: Array, inputs: Any) -> dict[str, Any]:
        encoder_key, input_key, memory_key, *layer_keys = jax.random.split(key, len(self.hidden) + 4)
        params, width = self._new_encoder(encoder_key, inputs)
        return params | {
            "from_input": self._new_gates(input_key, width),
            "from_memory": self._new_gates(memory_key, self.memory_size),
            "layers": self._new_layers(layer_keys, self.memory_size + width),
        }

    def blank(self) -> Array:
        return jnp.zeros(self.memory_size, jnp.float32)

    def step(self, params: dict[str, Any], memory: Array, inputs: Any) -> tuple[Array, Array]:
        """The memory after a batch of inputs, and the outputs."""
        features = self._encode(params, inputs)
        memory = self._remember(params, memory, self._gates(params["from_input"], features))
        return memory, self._through_layers(params, jnp.concatenate([memory, features], axis=1))

    def unroll(self, params: dict[str, Any], memory: Array, inputs: Any, done: Array) -> Array:
        """The outputs of `step` along sequences, with the memory cleared after each step that is `done`.

        `done` is [time, env]. Inputs and outputs have those two axes merged, since only the unit itself needs a loop.
        """

        def advance(memory: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
            memory = self._remember(params, memory, step[0])
            return jnp.where(step[1][:, None], 0, memory), memory

        features = self._encode(params, inputs)
        from_input = self._gates(params["from_input"], features).reshape(*done.shape, -1)
        _, memories = jax.lax.scan(advance, memory, (from_input, done))
        return self._through_layers(params, jnp.concatenate([trees.merge_leading(memories), features], axis=1))

    def _new_gates(self, key: Array, inputs: int) -> Layer:
        # This gain gives each gate the variance of one input, however few the inputs are.
        return new_layer(key, inputs, 3 * self.memory_size, math.sqrt(max(1, 3 * self.memory_size / inputs)))

    def _gates(self, layer: Layer, inputs: Array) -> Array:
        return dense(self.precision, inputs, layer["kernel"], layer["bias"])

    def _remember(self, params: dict[str, Any], memory: Array, from_input: Array) -> Array:
        from_memory = self._gates(params["from_memory"], memory)
        reset, keep, new = zip(jnp.split(from_input, 3, axis=1), jnp.split(from_memory, 3, axis=1))
        candidate = tanh(new[0] + jax.nn.sigmoid(reset[0] + reset[1]) * new[1])
        return candidate + jax.nn.sigmoid(keep[0] + keep[1]) * (memory - candidate)


class Remembering(NamedTuple):
    """An environment for an `EnvBatch` that takes (action, memory), and shows (observation, that memory) next.

    Memory thus starts afresh with each episode, outlasts a rollout, and goes with an episode's true last observation.
    """

    env: Env
    first_memory: Callable[[Array], Any]

    def reset(self, key: Array) -> tuple[EnvState, tuple[Any, Any]]:
        # Environments split their key, so a fresh one must come from beyond the children that they take.
        memory = self.first_memory(jax.random.fold_in(keys.fast_key(key), 2**31 - 1))
        state, obs = self.env.reset(key)
        return state, (obs, memory)

    def step(self, key: Array, state: EnvState, action: tuple[Any, Any]) -> tuple[EnvState, Step]:
        state, step = self.env.step(key, state, action[0])
        return state, step._replace(obs=(step.obs, action[1]))
