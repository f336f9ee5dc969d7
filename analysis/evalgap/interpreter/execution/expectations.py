"""Reads a test's `try`: whether it requires an exception, and whether a failure inside it fails the test."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from evalgap.index.source import last_name, statements_in
from evalgap.interpreter.values.entities import Scope
from evalgap.interpreter.visits import Check

_CATCH_ASSERTIONS: Final = ("Exception", "BaseException", "AssertionError")
_ONLY_REPORTS: Final = frozenset(
    [
        "print",
        "print_exc",
        "debug",
        "info",
        "warn",
        "warning",
        "error",
        "exception",
        "skip",
        "skipTest",
        "xfail",
    ]
)
_KEEPS: Final = ("append", "add", "extend")


def fails(node: ast.stmt) -> bool:
    """Whether a statement is a way to fail a test outright."""
    match node:
        case ast.Raise(ast.expr() as error):
            return last_name(error) == "AssertionError"
        case ast.Assert(ast.Constant(value)) | ast.Expr(
            ast.Call(ast.Attribute(_, "assertTrue"), [ast.Constant(value), *_])
        ):
            return not value
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and last_name(node.value) == "fail"


def records_failure(node: ast.stmt, scope: Scope) -> bool:
    """Whether a statement adds to a list that its function goes on to require to be empty."""
    match node:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "add"))) if scope.definition:
            body = scope.definition.node.body
            later = (each for each in body if each.lineno > node.lineno and name in _names_in([each]))
            return _requires_empty(next(later, None), name)
    return False


def _requires_empty(node: ast.stmt | None, name: str) -> bool:
    if isinstance(node, ast.If):
        return ast.unparse(node.test) == name and fails(node.body[-1])
    forms = (f"not {name}", f"{name} == []", f"len({name}) == 0")
    return isinstance(node, ast.Assert) and ast.unparse(node.test) in forms


def outlives_test(target: ast.expr, scope: Scope) -> bool:
    """Whether what a test assigns here may be there for a later one, in a class, a module or a fixture."""
    test, root = scope.definition, target
    while isinstance(root, ast.Attribute | ast.Subscript):
        root = root.value
    if not (test and test.is_case):
        return False
    if not isinstance(root, ast.Name):
        return True
    if root is target:
        return root.id in (scope.redirects or ())
    if root.id == "self":
        return getattr(target, "value", None) is not root
    return root.id not in scope.vars or root.id in test.positional


def skips(node: ast.stmt) -> bool:
    """Whether a statement ends a test without failing it."""
    call = node.exc if isinstance(node, ast.Raise) else node.value if isinstance(node, ast.Expr) else None
    return isinstance(call, ast.Call) and last_name(call) in ("skip", "xfail", "skipTest", "SkipTest")


def worth_of_checks_in(node: ast.Try, scope: Scope) -> Check:
    """The most that an assertion in the body can count for, given what the handlers make of its failure."""
    if node.finalbody and isinstance(node.finalbody[-1], ast.Return):
        return Check.NONE
    handler = next((each for each in node.handlers if _names(each, _CATCH_ASSERTIONS)), None)
    if handler is None or _may_fail(handler.body) or _is_asserted_on(handler, node, scope):
        return Check.STRONG
    # A later statement may fail for want of a success, as after a loop of attempts.
    may_be_missed = _may_fail(_after(node, scope)) and any(
        isinstance(each, ast.Return | ast.Break | ast.Assign) for each in (*node.body, *node.orelse)
    )
    return Check.LOOSE if may_be_missed or not _only_reports(handler) else Check.NONE


def requires_exception(node: ast.Try, handler: ast.ExceptHandler, scope: Scope) -> bool:
    """Whether the test fails if nothing is raised."""
    if _may_fail(handler.body[-1:]) and not any(map(_checks, handler.body[-1:])):
        return False
    last = (node.orelse or node.body)[-1]
    if fails(last) or isinstance(last, ast.Raise):
        # Unlike an `AssertionError`, what `pytest.fail` raises is no `Exception`.
        is_pytests = not isinstance(last, ast.Raise | ast.Assert) and "self" not in ast.unparse(last)[:5]
        takers = ("BaseException",) if is_pytests else _CATCH_ASSERTIONS
        catching = [each for each in node.handlers if not node.orelse and _names(each, takers)]
        return all(_may_fail(each.body) for each in catching[:1])
    if isinstance(handler.body[-1], ast.Return | ast.Continue):
        ends = (
            each for each in _after(node, scope) if fails(each) or isinstance(each, ast.Raise | ast.Return)
        )
        end = next(ends, None)
        return bool(end and end.col_offset == node.col_offset and not isinstance(end, ast.Return))
    return _is_asserted_on(handler, node, scope)


def raises_anyway(node: ast.stmt | None) -> bool:
    """Whether a `with` block that expects an exception ends by raising one that it accepts."""
    if not (isinstance(node, ast.With) and node.body[1:]):
        return False
    match node.body[-1]:
        case ast.Raise(ast.expr() as error):
            raised = last_name(error)
        case last if isinstance(last, ast.Assert) and fails(last):
            raised = "AssertionError"
        case _:
            return False
    accepted = set(_names_in(each.context_expr for each in node.items))
    return not accepted.isdisjoint((raised, "Exception", "BaseException"))


def skipped_by(node: ast.If, scope: Scope) -> list[ast.stmt]:
    """The statements that may be left out if a condition holds, since its block returns or breaks."""
    return (
        _after(node, scope) if isinstance(node.body[-1], ast.Return | ast.Break) and not node.orelse else []
    )


def _names(handler: ast.ExceptHandler, wanted: Sequence[str]) -> bool:
    types = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return any(each is None or last_name(each) in wanted for each in types)


def _checks(node: ast.stmt) -> bool:
    is_call = isinstance(node, ast.Expr) and "assert" in last_name(node.value)
    is_guard = isinstance(node, ast.If) and _may_fail(statements_in(node))
    return (is_call or is_guard or isinstance(node, ast.Assert)) and not fails(node)


def _may_fail(block: Iterable[ast.stmt]) -> bool:
    inner = (each for node in block for each in (node, *statements_in(node)))
    return any(
        fails(each) or isinstance(each, ast.Raise) or (type(each) is not ast.If and _checks(each))
        for each in inner
    )


def _only_reports(handler: ast.ExceptHandler) -> bool:
    return all(
        isinstance(each, ast.Pass | ast.Continue | ast.Return | ast.If)
        or (isinstance(each, ast.Expr) and last_name(each.value) in (*_ONLY_REPORTS, ""))
        for each in statements_in(handler)
    )


def _after(node: ast.stmt, scope: Scope) -> list[ast.stmt]:
    statements = scope.definition.statements if scope.definition else []
    return [each for each in statements if each.lineno > (node.end_lineno or 0)]


def _is_asserted_on(handler: ast.ExceptHandler, node: ast.Try, scope: Scope) -> bool:
    """Whether a later assertion looks at a variable by which the handler records that it ran."""
    results = (each for each in node.body if not isinstance(getattr(each, "value", None), ast.Constant))
    recorded = set(_stored_by(statements_in(handler))).difference(_stored_by(results))
    return not recorded.isdisjoint(_names_in(each for each in _after(node, scope) if _checks(each)))


def _stored_by(block: Iterable[ast.stmt]) -> Iterator[str]:
    for statement in block:
        match statement:
            case ast.Assign([target]) | ast.AugAssign(target) | ast.AnnAssign(target):
                yield from _names_in([target])
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if method in _KEEPS:
                yield name


def _names_in(nodes: Iterable[ast.AST]) -> Iterator[str]:
    return (
        each.id for node in nodes for each in ast.walk(node) if type(each) is ast.Name and each.id != "self"
    )
