"""The forward and the backward kernel, in Pallas Mosaic GPU.

A block takes one tile of one run's batch at a time. Activations are [unit, row of the batch] and stay in shared memory.
Weights pass through registers, 64 units at a time, so they take no shared memory however wide a layer is.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from jaxrl.nn.kernels import products
from jaxrl.nn.kernels.coverage import is_interpreted
from jaxrl.nn.kernels.layout import CHUNK, Layout, Wanted, Weights
from jaxrl.nn.kernels.products import Parts, Ref


def _tanh(x: Array) -> Array:
    """Within 1e-6, in six instructions where the library's takes eighteen."""
    root = lax.rsqrt(jnp.exp2(x * (2 / math.log(2))) + 1)
    return 1 - 2 * root * root


# Each activation, and the gradient to its input from its output and the gradient to that.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "tanh": (_tanh, lambda output, gradient: gradient * (1 - output * output)),
    "relu": (lambda x: jnp.maximum(x, 0), lambda output, gradient: jnp.where(output > 0, gradient, 0)),
}


class Network(NamedTuple):
    """What both kernels do with a run's weights."""

    layout: Layout
    activation: str
    weights: Weights

    def chunks(self, layer: int) -> Iterator[slice]:
        return (slice(start, start + CHUNK) for start in range(0, self.layout.hidden[layer], CHUNK))

    def columns(self, layer: int, units: slice) -> Array:
        """The weights that lead to these hidden units, or for the last layer from them, as [unit, weight]."""
        if 0 < layer < len(self.layout.hidden):
            return products.load_transposed(self.weights.inner[layer - 1].at[:, units])
        inputs, outputs = self.layout.inputs, self.layout.outputs
        rows = slice(0, inputs) if layer == 0 else slice(inputs, inputs + outputs)
        return products.load_transposed(self.weights.ends.at[rows, units])

    def activations(self, layer: int, units: slice, inputs: Ref, hidden: list[Parts]) -> Array:
        kernel = self.columns(layer, units)
        if layer == 0:
            total = products.product_with_stacked(kernel, inputs)
        else:
            total = products.product(products.split(kernel), hidden[layer - 1])
        bias = plgpu.load(
            self.weights.ends.at[self.layout.inputs + self.layout.outputs + layer, units], optimized=False
        )
        return ACTIVATIONS[self.activation][0](total + lax.broadcast_in_dim(bias, total.shape, (0,)))

    def fill(self, inputs: Ref, hidden: list[Parts]) -> None:
        """Compute as many layers' activations as there are buffers in `hidden`."""
        for layer, buffer in enumerate(hidden):
            for units in self.chunks(layer):
                buffer.rows(units).store(products.split(self.activations(layer, units, inputs, hidden)))
            plgpu.commit_smem()

    def stage(self, layer: int, buffer: Ref) -> None:
        """Put the first or the last kernel in shared memory, as [unit, high part and low part]."""
        for units in self.chunks(min(layer, len(self.layout.hidden) - 1)):
            buffer[units] = jnp.concatenate(products.split(self.columns(layer, units)), axis=1)
        plgpu.commit_smem()


def forward(layout: Layout, activation: str, weights: Weights, inputs: Array) -> Array:
    """Outputs [tile, row, output] without their bias, from inputs [tile, high part and low part, row]."""

    def fused_mlp_forward(weights: Weights, inputs: Ref, outputs: Ref, *scratch: Any) -> None:
        tile_inputs, hidden, last_kernel, arrived = scratch
        network, tile = Network(layout, activation, weights), lax.axis_index("block")
        plgpu.copy_gmem_to_smem(inputs.at[tile], tile_inputs, arrived)
        network.stage(len(hidden), last_kernel)
        plgpu.barrier_wait(arrived)
        network.fill(tile_inputs, hidden)
        outputs[tile] = products.product_with_adjoined(hidden[-1].transposed(), last_kernel)

    scratch = [
        products.shared(2 * layout.inputs, layout.tile),
        [products.shared_parts(size, layout.tile) for size in layout.hidden],
        products.shared(layout.hidden[-1], 2 * layout.outputs),
        plgpu.Barrier(),
    ]
    tiles = len(inputs)
    return _kernel(fused_mlp_forward, tiles, _floats(tiles, layout.tile, layout.outputs), scratch)(weights, inputs)


class Gradients(NamedTuple):
    """Gradients to the parameters have a leading axis of blocks, to be summed. Those not wanted are empty."""

    kernels: list[Any]  # the first is transposed
    biases: list[Any]  # of the hidden layers
    inputs: list[Any]  # [tile, row, input]


def backward(
    layout: Layout, activation: str, wanted: Wanted, weights: Weights, inputs: Array, by_outputs: Array
) -> Gradients:
    """Recompute the activations, then pass `by_outputs`, which is laid out like `inputs`, back through them."""
    depth = len(layout.hidden)
    shapes = [(layout.hidden[0], layout.inputs), *zip(layout.hidden, (*layout.hidden[1:], layout.outputs))]
    out_types, structure = jax.tree.flatten(
        Gradients(
            [_floats(layout.blocks, *shape) for shape in shapes if wanted.params],
            [_floats(layout.blocks, size) for size in layout.hidden if wanted.params],
            [_floats(len(inputs), layout.tile, layout.inputs)] if wanted.inputs else [],
        )
    )

    def fused_mlp_backward(weights: Weights, inputs: Ref, by_outputs: Ref, *refs: Any) -> None:
        gradients: Gradients = structure.unflatten(refs[: len(out_types)])
        tile_inputs, tile_by_outputs, hidden, first_kernel, arrived = refs[len(out_types) :]
        network, block = Network(layout, activation, weights), lax.axis_index("block")
        if wanted.inputs:
            network.stage(0, first_kernel[0])

        def one_tile(step: Array | int) -> None:
            def add(ref: Ref, units: slice, values: Array) -> None:
                _accumulate(ref.at[block, units], values, step)

            tile = block * layout.steps + step
            plgpu.copy_gmem_to_smem(inputs.at[tile], tile_inputs, arrived)
            plgpu.copy_gmem_to_smem(by_outputs.at[tile], tile_by_outputs, arrived)
            plgpu.barrier_wait(arrived)
            network.fill(tile_inputs, hidden[:-1])

            # A layer's buffer holds its activations until they are used, and then the gradient to their inputs.
            for layer in reversed(range(depth)):
                for units in network.chunks(layer):
                    own = hidden[layer].rows(units)
                    if layer == depth - 1:
                        outputs = network.activations(layer, units, tile_inputs, hidden)
                        if wanted.params:
                            by_kernel = _with_narrow(products.split(outputs), tile_by_outputs)
                            add(gradients.kernels[depth], units, by_kernel)
                        gradient = products.product_with_stacked(network.columns(depth, units), tile_by_outputs)
                    else:
                        above = hidden[layer + 1]
                        if wanted.params:
                            add(gradients.kernels[layer + 1], units, products.product(own, above.transposed()))
                        kernel = products.load(weights.inner[layer].at[units])
                        gradient = products.product(products.split(kernel), above)
                        outputs = own.load()
                    gradient = ACTIVATIONS[activation][1](outputs, gradient)
                    if wanted.params:
                        add(gradients.biases[layer], units, gradient.sum(axis=1))
                    parts = products.split(gradient)
                    if layer > 0 or wanted.inputs:
                        own.store(parts)
                    if layer == 0 and wanted.params:
                        add(gradients.kernels[0], units, _with_narrow(parts, tile_inputs))
                plgpu.commit_smem()
            if wanted.inputs:
                gradients.inputs[0][tile] = products.product_with_adjoined(hidden[0].transposed(), first_kernel[0])

        if layout.steps == 1:
            one_tile(0)
        else:
            pl.loop(0, layout.steps)(one_tile)

    scratch = [
        products.shared(2 * layout.inputs, layout.tile),
        products.shared(2 * layout.outputs, layout.tile),
        [products.shared_parts(size, layout.tile) for size in layout.hidden],
        [products.shared(layout.hidden[0], 2 * layout.inputs)] if wanted.inputs else [],
        plgpu.Barrier(num_arrivals=2),
    ]
    kernel = _kernel(fused_mlp_backward, layout.blocks, tuple(out_types), scratch)
    return structure.unflatten(kernel(weights, inputs, by_outputs))


def _with_narrow(left: Parts, stacked: Ref) -> Array:
    """A product over the rows of the batch, with the inputs or the gradient to the outputs."""
    return products.product_with_adjoined(left, products.transposed(stacked))


def _accumulate(ref: Ref, values: Array, step: Array | int) -> None:
    @pl.when(step == 0)
    def _() -> None:
        ref[...] = values

    @pl.when(step > 0)
    def _() -> None:
        ref[...] = plgpu.load(ref, optimized=False) + values


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _kernel(body: Callable[..., None], blocks: int, out_type: Any, scratch: list[Any]) -> Callable[..., Any]:
    return plgpu.kernel(
        body,
        out_type=out_type,
        scratch_types=scratch,
        grid=(blocks,),
        grid_names=("block",),
        kernel_name=body.__name__,
        compiler_params=plgpu.CompilerParams(approx_math=True, lowering_semantics=plgpu.LoweringSemantics.Warpgroup),
        interpret=plgpu.InterpretGPUParams(detect_races=True) if is_interpreted() else None,
    )
