"""The error that bad input raises, and the usual ways to raise it."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the caller gave cannot be used. The message is one sentence that names the cause."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one if any is close."""
    by_folded = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_folded, n=1, cutoff=0.5)
    if nearest:
        return InputError(f"Unknown {kind} {name!r}; did you mean {by_folded[nearest[0]]!r}?")
    return InputError(f"Unknown {kind} {name!r}; the choices are {', '.join(by_folded.values()) or 'none'}.")


def whole_number(name: str, value: object, minimum: int | float = 1, maximum: int | None = None) -> int:
    """`value` as an int, so that 1e5 works wherever 100_000 does."""
    try:
        number = int(value)  # type: ignore[call-overload]
    except (TypeError, ValueError, OverflowError):
        number = None
    if number is None or number != value or isinstance(value, bool):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if number < minimum:
        raise InputError(f"{name} must be at least {minimum:,}, not {number:,}.")
    if maximum is not None and number > maximum:
        raise InputError(f"{name} must be at most {maximum:,}, not {number:,}.")
    return number
