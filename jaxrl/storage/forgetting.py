"""Taking runs out of a sweep's folder, so that they train again from the start."""

import contextlib
from pathlib import Path

import numpy as np

from jaxrl.storage import checkpoints, files
from jaxrl.storage.blocks import gathered
from jaxrl.storage.files import DamagedFileError, open_arrays, read_arrays, rewrite_arrays
from jaxrl.storage.folder import Folder


def forget_runs(folder: Folder, runs: np.ndarray) -> None:
    """Remove all that is stored of these runs, and leave the others as they were. The caller holds the folder's lock.

    Each file changes in one step, so after a crash the folder still opens, and the same call finishes the job.
    Record that the runs have new code only after this returns.
    """
    if len(runs) == 0:
        return
    folder.remove_tables()
    for path in files.named(folder.checkpoints, checkpoints.NAME):
        try:
            _forget_in_checkpoint(path, runs)
        except DamagedFileError:  # its header might still be read, and name the runs
            files.remove(path)
    with contextlib.suppress(DamagedFileError):  # absent without halving, and never read if it is damaged
        _forget_rows(folder.stopped, "stopped runs", runs)
    for path in folder.results_paths():
        try:
            _forget_rows(path, "results", runs)
        except DamagedFileError:  # `load` would still read its scores if only its states are damaged
            folder.set_aside(path)


def _forget_in_checkpoint(path: Path, runs: np.ndarray) -> None:
    header = read_arrays(path, "checkpoint", lambda _: False)[0]
    stays = ~np.isin(header["runs"], runs)
    if not stays.any():
        _delete(path, "checkpoint")
    elif not stays.all():
        kept = np.flatnonzero(stays)
        arrays = {name: gathered([rows], 0 * kept, kept) for name, rows in open_arrays(path, "checkpoint").items()}
        rewrite_arrays(path, header | {"runs": np.array(header["runs"])[stays].tolist()}, arrays)


def _forget_rows(path: Path, kind: str, runs: np.ndarray) -> None:
    """In a file whose arrays have a row for each of its `runs`, or under `states/` for each of its `state_runs`."""
    numbers = read_arrays(path, kind, lambda name: name in ("runs", "state_runs"))[1]
    stays = {name: ~np.isin(stored, runs) for name, stored in numbers.items()}
    if not stays["runs"].any():
        _delete(path, kind)
    elif not stays["runs"].all():
        header, arrays = read_arrays(path, kind)
        owners = {name: "state_runs" if name.startswith(("states/", "state_runs")) else "runs" for name in arrays}
        rewrite_arrays(path, header, {name: rows[stays[owners[name]]] for name, rows in arrays.items()})


def _delete(path: Path, kind: str) -> None:
    files.array_file(kind).require_replaceable(path)  # a link would stay, and with it the runs
    path.unlink()
