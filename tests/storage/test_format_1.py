"""Files written in format 1 must go on opening. Never write them again to pass: a new format gets a new folder.

`format_1/sweep` is `sweep(out=...)` stopped by Ctrl-C, with two runs finished and two half done. `expected.json` has
the actions of the policy before it was saved.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxrl
from jaxrl.storage.files import read_arrays

STORED = Path(__file__).with_name("format_1")
WORLD = jaxrl.GridWorld("S..\n.X.\n..G", slip=0.2, step_reward=-0.02, max_steps=30)


def sweep(out):
    options = {"steps": 900, "seeds": 2, "log_points": 10, "tile_width": 2, "progress": False}
    return jaxrl.sweep(
        jaxrl.QLearning(gamma=0.95, epsilon=0.3), WORLD, {"learning_rate": [0.1, 0.5]}, out=out, **options
    )


def test_the_sweep_opens_whole():
    result = jaxrl.load(STORED / "sweep")
    assert result.runs.status.tolist() == ["finished"] * 2 + ["unfinished"] * 2
    for name in ("runs", "curves"):
        stored = pd.read_csv(STORED / "sweep" / f"{name}.csv")
        pd.testing.assert_frame_equal(getattr(result, name), stored, check_dtype=False)
    assert result.agent(3) == jaxrl.QLearning(gamma=0.95, epsilon=0.3, learning_rate=0.5)
    assert result.env(3) == WORLD

    (checkpoint,) = (STORED / "sweep" / "checkpoints").iterdir()
    header, arrays = read_arrays(checkpoint, "checkpoint")
    assert (header["runs"], header["iteration"]) == ([2, 3], result.runs.steps[2])
    np.testing.assert_array_equal(arrays["run/state/q"][1], result.policy(3).q)
    assert all(result.policy(run).q.any() for run in range(4))


@pytest.mark.filterwarnings("ignore:.*(was begun with|cannot be compared)")
def test_the_sweep_resumes_from_its_checkpoint(tmp_path):
    before, resumed = jaxrl.load(STORED / "sweep"), sweep(shutil.copytree(STORED / "sweep", tmp_path / "sweep"))
    assert 0 < resumed.timing.steps == 4 * 900 - before.runs.steps.sum() < 2 * 900
    assert set(resumed.runs.status) == {"finished"}
    pd.testing.assert_frame_equal(resumed.runs[:2], before.runs[:2])
    pd.testing.assert_frame_equal(before.curves[["run", "step"]].merge(resumed.curves), before.curves)


def test_the_policy_acts_as_it_did():
    expected = json.loads((STORED / "expected.json").read_text())
    actions = jaxrl.load_policy(STORED / "policy.safetensors")(np.array(expected["obs"]))
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)
