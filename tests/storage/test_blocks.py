"""Checkpoints pass through the host a block at a time."""

import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

from jaxrl.storage import blocks
from jaxrl.storage.checkpoints import Checkpoints


def rows(runs):
    runs = np.array(runs)
    return {
        "long rows": (runs[:, None, None] * 1000 + np.arange(300).reshape(3, 100)).astype(np.float32),
        "short rows": runs[:, None] + np.arange(20, dtype=np.int32),
        "flags": runs % 2 == 0,
        "empty": np.zeros((len(runs), 0), np.float32),
    }


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 256)
    checkpoints = Checkpoints(tmp_path)
    for runs in ([0, 1, 2, 3, 4], [5, 6, 7]):
        padded = {name: jnp.asarray(array) for name, array in rows([*runs, 99]).items()}
        checkpoints.save(runs, 9, padded, is_pause=False)
    return checkpoints


@pytest.mark.parametrize("runs", [[0, 1, 2, 3, 4], [7, 0, 4, 5, 5, 5], [6]])
def test_any_runs_come_back_from_any_files(stored, runs):
    _, arrays = stored.latest(runs, 0, 9)
    np.testing.assert_equal({name: np.asarray(array) for name, array in arrays.items()}, rows(runs))


def test_the_library_reads_the_file(stored):
    np.testing.assert_equal(safetensors.numpy.load_file(next(stored.folder.glob("5-*"))), rows([5, 6, 7]))


def test_damage_in_the_middle_of_a_large_file_is_found(stored):
    path = next(stored.folder.glob("0-*"))
    data = bytearray(path.read_bytes())
    data[-2000] ^= 1
    path.write_bytes(data)
    with pytest.warns(UserWarning, match="damaged"):
        assert stored.latest([0], 0, 9) is None


def test_the_host_holds_a_few_blocks_at_most(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2**20)
    checkpoints, buffer = Checkpoints(tmp_path), jnp.arange(2**24, dtype=jnp.int32).reshape(2, -1)
    tracemalloc.start()
    checkpoints.save([0, 1], 1, {"buffer": buffer}, is_pause=False)
    restored = checkpoints.latest([0, 1], 0, 1)[1]["buffer"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < buffer.nbytes / 8 and (restored == buffer).all()
