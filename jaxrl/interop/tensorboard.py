"""A sweep's curves as TensorBoard event files."""

import os
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import jax
import numpy as np

from jaxrl.core.errors import InputError, whole_number
from jaxrl.interop.extras import needing

if TYPE_CHECKING:
    import pandas as pd

OVERVIEW_GROWTH = 1.01  # a point for each 1% more steps: a few thousand at most, whatever the size of the sweep
STATISTICS: dict[str, Any] = {"min": np.min, "median": np.median, "max": np.max}

Point = tuple[int, Mapping[str, float]]


class TensorBoard:
    """A `callback=` for `train` and `sweep` that writes event files under `folder`.

    The first `runs` runs, or those in a list, each get their own curves. All of them count in `all-runs`, which
    plots the least, median and greatest of the runs' latest values against the steps of the whole sweep. It keeps
    no file open; `close`, or leaving a `with` block, adds the last point of `all-runs`.
    """

    def __init__(self, folder: str | os.PathLike[str], runs: int | Iterable[int] = 16) -> None:
        with needing("tensorboard", "TensorBoard"):
            import tensorboard.summary.writer.record_writer  # noqa: F401 - fail now, not part-way through training

        self.folder = Path(folder).expanduser().absolute()
        self._shown: range | frozenset[int] = (
            frozenset(whole_number("A run", run, 0) for run in runs)
            if isinstance(runs, Iterable)
            else range(whole_number("runs", runs, 0))
        )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {self.folder}: {error.strerror}.") from None
        self._file_name = f"events.out.tfevents.{time.time():.6f}.{uuid.uuid4().hex[:8]}"
        self._latest: dict[str, dict[int, float]] = {}  # by metric, then by run
        self._steps: dict[int, int] = {}
        self._total_steps = self._steps_at_overview = 0

    def __call__(self, rows: "pd.DataFrame") -> None:
        """Take in new rows of `result.curves`, in which each run's steps rise."""
        runs, steps = rows["run"].to_numpy(), rows["step"].to_numpy()
        metrics = {str(name): rows[name].to_numpy(float) for name in rows.columns if name not in ("run", "step")}
        for name, values in metrics.items():
            exists = np.isfinite(values)
            self._latest.setdefault(name, {}).update(zip(runs[exists].tolist(), values[exists].tolist()))
        for run, step in dict(zip(runs.tolist(), steps.tolist())).items():
            self._total_steps += max(step - self._steps.get(run, 0), 0)
            self._steps[run] = step
            if run in self._shown:
                own = np.flatnonzero(runs == run)
                self._write(f"run-{run}", [(steps[row], {name: x[row] for name, x in metrics.items()}) for row in own])
        if self._total_steps >= OVERVIEW_GROWTH * self._steps_at_overview:
            self._write_overview()

    def close(self) -> None:
        """Bring `all-runs` up to date."""
        self._write_overview()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _write_overview(self) -> None:
        if self._total_steps == self._steps_at_overview:
            return
        self._steps_at_overview = self._total_steps
        figures: dict[str, float] = {"all-runs/runs_begun": len(self._steps)}
        for name, by_run in self._latest.items():
            if by_run:
                values = np.fromiter(by_run.values(), float)
                figures |= {f"all-runs/{name}/{label}": reduce(values) for label, reduce in STATISTICS.items()}
        # Each host sees only its own runs.
        host = f"-host-{jax.process_index()}" if jax.process_count() > 1 else ""
        self._write(f"all-runs{host}", [(self._total_steps, figures)])

    def _write(self, name: str, points: list[Point]) -> None:
        # TensorBoard's own writer holds a thread and a file for each run.
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        (self.folder / name).mkdir(exist_ok=True)
        with open(self.folder / name / self._file_name, "ab") as file:
            records = RecordWriter(file)
            if file.tell() == 0:
                records.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
            for step, values in points:
                event = Event(wall_time=time.time(), step=int(step))
                for tag, value in values.items():
                    if np.isfinite(value):
                        event.summary.value.add(tag=tag, simple_value=value)
                records.write(event.SerializeToString())
