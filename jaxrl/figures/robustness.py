"""How a policy's score holds up as the physics changes."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxrl.core.errors import unknown
from jaxrl.core.settings import require
from jaxrl.figures import style

FIGURES = ["score", "ci_low", "ci_high"]


def plot_robustness(
    scores: pd.DataFrame | Mapping[str, pd.DataFrame],
    x: str | None = None,
    *,
    trained_at: float | None = None,
    ax: style.Target = None,
) -> Any:
    """The mean return against one setting of the environment, with its 95% interval. Returns the axes.

    Args:
        scores: The table from `jaxrl.evaluate(policy, env, physics)`, or several by name to compare policies.
        x: The setting along the axis; by default the one with the most values. Others get a line for each value.
        trained_at: The value of `x` that the policy was trained with, to mark.
        ax: The axes to draw on, or an empty figure to fill.
    """
    tables = dict(scores) if isinstance(scores, Mapping) else {"": scores}
    require(
        tables and all(isinstance(one, pd.DataFrame) and set(FIGURES) < set(one) for one in tables.values()),
        "plot_robustness takes the table from jaxrl.evaluate(policy, env, physics), or several in a dictionary.",
    )
    table = pd.concat([one.assign(policy=str(name)) for name, one in tables.items()], ignore_index=True)
    physics = [name for name in table if name not in (*FIGURES, "cut_episodes", "policy")]
    x = max(physics, key=lambda name: table[name].nunique()) if x is None else x
    x = f"env.{x}" if f"env.{x}" in physics else x
    if x not in physics:
        raise unknown("setting", x, physics)
    is_number = style.is_number(table[x])
    require(trained_at is None or is_number, f"trained_at marks a number, and {x} is not one.")
    names = style.varying(table, ["policy", *(name for name in physics if name != x)])
    codes, labels = style.levels(table[x])
    lines = style.split(table.assign(x=table[x] if is_number else codes), names)
    require(
        len(lines) <= style.MAX_COLOURS, f"This needs {len(lines):,} lines, too many to tell apart; pass fewer rows."
    )

    (axes,) = style.panels(1, ax, style.SINGLE)
    entries = []
    for line, colour in zip(lines, style.COLOURS if len(lines) <= len(style.COLOURS) else style.ramp(len(lines))):
        line = line.sort_values("x")
        if is_number:
            dots: dict[str, Any] = {"marker": "o", "markersize": 3.5} if len(line) <= 30 else {}
            drawn = style.draw_band(axes, line.x, line[FIGURES].to_numpy().T, colour, **dots)
        else:
            drawn = style.draw_bars(axes, line.x, line[FIGURES].to_numpy().T, colour)
        if names:
            entries.append((drawn, ", ".join(style.shown(line[name].iloc[0], 6) for name in names)))
    if not is_number:
        axes.set_xticks(range(len(labels)), [style.plain(label, 20) for label in labels])
        axes.set_xlim(-0.5, len(labels) - 0.5)
    elif style.is_log(table[x]):
        style.log_x(axes)
    if trained_at is not None:
        entries.append((axes.axvline(trained_at, color="gray", linestyle="--", linewidth=1), "trained here"))
    style.dress(axes, x, "Mean return")
    style.legend(axes, entries, ", ".join(name for name in names if names != ["policy"]))
    return axes
