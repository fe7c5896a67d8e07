import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxrl
from jaxrl.cli import parsing

seeded = settings(derandomize=True, database=None, deadline=None)
numbers = st.integers() | st.floats(allow_nan=False)
values = numbers | st.booleans() | st.none() | st.lists(st.integers(1, 999), max_size=3).map(tuple)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("a=1e-4,1e-3", [1e-4, 1e-3]),
        ("a=100_000", [100_000]),
        ("a=1,0,0.05", [1, 0, 0.05]),
        ("a=64x64,32", [(64, 64), 32]),
        ("a=(64,64),[32, 32],()", [(64, 64), (32, 32), ()]),
        ("a=True,false,None,relu", [True, False, None, "relu"]),
        ("a=log_uniform(1e-4, 1e-2)", jaxrl.log_uniform(1e-4, 1e-2)),
        ("a=uniform(1,9,integer)", jaxrl.uniform(1, 9, integer=True)),
        ("a=choice(8x8,16x16)", jaxrl.choice((8, 8), (16, 16))),
        ("a=choice(8x16)", jaxrl.choice([(8, 16)])),
    ],
)
def test_values(word, expected):
    assert parsing.assignments([word]) == {"a": expected}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gamma"], "name=value"),
        (["gamma="], "name=value"),
        (["gamma=1,"], "empty value"),
        (["gamma=1", "gamma=0"], "twice"),
        (["hidden=64,64"], "64x64"),
        (["hidden=(64,,64)"], "empty value"),
        (["buffer_size=100,000"], "cut a number in two"),
        (["epsilon=0,05"], "cut a number in two"),
        (["epochs=uniform(1,000)"], "cut a number in two"),
        (["hidden=" + "(" * 2000 + ")" * 2000], "at most 8 deep"),
        (["hidden=(64,64"], "brackets"),
        (["gamma=unifrom(0,1)"], "did you mean 'uniform'"),
        (["gamma=uniform(0)"], "a low and a high"),
    ],
)
def test_mistakes_are_named(words, message):
    with pytest.raises(jaxrl.InputError, match=message):
        parsing.assignments(words)


@seeded
@given(st.lists(values, min_size=1, unique_by=repr), st.sampled_from([",", ", ", " , "]))
def test_values_come_back_as_python_prints_them(listed, comma):
    assert repr(parsing.assignments(["a=" + comma.join(map(repr, listed))])["a"]) == repr(listed)


@seeded
@given(st.text() | st.text("a=,()[]x1.e-_ ") | st.text("(),1-").map("a=uniform({})".format))
def test_any_text_is_read_or_refused_cleanly(word):
    try:
        assert len(parsing.assignments([word])) == 1
    except jaxrl.InputError as error:
        assert str(error)


def test_seeds():
    assert [parsing.seeds(text) for text in ("8", "3,5", "7,", "10-12")] == [8, [3, 5], [7], range(10, 13)]
    with pytest.raises(jaxrl.InputError, match="cut a number in two"):
        parsing.seeds("1,000")
