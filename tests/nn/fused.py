"""What the tests of the fused kernels share."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

TOLERANCE = 2**-13  # of an array's largest entry: a quarter of the rounding of one TF32 number
needs_kernels = pytest.mark.usefixtures("kernels")


def assert_close(got, expected, tolerance=TOLERANCE):
    assert jax.tree.map(jnp.shape, got) == jax.tree.map(jnp.shape, expected)
    for one, other in zip(jax.tree.leaves(got), jax.tree.leaves(expected)):
        assert np.abs(other).max() > 0
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance * np.abs(other).max(), equal_nan=False)


def plain_mlp(layers, inputs, activation, rounded=lambda operand: operand):
    for number, layer in enumerate(layers):
        inputs = getattr(jax.nn, activation)(inputs) if number else inputs
        inputs = rounded(inputs) @ rounded(layer["kernel"]) + layer["bias"]
    return inputs
