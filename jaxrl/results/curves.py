"""A sweep's learning curves: their table, their height where no episode ended, and the area under them."""

import numpy as np
import pandas as pd

from jaxrl.engine.plan import Plan
from jaxrl.results.ledger import Ledger
from jaxrl.storage.files import Arrays
from jaxrl.storage.records import Record


def points_reached(plan: Plan, ledger: Ledger) -> np.ndarray:
    """For each run, how many of its log points it has passed."""
    return _points(plan, slice(None), ledger.iteration)


def is_reached(plan: Plan, ledger: Ledger) -> np.ndarray:
    """[run, log point]: whether the run has passed it."""
    return np.asarray(np.arange(plan.options.log_points) < points_reached(plan, ledger)[:, None])


def steps_at(plan: Plan, configuration: np.ndarray, point: np.ndarray) -> np.ndarray:
    """The steps that a run of each configuration has taken at each log point."""
    total = plan.iterations[configuration]
    iteration = (point + 1) * total // np.minimum(total, plan.options.log_points)
    return np.asarray(iteration * plan.steps_per_iteration[configuration])


def curve_table(plan: Plan, runs: np.ndarray, curves: Arrays, is_shown: np.ndarray) -> pd.DataFrame:
    """A row for each marked entry of `is_shown`, which like each curve is [one of `runs`, log point]."""
    row, point = np.nonzero(is_shown)
    step = steps_at(plan, plan.configuration[runs[row]], point)
    return pd.DataFrame({"run": runs[row], "step": step} | {name: rows[is_shown] for name, rows in curves.items()})


def all_curves(plan: Plan, ledger: Ledger) -> pd.DataFrame:
    """A row for each log point that each run has passed."""
    curves = ledger.curves(plan.options.log_points)
    return curve_table(plan, np.arange(len(plan.seed)), curves, is_reached(plan, ledger))


def run_areas(plan: Plan, ledger: Ledger) -> np.ndarray:
    """For each run that has a score, the mean height of its curve of training returns."""
    areas = np.full(len(plan.seed), np.nan)
    for record, is_furthest in ledger.furthest():
        if "episode_return" in record.curves:
            if record.areas is None:
                points = _points(plan, record.runs, record.iteration)
                is_passed = np.arange(record.curves["episode_return"].shape[1]) < points[:, None]
                total = _heights(record, points).sum(axis=1, dtype=float, where=is_passed)
                record.areas = total / np.where(points > 0, points, np.nan)
            areas[record.runs[is_furthest]] = record.areas[is_furthest]
    return np.where(np.isnan(ledger.score), np.nan, areas)


def return_heights(plan: Plan, ledger: Ledger) -> np.ndarray:
    """[run, log point]: the training return without gaps, whose mean is `auc`. NaN where a run has not been."""
    heights = np.full((len(plan.seed), plan.options.log_points), np.nan, np.float32)
    for record, is_furthest in ledger.furthest():
        if "episode_return" in record.curves:
            points = _points(plan, record.runs, record.iteration)
            heights[record.runs[is_furthest]] = _heights(record, points)[is_furthest]
    return heights


def has_new_return(plan: Plan, ledger: Ledger) -> np.ndarray:
    """[run, log point]: whether the height there was measured, from finished episodes or from unfinished ones."""
    is_measured = np.zeros((len(plan.seed), plan.options.log_points), bool)
    for record, is_furthest in ledger.furthest():
        for rows in (record.curves.get("episode_return"), record.unfinished):
            if rows is not None and rows.size:
                is_measured[record.runs[is_furthest]] |= np.isfinite(rows[is_furthest])
    return is_measured


def held(rows: np.ndarray) -> np.ndarray:
    """Rows in which each NaN takes the last number before it."""
    latest = np.maximum.accumulate(np.where(np.isnan(rows), 0, np.arange(rows.shape[1], dtype=np.int32)), axis=1)
    return np.take_along_axis(rows, latest, axis=1)


def _heights(record: Record, points: np.ndarray) -> np.ndarray:
    """A gap keeps the value before it, until unfinished episodes take over with their return so far.

    That return has yet to pay an episode's remaining costs, so it never counts for more than the episodes came to.
    """
    is_passed = np.arange(record.curves["episode_return"].shape[1]) < points[:, None]
    heights = np.where(is_passed, record.curves["episode_return"], np.nan)
    rows = np.flatnonzero((np.isnan(heights) & is_passed).any(axis=1))
    if len(rows):
        values = heights[rows]
        before, after = held(values), held(values[:, ::-1])[:, ::-1]
        so_far = record.unfinished[rows] if record.unfinished.size else np.full_like(values, np.nan)
        # Where the return so far was not recorded, it is known only that an episode begins with none.
        so_far = np.where(np.isnan(so_far) & np.isnan(before) & ~np.isnan(after), 0, so_far)
        # Episodes that never ended came to their last return so far. If no other did, the score shows a whole one.
        last = np.take_along_axis(so_far, points[rows, None] - 1, axis=1)
        last = np.where(np.isnan(before), np.fmin(last, record.score[rows, None]), last)
        after = np.where(np.isnan(after), last, after)
        filled = np.where(np.isnan(values) & ~np.isnan(so_far), np.fmin(so_far, after), before)
        heights[rows] = np.where(is_passed[rows], filled, np.nan)
    return heights


def _points(plan: Plan, runs: np.ndarray | slice, iteration: np.ndarray | int) -> np.ndarray:
    total = plan.iterations[plan.configuration[runs]]
    points = np.minimum(total, plan.options.log_points)
    return np.minimum(((iteration + 1) * points - 1) // total, points)
