"""The values of swept settings as tables show them, and the way back from a value to its configurations."""

import zlib
from collections import defaultdict
from collections.abc import Hashable

import jax
import numpy as np
import pandas as pd

from jaxrl.engine.plan import Plan
from jaxrl.storage.descriptions import Rebuilder, Unavailable, describe, fingerprint, portable


def configuration_table(plan: Plan) -> pd.DataFrame:
    """A row for each configuration, and a column for all that tells them apart."""
    columns = {}
    for role in ("agent", "env"):
        names = [getattr(base, f"{role}_name") for base in plan.bases]
        if len(set(names)) > 1:
            columns[role] = pd.Series(names).array[plan.base]
    for name in plan.names:
        values, index = plan.column(name)
        columns[name] = label_column(values).array[index]
    return pd.DataFrame(columns, index=pd.RangeIndex(len(plan.configurations)))


def label_column(values: list[object]) -> pd.Series:
    """The labels of some values. Different things of one name each get a mark, which is made from what they hold."""
    labels = [label(value) for value in values]
    namesakes = defaultdict(list)
    for position, value in enumerate(values):
        if labels[position] is not value:
            namesakes[labels[position]].append(position)
    for name, positions in namesakes.items():
        whole = [fingerprint(values[position]) for position in positions]
        if len(set(whole)) > 1:
            # A module's name depends on how its file was loaded, so it counts only where nothing else differs.
            brief = [portable(describe(values[position])) for position in positions]
            for position, text in zip(positions, brief if len(set(brief)) == len(set(whole)) else whole):
                labels[position] = f"{name} #{zlib.crc32(text.encode()):08x}"
    return pd.Series(labels, dtype=object if None in labels else None)  # pandas would make None a NaN


def label(value: object) -> Hashable:
    """Numbers, text and tuples of them as they are. Anything else is named by what is stored of it."""
    return value if _is_plain(value) else _text(describe(value))


def _is_plain(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)


def _text(description: object) -> str:
    if not isinstance(rebuilt := Rebuilder()(description), Unavailable):
        return " ".join(repr(rebuilt).split())
    match description:
        case {"source": str(source)}:
            return source
        case {"code": str(name)}:
            return _last_name(name)
        case {"class": str(name), "fields": dict(fields)}:
            given = (f"{field}={_text(item)}" for field, item in fields.items() if item is not None)
            return f"{_last_name(name)}({', '.join(given)})"
        case {"dict": dict(items)}:
            return "{" + ", ".join(f"{name!r}: {_text(item)}" for name, item in items.items()) + "}"
        case {"list": list(items)} | {"pairs": list(items)} | list(items):
            return f"({', '.join(map(_text, items))})"
    return rebuilt.needs


def _last_name(stored_name: str) -> str:
    return stored_name.rpartition(":")[2].rpartition(".")[2]


def matches(plan: Plan, column: pd.Series, wanted: object) -> np.ndarray:
    """For each configuration, whether its entry in a column of `configuration_table` is `wanted`, or its label."""
    if isinstance(wanted, np.ndarray | np.generic | jax.Array) and wanted.ndim == 0:
        wanted = wanted.item()
    plain = tuple(wanted) if isinstance(wanted, list) else wanted
    found = np.zeros(len(column), bool)
    if _is_plain(plain):
        found = np.array([value == plain for value in column], bool)
    if found.any() or column.name not in plan.names:
        return found
    values, index = plan.column(str(column.name))
    for identity in (fingerprint, _loosely):
        text = identity(wanted)
        if (found := np.array([identity(value) == text for value in values])).any():
            break
    return np.asarray(found[index])


def _loosely(value: object) -> Hashable:
    """A value without the names of its modules, and a fraction in the single precision that runs train in."""
    if isinstance(value, float) and abs(value) <= float(np.finfo(np.float32).max):
        return float(np.float32(value))
    return portable(describe(value))


def lots(table: pd.DataFrame) -> np.ndarray:
    """A number for each row, drawn from its labels alone: an order for equals that favours no place and no value."""
    if table.columns.empty:
        return np.zeros(len(table), np.uint64)
    columns = {name: one if pd.api.types.is_numeric_dtype(one) else one.map(str) for name, one in table.items()}
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(columns).sort_index(axis=1), index=False))
