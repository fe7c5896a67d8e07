"""Keeping every lane busy with tiles, and recording what comes back."""

import contextlib
import itertools
import queue
import re
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.engine.hosts import Meetings
from jaxrl.engine.placement import Lane, Machine
from jaxrl.engine.plan import Plan
from jaxrl.engine.programs import Programs
from jaxrl.engine.tiles import Chunk, Snapshot, Tile, Trainer, padded
from jaxrl.results import ranking
from jaxrl.results.curves import curve_table
from jaxrl.results.ledger import Ledger
from jaxrl.storage.checkpoints import Checkpoints
from jaxrl.storage.records import Record
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.progress import Progress

MAX_UNSAVED_BYTES = 64 * 2**20
TILES_AHEAD = 4  # for each lane, so that the next shape compiles while the last one still trains
TICK_SECONDS = 0.2
OUT_OF_MEMORY = re.compile("RESOURCE_EXHAUSTED|OUT_OF_MEMORY|Out of memory")


class Stopped(Exception):
    """A signal asked the sweep to stop, and everything in flight has been saved."""


class TooWide(NamedTuple):
    """Word that a tile did not fit."""

    run: int  # one of those in it
    width: int
    needed: int | None  # bytes by the compiler's count; None where an allocation failed


class Narrowed(Exception):
    """Some tiles were left out, and their cohorts now have narrower ones."""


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
        self._cohort_of = np.zeros(len(plan.seed), int)
        for number, cohort in enumerate(cohorts):
            self._cohort_of[cohort.runs] = number
        self._worked: dict[int, int] = {}  # for each cohort, the width of its last tile that has trained
        timed = None if ledger.folder is None else save_seconds
        self.trainer = Trainer(
            learned, plan.options.eval_max_steps, checkpoints, timed, self._report, bool(callback), stop
        )

    def train_until(self, until: np.ndarray) -> Ledger:
        """Bring each run to its entry of `until`, where 0 leaves it out, and return the records there.

        Hosts divide the runs by position, whatever is done already, so they need no word with each other.
        """

        def tiles(is_pending: np.ndarray) -> Iterator[Tile]:
            for position, cohort in enumerate(self.cohorts):
                if len(members := cohort.runs[until[cohort.runs] > 0]):
                    end, share = int(until[members[0]]), self.hosts.share(members, position)
                    pending = share[is_pending[share]]
                    self.count_steps(np.setdiff1d(members, pending, assume_unique=True), end, trained=False)
                    alike = self.checkpoints.by_progress(pending, end) if len(pending) else []
                    groups = [
                        runs[at : at + cohort.width] for runs in alike for at in range(0, len(runs), cohort.width)
                    ]
                    yield from self.tiles(cohort, groups, end)

        def train_pending() -> None:
            self.train(tiles(self.ledger.at(until).iteration < until), lambda _, record, __: self.ledger.add(record))

        self.until_it_fits(train_pending)
        self.meet()
        return self.ledger.at(until)

    def until_it_fits(self, work: Callable[[], None]) -> None:
        """Call `work` again whenever tiles had to narrow. It must pick up from the ledger and the checkpoints."""
        while True:
            try:
                return work()
            except Narrowed:
                self.flush()

    def tiles(self, cohort: Cohort, groups: list[np.ndarray], until: int) -> Iterator[Tile]:
        """A tile for each group of runs. The first sets their programs compiling, on no more lanes than they need."""
        options, width = self.plan.options, cohort.width
        points = cohort.evaluation_points(options.evaluations)
        # Lanes are handed out in turn, so that many shapes of few runs each still fill every device.
        while len(cohort.lanes) < min(len(groups), len(set(self.lanes))):
            if (lane := next(self._turns)) not in cohort.lanes:
                cohort.lanes.append(lane)
        programs: dict[Lane, Programs] = {}  # only the tiles hold them, so that they can be freed once those are done
        for runs in groups:
            if cohort.width != width:  # it has narrowed meanwhile, and these runs will be grouped again
                return
            inputs = cohort.inputs(runs[padded(len(runs), width)])
            programs = programs or {lane: cohort.programs(lane, self.trainer.learned, options) for lane in cohort.lanes}
            yield Tile(runs, inputs, programs, cohort.pace, cohort.edges, points, until)

    def train(self, tiles: Iterable[Tile], take: Callable[[Tile, Record, Snapshot | None], None]) -> None:
        """Train the tiles, and hand what each comes to to `take`, in this thread."""
        free, changed, stop = list(self.lanes), threading.Condition(), self.trainer.stop

        def work(tile: Tile) -> tuple[Tile, Record, Snapshot | None] | TooWide | None:
            with changed:
                lane, *_ = changed.wait_for(lambda: [lane for lane in free if lane in tile.programs])
                free.remove(lane)
            try:
                return self._train(tile, lane)
            finally:
                with changed:
                    free.append(lane)
                    changed.notify_all()

        in_flight, has_narrowed = 0, False

        def wait_until(at_most: int) -> None:
            nonlocal in_flight, has_narrowed
            while in_flight > at_most:
                with contextlib.suppress(queue.Empty):
                    event = self._events.get(timeout=TICK_SECONDS)
                    if isinstance(event, Chunk):
                        self._call_back(event)
                    else:
                        in_flight -= 1
                        if isinstance(done := event.result(), TooWide):
                            has_narrowed = True
                            self._narrow(done)
                        elif done:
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
        if has_narrowed:
            raise Narrowed

    def check_stop(self) -> None:
        if self.trainer.stop.is_set():
            raise Stopped

    def _train(self, tile: Tile, lane: Lane) -> tuple[Tile, Record, Snapshot | None] | TooWide | None:
        programs, stop, width = tile.programs[lane], self.trainer.stop, len(tile.inputs.seed)
        # One run cannot narrow, so it need not wait for all the counts.
        while (awaited := programs.awaited(with_assess=width > 1)) and not stop.is_set():
            wait(awaited, TICK_SECONDS)
        if stop.is_set():
            return None
        self.progress.update(tiles=1)
        try:
            if programs.peak_bytes > self.machine.memory and (width > 1 or self.machine.is_measured):
                return TooWide(int(tile.runs[0]), width, programs.peak_bytes)
            trained = self.trainer.train(tile, lane)
            return trained and (tile, *trained)
        except (jax.errors.JaxRuntimeError, ValueError) as error:  # a program's later calls raise the second kind
            if not OUT_OF_MEMORY.search(str(error)):
                raise
            error.__traceback__ = None  # a failed compile keeps its error, whose frames would keep the tile's arrays
            return TooWide(int(tile.runs[0]), width, None)
        finally:
            self.progress.update(tiles=-1)

    def _narrow(self, failure: TooWide) -> None:
        cohort = self.cohorts[self._cohort_of[failure.run]]
        if failure.width == 1:
            self.machine.require_room(failure.needed or 0, "One run")
            raise InputError("One run needs more memory than the device has free.")
        if failure.width == cohort.width:  # otherwise another of its tiles has failed first
            cohort.width = self.machine.narrower(cohort.width, -(-len(cohort.runs) // self.hosts.total), failure.needed)
            if failure.width in (self.plan.tile_width[failure.run], self.plan.options.tile_width):
                warnings.warn(
                    f"Tiles of {failure.width:,} runs do not fit on this device, so narrower ones take their place. "
                    "Each update then agrees with the wider tile's to rounding.",
                    stacklevel=2,
                )

    def _store_widths(self) -> None:
        """Those that have worked, so that a resumed run computes the same bits."""
        widths = self.plan.tile_width.copy()
        for number, width in self._worked.copy().items():
            runs = self.cohorts[number].runs
            is_open = self.ledger.iteration[runs] < self.plan.iterations[self.plan.configuration[runs]]
            widths[runs[is_open | (widths[runs] == 0)]] = width
        if not np.array_equal(widths, self.plan.tile_width):
            self.plan = self.plan.replace(tile_width=widths)
            if self.ledger.folder is not None and self.hosts.is_first:
                self.ledger.folder.write_specification(self.plan.to_json())

    def flush_if_due(self) -> None:
        is_time = self.ledger.folder is not None and time.monotonic() - self._saved_at >= self.save_seconds
        if is_time or self.ledger.unsaved_bytes > MAX_UNSAVED_BYTES:
            self.flush()

    def flush(self) -> None:
        """Save the records that have come in, and let go of the checkpoints and policies that they outdate."""
        self._saved_at = time.monotonic()
        try:
            self._store_widths()
        finally:  # a full disk must lose nothing that is in memory
            records = self.ledger.flush(self.hosts.number)
        for record in records:
            is_over = record.iteration == self.plan.iterations[self.plan.configuration[record.runs]]
            self.checkpoints.release(record.runs[is_over].tolist())
        if records and self.plan.options.keep is not None and self.hosts.total == 1:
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
        if not chunk.is_resumed:
            self._worked[self._cohort_of[chunk.tile.runs[0]]] = len(chunk.tile.inputs.seed)
        if chunk.curves is not None:
            self._events.put(chunk)

    def _call_back(self, chunk: Chunk) -> None:
        edges, runs = chunk.tile.edges, chunk.tile.runs
        is_new = (chunk.first < edges) & (edges <= chunk.last) & (np.diff(edges, prepend=0) > 0)
        if self.callback is not None and chunk.curves is not None and is_new.any():
            self.callback(curve_table(self.plan, runs, chunk.curves, np.tile(is_new, (len(runs), 1))))
