"""Tracing code as it is now.

JAX keeps the trace of a function for as long as the function lives, whatever has since become of the helpers and
globals that it reads. So every trace here is made under a version, and sees only the earlier ones of that version.
"""

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.extend
import numpy as np

from jaxrl.core.fingerprints import Fingerprint, fingerprint
from jaxrl.core.settings import Settings
from jaxrl.core.source import Source

TRACES_BETWEEN_CLEANUPS = 32
PLAIN_DATA = (int, float, str, type(None), np.ndarray, np.generic, np.dtype, jax.Array, jax.ShapeDtypeStruct)

_source, _numbers, _traces = Source(), itertools.count(), itertools.count(1)
_version = jax.make_user_context(None)


@dataclass(unsafe_hash=True)
class Version:
    number: int
    is_built_in: bool
    attempt: int = field(default=0, compare=False)  # counts up when the traces so far must not be used
    checked: set[int] = field(default_factory=set, compare=False)  # the ids of arrays that are known to be current


def version_of(objects: Any) -> Version:
    """The same from call to call for jaxrl's own parts, until its code changes. For any others it is always new."""
    revision = _source.revision() if _is_built_in(objects) else None
    return Version(next(_numbers), False) if revision is None else Version(revision, True)


def _is_built_in(value: Any) -> bool:
    if isinstance(value, PLAIN_DATA) or type(value) is jax.tree_util.PyTreeDef:
        return True
    if type(value).__module__.partition(".")[0] not in ("jaxrl", "builtins"):
        return False
    if isinstance(value, Settings):
        return not value.wraps_other_code and all(map(_is_built_in, vars(value).values()))
    parts = tuple(value.values()) if isinstance(value, dict) else value
    return isinstance(parts, tuple | list) and all(map(_is_built_in, parts))


def is_tracing() -> bool:
    return _version.value is not None


@contextlib.contextmanager
def tracing(version: Version) -> Iterator[None]:
    """Surrounds the tracing of one program, or of a few that share their parts."""
    if next(_traces) % TRACES_BETWEEN_CLEANUPS == 0:
        _drop_traces()
    with _version((version.number, version.is_built_in, version.attempt, jax.default_backend())):
        yield


def _drop_traces() -> None:
    """JAX would keep the pieces of every version and shape for good. What has been compiled stays."""
    try:
        from jax._src.interpreters.partial_eval import trace_to_jaxpr

        trace_to_jaxpr.cache_clear()
        unused: Any = jax.jit(_drop_traces)
        unused.clear_cache()  # this also empties a cache of traces that all functions share
    except (ImportError, AttributeError):
        jax.clear_caches()  # the public way, after which the caller's own functions compile again


def at_version(version: Version, function: Callable[..., Any]) -> Callable[..., Any]:
    """A new function for `jax.jit`, which traces `function` under `version`."""

    @functools.wraps(function)
    def traced(*args: Any) -> Any:
        with tracing(version):
            return function(*args)

    return traced


class Trace(NamedTuple):
    """A computation on the leaves of its arguments. It holds none of their classes, which may be defined again."""

    name: str
    jaxpr: Any
    outputs: Any  # the shapes, in their pytree
    fingerprint: Fingerprint

    @classmethod
    def of(cls, version: Version, function: Callable[..., Any], *args: Any) -> "Trace":
        """The arguments may be arrays or only shapes."""

        def attempt() -> tuple[Trace, list[np.ndarray]]:
            jaxpr, outputs = jax.make_jaxpr(at_version(version, function), return_shape=True)(*args)
            found, arrays = fingerprint(jaxpr)
            return cls(name, jaxpr, outputs, found), [one for one in arrays if _is_copy(one)]

        name = getattr(function, "func", function).__name__
        trace, copies = attempt()
        if not version.is_built_in and (doubtful := [one for one in copies if id(one) not in version.checked]):
            _forget_copies(doubtful)
            version.attempt += 1
            trace, copies = attempt()
            version.checked.update(map(id, copies))
        return trace

    def as_function(self) -> Callable[..., list[Any]]:
        def function(*leaves: Any) -> list[Any]:
            return list(jax.extend.core.jaxpr_as_fun(self.jaxpr)(*leaves))

        function.__name__ = self.name  # for profiles and logs
        return function


def _is_copy(array: Any) -> bool:
    """Whether this is JAX's 32-bit copy of a NumPy array that still exists, and so may have been changed in place."""
    is_converted = isinstance(array, np.ndarray) and type(array).__module__.startswith("jax.")
    return is_converted and weakref.getweakrefcount(array) > 0 and not weakref.getweakrefcount(array.base)


def _forget_copies(copies: list[np.ndarray]) -> None:
    """JAX hands out the same copy for as long as any trace holds it. Tell its cache that these have died."""
    for reference in itertools.chain.from_iterable(map(weakref.getweakrefs, copies)):
        if reference.__callback__ is not None:
            reference.__callback__(reference)


class Pinned:
    """Code as it is at one moment, for an object that is called too often to trace each time.

    Two are equal if their code is, so that one can be the key of a cache of compiled functions. `probe` runs all of
    that code; it is traced only if some of `owner` is not jaxrl's own.
    """

    def __init__(self, owner: Any, probe: Callable[[Any], Any]) -> None:
        self.version, self._is_mixed = version_of(owner), False
        if self.version.is_built_in:
            self._key: Version | Fingerprint = self.version
        else:
            self._probe, self._shapes = probe, jax.eval_shape(lambda same: same, owner)
            self._key = Trace.of(self.version, probe, self._shapes).fingerprint

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def checked(*args: Any) -> Any:
            # JAX traces each shape when it first comes, which may be after an edit. Then no other object may share it.
            if not self.version.is_built_in:
                self._is_mixed |= Trace.of(version_of(self._probe), self._probe, self._shapes).fingerprint != self._key
            return function(*args)

        return jax.jit(at_version(self.version, checked))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pinned) and self._key == other._key and not (self._is_mixed or other._is_mixed)

    def __hash__(self) -> int:
        return hash(self._key)
