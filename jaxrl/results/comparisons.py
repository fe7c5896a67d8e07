"""Comparing configurations with each other, and across tasks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.engine.plan import Plan, number_in_order
from jaxrl.results import labels, ranking, statistics, summary
from jaxrl.results.ledger import Ledger
from jaxrl.results.measures import ERROR, ROUNDING, highest
from jaxrl.results.ranking import Ranking

BY_TASK = "by task"  # stands for a setting that a row of `aggregate` has several values of

Baselines = Mapping[str, tuple[float, float]]


def _is_settled(ranked: Ranking) -> np.ndarray:
    """For each configuration, whether none of its runs will change. One that failed stays in, as a loss."""
    return np.asarray((ranked.completion == 1) | (ranked.failed == 1))


def probability_better(plan: Plan, ranked: Ranking, first: np.ndarray, second: np.ndarray) -> float:
    sides = [dict(zip(plan.task[side], side)) for side in (first, second)]
    if len(sides[0]) < len(first) or len(sides[1]) < len(second):
        raise InputError("Each side must match one configuration in a task; name more of its settings.")
    if sides[0].keys() != sides[1].keys():
        raise InputError("The two sides ran on different tasks, so their scores cannot be compared.")
    if not _is_settled(ranked)[[*first, *second]].all():
        raise InputError("One of these configurations has runs that were stopped or have not finished.")
    runs = np.flatnonzero(np.isin(plan.configuration, [*first, *second]))
    merit = -ranking.levels(ranked.merit[runs], plan.task[plan.configuration[runs]])  # a failed run is the lowest
    of = dict(list(pd.Series(merit).groupby(plan.configuration[runs])))
    return float(np.mean([statistics.probability_better(of[sides[0][task]], of[sides[1][task]]) for task in sides[0]]))


def aggregate(
    plan: Plan, ledger: Ledger, ranked: Ranking, choices: pd.DataFrame, baselines: Baselines | None
) -> pd.DataFrame:
    is_settled = _is_settled(ranked)
    require(is_settled.any(), "No configuration has finished yet.")
    scaled, within = _scaled(plan, ledger, ranked, is_settled, baselines)
    runs_of = pd.Series(plan.configuration).groupby(plan.configuration).indices
    rows = _rows(plan, ranked, choices, is_settled)

    figures = []
    for members in rows:
        runs = [runs_of[member] for member in members]
        failures = (marked[np.concatenate(runs)].sum() for marked in (ledger.diverged, ledger.invalid))
        figures.append((len(runs), *statistics.stratified_iqm([scaled[some] for some in runs], within), *failures))
    named = choices.iloc[rows[:, 0]].reset_index(drop=True)
    for name in choices:
        codes = number_in_order(map(repr, choices[name]))[rows]
        if (differs := (codes != codes[:, :1]).any(axis=1)).any():
            named[name] = named[name].astype(object).mask(differs, BY_TASK)
    table = named.join(pd.DataFrame(figures, columns=["tasks", "iqm", "ci_low", "ci_high", "diverged", "invalid"]))

    together, has_failed = np.zeros(len(table), int), (table.diverged + table.invalid).to_numpy() > 0
    table["rank"] = ranking.shared_ranks(together, has_failed, ranking.levels(table.iqm.to_numpy(), together))
    table = table if ledger.invalid.any() else table.drop(columns="invalid")
    return table.iloc[np.lexsort((labels.lots(named), table["rank"]))].reset_index(drop=True)


def _scaled(
    plan: Plan, ledger: Ledger, ranked: Ranking, is_settled: np.ndarray, baselines: Baselines | None
) -> tuple[np.ndarray, tuple[float, float]]:
    """Each run's merit on its task's scale from 0 to 1, and the range on that scale that another seed might reach."""
    owner, count, is_error = plan.configuration, len(plan.task), ranked.measure == ERROR
    merit = np.where(is_settled[owner], ranked.merit, np.nan)
    low, high = (sign * highest(sign * merit, plan.task[owner], count)[plan.task] for sign in (-1, 1))
    plausible = np.where(is_error, summary.plausible_errors(plan, ledger), summary.plausible_returns(plan, ledger))
    if baselines is not None:
        env_names = [base.env_name for base in plan.bases]
        if missing := set(env_names) - baselines.keys():
            raise InputError(f"baselines has no (low, high) for {min(missing)}.")
        low, high = np.array([baselines[name] for name in env_names], float)[plan.base].T
        require(high > low, "Each of baselines is (low, high), with the lower first.")
        low, high = np.where(is_error, [-high, -low], [low, high])
    else:  # where all runs are equal each is the best, and the worst lies as far below as the task has shown
        depth = np.where(high - plausible[0] > ROUNDING * abs(high), high - plausible[0], np.inf)
        is_flat = high - low <= ROUNDING * abs(high)
        low = np.where(is_flat, high - np.where(np.isfinite(depth), depth, np.maximum(abs(high), 1)), low)
    scaled = 1 - (high[owner] - merit) / (high - low)[owner]
    ends = (1 - (high - plausible) / (high - low))[:, is_settled]
    within = float(np.nanmin(ends[0], initial=0)), float(np.nanmax(ends[1], initial=0))
    return np.nan_to_num(scaled, nan=np.nanmin(scaled, initial=0)), within  # no run does worse than one that failed


def _rows(plan: Plan, ranked: Ranking, choices: pd.DataFrame, is_settled: np.ndarray) -> np.ndarray:
    """[row, task]: the configurations that make up each row, so that all rows cover the same tasks."""
    settled = np.flatnonzero(is_settled)
    settled = settled[np.lexsort((ranked.place[settled], plan.task[settled]))]
    tasks = len(np.unique(plan.task[settled]))

    def best_on_every_task(group: np.ndarray) -> np.ndarray:
        best = pd.DataFrame({"group": group[settled], "task": plan.task[settled]}, settled).drop_duplicates()
        whole = best[best.groupby("group").task.transform("size") == tasks]
        return np.asarray(whole.sort_values(["group", "task"]).index).reshape(-1, tasks)

    agent = number_in_order(base.agent_name for base in plan.bases)[plan.base]
    by_choice, by_agent = best_on_every_task(labels.lots(choices)), best_on_every_task(agent)
    if not len(by_agent):
        return best_on_every_task(np.zeros_like(agent))
    return by_choice if set(agent[by_choice[:, 0]]) == set(agent[by_agent[:, 0]]) else by_agent
