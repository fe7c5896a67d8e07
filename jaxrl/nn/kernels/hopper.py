"""The forward and the backward kernel, in Pallas Mosaic GPU: their operands, their blocks and their launch."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from jaxrl.nn.kernels.block import Block, Buffers, Sums
from jaxrl.nn.kernels.coverage import is_interpreted
from jaxrl.nn.kernels.layout import Layout, Wanted, Weights
from jaxrl.nn.kernels.products import Ref


def forward(layout: Layout, activation: str, weights: Weights, inputs: Array) -> Array:
    """Outputs [tile, row, output] without their bias, from inputs [tile, high part and low part, row]."""

    def fused_mlp_forward(
        zero: Ref, weights: Weights, inputs: Ref, outputs: Ref, buffers: Buffers, arrived: Ref
    ) -> None:
        block, tile = Block(layout, activation, weights, buffers, zero[0]), lax.axis_index("block")
        plgpu.copy_gmem_to_smem(inputs.at[tile], buffers.inputs.at[0], arrived)
        block.stage(is_first=False)
        plgpu.barrier_wait(arrived)
        block.forward(len(layout.hidden))
        outputs[tile] = block.through_staged(is_first=False)

    scratch = Buffers.allocate(layout, False, (layout.hidden[-1], layout.outputs)), plgpu.Barrier()
    out_type = _floats(layout.blocks, layout.tile, layout.outputs)
    return _launch(fused_mlp_forward, layout, out_type, scratch, weights, inputs)


class Gradients(NamedTuple):
    """Gradients to the parameters have a leading axis of blocks, to be summed. Those not wanted are empty."""

    kernels: list[Any]  # the first is transposed
    biases: list[Any]  # of the hidden layers
    inputs: list[Any]  # [tile, row, input]


def backward(
    layout: Layout, activation: str, wanted: Wanted, weights: Weights, inputs: Array, by_outputs: Array
) -> Gradients:
    """Recompute the activations, then pass `by_outputs`, which is laid out like `inputs`, back through them."""
    shapes = [(layout.hidden[0], layout.inputs), *zip(layout.hidden, (*layout.hidden[1:], layout.outputs))]
    out_types, structure = jax.tree.flatten(
        Gradients(
            [_floats(layout.blocks, *shape) for shape in shapes if wanted.params],
            [_floats(layout.blocks, size) for size in layout.hidden if wanted.params],
            [_floats(len(inputs), layout.tile, layout.inputs)] if wanted.inputs else [],
        )
    )

    def fused_mlp_backward(zero: Ref, weights: Weights, inputs: Ref, by_outputs: Ref, *refs: Any) -> None:
        *out_refs, buffers, arrived = refs
        gradients: Gradients = jax.tree.unflatten(structure, out_refs)
        number, unseen = lax.axis_index("block"), zero[0]
        if wanted.inputs:
            Block(layout, activation, weights, buffers, unseen).stage(is_first=True)

        def take_tile(step: Array | int) -> None:
            offset = unseen * (step + 1)  # so that no address is worked out ahead of the loop, and kept
            block, tile = Block(layout, activation, weights, buffers, offset), number * layout.steps + step
            plgpu.copy_gmem_to_smem(inputs.at[tile], buffers.inputs.at[0], arrived)
            plgpu.copy_gmem_to_smem(by_outputs.at[tile], buffers.by_outputs.at[0], arrived)
            plgpu.barrier_wait(arrived)
            kernels, biases = ([ref.at[number + offset] for ref in part] for part in gradients[:2])
            sums = Sums(kernels, biases, functools.partial(_accumulate, step))
            block.backward(sums if wanted.params else None, keep_first=wanted.inputs)
            if wanted.inputs:
                gradients.inputs[0][tile] = block.through_staged(is_first=True)

        if layout.steps == 1:
            take_tile(0)
        else:
            pl.loop(0, layout.steps)(take_tile)

    scratch = Buffers.allocate(layout, True, shapes[0] if wanted.inputs else None), plgpu.Barrier(num_arrivals=2)
    return jax.tree.unflatten(
        structure, _launch(fused_mlp_backward, layout, tuple(out_types), scratch, weights, inputs, by_outputs)
    )


def _accumulate(step: Array | int, ref: Ref, values: Array) -> None:
    @pl.when(step == 0)
    def _store() -> None:
        ref[...] = values

    @pl.when(step > 0)
    def _add() -> None:
        ref[...] = plgpu.load(ref, optimized=False) + values


def _floats(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def _launch(
    body: Callable[..., None], layout: Layout, out_type: Any, scratch: tuple[Any, ...], weights: Weights, *tiles: Array
) -> Any:
    kernel = plgpu.kernel(
        body,
        out_type=out_type,
        scratch_types=scratch,
        grid=(layout.blocks,),
        grid_names=("block",),
        kernel_name=body.__name__,
        compiler_params=plgpu.CompilerParams(approx_math=True, lowering_semantics=plgpu.LoweringSemantics.Warpgroup),
        interpret=plgpu.InterpretGPUParams(detect_races=True) if is_interpreted() else None,
    )
    return kernel(jnp.zeros(1, jnp.int32), jax.tree.map(lambda matrix: matrix[None], weights), *tiles)
