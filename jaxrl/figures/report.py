"""A sweep as one HTML page that needs no other file and no network."""

import base64
import functools
import io
import os
import string
import warnings
from collections.abc import Callable, Iterator
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxrl.core.errors import InputError
from jaxrl.core.showing import counted
from jaxrl.figures import display, selection, style
from jaxrl.figures.animation import MAX_STEPS, animate
from jaxrl.figures.curves import plot_curves
from jaxrl.figures.heatmap import heatmap
from jaxrl.figures.lineage import plot_lineage
from jaxrl.figures.reproducing import python_source
from jaxrl.figures.settings import plot_settings
from jaxrl.results.measures import ERROR, SAMPLED, SCORE
from jaxrl.results.result import BaseResult
from jaxrl.storage import outputs
from jaxrl.storage.files import replacing

ROWS = 15
MAX_ENVS = 6
MAX_ANIMATIONS = 3
MAX_FACETS = 6
DPI, SCREEN_DPI = 160, 105

Section = tuple[str, Callable[[], str]]


def write_report(result: BaseResult, path: str | os.PathLike[str], by: str = "score") -> Path:
    """Write one self-contained page: the ranking, plots, the best policy playing, and how to run the sweep again.

    A sweep that is still running shows what it has saved so far. `by` is as in `summary`. An existing file is replaced
    only if it is one of jaxrl's reports. Returns the path.
    """
    path = Path(path).expanduser()
    outputs.REPORT.require_replaceable(path)
    statuses, plan = result.runs.status.value_counts(), result.plan
    facts = [
        counted(len(plan.configurations), "configuration"),
        f"{counted(len(plan.seed), 'run')}: {', '.join(f'{n:,} {status}' for status, n in statuses.items())}",
        counted(int(result.runs.steps.sum()), "step"),
    ]
    parts = [f"<h2>Ranking</h2>{display.ranking_html(result, by, ROWS)}"]
    if "unfinished" in statuses:
        parts.insert(0, '<p class="warning">This sweep has not finished. The page shows what it has saved so far.</p>')
    for heading, build in _sections(result, by):
        try:
            body = build()
        except InputError as error:  # no score yet, a policy that was not kept, or one that needs its owner's code
            body = _note(f"Not shown. {error}")
        parts.append(f"<h2>{escape(heading)}</h2>{body}")

    page = string.Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).substitute(
        title=escape(display.headline(result)),
        facts=" · ".join(facts),
        sections="\n".join(parts),
        versions=escape("Trained with " + ", ".join(f"{name} {version}" for name, version in plan.versions.items())),
    )
    with replacing(path, outputs.REPORT) as file:
        file.write(page.encode(errors="replace"))
    return path


def _sections(result: BaseResult, by: str) -> Iterator[Section]:
    yield "Learning curves", functools.partial(_figure, plot_curves, result, by=by)
    table = selection.selected(result, None, by)
    if result.ledger.has_lineage:
        yield "Lineage", functools.partial(_figure, plot_lineage, result)
    elif table.iqm.notna().any():
        for part in style.split(table, style.varying(table, ["env"] if "env" in table else []))[:MAX_ENVS]:
            where = {"env": part.env.iloc[0]} if "env" in part else {}
            yield from _score_sections(result, part, where, by)

    firsts = pd.Series(result.plan.task).drop_duplicates().to_frame("task")
    for configuration, number in selection.spread(firsts, MAX_ANIMATIONS).task.items():
        task = {name: table[name].astype(object)[configuration] for name in style.varying(table, result.task_columns)}
        equals = int((table["rank"][result.plan.task == number] == 1).sum())
        heading = "The best policy" if equals == 1 else f"A policy from {equals:,} equal configurations"
        heading += f": {style.named(task, list(task))}" if task else ""
        yield heading, functools.partial(_playing, result, task, by)

    folder = None if result.folder is None else str(result.folder)
    source = functools.partial(python_source, result.plan, folder, is_population=result.ledger.has_lineage)
    yield "Run it again", lambda: f"<pre>{escape(result.plan.command or source())}</pre>"


def _score_sections(result: BaseResult, table: pd.DataFrame, where: dict[str, Any], by: str) -> Iterator[Section]:
    names, suffix = style.varying(table, list(result.configurations)), f" on {where['env']}" if where else ""
    if len(names) > 1:
        # Physics cannot be folded into a cell, where the easiest task would win, so much of it takes the axes.
        physics = [name for name in names if name in result.task_columns]
        is_much = bool(physics) and len(table[physics].drop_duplicates()) > MAX_FACETS
        x, y, *_ = sorted(names, key=lambda name: ((name in physics) != is_much, -_influence(table, name)))
        yield f"Heat map{suffix}", functools.partial(_figure, heatmap, result, x=x, y=y, where=where, by=by)
    if names:
        yield f"Each setting{suffix}", functools.partial(_figure, plot_settings, result, where=where, by=by)


def _influence(table: pd.DataFrame, name: str) -> float:
    """How much of the spread of the scores one setting explains."""
    column = table[name]
    groups = (column.rank(pct=True) * 5).round() if style.is_number(column) else style.levels(column)[0]
    return float(table.iqm.groupby(groups).transform("mean").fillna(0).var())


def _figure(plot: Callable[..., Any], result: BaseResult, **arguments: Any) -> str:
    from matplotlib.figure import Figure

    figure, png = Figure(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the table shows such a name in full
        plot(result, ax=figure, **arguments)
        figure.savefig(png, format="png", dpi=DPI)
    width, encoded = round(figure.get_figwidth() * SCREEN_DPI), base64.b64encode(png.getvalue()).decode()
    return f'<img alt="A plot" width="{width}" src="data:image/png;base64,{encoded}">'


def _playing(result: BaseResult, task: dict[str, Any], by: str) -> str:
    run = result.best_run(task, by)
    env, greedy = result.env(run), selection.plays_greedily(result, run, by)
    cut = None if env.time_limit is not None else min(result.plan.options.eval_max_steps, MAX_STEPS)
    animation = animate(result.policy(run), env, greedy=greedy, max_steps=cut)
    names = [SCORE if greedy else SAMPLED, *([ERROR] if np.isfinite(result.ledger.value_error[run]) else [])]
    figures = " and ".join(
        f"a {selection.MEASURE_NAMES[name]} of {style.shown(result.runs[name][run], 4)}" for name in names
    )
    episode = f"This {'' if greedy else 'sampled '}episode returns {style.shown(animation.returns[0], 4)}."
    return animation._repr_html_() + _note(f"Run {run:,}, with {figures}. {episode}")


def _note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'
