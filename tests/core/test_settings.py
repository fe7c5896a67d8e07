import dataclasses
import typing
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, NewType, Optional, Union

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


Share = float | None
OPTIONAL_FLOATS = [
    Optional[float],  # noqa: UP045
    Union[int, float, None],  # noqa: UP007
    Annotated[float, "a share"] | None,
    Annotated[Optional[float], "a share"],  # noqa: UP045
    NewType("Rate", float) | None,
    Optional["Share"],
    "Share",
    "float|None",
    "'typing.Optional[float]'",
    "Optional[float | OnlyForTypeCheckers]",
    *([typing.TypeAliasType("Alias", float | None)] if hasattr(typing, "TypeAliasType") else []),
]


def with_setting(annotation, field):
    return type("Own", (Settings,), {"__module__": __name__, "__annotations__": {"x": annotation}, "x": field})


@pytest.mark.parametrize("annotation", OPTIONAL_FLOATS, ids=str)
def test_a_setting_is_checked_however_its_type_is_spelt(annotation):
    own = with_setting(annotation, jaxrl.setting(None, within=jaxrl.Range(0, 1)))
    assert own().x is None and type(own(x=1).x) is float
    for value, message in ((1.5, "at most 1"), (float("nan"), "not nan"), ("high", "must be a number")):
        with pytest.raises(jaxrl.InputError, match=message):
            own(x=value)


@pytest.mark.parametrize(
    ("annotation", "inside", "outside"),
    [
        (Any, 0.5, 2),
        ("LocalAlias", 0.5, 2),
        (tuple[float, ...], (0.5, 1), (0.5, 2)),
        (jax.Array, np.ones(2), np.full(2, 2)),
        (float | tuple[float, ...], (0.5, 1), (0.5, 2)),
        (Union[float, Callable], abs, 2),  # noqa: UP007
        (float | Literal["auto"], "auto", 2),
        (typing.Tuple[int, ...], (0, 1), (2,)),  # noqa: UP006
    ],
    ids=str,
)
def test_a_range_holds_under_any_annotation(annotation, inside, outside):
    own = with_setting(annotation, jaxrl.setting(within=jaxrl.Range(0, 1)))
    np.testing.assert_equal(jax.device_get(jax.jit(lambda given: given)(own(x=inside))).x, inside)
    with pytest.raises(jaxrl.InputError, match="at most 1"):
        own(x=outside)


def test_flags_and_text_are_static_and_checked_however_they_are_spelt():
    flag, mode = with_setting(Optional[bool], True), with_setting(Literal["fast", "slow"], "fast")  # noqa: UP045
    assert jax.tree.leaves((flag(), mode())) == []
    with pytest.raises(jaxrl.InputError, match="true or false"):
        flag(x="no")
    with pytest.raises(jaxrl.InputError, match="did you mean 'slow'"):
        mode(x="slo")
    with pytest.raises(jaxrl.InputError, match="whole number"):
        with_setting("Optional[int]", None)(x=2.5)


def test_a_float32_is_kept_as_the_decimal_that_was_meant():
    assert Knobs(rate=np.float32(0.1)).rate == Knobs(rate=jnp.float32(0.1)).rate == 0.1
    assert Knobs(limit=np.float32(2**30)).limit == 2**30
    for value in np.random.default_rng(0).random(100, np.float32):
        assert np.float32(Knobs(rate=value).rate) == value


def test_a_class_variable_fixes_an_inherited_setting():
    class Fixed(Knobs):
        size: ClassVar[int] = 1

    assert Fixed().size == 1 and "size" not in Fixed.fields
    with pytest.raises(jaxrl.InputError, match="Unknown Fixed setting 'size'"):
        Fixed(size=2)
