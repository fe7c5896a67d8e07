import threading

import numpy as np
import pandas as pd
import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jaxrl


def read(folder):
    """Each tag's (step, value) pairs, as TensorBoard's own reader finds them."""
    events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
    return {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_tensorboard_reads_back_a_sweeps_curves(tmp_path):
    with jaxrl.TensorBoard(tmp_path, runs=2) as board:
        result = jaxrl.train("q-learning", "Pits-v0", steps=2_000, seeds=4, callback=board, progress=False)

    assert sorted(path.name for path in tmp_path.iterdir()) == ["all-runs", "run-0", "run-1"]
    curves = result.curves.set_index("step")
    for run in (0, 1):
        own = curves[curves.run == run].drop(columns="run")
        assert read(tmp_path / f"run-{run}") == {name: list(own[name].dropna().items()) for name in own}

    overview, latest = read(tmp_path / "all-runs"), curves.groupby("run").episode_return.last()
    for name in ("min", "median", "max"):
        assert overview[f"all-runs/episode_return/{name}"][-1] == (8_000, pytest.approx(latest.agg(name)))


def test_thousands_of_runs_take_few_files_and_no_threads_or_handles(tmp_path):
    def held():
        return threading.active_count(), [file for file in psutil.Process().open_files() if "tfevents" in file.path]

    before, board = held(), jaxrl.TensorBoard(tmp_path)
    for first in range(0, 4_000, 4):
        runs = np.repeat(np.arange(first, first + 4), 2)
        board(pd.DataFrame({"run": runs, "step": [10, 20] * 4, "loss": runs.astype(float)}))
    assert held() == before
    board.close()

    assert len(list(tmp_path.glob("*/*"))) == 17
    overview = read(tmp_path / "all-runs")
    assert overview["all-runs/runs_begun"][-1] == (80_000, 4_000)
    assert overview["all-runs/loss/median"][-1] == (80_000, 1_999.5)
    assert len(overview["all-runs/loss/max"]) < 400


def test_listed_runs_huge_steps_and_missing_values(tmp_path):
    rows = {"run": [0, 70, 70], "step": [1, 2**33, 2**34], "loss": [np.inf, 2, np.nan], "never": np.nan}
    with jaxrl.TensorBoard(tmp_path, runs=[70]) as board:
        board(pd.DataFrame(rows))
    assert not (tmp_path / "run-0").exists()
    assert read(tmp_path / "run-70") == {"loss": [(2**33, 2)]}
    assert read(tmp_path / "all-runs")["all-runs/loss/max"] == [(2**34 + 1, 2)]


def test_a_second_writer_adds_to_the_first(tmp_path):
    for step in (1, 2):
        jaxrl.TensorBoard(tmp_path)(pd.DataFrame({"run": [0], "step": [step], "loss": [0.5]}))
    assert read(tmp_path / "run-0") == {"loss": [(1, 0.5), (2, 0.5)]}


def test_bad_input_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(jaxrl.InputError, match="Cannot make the folder"):
        jaxrl.TensorBoard(tmp_path / "file")
    with pytest.raises(jaxrl.InputError, match="runs must be at least 0"):
        jaxrl.TensorBoard(tmp_path, runs=-1)


def test_a_relative_folder_outlasts_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    board = jaxrl.TensorBoard("events")
    monkeypatch.chdir(tmp_path.parent)
    board(pd.DataFrame({"run": [0], "step": [1], "loss": [0.5]}))
    assert len(list(tmp_path.glob("events/run-0/events.*"))) == 1
