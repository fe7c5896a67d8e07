"""Which figure a task is ranked by: the greedy score, the sampled score, the value error or the area."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from jaxrl.engine.plan import Plan
from jaxrl.results import statistics
from jaxrl.results.ledger import Ledger
from jaxrl.storage.records import Record

SCORE, SAMPLED, ERROR, AREA = "score", "sampled_score", "value_error", "auc"
FALSE_LEAD = 0.001  # the chance that the luck of the episodes alone puts sampled play ahead on a task
ROUNDING = 1e-6  # scores are sums in single precision, so those within this share of each other are equal


class Scores(NamedTuple):
    """What some runs were scored at. Every array has an entry for each."""

    configuration: np.ndarray
    score: np.ndarray
    sampled_score: np.ndarray
    sampled_noise: np.ndarray
    value_error: np.ndarray
    has_failed: np.ndarray  # it diverged, or is invalid

    @classmethod
    def of(cls, source: Ledger | Record, configuration: np.ndarray) -> "Scores":
        figures = (np.asarray(getattr(source, name), float) for name in cls._fields[1:-1])
        return cls._make([configuration, *figures, source.diverged | source.invalid])

    def take(self, rows: np.ndarray) -> "Scores":
        return Scores(*(column[rows] for column in self))

    @property
    def is_judged(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.score) | self.has_failed)

    def merit(self, measure: np.ndarray) -> np.ndarray:
        """Each run's figure under its configuration's `measure`, such that higher is better."""
        is_sampled = (measure == SAMPLED)[self.configuration] & ~np.isnan(self.sampled_score)
        played = np.where(is_sampled, self.sampled_score, self.score)
        return np.where((measure == ERROR)[self.configuration], -self.value_error, played)

    def typical(self, values: np.ndarray, task: np.ndarray) -> np.ndarray:
        """For each configuration, the interquartile mean of `values`, in which a gap counts as its task's worst."""
        rows, floor = self.is_judged, -highest(-values, task[self.configuration], len(task))[task]
        within = np.nan_to_num(floor, nan=-np.inf), np.inf
        return np.asarray(statistics.by_group(values[rows], self.configuration[rows], len(task), within=within)[0])


def choose(plan: Plan, scores: Scores) -> np.ndarray:
    """For each configuration, the name of the figure that stands for the final quality of a run on its task."""
    scores = scores.take(np.flatnonzero(scores.is_judged))
    task, count = plan.task[scores.configuration], len(plan.task)

    def has_any(is_marked: np.ndarray) -> np.ndarray:
        return np.bincount(task, is_marked, count) > 0

    has_error = ~np.isnan(scores.value_error)
    only_predicts = has_any(has_error) & ~has_any(~has_error & ~scores.has_failed)
    return np.select([only_predicts[plan.task], _prefers_sampling(plan, scores)[plan.task]], [ERROR, SAMPLED], SCORE)


def _prefers_sampling(plan: Plan, scores: Scores) -> np.ndarray:
    """For each task, whether its best sampled play beats the same agents' best greedy play by more than luck."""
    count, base = len(plan.task), plan.base[scores.configuration]
    scores = scores.take(np.flatnonzero(np.isin(base, base[~np.isnan(scores.sampled_score)])))
    if not len(scores.score):
        return np.zeros(count, bool)

    def total(values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(scores.configuration, values, count)

    # Failed configurations cannot lead while any is clean, so they have no say.
    is_clean = (total(scores.has_failed) == 0) & (total() > 0)
    has_say = is_clean | (np.bincount(plan.task, is_clean, count) == 0)[plan.task]
    greedy, sampled = (np.where(has_say, scores.typical(one, plan.task), np.nan) for one in scores[1:3])
    best_greedy = highest(greedy, plan.task, count)[plan.task]

    gain, seeds = scores.sampled_score - scores.score, np.maximum(total(~scores.has_failed), 1)
    episodes = plan.options.eval_episodes
    if episodes > 1:
        variance, freedom = total(np.nan_to_num(scores.sampled_noise) ** 2) / seeds**2, seeds * (episodes - 1)
    else:  # one episode shows no spread, but several seeds do
        deviation = np.nan_to_num(gain - (total(np.nan_to_num(gain)) / seeds)[scores.configuration])
        variance, freedom = total(deviation**2) / (seeds * np.maximum(seeds - 1, 1)), seeds - 1
    is_ahead = sampled - best_greedy > ROUNDING * abs(best_greedy)
    rivals = np.bincount(plan.task)[plan.task[is_ahead]]
    margin = -stdtrit(freedom[is_ahead], FALSE_LEAD / rivals) * np.sqrt(variance[is_ahead])
    is_ahead[is_ahead] = (sampled - best_greedy)[is_ahead] > margin

    # Runs that were stored without a sampled score would be at a loss against their own kind.
    lacks_one = np.isnan(scores.sampled_score) & ~scores.has_failed
    return (np.bincount(plan.task, is_ahead, count) > 0) & (np.bincount(plan.task, total(lacks_one), count) == 0)


def highest(values: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """The highest value in each group; NaN where it has none."""
    found = np.full(groups, np.nan)
    np.fmax.at(found, group, values)
    return found
