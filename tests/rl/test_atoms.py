import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.rl.atoms import Atoms, categorical_loss


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ([-2, 0, 2], [0.2, 0.3, 0.5]),  # exactly on an atom, where a floor and a ceiling would lose the mass
        ([-0.5, 0.5, 1.5], [0.05, 0.15 + 0.225 + 0.125, 0.075 + 0.375]),
        ([-9, 1, 9], [0.2, 0.15, 0.65]),
    ],
)
def test_projection_by_hand(returns, expected):
    projected = jax.jit(Atoms.between(-2, 2, 3).project)(np.float32([returns]), np.float32([[0.2, 0.3, 0.5]]))
    np.testing.assert_allclose(projected[0], expected, atol=1e-6)


def test_mean_and_divergence_by_hand():
    logits = jnp.log(jnp.array([0.25, 0.25, 0.5])) + 200  # large enough to overflow a careless softmax
    assert jax.jit(Atoms.between(-2, 2, 3).mean)(logits) == pytest.approx(0.5, abs=1e-4)
    assert jax.jit(categorical_loss)(jnp.array([0, 0.5, 0.5]), logits) == pytest.approx(0.5 * np.log(2), abs=1e-4)
