"""The outcomes of a sweep's runs so far, in memory and in its folder."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.storage.files import Arrays, DamagedFileError, read_arrays, write_arrays
from jaxrl.storage.folder import Folder
from jaxrl.storage.outcomes import Outcome


class Ledger:
    """Each run's furthest outcome, with the earlier ones that a search decided by."""

    def __init__(self, runs: int, folder: Folder | None = None) -> None:
        self.folder = folder
        self.outcomes: list[Outcome] = []
        self.iteration = np.zeros(runs, np.int64)
        self.score = np.full(runs, np.nan)
        self.diverged = np.zeros(runs, bool)
        self.stopped = np.zeros(runs, bool)  # by halving
        self._furthest = np.full(runs, -1)  # a position in `outcomes`
        self._unsaved: dict[Hashable, list[Outcome]] = defaultdict(list)
        self.unsaved_bytes = 0

    def add(self, outcome: Outcome) -> None:
        """Take an outcome in at the next `flush`, joined with others of its shape into one file."""
        arrays = outcome.curves | outcome.lineage | outcome.read_states()
        shapes = tuple((name, array.shape[1:], array.dtype) for name, array in arrays.items())
        self._unsaved[outcome.iteration, shapes].append(outcome)
        self.unsaved_bytes += sum(array.nbytes for array in arrays.values())

    def flush(self, host: int = 0) -> list[Outcome]:
        """Enter what was added, and then write it, so that a full disk loses nothing that is in memory."""
        joined = [Outcome.join(alike) for alike in self._unsaved.values()]
        self._unsaved.clear()
        self.unsaved_bytes = 0
        for outcome in joined:
            self._enter(outcome)
        if self.folder is not None:
            for outcome in joined:
                outcome.write(self.folder.new_results_path(host, outcome.runs[0]))
        return joined

    def read(self, verify_states: bool = False) -> None:
        """Take in the folder's files that are new. The runs of a damaged one count as not yet trained."""
        if self.folder is None:
            return
        known = {outcome.path for outcome in self.outcomes}
        for path in self.folder.results_paths():
            try:
                if path not in known:
                    self._enter(Outcome.read(path, verify_states))
            except DamagedFileError as error:
                warnings.warn(f"{error} Resuming the sweep trains its runs again.", stacklevel=2)
                if verify_states:
                    path.rename(path.with_suffix(".damaged"))
        with contextlib.suppress(DamagedFileError):  # absent without halving, which writes it again on resuming
            self.stopped[read_arrays(self.folder.stopped, "stopped runs")[1]["runs"]] = True

    def stop(self, runs: np.ndarray, write: bool) -> None:
        self.stopped[runs] = True
        if write and self.folder is not None:
            write_arrays(self.folder.stopped, "stopped runs", {}, {"runs": np.flatnonzero(self.stopped)})

    def at(self, iteration: np.ndarray) -> "Ledger":
        """The ledger as it stood with each run at its own entry of `iteration`; a run never seen there is blank."""
        earlier = Ledger(len(self.iteration))
        for outcome in self.outcomes:
            is_there = iteration[outcome.runs] == outcome.iteration
            earlier._enter(outcome, is_there & (~np.isnan(outcome.score) | outcome.diverged))
        return earlier

    def curves(self, log_points: int) -> Arrays:
        """Each metric as [run, log point], NaN where it does not exist."""
        curves: Arrays = defaultdict(lambda: np.full((len(self.iteration), log_points), np.nan, np.float32))
        for position, outcome in enumerate(self.outcomes):
            is_furthest = self._furthest[outcome.runs] == position
            for name, rows in outcome.curves.items():
                curves[name][outcome.runs[is_furthest]] = rows[is_furthest]
        return dict(sorted(curves.items(), key=lambda item: (item[0] != "episode_return", item[0])))

    def state(self, run: int) -> Arrays:
        if self._furthest[run] < 0:
            raise InputError(f"Run {run} has not been trained yet.")
        outcome = self.outcomes[self._furthest[run]]
        if run not in outcome.state_runs:
            raise InputError(f"The policy of run {run} was not kept; raise keep= to keep more.")
        row = np.flatnonzero(outcome.state_runs == run)[0]
        return {name: rows[row].copy() for name, rows in outcome.read_states().items()}

    def keep_states(self, is_kept: np.ndarray) -> None:
        """Drop the states of the runs that are not marked, and those that a later state has replaced."""
        for position, outcome in enumerate(self.outcomes):
            wanted = is_kept[outcome.state_runs] & (self._furthest[outcome.state_runs] == position)
            if not wanted.all():
                outcome.keep_states(wanted)

    def _enter(self, outcome: Outcome, is_wanted: np.ndarray | bool = True) -> None:
        # Of two outcomes at one iteration, one may come from an interruption, which leaves no score.
        known = self.iteration[outcome.runs]
        is_fuller = (outcome.iteration == known) & np.isnan(self.score[outcome.runs])
        is_further = is_wanted & ((outcome.iteration > known) | is_fuller)
        runs = outcome.runs[is_further]
        self.iteration[runs], self._furthest[runs] = outcome.iteration, len(self.outcomes)
        self.score[runs], self.diverged[runs] = outcome.score[is_further], outcome.diverged[is_further]
        self.outcomes.append(outcome)
