import numpy as np

from jaxrl.storage.checkpoints import Checkpoints
from jaxrl.storage.files import write_arrays


def save(checkpoints, runs, iteration, is_pause=False):
    checkpoints.save(runs, iteration, {"x": np.array(runs) + 100 * iteration}, is_pause)


def iterations(folder):
    return sorted(int(path.name.split("-")[2]) for path in folder.iterdir())


def test_another_process_regroups_the_runs(tmp_path):
    for runs, iteration in (([0, 1], 1), ([2, 3], 1), ([2, 3], 2)):
        save(Checkpoints(tmp_path), runs, iteration)
    checkpoints = Checkpoints(tmp_path)
    checkpoints.scan()
    iteration, arrays = checkpoints.latest([3, 0], after=0, until=9)
    assert (iteration, arrays["x"].tolist()) == (1, [103, 100])
    assert checkpoints.latest([3], 0, 9)[0] == 2 and checkpoints.latest([3], 0, 1)[0] == 1
    assert checkpoints.latest([3], 2, 9) is None and checkpoints.latest([3, 4], 0, 9) is None
    assert [group.tolist() for group in checkpoints.by_progress(np.arange(1, 5), 9)] == [[4], [1], [2, 3]]


def test_rows_of_two_formats_are_never_joined(tmp_path):
    header = {"format": 1, "runs": [0, 1], "iteration": 1, "is_pause": True}
    write_arrays(tmp_path / "0-at-1-0123abcd.safetensors", "checkpoint", header, {"former": np.arange(2)})
    checkpoints = Checkpoints(tmp_path)
    checkpoints.scan()
    save(checkpoints, [1, 2], 1, is_pause=True)
    groups = [group.tolist() for group in checkpoints.by_progress(np.arange(3), 9)]
    assert groups == [[0], [1, 2]] and checkpoints.latest([0, 2], 0, 9) is None
    assert [list(checkpoints.latest(runs, 0, 9)[1]) for runs in (*groups, [0, 1])] == [["former"], ["x"], ["former"]]


def test_the_last_two_are_kept_and_a_pause_outlasts_timed_ones(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    for iteration in range(1, 7):
        save(checkpoints, [0, 1], iteration, is_pause=iteration == 2)
    assert iterations(tmp_path) == [2, 5, 6]


def test_a_file_goes_once_all_its_runs_are_over(tmp_path):
    checkpoints = Checkpoints(tmp_path)
    save(checkpoints, [0, 1], 1)
    checkpoints.release([0])
    assert iterations(tmp_path) == [1]
    checkpoints.release([1])
    assert iterations(tmp_path) == []
