"""The outcomes of a sweep's runs so far, in memory and in its folder."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Hashable, Iterator

import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.envs.faults import CAUSES
from jaxrl.storage.files import Arrays, DamagedFileError, read_arrays, write_arrays
from jaxrl.storage.folder import Folder
from jaxrl.storage.outcomes import BLANKS, Outcome


class Ledger:
    """Each run's furthest outcome, with the earlier ones that a search decided by."""

    def __init__(self, runs: int, folder: Folder | None = None) -> None:
        self.folder = folder
        self.outcomes: list[Outcome] = []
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
        self._furthest = np.full(runs, -1)  # a position in `outcomes`
        self._unsaved: dict[Hashable, list[Outcome]] = defaultdict(list)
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
        return bool(self.outcomes and self.outcomes[0].lineage)

    def add(self, outcome: Outcome) -> None:
        """Take an outcome in at the next `flush`, joined with others of its shape into one file."""
        arrays = outcome.curves | outcome.lineage | (outcome.states or {}) | {"/unfinished": outcome.unfinished}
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
        if self.folder is not None and joined:
            self.folder.remove_tables()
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
                    outcome = Outcome.read(path, verify_states)
                    if outcome.runs.max() >= len(self.iteration):
                        raise DamagedFileError(f"{path} belongs to another sweep.")
                    self._enter(outcome)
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
        for outcome in self.outcomes:
            is_there = iteration[outcome.runs] == outcome.iteration
            earlier._enter(outcome, is_there & outcome.is_judged)
        return earlier

    def furthest(self) -> Iterator[tuple[Outcome, np.ndarray]]:
        """The outcomes that some run has got no further than, each with a mark on the rows of those runs."""
        for position, outcome in enumerate(self.outcomes):
            if (is_furthest := self._furthest[outcome.runs] == position).any():
                yield outcome, is_furthest

    @property
    def metrics(self) -> list[str]:
        names = {name for outcome in self.outcomes for name in outcome.curves}
        return sorted(names, key=lambda name: (name != "episode_return", name))

    def curves(self, log_points: int) -> Arrays:
        """Each metric as [run, log point], NaN where it does not exist."""
        curves = {name: np.full((len(self.iteration), log_points), np.nan, np.float32) for name in self.metrics}
        for outcome, is_furthest in self.furthest():
            for name, rows in outcome.curves.items():
                curves[name][outcome.runs[is_furthest]] = rows if is_furthest.all() else rows[is_furthest]
        return curves

    def settings(self) -> dict[str, np.ndarray]:
        """For a population: each run's settings in its last generation, NaN before it has had one."""
        settings: Arrays = defaultdict(lambda: np.full(len(self.iteration), np.nan))
        for outcome, is_furthest in self.furthest():
            for name in outcome.lineage.keys() - {"generation", "parent"}:
                settings[name][outcome.runs[is_furthest]] = outcome.lineage[name][is_furthest]
        return dict(settings)

    def state(self, run: int) -> Arrays:
        if self._furthest[run] < 0:
            raise InputError(f"Run {run} has not been trained yet.")
        runs, states = self.outcomes[self._furthest[run]].read_states()
        if run not in runs:
            raise InputError(f"The policy of run {run} was not kept (see keep=); train its agent again on its seed.")
        return {name: rows[np.flatnonzero(runs == run)[0]].copy() for name, rows in states.items()}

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
        for name in ("score", "diverged", *BLANKS):
            getattr(self, name)[runs] = getattr(outcome, name)[is_further]
        self.outcomes.append(outcome)
