"""Training a sweep's leaders again, on fresh seeds."""

import numpy as np

from jaxrl.core.errors import whole_number
from jaxrl.core.settings import require
from jaxrl.engine.plan import number_rows
from jaxrl.results import ranking
from jaxrl.search.space import MAX_RUNS
from jaxrl.storage.folder import Folder
from jaxrl.sweeps import execution, requests
from jaxrl.sweeps.api import SAVE_SECONDS, Out, Retrain
from jaxrl.sweeps.result import Result

MAX_EXTRA = 16  # configurations that a tie may add to an agent's `top`


def confirm(
    result: Result,
    seeds: int = 16,
    *,
    top: int = 3,
    by: str = "score",
    out: Out = None,
    progress: bool = True,
    retrain: Retrain = None,
) -> Result:
    """Train the `top` configurations of each agent on each task again, on seeds that the sweep never used.

    A sweep's best score is partly the luck that made it the best. These scores had no part in the choice.
    Those that tie for the last place are all confirmed, up to 16 more than `top`. `by` is as in
    `Result.summary`, and `out`, `progress` and `retrain` are as in `sweep`.
    """
    old = result.plan
    names = requests.read_retrain(retrain, old.bases)
    require(out is not None or not names, "retrain has no effect without out, the folder of the old runs.")
    require(not result.ledger.has_lineage, "A population's settings change as it trains, so none can be confirmed.")
    leaders, notes = _leaders(result, whole_number("top", top), by)
    require(len(leaders) > 0, "No configuration has a score to confirm.")
    count = whole_number("seeds", seeds, 1, MAX_RUNS // len(leaders))
    # After the last one used, so that confirming a confirmation does not go back to the sweep's own seeds.
    following = (old.seed.max() + 1 + np.arange(count + len(old.seed))) % (requests.MAX_SEED + 1)
    fresh = following[~np.isin(following, old.seed)][:count]
    chosen = [old.configurations[number] for number in leaders]
    same = {"spans": old.spans, "drawn": old.drawn, "init_checksum": old.init_checksum}
    plan = requests.new_plan(old.bases, chosen, fresh, old.options, strategy=None, notes=notes, **same)
    folder = None if out is None else Folder(out)
    return execution.execute(
        plan, folder, init=result.init, retrain=names, show_progress=progress, callback=None, save_seconds=SAVE_SECONDS
    )


def _leaders(result: Result, top: int, by: str) -> tuple[np.ndarray, list[str]]:
    """The configurations to confirm, best first, and what to say if ties made them other than `top`."""
    summary = result.summary(by).dropna(subset="iqm")
    numbers = summary.configuration.to_numpy()
    group = number_rows([result.plan.task[numbers], result.plan.base[numbers]])
    place = ranking.shared_ranks(group, np.arange(len(group)))
    is_due = ranking.shared_ranks(group, summary["rank"].to_numpy()) <= top
    is_taken = is_due & (place <= top + MAX_EXTRA)
    notes = []
    if extra := int((is_taken & (place > top)).sum()):
        rest = int((is_due & ~is_taken).sum())
        left_out = f", and {rest:,} more were left out by lot" if rest else ""
        notes.append(f"Ties in the search added {extra:,} to top={top}{left_out}.")
    return numbers[is_taken], notes
