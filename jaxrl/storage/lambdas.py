"""Telling one lambda from another, since none has a name."""

import ast
import functools
import linecache
import types
import zlib
from typing import Any


def source_of(function: Any) -> str | None:
    """A lambda as written, such as `lambda rate: rate / 2`, without comments or layout; None if it has no source."""
    code = function.__code__
    lambdas = _lambdas("".join(linecache.getlines(code.co_filename, function.__globals__)))
    # An instruction that belongs to no expression has an empty span.
    spans = [((top, left), (bottom, right)) for top, bottom, left, right in code.co_positions() if right]

    def is_it(node: ast.Lambda) -> bool:
        body = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
        return node.lineno == code.co_firstlineno and any(body[0] <= start and end <= body[1] for start, end in spans)

    # Nested lambdas come outermost first, and the outer body holds the inner one's instructions too.
    found = [node for node in lambdas if is_it(node)]
    return ast.unparse(found[-1]) if found else None


def bytecode_of(code: types.CodeType) -> list[Any]:
    """A lambda's constants, names and instructions. Those differ between versions of Python."""
    constants = [item for item in code.co_consts if isinstance(item, int | float | str)]
    return [*constants, *code.co_names, zlib.crc32(code.co_code)]


@functools.lru_cache(maxsize=32)
def _lambdas(source: str) -> list[ast.Lambda]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda)]
    except SyntaxError:  # the file is being edited
        return []
