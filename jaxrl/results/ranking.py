"""Putting configurations in order. They compete only within a task: one environment with one physics."""

from typing import NamedTuple

import numpy as np

from jaxrl.core.errors import unknown
from jaxrl.engine.plan import Plan
from jaxrl.results import statistics
from jaxrl.results.ledger import Ledger

MEASURES = ("score", "auc")


class Ranking(NamedTuple):
    """Every array has an entry for each configuration."""

    order: np.ndarray  # the configurations by task, and the best first
    rank: np.ndarray  # from 1, within the task
    task: np.ndarray
    diverged: np.ndarray  # how many runs did
    completion: np.ndarray  # the share of the budget that its least advanced run has had


def require_measure(by: str) -> None:
    if by not in MEASURES:
        raise unknown("measure", by, MEASURES)


def points_reached(plan: Plan, ledger: Ledger) -> np.ndarray:
    """For each run, how many of its log points it has passed."""
    return _points(plan, slice(None), ledger.iteration)


def _points(plan: Plan, runs: np.ndarray | slice, iteration: np.ndarray | int) -> np.ndarray:
    total = plan.iterations[plan.configuration[runs]]
    points = np.minimum(total, plan.options.log_points)
    return np.minimum(((iteration + 1) * points - 1) // total, points)


def run_areas(plan: Plan, ledger: Ledger) -> np.ndarray:
    """For each run that has a score, the mean height of its curve of training returns."""
    areas = np.full(len(plan.seed), np.nan)
    for outcome, is_furthest in ledger.furthest():
        if "episode_return" in outcome.curves:
            if outcome.areas is None:
                points = _points(plan, outcome.runs, outcome.iteration)
                outcome.areas = statistics.area_under(outcome.curves["episode_return"], points)
            areas[outcome.runs[is_furthest]] = outcome.areas[is_furthest]
    return np.where(np.isnan(ledger.score), np.nan, areas)


def rank(plan: Plan, ledger: Ledger, by: str = "score", among: np.ndarray | None = None) -> Ranking:
    """Clean before diverged, further trained before less, then by the measure, then by the other one.

    With `among`, the marked configurations come first, and count as equally far trained.
    """
    count = len(plan.configurations)
    diverged = np.bincount(plan.configuration, ledger.diverged, count).astype(int)
    completion = np.ones(count)
    np.minimum.at(completion, plan.configuration, ledger.iteration / plan.iterations[plan.configuration])
    # Those that halving stopped go by their rung, since each rung is rounded to iterations of different sizes.
    level, is_stopped = completion.copy(), ledger.stopped
    level[plan.configuration[is_stopped]] = -1 / ledger.last_rung[is_stopped]
    standing = (-level, diverged > 0) if among is None else (diverged > 0, ~among)

    measures = [
        statistics.by_group(values, plan.configuration, count)[0] for values in (ledger.score, run_areas(plan, ledger))
    ]
    order, position = _places(plan.task, *(measures if by == "score" else measures[::-1]), *standing)
    return Ranking(order, position, plan.task, diverged, completion)


def may_lead(plan: Plan, ledger: Ledger, top: int) -> np.ndarray:
    """For each run, whether its configuration is among the `top` of its task, or may yet be.

    The members of a population are ranked one by one, since what they began as no longer matters.
    """
    is_unfinished = ledger.iteration < plan.iterations[plan.configuration]
    if ledger.has_lineage:
        place, is_open = _places(plan.seed, ledger.score, run_areas(plan, ledger), is_unfinished)[1], is_unfinished
    else:
        ranked = rank(plan, ledger)
        place, is_open = ranked.rank[plan.configuration], (ranked.completion < 1)[plan.configuration] & ~ledger.stopped
    return np.asarray((place <= top) | (is_open & (top > 0)))


def _places(group: np.ndarray, first: np.ndarray, second: np.ndarray, *standing: np.ndarray) -> tuple[np.ndarray, ...]:
    """The order by group, `standing` (the last counts most) and two measures; and each one's place in its group."""
    order = np.lexsort((np.nan_to_num(-second, nan=np.inf), np.nan_to_num(-first, nan=np.inf), *standing, group))
    place = np.empty(len(order), int)
    place[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order]) + 1
    return order, place
