"""Putting configurations in order. They compete only within a task: one environment with one physics."""

from typing import NamedTuple

import numpy as np

from jaxrl.results import statistics
from jaxrl.results.ledger import Ledger
from jaxrl.results.plan import Plan, split_settings
from jaxrl.storage.descriptions import fingerprint

MEASURES = ("score", "auc")


class Ranking(NamedTuple):
    """Every array has an entry for each configuration."""

    order: np.ndarray  # the configurations by task, and the best first
    rank: np.ndarray  # from 1, within the task
    task: np.ndarray
    diverged: np.ndarray  # how many runs did
    completion: np.ndarray  # the share of the budget that its least advanced run has had


def tasks(plan: Plan) -> np.ndarray:
    """A number for each configuration's task, in order of first appearance."""
    numbers: dict[tuple[str, ...], int] = {}
    described: dict[int, str] = {}

    def label(value: object) -> str:
        return described.get(id(value)) or described.setdefault(id(value), fingerprint(value))

    def task(base: int, settings: dict[str, object]) -> int:
        physics = sorted(f"{name}={label(value)}" for name, value in split_settings(settings)[1].items())
        return numbers.setdefault((plan.bases[base].env_name, *physics), len(numbers))

    return np.array([task(*configuration) for configuration in plan.configurations])


def points_reached(plan: Plan, ledger: Ledger) -> np.ndarray:
    """For each run, how many of its log points it has passed."""
    total = plan.iterations[plan.configuration]
    points = np.minimum(total, plan.options.log_points)
    return np.minimum(((ledger.iteration + 1) * points - 1) // total, points)


def run_areas(plan: Plan, ledger: Ledger) -> np.ndarray:
    """For each run, the mean height of its curve of training returns."""
    returns = ledger.curves(plan.options.log_points).get("episode_return")
    if returns is None:
        return np.full(len(plan.seed), np.nan)
    areas = statistics.area_under(returns, points_reached(plan, ledger))
    return np.where(np.isnan(ledger.score), np.nan, areas)


def rank(plan: Plan, ledger: Ledger, by: str = "score", among: np.ndarray | None = None) -> Ranking:
    """Clean before diverged, further trained before less, then by the measure, then by the other one.

    With `among`, the marked configurations come first, and count as equally far trained.
    """
    count, task = len(plan.configurations), tasks(plan)
    diverged = np.bincount(plan.configuration, ledger.diverged, count).astype(int)
    completion = np.ones(count)
    np.minimum.at(completion, plan.configuration, ledger.iteration / plan.iterations[plan.configuration])
    is_out = np.zeros(count, bool) if among is None else ~among
    level = completion if among is None else np.zeros(count)
    if among is None and ledger.stopped.any():  # rungs are rounded to iterations, whose sizes differ
        level = np.where(completion < 1, _rung(plan, completion), np.inf)

    measures = [
        statistics.by_group(values, plan.configuration, count)[0] for values in (ledger.score, run_areas(plan, ledger))
    ]
    first, second = (np.nan_to_num(-values, nan=np.inf) for values in (measures if by == "score" else measures[::-1]))
    order = np.lexsort((second, first, -level, diverged > 0, is_out, task))
    position = np.empty(count, int)
    position[order] = np.arange(count) - np.searchsorted(task[order], task[order]) + 1
    return Ranking(order, position, task, diverged, completion)


def _rung(plan: Plan, completion: np.ndarray) -> np.ndarray:
    return np.floor(np.log(np.maximum(completion, 1e-12)) / np.log(plan.strategy.factor) + 1e-6)
