import json
import math
from pathlib import Path

import jax
import pytest
from PIL import Image

from jaxrl.benchmarking import timing
from jaxrl.nn.kernels import heads
from jaxrl.storage import outputs
from tests.nn.fused import needs_kernels, plain_mlp


def test_bench_gives_a_table_json_and_a_plot(command):
    finished = command("bench q-learning a2c Pits-v0 --copies 4,64 --runs 2 --seconds 0.02 --out measured")
    stored = json.loads(Path("measured/bench.json").read_text())
    rows = stored["rows"]
    assert [(row["name"], row["runs"]) for row in rows] == [
        ("Pits-v0", 1),
        ("Pits-v0", 1),
        ("q-learning", 2),
        ("a2c", 2),
    ]
    assert all(0 < row["steps_per_second"] < math.inf for row in rows)
    assert 0 < rows[0]["peak_bytes"] < rows[1]["peak_bytes"]
    assert [row["matmul_share"] is None for row in rows] == [True, True, True, False]
    assert stored["machine"]["jax"] == jax.__version__
    assert "steps/s" in finished.out
    with Image.open("measured/bench.png") as picture:
        assert picture.width > 500


@needs_kernels
@pytest.mark.slow
def test_where_the_kernels_run_bench_checks_them_and_times_both(command):
    finished = command("bench dqn --runs 1 --seconds 0.02 --out measured")
    stored = json.loads(Path("measured/bench.json").read_text())
    assert [row["name"] for row in stored["rows"]] == ["dqn", "dqn fused"]
    assert all(row["agrees"] and 0 < row["error"] < 2**-13 for row in stored["kernels"])
    assert all(row["plain_seconds"] > 0 and row["fused_seconds"] > 0 for row in stored["kernels"])
    assert "fused µs" in finished.out
    outputs.require_free_for_bench(Path("measured"))


@needs_kernels
def test_bench_fails_if_the_kernels_are_wrong(command, monkeypatch):
    def wrong(layers, inputs, activation):
        return 1.01 * plain_mlp(layers, inputs, activation)

    monkeypatch.setattr(heads, "fused_mlp", wrong)
    monkeypatch.setattr(timing, "_agent_jobs", lambda *_: [])
    monkeypatch.setattr(timing, "matmul_limit", lambda: 1e9)
    finished = command("bench dqn Pits-v0 --copies 4 --seconds 0.02 --out measured")
    assert finished.status == 1
    assert "Do not use fused=True" in finished.err
    assert not any(row["agrees"] for row in json.loads(Path("measured/bench.json").read_text())["kernels"])
