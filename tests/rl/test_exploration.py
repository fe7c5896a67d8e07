import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.rl import exploration

DRAWS = 40_000


@jax.jit
def shares(weights):
    actions = exploration.draw(jax.random.key(0), jnp.broadcast_to(weights, (DRAWS, 4)))
    return (actions[:, None] == jnp.arange(4)).mean(0)


@pytest.mark.parametrize(
    ("values", "epsilon", "expected"),
    [
        ([0, 0, 0, 0], 0.0, [0.25] * 4),
        ([0, 1, 0, 0], 0.0, [0, 1, 0, 0]),
        ([0, 1, 0, 0], 0.2, [0.05, 0.85, 0.05, 0.05]),
        ([1, 0, -np.inf, 1], 0.3, [0.45, 0.1, 0, 0.45]),
    ],
)
def test_epsilon_greedy_shares_ties_equally(values, epsilon, expected):
    weights = exploration.epsilon_greedy_weights(np.array(values, np.float32), epsilon)
    np.testing.assert_allclose(shares(weights), expected, atol=0.01)


def test_softmax_follows_its_temperature_and_never_overflows():
    values = 1000 + 2 * np.log(np.array([1, 2, 3, 4], np.float32))
    np.testing.assert_allclose(shares(exploration.softmax_weights(values, 2.0)), [0.1, 0.2, 0.3, 0.4], atol=0.01)
    np.testing.assert_array_equal(shares(exploration.softmax_weights(values, 1e-30)), [0, 0, 0, 1])


def test_upper_bounds_put_untried_actions_first():
    bounds = exploration.upper_bounds(np.array([1.0, 0, 0, -5]), np.array([4.0, 1, 2, 0]), 2.0)
    np.testing.assert_allclose(
        bounds, [1 + np.log(7) ** 0.5, 2 * np.log(7) ** 0.5, (2 * np.log(7)) ** 0.5, np.inf], 1e-6
    )
