"""Python that runs a sweep again, written from its plan."""

import dataclasses
import math
from typing import Any

import numpy as np

import jaxrl
from jaxrl.agents.registry import AGENTS
from jaxrl.engine.plan import Base, Options, Plan, identify
from jaxrl.envs.registry import ENVIRONMENTS, make
from jaxrl.storage.classes import registered_class
from jaxrl.storage.descriptions import Rebuilder, describe

MAX_LISTED = 64  # values; a larger space is read from the stored plan


def python_source(plan: Plan, stored_in: str | None, is_population: bool = False) -> str:
    """A program that trains the same runs. `stored_in` is the sweep's folder, if it has one."""
    writer = _Writer()
    arguments = [writer.agents(plan.bases), writer.envs(plan.bases)]
    setup = _space(plan, writer, stored_in)
    arguments += ["space"] if setup else []
    if len({base.steps for base in plan.bases}) == 1:  # budgets differ only where they are the presets' own
        arguments.append(f"steps={plan.bases[0].steps:_}")
    seeds = np.unique(plan.seed).tolist()
    is_range = seeds[-1] - seeds[0] == len(seeds) - 1
    text = f"range({seeds[0]}, {seeds[-1] + 1})" if is_range and len(seeds) > 3 else seeds
    arguments.append(f"seeds={len(seeds) if is_range and seeds[0] == 0 else text}")
    if plan.strategy is not None:
        arguments.append(f"strategy={writer.source(describe(plan.strategy))}")
    arguments += [
        f"{name}={value!r}" for name, value in vars(plan.options).items() if value != Options.fields[name].default
    ]
    if plan.init_checksum is not None:
        writer.own.add("init, the state that the runs began from")
        arguments.append("init=init")

    head = ["import jaxrl", *sorted(writer.imports), *(f"# Needs your own {name}." for name in sorted(writer.own))]
    if plan.drawn and is_population:
        ranges = ", ".join(f"{name} from {plan.spans[name].low:g} to {plan.spans[name].high:g}" for name in plan.drawn)
        head.append(f"# The same first members, but other mutations: those kept to the drawn ranges, {ranges}.")
    call = [f"result = jaxrl.{'sweep' if setup else 'train'}(", *(f"    {argument}," for argument in arguments), ")"]
    return "\n".join([*head, "", *setup, *call])


def _space(plan: Plan, writer: "_Writer", stored_in: str | None) -> list[str]:
    """The lines that define `space`: a grid if it is one, a list if it is short, or else a look-up."""
    listed = [settings for base, settings in plan.configurations if base == plan.configurations[0].base]
    if not plan.names:
        return []
    if all(len(settings) == len(plan.names) for settings in listed):
        objects = {name: {id(settings[name]): settings[name] for settings in listed} for name in plan.names}
        if sum(map(len, objects.values())) <= 100 * MAX_LISTED:
            grid = {name: list({identify(x): x for x in values.values()}.values()) for name, values in objects.items()}
            sizes = [len(values) for values in grid.values()]
            if math.prod(sizes) == len(listed) and sum(sizes) <= MAX_LISTED:
                lines = (f"    {name!r}: {writer.source(describe(values))}," for name, values in grid.items())
                return ["space = {", *lines, "}"]
    if len(listed) * len(plan.names) <= MAX_LISTED:
        return ["space = [", *(f"    {writer.source(describe(settings))}," for settings in listed), "]"]
    earlier = "result" if stored_in is None else f"jaxrl.load({stored_in!r})"
    return [f"space = [settings for base, settings in {earlier}.plan.configurations if base == 0]"]


class _Writer:
    """Writes stored descriptions as source, and notes the names that the source needs."""

    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.own: set[str] = set()
        self.rebuild = Rebuilder()
        self.built_in_envs = {name: describe(make(name)) for name in ENVIRONMENTS}

    def agents(self, bases: list[Base]) -> str:
        return self._by_name({base.agent_name: self._agent(base, bases) for base in bases})

    def envs(self, bases: list[Base]) -> str:
        return self._by_name({base.env_name: self._env(base) for base in bases})

    def _agent(self, base: Base, bases: list[Base]) -> str:
        # A name stands for several presets where there are several environments, so only the name can be given.
        alike = [other for other in bases if other.agent_name == base.agent_name]
        if base.agent_name in AGENTS and (
            len({identify(other.agent) for other in alike}) > 1 or len({other.steps for other in bases}) > 1
        ):
            return repr(base.agent_name)
        return self.source(describe(base.agent))

    def _env(self, base: Base) -> str:
        described = describe(base.env)
        return repr(base.env_name) if self.built_in_envs.get(base.env_name) == described else self.source(described)

    @staticmethod
    def _by_name(sources: dict[str, str]) -> str:
        if len(sources) == 1:
            return next(iter(sources.values()))
        return "{" + ", ".join(f"{name!r}: {source}" for name, source in sources.items()) + "}"

    def source(self, description: Any) -> str:
        match description:
            case list():
                return f"({', '.join(map(self.source, description))}{',' * (len(description) == 1)})"
            case {"list": items}:
                return f"[{', '.join(map(self.source, items))}]"
            case {"dict": items}:
                return "{" + ", ".join(f"{name!r}: {self.source(item)}" for name, item in items.items()) + "}"
            case {"array": values, "dtype": dtype}:
                self.imports.add("import numpy as np")
                return f"np.array({values!r}, {dtype!r})"
            case {"class": "Map"}:
                return repr(self.rebuild(description))
            case {"class": name, "fields": fields}:
                return self._instance(name, fields)
            case {"code": name, "given": [positional, {"dict": keywords}]}:
                self.imports.add("from functools import partial")
                return self._call("partial", [self._name(name), *map(self.source, positional)], keywords)
            case {"code": name}:
                return self._name(name)
        return (
            f"float('{description}')"
            if isinstance(description, float) and not math.isfinite(description)
            else repr(description)
        )

    def _instance(self, name: str, fields: dict[str, Any]) -> str:
        cls = registered_class(name)
        if cls is not None and name not in dir(jaxrl):
            for env_name, env in self.built_in_envs.items():
                if env["class"] == name:
                    changed = {field: value for field, value in fields.items() if value != env["fields"][field]}
                    return self._call("jaxrl.make", [repr(env_name)], changed)
        known = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        defaults = {"name": None} | {field.name: describe(field.default) for field in known}
        changed = {field: value for field, value in fields.items() if field not in defaults or value != defaults[field]}
        return self._call(self._name(name), [], changed)

    def _call(self, function: str, positional: list[str], keywords: dict[str, Any]) -> str:
        return f"{function}({', '.join([*positional, *(f'{name}={self.source(x)}' for name, x in keywords.items())])})"

    def _name(self, stored: str) -> str:
        module, _, name = stored.rpartition(":")
        if not module and name in dir(jaxrl):
            return f"jaxrl.{name}"
        module = module or getattr(registered_class(name), "__module__", "__main__")
        if module == "__main__" or "<" in name:
            name = name.split(".<locals>")[-1].strip(".<>").replace("lambda", "function")
            self.own.add(f"{name} ({stored})")
        else:
            self.imports.add(f"from {module} import {name.partition('.')[0]}")
        return name
