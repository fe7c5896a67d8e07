"""Values that differ must be described differently, or a sweep would take one for a repeat of the other."""

import dataclasses
import zlib
from pathlib import Path

import pytest

from jaxrl.storage.classes import stored_name
from jaxrl.storage.descriptions import Rebuilder, Unavailable, describe, fingerprint


@dataclasses.dataclass
class Schedule:
    rate: float

    def at(self, count):
        return self.rate


MAKERS = {
    "set": lambda number: frozenset({(0, number), (5, 5)}),
    "range": range,
    "bytes": bytes,
    "path": lambda number: Path(f"level-{number}.txt"),
    "method": lambda number: Schedule(number).at,
    "keyword default": lambda number: lambda count, *, rate=number: rate,
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=list(MAKERS))
def test_a_fingerprint_follows_what_a_value_holds(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_a_lambda_is_described_by_its_text_which_no_version_of_python_changes():
    half, double, nested = lambda rate: rate/2, lambda rate: rate*2, lambda rate: lambda: (rate, 1)  # fmt: skip
    assert describe(half) == {"code": stored_name(half), "holds": {"list": []}, "source": "lambda rate: rate / 2"}
    sources = [describe(function)["source"] for function in (double, nested, nested(1), lambda: 0)]
    assert sources == ["lambda rate: rate * 2", "lambda rate: lambda: (rate, 1)", "lambda: (rate, 1)", "lambda: 0"]
    assert "rate / 2" in str(Rebuilder()(describe(half)).error())


def test_lambdas_without_source_are_still_told_apart():
    assert len({fingerprint(eval(f"lambda rate: rate {sign} 2")) for sign in "*/*"}) == 2


def test_a_lambda_as_format_1_stored_it_comes_back_through_like():
    half, double = lambda rate: rate / 2.5, lambda rate: rate * 2.5
    stored = {"code": stored_name(half), "holds": {"list": [2.5, float(zlib.crc32(half.__code__.co_code))]}}
    assert Rebuilder(like=[double, half])(stored) is half
    assert isinstance(Rebuilder(like=double)(stored), Unavailable)
