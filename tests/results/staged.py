"""Results with chosen scores and curves, for tests of what is drawn from them. Nothing compiles."""

import numpy as np

import jaxrl
from jaxrl.results.ledger import Ledger
from jaxrl.storage.outcomes import Outcome
from jaxrl.sweeps.api import Request

STEPS, POINTS = 1_000, 10
RISE = np.linspace(0.1, 1, POINTS)


def staged(space=None, score=None, *, curves=None, iteration=STEPS, agent="q-learning", env="Pits-v0", **arguments):
    """`score`, `curves` and `iteration` may be functions of the table of runs. A NaN score means divergence."""
    plan = Request(agent, env, space, **{"steps": STEPS, "seeds": 4, "log_points": POINTS} | arguments).plan
    plan.iterations[:], plan.steps_per_iteration[:] = STEPS, 1
    ledger = Ledger(len(plan.seed))
    runs = jaxrl.Result(plan, ledger).runs
    scores = np.asarray(runs.configuration + runs.seed / 10 if score is None else score(runs), float)
    returns = np.asarray(scores[:, None] * RISE if curves is None else curves(runs), np.float32)
    reached = np.broadcast_to(iteration(runs) if callable(iteration) else iteration, len(runs))
    for stop in np.unique(reached[reached > 0]):
        rows = np.flatnonzero(reached == stop)
        logged = {"episode_return": returns[rows], "td_error": -returns[rows]}
        ledger.add(Outcome(rows, int(stop), scores[rows], np.isnan(scores[rows]), logged, rows[:0], {}))
    ledger.flush()
    return jaxrl.Result(plan, ledger)


def key_of(ax):
    """The labels in the legend."""
    return [text.get_text() for text in ax.get_legend().get_texts()]
