"""Carrying out a plan: the folder, the signals, and what is left behind when it ends early."""

import contextlib
import signal
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl.core.settings import require
from jaxrl.engine.background import background
from jaxrl.engine.hosts import Hosts, Meetings, PeerError
from jaxrl.engine.placement import Machine
from jaxrl.engine.plan import Plan
from jaxrl.results import tables
from jaxrl.results.ledger import Ledger
from jaxrl.results.timing import Timing
from jaxrl.storage.checkpoints import Checkpoints
from jaxrl.storage.files import write_arrays
from jaxrl.storage.folder import Folder
from jaxrl.storage.forgetting import forget_runs
from jaxrl.storage.states import to_arrays
from jaxrl.sweeps import edits, resuming
from jaxrl.sweeps.cohorts import Cohort, Estimate, form_cohorts, kept_bytes, require_host_room
from jaxrl.sweeps.population import Population
from jaxrl.sweeps.progress import Progress
from jaxrl.sweeps.result import Result
from jaxrl.sweeps.runner import Runner, Stopped
from jaxrl.sweeps.strategy import Strategy

ECHO_SECONDS = 1.0  # launchers such as `timeout` deliver one signal twice: to the process, and to its group

_latest: list[Result] = []


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a sweep. `result` holds what it had done, as does `jaxrl.partial_result()`."""

    def __init__(self, result: Result, signal_number: int) -> None:
        saved = (
            f"saved in {result.folder}, and the same call resumes it" if result.folder else "in jaxrl.partial_result()"
        )
        super().__init__(f"Stopped early. The work so far is {saved}.")
        self.result, self.signal_number = result, signal_number

    def __reduce__(self) -> tuple[type, tuple[Result, int]]:
        return type(self), (self.result, self.signal_number)


def partial_result() -> Result:
    """What the last sweep that was interrupted, or that failed, had done by then."""
    require(len(_latest) > 0, "No sweep has ended early in this process.")
    return _latest[0]


class Prepared(NamedTuple):
    plan: Plan
    machine: Machine
    cohorts: list[Cohort]


def prepare(plan: Plan, init: Any, has_folder: bool) -> Prepared:
    """Check a plan against itself and this machine, without compiling anything."""
    machine, strategy = Machine.local(plan.options.spread_envs), plan.strategy or Strategy()
    hosts = Hosts.current().total
    has_one_width = isinstance(strategy, Population)
    sized, cohorts = form_cohorts(
        plan, machine, lambda runs, envs: strategy.runs_at_once(plan, runs, hosts, envs), init, has_one_width
    )
    strategy.check(sized, cohorts, machine)
    require_host_room(sized, cohorts, has_folder)
    return Prepared(sized, machine, cohorts)


def estimate(plan: Plan, init: Any, has_folder: bool) -> Estimate:
    plan, machine, cohorts = prepare(plan, init, has_folder)
    tile_bytes = max(cohort.width * cohort.workload.peak_bytes for cohort in cohorts)
    lanes = machine.lanes_for(tile_bytes)[: sum(cohort.tiles for cohort in cohorts)]
    shapes = {(id(cohort.agents), id(cohort.envs), cohort.width) for cohort in cohorts}
    steps = (plan.strategy or Strategy()).total_steps(plan)
    in_flight = tile_bytes * lanes.count(lanes[0])
    return Estimate(len(plan.seed), len(plan.configurations), len(shapes), steps, in_flight, kept_bytes(plan, cohorts))


def execute(
    plan: Plan,
    folder: Folder | None,
    *,
    init: Any,
    show_progress: bool,
    retrain: Collection[str] = (),
    **runner_options: Any,
) -> Result:
    meetings = Meetings()
    meetings.take_back_sigterm()
    hosts = meetings.hosts
    require(hosts.total == 1 or folder is not None, "Several processes need out=, a folder that they all see.")
    with meetings.attending(), contextlib.ExitStack() as stack:
        widths = np.zeros(0, np.int64)
        if hosts.is_first:
            plan, machine, cohorts = _open(plan, folder, init, retrain, stack)
            widths = np.zeros(len(plan.seed), np.int64)
            for cohort in cohorts:
                widths[cohort.runs] = cohort.width
        # Widths part the cohorts, so hosts that chose their own could disagree on who trains which runs.
        widths = meetings.hear_first(widths)
        if folder is not None and not hosts.is_first:
            plan, machine, cohorts = _follow(plan, folder, init, widths)
        ledger = Ledger(len(plan.seed), folder)
        scratch = folder.checkpoints if folder else stack.enter_context(tempfile.TemporaryDirectory(prefix="jaxrl-"))
        checkpoints = Checkpoints(Path(scratch))
        for is_turn in (hosts.is_first, not hosts.is_first):  # the first sets damaged files aside for all
            if is_turn:
                ledger.read(verify_states=hosts.is_first)
                checkpoints.scan()
            meetings.meet()

        stop, signals = stack.enter_context(_stopping_on_signals())
        progress = Progress((plan.strategy or Strategy()).total_steps(plan), show_progress and hosts.is_first)
        runner = Runner(
            plan, cohorts, ledger, checkpoints, machine, progress, meetings, learned=init, stop=stop, **runner_options
        )
        result = Result(plan, ledger, init)
        _train(runner, result, signals)
        if hosts.is_first:
            runner.drop_states()
            checkpoints.clear()
            _write_tables(result)
        meetings.meet()
        if signals:  # it came too late to stop anything, but the caller's program must still hear of it
            _latest[:] = [result]
            raise Interrupted(result, signals[0])
    return result


def _open(
    plan: Plan, folder: Folder | None, init: Any, retrain: Collection[str], stack: contextlib.ExitStack
) -> Prepared:
    """Lock the folder, and bring its specification and the plan into agreement."""
    if folder is None:
        return prepare(plan, init, has_folder=False)
    if not folder.specification.exists():  # a new sweep is checked first, so that bad input leaves no folder behind
        prepared = prepare(plan, init, has_folder=True)
        prepared = prepared._replace(plan=edits.recorded(prepared.plan, prepared.cohorts))
    stack.enter_context(folder.locked())
    if folder.specification.exists():
        prepared = _resume(plan, folder, init, retrain)
    else:
        folder.write_specification(prepared.plan.to_json())
    if init is not None and not folder.init.exists():
        write_arrays(folder.init, "init", {}, to_arrays(init))
    return prepared


def _resume(request: Plan, folder: Folder, init: Any, retrain: Collection[str]) -> Prepared:
    stored = resuming.stored_plan(folder, request, init)
    extended, is_redefined = resuming.extend(request, stored, retrain, folder.path)
    plan, machine, cohorts = prepare(extended, init, has_folder=True)
    plan, is_stale = edits.review(plan, cohorts, stored, is_redefined, retrain, folder)
    is_dropped = is_stale[plan.configuration]
    widths = np.where(is_dropped, 0, extended.tile_width)  # those chosen for the old code may not suit the new
    if is_dropped.any():
        plan, machine, cohorts = prepare(plan.replace(tile_width=widths), init, has_folder=True)
        forget_runs(folder, np.flatnonzero(is_dropped))  # first, so that a crash never leaves them under new code
    is_same = (len(plan.seed), plan.code, plan.unverified) == (len(stored.seed), stored.code, stored.unverified)
    if is_dropped.any() or not is_same:
        folder.write_specification(plan.to_json())
    return Prepared(plan, machine, cohorts)


def _follow(request: Plan, folder: Folder, init: Any, widths: np.ndarray) -> Prepared:
    """The plan that the first process has stored, if this one was asked for the same."""
    stored, number = resuming.stored_plan(folder, request, init), Hosts.current().number
    plan, _ = resuming.extend(request, stored, (), folder.path)
    require(len(plan.seed) == len(stored.seed), f"Process {number} was asked for more runs than process 0.")
    plan, machine, cohorts = prepare(plan.replace(notes=stored.notes, tile_width=widths), init, has_folder=True)
    require(not edits.compare(plan, cohorts, stored).changed.any(), f"Process {number} has other code than process 0.")
    return Prepared(plan.replace(tile_width=stored.tile_width), machine, cohorts)


def _train(runner: Runner, result: Result, signals: list[int]) -> None:
    """Run the strategy. However that ends, `result` has all that was done, and so does the folder if it can."""
    progress, before = runner.progress, runner.ledger.iteration.copy()
    try:
        with progress:
            runner.until_it_fits(lambda: (runner.plan.strategy or Strategy()).run(runner))
    except (Stopped, PeerError):
        _latest[:] = [result]
        runner.flush()
        if not signals:
            raise
        if runner.hosts.total == 1:  # otherwise the others are still saving
            _write_tables(result)
        raise Interrupted(result, signals[0]) from None
    except BaseException:
        _latest[:] = [result]
        with contextlib.suppress(OSError):  # the first error is the one to report
            runner.flush()
        raise
    finally:
        result.plan = runner.plan  # with the widths that worked
        has_moved = runner.ledger.iteration > before
        runs = int(has_moved.sum()), int((~has_moved & (before > 0)).sum())
        result.timing = Timing(progress.trained_steps, progress.training_seconds, progress.compiling_seconds, *runs)


def _write_tables(result: Result) -> None:
    if (folder := result.ledger.folder) is not None and not folder.has_tables:
        tables.write_tables(result.plan, result.ledger, folder, result.runs)


@contextlib.contextmanager
def _stopping_on_signals() -> Iterator[tuple[threading.Event, list[int]]]:
    """Turn the first Ctrl-C or SIGTERM into a request to stop after the chunks under way. A later one acts as usual."""
    stop, echoes_until = threading.Event(), 0.0
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()  # no other thread may set a handler
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def request_stop(number: int, _: Any) -> None:
        nonlocal echoes_until
        if not received:
            received.append(number)
            background.signal_number = number
            echoes_until = time.monotonic() + ECHO_SECONDS
            stop.set()
        elif time.monotonic() > echoes_until:
            restore()
            signal.raise_signal(number)

    for number in previous:
        signal.signal(number, request_stop)
    try:
        yield stop, received
    finally:
        restore()
