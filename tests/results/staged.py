"""Results with chosen scores and curves, for tests of what is drawn from them. Nothing compiles."""

import numpy as np

import jaxrl
from jaxrl.results.ledger import Ledger
from jaxrl.storage.records import Record
from jaxrl.sweeps.api import Request

STEPS, POINTS = 1_000, 10
FIGURES = ("sampled_score", "sampled_noise", "value_error", "cut_episodes", "sampled_cut_episodes", "invalid")
RISE = np.linspace(0.1, 1, POINTS)


def staged(space=None, score=None, *, curves=None, iteration=STEPS, agent="q-learning", env="Pits-v0", **arguments):
    """`score`, `curves` and `iteration` may be functions of the table of runs. A NaN score means divergence.

    So may the keywords in `FIGURES`. An `invalid` run has a NaN score, and has not diverged.
    """
    given = {name: arguments.pop(name) for name in FIGURES if name in arguments}
    plan = Request(agent, env, space, **{"steps": STEPS, "seeds": 4, "log_points": POINTS} | arguments).plan
    plan.iterations[:], plan.steps_per_iteration[:] = STEPS, 1
    ledger = Ledger(len(plan.seed))
    runs = jaxrl.Result(plan, ledger).runs
    scores = np.asarray(runs.configuration + runs.seed / 10 if score is None else score(runs), float)
    figures = {name: np.broadcast_to(one(runs) if callable(one) else one, len(runs)) for name, one in given.items()}
    figures["fault"] = figures.pop("invalid", np.zeros(len(runs), bool)).astype(np.int8)
    diverged, scores = np.isnan(scores) & (figures["fault"] == 0), np.where(figures["fault"], np.nan, scores)
    returns = np.asarray(scores[:, None] * RISE if curves is None else curves(runs), np.float32)
    reached = np.broadcast_to(iteration(runs) if callable(iteration) else iteration, len(runs))
    for stop in np.unique(reached[reached > 0]):
        rows = np.flatnonzero(reached == stop)
        logged = {"episode_return": returns[rows], "td_error": -returns[rows]}
        measured = {name: values[rows] for name, values in figures.items()}
        ledger.add(Record(rows, int(stop), scores[rows], diverged[rows], logged, rows[:0], {}, **measured))
    ledger.flush()
    return jaxrl.Result(plan, ledger)


def key_of(ax):
    """The labels in the legend."""
    return [text.get_text() for text in ax.get_legend().get_texts()]
