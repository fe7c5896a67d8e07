import json
import math
from pathlib import Path

import jax
from PIL import Image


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
