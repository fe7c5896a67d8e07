"""How often the 95% intervals hold the truth, and how wide they are, by simulation: docs/statistics.md's table."""

from collections.abc import Callable

import numpy as np
from scipy import stats

from jaxrl.results import statistics

COUNTS = (*range(2, 17), 24, 32, 64, 256, 1_000)
REPEATS = 10_000
SHARES = np.linspace(0.05, 0.95, 19)
QUANTILES = (np.arange(100_000) + 0.5) / 100_000


def population(share: float, width: float) -> np.ndarray:
    """Evenly spaced quantiles of two normal humps, at 0 and 1, of which the second holds `share`."""
    sizes = round(len(QUANTILES) * (1 - share)), round(len(QUANTILES) * share)
    return np.concatenate([hump + width * stats.norm.ppf((np.arange(n) + 0.5) / n) for hump, n in enumerate(sizes)])


def simulate(
    scores: np.ndarray, count: int, within: Callable[[np.ndarray], statistics.Range], repeats: int = REPEATS
) -> tuple[float, float]:
    """The coverage, and the median width over that of the middle 95% of the estimates themselves."""
    drawn = np.random.default_rng(count).choice(scores, (repeats, count))
    truth, (low, high) = statistics.iqm(scores), statistics.iqm_interval(drawn, within(drawn))
    ideal = np.ptp(np.quantile(statistics.iqm(drawn), [0.025, 0.975]))
    return float(np.mean((low <= truth) & (truth <= high))), float(np.median(high - low) / (ideal or np.nan))


def main() -> None:
    normal, skewed = stats.norm.ppf(QUANTILES), stats.lognorm.ppf(QUANTILES, 1)
    humps = [population(share, width) for share in SHARES for width in (0, 0.03, 0.2)]
    ranges = {
        "own": lambda drawn: (drawn.min(axis=1), drawn.max(axis=1)),
        "3 sigma": lambda drawn: (-3, 3),
        "humps": lambda drawn: (0, 1),
        "none": lambda drawn: statistics.UNKNOWN,
    }
    print("| Seeds | Normal | Skewed | Two humps | Two humps, no range | Width, own range | Width, ±3σ |")
    print("|---" * 7 + "|")
    for count in COUNTS:
        coverage, width = simulate(normal, count, ranges["own"])
        coverages = [coverage, simulate(skewed, count, ranges["own"])[0]]
        repeats = REPEATS if count <= 64 else REPEATS // 2
        coverages += [
            min(simulate(one, count, ranges[name], repeats)[0] for one in humps) for name in ("humps", "none")
        ]
        widths = width, simulate(normal, count, ranges["3 sigma"])[1]
        print(f"| {count:,} |", *(f"{one:.1%} |" for one in coverages), *(f"{one:.2f} |" for one in widths), flush=True)


if __name__ == "__main__":
    main()
