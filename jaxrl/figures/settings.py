"""The score against each swept setting, which is how to read a random search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxrl.core.settings import require
from jaxrl.figures import selection, style
from jaxrl.figures.selection import Where
from jaxrl.results.result import BaseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MAX_LEVELS = 12
MAX_POINTS, MAX_INTERVALS = 5_000, 24
POINTS_FOR_A_MEDIAN = 8


def plot_settings(
    result: BaseResult,
    names: str | Sequence[str] | None = None,
    *,
    where: Where | None = None,
    by: str = "score",
    ax: style.Target = None,
) -> Any:
    """A panel for each swept setting, with a dot for each configuration and their running median. Returns the axes.

    Up to 24 configurations also show their 95% intervals. The best are starred, unless all tie.

    Args:
        names: The settings to show; all that vary by default.
        where: The configurations to show. It must choose one environment if the sweep has several.
        by: What to rank by and show, as in `summary`.
        ax: An axes for each panel, or an empty figure to fill.
    """
    selection.require_fixed_settings(result)
    table = selection.selected(result, where, by)
    tasks = style.varying(table, result.task_columns)
    if "env" in tasks:
        require(False, f"Scores from several environments share no scale; add where={ {'env': table.env.iloc[0]} }.")
    names = selection.swept(result, names) or style.varying(table, list(result.configurations))
    require(len(names) > 0, "No setting varies here, so there is nothing to plot the score against.")

    axes = style.panels(len(names), ax, style.SINGLE if len(names) == 1 else (3.0, 2.8), sharey=True)
    entries: dict[str, Any] = {}
    for one, name in zip(axes, names):
        entries |= _draw(one, table, name, is_one_task=not tasks)
        is_first = one is axes[0] or (ax is not None and not one.get_shared_y_axes().joined(one, axes[0]))
        style.dress(one, name, selection.measure_label(table) if is_first else "")
    style.legend(style.top_right(axes), [(handle, label) for label, handle in entries.items()])
    return style.returned(axes)


def _draw(ax: "Axes", table: pd.DataFrame, name: str, is_one_task: bool) -> dict[str, Any]:
    """Draws one panel, and returns its marks by their labels."""
    column = table[name]
    is_continuous = style.is_number(column) and column.nunique() > MAX_LEVELS
    if is_continuous:
        ax.set_xscale("log" if style.is_log(column) else "linear")
        bins = int(np.clip(len(table) // POINTS_FOR_A_MEDIAN, 1, MAX_LEVELS))
        table = table.assign(centre=column, x=column, bin=np.ceil(column.rank(pct=True) * bins))
    else:
        codes, labels = style.levels(column)
        every = -(-len(labels) // MAX_LEVELS)
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len("  ".join(labels)) > 40 else {}
        ax.set_xticks(range(len(labels))[::every], [style.plain(text, 20) for text in labels[::every]], **slant)
        ax.set_xlim(-0.5, len(labels) - 0.5)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(table)) * (len(table) > len(labels))
        table = table.assign(centre=codes, x=codes + jitter, bin=codes)

    marks: dict[str, Any] = {}
    ranked = selection.best_first(table)
    sample = selection.spread(ranked, MAX_POINTS)
    size = float(np.clip(45 / len(sample) ** 0.5, 1.5, 5))
    scored, failed = sample[~sample.has_failed & sample.iqm.notna()], sample[sample.has_failed]
    kind = "whole budget" if scored.is_partial.any() else "configuration"
    share = f"{len(sample):,} of {len(table):,}" if len(sample) < len(table) else kind
    for label, rows, colour in (
        ("part of the budget", scored[scored.is_partial], style.FAINT),
        (share, scored[~scored.is_partial], style.BLUE),
    ):
        if len(rows):
            marks[label] = ax.plot(rows.x, rows.iqm, "o", color=colour, markersize=size, alpha=0.7, mew=0)[0]
    if len(table) <= MAX_INTERVALS:
        bars = style.draw_intervals(ax, scored.x, scored.ci_low, scored.ci_high, style.BLUE)
        marks |= {} if bars is None else {"95% interval": bars}
    if len(failed):  # along the foot of the panel, since they have no score to stand at
        causes = " or ".join(cause for cause in ("diverged", "invalid") if np.any(failed.get(cause, 0)))
        foot: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        marks[causes] = ax.plot(failed.x, np.zeros(len(failed)), "x", color=style.RED, ms=4, **foot)[0]

    # Halving lets only the best finish, so a median over scores from different budgets would mislead.
    clean = table[~table.has_failed & table.iqm.notna()]
    medians = clean.groupby("bin")[["centre", "iqm"]].median()
    if 1 < len(medians) < len(clean) and not clean.is_partial.any():
        look: dict[str, Any] = {} if style.is_number(column) else {"linestyle": "", "marker": "_", "ms": 22, "mew": 1.7}
        marks["median"] = ax.plot(medians.centre, medians.iqm, color=style.INK, linewidth=1.5, **look)[0]
    if is_one_task and len(best := selection.leaders(ranked)):
        label, best = "best" if len(best) == 1 else f"{len(best):,} equal best", selection.spread(best, MAX_POINTS)
        size = float(np.clip(24 / len(best) ** 0.25, 5, 12))
        marks[label] = ax.plot(best.x, best.iqm, "*", color=style.RED, markersize=size, mec="white", mew=size / 20)[0]
    if not marks:
        style.say_empty(ax, "No score yet")
    return marks
