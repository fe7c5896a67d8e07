"""Whether the best value of a setting may lie beyond the range that was searched."""

import numpy as np

from jaxrl.engine.plan import ENV_PREFIX, Plan
from jaxrl.results import statistics
from jaxrl.results.ranking import Ranking

EDGE_SHARE = 0.05
STRETCHES = 6  # a trend is looked for between the outermost two, of so many that share a setting's values


def edge_settings(plan: Plan, leaders: np.ndarray) -> dict[str, int]:
    """The settings at which all of `leaders` lie at one end of the range searched: -1 for the low and 1 for the high.

    On a grid that is its least or its greatest value. A draw never lands on an end, so there it is enough to be near.
    An end that the setting itself allows nothing beyond does not count.
    """
    found = {}
    for name in sorted(plan.spans.keys() - set(plan.task_settings)):
        side = _side(plan, leaders[0], name)
        if side and all(_side(plan, other, name) == side for other in leaders[1:]):
            found[name] = side
    return found


def _side(plan: Plan, configuration: int, name: str) -> int:
    base, settings = plan.configurations[configuration]
    value, (low, high, is_log) = settings.get(name), plan.spans[name]
    if not isinstance(value, int | float):
        return 0
    is_low, is_high = value == low, value == high
    if name in plan.drawn:
        position = np.log(value / low) / np.log(high / low) if is_log else (value - low) / (high - low)
        is_low, is_high = position <= EDGE_SHARE, position >= 1 - EDGE_SHARE
    owner = plan.bases[base].env if name.startswith(ENV_PREFIX) else plan.bases[base].agent
    field = getattr(owner, "fields", {}).get(name.removeprefix(ENV_PREFIX))
    limits = field.within[:2] if field else ()
    return int(is_high and high not in limits) - int(is_low and low not in limits)


def rises_to_edge(plan: Plan, ranked: Ranking, leader: int, name: str, side: int) -> bool:
    """Whether runs at that end of a setting's range do clearly better than those just inside it."""
    values, index = plan.column(name)
    outward = side * np.array([value if isinstance(value, int | float) else np.nan for value in values], float)[index]
    is_peer = (plan.task == plan.task[leader]) & (plan.base == plan.base[leader]) & ~np.isnan(outward)
    is_peer &= ranked.completion == ranked.completion[leader]
    # On a grid the other settings can be held at the leader's, so that they add no noise.
    is_alike = np.all([is_peer, *((codes := plan.codes(x)) == codes[leader] for x in plan.names if x != name)], axis=0)
    is_peer = is_alike if is_alike.sum() > 1 else is_peer
    distinct = np.unique(outward[is_peer])
    stretch = (len(distinct) - 1 - np.searchsorted(distinct, outward)) // max(1, len(distinct) // STRETCHES)
    runs = np.flatnonzero((is_peer & (stretch < 2))[plan.configuration] & ranked.scores.is_judged)
    return bool(statistics.is_clearly_below(ranked.merit[runs], stretch[plan.configuration[runs]], np.zeros(2, int))[1])
