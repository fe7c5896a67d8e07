"""An MLP as one differentiable function, with the padding and packing that its kernels need."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl.core.errors import InputError
from jaxrl.nn.kernels.coverage import require_covered, require_supported
from jaxrl.nn.kernels.layout import Layout, Wanted, Weights

Layers = Sequence[Mapping[str, Array]]
Params = tuple[list[Array], list[Array]]  # every layer's kernel, and every hidden layer's bias


def fused_mlp(layers: Layers, inputs: Array, activation: str) -> Array:
    """From [batch, input] to [batch, output] through `layers`, each a `kernel` and a `bias`. The last is linear.

    No activation reaches device memory: the backward pass computes them again. It has first derivatives in reverse
    mode, to the layers and to the inputs, and can be vmapped.
    """
    kernels, biases = ([jnp.asarray(layer[name], jnp.float32) for layer in layers] for name in ("kernel", "bias"))
    input_size, *hidden, output_size = _sizes(kernels)
    require_covered(hidden, activation, input_size, output_size)
    require_supported()
    given = [inputs.shape[1:], *(kernel.shape[:1] for kernel in kernels[1:]), *(bias.shape for bias in biases)]
    if given != [(size,) for size in (input_size, *hidden, *hidden, output_size)]:
        raise InputError(f"Inputs shaped {inputs.shape} do not fit the layers {jax.tree.map(jnp.shape, list(layers))}.")
    if len(inputs) == 0:
        return jnp.zeros((0, output_size), jnp.float32)
    return _mlp(activation, (kernels, biases[:-1]), jnp.asarray(inputs, jnp.float32)) + biases[-1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _mlp(activation: str, params: Params, inputs: Array) -> Array:
    from jaxrl.nn.kernels import hopper

    layout = Layout.of(_sizes(params[0]), len(inputs))
    outputs = hopper.forward(layout, activation, _packed(layout, params), _tiled(layout, inputs, layout.inputs))
    return _untiled(outputs, len(inputs), params[0][-1].shape[1])


def _mlp_forward(activation: str, params: Any, inputs: Any) -> tuple[Array, Any]:
    wanted = Wanted(any(leaf.perturbed for leaf in jax.tree.leaves(params)), inputs.perturbed)
    params, inputs = jax.custom_derivatives.custom_vjp_primal_tree_values((params, inputs))
    return _mlp(activation, params, inputs), (
        jax.tree_util.Partial(functools.partial(_gradients, wanted)),
        params,
        inputs,
    )


def _mlp_backward(activation: str, saved: Any, by_outputs: Any) -> tuple[Params | None, Array | None]:
    gradients, params, inputs = saved
    if isinstance(by_outputs, jax.custom_derivatives.SymbolicZero):
        return None, None
    return _given_runs(functools.partial(gradients, activation))(*_first_order((params, inputs, by_outputs)))


_mlp.defvjp(_mlp_forward, _mlp_backward, symbolic_zeros=True)


@jax.custom_jvp
def _first_order(arguments: Any) -> Any:
    return arguments


@_first_order.defjvp
def _refuse(primals: Any, tangents: Any) -> NoReturn:
    raise InputError("fused=True covers first derivatives, and this is the derivative of a gradient.")


def _gradients(
    wanted: Wanted, activation: str, runs: int, params: Params, inputs: Array, by_outputs: Array
) -> tuple[Params | None, Array | None]:
    from jaxrl.nn.kernels import hopper

    layout = Layout.of(_sizes(params[0]), len(inputs), runs)
    tiles = _tiled(layout, inputs, layout.inputs), _tiled(layout, by_outputs, layout.outputs)
    gradients = hopper.backward(layout, activation, wanted, _packed(layout, params), *tiles)
    by_params = by_inputs = None
    if wanted.params:
        padded = [gradients.kernels[0].mT, *gradients.kernels[1:]], gradients.biases
        by_params = jax.tree.map(lambda by, like: by.sum(axis=0)[tuple(map(slice, like.shape))], padded, params)
    if wanted.inputs:
        by_inputs = _untiled(gradients.inputs[0], *inputs.shape)
    return by_params, by_inputs


def _given_runs(function: Callable[..., Any], runs: int = 1) -> Callable[..., Any]:
    """`function(runs, ...)` without its first argument, which becomes the number of copies that vmaps make of it."""
    wrapped = jax.custom_batching.custom_vmap(lambda *arguments: function(runs, *arguments))

    @wrapped.def_vmap
    def _(size: int, is_batched: Any, *arguments: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda batched: 0 if batched else None, tuple(is_batched))

        def mapped(runs: int, *arguments: Any) -> Any:
            return jax.vmap(functools.partial(function, runs), axes)(*arguments)

        outputs = _given_runs(mapped, runs * size)(*arguments)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return wrapped


def _sizes(kernels: list[Array]) -> tuple[int, ...]:
    return (len(kernels[0]), *(kernel.shape[1] for kernel in kernels))


def _padded(matrix: Array, rows: int, columns: int) -> Array:
    return jnp.pad(matrix, [(0, rows - matrix.shape[0]), (0, columns - matrix.shape[1])])


def _packed(layout: Layout, params: Params) -> Weights:
    (first, *inner, last), biases = params
    ends = [(first, layout.inputs), (last.T, layout.outputs), *((bias[None], 1) for bias in biases)]
    return Weights(
        jnp.concatenate([_padded(piece, rows, max(layout.hidden)) for piece, rows in ends]),
        tuple(map(_padded, inner, layout.hidden, layout.hidden[1:])),
    )


def _tiled(layout: Layout, rows: Array, width: int) -> Array:
    """From [batch, feature] to bfloat16 [tile, high part and low part, row]."""
    tiles = _padded(rows, layout.padded_batch, width).reshape(-1, layout.tile, width).mT
    high = lax.reduce_precision(tiles, 8, 7)  # XLA would skip a conversion to bfloat16 and back
    return jnp.concatenate([high, tiles - high], axis=1).astype(jnp.bfloat16)


def _untiled(tiles: Array, batch: int, width: int) -> Array:
    return tiles.reshape(-1, tiles.shape[-1])[:batch, :width]
