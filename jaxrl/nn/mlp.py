"""The network behind every built-in deep agent: an optional encoder, hidden layers, and linear heads."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import trees
from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, require, static
from jaxrl.nn import kernels
from jaxrl.nn.activations import ACTIVATIONS, layer_norm
from jaxrl.nn.convolution import ConvTorso
from jaxrl.nn.encoders import Encoder, apply_encoder, init_encoder
from jaxrl.nn.linear import Layer, dense, init_layer
from jaxrl.nn.networks import Network, Outputs, split_time

PRECISIONS = ("highest", "high", "default")


class Head(NamedTuple):
    """A linear output of an `MLP`: [batch, size], or [batch] without a size. `gain` scales its first weights."""

    name: str
    size: int | None = None
    gain: float = 1.0


class MLP(Network):
    """Hidden layers, and heads that all read the last of them.

    `encoder`, a `ConvTorso` or any Flax module, sees the inputs as they are. Whatever arrays reach the hidden layers
    are flattened and joined. In the parameters, `layers` lists the hidden layers and then the heads.

    Args:
        heads: The linear outputs, each an `nn.Head`.
        hidden: The width of each hidden layer.
        activation: The name of the nonlinearity after each.
        encoder: What goes ahead of the hidden layers, if anything.
        precision: Of matrix products on accelerators: "highest", "high" or "default".
        layer_norm: Whether to normalise each hidden layer before its activation.
        fused: Whether to run the hidden layers and the heads as one kernel, on a Hopper card.

    >>> network, inputs = MLP(heads=(Head("q", 3),), hidden=(8,)), jnp.ones((5, 2))
    >>> _, outputs = network(network.init_params(jax.random.key(0), inputs), (), inputs)
    >>> outputs["q"].shape, outputs["features"]["layer_0"].shape
    ((5, 3), (5, 8))
    """

    heads: tuple[Head, ...] = static()
    hidden: tuple[int, ...] = static((64, 64), within=COUNT)
    activation: str = static("tanh", within=tuple(ACTIVATIONS))
    encoder: Encoder | None = static(None)
    precision: str = static("high", within=PRECISIONS)
    layer_norm: bool = static(False)
    fused: bool = static(False)

    def convert(self, name: str, value: Any) -> Any:
        return tuple(value) if name == "heads" else super().convert(name, value)

    def validate(self) -> None:
        require(all(isinstance(head, Head) for head in self.heads), "heads must be a tuple of nn.Head.")
        names = ["features", *(head.name for head in self.heads)]
        require(len(set(names)) == len(names), f"A network's outputs need names of their own, not {names}.")
        if self.fused:
            require(not self.layer_norm, "fused=True does not cover layer normalisation.")
            require(self.precision != "highest", 'fused=True keeps 16 bits in a product, so it needs precision="high".')
            kernels.require_covered(self.hidden, self.activation, outputs=sum(head.size or 1 for head in self.heads))

    def with_head(self, name: str, size: int | None = None) -> Self:
        return self.replace(heads=(*self.heads, Head(name, size)))

    def init_params(self, key: Array, inputs: Any) -> dict[str, Any]:
        encoder_key, *layer_keys = jax.random.split(key, 1 + len(self.hidden) + len(self.heads))
        params, width = self._init_encoder(encoder_key, inputs)
        return params | {"layers": self._init_layers(layer_keys, width)}

    def __call__(self, params: dict[str, Any], carry: Any, inputs: Any) -> tuple[Any, Outputs]:
        return carry, self._through_layers(params, self._encode(params, inputs))

    def unroll(self, params: dict[str, Any], carry: Any, inputs: Any, done: Array) -> Outputs:
        return split_time(self(params, carry, trees.merge_leading(inputs))[1], done.shape)

    def adopt(self, learned: "MLP") -> None:
        """A warm start keeps its own architecture, which must make the same of the learned weights."""
        require(
            ACTIVATIONS[self.activation] is ACTIVATIONS[learned.activation],
            f"init was learned with activation={learned.activation!r}, and its weights mean nothing with another.",
        )
        require(
            not isinstance(self.encoder, ConvTorso) or self.encoder == learned.encoder,
            f"init was learned with network={learned.encoder}, and its weights mean nothing with another.",
        )

    def _init_encoder(self, key: Array, inputs: Any) -> tuple[dict[str, Any], int]:
        """The encoder's parameters, if there is one, and the number of features that reach the first layer."""
        seen, _ = self._split_inputs(inputs)
        try:
            params = {} if self.encoder is None else {"encoder": init_encoder(self.encoder, key, seen)}
            return params, jax.eval_shape(lambda *given: self._encode(*given), params, inputs).shape[1]
        except InputError:
            raise
        except Exception as error:  # a user's module can raise anything
            shapes, cause = jax.tree.map(lambda part: ("batch", *part.shape[1:]), seen), str(error).split("\n")[0]
            raise InputError(f"network fails on inputs shaped {shapes} with {type(error).__name__}: {cause}") from error

    def _init_layers(self, layer_keys: list[Array], width: int) -> list[Layer]:
        sizes, head_keys = (width, *self.hidden), layer_keys[len(self.hidden) :]
        layers = [init_layer(*arguments) for arguments in zip(layer_keys, sizes, self.hidden)]
        if self.layer_norm:
            for layer in layers:
                layer |= {"scale": jnp.ones_like(layer["bias"]), "shift": jnp.zeros_like(layer["bias"])}
        heads = [init_layer(key, sizes[-1], head.size or 1, head.gain) for key, head in zip(head_keys, self.heads)]
        return layers + heads

    def _split_inputs(self, inputs: Any) -> tuple[Any, Any]:
        """What the encoder sees, and what passes by it."""
        return inputs, ()

    def _encode(self, params: dict[str, Any], inputs: Any) -> Array:
        batch, (seen, passing) = jax.tree.leaves(inputs)[0].shape[0], self._split_inputs(inputs)
        if self.encoder is not None:
            seen = apply_encoder(self.encoder, params["encoder"], seen, self.precision)
        parts = jax.tree.leaves((seen, passing))
        require(
            all(part.shape[:1] == (batch,) for part in parts), "network must keep its inputs' first axis, the batch."
        )
        return jnp.concatenate([part.reshape(batch, -1) for part in parts], 1, dtype=jnp.float32)

    def _through_layers(self, params: dict[str, Any], inputs: Array) -> Outputs:
        outputs: Outputs = {"features": {}}
        hidden = inputs
        for number, layer in enumerate(params["layers"][: len(self.hidden)]):
            hidden = dense(layer, hidden, self.precision)
            if self.layer_norm:
                hidden = layer_norm(hidden, layer["scale"], layer["shift"])
            hidden = outputs["features"][f"layer_{number}"] = ACTIVATIONS[self.activation](hidden)
        values = [dense(layer, hidden, self.precision) for layer in params["layers"][len(self.hidden) :]]
        if self.fused:
            values = kernels.fused_heads(values, params["layers"], inputs, self.activation)
        for head, output in zip(self.heads, values, strict=True):
            outputs[head.name] = output[:, 0] if head.size is None else output
        return outputs


class TwinCritics(MLP):
    """Two copies of an `MLP` that values an observation and an action (Fujimoto, van Hoof and Meger, 2018).

    Inputs are the pair (observations, actions [batch, dimension]); an encoder sees the observations alone. The
    parameters are a list of two, and so is each head's output. The features are those of the first copy.
    """

    def init_params(self, key: Array, inputs: Any) -> list[dict[str, Any]]:  # type: ignore[override]
        return [MLP.init_params(self, jax.random.fold_in(key, number), inputs) for number in range(2)]

    def __call__(self, params: Any, carry: Any, inputs: Any) -> tuple[Any, Outputs]:
        each = [MLP.__call__(self, own, carry, inputs)[1] for own in params]
        return carry, each[0] | {head.name: [own[head.name] for own in each] for head in self.heads}

    def _split_inputs(self, inputs: Any) -> tuple[Any, Any]:
        obs, action = inputs
        return obs, action
