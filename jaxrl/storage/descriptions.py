"""Agents, environments and policies as JSON, and back.

A description names classes, but a name is only ever looked up in jaxrl's registry and among the objects that
the caller hands over as `like`.
"""

import dataclasses
import functools
import json
import re
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import jax
import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.core.settings import Settings
from jaxrl.storage.classes import registered_class, stored_name
from jaxrl.storage.files import Arrays
from jaxrl.storage.lambdas import bytecode_of, source_of
from jaxrl.storage.migrations import FORMER_DEFAULTS, upgrade_description
from jaxrl.storage.states import to_arrays

CODE_DEPTH = 4  # functions within functions, which may well lead back to themselves


@dataclasses.dataclass(frozen=True, eq=False)
class Unavailable:
    """Stands in for a stored object that needs the user's own code."""

    description: Any
    needs: str

    def __repr__(self) -> str:
        return self.needs

    def error(self) -> InputError:
        return InputError(f"This was saved with your own {self.needs}; pass the agent or environment with it as like=.")


def describe(value: Any, arrays: Arrays | None = None, depth: int = 0, by_bytecode: bool = False) -> Any:
    """`value` as JSON. Its arrays are written out in place, or put in `arrays` when that is given.

    With `by_bytecode`, lambdas are described as format 1 described them.
    """
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Unavailable):
        return value.description
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        (array,) = to_arrays(value).values()
        if arrays is None:
            return {"array": array.tolist(), "dtype": array.dtype.name}
        arrays[name := str(len(arrays))] = array
        return {"tensor": name}
    part = functools.partial(describe, arrays=arrays, depth=depth, by_bytecode=by_bytecode)
    if (fields := _fields(value)) is not None:
        return {"class": stored_name(type(value)), "fields": {name: part(item) for name, item in fields.items()}}
    if isinstance(value, tuple):
        return [part(item) for item in value]
    if isinstance(value, list):
        return {"list": [part(item) for item in value]}
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {"dict": {name: part(item) for name, item in value.items()}}
    if isinstance(value, Mapping):
        return {"pairs": [part(pair) for pair in value.items()]}
    return _describe_code(value, depth, by_bytecode)


def fingerprint(value: Any) -> str:
    """Text that is equal for two values exactly when they would be stored alike."""
    return json.dumps(describe(value), sort_keys=True)


def _fields(value: Any) -> dict[str, Any] | None:
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        # A Flax module's `parent` is its place in a running network, not a setting.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.name != "parent"}
    return None


def _describe_code(value: Any, depth: int, by_bytecode: bool) -> dict[str, Any]:
    """A function or other object, by its name and the numbers it holds, so that two schedules differ."""
    part = functools.partial(describe, depth=depth + 1, by_bytecode=by_bytecode)
    if isinstance(value, functools.partial):
        return _describe_code(value.func, depth, by_bytecode) | {"given": part((value.args, value.keywords))}
    if isinstance(value, set | frozenset | bytes | range | complex | PurePath):  # they have no attributes to read
        contents = sorted(map(fingerprint, value)) if isinstance(value, set | frozenset) else repr(value)
        return {"code": f"{type(value).__module__.split('.')[0]}:{type(value).__name__}", "holds": describe(contents)}
    owner = value if hasattr(value, "__qualname__") else type(value)
    # The inside of JAX's own wrappers changes from release to release.
    is_opaque = str(owner.__module__).split(".")[0] in ("jax", "jaxlib") or isinstance(value, types.ModuleType)
    if is_opaque or depth >= CODE_DEPTH:
        return {"code": stored_name(owner), "holds": part([])}
    if owner is not value:
        return {"code": stored_name(owner), "holds": part(getattr(value, "__dict__", {}))}
    held, written = _held(value), {}
    if value.__name__ == "<lambda>":  # with no name of its own, only its body tells it from another
        if by_bytecode or (source := source_of(value)) is None:
            held += bytecode_of(value.__code__)
        else:
            written = {"source": source}
    # Some of Optax's schedules turn their own integers into floats when they are first called.
    held = [float(item) if type(item) is int else item for item in held]
    return {"code": stored_name(owner), "holds": part(held), **written}


def _held(function: Any) -> list[Any]:
    cells = [cell.cell_contents for cell in getattr(function, "__closure__", None) or ()]
    held = [*cells, *(getattr(function, "__defaults__", None) or ())]
    if "<" in function.__qualname__:  # a local function or a lambda, of which many may share one name
        held += (getattr(function, "__kwdefaults__", None) or {}).values()
    if isinstance(function, types.MethodType):
        held.append(function.__self__)
    return held


class Rebuilder:
    """Turns descriptions back into objects. `like` holds the user's own classes, modules and functions."""

    def __init__(self, like: Any = None, arrays: Arrays | None = None) -> None:
        self.arrays = arrays or {}
        given = list(parts(like))
        # A user's agent or environment vouches for the classes beside it, such as that of its policy.
        modules = {type(part).__module__ for part in given if isinstance(part, Settings)}
        found = (item for name in modules & sys.modules.keys() for item in vars(sys.modules[name]).values())
        self.classes = {stored_name(cls): cls for cls in found if _is_plain_data(cls)}
        self.classes |= {stored_name(type(part)): type(part) for part in given if isinstance(part, Settings)}
        code = [part for part in given if callable(part)]
        self.objects = {portable(describe(part, by_bytecode=old)): part for part in code for old in (True, False)}

    def __call__(self, description: Any) -> Any:
        """The object, or an `Unavailable` if any part of it is unknown."""
        try:
            return self._build(description)
        except LookupError as missing:
            return Unavailable(description, missing.args[0])

    def _build(self, description: Any) -> Any:
        match description:
            case list():
                return tuple(map(self._build, description))
            case {"array": values, "dtype": dtype}:
                return np.array(values, dtype)
            case {"tensor": name}:
                return self.arrays[name]
            case {"list": items}:
                return list(map(self._build, items))
            case {"dict": items}:
                return {name: self._build(item) for name, item in items.items()}
            case {"pairs": pairs}:
                return dict(self._build(pairs))
            case {"class": name, "fields": fields}:
                name, fields = upgrade_description(name, fields)
                if cls := self._class_called(name):
                    return cls(**{field: self._build(item) for field, item in fields.items()})
                return self._given(description, name)
            case {"code": name}:
                return self._given(description, description.get("source", name))
        return description

    def _given(self, description: Any, name: str) -> Any:
        if (text := portable(description)) not in self.objects:
            raise LookupError(name)
        return self.objects[text]

    def _class_called(self, name: str) -> type | None:
        # A script's classes live in __main__ when it runs and under its own name when it is imported.
        alike = (cls for known, cls in self.classes.items() if known.partition(":")[2] == name.split(":")[-1])
        return registered_class(name) or self.classes.get(name) or next(alike, None)


def with_stored_defaults(agent: Any, stored: Any) -> Any:
    """`agent` with the former default of each setting that it leaves alone, if the `stored` agent had that."""
    fields, own = describe(stored).get("fields", {}), agent.fields
    names = [name for name, former in FORMER_DEFAULTS.items() if name in own and fields.get(name) == former]
    changes = {name: fields[name] for name in names if getattr(agent, name) == own[name].default}
    return agent.replace(**changes) if changes else agent


def portable(description: Any) -> str:
    """A description without its modules' names, which depend on how the user's file was loaded."""
    return re.sub(r'"(class|code)": "[^":]*:', r'"\1": "', json.dumps(description, sort_keys=True))


def parts(value: Any) -> Iterator[Any]:
    """`value` and everything in its fields, all the way down."""
    yield value
    fields = _fields(value)
    children = fields if fields is not None else value
    if isinstance(children, Mapping | list | tuple):
        for child in children.values() if isinstance(children, Mapping) else children:
            yield from parts(child)


def _is_plain_data(cls: Any) -> bool:
    """Whether `cls` is a class whose instances do nothing but hold their fields."""
    return isinstance(cls, type) and (issubclass(cls, Settings) or hasattr(cls, "_asdict"))
