"""A digest of what a trace computes, with its constants. Names, comments and line numbers have no part in it."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

LABELS = {"name", "debug_info"}  # parameters of an equation that only say where it came from
LIBRARY_FOLDERS = tuple(f"{folder}{os.sep}" for folder in (Path(jax.__file__).parent, Path(__file__).parents[1]))


class Fingerprint(NamedTuple):
    digest: str
    callbacks: tuple[Any, ...]  # Python functions that the program calls as it runs, whose insides no trace shows
    has_own_rules: bool = False  # the user's rules for derivatives, which only a derivative's trace shows


def fingerprint(jaxpr: Any) -> tuple[Fingerprint, list[Any]]:
    """Of a closed jaxpr, with the arrays that it holds. The digest is the same in every process with one JAX."""
    reader = _Reader()
    return Fingerprint(reader.digest(jaxpr), tuple(reader.callbacks), reader.has_own_rules), reader.arrays


def joined(fingerprints: Iterable[Fingerprint]) -> Fingerprint:
    digests, callbacks, rules = zip(*fingerprints)
    return Fingerprint(_hashed(repr(digests).encode()), sum(callbacks, ()), any(rules))


class _Reader:
    def __init__(self) -> None:
        self.callbacks: list[Any] = []
        self.arrays: list[Any] = []
        self.has_own_rules = False
        self._texts: dict[int, tuple[Any, str]] = {}  # each with its object, so that no id is used again

    def digest(self, closed: Any) -> str:
        jaxpr = getattr(closed, "jaxpr", closed)
        # Constants go by their values, since how JAX numbers and shares them depends on what it has cached.
        names = dict(zip(jaxpr.constvars, map(self._text, getattr(closed, "consts", ()))))

        def define(variables: Any) -> list[str]:
            names.update((variable, f"%{len(lines)}.{place}") for place, variable in enumerate(variables))
            return [self._text(variable.aval) for variable in variables]

        def read(atoms: Any) -> list[str]:
            return [self._text(atom.val) if isinstance(atom, core.Literal) else names[atom] for atom in atoms]

        lines: list[Any] = []
        lines.append(define([variable for variable in (*jaxpr.constvars, *jaxpr.invars) if variable not in names]))
        for equation in jaxpr.eqns:
            given = equation.params
            params = [(name, self._text(given[name])) for name in sorted(given.keys() - LABELS)]
            if "callback" in given:
                self.callbacks.append(given["callback"])
            lines.append((equation.primitive.name, params, read(equation.invars), define(equation.outvars)))
        return _hashed(repr((lines, read(jaxpr.outvars))).encode())

    def _text(self, value: Any) -> str:
        if id(value) not in self._texts:
            self._texts[id(value)] = value, self._spell(value)
        return self._texts[id(value)][1]

    def _spell(self, value: Any) -> str:
        if isinstance(value, core.Jaxpr | core.ClosedJaxpr):
            return self.digest(value)
        if isinstance(value, tuple | list):
            return f"({','.join(map(self._text, value))})"
        if isinstance(value, jax.core.Tracer):
            return "a value of the caller's own trace"
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            return f"{value.dtype}{self._text(jax.random.key_data(value))}"
        if hasattr(value, "__array__") and not isinstance(value, type):
            self.arrays.append(value)
            array = np.asarray(value)
            return f"{array.dtype}{array.shape}{_hashed(array.tobytes())}"
        if hasattr(value, "call_wrapped") or (callable(value) and not isinstance(value, type)):
            file = getattr(getattr(value, "debug_info", None), "func_filename", None)
            self.has_own_rules |= file is not None and not file.startswith(LIBRARY_FOLDERS)
            return "a function"  # a callback; or a rule for derivatives, which shows in the trace wherever it is used
        return re.sub(r" at 0x\w+", "", repr(value))


def _hashed(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
