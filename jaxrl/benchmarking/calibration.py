"""Sizing a piece of work so that it lasts long enough to time."""

import time
from collections.abc import Callable
from typing import Any


def calibrated(work: Callable[[int], Any], seconds: float) -> tuple[int, float, float]:
    """A size at which `work(size)` lasts about `seconds`, what it then takes, and what compiling took."""

    def timed(size: int) -> float:
        began = time.perf_counter()
        work(size)
        return time.perf_counter() - began

    first, overhead = timed(1), timed(1)
    size, elapsed = 1, overhead
    target = max(seconds, 5 * overhead)  # starting and scoring the runs must be a small share
    while elapsed < 0.7 * target and size < 2**30:
        size = min(int(size * min(64, max(2, target / max(elapsed - overhead, 1e-6)))), 2**30)
        elapsed = timed(size)
    return size, elapsed, max(first - overhead, 0)
