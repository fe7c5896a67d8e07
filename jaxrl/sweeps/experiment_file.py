"""Experiment files: the arguments of `sweep`, in TOML."""

import inspect
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxrl.agents.registry import AGENTS
from jaxrl.core.errors import InputError, unknown
from jaxrl.core.settings import require
from jaxrl.core.toml import read_toml
from jaxrl.engine.plan import Options
from jaxrl.envs.registry import ENVIRONMENTS
from jaxrl.search.space import choice, log_uniform, uniform
from jaxrl.sweeps.api import STRATEGIES, Request

MAX_BYTES = 16_000_000
DISTRIBUTIONS: dict[str, Any] = {"uniform": uniform, "log_uniform": log_uniform, "choice": choice}
KEYS = (
    *(name for name in inspect.signature(Request).parameters if name not in ("command", "options")),
    *Options.fields,
    *("configurations", "out", "save_seconds", "by", "batch", "exact", "save"),
)


def read_experiment(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments in an experiment file. A map file in it is found from the experiment's own folder."""
    path = Path(path).expanduser()
    document = read_toml(path, MAX_BYTES)
    require(len(document) > 0, f"{path} is empty; an experiment names at least an agent and an env.")
    try:
        return _checked(_as_python(document), path.absolute().parent)
    except RecursionError:
        raise InputError(f"{path} has brackets that are nested too deeply.") from None
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None


def distribution(kind: str, values: tuple[Any, ...], integer: Any = False) -> Any:
    """`uniform`, `log_uniform` or `choice`, by name."""
    if kind not in DISTRIBUTIONS:
        raise unknown("distribution", kind, DISTRIBUTIONS)
    require(isinstance(integer, bool), f"integer must be true or false, not {integer!r}.")
    if kind == "choice":
        require(not integer, "integer has no effect on choice.")
        return choice(list(values))
    require(len(values) == 2, f"{kind} takes a low and a high, not {len(values)} values.")
    return DISTRIBUTIONS[kind](*values, integer=integer)


def strategy(name: Any, settings: Any) -> Any:
    if name not in STRATEGIES:
        raise unknown("strategy", name, STRATEGIES)
    require(isinstance(settings, dict), f"The settings of {name} go in a table, such as {{ {name} = {{}} }}.")
    return STRATEGIES[name](**settings)


def _as_python(value: Any) -> Any:
    """Arrays as tuples, so that [64, 64] is one network; and "none", which TOML lacks, as None."""
    if isinstance(value, dict):
        return {name: _as_python(item) for name, item in value.items()}
    if isinstance(value, list):
        return tuple(map(_as_python, value))
    return None if isinstance(value, str) and value.lower() == "none" else value


def _checked(arguments: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key, value in arguments.items():
        if key not in KEYS:
            raise InputError(f"{unknown('key', key, KEYS)} Settings of the agent go under [space].")
        if key in ("out", "init", "by", "sampler"):
            require(isinstance(value, str), f"{key} must be text, not {value!r}.")
        if key in ("exact", "save"):
            require(isinstance(value, bool), f"{key} must be true or false, not {value!r}.")
    for key, built_in in (("agent", AGENTS), ("env", ENVIRONMENTS)):
        arguments[key] = _names(arguments.get(key), built_in, f"{key} must be given, as a name or a list of names.")
    if not isinstance(arguments.get("retrain"), bool | None):
        mistake = "retrain must be true, false, a name or a list of names."
        arguments["retrain"] = _names(arguments["retrain"], [*AGENTS, *ENVIRONMENTS], mistake)
    arguments["env"] = {
        name: str(folder / name) if os.path.isfile(folder / name) else name for name in arguments["env"]
    }

    space = _settings(arguments.pop("space", {}))
    if "configurations" in arguments:
        listed = arguments.pop("configurations")
        require(isinstance(listed, tuple), "Begin each of the configurations with [[configurations]].")
        arguments["space"] = [space | _settings(configuration) for configuration in listed]
    else:
        arguments["space"] = space
    if isinstance(chosen := arguments.get("strategy"), dict | tuple):
        require(isinstance(chosen, dict) and len(chosen) == 1, "strategy must name one strategy.")
        arguments["strategy"] = strategy(*dict(chosen).popitem())
    return arguments


def _names(given: Any, built_in: Iterable[str], mistake: str) -> tuple[str, ...]:
    """One name or several, with the built-in ones spelled in their own case."""
    names: tuple[str, ...] = given if isinstance(given, tuple) else (given,)
    require(all(isinstance(name, str) for name in names), mistake)
    spellings = {name.lower(): name for name in built_in}
    return tuple(spellings.get(name.lower(), name) for name in names)


def _settings(table: Any) -> dict[str, Any]:
    require(isinstance(table, dict), f"Settings go in a table, such as [space], not {table!r}.")
    if isinstance(physics := table.pop("env", {}), dict):  # TOML reads env.length as a table
        physics = {f"env.{name}": value for name, value in physics.items()}
        require(not (twice := table.keys() & physics), f"{', '.join(twice)} is given twice.")
        table |= physics
    else:
        raise InputError("env goes above [space]; under it go its settings, such as env.length.")
    return {name: _drawn(name, value) if isinstance(value, dict) else value for name, value in table.items()}


def _drawn(name: str, table: dict[str, Any]) -> Any:
    integer = table.pop("integer", False)
    is_one = len(table) == 1 and all(isinstance(values, tuple) for values in table.values())
    require(is_one, f"{name} must be a value, a list, or one distribution such as {{ uniform = [0, 1] }}.")
    return distribution(*table.popitem(), integer=integer)
