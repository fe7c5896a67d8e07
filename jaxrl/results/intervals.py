"""95% intervals for a trimmed mean that assume no shape of distribution, in closed form. See docs/statistics.md.

A trimmed mean is the highest score, less each gap between neighbouring scores times the share of the kept population
that lies below that gap. Each such share has an exact binomial bound, whatever the distribution. One more gap runs
from the lowest score down to the floor, for the runs that no seed happened to show.
"""

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

# The lowest and the highest score that is plausible: numbers, or arrays with an entry for each row of scores.
Range: TypeAlias = tuple[ArrayLike, ArrayLike] | np.ndarray

UNKNOWN: Range = (-np.inf, np.inf)
LEVEL = 0.975  # for each end
FEW = 5  # so few scores lie all on one side of their median more than 5% of the time
STUDENT_LEVEL = 0.98  # a little more than LEVEL, since skewed scores would fall short


def trimmed_mean_interval(
    ordered: np.ndarray, within: Range, trim: float, worth: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The interval for each sorted row, where the share `trim` of the population is left out at either end.

    `worth` is the number of independent scores that a row is as good as; by default, its length.
    """
    count = ordered.shape[-1]
    is_finite = np.isfinite(ordered)
    if count < 2:
        return np.full(ordered.shape[:-1], np.nan), np.full(ordered.shape[:-1], np.nan)
    least, most = (
        end.reduce(np.where(is_finite, ordered, np.nan), axis=-1, keepdims=True) for end in (np.fmin, np.fmax)
    )
    scores, shares = np.clip(ordered, least, most), _shares(count, trim, worth or count)
    floor, ceiling = (np.asarray(end, float) for end in within)
    low = _lower_end(scores, floor, np.isneginf(ordered).sum(axis=-1), *shares)
    high = -_lower_end(-scores[..., ::-1], -ceiling, np.isposinf(ordered).sum(axis=-1), *shares)
    if count <= FEW:
        # A range that was merely seen may end at these very scores, so Student's interval has to reach beyond it.
        centred = scores - least
        mean = least[..., 0] + centred.mean(axis=-1)
        margin = stdtrit(count - 1, STUDENT_LEVEL) * centred.std(axis=-1, ddof=1) / count**0.5
        low, high = np.minimum(low, mean - margin), np.maximum(high, mean + margin)
    return low, high


def effective_count(strata: Sequence[np.ndarray], within: Range, trim: float) -> float:
    """How many independent scores these are as good as, given that differences between strata are not chance."""
    pooled = np.sort(np.concatenate(strata))
    count, sizes = len(pooled), np.array([len(scores) for scores in strata])
    # Scores so far out that they are surely trimmed have no say.
    cut = int(np.argmax(_shares(count, trim, count)[1] > 0))
    padded = np.concatenate([[np.fmin(within[0], pooled[0])], pooled, [np.fmax(within[1], pooled[-1])]])
    low, high = padded[cut], padded[-1 - cut]
    if not (np.isfinite([low, high]).all() and low < high):
        return count
    scaled = (np.clip(np.concatenate(strata), low, high) - low) / (high - low)
    stratum = np.repeat(np.arange(len(sizes)), sizes)
    squares = np.bincount(stratum, (scaled - (np.bincount(stratum, scaled) / sizes)[stratum]) ** 2)
    # Each stratum's seeds may agree by luck, so one more run is taken to lie a whole range from its fellows.
    chance = (squares * sizes / (sizes - 1)).sum() + 1
    return float(count * max(1, count * scaled.var(ddof=1) / chance))


@functools.lru_cache(maxsize=32)
def _shares(count: int, trim: float, worth: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the gap below each score: the expected share of the kept population under it, its bound, and the odds."""
    below = np.arange(count) * (worth / count)
    expected, bound = (below + 1) / (worth + 1), betaincinv(below + 1, worth - below, LEVEL)  # Clopper and Pearson
    kept = np.clip((np.array([expected, bound]) - trim) / (1 - 2 * trim), 0, 1)
    return kept[0], kept[1], expected / (1 - expected)


def _lower_end(
    ordered: np.ndarray,
    floor: np.ndarray,
    bottomless: np.ndarray,
    expected: np.ndarray,
    bound: np.ndarray,
    odds: np.ndarray,
) -> np.ndarray:
    """`bottomless` is the number of scores in each row that stand in for minus infinity."""
    lowest = np.where(np.isfinite(floor), np.minimum(floor, ordered[..., 0]), ordered[..., 0])
    # All of the kept population may lie below the gaps that are higher still, so those are given up whole.
    used = int((bound < 1).sum())
    steps = np.concatenate([lowest[..., None], ordered[..., :used]], axis=-1)
    gaps, root = np.diff(steps, axis=-1), np.sqrt(odds[:used])
    # The gaps' margins add as errors do whose correlation is root[i] / root[j], that of order statistics i < j.
    margins = gaps * (bound - expected)[:used]
    square = (margins / root * (2 * np.cumsum(margins * root, axis=-1) - margins * root)).sum(axis=-1)
    end = steps[..., -1] - (gaps * expected[:used]).sum(axis=-1) - np.sqrt(square)
    is_open = (~np.isfinite(floor) | (bottomless > 0)) & (bound[np.minimum(bottomless, len(bound) - 1)] > 0)
    return np.where(is_open & ~np.isnan(lowest), -np.inf, end)
