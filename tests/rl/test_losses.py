"""Losses and distributions against numbers worked out by hand."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.nn.distributions import Categorical, Gaussian
from jaxrl.rl import losses


def test_policy_gradient():
    np.testing.assert_allclose(losses.policy_gradient(jnp.array([-0.5, -2.0]), jnp.array([4.0, -1.0])), [2, -2])


def test_clipping_removes_only_the_gain_from_moving_far():
    log_ratio, advantage = jnp.log(jnp.array([1.5, 1.5, 0.5, 0.5, 1.1])), jnp.array([2.0, -2, 2, -2, 2])
    loss = losses.clipped_surrogate(log_ratio, advantage, 0.2)
    gradient = jax.grad(lambda x: losses.clipped_surrogate(x, advantage, 0.2).sum())(log_ratio)
    np.testing.assert_allclose(loss, [-2.4, 3, -1, 1.6, -2.2], rtol=1e-6)
    np.testing.assert_allclose(gradient, [0, 3, -1, 0, -2.2], rtol=1e-6)


def test_approximate_kl_is_exact_in_expectation():
    old, new = np.array([0.5, 0.5]), np.array([0.9, 0.1])
    assert old @ losses.approximate_kl(jnp.log(new / old)) == pytest.approx(math.log(5 / 3), rel=1e-5)


def test_half_squared_error_refuses_shapes_that_would_broadcast():
    np.testing.assert_allclose(losses.half_squared_error(jnp.array([1.0, 5]), jnp.array([3.0, 4])), [2, 0.5])
    with pytest.raises(AssertionError):
        losses.half_squared_error(jnp.ones((2, 1)), jnp.ones(2))


@pytest.mark.parametrize("offset", [0, 1000])
def test_categorical(offset):
    logits = jnp.log(jnp.array([0.25, 0.5, 0.25])) + offset
    distribution = Categorical(jnp.tile(logits, (20_000, 1)))
    assert distribution.mode()[0] == 1
    assert distribution.log_prob(jnp.full(20_000, 2))[0] == pytest.approx(math.log(0.25), abs=1e-4)
    assert distribution.entropy()[0] == pytest.approx(1.5 * math.log(2), abs=1e-4)
    shares = np.bincount(jax.jit(Categorical.sample)(distribution, jax.random.key(0))) / 20_000
    np.testing.assert_allclose(shares, [0.25, 0.5, 0.25], atol=0.015)


def test_gaussian():
    distribution = Gaussian(jnp.array([[1.0, -1.0]]), jnp.log(jnp.array([2.0, 3.0])))
    assert distribution.log_prob(jnp.array([[3.0, -1.0]]))[0] == pytest.approx(-0.5 - math.log(6 * math.tau))
    assert distribution.entropy()[0] == pytest.approx(1 + math.log(6 * math.tau))
    draws = np.asarray(distribution._replace(mean=jnp.tile(distribution.mean, (20_000, 1))).sample(jax.random.key(0)))
    np.testing.assert_allclose([draws.mean(0), draws.std(0)], [[1, -1], [2, 3]], atol=0.08)
