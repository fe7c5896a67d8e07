"""Carrying out a plan: the folder, the signals, and what is left behind when it ends early."""

import contextlib
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jaxrl.core.settings import require
from jaxrl.engine.hosts import Hosts, PeerError
from jaxrl.engine.placement import Machine
from jaxrl.results.ledger import Ledger
from jaxrl.results.plan import Plan
from jaxrl.results.result import Result, Timing
from jaxrl.storage.checkpoints import Checkpoints
from jaxrl.storage.folder import Folder
from jaxrl.sweeps.cohorts import Cohort, Estimate, form_cohorts, kept_bytes, require_host_room
from jaxrl.sweeps.progress import Progress
from jaxrl.sweeps.runner import Runner, Stopped
from jaxrl.sweeps.strategy import Strategy

_latest: list[Result] = []


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a sweep. `result` holds what it had done, as does `jaxrl.partial_result()`."""

    def __init__(self, result: Result, signal_number: int) -> None:
        saved = (
            f"saved in {result.folder}, and the same call resumes it" if result.folder else "in jaxrl.partial_result()"
        )
        super().__init__(f"Stopped early. The work so far is {saved}.")
        self.result, self.signal_number = result, signal_number


def partial_result() -> Result:
    """What the last sweep that was interrupted, or that failed, had done by then."""
    require(len(_latest) > 0, "No sweep has ended early in this process.")
    return _latest[0]


def prepare(plan: Plan, init: Any, has_folder: bool) -> tuple[Machine, list[Cohort]]:
    """Check a plan against itself and this machine, without compiling anything."""
    machine = Machine.local(plan.options.spread_envs)
    cohorts = form_cohorts(plan, machine, Hosts.current().total, init)
    (plan.strategy or Strategy()).check(plan, cohorts)
    require_host_room(plan, cohorts, has_folder)
    return machine, cohorts


def estimate(plan: Plan, init: Any, has_folder: bool) -> Estimate:
    machine, cohorts = prepare(plan, init, has_folder)
    tile_bytes = max(cohort.width * cohort.workload.peak_bytes for cohort in cohorts)
    lanes = machine.lanes_for(tile_bytes)[: sum(-(-len(cohort.runs) // cohort.width) for cohort in cohorts)]
    shapes = {(id(cohort.agents), id(cohort.envs), cohort.width) for cohort in cohorts}
    steps = (plan.strategy or Strategy()).total_steps(plan)
    in_flight = tile_bytes * lanes.count(lanes[0])
    return Estimate(len(plan.seed), len(plan.configurations), len(shapes), steps, in_flight, kept_bytes(plan, cohorts))


def execute(
    plan: Plan,
    join_stored: Callable[[Folder], Plan],
    folder: Folder | None,
    *,
    init: Any,
    show_progress: bool,
    **runner_options: Any,
) -> Result:
    hosts = Hosts.current()
    require(hosts.total == 1 or folder is not None, "Several processes need out=, a folder that they all see.")
    with contextlib.ExitStack() as stack:
        stop, signals = stack.enter_context(_stopping_on_signals())
        if not hosts.is_first:
            hosts.meet()  # the first host holds the lock, and has chosen the tile widths
        with _telling(hosts):
            # A new sweep is checked first, so that bad input leaves no folder behind.
            prepared = None if folder and folder.specification.exists() else prepare(plan, init, folder is not None)
            if folder is not None and hosts.is_first:
                stack.enter_context(folder.locked())
            if folder is not None and folder.specification.exists():
                plan, prepared = join_stored(folder), None
            machine, cohorts = prepared or prepare(plan, init, folder is not None)
            ledger = Ledger(len(plan.seed), folder)
            ledger.read(verify_states=hosts.is_first)
            if folder is not None and hosts.is_first:
                folder.write_specification(plan.to_json())
        if hosts.is_first:
            hosts.meet()

        scratch = (
            folder.checkpoints if folder else Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="jaxrl-")))
        )
        checkpoints = Checkpoints(scratch)
        checkpoints.scan()
        hosts.meet()  # nobody writes until all have read the same files
        strategy = plan.strategy or Strategy()
        progress = Progress(strategy.total_steps(plan), show_progress and hosts.is_first)
        runner = Runner(
            plan, cohorts, ledger, checkpoints, machine, progress, learned=init, stop=stop, **runner_options
        )
        result = Result(plan, ledger, init)
        try:
            with progress, _telling(hosts):
                strategy.run(runner)
        except BaseException as error:
            _latest[:] = [result]
            if not isinstance(error, Stopped):
                with contextlib.suppress(OSError):
                    runner.flush()
                raise
            runner.flush()
        result.timing = Timing(progress.trained_steps, progress.training_seconds, progress.compiling_seconds)
        is_interrupted = result in _latest
        if hosts.is_first:
            if not is_interrupted:
                runner.drop_states()
                shutil.rmtree(scratch, ignore_errors=True)
            if folder is not None:
                result.write_tables(folder.path)
        if is_interrupted:
            raise Interrupted(result, signals[0])
        hosts.meet()
    return result


@contextlib.contextmanager
def _telling(hosts: Hosts) -> Iterator[None]:
    """Pass a failure here on to the other hosts, which would otherwise wait for this one."""
    try:
        yield
    except PeerError:
        raise
    except Exception as error:
        hosts.abandon(str(error) or "it was interrupted.")
        raise


@contextlib.contextmanager
def _stopping_on_signals() -> Iterator[tuple[threading.Event, list[int]]]:
    """Turn the first Ctrl-C or SIGTERM into a request to stop after the chunks under way. A second acts as usual."""
    stop, received = threading.Event(), []
    is_main = threading.current_thread() is threading.main_thread()  # no other thread may set a handler
    previous = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if is_main}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def request_stop(number: int, _: Any) -> None:
        received.append(number)
        stop.set()
        restore()

    for number in previous:
        signal.signal(number, request_stop)
    try:
        yield stop, received
    finally:
        restore()
