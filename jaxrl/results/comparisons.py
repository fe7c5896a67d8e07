"""Comparing configurations with each other, and across tasks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxrl.core.errors import InputError, unknown
from jaxrl.results import ranking, statistics
from jaxrl.results.plan import Plan

MAX_TASK_NOTES = 6


def notes(summary: pd.DataFrame, runs: pd.DataFrame, task_columns: list[str]) -> list[str]:
    found = []
    for status, text in (("diverged", "diverged"), ("unfinished", "are unfinished")):
        if count := int((runs.status == status).sum()):
            found.append(f"{count:,} of {len(runs):,} runs {text}, so their configurations rank low.")
    tasks = summary.groupby((summary["rank"] == 1).cumsum())
    if len(summary) > len(tasks) and summary.seeds.max() == 1:
        found.append("One seed gives no interval, so this ranking may be luck.")
    by_task = []
    for _, task in tasks:
        leader = task.iloc[0]
        where = "".join(f" at {name}={leader[name]}" for name in task_columns if len(tasks) > 1)
        if leader.tied:
            by_task.append(
                f"{task.tied.sum():,} configurations are tied for the lead{where}; more seeds may part them."
            )
        if leader.at_edge:
            by_task.append(f"The best {leader.at_edge}{where} lies at the edge of the range; try going further.")
        if len(by_task) > MAX_TASK_NOTES:
            return [*found, *by_task[:MAX_TASK_NOTES], "The columns tied and at_edge say this for the other tasks."]
    return found + by_task


def _settled(runs: pd.DataFrame, by: str) -> pd.DataFrame:
    """The runs that will not change. A diverged one stays in, as a loss."""
    if by not in ranking.MEASURES:
        raise unknown("measure", by, ranking.MEASURES)
    return runs[runs.status.isin(["finished", "diverged"])]


def probability_better(runs: pd.DataFrame, task: np.ndarray, first: np.ndarray, second: np.ndarray, by: str) -> float:
    sides = [dict(zip(task[side], side)) for side in (first, second)]
    if len(sides[0]) < len(first) or len(sides[1]) < len(second):
        raise InputError("Each side must match one configuration in a task; name more of its settings.")
    if sides[0].keys() != sides[1].keys():
        raise InputError("The two sides ran on different tasks, so their scores cannot be compared.")
    scores = dict(list(_settled(runs, by).groupby("configuration")[by]))
    if not {*first, *second} <= scores.keys():
        raise InputError("One of these configurations has no finished run.")
    return float(
        np.mean([statistics.probability_better(scores[sides[0][one]], scores[sides[1][one]]) for one in sides[0]])
    )


def aggregate(
    plan: Plan, runs: pd.DataFrame, choices: pd.DataFrame, by: str, baselines: Mapping[str, tuple[float, float]] | None
) -> pd.DataFrame:
    runs = _settled(runs, by)
    configuration = runs.configuration.to_numpy()
    task, scores = ranking.tasks(plan)[configuration], runs[by]
    low, high = (scores.groupby(task).transform(end).to_numpy() for end in ("min", "max"))
    if baselines is not None:
        env_names = [plan.bases[base].env_name for base, _ in plan.configurations]
        if missing := set(env_names) - baselines.keys():
            raise InputError(f"baselines has no (low, high) for {min(missing)}.")
        low, high = np.array([baselines[name] for name in env_names], float)[configuration].T
    scaled = np.nan_to_num((scores.to_numpy() - low) / np.where(high > low, high - low, 1))  # diverged counts as 0

    choice = (
        choices.astype(str).groupby(list(choices)).ngroup().to_numpy() if choices.shape[1] else np.zeros(len(choices))
    )
    rows = []
    for members in runs.groupby(choice[configuration]).indices.values():
        by_task = [scaled[members[task[members] == one]] for one in np.unique(task[members])]
        figures = dict(zip(("iqm", "ci_low", "ci_high"), statistics.stratified_iqm(by_task)))
        diverged = int((runs.status.to_numpy()[members] == "diverged").sum())
        rows.append({**choices.iloc[configuration[members[0]]], "tasks": len(by_task), **figures, "diverged": diverged})
    if not rows:
        raise InputError("No run has finished yet.")
    table = pd.DataFrame(rows)
    return table.iloc[np.lexsort((-table.iqm, -table.tasks, table.diverged > 0))].reset_index(drop=True)
