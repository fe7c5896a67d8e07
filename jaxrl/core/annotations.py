"""Reading which types a setting's annotation admits, however it is spelt."""

import ast
import sys
import types
import typing
from typing import Annotated, Any, Final, ForwardRef, Literal, NamedTuple, NewType, Union

INTEGERS = tuple[int, ...]


class Admitted(NamedTuple):
    """The members of an annotation. One that cannot be looked up, such as a type checker's import, is `object`."""

    types: frozenset[Any]  # classes, and INTEGERS
    literals: tuple[Any, ...]


def admitted(annotation: Any, owner: type) -> Admitted:
    """See through unions, `Optional`, `Annotated`, aliases and strings, whose names are those of `owner`'s module."""
    module = vars(sys.modules[owner.__module__]) if owner.__module__ in sys.modules else {}
    names = {"typing": typing} | vars(typing) | module  # typing may be imported for type checkers alone
    found: set[Any] = set()
    literal_types: set[Any] = set()
    literals: list[Any] = []
    texts: set[str] = set()  # an alias may name itself

    def visit(part: Any) -> None:
        origin, arguments = typing.get_origin(part), typing.get_args(part)
        if isinstance(part, ForwardRef):
            visit(part.__forward_arg__)
        elif isinstance(part, str):
            if part not in texts:
                texts.add(part)
                visit_text(ast.parse(part.strip(), mode="eval").body)
        elif origin in (Union, types.UnionType):
            for member in arguments:
                visit(member)
        elif origin in (Annotated, Final):
            visit(arguments[0])
        elif origin is Literal:
            literals.extend(arguments)
            literal_types.update(map(type, arguments))
        elif isinstance(part, NewType):
            visit(part.__supertype__)
        elif type(part).__name__ == "TypeAliasType":  # from a `type` statement, which Python 3.11 lacks
            visit(part.__value__)
        elif origin is tuple and arguments == (int, ...):
            found.add(INTEGERS)
        else:
            kind = type(None) if part is None else origin or part
            found.add(kind if isinstance(kind, type) and kind is not Any else object)

    def visit_text(node: ast.expr) -> None:
        # Taken apart first, so that one unknown name does not hide the `float` beside it.
        match node:
            case ast.BinOp(left, ast.BitOr(), right):
                members = [left, right]
            case ast.Subscript(outer, inner) if (form := value_of(outer)) in (Union, typing.Optional, Annotated):
                members = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                members = members[:1] if form is Annotated else members
                members = [*members, ast.Constant(None)] if form is typing.Optional else members
            case _:
                return visit(value_of(node))
        for member in members:
            visit_text(member)

    def value_of(node: ast.expr) -> Any:
        try:
            return eval(ast.unparse(node), names)  # as typing.get_type_hints does
        except (NameError, AttributeError, TypeError):
            return object

    try:
        visit(annotation)
    except SyntaxError:  # an annotation may be any text
        found.add(object)
    return Admitted(frozenset(found | literal_types), () if found & literal_types - {type(None)} else tuple(literals))
