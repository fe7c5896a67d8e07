"""Values and tables as plain text."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 20


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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


def table_text(header: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: Sequence[str] = ()) -> str:
    """Aligned columns that are never cut to fit. Those of text go to the left."""
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    sides = [str.ljust if name in text_columns else str.rjust for name in header]
    return "\n".join(
        "  ".join(side(text, width) for side, text, width in zip(sides, line, widths)).rstrip()
        for line in [lines[0], ["-" * width for width in widths], *lines[1:]]
    )


def frame_text(table: "pd.DataFrame") -> str:
    text_columns = [name for name in table if all(isinstance(value, str) for value in table[name])]
    return table_text(list(table), table.astype(object).to_numpy().tolist(), text_columns)
