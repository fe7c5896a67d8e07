"""The range of returns that a task has shown to be possible, which an interval from few seeds has to reach towards."""

import numpy as np

from jaxrl.engine.plan import Plan
from jaxrl.results import curves
from jaxrl.results.ledger import Ledger

RETURN = "episode_return"
ENOUGH_RUNS = 13  # so many miss a hump that holds a quarter of all runs less than once in 40 times
CLEAR_RISE = 5  # times a curve's typical step from one log point to the next


def plausible_range(plan: Plan, ledger: Ledger, *scores: np.ndarray, metric: str = RETURN) -> np.ndarray:
    """[2, configuration]: the lowest and the highest value in its task, among all curves of `metric` and `scores`.

    Each of `scores` has an entry for each run. For returns, the range is unbounded unless the task has shown both
    failure and success: it has enough runs, or its best score is clearly above where training began.
    """
    task, tasks = plan.task[plan.configuration], plan.task.max() + 1
    is_few = np.bincount(task, ledger.iteration > 0, tasks) < ENOUGH_RUNS
    lowest, highest, start, step = np.full((4, len(task)), np.nan)
    for record, is_furthest in ledger.furthest():
        if metric in record.curves:
            runs, rows = record.runs[is_furthest], record.curves[metric]
            rows = rows if is_furthest.all() else rows[is_furthest]
            lowest[runs], highest[runs] = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
            if (is_needed := is_few[task[runs]]).any():
                start[runs[is_needed]], step[runs[is_needed]] = _start_and_step(rows[is_needed])
    # Where failing means that no episode ends, the returns that were logged show only success.
    areas = [curves.run_areas(plan, ledger)] if metric == RETURN else []
    if areas and is_few.any():
        start = np.fmin(start, curves.return_heights(plan, ledger)[:, 0])

    def over_task(end: np.ufunc, *columns: np.ndarray) -> np.ndarray:
        found = np.full(tasks, np.nan)
        for column in columns:
            end.at(found, task, np.where(np.isfinite(column), column, np.nan))
        return found

    def task_mean(column: np.ndarray) -> np.ndarray:
        counts = np.bincount(task, np.isfinite(column), tasks)
        return np.bincount(task, np.where(np.isfinite(column), column, 0), tasks) / np.where(counts, counts, np.nan)

    low, high = over_task(np.fmin, lowest, start, *areas, *scores), over_task(np.fmax, highest, *areas, *scores)
    is_known = low <= high
    if metric == RETURN:
        rise = over_task(np.fmax, *scores) - task_mean(start)
        rounding = 1e-5 * np.maximum(abs(low), abs(high))  # curves are means in single precision
        is_known = (high - low > rounding) & (~is_few | (rise > CLEAR_RISE * task_mean(step) + rounding))
    return np.where(is_known, [low, high], [[-np.inf], [np.inf]])[:, plan.task]


def _start_and_step(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's first value, and the median distance between one value and the next. Gaps are passed over."""
    packed = np.take_along_axis(rows, np.argsort(np.isnan(rows), axis=1, kind="stable"), axis=1)
    steps = np.sort(abs(np.diff(packed, axis=1, append=np.nan)), axis=1)
    middle = np.maximum((~np.isnan(steps)).sum(axis=1) - 1, 0) // 2
    return packed[:, 0], steps[np.arange(len(steps)), middle]
