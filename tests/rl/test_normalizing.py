import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.rl.normalizing import CLIP, Moments, ObsNormalizer, RewardNormalizer, RunningReturns, standardize


def test_moments_of_batches_are_those_of_the_whole():
    moments = Moments.empty().update(jnp.array([1.0, 2, 3])).update(jnp.array([[10.0], [4.0]]))
    np.testing.assert_allclose(moments[:3], [4, 10, 5], rtol=1e-6)


def test_the_running_return_is_cleared_by_a_time_limit_and_kept_across_rollouts():
    done = jnp.array([[False], [True], [False]])
    running, first = RunningReturns(jnp.zeros(1)).advance(jnp.ones((3, 1)), done, 0.99)
    _, second = running.advance(jnp.ones((3, 1)), ~done, 0.99)
    np.testing.assert_allclose(np.concatenate([first, second])[:, 0], [1, 1.99, 1, 1.99, 1, 1.99], rtol=1e-6)


def test_rewards_are_divided_by_the_deviation_of_the_return_and_not_shifted():
    scaler = RewardNormalizer.create(1, 0.5, normalize=True).update(jnp.ones((2, 1)), jnp.array([[False], [True]]), 0.5)
    np.testing.assert_allclose(scaler.scale(jnp.array([1.0, 0.0, -100.0])), [4, 0, -CLIP], rtol=1e-5)


@pytest.mark.parametrize(("values", "expected"), [([3.0], [0]), ([0.1] * 500, [0] * 500), ([1.0, 5.0], [-1, 1])])
def test_standardize_stays_finite(values, expected):
    np.testing.assert_allclose(standardize(jnp.array(values)), expected, rtol=1e-6)


def test_each_part_of_a_dictionary_is_encoded_by_its_own_space():
    space = jaxrl.Dict({"cell": jaxrl.Discrete(3), "place": jaxrl.Box(-9, 9, (2,))})
    obs = {"cell": jnp.array([2, 0]), "place": jnp.array([[1.0, 7.0], [5.0, 7.0]])}
    inputs = ObsNormalizer.create(space, normalize=True).update(obs).encode(obs)
    np.testing.assert_array_equal(inputs["cell"], [[0, 0, 1], [1, 0, 0]])
    np.testing.assert_allclose(inputs["place"], [[-1, 0], [1, 0]], rtol=1e-6)  # a constant is no division by zero


@pytest.mark.parametrize(("high", "dtype", "expected"), [(255, "uint8", 0.2), (51, "uint8", 1), (255, "float32", 51)])
def test_bytes_alone_are_scaled_by_their_bound(high, dtype, expected):
    normalizer = ObsNormalizer.create(jaxrl.Box(0, high, (1,), dtype), normalize=False)
    assert normalizer.encode(np.array([[51]], dtype))[0, 0] == pytest.approx(expected)


def test_moments_keep_moving_after_more_samples_than_float32_can_count():
    moments = Moments.empty().update(jnp.float32([0, 2]))._replace(samples=jnp.float32(2**25))
    add = jax.jit(lambda moments: jax.lax.fori_loop(0, 2**15, lambda _, now: now.update(jnp.float32([2])), moments))
    mean, _, samples, _ = add(moments)
    assert (samples, mean) == (2**25 + 2**15, pytest.approx(1 + 1 / 1025, abs=2e-7))


def test_a_small_variance_beside_a_large_mean_is_exact_from_the_first_batch():
    assert Moments.empty().update(jnp.float32([1 - 2**-16, 1 + 2**-16])).variance == 2**-32


def test_a_multi_discrete_observation_is_its_entries_one_hot_end_to_end():
    inputs = ObsNormalizer.create(jaxrl.MultiDiscrete([2, 3]), normalize=False).encode(np.array([[1, 0], [0, 2]]))
    np.testing.assert_array_equal(inputs, [[0, 1, 1, 0, 0], [1, 0, 0, 0, 1]])
