"""Learning curves."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxrl.core.errors import unknown, whole_number
from jaxrl.core.settings import require
from jaxrl.figures import selection, style
from jaxrl.figures.selection import Where
from jaxrl.results import ranges, statistics
from jaxrl.results.curves import has_new_return, held, is_reached, return_heights
from jaxrl.results.result import BaseResult
from jaxrl.results.summary import plausible_returns

if TYPE_CHECKING:
    from matplotlib.axes import Axes


TOP = 5
MAX_LINES = 300
MAX_TASK_PANELS = 6
METRIC_LABELS = {"episode_return": "Training return", "td_error": "TD error", "mean_q": "Mean Q"}


def plot_curves(
    result: BaseResult,
    metric: str = "episode_return",
    *,
    where: Where | None = None,
    color: str | None = None,
    top: int | None = None,
    by: str = "score",
    smooth: int = 1,
    ax: style.Target = None,
) -> Any:
    """Learning curves: each configuration's interquartile mean over seeds, in a band that is its 95% interval.

    Up to eight configurations are all named. Of more, the best five are, over the others in grey, and only the best
    has its band; or, if they differ in one number alone, all are coloured by it. Each task has a panel.
    Returns the axes.

    Args:
        metric: Any column of `result.curves`.
        where: The configurations to show, as in `{"gamma": 0.99}`.
        color: A swept setting to colour every line by.
        top: How many of the best to name, by "score" or "auc" as `by` says.
        smooth: Each run is first averaged over this many log points, centred on the one drawn.
        ax: An axes for each panel, or an empty figure to fill.
    """
    curves = _Curves(result, metric, whole_number("smooth", smooth))
    table = selection.selected(result, where, by)
    selection.swept(result, color)
    require(color is None or top is None, "Give color or top, not both.")
    top = None if top is None else whole_number("top", top, 1, len(style.COLOURS))
    if color is not None:
        selection.require_fixed_settings(result)

    facets = _facets(table, result.task_columns)
    names = [name for name in style.varying(table, list(result.configurations)) if name not in facets]
    if result.ledger.has_lineage:  # its members leave their first settings behind
        table, names = table.assign(member=table.index), ["member"]
    parts = style.split(table, facets)
    if color is None and top is None and names and len(table[names].drop_duplicates()) > len(style.COLOURS):
        is_one_number = len(names) == 1 and style.is_number(table[names[0]]) and not result.ledger.has_lineage
        color, top = (names[0], None) if is_one_number else (None, TOP)

    # With a choice of the best in each panel, each needs its own key.
    size = style.SINGLE if len(parts) == 1 else (5.0, 2.7) if top else style.ONE_OF_SEVERAL
    axes = style.panels(len(parts), ax, size, columns=(1 if len(parts) < 4 else 2) if top else 3)
    if top is not None:
        for one, part in zip(axes, parts):
            _draw_leaders(one, curves, selection.best_first(part), names, top)
    elif color is not None and style.is_number(table[color]) and table[color].nunique() > len(style.COLOURS):
        _draw_spectrum(axes, curves, parts, table[color])
    else:
        _draw_groups(axes, curves, parts, table, names if color is None else [color])

    for one, part in zip(axes, parts):
        title = style.named(part.iloc[0], facets)
        style.dress(one, "Steps", METRIC_LABELS.get(metric, metric.replace("_", " ").capitalize()), title)
        style.count_steps(one)
        if not np.isfinite(one.dataLim.intervaly).all():
            style.say_empty(one, "Nothing has been logged yet")
    return style.returned(axes)


class _Curves:
    """One metric of every run, summarised for a configuration at a time, so that only those drawn cost anything."""

    def __init__(self, result: BaseResult, metric: str, smooth: int) -> None:
        plan, ledger = result.plan, result.ledger
        if ledger.metrics and metric not in ledger.metrics:
            raise unknown("metric", metric, ledger.metrics)
        self.plan, self.smooth, self.is_return = plan, smooth, metric == ranges.RETURN
        self.is_reached, self.has_failed = is_reached(plan, ledger), ledger.diverged | ledger.invalid
        if self.is_return:
            self.rows, self.is_measured = return_heights(plan, ledger), has_new_return(plan, ledger)
            self.within = plausible_returns(plan, ledger)
        else:
            self.rows = ledger.curves(plan.options.log_points).get(metric, np.full(self.is_reached.shape, np.nan))
            self.is_measured, self.within = np.isfinite(self.rows), ranges.plausible_range(plan, ledger, metric=metric)

    def of(self, configuration: int, with_interval: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """The steps at which there is a figure, and [centre, low, high] at each.

        Leaving out a run that has no new value would favour those whose episodes are short. So it stays where it was,
        and the line waits until every run has a value. A run that failed counts as the lowest return from then on.
        """
        runs = np.flatnonzero(self.plan.configuration == configuration)
        is_reached, has_failed = self.is_reached[runs], self.has_failed[runs, None]
        is_measured = self.is_measured[runs] & is_reached
        is_over = has_failed & ~np.logical_or.accumulate(is_measured[:, ::-1], axis=1)[:, ::-1]
        values = held(np.where(np.isfinite(self.rows[runs]), self.rows[runs], np.nan))
        values[is_over | ~is_reached] = np.nan
        is_drawn, is_counted = is_measured.any(axis=0), is_reached
        if not self.is_return:
            is_drawn &= ~(np.isnan(values) & is_reached & ~has_failed).any(axis=0)
            is_counted = ~np.isnan(values)
        points = np.flatnonzero(is_drawn)
        values, is_counted = values[:, points], is_counted[:, points]
        if self.smooth > 1:
            windows = pd.DataFrame(values.T).rolling(self.smooth, min_periods=1, center=True)
            values = np.where(np.isnan(values), np.nan, windows.mean().to_numpy().T)
        steps = self.plan.edges(configuration)[points].astype(np.int64) * self.plan.steps_per_iteration[configuration]
        point, within = np.nonzero(is_counted)[1], self.within[:, configuration]
        return steps, statistics.by_group(values[is_counted], point, len(points), with_interval, within)


def _facets(table: pd.DataFrame, task_columns: list[str]) -> list[str]:
    """The columns that divide the panels. Physics gives lines instead where it would give many or lonely panels."""
    names = style.varying(table, task_columns)
    tasks = len(table[names].drop_duplicates()) if names else 1
    return names if tasks <= MAX_TASK_PANELS and tasks < len(table) else [name for name in names if name == "env"]


def _label(rows: pd.DataFrame, names: list[str]) -> str:
    text = ", ".join(style.shown(rows[name].iloc[0], 6 if len(rows) == 1 == len(names) else 3) for name in names)
    failures = [f"{count:,} {name}" for name in ("diverged", "invalid") if name in rows and (count := rows[name].sum())]
    return f"{text} ({', '.join(failures)})".strip() if failures else text


def _draw_lines(ax: "Axes", curves: _Curves, rows: pd.DataFrame, colours: Any, **look: Any) -> Any:
    """Thin lines without bands."""
    from matplotlib.collections import LineCollection

    lines = [(steps, figures[0]) for steps, figures in (curves.of(one, with_interval=False) for one in rows.index)]
    drawn = ax.add_collection(LineCollection([np.column_stack(line) for line in lines], colors=colours, **look))
    ax.autoscale_view()
    return drawn


def _draw_leaders(ax: "Axes", curves: _Curves, ranked: pd.DataFrame, names: list[str], top: int) -> None:
    entries = []
    for place, colour in zip(range(min(top, len(ranked))), style.COLOURS):
        steps, figures = curves.of(ranked.index[place], with_interval=place == 0)  # more bands would hide each other
        line = style.draw_band(ax, steps, figures, colour, zorder=3 - place / 10)
        entries.append((line, _label(ranked.iloc[[place]], names)))
    if others := len(ranked.iloc[top:]):
        sample = selection.spread(ranked.iloc[top:], MAX_LINES)
        lines = _draw_lines(
            ax, curves, sample, style.FAINT, linewidths=0.6, alpha=0.7 if others < 100 else 0.35, zorder=0.9
        )
        share = f"{len(sample):,} of " if len(sample) < others else ""
        entries.append((lines, f"{share}{others:,} other{'s' * (others > 1)}"))
    style.legend(ax, entries if names else [], ", ".join(names), in_every_row=True)


def _draw_spectrum(axes: list["Axes"], curves: _Curves, parts: list[pd.DataFrame], column: pd.Series) -> None:
    from matplotlib import colormaps

    norm = style.colour_scale(column, style.is_log(column))
    for ax, part in zip(axes, parts):
        sample = selection.spread(selection.best_first(part), MAX_LINES)[::-1]
        colours = colormaps[style.COLOUR_MAP](norm(sample[column.name].to_numpy(float)))
        _draw_lines(ax, curves, sample, colours, linewidths=1.3 if len(sample) < 40 else 0.7, alpha=0.8)
    style.colour_bar(axes, norm, str(column.name))


def _draw_groups(
    axes: list["Axes"], curves: _Curves, parts: list[pd.DataFrame], table: pd.DataFrame, names: list[str]
) -> None:
    """A colour for each value of `names`, the same in every panel."""
    groups = style.split(table, names)
    require(
        len(groups) <= style.MAX_COLOURS,
        f"{', '.join(names)} has {len(groups):,} values, too many to give each a colour.",
    )
    is_ordered = len(names) == 1 and len(groups) > 3 and style.is_number(table[names[0]]) and names != ["member"]
    colours = style.ramp(len(groups)) if is_ordered or len(groups) > len(style.COLOURS) else style.COLOURS
    entries = []
    for group, colour in zip(groups, colours):
        for ax, part in zip(axes, parts):
            rows = selection.best_first(group[group.index.isin(part.index)])
            if len(rows) == 1:
                drawn = style.draw_band(ax, *curves.of(rows.index[0]), colour)
            elif len(rows) > 1:
                sample = selection.spread(rows, MAX_LINES // len(groups))
                drawn = _draw_lines(ax, curves, sample, [colour], linewidths=0.8, alpha=0.7)
        entries.append((drawn, _label(group, names)))
    style.legend(style.top_right(axes), [entry for entry in entries if entry[1]], ", ".join(names))
