"""A sweep as pandas tables, and as files that pandas opens."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrl.engine.plan import ENV_PREFIX, Plan
from jaxrl.results import ranking, statistics
from jaxrl.results.ledger import Ledger
from jaxrl.storage.files import Arrays, replacing
from jaxrl.storage.folder import Folder

EDGE_SHARE = 0.05
MAX_CSV_CURVE_ROWS = 20_000  # a number takes longer to write as text than a table takes to learn for 100 steps
BLOCK_ROWS = 20_000
# The columns that stand beside the swept settings.
COLUMNS = {
    *("run", "configuration", "seed", "agent", "env", "steps", "step", "score", "auc", "status", "seeds", "iqm"),
    *("ci_low", "ci_high", "mean", "diverged", "rank", "tied", "at_edge", "generation", "parent", "ancestor", "tasks"),
}


def label(value: Any) -> Any:
    """A setting's value as a table shows it: numbers, text and tuples as they are, anything else by its name."""
    if value is None or isinstance(value, bool | int | float | str | tuple):
        return value
    return getattr(value, "__name__", None) or " ".join(repr(value).split())


def label_column(values: list[Any]) -> pd.Series:
    """The labels of some values. None stays None, where pandas would make it NaN."""
    labels = [label(value) for value in values]
    return pd.Series(labels, dtype=object if None in labels else None)


def configuration_table(plan: Plan) -> pd.DataFrame:
    """A row for each configuration, and a column for all that tells them apart."""
    columns: dict[str, Any] = {}
    for role in ("agent", "env"):
        names = [getattr(base, f"{role}_name") for base in plan.bases]
        if len(set(names)) > 1:
            columns[role] = pd.Series(names).array[plan.base]
    for name in plan.names:
        values, index = plan.column(name)
        columns[name] = label_column(values).iloc[index].reset_index(drop=True)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(plan.configurations)))


def run_table(plan: Plan, ledger: Ledger, configurations: pd.DataFrame) -> pd.DataFrame:
    is_finished = ledger.iteration == plan.iterations[plan.configuration]
    statuses = pd.Series(["diverged", "finished", "stopped", "unfinished"]).array
    status = statuses[np.select([ledger.diverged, is_finished, ledger.stopped], [0, 1, 2], 3)]
    table = configurations.iloc[plan.configuration].reset_index(drop=True)
    table.insert(0, "run", np.arange(len(table)))
    table.insert(1, "configuration", plan.configuration)
    table.insert(2, "seed", plan.seed)
    if ledger.has_lineage:
        for name, last in ledger.settings().items():
            table[name] = np.where(np.isnan(last), table[name], last).astype(table[name].dtype)
        table["ancestor"] = _ancestors(plan, ledger)
    steps = ledger.iteration * plan.steps_per_iteration[plan.configuration]
    return table.assign(steps=steps, score=ledger.score, auc=ranking.run_areas(plan, ledger), status=status)


def curve_table(plan: Plan, runs: np.ndarray, curves: Arrays, is_shown: np.ndarray) -> pd.DataFrame:
    """A row for each marked entry of `is_shown`, which like each curve is [one of `runs`, log point]."""
    row, point = np.nonzero(is_shown)
    step = _steps(plan, plan.configuration[runs[row]], point)
    return pd.DataFrame({"run": runs[row], "step": step} | {name: rows[is_shown] for name, rows in curves.items()})


def all_curves(plan: Plan, ledger: Ledger) -> pd.DataFrame:
    """A row for each log point that each run has passed."""
    curves = ledger.curves(plan.options.log_points)
    return curve_table(plan, np.arange(len(plan.seed)), curves, _is_reached(plan, ledger))


def _is_reached(plan: Plan, ledger: Ledger) -> np.ndarray:
    return np.asarray(np.arange(plan.options.log_points) < ranking.points_reached(plan, ledger)[:, None])


def _steps(plan: Plan, configuration: np.ndarray, point: np.ndarray) -> np.ndarray:
    total = plan.iterations[configuration]
    iteration = (point + 1) * total // np.minimum(total, plan.options.log_points)
    return np.asarray(iteration * plan.steps_per_iteration[configuration])


def summary_table(
    plan: Plan, ledger: Ledger, configurations: pd.DataFrame, runs: pd.DataFrame, by: str
) -> pd.DataFrame:
    ranked, count = ranking.rank(plan, ledger, by), len(configurations)
    iqm, low, high = statistics.by_group(runs[by].to_numpy(), plan.configuration, count, with_interval=True)
    other = "auc" if by == "score" else "score"
    grouped = runs.groupby("configuration")
    steps_scored = runs.steps.where(runs.score.notna()).groupby(runs.configuration).min()
    table = configurations.assign(
        seeds=grouped[by].count(),
        steps=steps_scored.fillna(grouped["steps"].min()).astype(np.int64),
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
    if not ledger.has_lineage:
        judged = leaders[~np.isnan(iqm[leaders])]
        at_edge[judged] = [", ".join(edge_settings(plan, one)) for one in judged]
    table["at_edge"] = at_edge
    table.insert(0, "configuration", np.arange(count))
    return table.iloc[ranked.order].reset_index(drop=True)


def edge_settings(plan: Plan, configuration: int) -> list[str]:
    """The agent's settings that lie at an end of the range searched, where the setting itself allows more.

    On a grid that is its least or its greatest value. A draw never lands on an end, so there it is enough to be near.
    """
    base, settings = plan.configurations[configuration]
    found = []
    for name, (low, high, is_log) in plan.spans.items():
        value = settings.get(name)
        if name.startswith(ENV_PREFIX) or not isinstance(value, int | float):
            continue
        is_low, is_high = value == low, value == high
        if name in plan.drawn:
            position = np.log(value / low) / np.log(high / low) if is_log else (value - low) / (high - low)
            is_low, is_high = position <= EDGE_SHARE, position >= 1 - EDGE_SHARE
        field = getattr(plan.bases[base].agent, "fields", {}).get(name)
        limits = field.within[:2] if field else ()
        if (is_low and low not in limits) or (is_high and high not in limits):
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


def _ancestors(plan: Plan, ledger: Ledger) -> np.ndarray:
    """For each member of a population, the run whose first state its own descends from."""
    ancestor = np.arange(len(plan.seed))
    for _, members in lineage_table(plan, ledger).groupby("generation"):
        ancestor[members.run] = ancestor[members.parent]
    return ancestor


def write_tables(plan: Plan, ledger: Ledger, folder: Folder, runs: pd.DataFrame) -> None:
    """The tables of a sweep's folder. That of the runs comes last, so that the others are there whenever it is."""
    is_reached = _is_reached(plan, ledger)
    if is_reached.sum() <= MAX_CSV_CURVE_ROWS:
        write_csv(all_curves(plan, ledger), folder.path / "curves.csv")
    else:
        _write_curve_records(plan, ledger, is_reached, folder.path / "curves.npy")
    if ledger.has_lineage:
        write_csv(lineage_table(plan, ledger), folder.path / "lineage.csv")
    write_csv(runs, folder.run_table)


def _write_curve_records(plan: Plan, ledger: Ledger, is_reached: np.ndarray, path: Path) -> None:
    """The rows of the curves as a NumPy record array, made a few at a time so that they stay in the cache."""
    record = np.dtype([("run", np.int32), ("step", np.int64), *((name, np.float32) for name in ledger.metrics)])
    points = np.arange(plan.options.log_points)
    at_once = max(1, BLOCK_ROWS // len(points))
    with replacing(path) as file:
        header = {"descr": record.descr, "fortran_order": False, "shape": (int(is_reached.sum()),)}
        np.lib.format.write_array_header_2_0(file, header)
        for outcome, is_furthest in ledger.furthest():
            for rows in np.array_split(np.flatnonzero(is_furthest), -(-is_furthest.sum() // at_once)):
                runs = outcome.runs[rows]
                block = np.empty((len(runs), len(points)), record)
                block["run"], block["step"] = runs[:, None], _steps(plan, plan.configuration[runs, None], points)
                for name in record.names[2:]:  # type: ignore[index]
                    block[name] = outcome.curves[name][rows] if name in outcome.curves else np.nan
                file.write(block.data if is_reached[runs].all() else block[is_reached[runs]].data)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A table as CSV. Text that a spreadsheet would run as a formula is marked as text, with an apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    texts = {name: table[name].map(as_text) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    with replacing(path) as file:
        table.assign(**texts).rename(columns=as_text).to_csv(file, index=False)
