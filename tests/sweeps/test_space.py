import itertools

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import stats

import jaxrl
from jaxrl.search.space import expand
from jaxrl.sweeps.api import Request


def draw(space, samples, sampler="sobol", seed=0):
    return expand(space, samples, sampler, seed, copies=1)


def test_lists_are_crossed_and_single_values_are_fixed():
    space = {"a": [1, 2], "b": np.array([0.5, 1.5]), "c": "relu", "hidden": (64, 64)}
    fixed = {"c": "relu", "hidden": (64, 64)}
    assert draw(space, None) == [{"a": a, "b": b} | fixed for a in (1, 2) for b in (0.5, 1.5)]


@pytest.mark.parametrize("sampler", ["sobol", "random"])
def test_draws_follow_their_distributions(sampler):
    space = {
        "plain": jaxrl.uniform(-1, 3),
        "log": jaxrl.log_uniform(1e-5, 1e-1),
        "whole": jaxrl.uniform(2, 5, integer=True),
        "named": jaxrl.choice("a", "b"),
    }
    columns = {name: np.array([one[name] for one in draw(space, 4_096, sampler)]) for name in space}
    assert stats.kstest(columns["plain"], stats.uniform(-1, 4).cdf).statistic < 0.03
    assert stats.kstest(columns["log"], stats.loguniform(1e-5, 1e-1).cdf).statistic < 0.03
    np.testing.assert_allclose(np.bincount(columns["whole"]) / 4_096, [0, 0, 0.25, 0.25, 0.25, 0.25], atol=0.03)
    assert np.mean(columns["named"] == "a") == pytest.approx(0.5, abs=0.03)


def test_sobol_leaves_no_cell_empty():
    points = draw({"x": jaxrl.uniform(0, 8), "y": jaxrl.uniform(0, 8)}, 64)
    assert len({(int(point["x"]), int(point["y"])) for point in points}) == 64


@pytest.mark.parametrize("sampler", ["sobol", "random"])
def test_more_samples_begin_with_the_same_ones_in_any_order_of_settings(sampler):
    x, y = jaxrl.uniform(0, 1), jaxrl.log_uniform(1, 9)
    few = draw({"x": x, "y": y, "z": [0, 1]}, 5, sampler)
    assert draw({"y": y, "z": [0, 1], "x": x}, 9, sampler)[:10] == few
    assert draw({"x": x, "y": y, "z": [0, 1]}, 5, sampler, seed=1) != few


def test_a_repeated_configuration_counts_once_and_two_lambdas_count_twice():
    def count(space):
        return len(Request(jaxrl.PPO(), "CartPole-v1", space, steps=1).plan.configurations)

    assert count({"gamma": [1, 1.0], "hidden": [(8, 8), [8, 8]]}) == 1
    assert count({"optimizer": [lambda rate: optax.adam(rate), lambda rate: optax.sgd(rate)]}) == 2
    assert count({"learning_rate": [optax.linear_schedule(1e-3, 0, updates) for updates in (10, 20, 20)]}) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxrl.uniform(1, 1), "the lower first"),
        (lambda: jaxrl.uniform(0, float("inf")), "finite"),
        (lambda: jaxrl.uniform(0.5, 3, integer=True), "whole ends"),
        (lambda: jaxrl.log_uniform(0, 1), "above 0"),
        (lambda: jaxrl.choice([]), "at least one"),
        (lambda: draw({"x": jaxrl.uniform(0, 1)}, None), "how many values of x"),
        (lambda: draw({"x": [1]}, 4), "samples needs"),
        (lambda: draw([{"x": 1}], 4), "no effect"),
        (lambda: draw([1, 2], None), "dictionary of settings"),
        (lambda: draw({"x": jaxrl.uniform(0, 1)}, 10**9), "1,000,000,000 runs"),
        (lambda: draw({}, None, "sobel"), "did you mean 'sobol'"),
    ],
)
def test_a_bad_space_is_refused(call, message):
    with pytest.raises(jaxrl.InputError, match=message):
        call()


RATES = [0.1, 0.3, 0.7]


@pytest.mark.parametrize(
    "collect",
    [
        pd.Series,
        pd.Index,
        lambda values: pd.Series(values, [5, 3, 9], "float32"),
        lambda values: pd.array(values, "Float32"),
        set,
        lambda values: (value for value in values),
        lambda values: dict.fromkeys(values).keys(),
        lambda values: list(np.float32(values)),
        np.float32,
        jnp.array,
    ],
)
def test_any_collection_is_a_grid_of_the_numbers_that_were_meant(collect):
    plan = Request("q-learning", "Pits-v0", {"learning_rate": collect(RATES)}, steps=10).plan
    assert [settings["learning_rate"] for _, settings in plan.configurations] == RATES
    assert jaxrl.choice(collect(RATES)) == jaxrl.choice(*RATES)


def test_float32_is_read_alike_in_ranges_and_listed_configurations():
    assert jaxrl.uniform(np.float32(0.1), jnp.float32(0.3)) == jaxrl.uniform(0.1, 0.3)
    assert draw([{"a": np.float32(0.1)}], None) == [{"a": 0.1}]


def test_a_generator_that_is_spent_or_endless_is_refused():
    for values, message in ((iter(()), "no values for a"), (itertools.count(), "more values than the limit")):
        with pytest.raises(jaxrl.InputError, match=message):
            draw({"a": values}, None)
