"""The table of configurations, best first."""

import numpy as np
import pandas as pd

from jaxrl.core.showing import SHOWN_ROWS, frame_text
from jaxrl.engine.plan import Plan
from jaxrl.results import edges, ranges, statistics
from jaxrl.results.ledger import Ledger
from jaxrl.results.measures import AREA, ERROR, SAMPLED, SCORE, highest
from jaxrl.results.ranking import Ranking

COUNTS = ("cut_episodes", "sampled_cut_episodes", "diverged", "invalid")


def summary_table(
    plan: Plan, ledger: Ledger, ranked: Ranking, configurations: pd.DataFrame, runs: pd.DataFrame
) -> pd.DataFrame:
    count, judged = len(configurations), np.flatnonzero(ranked.scores.is_judged)
    group = plan.configuration[judged]
    seeds = np.bincount(group, minlength=count)
    returns, errors = plausible_returns(plan, ledger), plausible_errors(plan, ledger)

    is_error = ranked.measure == ERROR
    floor, ceiling = np.where(is_error, errors, returns)
    merit = ranked.merit[judged]
    iqm, low, high = statistics.by_group(merit, group, count, with_interval=True, within=(floor, ceiling))
    mean = np.bincount(group, np.where(np.isnan(merit), floor[group], merit), count) / np.maximum(seeds, 1)
    mean = np.where(np.isfinite(mean) & ~np.isnan(iqm), mean, np.nan)

    others = {}
    for name in (SCORE, SAMPLED, ERROR, AREA):
        if name in runs and (name in (SAMPLED, ERROR) or (ranked.measure != name).any()):
            sign, within = (-1, errors) if name == ERROR else (1, returns)
            values = sign * runs[name].to_numpy()[judged]
            others[name] = sign * statistics.by_group(values, group, count, within=(within[0], within[1]))[0]
    counted = {name: runs[name] for name in ("cut_episodes", "sampled_cut_episodes") if name in runs}
    counted |= {"diverged": ledger.diverged} | ({"invalid": ledger.invalid} if ledger.invalid.any() else {})

    steps = runs.steps.groupby(runs.configuration).min()
    steps_scored = runs.steps.where(runs.score.notna()).groupby(runs.configuration).min()
    table = configurations.assign(
        seeds=seeds,
        steps=steps_scored.fillna(steps).astype(np.int64),
        ranked_by=ranked.measure,
        iqm=np.where(is_error, abs(iqm), iqm),
        ci_low=np.where(is_error, np.maximum(-high, 0), low),
        ci_high=np.where(is_error, abs(low), high),
        mean=np.where(is_error, abs(mean), mean),
        **others,
        **{name: np.bincount(plan.configuration, values, count).astype(int) for name, values in counted.items()},
        rank=ranked.rank,
        tied=_is_tied(plan, ranked, seeds),
        at_edge=np.full(count, "") if ledger.has_lineage else _at_edge(plan, ranked),
    )
    table.insert(0, "configuration", np.arange(count))
    return table.iloc[np.lexsort((ranked.place, plan.task))].reset_index(drop=True)


def ranking_text(plan: Plan, configurations: pd.DataFrame, summary: pd.DataFrame) -> str:
    """The leading rows of each task, without the columns that say nothing."""
    place = summary.groupby(plan.task[summary.configuration]).cumcount()
    shown = summary[place < max(SHOWN_ROWS // (plan.task.max() + 1), 1)].head(10 * SHOWN_ROWS)
    measure, *more = summary.ranked_by.unique()
    columns = [
        *["rank"] * (len(summary) > 1),
        *(name for name, column in configurations.items() if column.nunique(dropna=False) > 1),
        *["ranked_by"] * bool(more),
        "iqm",
        *["ci_low", "ci_high"] * bool(summary.ci_low.notna().any()),
        *(name for name in (SCORE, SAMPLED, ERROR, AREA) if name in summary and (more or name != measure)),
        "seeds",
        "steps",
        *(name for name in COUNTS if name in summary and summary[name].any()),
        *["mean_gap"] * ("mean_gap" in summary),
        *["tied"] * bool(summary.tied.any()),
    ]
    table = shown.assign(tied=np.where(shown.tied, "yes", ""))[columns]
    rest = len(summary) - len(shown)
    text = frame_text(table.rename(columns={"iqm": "iqm" if more else f"{measure} (iqm)"}))
    return text + f"\n... and {rest:,} more configurations." * bool(rest)


def plausible_returns(plan: Plan, ledger: Ledger) -> np.ndarray:
    """[2, configuration]: the lowest and the highest return that another seed might get."""
    return ranges.plausible_range(plan, ledger, ledger.score, ledger.sampled_score)


def plausible_errors(plan: Plan, ledger: Ledger) -> np.ndarray:
    """[2, configuration]: the same for the value error, negated so that higher is better."""
    task, count = plan.task[plan.configuration], len(plan.task)
    is_known = np.bincount(task, ~np.isnan(ledger.value_error), count) >= ranges.ENOUGH_RUNS
    worst = np.where(is_known, highest(ledger.value_error, task, count), np.inf)
    return np.array([-worst[plan.task], np.zeros(count)])


def _is_tied(plan: Plan, ranked: Ranking, seeds: np.ndarray) -> np.ndarray:
    """Marks the leaders of each task and those that the seeds do not tell from them, wherever that is several."""
    leaders = np.flatnonzero(ranked.place == 1)
    leader, judged = leaders[np.argsort(plan.task[leaders])][plan.task], ranked.scores.is_judged
    is_behind = statistics.is_clearly_below(ranked.merit[judged], plan.configuration[judged], leader)
    is_rival = (ranked.failed == 0) & (ranked.completion == 1) & (seeds > 1)
    is_tied = ((ranked.tier == 1) | (is_rival & ~is_behind)) & ~np.isnan(ranked.typical)
    return np.asarray(is_tied & (np.bincount(plan.task, is_tied) > 1)[plan.task])


def _at_edge(plan: Plan, ranked: Ranking) -> np.ndarray:
    names = np.full(len(plan.task), "", object)
    leaders = np.flatnonzero((ranked.tier == 1) & ~np.isnan(ranked.typical))
    sizes = np.bincount(plan.task)
    for task, rows in pd.Series(leaders).groupby(plan.task[leaders]).indices.items():
        if len(rows) < sizes[task]:  # where all are equal, none leads
            names[leaders[rows]] = ", ".join(edges.edge_settings(plan, leaders[rows]))
    return names
