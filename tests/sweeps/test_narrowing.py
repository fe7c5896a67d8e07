"""Failed allocations as JAX words them, and folders whose runs have come to differ in width."""

from unittest import mock

import numpy as np
import pytest

import jaxrl
from jaxrl.engine import tiles
from tests.sweeps.common import assert_same, sweep


def failing(error, when):
    def train(trainer, tile, lane, usual=tiles.Trainer.train):
        if when(tile):
            raise ValueError(error)
        return usual(trainer, tile, lane)

    return mock.patch.object(tiles.Trainer, "train", train)


def test_a_population_that_narrowed_after_its_first_seed_resumes(tmp_path):
    def run():
        return sweep(strategy=jaxrl.Population(generations=3), out=tmp_path)

    # A program that has run before reports a failed allocation as a ValueError.
    error = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1 bytes."
    with (
        failing(error, lambda tile: len(tile.inputs.seed) > 2 and np.any(tile.inputs.seed == 1)),
        pytest.warns(UserWarning, match="Tiles of 4 runs do not fit"),
    ):
        first = run()
    assert set(first.runs.status) == {"finished"} and max(first.plan.tile_width[first.plan.seed == 1]) <= 2
    again = run()
    assert again.timing.steps == 0
    assert_same(again, first)


def test_any_other_error_is_not_taken_for_a_lack_of_memory():
    with failing("Something else.", lambda _: True), pytest.raises(ValueError, match="Something else"):
        sweep()
