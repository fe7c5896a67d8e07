"""Training a sweep's leaders again, on fresh seeds."""

import numpy as np

from jaxrl.core.errors import whole_number
from jaxrl.core.settings import require
from jaxrl.search.space import MAX_RUNS
from jaxrl.storage.folder import Folder
from jaxrl.sweeps import execution, requests
from jaxrl.sweeps.api import SAVE_SECONDS, Out
from jaxrl.sweeps.result import Result


def confirm(
    result: Result, seeds: int = 16, *, top: int = 3, by: str = "score", out: Out = None, progress: bool = True
) -> Result:
    """Train the `top` configurations of each task again, on seeds that the sweep never used.

    A sweep's best score is partly the luck that made it the best. These scores had no part in the choice.
    """
    old = result.plan
    require(not result.ledger.has_lineage, "A population's settings change as it trains, so none can be confirmed.")
    summary = result.summary(by)
    leaders = summary.configuration[(summary["rank"] <= whole_number("top", top)) & summary.iqm.notna()]
    require(len(leaders) > 0, "No configuration has a score to confirm.")
    count = whole_number("seeds", seeds, 1, MAX_RUNS // len(leaders))
    # After the last one used, so that confirming a confirmation does not go back to the sweep's own seeds.
    following = (old.seed.max() + 1 + np.arange(count + len(old.seed))) % (requests.MAX_SEED + 1)
    fresh = following[~np.isin(following, old.seed)][:count]
    chosen = [old.configurations[number] for number in leaders]
    same = {"spans": old.spans, "drawn": old.drawn, "init_checksum": old.init_checksum}
    plan = requests.new_plan(old.bases, chosen, fresh, old.options, strategy=None, **same)
    folder = None if out is None else Folder(out)
    return execution.execute(
        plan, folder, init=result.init, show_progress=progress, callback=None, save_seconds=SAVE_SECONDS
    )
