import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl import Box, Dict, Discrete, InputError

WIDEST = float(np.finfo(np.float32).max)
KEYS = jax.random.split(jax.random.key(0), 5000)


def samples(space):
    def draw(key):
        value = space.sample(key)
        return value, space.contains(value)

    values, is_inside = jax.device_get(jax.jit(jax.vmap(draw))(KEYS))
    assert is_inside.all()
    for value, example in zip(jax.tree.leaves(values), jax.tree.leaves(space.example()), strict=True):
        assert (value.shape[1:], value.dtype) == (example.shape, example.dtype)
    return values


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (Discrete(3), [0, 1, 2]),
        (Box(-1, 1, dtype="int32"), [-1, 0, 1]),
        (Box(253, 255, dtype=np.uint8), [253, 254, 255]),
        (Box(2**30 + 1, 2**30 + 3, dtype="int32"), [2**30 + 1, 2**30 + 2, 2**30 + 3]),
        (Box(-128, 127, dtype="int8"), list(range(-128, 128))),
        (Box(0, 1, dtype=bool), [False, True]),
    ],
)
def test_whole_numbers_are_drawn_evenly(space, values):
    seen, counts = np.unique(samples(space), return_counts=True)
    assert seen.tolist() == values
    np.testing.assert_allclose(counts / len(KEYS), 1 / len(values), atol=0.03)


def test_a_box_is_drawn_over_its_bounds_and_near_its_open_sides():
    values = samples(Box([2, 5, -math.inf, -math.inf, -WIDEST], [6, math.inf, -3, math.inf, WIDEST]))
    quantiles = np.quantile(values.astype(float) / [1, 1, 1, 1, WIDEST], [0, 0.5, 1], axis=0).T
    np.testing.assert_allclose(quantiles, [[2, 4, 6], [5, 6, 7], [-5, -4, -3], [-1, 0, 1], [-1, 0, 1]], atol=0.12)


def test_the_parts_of_a_dict_are_drawn_apart():
    values = samples(Dict({"a": Discrete(2), "inner": Dict({"b": Discrete(2)})}))
    assert np.mean(values["a"] == values["inner"]["b"]) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("space", "inside", "outside"),
    [
        (Discrete(3), [0, 2], [-1, 3, 1.0, [1]]),
        (Box(0, 1, (2,)), [[0, 1]], [[0, 1.01], [0, math.nan], 0.5, [[0, 1]]]),
        (Box(0, 9, dtype="uint8"), [9], [10, 0.5]),
        (Dict({"a": Discrete(2)}), [{"a": 1}], [{"a": 2}, {}, {"a": 1, "b": 1}, 1]),
    ],
)
def test_contains(space, inside, outside):
    assert all(space.contains(value) for value in inside)
    assert not any(space.contains(value) for value in outside)


def test_from_unit_stretches_and_clips():
    space = Box([0, 0, -math.inf, 1], [4, 4, math.inf, math.inf])
    np.testing.assert_allclose(space.from_unit(jnp.array([0.5, -3, 7, -2])), [3, 0, 7, 1])
    assert Box(0, 10, dtype="int32").from_unit(jnp.float32(0.95)) == 10


def test_bounds_may_be_traced():
    highs = jax.vmap(lambda limit: Box([0, -limit], limit).high)(jnp.array([1.0, 2.0]))
    np.testing.assert_array_equal(highs, [[1, 1], [2, 2]])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Discrete(0), "n must be at least 1"),
        (lambda: Discrete(2.5), "whole number"),
        (lambda: Box(1, 0), "must not exceed"),
        (lambda: Box(math.nan, 0), "must not exceed"),
        (lambda: Box([0, 0], [1, 1, 1]), "bounds must fit"),
        (lambda: Box([0, 0], 1, (3,)), "bounds must fit"),
        (lambda: Box(0, math.inf, dtype="int32"), "bounds must fit"),
        (lambda: Dict({}), "one or more spaces"),
        (lambda: Dict({"a": 3}), "one or more spaces"),
    ],
)
def test_an_impossible_space_is_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
