"""What one block does with a tile of one run's batch.

Activations are [unit, row of the batch] and stay in shared memory. Weights pass through registers, 64 units at a time,
so they take no shared memory however wide a layer is.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.pallas import mosaic_gpu as plgpu

from jaxrl.nn.kernels import products
from jaxrl.nn.kernels.layout import CHUNK, Layout, Weights
from jaxrl.nn.kernels.products import Parts, Ref

SPAN = 128  # of a wider layer, the units whose weights or gradients registers hold at once


def _tanh(x: Array) -> Array:
    """From the card's approximate exponential and root: six instructions, where the library's takes eighteen."""
    root = lax.rsqrt(jnp.exp2(x * (2 / math.log(2))) + 1)
    return 1 - 2 * root * root


# Each activation, and the gradient to its input from its output and the gradient to that.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "tanh": (_tanh, lambda output, gradient: gradient * (1 - output * output)),
    "relu": (lambda x: jnp.maximum(x, 0), lambda output, gradient: jnp.where(output > 0, gradient, 0)),
}


class Buffers(NamedTuple):
    """A block's shared memory. The narrow buffers hold a high and a low part, one after the other."""

    inputs: Ref
    hidden: list[Parts]
    by_outputs: Ref  # None in a forward pass
    staged: Ref  # None, or the first or the last kernel for a product that gives a row for each row of the batch

    @classmethod
    def allocate(cls, layout: Layout, is_backward: bool, staged: tuple[int, int] | None) -> "Buffers":
        return cls(
            products.shared(1, 2 * layout.inputs, layout.tile),
            [Parts(*(products.shared(1, size, layout.tile) for _ in Parts._fields)) for size in layout.hidden],
            products.shared(1, 2 * layout.outputs, layout.tile) if is_backward else None,
            staged and products.shared(1, staged[0], 2 * staged[1]),
        )


class Sums(NamedTuple):
    """Where a block adds up the gradients to the parameters, and how."""

    kernels: list[Ref]  # the first is transposed
    biases: list[Ref]
    add: Callable[[Ref, Array], None]


class Block:
    """A run's network, inside a kernel. Weights and buffers have a leading axis of size 1.

    They are indexed by `zero`, a 0 that the compiler cannot see. It would otherwise work out hundreds of addresses
    early, keep them for each later use, and spill the registers.
    """

    def __init__(self, layout: Layout, activation: str, weights: Weights, buffers: Buffers, zero: Array) -> None:
        self._layout, self._buffers, self._zero = layout, buffers, zero
        self._weights = Weights(weights.ends.at[zero], tuple(kernel.at[zero] for kernel in weights.inner))
        self._activate, self._derive = ACTIVATIONS[activation]
        self._depth, self._views = len(layout.hidden), itertools.count(1, 2)

    def shared(self) -> Buffers:
        """The buffers, at addresses that look new to the compiler."""
        index = self._zero & next(self._views)  # an even mask could vanish from a product's 18-bit address
        return jax.tree.map(lambda ref: ref.at[index], self._buffers, is_leaf=lambda part: hasattr(part, "at"))

    def forward(self, layers: int) -> None:
        """Fill the buffers of this many hidden layers."""
        for layer in range(layers):
            for units in self._slices(layer, CHUNK):
                shared = self.shared()
                shared.hidden[layer].rows(units).store(products.split(self._activations(shared, layer, units)))
            plgpu.commit_smem()

    def backward(self, sums: Sums | None, keep_first: bool) -> None:
        """Each layer's buffer holds its activations until they are used, and then the gradient to its sums.

        The last layer's activations never leave the registers, nor does the first's gradient unless `keep_first`.
        """
        self.forward(self._depth - 1)
        for layer in reversed(range(self._depth)):
            through = self._through_last if layer == self._depth - 1 else self._through_inner
            for units in self._slices(layer, CHUNK):
                shared = self.shared()
                gradient = self._derive(*through(shared, layer, units, sums))
                if sums:
                    sums.add(sums.biases[layer].at[units], gradient.sum(axis=1))
                parts = products.split(gradient)
                if layer > 0 or keep_first:
                    shared.hidden[layer].rows(units).store(parts)
                if layer == 0 and sums:
                    sums.add(sums.kernels[0].at[units], _over_batch(parts, shared.inputs))
            plgpu.commit_smem()

    def stage(self, is_first: bool) -> None:
        """Put the first or the last kernel in shared memory, for `through_staged`."""
        for units in self._slices(0 if is_first else -1, CHUNK):
            self.shared().staged[units] = jnp.concatenate(products.split(self._end(is_first, units)), axis=1)
        plgpu.commit_smem()

    def through_staged(self, is_first: bool) -> Array:
        """The gradient to the inputs after `backward`, or the outputs after `forward`, as [row of the batch, size]."""
        shared = self.shared()
        return products.product_with_adjoined(shared.hidden[0 if is_first else -1].transposed(), shared.staged)

    def _slices(self, layer: int, size: int) -> list[slice]:
        width = self._layout.hidden[layer]
        return [slice(start, min(start + size, width)) for start in range(0, width, size)]

    def _end(self, is_first: bool, units: slice) -> Array:
        """The weights between these units and the inputs, or the outputs, as [unit, input or output]."""
        inputs, outputs = self._layout.inputs, self._layout.outputs
        rows = slice(0, inputs) if is_first else slice(inputs, inputs + outputs)
        return products.load_transposed(self._weights.ends.at[rows, units])

    def _weigh(self, shared: Buffers, layer: int, load: Callable[[slice], Array]) -> Array:
        """The product with a layer's buffer of the weights that `load` gives for each span of it."""
        spans = self._slices(layer, SPAN)
        terms = (products.product(products.split(load(span)), shared.hidden[layer].rows(span)) for span in spans)
        return functools.reduce(jnp.add, terms)

    def _activations(self, shared: Buffers, layer: int, units: slice) -> Array:
        if layer == 0:
            total = products.product_with_stacked(self._end(True, units), shared.inputs)
        else:
            kernel = self._weights.inner[layer - 1]
            total = self._weigh(shared, layer - 1, lambda span: products.load_transposed(kernel.at[span, units]))
        row = self._layout.inputs + self._layout.outputs + layer
        bias = plgpu.load(self._weights.ends.at[row, units], optimized=False)
        return self._activate(total + lax.broadcast_in_dim(bias, total.shape, (0,)))

    # These two give some units' activations and the gradient to them, and add to that of the kernel after them.

    def _through_last(self, shared: Buffers, layer: int, units: slice, sums: Sums | None) -> tuple[Array, Array]:
        activations = self._activations(shared, layer, units)
        if sums:
            sums.add(sums.kernels[-1].at[units], _over_batch(products.split(activations), shared.by_outputs))
        return activations, products.product_with_stacked(self._end(False, units), shared.by_outputs)

    def _through_inner(self, shared: Buffers, layer: int, units: slice, sums: Sums | None) -> tuple[Array, Array]:
        own, kernel = shared.hidden[layer].rows(units), self._weights.inner[layer]
        if sums:
            for span in self._slices(layer + 1, SPAN):
                by_kernel = products.product(own, shared.hidden[layer + 1].rows(span).transposed())
                sums.add(sums.kernels[layer + 1].at[units, span], by_kernel)
        gradient = self._weigh(shared, layer + 1, lambda span: products.load(kernel.at[units, span]))
        return own.load(), gradient


def _over_batch(left: Parts, narrow: Ref) -> Array:
    """A product over the rows of the batch, with the inputs or the gradient to the outputs."""
    return products.product_with_adjoined(left, products.transposed(narrow))
