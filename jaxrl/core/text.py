"""Reading what people type: small text files, and values on a command line."""

import itertools
import re
from pathlib import Path
from typing import Any

from jaxrl.core.errors import InputError

WORDS = {"true": True, "false": False, "none": None}
CLOSERS = {"(": ")", "[": "]"}
MAX_CHARACTERS, MAX_DEPTH = 200_000, 8  # of a list of values, and of its brackets


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(f"{path} has {size:,} bytes, and the limit is {max_bytes:,}.")
        if not path.is_file():  # a pipe has no size to check, and would be empty the second time that it is read
            raise InputError(f"Cannot read {path}: it is not an ordinary file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def split_values(text: str) -> list[str]:
    """The parts of `text` between the commas that no bracket encloses."""
    _require_short(text)
    parts, expected = [""], []
    for character in text:
        if character in CLOSERS:
            expected.append(CLOSERS[character])
            if len(expected) > MAX_DEPTH:
                raise InputError(f"Brackets can be nested at most {MAX_DEPTH} deep.")
        elif character in CLOSERS.values() and (not expected or expected.pop() != character):
            raise InputError(f"The brackets in {text!r} do not match.")
        if character == "," and not expected:
            parts.append("")
        else:
            parts[-1] += character
    if expected:
        raise InputError(f"The brackets in {text!r} do not match.")
    if any(before[-1:].isdigit() and re.match("0[0-9]", after) for before, after in itertools.pairwise(parts)):
        raise InputError(f"A comma in {text!r} would cut a number in two; write numbers as 1000 or 0.05.")
    return [part.strip() for part in parts]


def parse_values(text: str) -> tuple[Any, ...]:
    """The values between the commas of `text`. As in Python, a comma may follow the last."""
    *parts, last = split_values(text)
    if "" in parts:
        raise InputError(f"{text!r} has an empty value.")
    return tuple(map(parse_value, [*parts, last] if last else parts))


def parse_value(text: str) -> Any:
    """A number, true, false, none, a tuple such as (64,64) or 64x64, or else the text itself."""
    text = text.strip()
    _require_short(text)
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    if re.fullmatch(r"[1-9][0-9]{0,17}(x[0-9]{1,18})+", text):
        return tuple(int(size) for size in text.split("x"))
    if text and CLOSERS.get(text[0]) == text[-1]:
        return parse_values(text[1:-1])
    try:
        number = float(text)
    except ValueError:
        return text
    return int(text) if re.fullmatch("[+-]?[0-9_]{1,300}", text) else number


def _require_short(text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A value has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
