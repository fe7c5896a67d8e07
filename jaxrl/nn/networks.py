"""The protocol that every network follows, and networks side by side."""

from typing import TYPE_CHECKING, Any, Self

import jax
from jax import Array

from jaxrl.core import trees
from jaxrl.core.errors import unknown
from jaxrl.core.settings import Settings, require

Outputs = dict[str, Any]


class Network(Settings):
    """An architecture: `network(params, carry, inputs)` gives the next carry, and outputs by name.

    Inputs are an array or a dictionary of arrays, each [batch, ...], and so is every output. `outputs["features"]`
    holds the activations of the hidden layers, by name. The carry is the network's memory, with a row for each
    sequence; without memory it is `()`, and costs nothing.

    A subclass gives `init_params` and `__call__`, and `init_carry` if it has memory. All its fields must be static.
    """

    def init_params(self, key: Array, inputs: Any) -> Any:
        """Untrained parameters, as a pytree of float32 arrays, for a batch of inputs shaped like these."""
        raise NotImplementedError(f"{type(self).__name__} has no init_params.")

    def init_carry(self) -> Any:
        """The memory of one sequence at the start of an episode, with no batch axis."""
        return ()

    def __call__(self, params: Any, carry: Any, inputs: Any) -> tuple[Any, Outputs]:
        raise NotImplementedError(f"{type(self).__name__} has no __call__.")

    def with_head(self, name: str, size: int | None = None) -> Self:
        """This network with one more output, [batch, size], or [batch] without a size."""
        raise NotImplementedError(f"{type(self).__name__} has no with_head.")

    @property
    def has_memory(self) -> bool:
        return bool(jax.tree.leaves(jax.eval_shape(lambda: self.init_carry())))

    def unroll(self, params: Any, carry: Any, inputs: Any, done: Array) -> Outputs:
        """The outputs along sequences that begin with `carry`, which starts afresh after each step that is `done`.

        `done` is [time, batch], and inputs and outputs are [time, batch, ...]. Override this where there is a quicker
        way than one step at a time.
        """

        def advance(carry: Any, step: tuple[Any, Array]) -> tuple[Any, Outputs]:
            carry, outputs = self(params, carry, step[0])
            return trees.select(step[1], trees.repeat(self.init_carry(), len(step[1])), carry), outputs

        return jax.lax.scan(advance, carry, (inputs, done))[1]


class Towers(Network):
    """Named networks that share their inputs and nothing else, such as an actor and a critic.

    Parameters and carries are dictionaries with those names. The outputs are those of all the networks together, and
    each feature's name begins with its network's.
    """

    positional = ("networks",)
    networks: dict[str, Network]

    if TYPE_CHECKING:

        def __init__(self, networks: dict[str, Network]) -> None: ...

    def init_params(self, key: Array, inputs: Any) -> dict[str, Any]:
        names = sorted(self.networks)
        own_keys = jax.random.split(key, len(names))
        return {name: self.networks[name].init_params(own, inputs) for name, own in zip(names, own_keys)}

    def init_carry(self) -> dict[str, Any]:
        return {name: network.init_carry() for name, network in self.networks.items()}

    def __call__(self, params: Any, carry: Any, inputs: Any) -> tuple[Any, Outputs]:
        each = {name: network(params[name], carry[name], inputs) for name, network in self.networks.items()}
        carries, outputs = ({name: pair[place] for name, pair in each.items()} for place in range(2))
        return carries, _joined(outputs)

    def unroll(self, params: Any, carry: Any, inputs: Any, done: Array) -> Outputs:
        return _joined(
            {name: network.unroll(params[name], carry[name], inputs, done) for name, network in self.networks.items()}
        )

    def with_head(self, name: str, size: int | None = None, on: str | None = None) -> Self:
        """As `Network.with_head`, on the network called `on`: by default the first by name, such as the actor."""
        on = on or min(self.networks)
        if on not in self.networks:
            raise unknown("network", on, self.networks)
        return self.replace(networks=self.networks | {on: self.networks[on].with_head(name, size)})


def named_features(outputs: dict[str, Outputs]) -> dict[str, Array]:
    """The features in the outputs of several networks, each under its network's name and its own: `actor_layer_0`."""
    return {f"{name}_{layer}": one for name, own in outputs.items() for layer, one in own.get("features", {}).items()}


def split_time(tree: trees.Tree, shape: tuple[int, ...]) -> trees.Tree:
    """Leaves [time * batch, ...] as [time, batch, ...]."""
    return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), tree)


def _joined(outputs: dict[str, Outputs]) -> Outputs:
    names = [name for own in outputs.values() for name in own if name != "features"]
    require(len(set(names)) == len(names), f"The networks' outputs need names of their own, not {names}.")
    heads = {name: output for own in outputs.values() for name, output in own.items()}
    return heads | {"features": named_features(outputs)}
