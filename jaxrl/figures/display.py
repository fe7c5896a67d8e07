"""A result's ranking as HTML, for notebooks and the report. All text is escaped here."""

from html import escape

import numpy as np
import pandas as pd

from jaxrl.core.showing import counted
from jaxrl.figures import selection, style
from jaxrl.figures.selection import MEASURE_NAMES
from jaxrl.results.measures import SAMPLED, SCORE
from jaxrl.results.result import BaseResult

NOTEBOOK_ROWS = 10
MAX_CELL = 120
COUNTS = {
    "cut_episodes": "cut episodes",
    "sampled_cut_episodes": "cut sampled episodes",
    "diverged": "diverged",
    "invalid": "invalid",
}


def headline(result: BaseResult) -> str:
    """What was trained on what, in plain text."""

    def listed(names: list[str]) -> str:
        names = list(dict.fromkeys(names))
        return ", ".join(names[:4]) + (f" and {len(names) - 4:,} more" if len(names) > 4 else "")

    bases = result.plan.bases
    return f"{listed([base.agent_name for base in bases])} on {listed([base.env_name for base in bases])}"


def result_html(result: BaseResult) -> str:
    size = f"{counted(len(result.plan.seed), 'run')} in {counted(len(result.plan.configurations), 'configuration')}"
    return f"<div><p><b>{escape(headline(result))}</b>: {size}</p>{ranking_html(result, 'score', NOTEBOOK_ROWS)}</div>"


def ranking_html(result: BaseResult, by: str, max_rows: int) -> str:
    """The leaders of each task as a table, with the notes that a reader needs beside it."""
    summary = result.summary(by)
    # Places are cut before tasks are, so that one task cannot fill the table.
    place = summary.groupby(result.plan.task[summary.configuration]).cumcount()
    rows = summary.loc[place.nsmallest(max_rows).index.sort_values()]
    columns = {"rank": rows["rank"]}
    if not result.ledger.has_lineage:
        columns |= {name: rows[name].astype(object) for name in result.configurations}
    else:  # the settings that a member began with say little about it
        columns["member"] = rows.configuration
    names, ranked_by = selection.measures(rows), rows.ranked_by.map(MEASURE_NAMES)
    figures = {
        **({"ranked by": ranked_by} if len(names) > 1 else {}),
        "IQM" if len(names) > 1 else selection.measure_label(rows).lower(): rows.iqm.map(_figure),
        "95% interval": [_interval(low, high) for low, high in zip(rows.ci_low, rows.ci_high)],
        **{_heading(name, rows): rows[name].map(_figure) for name in MEASURE_NAMES if name in rows and [name] != names},
        **{name: rows[name].map("{:,}".format) for name in ("seeds", "steps")},
    }
    if rows.tied.any():
        figures["tied"] = np.where(rows.tied, "yes", "")
    figures |= {text: rows[name].map("{:,}".format) for name, text in COUNTS.items() if np.any(rows.get(name, 0))}
    named = [*columns.items(), *figures.items()]
    head = "".join(f"<th>{escape(name)}</th>" for name, _ in named)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in zip(*(values for _, values in named)))
    notes = result.notes(by)
    if len(rows) < len(summary):
        notes = [f"The leading {len(rows):,} of {len(summary):,} configurations; result.summary() has all.", *notes]
    paragraphs = "".join(f'<p class="note">{escape(note)}</p>' for note in notes)
    return f'<table class="dataframe"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>{paragraphs}'


def _heading(measure: str, rows: pd.DataFrame) -> str:
    return "greedy score" if measure == SCORE and SAMPLED in rows else MEASURE_NAMES[measure]


def _figure(value: float) -> str:
    return style.shown(value, 4)


def _interval(low: float, high: float) -> str:
    if np.isinf(low) and np.isinf(high):
        return "unbounded"
    if np.isinf(low) or np.isinf(high):
        return f"at most {_figure(high)}" if np.isinf(low) else f"at least {_figure(low)}"
    return "–" if np.isnan(low) else f"{_figure(low)} to {_figure(high)}"


def _cell(value: object) -> str:
    text = style.shown(value, 6)
    return f"<td>{escape(text if len(text) <= MAX_CELL else text[: MAX_CELL - 1] + '…')}</td>"
