"""From the arguments of `sweep` to a checked plan."""

import os
import zlib
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents.base import Agent
from jaxrl.agents.registry import preset, preset_steps
from jaxrl.core.errors import InputError, unknown, whole_number
from jaxrl.core.settings import require
from jaxrl.engine.plan import ENV_PREFIX, Base, Configuration, Options, Plan, identify, installed_versions
from jaxrl.envs.registry import EnvLike, make
from jaxrl.results.tables import COLUMNS
from jaxrl.search.space import MAX_RUNS
from jaxrl.storage.files import checksum
from jaxrl.storage.states import to_arrays
from jaxrl.sweeps.edits import source_checksums

AgentLike = Agent | str
MAX_SEED = 2**32 - 1


def read_seeds(seeds: Any) -> np.ndarray:
    """Seeds from 0 for a count, or those of a list."""
    if not isinstance(seeds, Iterable) or isinstance(seeds, str) or getattr(seeds, "ndim", 1) == 0:
        return np.arange(whole_number("seeds", seeds, 1, MAX_RUNS))
    if isinstance(seeds, Sized) and len(seeds) > MAX_RUNS:
        raise InputError(f"There are {len(seeds):,} seeds, and the limit is {MAX_RUNS:,}.")
    listed = np.array([whole_number("A seed", seed, 0, MAX_SEED) for seed in seeds], np.int64)
    require(len(listed) > 0, "The list of seeds is empty.")
    require(len(set(listed)) == len(listed), "A seed is listed twice, which would count one run twice.")
    return listed


def read_bases(agents: Any, envs: Any, steps: float | None) -> list[Base]:
    """Every agent in every environment. Each may be one, a list, or a dictionary that gives them names."""
    bases = []
    for env_name, given_env in _named(envs, "environment").items():
        env = make(given_env)
        for agent_name, agent in _named(agents, "agent").items():
            require(isinstance(agent, Agent | str), f"An agent is a name or an instance of jaxrl.Agent, not {agent!r}.")
            budget = steps
            if isinstance(agent, str):
                budget = preset_steps(agent, given_env) if steps is None else steps
                agent = preset(agent, given_env)
            if budget is None:
                agent.check(env)
                raise InputError(f"Give steps: there is no preset budget for {agent_name} on {env_name}.")
            bases.append(Base(agent_name, env_name, agent, env, whole_number("steps", budget)))
    return bases


def read_retrain(retrain: str | Iterable[str] | bool | None, bases: Sequence[Base]) -> frozenset[str]:
    """The names of the agents and environments whose runs may be trained again."""
    known = list(dict.fromkeys(name for base in bases for name in (base.agent_name, base.env_name)))
    if isinstance(retrain, bool | None):
        return frozenset(known if retrain else ())
    names = list(retrain) if isinstance(retrain, Iterable) and not isinstance(retrain, str) else [retrain]
    for name in names:
        if name not in known:
            raise unknown("agent or environment to retrain", name, known)
    return frozenset(names)


def preset_names(agents: Any) -> set[str]:
    """The agents that were asked for by name."""
    return {name for name, agent in _named(agents, "agent").items() if isinstance(agent, str)}


def _named(items: AgentLike | EnvLike | Any, kind: str) -> dict[str, Any]:
    if isinstance(items, dict):
        named = {str(name): item for name, item in items.items()}
    else:
        listed = list(items) if isinstance(items, list | tuple) else [items]
        names = [os.fspath(item) if isinstance(item, str | os.PathLike) else type(item).__name__ for item in listed]
        require(len(set(names)) == len(names), f"Two {kind}s have the same name; give them in a dictionary by name.")
        named = dict(zip(names, listed))
    require(len(named) > 0, f"There is no {kind} to train with.")
    return named


def configure(bases: Sequence[Base], listed: Sequence[dict[str, Any]]) -> list[Configuration]:
    """Each base with each of the listed settings, in the form that the agent or environment keeps them in."""
    configurations, seen = [], set()
    for number, base in enumerate(bases):
        cleaned: dict[tuple[str, int], tuple[Any, Any]] = {}
        for settings in listed:
            for name, value in settings.items():
                if (name, id(value)) not in cleaned:
                    cleaned[name, id(value)] = _clean(base, name, value)
            pairs = {name: cleaned[name, id(value)] for name, value in settings.items()}
            # A repeat would only train the same runs again, and count them twice.
            if (identity := (number, frozenset((name, pair[1]) for name, pair in pairs.items()))) not in seen:
                seen.add(identity)
                configurations.append(Configuration(number, {name: pair[0] for name, pair in pairs.items()}))
        _require_distinct_functions(cleaned.values())
    return configurations


def _require_distinct_functions(cleaned: Iterable[tuple[Any, Any]]) -> None:
    """A function is known by its name and by what it closes over, so two bodies under one name would count once."""
    bodies: dict[Any, Any] = {}
    for value, identity in cleaned:
        if (code := getattr(value, "__code__", None)) is not None and value.__name__ != "<lambda>":
            require(
                bodies.setdefault(identity, code) == code,
                f"Two different functions in the search space are both called {value.__name__}; rename one.",
            )


def _clean(base: Base, name: Any, value: Any) -> tuple[Any, Any]:
    """The value to keep, and something to recognise it by."""
    require(isinstance(name, str), f"A setting's name is text, not {name!r}.")
    owner: Any = base.env if name.startswith(ENV_PREFIX) else base.agent
    if field := owner.fields.get(name.removeprefix(ENV_PREFIX)):
        require(name not in COLUMNS, f"The results have a column {name} of their own; rename the setting to sweep it.")
        value = field.clean(value)
    elif owner is base.agent and name in getattr(base.env, "fields", ()):
        raise InputError(f"{name} is a setting of the environment; write it as {ENV_PREFIX}{name}.")
    return value, identify(value)


def new_plan(
    bases: list[Base], configurations: list[Configuration], seeds: np.ndarray, options: Options, **rest: Any
) -> Plan:
    """A plan with every seed for every configuration. Its sizes and widths are filled in by `cohorts`."""
    count = len(configurations)
    plan = Plan(
        bases=bases,
        configurations=configurations,
        options=options,
        iterations=np.zeros(count, np.int64),
        steps_per_iteration=np.zeros(count, np.int64),
        configuration=np.repeat(np.arange(count), len(seeds)),
        seed=np.tile(seeds, count),
        tile_width=np.zeros(count * len(seeds), np.int64),
        versions=installed_versions(),
        **rest,
    )
    return plan.replace(code_checksums=source_checksums(plan.objects))


def read_init(agent: Any, init: Any) -> Any:
    """What `init` has learned, as arrays."""
    if init is None:
        return None
    is_state = all(
        isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float) for leaf in jax.tree.leaves(init)
    )
    require(is_state, f"init is a state, such as result.state(0), not {type(init).__name__}.")
    try:
        return jax.tree.map(jnp.asarray, agent.learned(init))
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError("init is the state of another kind of agent.") from error


def state_checksum(state: Any) -> int | None:
    return None if state is None else zlib.crc32(str([checksum(array) for array in to_arrays(state).values()]).encode())
