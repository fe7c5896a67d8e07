"""Reading the words of a command: settings, seeds, and the user's own classes."""

import importlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from jaxrl.core.errors import InputError
from jaxrl.core.text import parse_value, parse_values, split_values

Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Like = Annotated[
    list[str] | None, typer.Option(metavar="MODULE:NAME", help="Your own agent or environment, if a file needs it.")
]
OWN_CODE = re.compile(r"(.+\.py|[\w.]+):([^\W\d]\w*)")


def assignments(words: Iterable[str] | None) -> dict[str, Any]:
    """Each `name=value` as a list of its comma-separated values, or as a distribution such as uniform(0,1)."""
    found: dict[str, Any] = {}
    for word in words or ():
        name, equals, text = (part.strip() for part in word.partition("="))
        if not (name and equals and text):
            raise InputError(f"{word!r} is not of the form name=value, with no spaces around the sign.")
        if name in found:
            raise InputError(f"{name} is given twice; list its values once, with commas between them.")
        found[name] = _values(name, text)
    return found


def _values(name: str, text: str) -> Any:
    parts = split_values(text)
    if len(parts) == 1 and (call := re.fullmatch(r"(\w+)\((.*)\)", text)):
        from jaxrl.sweeps.experiment_file import distribution

        given = parse_values(call[2])
        return distribution(call[1], tuple(value for value in given if value != "integer"), "integer" in given)
    if "" in parts:
        raise InputError(f"{name}={text} has an empty value.")
    if len(set(parts)) < len(parts):
        raise InputError(f"{name}={text} lists a value twice; write layers as 64x64.")
    return [parse_value(part) for part in parts]


def single_values(words: Iterable[str] | None, advice: str = "") -> dict[str, Any]:
    """Each `name=value`, where every name must have just one."""
    found = assignments(words)
    for name, values in found.items():
        if not isinstance(values, list) or len(values) > 1:
            raise InputError(f"{name} takes one value here{advice}.")
    return {name: value for name, (value,) in found.items()}


def seeds(text: str) -> Any:
    """A count, a list such as 3,5,8, or a stretch such as 100-115."""
    if ends := re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18})", text):
        return range(int(ends[1]), int(ends[2]) + 1)
    return list(parse_values(text)) if "," in text else parse_value(text)


def names(text: str) -> list[str]:
    return [text] if os.path.isfile(text) else [name.strip() for name in text.split(",")]


def resolve(name: str) -> Any:
    """The object for `module:Class` or `file.py:Class`, with a class called; any other name as it is."""
    if name.endswith(".py"):
        raise InputError(f"Name the class in the file too, as in {name}:Class.")
    if not (parts := OWN_CODE.fullmatch(name)):
        return name
    source, attribute = parts.groups()
    folder, module = (Path(source).parent, Path(source).stem) if source.endswith(".py") else (Path(), source)
    sys.path.insert(0, str(folder.resolve()))
    try:
        found = getattr(importlib.import_module(module), attribute, None)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot import {source}: there is no module {error.name}.") from None
    if found is None:
        raise InputError(f"{source} has no {attribute}.")
    return found() if isinstance(found, type) else found


def own_objects(like: list[str] | None) -> list[Any]:
    for name in like or ():
        if not OWN_CODE.fullmatch(name):
            raise InputError(f"--like takes module:Class or file.py:Class, not {name!r}.")
    return [resolve(name) for name in like or ()]
