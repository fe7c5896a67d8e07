"""A convolutional encoder for observations that are images."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl.core.compiling import on_cpu
from jaxrl.core.settings import COUNT, Settings, require, static
from jaxrl.nn.activations import ACTIVATIONS
from jaxrl.nn.linear import Layer, dense, init_layer


class ConvTorso(Settings):
    """Convolutions to give an agent as `network=`. Its hidden layers and head follow them.

    An image is [height, width], and any further axes, such as colours and stacked frames, count as channels.
    Edges are padded with zeros, so a layer divides the height and width by its stride, rounding up. In a dictionary,
    each image gets layers of its own and the other entries pass by them.

    It has a Flax module's `init` and `apply` without being one, so its policies load from their files alone.
    """

    channels: tuple[int, ...] = static((16, 32), "Feature maps of each layer.", COUNT)
    kernels: tuple[int, ...] = static((3,), "Side of each layer's window, or one side for all.", COUNT)
    strides: tuple[int, ...] = static((1,), "Pixels between windows in each layer, or one number for all.", COUNT)
    activation: str = static("relu", "Nonlinearity after each layer.", tuple(ACTIVATIONS))

    def validate(self) -> None:
        require(len(self.channels) > 0, "ConvTorso needs channels for at least one layer.")
        for name in ("kernels", "strides"):
            require(
                len(getattr(self, name)) in (1, len(self.channels)),
                f"{name} must have one entry, or one for each of the {len(self.channels)} in channels.",
            )

    def init(self, key: Array, inputs: Any) -> list[list[Layer]]:
        """The layers of each image in a batch of inputs."""
        images = [part for part in jax.tree.leaves(inputs) if _is_image(part)]
        require(len(images) > 0, "ConvTorso needs observations with a height and a width, such as Catch-v0's.")
        return [self._init_layers(jax.random.fold_in(key, number), image) for number, image in enumerate(images)]

    def apply(self, params: list[list[Layer]], inputs: Any) -> Any:
        """`inputs` with each image replaced by its feature maps."""
        stacks = iter(params)
        return jax.tree.map(lambda part: self._features(next(stacks), part) if _is_image(part) else part, inputs)

    def _init_layers(self, key: Array, images: Array) -> list[Layer]:
        depths = (math.prod(images.shape[3:]), *self.channels)
        return [
            init_layer(jax.random.fold_in(key, number), side * side * depths[number], depths[number + 1])
            for number, side in enumerate(self._for_each_layer(self.kernels))
        ]

    def _features(self, layers: list[Layer], images: Array) -> Array:
        maps = images.reshape(*images.shape[:3], -1)
        for layer, side, stride in zip(layers, *map(self._for_each_layer, (self.kernels, self.strides))):
            maps = ACTIVATIONS[self.activation](convolve(maps, layer, side, stride))
        return maps

    def _for_each_layer(self, values: tuple[int, ...]) -> tuple[int, ...]:
        return values * len(self.channels) if len(values) == 1 else values


def convolve(maps: Array, layer: Layer, side: int, stride: int) -> Array:
    """One convolution of [batch, height, width, channel]. The kernel's rows run over [side, side, channel]."""
    kernel, bias = layer["kernel"], layer["bias"]
    if not on_cpu():
        filters = kernel.reshape(side, side, -1, len(bias))
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(maps, filters, (stride, stride), "SAME", dimension_numbers=layout) + bias
    # As one matrix product: a sweep would turn convolutions into grouped ones, which a CPU runs slowly.
    windows = _windows(_windows(maps, side, stride, axis=2), side, stride, axis=1)
    return dense(layer, windows.reshape(-1, len(kernel))).reshape(*windows.shape[:3], -1)


def _windows(maps: Array, side: int, stride: int, axis: int) -> Array:
    """Every `stride`th run of `side` neighbours along `axis`, laid side by side as channels."""
    padding = [(0, 0)] * maps.ndim
    (padding[axis],) = lax.padtype_to_pads([maps.shape[axis]], [side], [stride], "SAME")
    padded = jnp.pad(maps, padding)
    span = padded.shape[axis] - side + 1
    return jnp.concatenate([lax.slice_in_dim(padded, at, at + span, stride, axis) for at in range(side)], axis=-1)


def _is_image(batch: Array) -> bool:
    return batch.ndim >= 3
