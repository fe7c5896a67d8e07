"""Reading a gridworld's map from text."""

import codecs
import os
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl.core.errors import InputError
from jaxrl.core.settings import Settings, static
from jaxrl.core.text import parse_value, read_text

SYMBOLS = ".S#CGX"
FLOOR, START, WALL, CLIFF, GOAL, PIT = range(len(SYMBOLS))
CODES = {symbol: code for code, symbol in enumerate(SYMBOLS)} | {"F": FLOOR, "H": PIT}
MAX_CELLS = 4_000_000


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
    rows: list[list[int]] = []
    for number, line in enumerate(text.removeprefix(codecs.BOM_UTF8.decode()).splitlines(), 1):
        if not (words := line.upper().split()):
            continue
        where, symbols = f"Line {number} of {source}", "".join(words)
        if (len(rows) + 1) * len(symbols) > MAX_CELLS:
            raise InputError(f"{where} takes it past the limit of {MAX_CELLS:,} cells.")
        if strange := next((symbol for symbol in symbols if symbol not in CODES), None):
            raise InputError(f"{where} holds {strange!r}, which is none of the cells {' '.join(CODES)}.")
        if 1 < len(words) < len(symbols):
            raise InputError(f"{where} has spaces between only some of its cells; write floor as '.'.")
        if rows and len(symbols) != len(rows[0]):
            raise InputError(f"{where} has {len(symbols)} cells, but the first row has {len(rows[0])}.")
        rows.append([CODES[symbol] for symbol in symbols])
    cells = np.array(rows, np.int32)
    starts = np.flatnonzero(cells == START).astype(np.int32)
    if not len(starts):
        raise InputError(f"There is no start cell 'S' in {source}.")
    return Map(cells=cells, starts=starts, has_cliffs=bool((cells == CLIFF).any()))


def read_map_file(path: str | os.PathLike[str]) -> tuple[Map, dict[str, Any]]:
    """The map in a file, and the settings on its `name = value` lines."""
    lines = read_text(Path(path), max_bytes=4 * MAX_CELLS).splitlines()
    settings = {}
    for index, line in enumerate(lines):
        name, equals, value = (part.strip() for part in line.partition("="))
        if equals:
            if name.lower() in settings:
                raise InputError(f"Line {index + 1} of {path} sets {name} a second time.")
            settings[name.lower()], lines[index] = parse_value(value), ""
    return parse_map("\n".join(lines), str(path)), settings
