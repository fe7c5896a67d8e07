import jax
import numpy as np
import pytest

from jaxrl.rl import action_noise


@pytest.mark.parametrize("correlation", [0.0, 0.9, 1.0])
def test_noise_keeps_its_size_at_any_correlation(correlation):
    before = np.random.default_rng(0).standard_normal(50_000, np.float32)
    after = jax.jit(action_noise.advance_noise)(before, jax.random.key(0), correlation)
    assert np.std(after) == pytest.approx(1, abs=0.02)
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(correlation, abs=0.02)
    quartiles = np.quantile(action_noise.as_uniform(after), [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, [-1, -0.5, 0, 0.5, 1], atol=0.02)
