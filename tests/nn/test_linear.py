import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxrl import nn
from jaxrl.nn import linear


def dense(inputs, kernel, bias):
    return nn.dense({"kernel": kernel, "bias": bias}, inputs)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
@pytest.mark.parametrize("shape", [(32, 4, 16), (32, 16, 16), (32, 16, 2), (3, 16, 16), (1, 16, 1), (2, 3, 2)])
def test_every_arrangement_gives_the_plain_product_and_its_gradient(shape, backend, monkeypatch):
    monkeypatch.setattr(linear, "on_cpu", lambda: backend == "cpu")
    (rows, inner, columns), normal = shape, np.random.default_rng(0).standard_normal
    inputs, kernel, bias, upstream = (
        normal(size, np.float32) for size in ((rows, inner), (inner, columns), columns, (rows, columns))
    )

    @jax.jit
    def both_ways(*arguments):
        output, backward = jax.vjp(dense, *arguments)
        return output, *backward(jnp.asarray(upstream))

    expected = inputs @ kernel + bias, upstream @ kernel.T, inputs.T @ upstream, upstream.sum(0)
    for found, wanted in zip(both_ways(inputs, kernel, bias), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("shape", [(16, 16), (4, 16), (16, 2)])
def test_orthogonal_matrices_are_orthonormal_and_favour_no_direction(shape):
    matrices = np.asarray(jax.vmap(lambda key: nn.orthogonal(key, *shape))(jax.random.split(jax.random.key(0), 2000)))
    tall = matrices if shape[0] >= shape[1] else matrices.swapaxes(1, 2)
    assert np.abs(tall.swapaxes(1, 2) @ tall - np.eye(min(shape))).max() < 1e-5
    assert np.abs(matrices.mean(0)).max() < 0.03
    np.testing.assert_allclose(matrices.var(0), 1 / 16, rtol=0.2)


@pytest.mark.parametrize("batched", [False, True])
def test_derivatives_of_both_modes_agree_with_finite_differences_to_the_second_order(batched):
    normal = np.random.default_rng(0).standard_normal
    arguments = [normal((2,) * batched + shape) for shape in ((5, 2), (2, 3), (3,))]
    with jax.enable_x64(True):
        check_grads(jax.jit(lambda *x: jnp.sin((jax.vmap(dense) if batched else dense)(*x))), arguments, order=2)
