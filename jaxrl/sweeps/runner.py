"""Keeping every lane busy with tiles, and recording what comes back."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from jaxrl.engine.hosts import Meetings
from jaxrl.engine.placement import Lane, Machine
from jaxrl.engine.plan import Plan
from jaxrl.engine.programs import Programs
from jaxrl.engine.tiles import Chunk, Snapshot, Tile, Trainer, padded
from jaxrl.results import ranking
from jaxrl.results.curves import curve_table
from jaxrl.results.ledger import Ledger
from jaxrl.storage.checkpoints import Checkpoints
from jaxrl.storage.outcomes import Outcome
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.progress import Progress

MAX_UNSAVED_BYTES = 64 * 2**20
TILES_AHEAD = 4  # for each lane, so that the next shape compiles while the last one still trains
TICK_SECONDS = 0.2


class Stopped(Exception):
    """A signal asked the sweep to stop, and everything in flight has been saved."""


class Runner:
    """Trains runs up to given iterations. A search strategy calls it once for each of its stages."""

    def __init__(
        self,
        plan: Plan,
        cohorts: list[Cohort],
        ledger: Ledger,
        checkpoints: Checkpoints,
        machine: Machine,
        progress: Progress,
        meetings: Meetings,
        *,
        learned: Any,
        save_seconds: float,
        callback: Callable[[Any], None] | None,
        stop: threading.Event,
    ) -> None:
        self.plan, self.cohorts, self.ledger, self.checkpoints = plan, cohorts, ledger, checkpoints
        self.machine, self.progress, self.callback, self.save_seconds = machine, progress, callback, save_seconds
        self.meetings, self.hosts = meetings, meetings.hosts
        self.lanes = machine.lanes_for(max(cohort.width * cohort.workload.peak_bytes for cohort in cohorts))
        self._events: queue.SimpleQueue[Chunk | Future[Any]] = queue.SimpleQueue()
        self._saved_at, self._turns = time.monotonic(), itertools.cycle(self.lanes)
        self._from = np.zeros(len(plan.seed), np.int64)  # the iteration up to which a run's steps are counted
        timed = None if ledger.folder is None else save_seconds
        self.trainer = Trainer(
            learned, plan.options.eval_max_steps, checkpoints, timed, self._report, bool(callback), stop
        )

    def train_until(self, until: np.ndarray) -> Ledger:
        """Bring each run to its entry of `until`, where 0 leaves it out, and return the outcomes there.

        Hosts divide the tiles by position, whatever is done already, so they need no word with each other.
        """
        is_pending = self.ledger.at(until).iteration < until

        def tiles() -> Iterator[Tile]:
            position = 0
            for cohort in self.cohorts:
                members, mine = cohort.runs[until[cohort.runs] > 0], []
                for first in range(0, len(members), cohort.width):
                    runs = members[first : first + cohort.width]
                    is_mine = is_pending[runs] & self.hosts.owns(position)
                    position += 1
                    self.count_steps(runs[~is_mine], until[runs[0]], trained=False)
                    mine += self.checkpoints.by_progress(runs[is_mine], until[runs[0]]) if is_mine.any() else []
                yield from self.tiles(cohort, mine, int(until[members[0]])) if mine else ()

        self.train(tiles(), lambda _, outcome, __: self.ledger.add(outcome))
        self.meet()
        return self.ledger.at(until)

    def tiles(self, cohort: Cohort, groups: list[np.ndarray], until: int) -> Iterator[Tile]:
        """A tile for each group of runs. The first sets their programs compiling, on no more lanes than they need."""
        options = self.plan.options
        points = cohort.evaluation_points(options.evaluations)
        # Lanes are handed out in turn, so that many shapes of few runs each still fill every device.
        while len(cohort.lanes) < min(len(groups), len(set(self.lanes))):
            if (lane := next(self._turns)) not in cohort.lanes:
                cohort.lanes.append(lane)
        programs: dict[Lane, Programs] = {}  # only the tiles hold them, so that they can be freed once those are done
        for runs in groups:
            inputs = cohort.inputs(runs[padded(len(runs), cohort.width)])
            given = cohort.version, inputs, self.trainer.learned, options.log_points, options.eval_episodes
            programs = programs or {lane: Programs.build(lane, *given) for lane in cohort.lanes}
            yield Tile(runs, inputs, programs, cohort.pace, cohort.edges, points, until)

    def train(self, tiles: Iterable[Tile], take: Callable[[Tile, Outcome, Snapshot | None], None]) -> None:
        """Train the tiles, and hand what each comes to to `take`, in this thread."""
        free, changed, stop = list(self.lanes), threading.Condition(), self.trainer.stop

        def work(tile: Tile) -> tuple[Tile, Outcome, Snapshot | None] | None:
            with changed:
                lane = changed.wait_for(lambda: next((lane for lane in free if lane in tile.programs), None))
                free.remove(lane)
            try:
                trained = self._train(tile, lane)
                return trained and (tile, *trained)
            finally:
                with changed:
                    free.append(lane)
                    changed.notify_all()

        in_flight = 0

        def wait_until(at_most: int) -> None:
            nonlocal in_flight
            while in_flight > at_most:
                with contextlib.suppress(queue.Empty):
                    event = self._events.get(timeout=TICK_SECONDS)
                    if isinstance(event, Chunk):
                        self._call_back(event)
                    else:
                        in_flight -= 1
                        if done := event.result():
                            take(*done)
                self.progress.refresh()
                self.meetings.check_peers()
                self.flush_if_due()

        with ThreadPoolExecutor(len(self.lanes), "jaxrl-lane") as pool:
            try:
                for tile in tiles:
                    if stop.is_set():
                        break
                    pool.submit(work, tile).add_done_callback(self._events.put)
                    in_flight += 1
                    wait_until(TILES_AHEAD * len(self.lanes))
                wait_until(0)
            except BaseException:
                stop.set()
                self.callback = None
                while in_flight:  # keep what the other lanes have done; the first error is the one to report
                    with contextlib.suppress(Exception):
                        wait_until(0)
                raise
        self.check_stop()

    def check_stop(self) -> None:
        if self.trainer.stop.is_set():
            raise Stopped

    def _train(self, tile: Tile, lane: Lane) -> tuple[Outcome, Snapshot | None] | None:
        programs, stop = tile.programs[lane], self.trainer.stop
        while programs.awaited and not stop.is_set():
            wait(programs.awaited, TICK_SECONDS)
        if stop.is_set():
            return None
        what = "One run" if len(tile.inputs.seed) == 1 else "A tile of this tile_width"
        self.machine.require_room(programs.peak_bytes, what)
        self.progress.update(tiles=1)
        try:
            return self.trainer.train(tile, lane)
        finally:
            self.progress.update(tiles=-1)

    def flush_if_due(self) -> None:
        is_time = self.ledger.folder is not None and time.monotonic() - self._saved_at >= self.save_seconds
        if is_time or self.ledger.unsaved_bytes > MAX_UNSAVED_BYTES:
            self.flush()

    def flush(self) -> None:
        """Save the outcomes that have come in, and let go of the checkpoints and policies that they outdate."""
        self._saved_at = time.monotonic()
        outcomes = self.ledger.flush(self.hosts.number)
        for outcome in outcomes:
            is_over = outcome.iteration == self.plan.iterations[self.plan.configuration[outcome.runs]]
            self.checkpoints.release(outcome.runs[is_over].tolist())
        if outcomes and self.plan.options.keep is not None and self.hosts.total == 1:
            self.drop_states()

    def drop_states(self) -> None:
        """Keep the policies of the leading configurations, and of those that may yet lead."""
        keep, everything = self.plan.options.keep, np.ones(len(self.plan.seed), bool)
        self.ledger.keep_states(everything if keep is None else ranking.may_lead(self.plan, self.ledger, keep))

    def meet(self) -> None:
        """Save, wait for the other hosts, and take in what they saved."""
        self.flush()
        if self.hosts.total > 1:
            self.meetings.meet(self.check_stop)
            self.ledger.read()
            self.checkpoints.scan()

    def count_steps(self, runs: np.ndarray, iteration: int, trained: bool) -> None:
        if len(runs):
            each = int(self.plan.steps_per_iteration[self.plan.configuration[runs[0]]])
            steps = each * int(np.maximum(iteration - self._from[runs], 0).sum())
            self._from[runs] = iteration
            self.progress.update(**{"trained" if trained else "skipped": steps})

    def _report(self, chunk: Chunk) -> None:
        self.count_steps(chunk.tile.runs, chunk.last, trained=not chunk.is_resumed)
        if chunk.curves is not None:
            self._events.put(chunk)

    def _call_back(self, chunk: Chunk) -> None:
        edges, runs = chunk.tile.edges, chunk.tile.runs
        is_new = (chunk.first < edges) & (edges <= chunk.last) & (np.diff(edges, prepend=0) > 0)
        if self.callback is not None and chunk.curves is not None and is_new.any():
            self.callback(curve_table(self.plan, runs, chunk.curves, np.tile(is_new, (len(runs), 1))))
