"""Statistics for few, noisy runs, after Agarwal et al., "Deep RL at the Edge of the Statistical Precipice" (2021).

A score of NaN is a run that failed, and counts as the worst. Leave out beforehand the runs that are not yet scored.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxrl.results import intervals
from jaxrl.results.intervals import UNKNOWN, Range

QUARTER = 0.25
ENOUGH_EPISODES = 72  # so many miss a record that has a chance of 5% less than once in 40 times
CLEAR_Z = 1.96


def iqm(scores: ArrayLike) -> np.ndarray:
    """The interquartile mean along the last axis: the mean without the lowest and the highest quarter.

    >>> float(iqm([0, 1, 2, 3, 4, 5, 6, 1000]))
    3.5
    """
    return _middle(_ordered(scores, -np.inf))


def iqm_interval(scores: ArrayLike, within: Range = UNKNOWN) -> tuple[np.ndarray, np.ndarray]:
    """A 95% interval for the interquartile mean of all possible seeds, from the scores along the last axis.

    `within` is the lowest and the highest score that another seed could plausibly get. Without it, fewer than 13
    scores bound nothing, since all may have missed a second hump at any distance. One score gives no interval.

    >>> [round(float(end)) for end in iqm_interval([500] * 8, within=(10, 500))]
    [383, 500]
    """
    ordered = _ordered(scores, within[0])
    return _around(_middle(ordered), *intervals.trimmed_mean_interval(ordered, within, QUARTER))


def mean_interval(returns: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A 95% interval for the mean return, from the episodes along the last axis.

    It allows for records that have a chance of 5% or more. Rows too short to be sure of showing those take their
    range from all the rows together, and are unbounded if even that is too little. A row with a NaN has no interval.
    """
    ordered = np.sort(np.asarray(returns, float), axis=-1)
    seen = ordered[np.isfinite(ordered)]
    within = UNKNOWN
    if ordered.shape[-1] >= ENOUGH_EPISODES:
        within = ordered[..., 0], ordered[..., -1]
    elif seen.size >= ENOUGH_EPISODES and seen.min() < seen.max():
        within = seen.min(), seen.max()
    mean = ordered.mean(axis=-1)
    low, high = _around(mean, *intervals.trimmed_mean_interval(ordered, within, 0))
    return np.where(np.isfinite(mean), low, np.nan), np.where(np.isfinite(mean), high, np.nan)


def stratified_iqm(scores_by_task: Sequence[ArrayLike], within: Range = UNKNOWN) -> tuple[float, float, float]:
    """The interquartile mean over all tasks' runs, and its 95% interval for other seeds on the same tasks."""
    tasks = [_ordered(scores, within[0]) for scores in scores_by_task]
    pooled = np.sort(np.concatenate(tasks))
    centre = _middle(pooled)
    if min(map(len, tasks)) < 2:
        return float(centre), np.nan, np.nan
    worth = intervals.effective_count(tasks, within, QUARTER)
    low, high = _around(centre, *intervals.trimmed_mean_interval(pooled, within, QUARTER, worth))
    return float(centre), float(low), float(high)


def by_group(
    values: np.ndarray, group: np.ndarray, groups: int, with_interval: bool = False, within: Range = UNKNOWN
) -> np.ndarray:
    """[3, group]: `iqm` and its interval, in one pass for each size of group. `within` has entries for each group.

    A NaN takes the lower end of `within`. Where that is unknown and the NaN is not trimmed away, the `iqm` is NaN.
    """
    floor, ceiling = (np.broadcast_to(np.asarray(end, float), groups) for end in within)
    sizes, order = np.bincount(group, minlength=groups), np.argsort(group, kind="stable")
    first = np.cumsum(sizes) - sizes
    figures = np.full((3, groups), np.nan)
    for size in np.unique(sizes[sizes > 0]):
        members = np.flatnonzero(sizes == size)
        ordered = _ordered(values[order[first[members, None] + np.arange(size)]], floor[members])
        figures[0, members] = centre = _middle(ordered)
        if with_interval:
            ends = intervals.trimmed_mean_interval(ordered, (floor[members], ceiling[members]), QUARTER)
            figures[1:, members] = _around(centre, *ends)
    return figures


def _ordered(scores: ArrayLike, floor: ArrayLike) -> np.ndarray:
    """Each row sorted, with its failed runs at the floor. A row in which all failed has nothing to go by."""
    scores = np.asarray(scores, float)
    if (has_failed := np.isnan(scores)).any():
        worst = np.fmin(floor, np.fmin.reduce(scores, axis=-1))
        scores = np.where(has_failed, np.where(has_failed.all(axis=-1), -np.inf, worst)[..., None], scores)
    return np.sort(scores, axis=-1)


def _middle(ordered: np.ndarray) -> np.ndarray:
    cut = ordered.shape[-1] // 4
    middle = ordered[..., cut : ordered.shape[-1] - cut]
    with np.errstate(invalid="ignore"):
        # The mean of equal numbers can round to another number, which would part configurations that tie.
        mean = np.clip(middle.mean(axis=-1), middle[..., 0], middle[..., -1])
    return np.where(np.isfinite(mean), mean, np.nan)


def _around(centre: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.where(low > centre, centre, low), np.where(high < centre, centre, high)


def is_clearly_below(values: np.ndarray, group: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """For each group, whether its values lie below those of the group `rival` names for it, by more than chance.

    This is Mann and Whitney's test at 2.5%, in its normal form with ties. It needs no range, so it parts two groups
    long before their intervals do: three seeds each can be enough, and two never are.
    """
    levels, level = np.unique(np.where(np.isnan(values), -np.inf, values), return_inverse=True)
    cells, ours = np.unique(group * len(levels) + level, return_counts=True)  # one for each group and value
    before, owner = np.append(0, np.cumsum(ours)), cells // max(len(levels), 1)
    start = rival[owner] * len(levels)
    same = start + cells - owner * len(levels)
    first, below, through = (before[np.searchsorted(cells, cell)] for cell in (start, same, same + 1))
    theirs = (through - below).astype(float)

    def total(terms: np.ndarray) -> np.ndarray:
        return np.bincount(owner, terms, len(rival))

    size, wins = total(ours), total(ours * (below - first + theirs / 2))
    both, pairs = size + size[rival], size * size[rival]
    cubes = total(ours.astype(float) ** 3)[rival] + total((ours + theirs) ** 3 - theirs**3)
    variance = pairs * (both**3 - cubes) / np.maximum(12 * both * (both - 1), 1)
    return np.asarray(pairs / 2 - wins > CLEAR_Z * np.sqrt(np.maximum(variance, 0)))


def probability_better(scores: ArrayLike, others: ArrayLike) -> float:
    """The probability that a run from `scores` beats one from `others`. A tie counts half, and NaN always loses.

    >>> probability_better([1, 3], [1, 2])
    0.625
    """
    ours, theirs = (np.nan_to_num(np.asarray(values, float), nan=-np.inf) for values in (scores, others))
    theirs = np.sort(theirs)
    beaten = np.searchsorted(theirs, ours, side="left") + np.searchsorted(theirs, ours, side="right")
    return float(beaten.mean() / (2 * len(theirs)))
