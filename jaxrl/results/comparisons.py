"""Comparing configurations with each other, and across tasks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.engine.plan import Plan, number_in_order
from jaxrl.results import ranking, statistics

MAX_TASK_NOTES = 6


def notes(summary: pd.DataFrame, runs: pd.DataFrame, task_columns: list[str]) -> list[str]:
    found = []
    for status, text in (("diverged", "diverged"), ("unfinished", "are unfinished")):
        if count := int((runs.status == status).sum()):
            found.append(f"{count:,} of {len(runs):,} runs {text}, so their configurations rank low.")
    if "ancestor" in runs:
        return [*found, "A population's settings change as it trains: these are the first, and runs has the last."]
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
            by_task.append(f"The leader{where} lies at the edge of the range of {leader.at_edge}; try going further.")
        if len(by_task) > MAX_TASK_NOTES:
            return [*found, *by_task[:MAX_TASK_NOTES], "The columns tied and at_edge say this for the other tasks."]
    return found + by_task


def _settled(runs: pd.DataFrame, by: str) -> pd.DataFrame:
    """The runs that will not change. A diverged one stays in, as a loss."""
    ranking.require_measure(by)
    return runs[runs.status.isin(["finished", "diverged"])]


def probability_better(runs: pd.DataFrame, task: np.ndarray, first: np.ndarray, second: np.ndarray, by: str) -> float:
    sides = [dict(zip(task[side], side)) for side in (first, second)]
    if len(sides[0]) < len(first) or len(sides[1]) < len(second):
        raise InputError("Each side must match one configuration in a task; name more of its settings.")
    if sides[0].keys() != sides[1].keys():
        raise InputError("The two sides ran on different tasks, so their scores cannot be compared.")
    compared = runs[runs.configuration.isin([*first, *second])]
    scores = dict(list(_settled(compared, by).groupby("configuration")[by]))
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
    task, scores = plan.task[configuration], runs[by]
    low, high = (scores.groupby(task).transform(end).to_numpy() for end in ("min", "max"))
    if baselines is not None:
        env_names = [plan.bases[base].env_name for base, _ in plan.configurations]
        if missing := set(env_names) - baselines.keys():
            raise InputError(f"baselines has no (low, high) for {min(missing)}.")
        low, high = np.array([baselines[name] for name in env_names], float)[configuration].T
        require(high > low, "Each of baselines is (low, high), with the lower first.")
    scaled = (scores.to_numpy() - low) / np.where(high > low, high - low, 1)
    scaled = np.nan_to_num(scaled, nan=np.nanmin(scaled, initial=0))  # no run does worse than one that diverged

    require(len(runs) > 0, "No run has finished yet.")
    choice = number_in_order(map(repr, choices.itertuples(index=False))) if choices.shape[1] else plan.base * 0
    is_diverged, examples, rows = (runs.status == "diverged").to_numpy(), [], []
    for members in runs.groupby(choice[configuration]).indices.values():
        members = members[np.argsort(task[members], kind="stable")]
        by_task = np.split(scaled[members], np.flatnonzero(np.diff(task[members])) + 1)
        examples.append(configuration[members[0]])
        rows.append((len(by_task), *statistics.stratified_iqm(by_task), is_diverged[members].sum()))
    figures = pd.DataFrame(rows, columns=["tasks", "iqm", "ci_low", "ci_high", "diverged"])
    table = choices.iloc[examples].reset_index(drop=True).join(figures)
    return table.iloc[np.lexsort((-table.iqm, -table.tasks, table.diverged > 0))].reset_index(drop=True)
