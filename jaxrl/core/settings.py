"""Frozen pytrees of named settings: the base of environments, agents, spaces and policies."""

import dataclasses
import functools
import math
from collections.abc import Mapping
from types import NoneType
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import jax
import numpy as np

from jaxrl.core.annotations import INTEGERS, admitted
from jaxrl.core.errors import InputError, unknown, whole_number

INT32_MAX = 2**31 - 1
FLOAT32_MAX = float(np.finfo(np.float32).max)
NUMBERS = frozenset({int, float, INTEGERS})  # in an annotation
NUMERIC = (int, float, np.number, np.ndarray, jax.Array)  # as a value


class Range(NamedTuple):
    """The numbers that a setting accepts. No range holds NaN or an infinity."""

    low: float = -FLOAT32_MAX
    high: float = FLOAT32_MAX
    excludes_low: bool = False

    def holds(self, value: Any) -> bool:
        inside = ((value > self.low) if self.excludes_low else (value >= self.low)) & (value <= self.high)
        return inside if isinstance(inside, bool) else bool(inside.all())

    def __str__(self) -> str:
        limits = []
        if self.low > -FLOAT32_MAX:
            limits.append(f"{'above' if self.excludes_low else 'at least'} {self.low:,}")
        limits.append(f"at most {self.high:,}" if self.high < FLOAT32_MAX else "finite")
        return " and ".join(limits)


FINITE = Range()
POSITIVE = Range(0, excludes_low=True)
NON_NEGATIVE = Range(0)
FRACTION = Range(0, 1)
POSITIVE_FRACTION = Range(0, 1, excludes_low=True)
COUNT = Range(1, INT32_MAX)
COUNT_OR_ZERO = Range(0, INT32_MAX)

Allowed = Range | tuple[str, ...]


def setting(default: Any = dataclasses.MISSING, doc: str = "", within: Allowed = FINITE) -> Any:
    """A field whose numbers are traced, so that all its values share one compiled program."""
    return dataclasses.field(default=default, metadata={"doc": doc, "within": within})


def static(default: Any = dataclasses.MISSING, doc: str = "", within: Allowed = FINITE) -> Any:
    """A field that changes a shape or a code path, so that each of its values compiles again."""
    return dataclasses.field(default=default, metadata={"doc": doc, "within": within, "static": True})


def require(condition: Any, message: str) -> None:
    """Raise `InputError(message)` if `condition` is known to be false. A traced condition passes."""
    if condition is not True and not isinstance(condition, jax.core.Tracer) and not np.all(condition):
        raise InputError(message)


def plain(value: Any) -> Any:
    """A NumPy or JAX scalar as the Python number that was meant, and anything else as it is.

    A float32 becomes the shortest decimal that rounds to it, so nothing changes in 32-bit arithmetic.

    >>> plain(np.float32(0.1))
    0.1
    """
    if not isinstance(value, np.generic | np.ndarray | jax.Array) or value.ndim or isinstance(value, jax.core.Tracer):
        return value
    scalar = np.asarray(value)[()]
    if isinstance(scalar, np.float32 | np.float16) and not float(scalar).is_integer():
        return float(np.format_float_scientific(scalar))
    return scalar.item() if isinstance(scalar, np.generic) else scalar


class Field(NamedTuple):
    """What a `Settings` class knows about one of its fields."""

    name: str
    default: Any
    doc: str
    within: Allowed
    is_static: bool
    types: frozenset[Any]  # the members of its annotation; see core.annotations

    def clean(self, value: Any) -> Any:
        """`value` in the one form that it is kept in: an int given for a float must not compile again."""
        if isinstance(value, jax.core.Tracer):
            require(not self.is_static, f"{self.name} changes a shape or a code path, so it cannot be traced.")
            return value
        if value is None and NoneType in self.types:
            return value
        if self.types & NUMBERS and not self._is_other_member(value):
            if INTEGERS not in self.types:
                return self._number(value, whole=float not in self.types)
            items = value.tolist() if isinstance(value, np.ndarray | jax.Array) else value
            if isinstance(items, list | tuple):
                return tuple(self._number(item, whole=True) for item in items)
            number = self._number(items, whole=float not in self.types)
            return number if self.types & {int, float} else (number,)
        if bool in self.types and (isinstance(value, bool | np.bool_) or self.types <= {bool, NoneType}):
            require(isinstance(value, bool | np.bool_), f"{self.name} must be true or false, not {value!r}.")
            return bool(value)
        if callable(value) and len(self.types - {NoneType}) > 1:
            return value
        if not isinstance(self.within, Range):
            if value not in self.within:
                raise unknown(self.name, value, self.within)
        elif self.within != FINITE:  # a range that was asked for holds under any annotation
            for leaf in jax.tree.leaves(value):
                if isinstance(leaf, NUMERIC) and not isinstance(leaf, jax.core.Tracer):
                    self._require_within(leaf)
        return value

    def _is_other_member(self, value: Any) -> bool:
        """Whether `value` belongs to a part of the annotation that is no number, as a schedule or "auto" may."""
        others = self.types - NUMBERS - {NoneType}
        if not others or isinstance(value, bool | np.bool_):
            return bool in others
        if isinstance(value, NUMERIC) or value is None:
            return False
        if isinstance(value, str):
            return str in others
        if isinstance(value, list | tuple) and INTEGERS in self.types:
            return hasattr(value, "_fields")
        return not others <= {str, bool}

    def _number(self, value: Any, whole: bool) -> Any:
        value = plain(value)
        is_batch = isinstance(value, np.ndarray | jax.Array) and not self.is_static
        if not is_batch:
            if isinstance(value, bool) or not isinstance(value, int | float):
                raise InputError(f"{self.name} must be a number, not {value!r}.")
            value = whole_number(self.name, value, -math.inf, INT32_MAX) if whole else float(value)
        self._require_within(value)
        return value

    def _require_within(self, value: Any) -> None:
        if isinstance(self.within, Range) and not self.within.holds(value):
            raise InputError(f"{self.name} must be {self.within}, not {value}.")


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Settings:
    """A frozen dataclass that is a pytree: its numbers are leaves, and `static` fields are structure.

    Subclasses only list their fields. Flags, text and functions are static without being marked.
    An inherited setting takes a new default from a plain `name = value`, and is fixed by `name: ClassVar = value`.
    Derive constants in properties: a value stored at construction would go stale in a sweep.
    """

    fields: ClassVar[Mapping[str, Field]] = {}
    positional: ClassVar[tuple[str, ...]] = ()  # the fields that may go unnamed; type checkers need an __init__ too

    setting_hints: ClassVar[Mapping[str, str]] = {}  # for a name from another library, what to do here instead
    wraps_other_code: ClassVar[bool] = False  # for a class of jaxrl's own, whether it runs someone else's

    def __init_subclass__(cls) -> None:
        require(not hasattr(cls, "__post_init__"), f"{cls.__name__}.__post_init__ would never run; name it validate.")
        written = dict(vars(cls))
        dataclasses.dataclass(cls, init=False, repr=False, eq=False, kw_only=True)  # type: ignore[call-overload]
        fields = {name: one for base in cls.__mro__[:0:-1] for name, one in vars(base).get("fields", {}).items()}
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            given = written.get(field.name, dataclasses.MISSING)
            if field.name not in fields or isinstance(given, dataclasses.Field):
                fields[field.name] = _read_field(field, cls)
            elif given is not dataclasses.MISSING:  # a new default keeps the range, and stays static if it was
                fields[field.name] = fields[field.name]._replace(default=given)
        # The bases' settings come in the order that the bases are listed. One redeclared as a ClassVar is fixed.
        names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
        inherited = (name for base in cls.__bases__ for name in getattr(base, "fields", ()) if name in names)
        cls.fields = {name: fields[name] for name in (*inherited, *names)}
        jax.tree_util.register_pytree_with_keys(
            cls, _flatten_with_names, functools.partial(_unflatten, cls), flatten_func=_flatten
        )

    def __init__(self, *values: Any, **settings: Any) -> None:
        name = type(self).__name__
        require(len(values) <= len(self.positional), f"Give the settings of {name} by name.")
        given = dict(**dict(zip(self.positional, values)), **settings)
        self._assign({field.name: field.default for field in self.fields.values()} | given)

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some settings changed."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        copy._assign(changes)
        return copy

    def convert(self, name: str, value: Any) -> Any:
        """The value to keep for a setting. Override this to accept other forms of it."""
        return self.fields[name].clean(value)

    def validate(self) -> None:
        """Check the settings against each other, with `jaxrl.require`."""

    def _assign(self, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            if name not in self.fields:
                if hint := self.setting_hints.get(name):
                    raise InputError(f"{type(self).__name__} has no setting {name!r}; {hint}.")
                raise unknown(f"{type(self).__name__} setting", name, self.fields)
            if value is dataclasses.MISSING:
                raise InputError(f"{type(self).__name__} needs the setting {name!r}.")
            vars(self)[name] = self.convert(name, value)
        self.validate()

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(f"{type(self).__name__} is frozen; use .replace({name}=...).")

    def __eq__(self, other: object) -> bool:
        (leaves, structure), (other_leaves, other_structure) = jax.tree.flatten(self), jax.tree.flatten(other)
        return structure == other_structure and all(map(np.array_equal, leaves, other_leaves))  # type: ignore[operator]

    def __hash__(self) -> int:
        return hash(jax.tree.structure(self))

    def __repr__(self) -> str:
        changed = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if type(value) is not type(self.fields[name].default) or value != self.fields[name].default
        )
        return f"{type(self).__name__}({', '.join(changed)})"


def _read_field(field: dataclasses.Field[Any], owner: type) -> Field:
    types, literals = admitted(field.type, owner)
    default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    is_static = field.metadata.get("static", types <= {bool, str, NoneType})
    doc, within = field.metadata.get("doc", ""), field.metadata.get("within", FINITE)
    if within == FINITE and literals and types <= {str, NoneType}:
        within = tuple(literal for literal in literals if literal is not None)
    return Field(field.name, default, doc, within, is_static, types)


Structure = tuple[tuple[str, ...], tuple[tuple[str, Any], ...]]


def _flatten(settings: Settings) -> tuple[list[Any], Structure]:
    values, names, leaves, fixed = vars(settings), [], [], []
    for name, field in settings.fields.items():
        value = values[name]
        is_text = type(value) is str and str in field.types
        if field.is_static or is_text or (callable(value) and not isinstance(value, Settings)):
            fixed.append((name, value))
        else:
            names.append(name)
            leaves.append(value)
    return leaves, (tuple(names), tuple(fixed))


def _flatten_with_names(settings: Settings) -> tuple[list[tuple[Any, Any]], Structure]:
    leaves, structure = _flatten(settings)
    return list(zip(map(jax.tree_util.GetAttrKey, structure[0]), leaves)), structure


def _unflatten(cls: type[Settings], structure: Structure, leaves: Any) -> Settings:
    # JAX rebuilds trees around placeholders, so nothing is checked here.
    settings = object.__new__(cls)
    vars(settings).update(zip(structure[0], leaves))
    vars(settings).update(structure[1])
    return settings
