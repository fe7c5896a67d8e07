"""A sweep as pandas tables, and as files that pandas opens."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrl.engine.plan import Plan
from jaxrl.results import curves
from jaxrl.results.ledger import Ledger
from jaxrl.storage.files import replacing
from jaxrl.storage.folder import Folder
from jaxrl.storage.table_files import CURVE_RECORDS, replacing_csv

MAX_CSV_CURVE_ROWS = 20_000  # a number takes longer to write as text than a table takes to learn for 100 steps
BLOCK_ROWS = 20_000
OPTIONAL_FIGURES = ("sampled_score", "value_error")  # each has a column only where some run has one
# The columns that stand beside the swept settings.
COLUMNS = {
    *("run", "configuration", "seed", "agent", "env", "steps", "step", "score", "auc", "status", "seeds", "iqm"),
    *("ci_low", "ci_high", "mean", "diverged", "rank", "tied", "at_edge", "generation", "parent", "ancestor", "tasks"),
    *("sampled_score", "value_error", "cut_episodes", "sampled_cut_episodes", "invalid", "ranked_by"),
}


def run_table(plan: Plan, ledger: Ledger, configurations: pd.DataFrame) -> pd.DataFrame:
    is_finished = ledger.iteration == plan.iterations[plan.configuration]
    statuses = pd.Series(["invalid", "diverged", "finished", "stopped", "unfinished"]).array
    status = statuses[np.select([ledger.invalid, ledger.diverged, is_finished, ledger.stopped], [0, 1, 2, 3], 4)]
    table = configurations.iloc[plan.configuration].reset_index(drop=True)
    table.insert(0, "run", np.arange(len(table)))
    table.insert(1, "configuration", plan.configuration)
    table.insert(2, "seed", plan.seed)
    if ledger.has_lineage:
        for name, last in ledger.settings().items():
            table[name] = np.where(np.isnan(last), table[name], last).astype(table[name].dtype)
        table["ancestor"] = _ancestors(plan, ledger)
    steps = ledger.iteration * plan.steps_per_iteration[plan.configuration]
    figures = {name: getattr(ledger, name) for name in OPTIONAL_FIGURES}
    counts = {name: getattr(ledger, name) for name in ("cut_episodes", "sampled_cut_episodes")}
    return table.assign(
        steps=steps,
        score=ledger.score,
        **{name: values for name, values in figures.items() if not np.isnan(values).all()},
        auc=curves.run_areas(plan, ledger),
        **{name: values for name, values in counts.items() if values.any()},
        status=status,
    )


def lineage_table(plan: Plan, ledger: Ledger) -> pd.DataFrame:
    """A row for each member of a population and each generation."""
    rows = [
        pd.DataFrame(
            {
                "run": record.runs,
                "seed": plan.seed[record.runs],
                "step": record.iteration * plan.steps_per_iteration[plan.configuration[record.runs]],
                **record.lineage,
                **{name: getattr(record, name) for name in ("score", *OPTIONAL_FIGURES)},
            }
        )
        for record in ledger.records
        if record.lineage
    ]
    if not rows:
        return pd.DataFrame(columns=["run", "seed", "step", "generation", "parent", "score"])
    table = pd.concat(rows).sort_values(["generation", "run", "step"], kind="stable")
    table = table.drop(columns=[name for name in OPTIONAL_FIGURES if table[name].isna().all()])
    return table.drop_duplicates(["generation", "run"], keep="last").reset_index(drop=True)


def _ancestors(plan: Plan, ledger: Ledger) -> np.ndarray:
    """For each member of a population, the run whose first state its own descends from."""
    ancestor = np.arange(len(plan.seed))
    for _, members in lineage_table(plan, ledger).groupby("generation"):
        ancestor[members.run] = ancestor[members.parent]
    return ancestor


def write_tables(plan: Plan, ledger: Ledger, folder: Folder, runs: pd.DataFrame) -> None:
    """The tables of a sweep's folder. That of the runs comes last, so that the others are there whenever it is."""
    is_reached = curves.is_reached(plan, ledger)
    is_small = is_reached.sum() <= MAX_CSV_CURVE_ROWS
    if is_small and folder.may_write_table("curves.csv"):
        write_csv(curves.all_curves(plan, ledger), folder.path / "curves.csv")
    if not is_small and folder.may_write_table("curves.npy"):
        _write_curve_records(plan, ledger, is_reached, folder.path / "curves.npy")
    if ledger.has_lineage and folder.may_write_table("lineage.csv"):
        write_csv(lineage_table(plan, ledger), folder.path / "lineage.csv")
    if folder.may_write_table("runs.csv"):
        write_csv(runs, folder.run_table)


def _write_curve_records(plan: Plan, ledger: Ledger, is_reached: np.ndarray, path: Path) -> None:
    """The rows of the curves as a NumPy record array, made a few at a time so that they stay in the cache."""
    row = np.dtype([("run", np.int32), ("step", np.int64), *((name, np.float32) for name in ledger.metrics)])
    points = np.arange(plan.options.log_points)
    at_once = max(1, BLOCK_ROWS // len(points))
    with replacing(path, CURVE_RECORDS) as file:
        header = {"descr": row.descr, "fortran_order": False, "shape": (int(is_reached.sum()),)}
        np.lib.format.write_array_header_2_0(file, header)
        for record, is_furthest in ledger.furthest():
            for rows in np.array_split(np.flatnonzero(is_furthest), -(-is_furthest.sum() // at_once)):
                runs = record.runs[rows]
                block = np.empty((len(runs), len(points)), row)
                block["run"], block["step"] = (
                    runs[:, None],
                    curves.steps_at(plan, plan.configuration[runs, None], points),
                )
                for name in row.names[2:]:  # type: ignore[index]
                    block[name] = record.curves[name][rows] if name in record.curves else np.nan
                file.write(block.data if is_reached[runs].all() else block[is_reached[runs]].data)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """A table as CSV. Text that a spreadsheet would run as a formula is marked as text, with an apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    texts = {name: table[name].map(as_text) for name in table if not pd.api.types.is_numeric_dtype(table[name])}
    with replacing_csv(path) as file:
        table.assign(**texts).rename(columns=as_text).to_csv(file, index=False)
