"""What a group of runs had come to at one iteration, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jaxrl.storage.files import Arrays, read_arrays, write_arrays

ROWS = ("runs", "score", "diverged", "state_runs")
GROUPS = ("curves", "lineage", "states")


@dataclass(eq=False)
class Outcome:
    """Every array has a row for each of `runs`, but those of `states`, which have one for each of `state_runs`."""

    runs: np.ndarray
    iteration: int
    score: np.ndarray
    diverged: np.ndarray
    curves: Arrays
    state_runs: np.ndarray
    states: Arrays | None  # None while they are only in the file at `path`
    lineage: Arrays = field(default_factory=dict)
    path: Path | None = None
    areas: np.ndarray | None = None  # under each run's curve, once a ranking has needed them

    @property
    def is_judged(self) -> np.ndarray:
        """For each run, whether it was scored here or found to have diverged. An interruption leaves no score."""
        return np.asarray(~np.isnan(self.score) | self.diverged)

    @classmethod
    def join(cls, outcomes: Sequence["Outcome"]) -> "Outcome":
        """One outcome of several that share their iteration and shapes."""

        def joined(group: str) -> Arrays:
            parts = [getattr(outcome, group) for outcome in outcomes]
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        rows = {name: np.concatenate([getattr(one, name) for one in outcomes]) for name in ROWS}
        return cls(iteration=outcomes[0].iteration, **rows, **{group: joined(group) for group in GROUPS})  # type: ignore[arg-type]

    @classmethod
    def read(cls, path: Path, verify_states: bool = False) -> "Outcome":
        header, arrays = read_arrays(path, "results", lambda name: verify_states or not name.startswith("states/"))
        curves, lineage = _group(arrays, "curves"), _group(arrays, "lineage")
        rows = {name: arrays[name] for name in ROWS}
        return cls(iteration=header["iteration"], curves=curves, lineage=lineage, states=None, path=path, **rows)

    def read_states(self) -> tuple[np.ndarray, Arrays]:
        """The runs that have a state, and their states. Both come from the file, which `keep` may have thinned."""
        if self.states is not None or self.path is None:
            return self.state_runs, self.states or {}
        _, arrays = read_arrays(self.path, "results", lambda name: name.startswith(("states/", "state_runs")))
        return arrays["state_runs"], _group(arrays, "states")

    def write(self, path: Path) -> None:
        """Store this outcome, and let its states leave memory."""
        groups = {"curves": self.curves, "lineage": self.lineage, "states": self.states or {}}
        arrays = {f"{group}/{name}": array for group, named in groups.items() for name, array in named.items()}
        write_arrays(
            path, "results", {"iteration": self.iteration}, {name: getattr(self, name) for name in ROWS} | arrays
        )
        self.path, self.states = path, None

    def keep_states(self, is_kept: np.ndarray) -> None:
        """Drop the states of the `state_runs` that are not marked, from the file too."""
        runs, states = self.read_states() if is_kept.any() else (self.state_runs, {})
        rows = np.isin(runs, self.state_runs[is_kept])
        self.state_runs, self.states = runs[rows], {name: array[rows] for name, array in states.items()}
        if self.path is not None:
            self.write(self.path)


def _group(arrays: Arrays, group: str) -> Arrays:
    return {name.removeprefix(f"{group}/"): array for name, array in arrays.items() if name.startswith(f"{group}/")}
