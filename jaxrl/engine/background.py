"""Threads for compiling, which cannot be interrupted, and yet must not keep alive a process that was told to end."""

import atexit
import os
import queue
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from jaxrl.core.resources import cores

GRACE_SECONDS = 2.0


class Background:
    """Like a `ThreadPoolExecutor`, whose threads Python would wait for however long they took."""

    def __init__(self) -> None:
        self.signal_number: int | None = None  # of the last signal that stopped a sweep
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._unfinished: set[Future[Any]] = set()
        self._threads: list[threading.Thread] = []
        atexit.register(self._end)

    def submit(self, job: Callable[[], Any]) -> Future[Any]:
        while len(self._threads) < max(2, cores()):
            self._threads.append(thread := threading.Thread(target=self._work, name="jaxrl-compile", daemon=True))
            thread.start()
        future: Future[Any] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        self._jobs.put((job, future))
        return future

    def _work(self) -> None:
        while True:
            _carry_out(*self._jobs.get())

    def _end(self) -> None:
        """Python must not shut down under a compile, which would crash it."""
        running = [future for future in list(self._unfinished) if not future.cancel()]
        if self.signal_number is not None and wait(running, GRACE_SECONDS).not_done:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(128 + self.signal_number)
        wait(running)


def _carry_out(job: Callable[[], Any], future: Future[Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)


background = Background()
