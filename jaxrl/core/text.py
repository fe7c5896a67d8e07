"""Reading what people type: small text files, and values on a command line."""

import re
from pathlib import Path
from typing import Any

from jaxrl.core.errors import InputError

WORDS = {"true": True, "false": False, "none": None}
CLOSERS = {"(": ")", "[": "]"}


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise InputError(f"{path} has {size:,} bytes, and the limit is {max_bytes:,}.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None


def split_values(text: str) -> list[str]:
    """The parts of `text` between the commas that no bracket encloses."""
    parts, expected = [""], []
    for character in text:
        if character in CLOSERS:
            expected.append(CLOSERS[character])
        elif character in CLOSERS.values() and (not expected or expected.pop() != character):
            raise InputError(f"The brackets in {text!r} do not match.")
        if character == "," and not expected:
            parts.append("")
        else:
            parts[-1] += character
    if expected:
        raise InputError(f"The brackets in {text!r} do not match.")
    return [part.strip() for part in parts]


def parse_value(text: str) -> Any:
    """A number, true, false, none, a tuple such as (64,64) or 64x64, or else the text itself."""
    text = text.strip()
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    if re.fullmatch(r"[1-9][0-9]*(x[0-9]+)+", text):
        return tuple(int(size) for size in text.split("x"))
    if text and CLOSERS.get(text[0]) == text[-1]:
        return tuple(parse_value(part) for part in split_values(text[1:-1]) if part)
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text
