"""Search spaces, and the configurations in them."""

import itertools
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxrl.core.errors import InputError, unknown, whole_number
from jaxrl.core.settings import FINITE, plain, require
from jaxrl.engine.plan import Span

MAX_RUNS = 10_000_000
MAX_CONFIGURATIONS = 1_000_000
SAMPLERS = ("sobol", "random")

SearchSpace = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


@dataclass(frozen=True)
class Interval:
    span: Span
    is_whole: bool

    def at(self, units: np.ndarray) -> list[Any]:
        """The values at these quantiles."""
        low, high, is_log = self.span
        top = high + 1 if self.is_whole else high
        values = np.clip(low * (top / low) ** units if is_log else low + (top - low) * units, low, top)
        # Six digits read well in a table, and can be typed back exactly.
        return [
            min(int(v // 1), int(high)) if self.is_whole else min(max(float(f"{v:.6g}"), low), high) for v in values
        ]


@dataclass(frozen=True)
class Choice:
    values: tuple[Any, ...]

    def at(self, units: np.ndarray) -> list[Any]:
        return [self.values[int(unit * len(self.values))] for unit in units]


def uniform(low: float, high: float, integer: bool = False) -> Interval:
    """Any number from `low` to `high`, or with `integer` any whole one."""
    return _interval(low, high, False, integer)


def log_uniform(low: float, high: float, integer: bool = False) -> Interval:
    """Any number from `low` to `high`, with each order of magnitude equally likely."""
    return _interval(low, high, True, integer)


def choice(*values: Any) -> Choice:
    """One of `values`, which may also be given as one list, array or other collection."""
    options = _items(values[0] if len(values) == 1 else values)
    require(len(options) > 0, "choice needs at least one value.")
    return Choice(tuple(options))


def _interval(low: float, high: float, is_log: bool, is_whole: bool) -> Interval:
    low, high = plain(low), plain(high)
    are_numbers = all(isinstance(end, int | float) and FINITE.holds(end) for end in (low, high))
    require(are_numbers and low < high, f"A range needs two finite numbers, the lower first, not {low!r} and {high!r}.")
    require(not is_log or low > 0, f"log_uniform needs a low above 0, not {low}.")
    require(not is_whole or low % 1 == high % 1 == 0, f"An integer range needs whole ends, not {low} and {high}.")
    return Interval(Span(float(low), float(high), is_log), is_whole)


def expand(space: SearchSpace, samples: int | None, sampler: str, seed: int, copies: int) -> list[dict[str, Any]]:
    """The settings of each configuration. `copies` is the runs that each will become, for the check on size.

    Lists are crossed as a grid; distributions are drawn together `samples` times, and crossed with that grid.
    """
    require(sampler != "optuna", "In Python, a search with Optuna is jaxrl.optimize, with trials in place of samples.")
    if sampler not in SAMPLERS:
        raise unknown("sampler", sampler, SAMPLERS)
    if space is not None and not isinstance(space, Mapping):
        is_list = isinstance(space, Sequence) and len(space) > 0 and all(isinstance(one, Mapping) for one in space)
        require(is_list, "A search space is a dictionary of settings, or a list of configurations.")
        require(samples is None, "samples has no effect on a list of configurations.")
        _require_size(len(space), copies)
        return [{name: plain(value) for name, value in settings.items()} for settings in space]

    drawn = {name: values for name, values in (space or {}).items() if isinstance(values, Interval | Choice)}
    grid = {name: listed(name, values) for name, values in (space or {}).items() if name not in drawn}
    require(samples is not None or not drawn, f"Say how many values of {', '.join(drawn)} to draw, with samples.")
    require(samples is None or bool(drawn), "samples needs a setting from uniform, log_uniform or choice.")
    count = 1 if samples is None else whole_number("samples", samples)
    _require_size(count * math.prod(map(len, grid.values())), copies)

    # By name, so that the order of the settings does not change the draws.
    columns = [drawn[name].at(units) for name, units in zip(sorted(drawn), _units(count, len(drawn), sampler, seed).T)]
    draws = [dict(zip(sorted(drawn), values)) for values in zip(*columns)] or [{}]
    order = dict.fromkeys(space or {})
    return [order | dict(zip(grid, values)) | draw for draw in draws for values in itertools.product(*grid.values())]


def as_distributions(space: Mapping[str, Any]) -> dict[str, Interval | Choice]:
    """The space with nothing left to cross: each list, and each single value, becomes a choice."""
    return {
        name: values if isinstance(values, Interval | Choice) else Choice(tuple(listed(name, values)))
        for name, values in space.items()
    }


def spans(space: SearchSpace, configurations: Iterable[Mapping[str, Any]]) -> dict[str, Span]:
    """The range of each setting that takes several numbers."""
    numbers: dict[str, set[float]] = {}
    for settings in configurations:
        for name, value in settings.items():
            if type(value) in (int, float):
                numbers.setdefault(name, set()).add(value)
    seen = {name: (min(values), max(values)) for name, values in numbers.items() if len(values) > 1}
    spanned = {name: Span(low, high, 0 < 10 * low <= high) for name, (low, high) in seen.items()}
    return spanned | stated_spans(space)


def stated_spans(space: SearchSpace) -> dict[str, Span]:
    """The range of each setting that is drawn from one."""
    named = space if isinstance(space, Mapping) else {}
    return {name: one.span for name, one in named.items() if isinstance(one, Interval)}


def listed(name: str, values: Any) -> Sequence[Any]:
    """The values of one setting in a grid: the items of any collection, or else the one value given."""
    if name == "hidden" and isinstance(values, tuple) and all(isinstance(size, int) for size in values):
        return [values]  # one network, as everywhere else, and not a choice of widths
    items = _items(values)
    require(len(items) > 0, f"There are no values for {name}.")
    return items


def _items(values: Any) -> Sequence[Any]:
    if isinstance(values, range):
        return values
    if hasattr(values, "__array__"):  # iterating a Series would widen its float32
        return [_unpacked(row) for row in np.atleast_1d(values)]
    # An Optax optimiser is a named tuple.
    is_one = isinstance(values, str | bytes | Mapping) or hasattr(values, "_fields") or callable(values)
    if is_one or not isinstance(values, Iterable):
        return [values]
    items = [plain(item) for item in itertools.islice(values, MAX_CONFIGURATIONS + 1)]  # a generator may never end
    require(len(items) <= MAX_CONFIGURATIONS, f"A setting has more values than the limit of {MAX_CONFIGURATIONS:,}.")
    return sorted(items, key=_rank) if isinstance(values, set | frozenset) else items


def _unpacked(row: Any) -> Any:
    return [_unpacked(item) for item in row] if isinstance(row, np.ndarray) and row.ndim else plain(row)


def _rank(value: Any) -> tuple[bool, Any]:
    """An order for a set, whose own changes from one process to the next."""
    return (False, value) if isinstance(value, int | float) else (True, repr(value))


def _require_size(configurations: int, copies: int) -> None:
    if configurations * copies > MAX_RUNS:
        raise InputError(f"This sweep has {configurations * copies:,} runs, and the limit is {MAX_RUNS:,}.")
    if configurations > MAX_CONFIGURATIONS:
        raise InputError(f"This sweep has {configurations:,} configurations, and the limit is {MAX_CONFIGURATIONS:,}.")


def _units(count: int, dimensions: int, sampler: str, seed: int) -> np.ndarray:
    """Points in the unit cube. More of them begin with the same ones, so that a stored search can be extended."""
    generator = np.random.default_rng(whole_number("search_seed", seed, 0))
    if sampler == "random" or not dimensions:
        return generator.random((count, dimensions))
    from scipy.stats import qmc  # slow to import

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it prefers powers of two
        return np.asarray(qmc.Sobol(dimensions, rng=generator).random(count))
