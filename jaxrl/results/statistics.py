"""Statistics for few, noisy runs, after Agarwal et al., "Deep RL at the Edge of the Statistical Precipice" (2021)."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

RESAMPLES = 2_000
TAILS = (0.025, 0.975)
BLOCK = 500_000  # numbers held at once while resampling
MAX_LEVELS = 256  # more scores than this are resampled in groups of neighbours


def iqm(scores: ArrayLike) -> np.ndarray:
    """The interquartile mean along the last axis: the mean without the lowest and the highest quarter.

    >>> float(iqm([0, 1, 2, 3, 4, 5, 6, 1000]))
    3.5
    """
    ordered = np.sort(np.asarray(scores, float), axis=-1)
    cut = ordered.shape[-1] // 4
    return np.asarray(ordered[..., cut : ordered.shape[-1] - cut].mean(axis=-1))


@functools.lru_cache(maxsize=32)
def _resampling_weights(levels: int, count: int) -> np.ndarray:
    """[level, resample], for `count` draws from sorted levels: their interquartile mean is a weighted sum of them."""
    cut = count // 4
    draws = np.random.default_rng(0).multinomial(count, np.full(levels, 1 / levels), RESAMPLES)
    weights = np.diff(np.clip(np.cumsum(draws, axis=1), cut, count - cut), prepend=cut, axis=1)
    return np.ascontiguousarray(weights.T, np.float32)


def _percentiles(rows: np.ndarray, count: int) -> np.ndarray:
    """[row, 2]: the bounds of the interquartile mean of `count` draws from each sorted row."""
    weights, middle = _resampling_weights(rows.shape[1], count), rows[:, rows.shape[1] // 2, None]
    # Centred, so that float32 is precise enough, and equal scores give exactly that score.
    centred = (rows - middle).astype(np.float32)
    ranks, step = [round(tail * (RESAMPLES - 1)) for tail in TAILS], BLOCK // RESAMPLES
    blocks = [np.sort(centred[first : first + step] @ weights)[:, ranks] for first in range(0, len(rows), step)]
    return np.asarray(middle + np.concatenate(blocks).astype(float) / (count - 2 * (count // 4)))


def iqm_interval(scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The 95% percentile bootstrap interval of `iqm` along the last axis. One score gives no interval."""
    ordered = np.sort(np.asarray(scores, float), axis=-1)
    count = ordered.shape[-1]
    rows = ordered.reshape(-1, count)
    bounds = np.full((len(rows), 2), np.nan)
    if count > MAX_LEVELS:
        # The spread shrinks with the square root of the count, so one table serves all up to each power of two.
        reference, starts = 1 << count.bit_length(), np.arange(MAX_LEVELS) * count // MAX_LEVELS
        levels = np.add.reduceat(rows, starts, axis=1) / np.diff(starts, append=count)
        reach = _percentiles(levels, reference) - iqm(levels)[:, None]
        bounds = iqm(rows)[:, None] + reach * (reference / count) ** 0.5
    elif count > 1:
        bounds = _percentiles(rows, count)
    return bounds[:, 0].reshape(ordered.shape[:-1]), bounds[:, 1].reshape(ordered.shape[:-1])


def stratified_iqm(scores_by_task: Sequence[ArrayLike]) -> tuple[float, float, float]:
    """The interquartile mean over all tasks' runs, and its 95% interval from resampling within each task."""
    tasks = [np.asarray(scores, float) for scores in scores_by_task]
    scores, sizes = np.concatenate(tasks), np.array([len(scores) for scores in tasks])
    if sizes.min() < 2:
        return float(iqm(scores)), np.nan, np.nan
    first, size = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    generator, step = np.random.default_rng(0), max(1, BLOCK // len(scores))
    shapes = ((min(step, RESAMPLES - done), len(scores)) for done in range(0, RESAMPLES, step))
    resampled = [iqm(scores[first + (generator.random(shape) * size).astype(int)]) for shape in shapes]
    low, high = np.quantile(np.concatenate(resampled), TAILS)
    return float(iqm(scores)), float(low), float(high)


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
    heights = np.array(curves.T, order="C")  # a log point at a time, for all rows at once
    heights[np.arange(len(heights))[:, None] >= points] = np.nan
    is_gap = np.isnan(heights)
    if is_gap.any():
        last = heights[is_gap.argmin(axis=0), np.arange(len(points))]
        for point, row in enumerate(heights):
            last = np.where(is_gap[point], last, row)
            row[:] = np.where(point < points, last, 0)
    return np.asarray(heights.sum(axis=0, dtype=float) / np.where(points > 0, points, np.nan))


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
