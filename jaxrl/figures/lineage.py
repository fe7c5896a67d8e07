"""The family tree of a population."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxrl.core.errors import unknown
from jaxrl.core.settings import require
from jaxrl.figures import selection, style
from jaxrl.results.result import BaseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MAX_LINKS = 5_000


def plot_lineage(
    result: BaseResult, name: str | None = None, *, seed: int | None = None, ax: style.Target = None
) -> Any:
    """A population's scores and settings over the generations, each member linked to its parent. Returns the axes.

    The ancestors of the best member are marked: their settings are the schedule that the search found.

    Args:
        name: "score" or one setting, in place of a panel for each.
        seed: Which population; by default the one with the best member.
        ax: An axes for each panel, or an empty figure to fill.
    """
    table = result.lineage
    require(not table.empty, 'There is no lineage: that takes strategy="population" and one finished generation.')
    names = ["score", *(setting for setting in result.plan.names if setting in table)]
    if name is not None and name not in names:
        raise unknown("setting", name, names)
    if seed is not None:
        require(seed in set(table.seed), f"No population with seed {seed!r} has finished a generation.")
        table = table[table.seed == seed]
    table = table.assign(auc=result.runs.auc.to_numpy()[table.run])
    best = table.sort_values(["generation", "score", "auc"], ascending=False, kind="stable").index[0]
    table = table[table.seed == table.seed[best]]

    row_of = pd.Series(table.index, pd.MultiIndex.from_frame(table[["generation", "run"]]))
    parent_row = row_of.reindex(pd.MultiIndex.from_arrays([table.generation - 1, table.parent]), fill_value=-1)
    table = table.assign(parent_row=parent_row.to_numpy())
    ancestors = [best]
    while (earlier := table.parent_row[ancestors[-1]]) >= 0:
        ancestors.append(earlier)

    names = names if name is None else [name]
    axes = style.panels(len(names), ax, style.SINGLE if len(names) == 1 else (3.2, 2.9))
    for one, column in zip(axes, names):
        entries = _draw(one, table, column, ancestors)
        style.dress(one, "Steps", "Score" if column == "score" else column)
        style.count_steps(one)
    style.legend(style.top_right(axes), entries)
    return style.returned(axes)


def _draw(ax: "Axes", table: pd.DataFrame, name: str, ancestors: list[int]) -> list[tuple[Any, str]]:
    from matplotlib.collections import LineCollection

    if name != "score" and style.is_log(table[name][table.generation == 0]):
        ax.set_yscale("log")
    points = table[["step", name]]
    children = selection.spread(table[table.parent_row >= 0], MAX_LINKS)
    entries: list[tuple[Any, str]] = []
    is_copy = children.parent != children.run
    for label, rows, colour in (
        ("trained on", children[~is_copy], style.FAINT),
        ("copied", children[is_copy], style.BLUE),
    ):
        links = np.stack([points.loc[rows.parent_row], points.loc[rows.index]], axis=1)
        entries.append(
            (ax.add_collection(LineCollection(list(links), colors=colour, linewidths=0.8, alpha=0.6)), label)
        )
    dots = selection.spread(points, MAX_LINKS)
    ax.plot(dots.step, dots[name], "o", color="gray", markersize=2.5, mew=0)
    line = points.loc[ancestors]
    return [
        (ax.plot(line.step, line[name], "o-", color=style.RED, linewidth=2, ms=4)[0], "best and its ancestors"),
        *entries,
    ]
