"""The full specification of a sweep: every run, and all that its result depends on."""

import dataclasses
import functools
import importlib.metadata
import platform
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jaxrl.agents.base import Agent
from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, COUNT_OR_ZERO, Range, Settings, require, static
from jaxrl.engine import loop
from jaxrl.engine.evaluation import EVAL_EPISODES, EVAL_MAX_STEPS
from jaxrl.envs.base import Env
from jaxrl.storage.descriptions import Rebuilder, Unavailable, describe, fingerprint

ENV_PREFIX = "env."
VALUES_TRIED = 8
PACKAGES = ("jaxrl", "jax", "jaxlib", "optax", "flax", "numpy")
_UNSET = object()


class Options(Settings):
    """How the runs of a sweep are logged, scored and kept."""

    log_points: int = static(loop.LOG_POINTS, "Points on each run's curves.", Range(1, loop.MAX_LOG_POINTS))
    eval_episodes: int = static(EVAL_EPISODES, "Greedy episodes behind each score.", Range(1, 1_000_000))
    eval_max_steps: int = static(EVAL_MAX_STEPS, "Where a scoring episode with no time limit is cut.", COUNT)
    evaluations: int = static(0, "Greedy evaluations during training, evenly spaced.", COUNT_OR_ZERO)
    keep: int | None = static(None, "Leading configurations whose policies are kept; none for all.", COUNT_OR_ZERO)
    tile_width: int | None = static(None, "Runs vmapped together; none to have it chosen.", COUNT)
    spread_envs: bool = static(False, "Share each run's environments among the devices, instead of the runs.")

    def validate(self) -> None:
        require(self.evaluations <= self.log_points, f"evaluations must not exceed log_points, {self.log_points}.")


class Base(NamedTuple):
    """An agent, an environment and a budget, before any swept setting is applied."""

    agent_name: str
    env_name: str
    agent: Agent | Unavailable
    env: Env | Unavailable
    steps: int

    def is_among(self, names: Collection[str]) -> bool:
        return self.agent_name in names or self.env_name in names


class Configuration(NamedTuple):
    base: int
    settings: dict[str, Any]


class Span(NamedTuple):
    """The stretch of numbers that a setting was searched over."""

    low: float
    high: float
    is_log: bool


class Code(NamedTuple):
    """Digests of a configuration's traces: of its environment alone, and of a whole run."""

    env: str
    run: str


@dataclass(frozen=True, eq=False)
class Plan:
    bases: list[Base]
    configurations: list[Configuration]
    options: Options
    strategy: Any  # None, or the settings of halving or of a population
    spans: dict[str, Span]
    # For each configuration:
    iterations: np.ndarray
    steps_per_iteration: np.ndarray
    # For each run:
    configuration: np.ndarray
    seed: np.ndarray
    tile_width: np.ndarray  # 0 until one is known to work
    drawn: list[str] = field(default_factory=list)  # the spans that were sampled, rather than listed
    presets: list[str] = field(default_factory=list)  # the agents that were given by name
    has_preset_steps: bool = False
    init_checksum: int | None = None
    code: dict[str, list[Code | None]] = field(default_factory=dict)  # by toolchain, for each configuration
    code_checksums: dict[str, int] = field(default_factory=dict)  # of the source of the user's own classes
    unverified: list[int] = field(default_factory=list)  # configurations that resumed on code that may have differed
    training_only: list[str] | None = None  # environments' settings that no score depends on, if they were stored
    versions: dict[str, str] = field(default_factory=dict)
    command: str | None = None
    notes: list[str] = field(default_factory=list)  # what a reader should know of how the runs came about

    @functools.cached_property
    def names(self) -> list[str]:
        """The swept settings."""
        return list({name: None for configuration in self.configurations for name in configuration.settings})

    @functools.cached_property
    def objects(self) -> list[Any]:
        """The agents, environments and swept values, among which any of the user's own code is."""
        values = {id(x): x for _, settings in self.configurations for x in settings.values() if type(x) is not float}
        return [*(part for base in self.bases for part in (base.agent, base.env)), *values.values()]

    @functools.cached_property
    def base(self) -> np.ndarray:
        """For each configuration, the number of its base."""
        return np.array([base for base, _ in self.configurations], np.int64)

    @functools.cached_property
    def task(self) -> np.ndarray:
        """For each configuration, a number for its environment and physics, in order of first appearance."""
        env_names = [base.env_name for base in self.bases]
        columns = [np.array([env_names.index(name) for name in env_names])[self.base]]
        return number_rows([*columns, *(self.codes(name) for name in self.task_settings)])

    @functools.cached_property
    def task_settings(self) -> list[str]:
        """The swept settings that tell tasks apart: those of the environment, but for ones that only shape training."""
        names = [name for name in self.names if name.startswith(ENV_PREFIX)]
        apart = filter(self._only_shapes_training, names) if self.training_only is None else self.training_only
        return sorted(set(names).difference(apart), key=names.index)

    def _only_shapes_training(self, name: str) -> bool:
        changes = [{name.removeprefix(ENV_PREFIX): value} for value in self.column(name)[0][:VALUES_TRIED]]
        try:
            pairs = [(base.env, available(base.env, change)) for base in self.bases for change in changes]
        except InputError:  # the user's code is not at hand, or the value goes only with another setting's
            return False
        differing = [(env, changed) for env, changed in pairs if env != changed]
        return bool(differing) and all(env.for_scoring() == changed.for_scoring() for env, changed in differing)  # type: ignore[union-attr]

    def replace(self, **changes: Any) -> "Plan":
        """A copy with some fields changed, and with all that was worked out from configurations that stay."""
        copy = dataclasses.replace(self, **changes)
        if not changes.keys() & {"bases", "configurations", "training_only"}:
            vars(copy).update(vars(self) | changes)
        return copy

    def codes(self, name: str) -> np.ndarray:
        """For each configuration, a number that is the same wherever the setting's value is."""
        values, index = self.column(name)
        return number_in_order(map(identify, values))[index]

    def column(self, name: str) -> tuple[list[Any], np.ndarray]:
        """The values of a setting, and each configuration's place among them. One that leaves it has its base's."""
        owners = (base.env if name.startswith(ENV_PREFIX) else base.agent for base in self.bases)
        inherited = [getattr(owner, name.removeprefix(ENV_PREFIX), np.nan) for owner in owners]
        return _distinct([settings.get(name, inherited[base]) for base, settings in self.configurations])

    def build(self, configuration: int) -> tuple[Agent, Env]:
        """The agent and the environment of one configuration."""
        base, settings = self.configurations[configuration]
        agent_settings, env_settings = split_settings(settings)
        return available(self.bases[base].agent, agent_settings), available(self.bases[base].env, env_settings)

    def edges(self, configuration: int) -> np.ndarray:
        return loop.log_edges(int(self.iterations[configuration]), self.options.log_points)

    def to_json(self) -> dict[str, Any]:
        def given(name: str) -> dict[str, Any]:
            values, index = _distinct([settings.get(name, _UNSET) for _, settings in self.configurations])
            is_unset = np.array([value is _UNSET for value in values])
            index = np.where(is_unset, -1, np.cumsum(~is_unset) - 1)[index]
            return {"values": [describe(value) for value in values if value is not _UNSET], "index": index.tolist()}

        stored = {entry.name: getattr(self, entry.name) for entry in dataclasses.fields(self)}
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in stored.items()} | {
            "bases": [{name: describe(value) for name, value in base._asdict().items()} for base in self.bases],
            "configurations": {"base": self.base.tolist(), "settings": {name: given(name) for name in self.names}},
            "options": vars(self.options),
            "strategy": describe(self.strategy),
            "code": {toolchain: _listed_once(codes) for toolchain, codes in self.code.items()},
            "training_only": [
                one for one in self.names if one.startswith(ENV_PREFIX) and one not in self.task_settings
            ],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], like: Any = None) -> "Plan":
        rebuild = Rebuilder(like)
        configurations = [Configuration(base, {}) for base in stored["configurations"]["base"]]
        for name, column in stored["configurations"]["settings"].items():
            values = [rebuild(value) for value in column["values"]]
            for (_, settings), index in zip(configurations, column["index"]):
                if index >= 0:
                    settings[name] = values[index]
        columns = ("iterations", "steps_per_iteration", "configuration", "seed", "tile_width")
        rebuilt = {
            "bases": [Base(**{name: rebuild(value) for name, value in base.items()}) for base in stored["bases"]],
            "configurations": configurations,
            "options": Options(**stored["options"]),
            "strategy": rebuild(stored["strategy"]),
            "spans": {name: Span(*span) for name, span in stored["spans"].items()},
            "code": {toolchain: _codes(**listed) for toolchain, listed in stored.get("code", {}).items()},
        }
        arrays: dict[str, Any] = {name: np.array(stored[name], np.int64) for name in columns}
        return cls(**stored | rebuilt | arrays)


def _listed_once(codes: list[Code | None]) -> dict[str, Any]:
    return {"values": list(dict.fromkeys(codes)), "index": number_in_order(codes).tolist()}


def _codes(values: list[Any], index: list[int]) -> list[Code | None]:
    distinct = [value and Code(*value) for value in values]
    return [distinct[position] for position in index]


@functools.cache
def installed_versions() -> dict[str, str]:
    def version(package: str) -> str:
        try:
            return importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:  # run from a checkout
            return "not installed"

    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def identify(value: Any, as_text: Callable[[Any], str] = fingerprint) -> Hashable:
    """Equal for two values of a setting exactly when they would be stored alike."""
    return value if value is None or type(value) in (int, float) else as_text(value)


def number_in_order(items: Iterable[Hashable]) -> np.ndarray:
    """A number for each item, the same for equal ones, counting up as new ones appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(item, len(numbers)) for item in items], np.int64)


def number_rows(columns: list[np.ndarray]) -> np.ndarray:
    """`number_in_order` for the rows of some columns of integers."""
    return number_in_order(zip(*(column.tolist() for column in columns)))


def _distinct(values: list[Any]) -> tuple[list[Any], np.ndarray]:
    """A grid holds each object many times over, and identity finds them whether or not they can be hashed."""
    _, first, index = np.unique(np.fromiter(map(id, values), np.int64), return_index=True, return_inverse=True)
    return [values[position] for position in np.sort(first)], np.argsort(np.argsort(first))[index]


def split_settings(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The agent's settings, and the environment's without their prefix."""
    for_env = {name.removeprefix(ENV_PREFIX): value for name, value in settings.items() if name.startswith(ENV_PREFIX)}
    return {name: value for name, value in settings.items() if not name.startswith(ENV_PREFIX)}, for_env


def available(base: Any, settings: dict[str, Any]) -> Any:
    """`base` with `settings` applied, unless some of it is the user's own code and was not handed over."""
    for part in (base, *settings.values()):
        if isinstance(part, Unavailable):
            raise part.error()
    return base.replace(**settings) if settings else base
