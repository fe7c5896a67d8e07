"""Runs in mid-training, on disk.

Training is deterministic, so a checkpoint is only ever a shortcut: without one, a run repeats the same work.
"""

import contextlib
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jax.sharding import Sharding

from jaxrl.storage import files
from jaxrl.storage.blocks import Blocked, gathered
from jaxrl.storage.files import DamagedFileError, open_arrays, read_arrays, write_arrays

NAME = rf"\d+-at-\d+-{files.TAG}\.safetensors"  # whatever else the folder holds is the user's
KEPT = 2  # so that a damaged checkpoint costs only the work since the one before it


@dataclass(frozen=True, eq=False)
class Entry:
    path: Path
    iteration: int
    runs: tuple[int, ...]
    is_pause: bool  # at the end of a stage, where a search may go back to; a timed checkpoint never replaces one
    format: int = files.FORMAT_VERSION

    @property
    def stage(self) -> tuple[int, int]:
        """Rows can be joined only within a stage, since formats name and pack the parts of a state differently."""
        return self.iteration, self.format


class Checkpoints:
    """A folder of checkpoints. Each holds some runs at one iteration, and they can be regrouped freely."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._by_run: dict[int, set[Entry]] = defaultdict(set)
        self._verified: set[Path] = set()
        self._lock = threading.RLock()

    def scan(self) -> None:
        """Learn of the files that an earlier process, or another host, wrote."""
        known = {entry.path for entries in self._by_run.values() for entry in entries}
        for path in set(files.named(self.folder, NAME)) - known:
            try:
                header, _ = read_arrays(path, "checkpoint", lambda _: False)
            except DamagedFileError as error:
                _discard(path, error)
            else:
                self._add(Entry(path, header["iteration"], tuple(header["runs"]), header["is_pause"], header["format"]))

    def save(self, runs: Sequence[int], iteration: int, arrays: Mapping[str, Any], is_pause: bool) -> None:
        """Store the first rows of some arrays, one for each of `runs`, and drop the files that this outdates."""
        path = self.folder / f"{runs[0]}-at-{iteration}-{files.new_tag()}.safetensors"
        rows = {name: Blocked.of(array).first_rows(len(runs)) for name, array in arrays.items()}
        write_arrays(path, "checkpoint", {"runs": list(runs), "iteration": iteration, "is_pause": is_pause}, rows)
        with self._lock:
            self._add(Entry(path, iteration, tuple(runs), is_pause))
            self._remove_outdated(self._entries(runs))

    def latest(
        self, runs: Sequence[int], after: int, until: int, sharding: Sharding | None = None
    ) -> tuple[int, dict[str, Any]] | None:
        """The last iteration in (after, until] at which all of `runs` are stored whole, and their rows there.

        A run may be named twice. Large arrays go straight to the device of `sharding`.
        """
        with self._lock:
            entries = [entry for entry in self._entries(runs) if after < entry.iteration <= until]
        for stage in sorted({entry.stage for entry in entries}, reverse=True):
            if arrays := self._gather(runs, [entry for entry in entries if entry.stage == stage]):
                return stage[0], {name: rows.load(sharding) for name, rows in arrays.items()}
        return None

    def by_progress(self, runs: np.ndarray, until: int) -> list[np.ndarray]:
        """`runs` in groups that are stored up to the same stage, so that none has to go back for another."""
        with self._lock:
            if not self._by_run:
                return [runs]
            stored = (self._by_run.get(run, ()) for run in runs.tolist())
            reached = [max((e.stage for e in entries if e.iteration <= until), default=(0, 0)) for entries in stored]
        return [runs[np.equal(reached, stage).all(axis=1)] for stage in sorted(set(reached))]

    def release(self, runs: Iterable[int]) -> None:
        """These runs are over, and their results are safe."""
        with self._lock:
            runs = [run for run in runs if run in self._by_run]
            entries = self._entries(runs)
            for run in runs:
                del self._by_run[run]
            self._remove_outdated(entries)

    def clear(self) -> None:
        """Delete every checkpoint, and the folder too if it then holds nothing."""
        with self._lock:
            self._by_run.clear()
        for path in files.named(self.folder, NAME):
            files.remove(path)
        with contextlib.suppress(OSError):
            self.folder.rmdir()

    def _gather(self, runs: Sequence[int], entries: list[Entry]) -> dict[str, Blocked] | None:
        if not set(runs) <= {run for entry in entries for run in entry.runs}:
            return None
        sources: list[dict[str, Blocked]] = []
        places: dict[int, tuple[int, int]] = {}
        for entry in entries:
            try:
                arrays = open_arrays(entry.path, "checkpoint", verify=entry.path not in self._verified)
            except DamagedFileError as error:
                _discard(entry.path, error)
                self._remove(entry)
                continue
            self._verified.add(entry.path)  # narrower tiles each come back to one file
            places |= {run: (len(sources), row) for row, run in enumerate(entry.runs)}
            sources.append(arrays)
        if not set(runs) <= places.keys():
            return None
        source, row = np.array([places[run] for run in runs]).T
        return {name: gathered([arrays[name] for arrays in sources], source, row) for name in sources[0]}

    def _entries(self, runs: Iterable[int]) -> set[Entry]:
        return {entry for run in runs for entry in self._by_run.get(run, ())}

    def _add(self, entry: Entry) -> None:
        for run in entry.runs:
            self._by_run[run].add(entry)

    def _remove_outdated(self, entries: Iterable[Entry]) -> None:
        def is_outdated(entry: Entry, run: int) -> bool:
            others = self._by_run.get(run, set())
            later = {e.iteration for e in others if e.iteration > entry.iteration and e.is_pause >= entry.is_pause}
            return entry not in others or len(later) >= KEPT

        for entry in entries:
            if all(is_outdated(entry, run) for run in entry.runs):
                self._remove(entry)

    def _remove(self, entry: Entry) -> None:
        with self._lock:
            for run in entry.runs:
                self._by_run.get(run, set()).discard(entry)
        files.remove(entry.path)


def _discard(path: Path, error: DamagedFileError) -> None:
    if path.exists():  # otherwise another host has just replaced it
        warnings.warn(f"{error} Its runs go on from an earlier point.", stacklevel=2)
        files.remove(path)
