"""Putting configurations in order. They compete only within a task: one environment with one physics."""

from typing import NamedTuple

import numpy as np

from jaxrl.core.errors import unknown
from jaxrl.engine.plan import Plan
from jaxrl.results import curves, labels, measures
from jaxrl.results.ledger import Ledger
from jaxrl.results.measures import AREA, SAMPLED, SCORE, Scores

GREEDY = "greedy_score"
MEASURES = (SCORE, AREA, GREEDY, SAMPLED)  # what `by` can be; "score" leaves the choice to `measures.choose`


class Ranking(NamedTuple):
    scores: Scores
    # For each run, with higher the better:
    merit: np.ndarray  # the figure that its task is ranked by
    second: np.ndarray  # the one that parts equals
    # For each configuration:
    measure: np.ndarray  # the name of the first figure
    typical: np.ndarray  # the interquartile mean of its merits
    failed: np.ndarray  # the share of its runs that diverged or are invalid
    completion: np.ndarray  # the share of the budget that its least advanced run has had
    tier: np.ndarray  # from 1 within the task, and shared by those that only the second figure could part
    rank: np.ndarray  # from 1 within the task, and shared by equals
    lot: np.ndarray  # orders equals, where one has to come first
    place: np.ndarray  # from 1 within the task, and never shared


def require_measure(by: str) -> None:
    if by not in MEASURES:
        raise unknown("measure", by, MEASURES)


def rank(plan: Plan, ledger: Ledger, by: str = SCORE, among: np.ndarray | None = None) -> Ranking:
    """Clean before failed, further trained before less, then by the measure, then by the second figure.

    With `among`, the marked configurations come first, count as equally far trained, and alone choose the measure.
    """
    require_measure(by)
    count, scores, task = len(plan.configurations), Scores.of(ledger, plan.configuration), plan.task
    failed = np.bincount(plan.configuration, scores.has_failed, count) / np.bincount(plan.configuration)
    completion = np.ones(count)
    np.minimum.at(completion, plan.configuration, ledger.iteration / plan.iterations[plan.configuration])
    # Those that halving stopped go by their rung, since each rung is rounded to iterations of different sizes.
    progress, is_stopped = completion.copy(), ledger.stopped
    progress[plan.configuration[is_stopped]] = -1 / ledger.last_rung[is_stopped]
    standing = (failed > 0, -progress, failed) if among is None else (~among, failed)

    if by in (SCORE, AREA):
        contenders = ~is_stopped if among is None else among[plan.configuration]
        measure = measures.choose(plan, scores.take(np.flatnonzero(contenders)))
    else:
        measure = np.full(count, SCORE if by == GREEDY else by)
    merit, second = scores.merit(measure), curves.run_areas(plan, ledger)
    if by == AREA:
        merit, second, measure = second, merit, np.full(count, AREA)
    elif (has_error := ~np.isnan(scores.value_error)).any():  # all that parts agents which follow one policy
        second = np.where(has_error, -scores.value_error, second)

    typical = scores.typical(merit, task)
    tier = shared_ranks(task, *standing, levels(typical, task))
    shared = shared_ranks(task, tier, levels(scores.typical(second, task), task))
    lot = labels.lots(labels.configuration_table(plan))
    place = shared_ranks(task, shared, lot, np.arange(count))
    return Ranking(scores, merit, second, measure, typical, failed, completion, tier, shared, lot, place)


def run_places(plan: Plan, ranked: Ranking, runs: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The place of each of `runs`, one by one, among those of its group."""
    figures = (levels(values[runs], group) for values in (ranked.merit, ranked.second))
    return shared_ranks(group, *figures, ranked.lot[plan.configuration[runs]], plan.seed[runs], runs)


def may_lead(plan: Plan, ledger: Ledger, top: int) -> np.ndarray:
    """For each run, whether its configuration is among the `top` of its task, or may yet be.

    The members of a population are ranked one by one, since what they began as no longer matters.
    """
    is_open = (ledger.iteration < plan.iterations[plan.configuration]) & ~ledger.stopped
    if not ledger.has_lineage:
        is_open = (np.bincount(plan.configuration, is_open) > 0)[plan.configuration]
    # Until the last run is in, either way of playing may turn out to be the one that counts.
    is_undecided = is_open.any() and not np.isnan(ledger.sampled_score).all()
    is_kept = is_open & (top > 0)
    for by in (SCORE, GREEDY, SAMPLED) if is_undecided else (SCORE,):
        ranked = rank(plan, ledger, by)
        if ledger.has_lineage:
            is_kept |= run_places(plan, ranked, np.arange(len(plan.seed)), plan.seed) <= top
        else:
            is_kept |= ranked.place[plan.configuration] <= top
    return np.asarray(is_kept)


def levels(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Whole numbers that rise as the values in a group fall, and are equal where those are but for rounding."""
    order = np.lexsort((-values, group))  # NaN comes last
    ordered, is_new = values[order], np.ones(len(values), bool)
    is_new[1:] = ~np.isclose(ordered[1:], ordered[:-1], rtol=measures.ROUNDING, atol=0, equal_nan=True)
    found = np.empty(len(values), int)
    found[order] = np.cumsum(is_new)
    return found


def shared_ranks(group: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each entry, 1 more than the number in its group with lower keys, of which the first counts most."""
    order = np.lexsort((*keys[::-1], group))
    is_new = np.ones(len(order), bool)
    is_new[1:] = np.any([key[order[1:]] != key[order[:-1]] for key in (group, *keys)], axis=0)
    first_equal = np.maximum.accumulate(np.where(is_new, np.arange(len(order)), 0))
    found = np.empty(len(order), int)
    found[order] = first_equal - np.searchsorted(group[order], group[order]) + 1
    return found
