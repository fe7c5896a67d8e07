"""Saying what to install when an optional package is missing."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needing(package: str, feature: str) -> Iterator[None]:
    """Surrounds the import of `package`. Any other missing module is a different fault, and passes through."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        message = f"jaxrl.{feature} needs {package}; install it with `pip install {package}`."
        raise ModuleNotFoundError(message, name=package) from None
