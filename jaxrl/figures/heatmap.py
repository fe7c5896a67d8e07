"""Scores over two swept settings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrl.core.settings import require
from jaxrl.engine.plan import Span
from jaxrl.figures import selection, style
from jaxrl.figures.selection import Where
from jaxrl.results.measures import ERROR
from jaxrl.results.result import BaseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Normalize


MAX_BINS = 10
MAX_LEVELS = 400
MAX_TICKS = 12
MAX_WRITTEN_SIDE = 12


class _Axis(NamedTuple):
    """A setting along one side of the map, in cells of width 1 that are centred on 0, 1 and so on."""

    name: str
    cell: pd.Series  # of each configuration
    size: int
    ticks: np.ndarray
    labels: list[str]


def heatmap(
    result: BaseResult,
    x: str,
    y: str,
    *,
    facet: str | Sequence[str] | None = None,
    where: Where | None = None,
    by: str = "score",
    ax: style.Target = None,
) -> Any:
    """The interquartile mean of the score for each pair of values of `x` and `y`. Returns the axes.

    Where other settings were swept too, a cell shows its best configuration. Values drawn at random are put in
    bins. The best cells are outlined unless all tie, a cross marks a run that diverged or is invalid, and hatching
    marks a score from before the end of the budget.

    Args:
        facet: A setting, or several, to give a panel to each value of. Tasks always get their own panels.
        where: The configurations to show, as in `{"gamma": 0.99}`.
        by: What to rank by and show, as in `summary`.
        ax: An axes for each panel, or an empty figure to fill.
    """
    selection.require_fixed_settings(result)
    names = [*selection.swept(result, [x, y]), *selection.swept(result, facet)]
    require(len(set(names)) == len(names), "x, y and facet must name different settings.")
    table = selection.selected(result, where, by)
    others = [name for name in style.varying(table, list(result.configurations)) if name not in names]
    facets = [*(name for name in others if name in result.task_columns), *names[2:]]
    others = [name for name in others if name not in facets]

    filled = len(table[[x, y]].drop_duplicates()) / (table[x].nunique(dropna=False) * table[y].nunique(dropna=False))
    bins = int(np.clip(np.sqrt(len(table) / 2), 3, MAX_BINS))
    drawn = {name: result.plan.spans[name] for name in result.plan.drawn}
    sides = [_axis(table[name], drawn.get(name), bins, is_grid=filled >= 0.5) for name in (x, y)]
    width, height = (np.clip(scale * side.size, 1.8, 4.6) for scale, side in zip((0.55, 0.4), sides))
    count = len(table[facets].drop_duplicates()) if facets else 1
    axes = style.panels(count, ax, (width + (1.9 if count == 1 else 1.2), height + 1), columns=4 if width < 3 else 3)

    parts = style.split(table, facets)
    cells = [_best_in_each_cell(part, sides) for part in parts]
    remark = ""
    if sum(map(len, cells)) < len(table):
        remark += f", best over {others[0]}" if len(others) == 1 else ", best in each cell"
    if any((one.is_partial & one.iqm.notna()).any() for one in cells):
        remark += "\nhatched: part of the budget"
    # Scores from different environments share no scale.
    for panels in [[one] for one in range(count)] if "env" in facets else [list(range(count))]:
        shown = pd.concat(cells[one] for one in panels)
        norm, is_mixed = style.colour_scale(shown.iqm), len(selection.measures(shown)) > 1
        colours = style.COLOUR_MAP + "_r" * (selection.measures(shown) == [ERROR])  # the better is the brighter
        for one in panels:
            _draw(axes[one], cells[one], sides, norm, colours, is_one_task=not {x, y} & set(result.task_columns))
            title = [style.named(parts[one].iloc[0], [name]) for name in facets]
            style.set_title(
                axes[one], "\n".join(title + [selection.measure_label(cells[one])] * (is_mixed and count > 1))
            )
        style.colour_bar([axes[one] for one in panels], norm, selection.measure_label(shown) + remark, colours)
    return style.returned(axes)


def _axis(column: pd.Series, span: Span | None, bins: int, is_grid: bool) -> _Axis:
    name, count = str(column.name), column.nunique(dropna=False)
    can_bin = style.is_number(column) and column.notna().all()
    if can_bin and count > (MAX_LEVELS if is_grid else bins):
        low, high, is_log = span or (column.min(), column.max(), style.is_log(column))
        edges = np.geomspace(low, high, bins + 1) if is_log else np.linspace(low, high, bins + 1)
        cell = np.searchsorted(edges[1:-1], column, side="right")
        digits = next((one for one in range(2, 7) if len({style.shown(edge, one) for edge in edges}) > bins), 7)
        labels = [style.shown(edge, digits) for edge in edges]
        return _Axis(name, pd.Series(cell, column.index), bins, np.arange(bins + 1) - 0.5, labels)
    require(count <= MAX_LEVELS, f"{name} has {count:,} values, and a heat map shows at most {MAX_LEVELS}.")
    cell, labels = style.levels(column)
    every = -(-count // MAX_TICKS) if can_bin else -(-count // (3 * MAX_TICKS))
    return _Axis(name, pd.Series(cell, column.index), count, np.arange(count)[::every], labels[::every])


def _best_in_each_cell(part: pd.DataFrame, sides: list[_Axis]) -> pd.DataFrame:
    ranked = selection.best_first(part)[["iqm", "rank", "ranked_by", "has_failed", "is_partial"]]
    column, row = (side.cell[ranked.index] for side in sides)
    return ranked.assign(column=column, row=row).drop_duplicates(["column", "row"])


def _draw(
    ax: "Axes", cells: pd.DataFrame, sides: list[_Axis], norm: "Normalize", colours: str, is_one_task: bool
) -> None:
    from matplotlib import colormaps
    from matplotlib.collections import PolyCollection

    def squares(rows: pd.DataFrame, **look: Any) -> None:
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
        outlines = rows[["column", "row"]].to_numpy()[:, None] + corners
        ax.add_collection(PolyCollection(outlines, facecolors="none", **look), autolim=False)

    across, up = sides
    scores = np.full((up.size, across.size), np.nan)
    scores[cells.row, cells.column] = cells.iqm
    ax.imshow(scores, colours, norm, origin="lower", aspect="auto", interpolation="nearest")
    ax.set_facecolor("#f0f1f3")

    is_roomy = max(across.size, up.size) <= MAX_WRITTEN_SIDE
    partial = cells[cells.is_partial & cells.iqm.notna()]
    squares(partial, hatch="///", edgecolors=(0.6, 0.6, 0.6, 0.6), linewidths=0)
    failed = cells[cells.has_failed]
    corner = 0.33 * (failed.iqm.notna() & is_roomy)
    ax.plot(failed.column + corner, failed.row + corner, "x", color=style.RED, markersize=5 if is_roomy else 2)
    if is_one_task:
        squares(
            selection.leaders(cells), edgecolors=style.RED, linewidths=2 if is_roomy else 1, clip_on=False, zorder=3
        )
    if is_roomy:
        for cell in cells.dropna().itertuples():
            text = style.figure_within(cell.iqm, norm)
            colour = "white" if colormaps[colours](norm(cell.iqm))[1] < 0.66 else style.INK
            size = style.SMALL - (1.5 if across.size > 8 else 0)
            ax.text(cell.column, cell.row, text, ha="center", va="center", color=colour, fontsize=size)

    is_crowded = len(across.labels) * max(map(len, across.labels)) > min(8 * across.size, 56)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(across.ticks, [style.plain(label, 20) for label in across.labels], **slant)
    ax.set_yticks(up.ticks, [style.plain(label, 20) for label in up.labels])
    ax.set(xlabel=style.plain(across.name), ylabel=style.plain(up.name))
    ax.tick_params(labelsize=style.SMALL, length=2)
    ax.spines[:].set_visible(False)
