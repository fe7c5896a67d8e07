"""Tables and JSON on standard output."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from jaxrl.core.showing import SHOWN_ROWS, frame_text, table_text

if TYPE_CHECKING:
    import pandas as pd

    from jaxrl.sweeps.result import Result


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: Sequence[str] = ()) -> None:
    print(table_text(header, rows, text_columns))


def print_frame(table: "pd.DataFrame") -> None:
    print(frame_text(table))


def print_json(**parts: Any) -> None:
    """One JSON object. Tables become lists of rows, and NaN becomes null."""
    json.dump(_plain(parts), sys.stdout, default=str, allow_nan=False)
    print()


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_result(result: "Result", by: str, as_json: bool, exact: bool = False, **more: Any) -> None:
    from jaxrl.results.summary import ranking_text

    summary = result.summary(by)
    if exact:
        gaps = result.exact().groupby("configuration").gap.agg(lambda gaps: gaps.mean(skipna=False))
        summary["mean_gap"] = summary.configuration.map(gaps)
    tasks = int(result.plan.task.max()) + 1
    is_over = (result.runs.status != "unfinished").all() and (result.runs.status == "finished").any()
    overall = result.aggregate(by) if 1 < tasks < len(summary) and is_over else None
    if as_json:
        tables = {"summary": summary, "runs": result.runs, "aggregate": overall}
        print_json(folder=result.folder, timing=result.timing._asdict(), notes=result.notes(by), **tables, **more)
        return

    print(ranking_text(result.plan, result.configurations, summary))
    if overall is not None:
        print("\nOver all tasks, with each scaled from 0 to 1:")
        print_frame(overall.head(SHOWN_ROWS))
    notes = [*result.notes(by), *_odds(result, summary, by, tasks), *_pace(result)]
    print("\n" * bool(notes) + "".join(f"{note}\n" for note in notes), end="")


def _odds(result: "Result", summary: "pd.DataFrame", by: str, tasks: int) -> list[str]:
    leaders = summary.configuration[:2].tolist()
    is_settled = (result.runs.status[result.runs.configuration.isin(leaders)] == "finished").all()
    is_order_clear = summary["rank"][:3].tolist() in ([1, 2], [1, 2, 3])  # one leader and one second
    if tasks > 1 or not is_order_clear or summary.seeds[:2].min() < 2 or not is_settled:
        return []
    odds = result.probability_better(leaders[0], leaders[1], by)
    return [f"A run of the leader beats one of the second with probability {odds:.2f}."]


def _pace(result: "Result") -> list[str]:
    from jaxrl.sweeps.progress import count

    timing = result.timing
    if not timing.steps:
        return []
    pace = count(timing.steps / timing.training_seconds)
    return [
        f"Trained {count(timing.steps)} steps in {timing.training_seconds:.1f} s ({pace} steps/s), "
        f"after {timing.compiling_seconds:.1f} s of compiling."
    ]
