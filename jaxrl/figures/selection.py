"""The rows of a result's summary that a plot shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxrl.core.errors import unknown
from jaxrl.core.settings import require
from jaxrl.results.result import BaseResult

Where = Mapping[str, Any]
MEASURE_LABELS = {"score": "Score", "auc": "Mean training return"}


def selected(result: BaseResult, where: Where | None, by: str) -> pd.DataFrame:
    """The matching rows of the summary, indexed and ordered by configuration. `is_partial` marks a budget cut short."""
    plan = result.plan
    table = result.summary(by).set_index("configuration").sort_index()
    is_partial = (table.steps < plan.iterations * plan.steps_per_iteration) & (table.diverged == 0)
    return table.assign(is_partial=is_partial).iloc[result.select(where)]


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
    return table.sort_values("rank", kind="stable")


def spread(table: pd.DataFrame, count: int) -> pd.DataFrame:
    """At most `count` rows, evenly spaced from the first to the last."""
    return table.iloc[np.linspace(0, len(table) - 1, min(count, len(table))).round().astype(int)]
