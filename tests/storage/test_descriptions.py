"""Values that differ must be described differently, or a sweep would take one for a repeat of the other."""

import dataclasses
from pathlib import Path

import pytest

from jaxrl.storage.descriptions import fingerprint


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
