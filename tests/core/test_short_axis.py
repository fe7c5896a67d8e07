import numpy as np
import pytest

from jaxrl.core import short_axis

WIDTHS = pytest.mark.parametrize("width", [1, 3, short_axis.SHORT + 3])


@WIDTHS
def test_reductions_equal_numpy(width):
    generator = np.random.default_rng(0)
    values, index = generator.integers(-2, 3, (50, width)).astype(np.float32), generator.integers(width, size=50)
    np.testing.assert_array_equal(short_axis.total(values), values.sum(1))
    np.testing.assert_array_equal(short_axis.maximum(values), values.max(1))
    np.testing.assert_array_equal(short_axis.argmax(values), values.argmax(1))
    np.testing.assert_array_equal(short_axis.pick(values, index), values[np.arange(50), index])


@pytest.mark.parametrize("zeros", [1, short_axis.SHORT])
def test_draws_follow_the_weights_and_never_take_a_zero(zeros):
    weights = np.array([0, 1, 3, *[0] * zeros], np.float32)
    units = np.append(np.arange(399, dtype=np.float32) / 400, np.nextafter(np.float32(1), 0))
    drawn = short_axis.draw(np.tile(weights, (400, 1)), units)
    assert np.bincount(drawn).tolist() == [0, 100, 300]
