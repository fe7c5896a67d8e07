"""Tables and JSON on standard output."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from jaxrl.sweeps.result import Result

SHOWN_ROWS = 20
FIGURES = ("score", "sampled_score", "value_error", "auc")
COUNTS = ("cut_episodes", "sampled_cut_episodes", "diverged", "invalid")


def cell(value: Any) -> str:
    """A value as it would be typed on the command line; a dash for a figure that does not exist."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, tuple):
        return "x".join(map(str, value)) or "()"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    text = f"{value:,}" if isinstance(value, int) else str(value)
    return text if text.isprintable() else repr(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: Sequence[str] = ()) -> None:
    """Aligned columns that are never cut to fit. Those of text go to the left."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        sides = (str.ljust if name in text_columns else str.rjust for name in header)
        print("  ".join(side(text, width) for side, text, width in zip(sides, line, widths)).rstrip())


def print_frame(table: "pd.DataFrame") -> None:
    rows = table.astype(object).to_numpy().tolist()
    text_columns = [name for name in table if all(isinstance(value, str) for value in table[name])]
    print_table(list(table), rows, text_columns)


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

    _print_ranking(result, summary, tasks)
    if overall is not None:
        print("\nOver all tasks, with each scaled from 0 to 1:")
        print_frame(overall.head(SHOWN_ROWS))
    notes = [*result.notes(by), *_odds(result, summary, by, tasks), *_pace(result)]
    print("\n" * bool(notes) + "".join(f"{note}\n" for note in notes), end="")


def _print_ranking(result: "Result", summary: "pd.DataFrame", tasks: int) -> None:
    varied = [name for name, column in result.configurations.items() if column.nunique(dropna=False) > 1]
    place = summary.groupby(result.plan.task[summary.configuration]).cumcount()
    shown = summary[place < max(SHOWN_ROWS // tasks, 1)].head(10 * SHOWN_ROWS)
    measure, *more = summary.ranked_by.unique()
    others = [name for name in FIGURES if name in summary and (more or name != measure)]
    optional = [name for name in COUNTS if name in summary and summary[name].any()] + ["mean_gap"] * (
        "mean_gap" in summary
    )
    columns = ["rank", *varied, *["ranked_by"] * bool(more), "iqm", "ci_low", "ci_high", *others, "seeds", "steps"]
    print_frame(shown[columns + optional].rename(columns={"iqm": "iqm" if more else f"{measure} (iqm)"}))
    if len(shown) < len(summary):
        print(f"... and {len(summary) - len(shown):,} more configurations.")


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
