"""The fully connected layer, in the forms that XLA runs fastest for the small shapes of control tasks."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxrl.core import short_axis
from jaxrl.core.compiling import on_cpu

FEW_ROWS = 4

Layer = dict[str, Array]


def orthogonal(key: Array, rows: int, columns: int) -> Array:
    """A uniformly random matrix [rows, columns] with orthonormal rows or columns (Stewart, 1980).

    Built from reflections rather than by QR, since batched LAPACK calls can deadlock XLA's CPU runtime.
    """
    long, short = max(rows, columns), min(rows, columns)
    positions = jnp.arange(long)
    directions = jnp.triu(jax.random.normal(key, (short, long), jnp.float32))

    def reflect(matrix: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        axis, direction = step
        # The reflection that takes this axis onto the direction, written so that nothing cancels.
        sign = jnp.where(direction[axis] < 0, -1, 1)
        normal = direction + jnp.where(positions == axis, sign * jnp.sqrt(jnp.sum(direction**2) + 1e-30), 0)
        matrix = jnp.where(positions[:, None] == axis, -sign * matrix, matrix)
        return matrix - normal[:, None] * (jnp.sum(normal[:, None] * matrix, 0) * 2 / jnp.sum(normal**2)), None

    matrix, _ = lax.scan(
        reflect, jnp.eye(long, short, dtype=jnp.float32), (positions[:short], directions), reverse=True
    )
    return matrix if rows >= columns else matrix.T


def init_layer(key: Array, inputs: int, outputs: int, gain: float = math.sqrt(2)) -> Layer:
    """An orthogonal `kernel` [inputs, outputs] times `gain` (Saxe et al., 2014), and a zero `bias` [outputs]."""
    return {"kernel": gain * orthogonal(key, inputs, outputs), "bias": jnp.zeros(outputs, jnp.float32)}


def _is_narrow(size: int) -> bool:
    return size <= short_axis.SHORT


def _product(left: Array, right: Array, precision: str) -> Array:
    """`left @ right` for two matrices."""
    (rows, inner), columns = left.shape, right.shape[1]
    if _is_narrow(inner):  # written out, it fuses with the activation
        return functools.reduce(jnp.add, (left[:, k, None] * right[k] for k in range(inner)))
    if jax.export.is_symbolic_dim(rows):
        return jnp.dot(left, right, precision=precision)
    if not on_cpu():
        if _is_narrow(columns):  # as a sum along rows, it fuses with the layer before
            return jnp.sum(left[:, None, :] * right.T, axis=2)
        return jnp.dot(left, right, precision=precision)
    # A call into the matrix library costs a microsecond, while XLA compiles products with a vector in line.
    # A CPU multiplies in float32 whatever the precision, and naming one turns those fast loops off.
    if _is_narrow(columns) and columns <= rows:
        return jnp.stack([left @ column for column in right.T], axis=1)
    if rows <= FEW_ROWS:
        return jnp.stack([row @ right for row in left])
    return left @ right


def dense(layer: Layer, inputs: Array, precision: str = "highest") -> Array:
    """`inputs @ kernel + bias`: from [batch, input] to [batch, output], with a `layer` from `init_layer`.

    `precision` is that of the product on accelerators. It is differentiable in both modes, to any order.
    """
    return _dense(precision, inputs, layer["kernel"], layer["bias"])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _dense(precision: str, inputs: Array, kernel: Array, bias: Array) -> Array:
    return _product(inputs, kernel, precision) + bias


@_dense.defjvp
def _dense_derivative(precision: str, primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    return _dense(precision, *primals), _tangent_p.bind(*primals[:2], *tangents, precision=precision)


def _tangent(inputs: Array, kernel: Array, d_inputs: Array, d_kernel: Array, d_bias: Array, precision: str) -> Array:
    return _product(d_inputs, kernel, precision) + _product(inputs, d_kernel, precision) + d_bias


def _backward(gradient: Any, inputs: Array, kernel: Array, *tangents: Any, precision: str) -> list[Array | None]:
    gradient = ad.instantiate_zeros(gradient)
    by_bias = _product(jnp.ones((1, len(gradient)), gradient.dtype), gradient, precision)[0]
    if _is_narrow(kernel.shape[1]):
        by_kernel = _product(gradient.T, inputs, precision).T
    else:
        by_kernel = _product(inputs.T, gradient, precision)
    pairs = zip((_product(gradient, kernel.T, precision), by_kernel, by_bias), tangents)
    return [None, None, *(by.astype(of.aval.dtype) if ad.is_undefined_primal(of) else None for by, of in pairs)]


def _tangent_type(inputs: Any, kernel: Any, *tangents: Any, precision: str) -> Any:
    dtype = jnp.result_type(inputs.dtype, kernel.dtype, tangents[-1].dtype)
    return inputs.update(shape=(inputs.shape[0], kernel.shape[1]), dtype=dtype, weak_type=False)


# The layer's tangent is `_tangent` in every way but one: its transpose, the backward pass, is written by hand.
# `jax.custom_vjp` would give that too, but would forbid forward mode.
_tangent_p = Primitive("dense_tangent")
_tangent_p.def_impl(_tangent)
_tangent_p.def_abstract_eval(_tangent_type)
mlir.register_lowering(_tangent_p, mlir.lower_fun(_tangent, multiple_results=False))
ad.primitive_transposes[_tangent_p] = _backward
ad.primitive_jvps[_tangent_p] = lambda primals, tangents, **options: jax.jvp(
    functools.partial(_tangent, **options), tuple(primals), tuple(map(ad.instantiate_zeros, tangents))
)
batching.primitive_batchers[_tangent_p] = lambda operands, axes, **options: (
    jax.vmap(functools.partial(_tangent, **options), tuple(axes))(*operands),
    0,
)
