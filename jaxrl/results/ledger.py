"""The records of a sweep's runs so far, in memory and in its folder."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.envs.faults import CAUSES
from jaxrl.storage.files import Arrays, DamagedFileError, read_arrays, write_arrays
from jaxrl.storage.folder import Folder
from jaxrl.storage.records import BLANKS, Record


class Ledger:
    """Each run's furthest record, with the earlier ones that a search decided by."""

    def __init__(self, runs: int, folder: Folder | None = None) -> None:
        self.folder = folder
        self.records: list[Record] = []
        self.iteration = np.zeros(runs, np.int64)
        self.score = np.full(runs, np.nan)
        self.diverged = np.zeros(runs, bool)
        self.sampled_score = np.full(runs, np.nan)
        self.sampled_noise = np.full(runs, np.nan)
        self.value_error = np.full(runs, np.nan)
        self.cut_episodes = np.zeros(runs, np.int64)
        self.sampled_cut_episodes = np.zeros(runs, np.int64)
        self.fault = np.zeros(runs, np.int8)
        self.last_rung = np.zeros(runs, np.int64)  # counted from 1, for a run that halving has stopped
        self._furthest = np.full(runs, -1)  # a position in `records`
        self._unsaved: dict[Hashable, list[Record]] = defaultdict(list)
        self.unsaved_bytes = 0

    @property
    def stopped(self) -> np.ndarray:
        return self.last_rung > 0

    @property
    def invalid(self) -> np.ndarray:
        """For each run, whether its environment showed an observation that no agent can act on."""
        return np.asarray(self.fault != 0)

    @property
    def invalid_causes(self) -> dict[str, int]:
        """How many runs are invalid for each cause, which is a clause that begins "the environment"."""
        return {cause: count for fault, cause in CAUSES.items() if (count := int((self.fault == fault).sum()))}

    @property
    def has_lineage(self) -> bool:
        return bool(self.records and self.records[0].lineage)

    def add(self, record: Record) -> None:
        """Take a record in at the next `flush`, joined with others of its shape into one file."""
        arrays = record.curves | record.lineage | (record.states or {}) | {"/unfinished": record.unfinished}
        shapes = tuple((name, array.shape[1:], array.dtype) for name, array in arrays.items())
        self._unsaved[record.iteration, shapes].append(record)
        self.unsaved_bytes += sum(array.nbytes for array in arrays.values())

    def flush(self, host: int = 0) -> list[Record]:
        """Enter what was added, and then write it, so that a full disk loses nothing that is in memory."""
        joined = [Record.join(alike) for alike in self._unsaved.values()]
        self._unsaved.clear()
        self.unsaved_bytes = 0
        for record in joined:
            self._enter(record)
        if self.folder is not None and joined:
            self.folder.remove_tables()
            for record in joined:
                record.write(self.folder.new_results_path(host, record.runs[0]))
        return joined

    def read(self, verify_states: bool = False) -> None:
        """Take in the folder's files that are new. The runs of a damaged one count as not yet trained."""
        if self.folder is None:
            return
        known = {record.path for record in self.records}
        for path in self.folder.results_paths():
            try:
                if path not in known:
                    record = Record.read(path, verify_states)
                    if record.runs.max() >= len(self.iteration):
                        raise DamagedFileError(f"{path} belongs to another sweep.")
                    self._enter(record)
            except DamagedFileError as error:
                warnings.warn(f"{error} Resuming the sweep trains its runs again.", stacklevel=2)
                if verify_states:
                    self.folder.set_aside(path)
        with contextlib.suppress(DamagedFileError):  # absent without halving, which writes it again on resuming
            stopped = read_arrays(self.folder.stopped, "stopped runs")[1]
            self.last_rung[stopped["runs"]] = stopped["rung"]

    def stop(self, runs: np.ndarray, rung: int, write: bool) -> None:
        is_news = not self.last_rung[runs].all()
        self.last_rung[runs] = rung
        if write and is_news and self.folder is not None:
            stopped = np.flatnonzero(self.stopped)
            self.folder.remove_tables()
            write_arrays(self.folder.stopped, "stopped runs", {}, {"runs": stopped, "rung": self.last_rung[stopped]})

    def at(self, iteration: np.ndarray) -> "Ledger":
        """The ledger as it stood with each run at its own entry of `iteration`; a run never seen there is blank."""
        earlier = Ledger(len(self.iteration))
        for record in self.records:
            is_there = iteration[record.runs] == record.iteration
            earlier._enter(record, is_there & record.is_judged)
        return earlier

    def furthest(self) -> Iterator[tuple[Record, np.ndarray]]:
        """The records that some run has got no further than, each with a mark on the rows of those runs."""
        for position, record in enumerate(self.records):
            if (is_furthest := self._furthest[record.runs] == position).any():
                yield record, is_furthest

    @property
    def metrics(self) -> list[str]:
        names = {name for record in self.records for name in record.curves}
        return sorted(names, key=lambda name: (name != "episode_return", name))

    def curves(self, log_points: int) -> Arrays:
        """Each metric as [run, log point], NaN where it does not exist."""
        curves = {name: np.full((len(self.iteration), log_points), np.nan, np.float32) for name in self.metrics}
        for record, is_furthest in self.furthest():
            for name, rows in record.curves.items():
                curves[name][record.runs[is_furthest]] = rows if is_furthest.all() else rows[is_furthest]
        return curves

    def settings(self) -> dict[str, np.ndarray]:
        """For a population: each run's settings in its last generation, NaN before it has had one."""
        settings: Arrays = defaultdict(lambda: np.full(len(self.iteration), np.nan))
        for record, is_furthest in self.furthest():
            for name in record.lineage.keys() - {"generation", "parent"}:
                settings[name][record.runs[is_furthest]] = record.lineage[name][is_furthest]
        return dict(settings)

    def state(self, run: int) -> Arrays:
        if self._furthest[run] < 0:
            raise InputError(f"Run {run} has not been trained yet.")
        runs, states = self.records[self._furthest[run]].read_states()
        if run not in runs:
            raise InputError(f"The policy of run {run} was not kept (see keep=); train its agent again on its seed.")
        return {name: rows[np.flatnonzero(runs == run)[0]].copy() for name, rows in states.items()}

    def keep_states(self, is_kept: np.ndarray) -> None:
        """Drop the states of the runs that are not marked, and those that a later state has replaced."""
        for position, record in enumerate(self.records):
            wanted = is_kept[record.state_runs] & (self._furthest[record.state_runs] == position)
            if not wanted.all():
                record.keep_states(wanted)

    def _enter(self, record: Record, is_wanted: np.ndarray | bool = True) -> None:
        # Of two records at one iteration, one may come from an interruption, which leaves no score.
        known = self.iteration[record.runs]
        is_fuller = (record.iteration == known) & np.isnan(self.score[record.runs])
        is_further = is_wanted & ((record.iteration > known) | is_fuller)
        runs = record.runs[is_further]
        self.iteration[runs], self._furthest[runs] = record.iteration, len(self.records)
        for name in ("score", "diverged", *BLANKS):
            getattr(self, name)[runs] = getattr(record, name)[is_further]
        self.records.append(record)
