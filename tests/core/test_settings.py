import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.core.settings import COUNT, FRACTION, Settings


class Knobs(Settings):
    rate: float = jaxrl.setting(0.5, "A share.", FRACTION)
    size: int = jaxrl.static(4, "A shape.", COUNT)
    layers: tuple[int, ...] = jaxrl.static((2, 2), within=COUNT)
    limit: int | None = jaxrl.setting(None, within=COUNT)
    mode: str = jaxrl.static("fast", within=("fast", "slow"))
    flag: bool = False


def test_numbers_are_leaves_and_shapes_are_structure():
    assert jax.tree.leaves(Knobs(limit=3)) == [0.5, 3]
    assert jax.tree.structure(Knobs(rate=0.1)) == jax.tree.structure(Knobs())
    for change in ({"size": 5}, {"flag": True}, {"mode": "slow"}, {"limit": 3}):
        assert jax.tree.structure(Knobs(**change)) != jax.tree.structure(Knobs())


def test_values_are_kept_in_one_form():
    knobs = Knobs(rate=1, size=1e3, layers=[np.int64(3)], limit=jnp.int32(2))
    assert [type(value) for value in (knobs.rate, knobs.size, knobs.layers[0], knobs.limit)] == [float, int, int, int]
    assert Knobs(layers=8).layers == (8,)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rat": 1}, "did you mean 'rate'"),
        ({"rate": 1.5}, "rate must be at least 0 and at most 1, not 1.5"),
        ({"rate": float("nan")}, "not nan"),
        ({"rate": "high"}, "must be a number"),
        ({"rate": True}, "must be a number"),
        ({"rate": None}, "must be a number"),
        ({"size": 2.5}, "whole number"),
        ({"size": 2**31}, "at most"),
        ({"layers": (4, 0)}, "at least 1"),
        ({"mode": "fas"}, "did you mean 'fast'"),
        ({"flag": 1}, "true or false"),
    ],
)
def test_bad_settings_are_named(settings, message):
    for build in (Knobs, Knobs().replace):
        with pytest.raises(jaxrl.InputError, match=message):
            build(**settings)


def test_range_checks_skip_tracers_and_static_settings_refuse_them():
    assert jax.vmap(lambda rate: Knobs(rate=rate))(jnp.array([0.25, 0.75])).rate.tolist() == [0.25, 0.75]
    with pytest.raises(jaxrl.InputError, match="size changes a shape"):
        jax.vmap(lambda size: Knobs(size=size))(jnp.array([1, 2]))


def test_settings_are_frozen_and_replace_copies():
    knobs = Knobs()
    with pytest.raises(dataclasses.FrozenInstanceError):
        knobs.rate = 0.1
    assert repr(knobs.replace(rate=0.1)) == "Knobs(rate=0.1)"
    assert knobs == Knobs() != knobs.replace(rate=0.1)


def test_a_new_default_keeps_the_range_and_the_static_flag():
    class Wider(Knobs):
        size: int = 8
        rate = 0.9

    class Child(Wider):
        pass

    assert (Child().size, Child().rate) == (8, 0.9)
    assert jax.tree.leaves(Child()) == [0.9]
    with pytest.raises(jaxrl.InputError, match="at most 1"):
        Child(rate=2)


def test_a_post_init_is_refused_rather_than_skipped():
    with pytest.raises(jaxrl.InputError, match="validate"):

        class Derived(Knobs):
            def __post_init__(self):
                pass
