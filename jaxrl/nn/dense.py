"""The fully connected layer, in the forms that XLA runs fastest for the small shapes of control tasks."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl.core import short_axis
from jaxrl.core.compiling import on_cpu

FEW_ROWS = 4


def orthogonal(key: Array, rows: int, columns: int) -> Array:
    """A uniformly random matrix with orthonormal rows or columns (Stewart, 1980).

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


def _is_narrow(size: int) -> bool:
    return size <= short_axis.SHORT


def _product(left: Array, right: Array, precision: str) -> Array:
    """`left @ right` for two matrices."""
    (rows, inner), columns = left.shape, right.shape[1]
    if _is_narrow(inner):  # written out, it fuses with the activation
        return functools.reduce(jnp.add, (left[:, k, None] * right[k] for k in range(inner)))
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


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def dense(precision: str, inputs: Array, kernel: Array, bias: Array) -> Array:
    """`inputs @ kernel + bias`, for inputs of shape [batch, feature]."""
    return _product(inputs, kernel, precision) + bias


def _dense_forward(precision: str, inputs: Array, kernel: Array, bias: Array) -> tuple[Array, tuple[Array, Array]]:
    return dense(precision, inputs, kernel, bias), (inputs, kernel)


def _dense_backward(precision: str, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array, Array]:
    inputs, kernel = saved
    by_bias = _product(jnp.ones((1, len(gradient)), gradient.dtype), gradient, precision)[0]
    if _is_narrow(kernel.shape[1]):
        by_kernel = _product(gradient.T, inputs, precision).T
    else:
        by_kernel = _product(inputs.T, gradient, precision)
    return _product(gradient, kernel.T, precision), by_kernel, by_bias


dense.defvjp(_dense_forward, _dense_backward)
