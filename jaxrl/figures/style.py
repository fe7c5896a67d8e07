"""What all plots share: panels, colours, scales and wording."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxrl.core.settings import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.colors import Normalize
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

# Where to draw: a new pyplot figure, an axes for each panel, or an empty figure to size and fill.
Target: TypeAlias = "Axes | Sequence[Axes] | np.ndarray | Figure | None"

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a violet and a brown for yellow and black.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#7f5539")
BLUE, RED = COLOURS[:2]
INK, FAINT = "#222222", "#b8bcc2"
COLOUR_MAP = "viridis"
SMALL = 8.5  # points
BAND_OPACITY = 0.18
MAX_PANELS = MAX_COLOURS = 24
MAX_LABEL = 48
KEY_ROWS = 12
OWN_FIGURE = "jaxrl"
UNBOUNDED = "unbounded intervals are not drawn"
SINGLE, ONE_OF_SEVERAL = (5.4, 3.4), (3.7, 2.9)  # inches for a panel, without its key


def panels(count: int, target: Target, size: tuple[float, float], columns: int = 3, **sharing: Any) -> list["Axes"]:
    """An axes for each of `count` panels. In a new figure, each takes `size` inches."""
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    require(count <= MAX_PANELS, f"This needs {count:,} panels, and the limit is {MAX_PANELS}; choose with where=.")
    if target is None:
        import matplotlib.pyplot as plt

        target = plt.figure()
    if not isinstance(target, Figure):
        given = list(np.ravel(np.array(target, object)))
        require(all(isinstance(one, Axes) for one in given), "ax= takes matplotlib axes, or an empty figure.")
        require(len(given) == count, f"This plot has {count} panels, but ax= holds {len(given)}.")
        return given
    require(not target.axes, "A figure given as ax= must be empty; pass its axes instead.")
    rows = -(-count // columns)
    columns = -(-count // rows)
    target.set_size_inches(size[0] * columns, size[1] * rows)
    target.set_layout_engine("constrained")
    target.set_gid(OWN_FIGURE)
    grid = list(target.subplots(rows, columns, squeeze=False, **sharing).ravel())
    for spare in grid[count:]:
        spare.remove()
    return grid[:count]


def returned(axes: list["Axes"]) -> Any:
    """One axes as itself and several as an array, as `plt.subplots` returns them."""
    return axes[0] if len(axes) == 1 else np.array(axes)


def dress(ax: "Axes", x_label: str, y_label: str, title: str = "") -> None:
    """Labels, a light grid and an open frame."""
    ax.set(xlabel=plain(x_label), ylabel=plain(y_label))
    set_title(ax, title)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=FAINT, alpha=0.35, linewidth=0.6)
    ax.set_axisbelow(True)
    ax.tick_params(labelsize=SMALL)


def set_title(ax: "Axes", title: str) -> None:
    if title:
        ax.set_title(_plain_lines(title), fontsize=10)


def legend(ax: "Axes", entries: Sequence[tuple[Any, str]], title: str = "", in_every_row: bool = False) -> None:
    """A key beside the axes, where it can never hide the data. A figure from `panels` grows to make room."""
    if not entries:
        return
    handles, labels = zip(*entries)
    key = ax.legend(
        handles,
        [plain(label, 2 * MAX_LABEL) for label in labels],
        title=_plain_lines(textwrap.fill(title, MAX_LABEL - 8)) or None,
        fontsize=SMALL,
        title_fontsize=SMALL,
        frameon=False,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        alignment="left",
        handlelength=1.4,
        ncols=-(-len(entries) // KEY_ROWS),
    )
    for line in key.get_lines():  # a line that is faint among hundreds would be invisible alone
        line.set(alpha=1, linewidth=max(line.get_linewidth(), 1.3))
    figure: Any = ax.figure
    if figure.get_gid() == OWN_FIGURE:
        rows = figure.axes[0].get_gridspec().nrows if in_every_row else 1
        figure.set_figwidth(figure.get_figwidth() + key.get_window_extent().width / figure.dpi / rows)


def colour_bar(axes: Sequence["Axes"], norm: "Normalize", label: str, colour_map: Any = COLOUR_MAP) -> None:
    from matplotlib.cm import ScalarMappable

    bar = axes[0].figure.colorbar(ScalarMappable(norm, colour_map), ax=axes, pad=0.02, aspect=25)
    bar.set_label(_plain_lines(label), fontsize=SMALL + 0.5)
    bar.ax.tick_params(labelsize=SMALL)
    bar.outline.set_visible(False)


def colour_scale(values: Any, is_log: bool = False) -> "Normalize":
    """A scale that spans the finite values, even where there are none or all are equal."""
    from matplotlib.colors import LogNorm, Normalize

    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if low == high:
        return Normalize(low - max(abs(low), 1) / 2, high + max(abs(low), 1) / 2)
    return (LogNorm if is_log else Normalize)(low, high)


def ramp(count: int) -> list[Any]:
    """Colours for values in ascending order, short of the yellow that is faint on white."""
    from matplotlib import colormaps

    return list(colormaps[COLOUR_MAP](np.linspace(0, 0.85, count)))


def draw_band(ax: "Axes", x: Any, figures: Any, colour: Any, opacity: float = BAND_OPACITY, **line: Any) -> Any:
    """A line with its interval, from `figures` as [centre, low, high]. A lone point shows as a dot."""
    centre, low, high = figures
    ax.fill_between(x, *_bounded(ax, low, high), color=colour, alpha=opacity, linewidth=0)
    return ax.plot(x, centre, **{"color": colour, "linewidth": 1.7, "marker": "o" if len(x) == 1 else ""} | line)[0]


def draw_bars(ax: "Axes", x: ArrayLike, figures: Any, colour: Any) -> "Line2D":
    """A dot with its interval at each `x`, from `figures` as [centre, low, high]."""
    centre, low, high = figures
    draw_intervals(ax, x, low, high, colour)
    return ax.plot(x, centre, "o", color=colour)[0]


def draw_intervals(ax: "Axes", x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: Any) -> "LineCollection | None":
    """A vertical bar for each interval that has two ends. Returns None if there is none."""
    low, high = _bounded(ax, low, high)
    if not (is_drawn := low < high).any():
        return None
    return ax.vlines(np.asarray(x)[is_drawn], low[is_drawn], high[is_drawn], colour, linewidth=1, alpha=0.5, zorder=1)


def _bounded(ax: "Axes", low: ArrayLike, high: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """An unbounded interval would cover the whole panel, so it becomes NaN, and the panel says so in words."""
    ends = np.array([low, high], float)
    is_open = np.isinf(ends).any(axis=0)
    if is_open.any() and not any(text.get_text() == UNBOUNDED for text in ax.texts):
        ax.text(0.99, 0.01, UNBOUNDED, transform=ax.transAxes, ha="right", va="bottom", color="gray", size=SMALL - 1)
    ends[:, is_open] = np.nan
    return ends[0], ends[1]


def count_steps(ax: "Axes") -> None:
    """Label the horizontal axis as 20k, 1.5M and so on."""
    from matplotlib.ticker import EngFormatter, MaxNLocator

    ax.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    ax.set_xlim(left=0)


def say_empty(ax: "Axes", text: str) -> None:
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color="gray")
    ax.set(xticks=[], yticks=[])


def plain(text: str, limit: int = MAX_LABEL) -> str:
    """One short line that matplotlib shows as it is, without reading formulas in it or skipping it in a legend."""
    text = "".join(character if character.isprintable() else " " for character in text[: limit + 1])
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def _plain_lines(text: str) -> str:
    return "\n".join(map(plain, text.split("\n")[:4]))


def shown(value: Any, digits: int = 3) -> str:
    """A setting or a score, briefly.

    >>> [shown(value) for value in (0.000312, 1234.5, (64, 64), None)]
    ['0.000312', '1,234', '64×64', 'none']
    """
    if isinstance(value, float | np.floating):
        return "–" if np.isnan(value) else f"{value:,.0f}" if 999.5 <= np.abs(value) < 1e9 else f"{value:.{digits}g}"
    if isinstance(value, tuple) and value and all(type(size) is int for size in value):
        return "×".join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool | np.bool_) else str(value)


def named(row: Any, names: Sequence[str]) -> str:
    """Some settings of a row, as `gamma=0.9, hidden=64×64`. Agents and environments go by their names alone."""
    return ", ".join(("" if name in ("agent", "env") else f"{name}=") + shown(row[name], 6) for name in names)


def is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def is_log(column: pd.Series) -> bool:
    """Whether the values lie more evenly on a logarithmic axis than on a linear one."""
    values = np.unique(column.dropna().to_numpy(float))
    if len(values) < 2 or not 0 < 8 * values[0] <= values[-1]:
        return False
    return bool(np.median(values) < (np.sqrt(values[0] * values[-1]) + (values[0] + values[-1]) / 2) / 2)


def levels(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """A number for each value of a column, and the label of each number. Numbers ascend, and the rest keep order."""
    codes, _ = pd.factorize(column, sort=is_number(column), use_na_sentinel=False)
    values = column.iloc[np.unique(codes, return_index=True)[1]].tolist()  # factorize turns None into NaN
    brief = [shown(value) for value in values]
    is_exact = len(values) <= len(COLOURS) or len(set(brief)) < len(brief)
    return codes, [shown(value, 6) for value in values] if is_exact else brief


def varying(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    """Those of the columns that take more than one value."""
    return [name for name in names if table[name].nunique(dropna=False) > 1]


def split(table: pd.DataFrame, names: Sequence[str]) -> list[pd.DataFrame]:
    """The rows for each combination of some columns' values, in the order of `levels`."""
    return [rows for _, rows in table.groupby([levels(table[name])[0] for name in names])] if names else [table]


def top_right(axes: Sequence["Axes"]) -> "Axes":
    """The panel to put a shared key beside."""
    return max(axes, key=lambda ax: (round(ax.get_position().x1, 3), ax.get_position().y1))


def log_x(ax: "Axes") -> None:
    """A logarithmic horizontal axis. Over a short range it is labelled 0.2, 0.5, 1, 2 and so on."""
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.set_xscale("log")
    if (low := ax.dataLim.minposx) >= 1e-3 and ax.dataLim.x1 < 200 * low:
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def figure_within(value: float, scale: "Normalize") -> str:
    """A number for a cell, with the decimals that give the largest on its scale about three digits."""
    largest = max(abs(scale.vmin or 0), abs(scale.vmax or 0))
    decimals = 0 if largest >= 99.5 else 1 if largest >= 9.95 else 2 if largest >= 0.1 else 3
    text = f"{value:z.{decimals}f}" if 1e-2 <= largest < 1e6 else f"{value:.2g}"
    return text.replace("-", "\N{MINUS SIGN}")
