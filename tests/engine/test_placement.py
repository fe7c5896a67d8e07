import pytest

import jaxrl
from jaxrl.engine import placement
from jaxrl.engine.placement import Machine
from jaxrl.engine.workload import Workload

NETWORK, TABLE = Workload(10**8, 10**6, 10**6, 0, 0), Workload(0, 1000, 100, 0, 0)


@pytest.mark.parametrize("runs", [1, 3, 37, 4096, 100_000])
@pytest.mark.parametrize("lanes", [1, 2, 16])
def test_tiles_share_the_runs_among_the_lanes_with_little_padding(runs, lanes, monkeypatch):
    monkeypatch.setattr(placement, "on_cpu", lambda: True)
    width = Machine([None] * lanes, 2**34).tile_width(TABLE, 1, runs)
    waves = -(-runs // (width * lanes))
    assert waves * width <= 1.1 * runs / lanes + placement.VECTOR_LANES


def test_an_accelerator_takes_as_many_runs_at_once_as_fit(monkeypatch):
    monkeypatch.setattr(placement, "on_cpu", lambda: False)
    assert Machine([None], 6 * 10**10).tile_width(NETWORK, 4, 2048) == 2048
    assert Machine([None] * 4, 6 * 10**10).tile_width(NETWORK, 4, 2048) == 512
    assert 256 <= Machine([None], 10**9).tile_width(NETWORK, 4, 2048) <= 333


def test_a_run_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(jaxrl.InputError, match=r"One run needs [\d,.]+ GB"):
        jaxrl.train(jaxrl.PPO(hidden=(400_000, 400_000)), "CartPole-v1", steps=1000)
