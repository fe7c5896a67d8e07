import jax
import numpy as np

from jaxrl.core import keys
from jaxrl.nn import noisy


def test_noise_is_factorised_centred_and_of_the_stated_size():
    layer = {"kernel": np.ones((4, 2), np.float32), "bias": np.zeros(2, np.float32)}
    params = noisy.add_deviations({"layers": [layer]}, 0.5)
    assert noisy.mean_params(params).keys() == {"layers"}

    draws = jax.jit(jax.vmap(lambda key: noisy.sample_params(params, key)))(jax.random.split(keys.seed_key(0), 20_000))
    kernel, bias = np.asarray(draws["layers"][0]["kernel"]) - 1, np.asarray(draws["layers"][0]["bias"])
    # A factor's square is |N(0, 1)|, whose mean is sqrt(2 / pi). The deviation is 0.5 / sqrt(4).
    np.testing.assert_allclose(kernel.mean(0), 0, atol=0.01)
    np.testing.assert_allclose(kernel.std(0), 0.25 * 2 / np.pi * np.sqrt(np.pi / 2), rtol=0.03)
    np.testing.assert_allclose(bias.std(0), 0.25 * (2 / np.pi) ** 0.25, rtol=0.03)
    np.testing.assert_allclose(kernel[:, :, 0] * bias[:, 1:], kernel[:, :, 1] * bias[:, :1], atol=1e-6)
