"""The family tree of a population."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxrl.core.errors import unknown
from jaxrl.core.settings import require
from jaxrl.figures import selection, style
from jaxrl.results import ranking
from jaxrl.results.measures import ERROR, SCORE
from jaxrl.results.result import BaseResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MAX_LINKS, MAX_TRACED = 5_000, 100


def plot_lineage(
    result: BaseResult, name: str | None = None, *, seed: int | None = None, ax: style.Target = None
) -> Any:
    """A population's scores and settings over the generations, each member linked to its parent. Returns the axes.

    The ancestors of the best member are marked: their settings are the schedule that the search found. So are
    those of any member that equals it, and none where all do.

    Args:
        name: "score", for the figure that the members are ranked by, or one setting, in place of a panel for each.
        seed: Which population; by default the one with the best member.
        ax: An axes for each panel, or an empty figure to fill.
    """
    table = result.lineage
    require(not table.empty, 'There is no lineage: that takes strategy="population" and one finished generation.')
    names = ["score", *(setting for setting in result.plan.names if setting in table)]
    if name is not None and name not in names:
        raise unknown("setting", name, names)
    if seed is None:
        seed = result.plan.seed[result.best_run()] if result.runs.score.notna().any() else table.seed.min()
    require(seed in set(table.seed), f"No population with seed {seed!r} has finished a generation.")
    members = selection.selected(result, None, SCORE)
    (measure,) = selection.measures(members)
    table = table[table.seed == seed].assign(score=table[measure])

    row_of = pd.Series(table.index, pd.MultiIndex.from_frame(table[["generation", "run"]]))
    parent_row = row_of.reindex(pd.MultiIndex.from_arrays([table.generation - 1, table.parent]), fill_value=-1)
    table = table.assign(parent_row=parent_row.to_numpy())
    lines = [[row] for row in _best_rows(result, table, is_error=measure == ERROR)[:MAX_TRACED]]
    for ancestors in lines:
        while (earlier := table.parent_row[ancestors[-1]]) >= 0:
            ancestors.append(earlier)

    names = names if name is None else [name]
    axes = style.panels(len(names), ax, style.SINGLE if len(names) == 1 else (3.2, 2.9))
    for one, column in zip(axes, names):
        entries = _draw(one, table, column, lines)
        style.dress(one, "Steps", selection.measure_label(members) if column == "score" else column)
        style.count_steps(one)
    style.legend(style.top_right(axes), entries)
    return style.returned(axes)


def _best_rows(result: BaseResult, table: pd.DataFrame, is_error: bool) -> list[int]:
    """The members of the last scored generation that lead by their score, and then by the area under their curves."""
    last = table[table.generation == table.generation[table.score.notna()].max()]
    group, merit = np.zeros(len(last), int), last.score.to_numpy() * (-1 if is_error else 1)
    figures = [merit] if is_error else [merit, result.runs.auc.to_numpy()[last.run]]
    is_first = ranking.shared_ranks(group, *(ranking.levels(values, group) for values in figures)) == 1
    return [] if is_first.all() else last.index[is_first].tolist()


def _draw(ax: "Axes", table: pd.DataFrame, name: str, lines: list[list[int]]) -> list[tuple[Any, str]]:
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
    traced = [ax.plot(*points.loc[rows].to_numpy().T, "o-", color=style.RED, linewidth=2, ms=4)[0] for rows in lines]
    label = "best and its ancestors" if len(lines) == 1 else "equal best and their ancestors"
    return [(line, label) for line in traced[:1]] + entries
