"""Statistics for few, noisy runs, after Agarwal et al., "Deep RL at the Edge of the Statistical Precipice" (2021)."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2_000
TAILS = (0.025, 0.975)
BLOCK = 4_000_000  # numbers held at once while resampling


def iqm(scores: ArrayLike) -> np.ndarray:
    """The interquartile mean along the last axis: the mean without the lowest and the highest quarter.

    >>> float(iqm([0, 1, 2, 3, 4, 5, 6, 1000]))
    3.5
    """
    ordered = np.sort(np.asarray(scores, float), axis=-1)
    cut = ordered.shape[-1] // 4
    return np.asarray(ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1))


@functools.lru_cache(maxsize=4)
def _resampling_weights(count: int) -> np.ndarray:
    """[score, resample]: the interquartile mean of a resample of sorted scores is a weighted sum of them."""
    generator, cut = np.random.default_rng(0), count // 4
    weights = np.empty((count, RESAMPLES), np.float32)
    for resample in range(RESAMPLES):
        reached = np.cumsum(np.bincount(generator.integers(count, size=count), minlength=count))
        weights[:, resample] = np.diff(np.clip(reached, cut, count - cut), prepend=cut)
    return weights


def iqm_interval(scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The 95% percentile bootstrap interval of `iqm` along the last axis. One score gives no interval."""
    ordered = np.sort(np.asarray(scores, float), axis=-1)
    count = ordered.shape[-1]
    rows = ordered.reshape(-1, count)
    bounds = np.full((len(rows), 2), np.nan)
    if count > 1:
        weights, middle = _resampling_weights(count), rows[:, count // 2, None]
        ranks, step = [round(tail * (RESAMPLES - 1)) for tail in TAILS], BLOCK // RESAMPLES
        for first in range(0, len(rows), step):
            # Centred, so that float32 is precise enough, and equal scores give exactly that score.
            resampled = (rows - middle)[first : first + step].astype(np.float32) @ weights
            bounds[first : first + step] = np.sort(resampled, axis=1)[:, ranks]
        bounds = middle + bounds / (count - 2 * (count // 4))
    return bounds[:, 0].reshape(ordered.shape[:-1]), bounds[:, 1].reshape(ordered.shape[:-1])


def stratified_iqm(scores_by_task: Sequence[ArrayLike]) -> tuple[float, float, float]:
    """The interquartile mean over all tasks' runs, and its 95% interval from resampling within each task."""
    tasks = [np.asarray(scores, float) for scores in scores_by_task]
    centre = float(iqm(np.concatenate(tasks)))
    if min(map(len, tasks)) < 2:
        return centre, np.nan, np.nan
    generator = np.random.default_rng(0)
    resampled = np.concatenate([generator.choice(scores, (RESAMPLES, len(scores))) for scores in tasks], axis=1)
    low, high = np.quantile(iqm(resampled), TAILS)
    return centre, float(low), float(high)


def probability_better(scores: ArrayLike, others: ArrayLike) -> float:
    """The probability that a run from `scores` beats one from `others`. A tie counts half, and NaN always loses.

    >>> probability_better([1, 3], [1, 2])
    0.625
    """
    ours, theirs = (np.nan_to_num(np.asarray(values, float), nan=-np.inf) for values in (scores, others))
    theirs = np.sort(theirs)
    beaten = np.searchsorted(theirs, ours, side="left") + np.searchsorted(theirs, ours, side="right")
    return float(beaten.mean() / (2 * len(theirs)))


def area_under(curves: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The mean height of each row over its first `points` entries. A gap takes the value before it, or else after."""
    columns = np.arange(curves.shape[1])
    is_reached = columns < points[:, None]
    exists = ~np.isnan(curves) & is_reached
    source = np.maximum.accumulate(np.where(exists, columns, exists.argmax(axis=1)[:, None]), axis=1)
    total = np.where(is_reached, np.take_along_axis(curves, source, axis=1), 0).sum(axis=1, dtype=float)
    return np.where(exists.any(axis=1), total / np.maximum(points, 1), np.nan)


def by_group(values: np.ndarray, group: np.ndarray, groups: int, with_interval: bool = False) -> np.ndarray:
    """[3, group]: `iqm` and its interval over the values that exist, in one pass for each size of group."""
    exists = ~np.isnan(values)
    values, group = values[exists], group[exists]
    sizes, order = np.bincount(group, minlength=groups), np.argsort(group, kind="stable")
    first = np.cumsum(sizes) - sizes
    figures = np.full((3, groups), np.nan)
    for size in np.unique(sizes[sizes > 0]):
        members = np.flatnonzero(sizes == size)
        rows = values[order[first[members, None] + np.arange(size)]]
        figures[0, members] = iqm(rows)
        if with_interval:
            figures[1:, members] = iqm_interval(rows)
    return figures
