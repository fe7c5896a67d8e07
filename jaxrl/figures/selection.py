"""The rows of a result's summary that a plot shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxrl.core.errors import unknown
from jaxrl.core.settings import require
from jaxrl.results.measures import AREA, ERROR, SAMPLED, SCORE
from jaxrl.results.result import BaseResult

Where = Mapping[str, Any]
MEASURE_NAMES = {SCORE: "score", SAMPLED: "sampled score", ERROR: "value error", AREA: "mean training return"}


def selected(result: BaseResult, where: Where | None, by: str) -> pd.DataFrame:
    """The matching rows of the summary, indexed and ordered by configuration.

    `summary_row` keeps the summary's order, `has_failed` marks a run that diverged or is invalid, and `is_partial`
    a budget cut short.
    """
    plan = result.plan
    table = result.summary(by).reset_index(names="summary_row").set_index("configuration").sort_index()
    has_failed = table.diverged + table.get("invalid", 0) > 0
    is_partial = (table.steps < plan.iterations * plan.steps_per_iteration) & ~has_failed
    return table.assign(has_failed=has_failed, is_partial=is_partial).iloc[result.select(where)]


def measures(table: pd.DataFrame) -> list[str]:
    """The figures that some rows are ranked by. A task without a score has no say, unless all are such."""
    used = set(table.ranked_by[table.iqm.notna()]) or set(table.ranked_by)
    return [name for name in MEASURE_NAMES if name in used]


def measure_label(table: pd.DataFrame) -> str:
    """What the column `iqm` holds, for an axis."""
    names = measures(table)
    return " or ".join(MEASURE_NAMES[name] for name in names).capitalize() + " (lower is better)" * (names == [ERROR])


def plays_greedily(result: BaseResult, run: int, by: str = SCORE) -> bool:
    """Whether the score that a run is ranked by is that of its greedy play. "auc" goes by the final score's."""
    summary = result.summary(SCORE if by == AREA else by)
    is_sampled = summary.ranked_by[summary.configuration == result.plan.configuration[run]].item() == SAMPLED
    return not is_sampled or bool(np.isnan(result.ledger.sampled_score[run]))


def swept(result: BaseResult, names: str | Sequence[str] | None) -> list[str]:
    """One name, several or none, as a list of swept settings."""
    listed = [] if names is None else [names] if isinstance(names, str) else list(names)
    for name in listed:
        if name not in list(result.configurations):
            raise unknown("swept setting", name, result.configurations)
    return listed


def require_fixed_settings(result: BaseResult) -> None:
    require(not result.ledger.has_lineage, "A population's settings change as it trains; plot_lineage shows them.")


def best_first(table: pd.DataFrame) -> pd.DataFrame:
    """Equals within a task keep the summary's order, which is by lot. Those of different tasks go by their figures."""
    shortfall = np.where(table.ranked_by == ERROR, table.iqm, -table.iqm)
    return table.iloc[np.lexsort((table.summary_row, shortfall, table["rank"]))]


def leaders(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of one task that share the best rank among them. Where all do, none leads."""
    is_first = table["rank"] == table["rank"].min()
    return table[is_first & ~is_first.all() & table.iqm.notna() & ~table.has_failed]


def spread(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows, evenly spaced from the first to the last."""
    return table.iloc[np.linspace(0, len(table) - 1, min(count, len(table))).round().astype(int)]
