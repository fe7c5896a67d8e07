"""What a group of runs had come to at one iteration, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from jaxrl.storage.files import Arrays, read_arrays, write_arrays

ROWS = ("runs", "score", "diverged", "state_runs")
# What older files lack, and what a run has where it was not measured.
BLANKS = {
    "sampled_score": np.float32(np.nan),
    "sampled_noise": np.float32(np.nan),
    "value_error": np.float32(np.nan),
    "cut_episodes": np.int32(0),
    "sampled_cut_episodes": np.int32(0),
    "fault": np.int8(0),
}
OPTIONAL_ROWS = (*BLANKS, "unfinished")
GROUPS = ("curves", "lineage", "states")


def _absent() -> np.ndarray:
    return np.empty(0, np.float32)


@dataclass(eq=False)
class Record:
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
    sampled_score: np.ndarray = field(default_factory=_absent)
    sampled_noise: np.ndarray = field(default_factory=_absent)  # the standard error of sampled_score - score
    value_error: np.ndarray = field(default_factory=_absent)
    cut_episodes: np.ndarray = field(default_factory=_absent)  # of those behind `score`, at eval_max_steps
    sampled_cut_episodes: np.ndarray = field(default_factory=_absent)
    fault: np.ndarray = field(default_factory=_absent)  # 0, or a key of `envs.faults.CAUSES`
    unfinished: np.ndarray = field(default_factory=_absent)  # [run, log point]: see `engine.episodes`; may be empty

    def __post_init__(self) -> None:
        for name, blank in BLANKS.items():
            if not getattr(self, name).size:
                setattr(self, name, np.full(len(self.runs), blank))

    @property
    def invalid(self) -> np.ndarray:
        """For each run, whether its environment showed an observation that no agent can act on."""
        return np.asarray(self.fault != 0)

    @property
    def is_judged(self) -> np.ndarray:
        """For each run, whether it was scored here, diverged or is invalid. An interruption leaves no score."""
        return np.asarray(~np.isnan(self.score) | self.diverged | self.invalid)

    @classmethod
    def join(cls, records: Sequence["Record"]) -> "Record":
        """One record of several that share their iteration and shapes."""

        def joined(group: str) -> Arrays:
            parts = [getattr(record, group) for record in records]
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

        rows = {name: np.concatenate([getattr(one, name) for one in records]) for name in ROWS + OPTIONAL_ROWS}
        return cls(iteration=records[0].iteration, **rows, **{group: joined(group) for group in GROUPS})  # type: ignore[arg-type]

    @classmethod
    def read(cls, path: Path, verify_states: bool = False) -> "Record":
        header, arrays = read_arrays(path, "results", lambda name: verify_states or not name.startswith("states/"))
        curves, lineage = _group(arrays, "curves"), _group(arrays, "lineage")
        rows = {name: arrays[name] for name in ROWS} | {name: arrays[name] for name in OPTIONAL_ROWS if name in arrays}
        return cls(iteration=header["iteration"], curves=curves, lineage=lineage, states=None, path=path, **rows)

    def read_states(self) -> tuple[np.ndarray, Arrays]:
        """The runs that have a state, and their states. Both come from the file, which `keep` may have thinned."""
        if self.states is not None or self.path is None:
            return self.state_runs, self.states or {}
        _, arrays = read_arrays(self.path, "results", lambda name: name.startswith(("states/", "state_runs")))
        return arrays["state_runs"], _group(arrays, "states")

    def write(self, path: Path) -> None:
        """Store this record, and let its states leave memory."""
        groups = {"curves": self.curves, "lineage": self.lineage, "states": self.states or {}}
        arrays = {f"{group}/{name}": array for group, named in groups.items() for name, array in named.items()}
        rows = {name: getattr(self, name) for name in ROWS}
        rows |= {name: getattr(self, name) for name in OPTIONAL_ROWS if getattr(self, name).size}
        write_arrays(path, "results", {"iteration": self.iteration}, rows | arrays)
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
