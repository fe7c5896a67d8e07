"""Reading TOML, with the cause named when a file is as a word processor, Windows or a Python habit left it."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from jaxrl.core.errors import InputError
from jaxrl.core.text import read_text

SHOWN_CHARACTERS = 80
BACKSLASH = "between double quotes a backslash begins an escape, such as \\n; write paths with /"
INVISIBLE = "[\u00a0\u202f\u200b\u2060\ufeff]"

# Each is looked for in the line that failed, without its comment and its well-formed strings.
SLIPS = {
    "^```": "a Markdown code fence is no part of the file; delete it",
    "[“”„‘’«»]": "there are curly quotes; retype them as straight ones",
    r"[^\x00-\x7f](?<!\w)": "there is a {name}; delete that, or retype it as a plain character",
    r"\\": BACKSLASH,
    r"\b(True|False|TRUE|FALSE)\b": "true and false are written in lower case",
    r"\b(None|none|null)\b": 'write "none", with the quotes',
    r"^\s*[\w.]+\s*:": "write name = value",
    r"^[^\[]*=\s*[-+]?\d+,\d": "write numbers as 1000 or 0.05, and lists in square brackets",
    r"(?<![\w\"])\.\d|\d\.(?!\d)": "a number needs a digit on each side of its point",
    r"[=\[,]\s*\(": "lists go in square brackets",
    r"=\s*\[?\s*(?!true|false|inf|nan)[^\W\d]": "text goes between double quotes",
}


def read_toml(path: Path, max_bytes: int) -> dict[str, Any]:
    text = read_text(path, max_bytes)
    try:
        document = tomllib.loads(text)
        _require_visible("", document)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {_explained(str(error), text)}.") from None
    return document


def _explained(error: str, text: str) -> str:
    lines = text.split("\n")
    if place := re.search(r"\(at line (\d+)", error):
        number = int(place[1])
    elif "end of document" in error:
        number = text.rstrip().count("\n") + 1
    else:
        return error
    line = lines[number - 1].strip(" \t")[:1000]
    bare = re.sub(r"""("[^"\\]*"|'[^']*')|#.*""", lambda found: '""' if found[1] else "", line)
    shown = "".join(one if one.isprintable() else repr(one)[1:-1] for one in line[:SHOWN_CHARACTERS])
    for pattern, advice in SLIPS.items():
        if found := re.search(pattern, bare):
            return f"in line {number} ({shown}), {advice.format(name=_name(found[0][0]))}"
    return error


def _require_visible(key: str, value: Any) -> None:
    """Refuse text that is valid TOML but not what it looks like, such as "runs\\new" with its line break."""
    if isinstance(value, dict):
        for name, item in value.items():
            _require_visible(name, item)
    elif isinstance(value, list):
        for item in value:
            _require_visible(key, item)
    elif isinstance(value, str):
        if found := re.search(r"[\x00-\x1f]", value):
            raise InputError(f"{key} holds the control character {found[0]!r}: {BACKSLASH}.")
        if found := re.search(INVISIBLE, value):
            raise InputError(f"{key} holds a {_name(found[0])}; delete that, or retype it as a plain space.")


def _name(character: str) -> str:
    return f"{unicodedata.name(character, 'character').lower()} (U+{ord(character):04X})"
