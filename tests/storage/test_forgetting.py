import contextlib
import functools
import itertools
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import jaxrl
from jaxrl.storage.files import read_arrays
from jaxrl.storage.folder import Folder
from jaxrl.storage.forgetting import forget_runs
from tests.storage.format_1.cases import unpack
from tests.sweeps.common import assert_same, assert_same_runs, interrupted, sweep


@contextlib.contextmanager
def crashing_at(change):
    """End with `SystemExit` just before a file is renamed or deleted for that time."""
    changes = itertools.count()

    def counted(method):
        def call(path, *arguments, **keywords):
            if path.exists() and next(changes) == change:
                raise SystemExit
            return method(path, *arguments, **keywords)

        return call

    with mock.patch.multiple(Path, replace=counted(Path.replace), unlink=counted(Path.unlink)):
        yield


def test_only_the_forgotten_runs_train_again(tmp_path):
    whole, forgotten = sweep(out=tmp_path), np.array([1, 4, 5, 6, 7])
    forget_runs(Folder(tmp_path), forgotten)
    left = jaxrl.load(tmp_path)
    assert left.runs.query("steps == 0").run.tolist() == forgotten.tolist() and not (tmp_path / "runs.csv").exists()
    assert_same_runs(left, sweep(), np.setdiff1d(whole.runs.run, forgotten))
    again = sweep(out=tmp_path)
    assert again.timing.steps == 5 * 900
    assert_same(again, sweep())


def test_a_checkpoint_keeps_its_other_runs(tmp_path):
    call = functools.partial(sweep, None, seeds=4, out=tmp_path)
    done = interrupted(call, 3).runs.steps[0]
    forget_runs(Folder(tmp_path), np.array([0, 2]))
    resumed = call()
    assert done > 0 and resumed.timing.steps == 4 * 900 - 2 * done
    assert_same(resumed, call(out=None))


def test_after_a_crash_at_any_point_the_folder_opens_and_the_same_call_finishes(tmp_path):
    stored, forgotten = unpack("td3-halving", tmp_path) / "interrupted", np.array([0, 2])
    others = jaxrl.load(stored).runs.drop(forgotten)
    for change in itertools.count():
        folder = Folder(shutil.copytree(stored, tmp_path / str(change)))
        with contextlib.suppress(SystemExit), crashing_at(change):
            forget_runs(folder, forgotten)
            break
        assert jaxrl.load(folder.path).runs.drop(forgotten).equals(others)
        forget_runs(folder, forgotten)
        assert jaxrl.load(folder.path).runs.status.tolist() == ["unfinished"] * 3 + ["stopped"]
        assert jaxrl.load(folder.path).runs.steps[forgotten].tolist() == [0, 0]
    assert change > 5
    assert {read_arrays(path, "results")[0]["format"] for path in folder.results_paths()} == {1}


@pytest.mark.parametrize("name", ["td3-halving", "td3-population"])
def test_forgetting_every_run_leaves_only_the_specification(tmp_path, name):
    folder = unpack(name, tmp_path) / "interrupted"
    forget_runs(Folder(folder), np.arange(4))
    assert {path.name for path in folder.rglob("*") if path.is_file()} - {".lock"} == {"sweep.json"}
