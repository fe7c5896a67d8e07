"""Noticing that jaxrl's own code has been reloaded or patched in this process, without tracing it."""

import gc
import operator
import sys
import threading
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

# The modules whose code can end up in a compiled program.
TRACED = (
    *(f"jaxrl.{folder}." for folder in ("core", "envs", "nn", "rl", "data", "planning", "agents")),
    *(f"jaxrl.engine.{module}" for module in ("loop", "episodes", "evaluation", "value_errors", "programs", "fit")),
    *("jaxrl.interop.stepping", "jaxrl.results.exact", "jaxrl.sweeps.evaluate"),
)
LIBRARIES = {"jaxrl", "jax", "jaxlib", "optax", "chex", "numpy", "PIL", *sys.stdlib_module_names}

_code_of = operator.attrgetter("__code__")


class Source:
    """Holds on to every object that those modules and their classes name, and to the code of every function."""

    def __init__(self) -> None:
        self._revision, self._is_patched, self._modules, self._lock = 0, False, 0, threading.Lock()
        self._namespaces: list[Mapping[str, Any]] = []
        self._functions: list[FunctionType] = []
        self._seen: list[Any] = []
        self._named: dict[Any, Any] = {}

    def revision(self) -> int | None:
        """A number that changes with the code; None if it is patched with a function that may read anything."""
        with self._lock:
            try:  # equal objects are nearly always identical, which makes this quick
                is_same = self._modules == len(sys.modules) and self._contents() == self._seen
            except (ValueError, TypeError):  # an array was replaced
                is_same = False
            if not is_same:
                self._look_again()
            return None if self._is_patched else self._revision

    def _contents(self) -> list[Any]:
        contents = gc.get_referents(*self._namespaces)  # their values, several times quicker than by a loop
        contents += map(_code_of, self._functions)
        return contents

    def _look_again(self) -> None:
        self._modules = len(sys.modules)
        namespaces = dict(_namespaces())
        named = {
            (owner, name): value
            for owner, namespace in namespaces.items()
            for name, value in list(namespace.items())
            if callable(value) or not name.startswith("__")  # Python keeps notes of its own there
        }
        found = dict.fromkeys(function for value in named.values() for function in _functions(value))
        functions = [function for function in found if _package(function) == "jaxrl"]
        named |= {(function, "code"): function.__code__ for function in functions}
        # A module that has just been imported changes nothing that ran before.
        known = {owner for owner, _ in self._named}
        names = self._named.keys() | {name for name in named if name[0] in known and isinstance(name[0], type)}
        self._revision += any(named.get(name) is not self._named.get(name) for name in names)
        self._is_patched = not LIBRARIES.issuperset(map(_package, found))
        self._namespaces, self._functions, self._named = list(namespaces.values()), functions, named
        self._seen = self._contents()


def _namespaces() -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Each module, class and table of constants, with what it holds."""
    for name, module in list(sys.modules.items()):
        if f"{name}.".startswith(TRACED):
            yield name, vars(module)
            for attribute, value in list(vars(module).items()):
                if isinstance(value, type) and value.__module__ == name:
                    yield value, gc.get_referents(vars(value))[0]  # the dictionary behind the read-only view
                elif attribute.isupper() and type(value) is dict and all(type(key) is str for key in value):
                    yield f"{name}.{attribute}", value


def _functions(value: Any) -> Iterator[FunctionType]:
    """`value` if it is a function, and those that it wraps."""
    while value is not None:
        if type(value) is FunctionType:
            yield value
        inner = value.fget if isinstance(value, property) else None
        can_wrap = isinstance(value, classmethod) or (callable(value) and not isinstance(value, type))
        value = getattr(value, "__wrapped__", None) if can_wrap else inner


def _package(function: FunctionType) -> str:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return "collections" if package.startswith("namedtuple_") else package
