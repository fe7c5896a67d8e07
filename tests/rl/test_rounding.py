"""A GPU may compute values twice with other rounding, so that none equals their maximum."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.core import short_axis
from jaxrl.rl import exploration


@pytest.mark.parametrize("toward", [-np.inf, np.inf])
def test_a_maximum_that_is_one_ulp_off_changes_no_choice(monkeypatch, toward):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(short_axis, "maximum", lambda values: jnp.nextafter(values.max(-1), toward))
    values = jnp.array([3.0, 1.0, -5.0])
    assert short_axis.argmax(values) == 0
    np.testing.assert_array_equal(exploration.epsilon_greedy_weights(values, 0.0), [1, 0, 0])
    np.testing.assert_array_equal(exploration.softmax_weights(values, 1e-12), [1, 0, 0])
