"""What `train`, `sweep` and `load` return."""

import os
from typing import Any

from jaxrl.engine.plan import Plan
from jaxrl.figures.curves import plot_curves
from jaxrl.figures.display import result_html
from jaxrl.figures.heatmap import heatmap
from jaxrl.figures.lineage import plot_lineage
from jaxrl.figures.report import write_report
from jaxrl.figures.settings import plot_settings
from jaxrl.results.exact import exact_scores
from jaxrl.results.ledger import Ledger
from jaxrl.results.result import BaseResult
from jaxrl.storage.folder import Folder


class Result(BaseResult):
    """A sweep's runs, curves, policies and plots. `where` arguments select by column, as in `{"env.length": 0.5}`."""

    exact = exact_scores
    plot = plot_curves
    heatmap = heatmap
    plot_settings = plot_settings
    plot_lineage = plot_lineage
    report = write_report
    _repr_html_ = result_html


def load(folder: str | os.PathLike[str], like: Any = None) -> Result:
    """The sweep in a folder, finished or not.

    Tables need nothing else. For the policies of your own agent, network or environment, pass those as `like`.
    """
    stored = Folder(folder)
    plan = Plan.from_json(stored.read_specification(), like)
    ledger = Ledger(len(plan.seed), stored)
    ledger.read()
    return Result(plan, ledger)
