"""A sweep as pandas tables, and as CSV files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrl.results import ranking, statistics
from jaxrl.results.ledger import Ledger
from jaxrl.results.plan import ENV_PREFIX, Plan
from jaxrl.storage.files import Arrays, replacing

EDGE_SHARE = 0.05
CSV_BLOCK = 50_000


def label(value: Any) -> Any:
    """A setting's value as a table shows it: numbers, text and tuples as they are, anything else by its name."""
    if value is None or isinstance(value, bool | int | float | str | tuple):
        return value
    return getattr(value, "__name__", None) or " ".join(repr(value).split())


def configuration_table(plan: Plan) -> pd.DataFrame:
    """A row for each configuration, and a column for all that tells them apart."""
    columns: dict[str, Any] = {}
    for role in ("agent", "env"):
        names = [getattr(base, f"{role}_name") for base in plan.bases]
        if len(set(names)) > 1:
            columns[role] = [names[base] for base, _ in plan.configurations]

    def inherited(base: int, name: str) -> Any:
        owner = plan.bases[base].env if name.startswith(ENV_PREFIX) else plan.bases[base].agent
        return getattr(owner, name.removeprefix(ENV_PREFIX), np.nan)

    for name in plan.names:
        values = [label(given[name] if name in given else inherited(base, name)) for base, given in plan.configurations]
        columns[name] = pd.Series(values, dtype=object if None in values else None)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(plan.configurations)))


def run_table(plan: Plan, ledger: Ledger, configurations: pd.DataFrame) -> pd.DataFrame:
    is_finished = ledger.iteration == plan.iterations[plan.configuration]
    status = np.select(
        [ledger.diverged, is_finished, ledger.stopped], ["diverged", "finished", "stopped"], "unfinished"
    )
    table = configurations.iloc[plan.configuration].reset_index(drop=True)
    table.insert(0, "run", np.arange(len(table)))
    table.insert(1, "configuration", plan.configuration)
    table.insert(2, "seed", plan.seed)
    steps = ledger.iteration * plan.steps_per_iteration[plan.configuration]
    return table.assign(steps=steps, score=ledger.score, auc=ranking.run_areas(plan, ledger), status=status)


def curve_table(plan: Plan, runs: np.ndarray, curves: Arrays, is_shown: np.ndarray) -> pd.DataFrame:
    """A row for each marked entry of `is_shown`, which like each curve is [one of `runs`, log point]."""
    row, point = np.nonzero(is_shown)
    configuration = plan.configuration[runs[row]]
    total = plan.iterations[configuration]
    step = (point + 1) * total // np.minimum(total, plan.options.log_points) * plan.steps_per_iteration[configuration]
    return pd.DataFrame({"run": runs[row], "step": step} | {name: rows[is_shown] for name, rows in curves.items()})


def summary_table(
    plan: Plan, ledger: Ledger, configurations: pd.DataFrame, runs: pd.DataFrame, by: str
) -> pd.DataFrame:
    ranked, count = ranking.rank(plan, ledger, by), len(configurations)
    iqm, low, high = statistics.by_group(runs[by].to_numpy(), plan.configuration, count, with_interval=True)
    other = "auc" if by == "score" else "score"
    grouped = runs.groupby("configuration")
    table = configurations.assign(
        seeds=grouped[by].count(),
        steps=grouped["steps"].min(),
        iqm=iqm,
        ci_low=low,
        ci_high=high,
        mean=grouped[by].mean(),
        **{other: statistics.by_group(runs[other].to_numpy(), plan.configuration, count)[0]},
        diverged=ranked.diverged,
        rank=ranked.rank,
    )
    leaders = ranked.order[ranked.rank[ranked.order] == 1]
    leader = leaders[ranked.task]
    is_rival = (ranked.rank > 1) & (ranked.diverged == 0) & (ranked.completion == 1)
    is_tied = is_rival & ((high >= low[leader]) | (iqm >= iqm[leader]))
    is_tied[leader[is_tied]] = True
    table["tied"] = is_tied
    at_edge = np.full(count, "", object)
    at_edge[leaders] = [", ".join(edge_settings(plan, one)) for one in leaders]
    table["at_edge"] = at_edge
    table.insert(0, "configuration", np.arange(count))
    return table.iloc[ranked.order].reset_index(drop=True)


def edge_settings(plan: Plan, configuration: int) -> list[str]:
    """The agent's settings that lie at an end of the range searched, where the setting itself allows more."""
    base, settings = plan.configurations[configuration]
    found = []
    for name, (low, high, is_log) in plan.spans.items():
        value = settings.get(name)
        if name.startswith(ENV_PREFIX) or not isinstance(value, int | float):
            continue
        position = np.log(value / low) / np.log(high / low) if is_log else (value - low) / (high - low)
        field = getattr(plan.bases[base].agent, "fields", {}).get(name)
        limits = field.within[:2] if field else ()
        if (position <= EDGE_SHARE and low not in limits) or (position >= 1 - EDGE_SHARE and high not in limits):
            found.append(name)
    return found


def lineage_table(plan: Plan, ledger: Ledger) -> pd.DataFrame:
    """A row for each member of a population and each generation."""
    rows = [
        pd.DataFrame(
            {
                "run": outcome.runs,
                "seed": plan.seed[outcome.runs],
                "step": outcome.iteration * plan.steps_per_iteration[plan.configuration[outcome.runs]],
                **outcome.lineage,
                "score": outcome.score,
            }
        )
        for outcome in ledger.outcomes
        if outcome.lineage
    ]
    if not rows:
        return pd.DataFrame(columns=["run", "seed", "step", "generation", "parent", "score"])
    table = pd.concat(rows).sort_values(["generation", "run", "step"], kind="stable")
    return table.drop_duplicates(["generation", "run"], keep="last").reset_index(drop=True)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A table as CSV. Text that a spreadsheet would run as a formula is marked as text, with an apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    is_text = [not pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]
    table = table.assign(**{name: table[name].map(as_text) for name in table.columns[is_text]}).rename(columns=as_text)
    with replacing(path) as file:
        if any(is_text):
            table.to_csv(file, index=False)
            return
        # Curves run to millions of numbers, which one format operation writes several times faster than pandas.
        table.head(0).to_csv(file, index=False, lineterminator="\n")
        line = b",".join(b"%d" if dtype.kind in "iu" else b"%.7g" for dtype in table.dtypes) + b"\n"
        for first in range(0, len(table), CSV_BLOCK):
            block = table.iloc[first : first + CSV_BLOCK].to_numpy(object)
            file.write(line * len(block) % tuple(block.ravel()))
