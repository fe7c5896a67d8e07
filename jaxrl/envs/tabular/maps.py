"""Reading a gridworld's map from text."""

import codecs
import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.core.errors import InputError, unknown
from jaxrl.core.settings import Settings, static
from jaxrl.core.text import parse_value, read_text

SYMBOLS = ".S#CGX"
FLOOR, START, WALL, CLIFF, GOAL, PIT = range(len(SYMBOLS))
CODES = {symbol: code for code, symbol in enumerate(SYMBOLS)} | {"F": FLOOR, "H": PIT}
EITHER_CASE = "".join(CODES) + "".join(CODES).lower()
TO_CODES = bytes.maketrans(EITHER_CASE.encode(), 2 * bytes(CODES.values()))
MAX_CELLS = 4_000_000
SETTING_LINE = re.compile(r"^([^=\n]*)=(.*)", re.MULTILINE)


class Map(Settings):
    """A grid of cells. They are traced, so maps of one shape share a compiled program."""

    cells: Any  # [row, column] of codes
    starts: Any  # the states of the start cells
    has_cliffs: bool = static()

    def __str__(self) -> str:
        return "\n".join("".join(row) for row in np.array(list(SYMBOLS))[np.asarray(self.cells)])

    def __repr__(self) -> str:
        return repr(str(self)) if isinstance(self.cells, np.ndarray) and self.cells.ndim == 2 else super().__repr__()


def parse_map(text: str, source: str = "the map") -> Map:
    """The map in `text`. Case, blank lines, indentation and spaces between all cells make no difference."""
    text = text.removeprefix(codecs.BOM_UTF8.decode())
    # Nothing here makes a list of lines, which could take forty times the memory of the text.
    symbols, width = text.translate({ord(blank): None for blank in set(text) if blank.isspace()}), 0
    if len(symbols) > MAX_CELLS:
        raise InputError(f"There are {len(symbols):,} cells in {source}, and the limit is {MAX_CELLS:,}.")
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not (words := line.split()):
            continue
        row = "".join(words)
        width = width or len(row)
        if fault := _fault(row, len(words), width):
            raise InputError(f"Line {number} of {source} {fault}.")
    codes = np.frombuffer(symbols.encode().translate(TO_CODES), np.uint8).astype(np.int32)
    starts = np.flatnonzero(codes == START).astype(np.int32)
    if not len(starts):
        raise InputError(f"There is no start cell 'S' in {source}.")
    return Map(cells=codes.reshape(-1, width), starts=starts, has_cliffs=bool((codes == CLIFF).any()))


def _fault(row: str, words: int, width: int) -> str | None:
    if strange := row.lstrip(EITHER_CASE):
        hint = "; # is a wall, and starts no comment" if "#" in row.removesuffix(strange) and words > 1 else ""
        return f"holds {strange[0]!r}, which is none of the cells {' '.join(CODES)}{hint}"
    if 1 < words < len(row):
        return "has spaces between only some of its cells; write floor as '.'"
    return None if len(row) == width else f"has {len(row)} cells, but the first row has {width}"


def read_map_file(path: str | os.PathLike[str], names: list[str], clean: Callable[[str, Any], Any]) -> dict[str, Any]:
    """The settings in a file: `map`, and those of `names` that its `name = value` lines give, checked by `clean`."""
    text, settings = read_text(Path(path).expanduser(), max_bytes=4 * MAX_CELLS), {}
    for line in SETTING_LINE.finditer(text):
        name = line[1].strip().lower()
        try:
            if name not in names:
                raise unknown("setting", name, names)
            if name in settings:
                raise InputError(f"{name} is set a second time.")
            settings[name] = clean(name, parse_value(line[2]))
        except InputError as error:
            number = text.count("\n", 0, line.start()) + 1
            raise InputError(f"Line {number} of {path}: {error}") from None
    return settings | {"map": parse_map(SETTING_LINE.sub("", text), str(path))}
