"""Training one tile of runs in chunks, with the host stepping in only between them."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.engine import episodes, loop
from jaxrl.engine.evaluation import Assessment
from jaxrl.engine.placement import Lane
from jaxrl.engine.programs import Inputs, Programs
from jaxrl.engine.value_errors import value_errors
from jaxrl.envs.batch import EnvBatch
from jaxrl.storage.checkpoints import Checkpoints
from jaxrl.storage.files import Arrays
from jaxrl.storage.records import Record
from jaxrl.storage.states import by_name, from_arrays, to_arrays

CHUNK_SECONDS = 0.5  # long enough to hide the host, short enough to answer Ctrl-C
MAX_SAVING_SHARE = 0.02


class Snapshot(NamedTuple):
    """Runs between two chunks. Every leaf has a row for each run."""

    run: loop.Run
    evaluations: Any  # [run, log point]: greedy scores during training, NaN where there are none

    @classmethod
    def restore(cls, arrays: Arrays, run_shapes: loop.Run) -> "Snapshot":
        """From a checkpoint's arrays. What only the curves need, and an earlier version did not keep, begins empty."""

        def for_curves(part: Any) -> Any:
            return EnvBatch(None, None, None, part.first_episode) if isinstance(part, EnvBatch) else None  # type: ignore[arg-type]

        state = jax.tree.map(for_curves, run_shapes.state, is_leaf=lambda part: isinstance(part, EnvBatch))
        runs, optional = len(arrays["evaluations"]), cls(run_shapes._replace(state=state), None)
        blanks = to_arrays(jax.tree.map(lambda leaf: np.zeros((runs, *leaf.shape[1:]), leaf.dtype), optional))
        snapshot: Snapshot = from_arrays(blanks | arrays, cls(run_shapes, 0))
        return snapshot


@dataclass
class Pace:
    """The iterations in a chunk. Tiles of one shape share it, so only the first has to find it."""

    iterations: int = 1

    def adjust(self, iterations: int, seconds: float) -> None:
        fitting = int(iterations * CHUNK_SECONDS / max(seconds, 1e-6))
        if fitting < iterations or iterations >= self.iterations:
            self.iterations = max(1, min(fitting, 16 * iterations))


@dataclass
class Tile:
    """Runs that train side by side up to the iteration `until`."""

    runs: np.ndarray
    inputs: Inputs  # padded to the tile's width with repeats of the last run
    programs: dict[Lane, Programs]
    pace: Pace
    edges: np.ndarray
    evaluation_points: np.ndarray  # the log points at which to score the greedy policy
    until: int
    begin: tuple[int, Snapshot] | None = None  # where to start, if not from a checkpoint or from scratch
    hand_back: bool = False  # whether to return the last snapshot, on its device, instead of storing it


class Chunk(NamedTuple):
    """Word that a tile has moved on. `curves` is there only if asked for, and holds every log point."""

    tile: Tile
    first: int
    last: int
    is_resumed: bool = False
    curves: Arrays | None = None


@dataclass
class Trainer:
    """What the tiles of one sweep share."""

    learned: Any
    eval_max_steps: int
    checkpoints: Checkpoints
    save_seconds: float | None  # None without a folder: then only pauses are stored
    report: Callable[[Chunk], None]
    report_curves: bool
    stop: threading.Event

    def train(self, tile: Tile, lane: Lane) -> tuple[Record, Snapshot | None] | None:
        """What the tile comes to, or None if it was stopped before it had moved."""
        programs, inputs = tile.programs[lane], jax.device_put(tile.inputs, lane)
        iteration, (run, evaluations) = self._begin(tile, programs, inputs, lane)
        self.report(Chunk(tile, 0 if tile.begin is None else tile.begin[0], iteration, is_resumed=True))
        began_at = saved_at = iteration
        next_save = time.monotonic() + (self.save_seconds or 0)

        def assess() -> Assessment:
            found: Assessment = programs.assess(inputs, run, np.int32(iteration), np.int32(self.eval_max_steps))
            return found

        while iteration < tile.until and not self.stop.is_set():
            due = [point for point in tile.evaluation_points if tile.edges[point] > iteration][:1]
            first, began = iteration, time.monotonic()
            goal, stop = first + tile.pace.iterations, min([tile.until, *tile.edges[due].tolist()])
            run, iteration = programs.enqueue(inputs, run, tile.edges, first, goal, stop, lane)
            jax.block_until_ready(run)
            tile.pace.adjust(iteration - first, time.monotonic() - began)
            if due and iteration == tile.edges[due[0]]:
                evaluations[:, due[0]] = assess().numbers["score"]
            curves = _curves(tile, _curves_so_far(run.log, run.underway), evaluations) if self.report_curves else None
            self.report(Chunk(tile, first, iteration, curves=curves))
            if self.save_seconds is not None and (began := time.monotonic()) >= next_save and iteration < tile.until:
                self._save(tile, iteration, Snapshot(run, evaluations))
                saved_at, next_save = iteration, next_save_time(began, self.save_seconds)

        snapshot, has_arrived = Snapshot(run, evaluations), iteration == tile.until
        if iteration == began_at and not has_arrived:
            return None
        goes_on_later = iteration < tile.edges[-1] and not tile.hand_back
        if iteration > saved_at and (goes_on_later if has_arrived else self.save_seconds is not None):
            self._save(tile, iteration, snapshot)
        return _record(tile, iteration, assess(), evaluations), snapshot if tile.hand_back else None

    def _begin(self, tile: Tile, programs: Programs, inputs: Inputs, lane: Lane) -> tuple[int, Snapshot]:
        width = len(tile.inputs.seed)
        iteration, snapshot = tile.begin or (0, None)
        rows = tile.runs[padded(len(tile.runs), width)].tolist()
        if stored := self.checkpoints.latest(rows, iteration, tile.until, lane):
            run, evaluations = Snapshot.restore(stored[1], programs.run_shapes)
            return stored[0], Snapshot(jax.device_put(run, lane), np.array(evaluations))
        if snapshot is None:
            run = programs.start(inputs, jax.device_put(self.learned, lane))
            return 0, Snapshot(jax.device_put(run, lane), np.full((width, len(tile.edges)), np.nan, np.float32))
        return iteration, Snapshot(jax.device_put(snapshot.run, lane, may_alias=False), np.array(snapshot.evaluations))

    def _save(self, tile: Tile, iteration: int, snapshot: Snapshot) -> None:
        self.checkpoints.save(tile.runs.tolist(), iteration, by_name(snapshot), is_pause=iteration == tile.until)


def next_save_time(began: float, save_seconds: float) -> float:
    """When to follow a save that began then and has just ended: later than asked, if saving is slow."""
    return began + max(save_seconds, (time.monotonic() - began) / MAX_SAVING_SHARE)


def padded(count: int, width: int) -> np.ndarray:
    """Row numbers that fill a tile of `width` from `count` runs."""
    return np.minimum(np.arange(width), count - 1)


_curves_so_far = jax.jit(jax.vmap(episodes.curves))  # as `assess` computes them, to the bit


def _record(tile: Tile, iteration: int, assessment: Assessment, evaluations: np.ndarray) -> Record:
    """What the runs have come to. Those that an interruption stopped short get no scores."""
    count, numbers = len(tile.runs), jax.device_get(assessment.numbers)
    if iteration == tile.until:
        errors = value_errors(tile.inputs.agent, tile.inputs.env, assessment.learned)
        numbers["value_error"] = np.where(np.isnan(numbers["score"]), np.nan, errors)
    else:
        numbers = {name: numbers[name] for name in ("diverged", "fault")} | {"score": numbers["score"] * np.nan}
    return Record(
        runs=tile.runs,
        iteration=iteration,
        curves=_curves(tile, assessment.curves, evaluations),
        unfinished=np.asarray(assessment.unfinished)[:count],
        state_runs=tile.runs,
        states={name: rows[:count] for name, rows in to_arrays(assessment.learned).items()},
        **{name: rows[:count] for name, rows in numbers.items()},
    )


def _curves(tile: Tile, curves: dict[str, Any], evaluations: np.ndarray) -> Arrays:
    named = curves | ({"eval_return": evaluations} if len(tile.evaluation_points) else {})
    return {name: np.array(rows)[: len(tile.runs)] for name, rows in named.items()}
