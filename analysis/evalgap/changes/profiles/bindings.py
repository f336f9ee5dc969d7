"""Lists what the statements of a scope give to each name."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from evalgap.behaviors.guards import guarded

_ADDING: Final = ("append", "extend", "insert", "update")


class Binding(NamedTuple):
    value: ast.AST
    statement: ast.stmt
    condition: ast.expr | None
    replaces: bool = True
    """False if it adds to what the name holds."""


def bindings_in(scope: ast.AST) -> Mapping[str, list[Binding]]:
    """By name. Also `self.name`, `name:` for an annotation, `return`, and `*` for such an import."""
    found: dict[str, list[Binding]] = defaultdict(list)
    body = getattr(scope, "body", None)
    for loop in getattr(scope, "generators", ()):
        body = [*(body or ()), ast.For(loop.target, loop.iter, [], [], lineno=0, end_lineno=0)]
    for statement, guards, _ in guarded(body if isinstance(body, list) else [], ()):
        tests = [each.test or ast.Name("otherwise") for each in guards]
        condition = ast.BoolOp(ast.And(), tests) if tests[1:] else next(iter(tests), None)
        for name, value, replaces in _bound_by(statement):
            found[name].append(Binding(value, statement, condition, replaces))
    return found


def _bound_by(statement: ast.stmt) -> Iterator[tuple[str, ast.AST, bool]]:
    match statement:
        case ast.Assign(targets, value):
            for target in targets:
                yield from _assigned(target, value)
        case ast.AnnAssign(target, annotation, value):
            yield f"{_path(target)}:", annotation, True
            yield from _assigned(target, value) if value else ()
        case ast.AugAssign(target, _, value):
            yield _path(target), value, False
        case ast.Expr(ast.Call(ast.Attribute(owner, method), [*_, item])) if method in _ADDING:
            yield _path(owner), item if method in ("extend", "update") else ast.List([item]), False
        case ast.Return(value) | ast.Expr(ast.Yield(value)) if value:
            yield "return", value, False
        case ast.With(items) | ast.AsyncWith(items):
            for each in items:
                yield from _assigned(each.optional_vars, each.context_expr) if each.optional_vars else ()
        case ast.For(target, items) | ast.AsyncFor(target, items):
            yield from _assigned(target, ast.Subscript(items, ast.Name("any item")))
        case ast.Import(names) | ast.ImportFrom(_, names):
            yield from ((each.asname or each.name.partition(".")[0], each, True) for each in names)
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            yield name, statement, True


def _assigned(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.AST, bool]]:
    if isinstance(target, ast.Tuple | ast.List):
        for position, each in enumerate(target.elts):
            yield from _assigned(each, ast.Subscript(value, ast.Constant(position)))
    elif isinstance(target, ast.Subscript):
        yield _path(target.value), ast.Dict([target.slice], [value]), False
    else:
        yield _path(target), value, True


def _path(node: ast.expr) -> str:
    return f"{_path(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")
