"""Judges how much an assertion pins down, by its form."""

from __future__ import annotations

import ast
import re
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import LIKELY, Unknown, Value, options
from evalgap.interpreter.values.entities import Scope
from evalgap.interpreter.visits import Check, Exit

_SHAPE_TESTS: Final = frozenset({"isinstance", "hasattr", "callable", "issubclass", "len", "type", "bool"})
_REPORTS_FAILURE: Final = re.compile(r"(?i)(\w+_)?err(ors?)?(_\w+)?")


def strength_of(vm: Machine, test: ast.expr, value: Value, wanted: bool, scope: Scope) -> Check:
    """Of asserting that `test`, which came to this value, is true or false as `wanted`."""
    if isinstance(test, ast.Constant | ast.Tuple):
        return Check.NONE
    strength = _by_form(test, wanted) or _of_truth(vm, value, wanted)
    if strength < Check.STRONG and wanted and _tells_outcomes_apart(vm, test, value, scope):
        return Check.STRONG
    return min(strength, Check.LOOSE) if _compares_two_results(test, scope) else strength


def _by_form(test: ast.expr, wanted: bool) -> Check | None:
    """How much a test pins down, or None for the bare truth of a value."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _by_form(test.operand, not wanted)
    if isinstance(test, ast.BoolOp):
        return min(_by_form(part, wanted) or Check.LOOSE for part in test.values)
    if isinstance(test, ast.Call):
        name = last_name(test)
        if name in ("any", "all") and test.args and isinstance(test.args[0], ast.GeneratorExp | ast.ListComp):
            return _by_form(test.args[0].elt, wanted) or Check.LOOSE
        if name in _SHAPE_TESTS:
            return Check.WEAK
        if name.endswith(("swith", "s_with", "search", "match")):
            return Check.STRONG if wanted else Check.LOOSE
        return None
    if not isinstance(test, ast.Compare):
        return None
    op, other = test.ops[0], test.comparators[0]
    compares_with_itself = type(other) is type(test.left) and ast.dump(other) == ast.dump(test.left)
    accepts_anything = any(map(_is_any, (other, test.left))) or (
        isinstance(op, ast.In) and _has_both_flags(other)
    )
    looks_for_empty_text = isinstance(op, ast.In) and getattr(test.left, "value", None) == ""
    is_any_count = (type(op), getattr(other, "value", None)) == (ast.GtE, 0) and "count" in last_name(
        test.left
    )
    if compares_with_itself or accepts_anything or looks_for_empty_text or is_any_count:
        return Check.WEAK
    says_what_it_is = isinstance(op, ast.NotEq | ast.NotIn | ast.IsNot) != wanted
    constant = other.value if isinstance(other, ast.Constant) else ...
    if isinstance(test.left, ast.Call) and last_name(test.left) in _SHAPE_TESTS:
        exact_size = last_name(test.left) == "len" and (isinstance(op, ast.Eq) or constant not in (0, 1))
        return Check.STRONG if exact_size and says_what_it_is else Check.WEAK
    if says_what_it_is:
        return Check.STRONG
    return Check.WEAK if constant is None or constant == "" else Check.LOOSE


def _of_truth(vm: Machine, value: Value, wanted: bool) -> Check:
    """A flag being true says something. A result merely being non-empty does not."""
    kinds = {type(option) for option in vm.choices(value)}
    if not wanted or bool in kinds or LIKELY in vm.choices(value):
        return Check.STRONG
    is_whole_result = all(any(option is exit.value for exit in guard) for guard, option in vm.live(value))
    return Check.LOOSE if Unknown in kinds and not is_whole_result else Check.WEAK


def _has_both_flags(node: ast.expr) -> bool:
    values = [getattr(each, "value", None) for each in getattr(node, "elts", ())]
    return any(each is True for each in values) and any(each is False for each in values)


def _is_any(node: ast.expr) -> bool:
    match node:
        case ast.Name("ANY") | ast.Attribute(ast.Name("mock" | "mocker") | ast.Attribute(_, "mock"), "ANY"):
            return True
        case ast.List(items) | ast.Tuple(items):
            return bool(items) and all(map(_is_any, items))
    return False


def _compares_two_results(test: ast.expr, scope: Scope) -> bool:
    """Two results of one statement change together, so a wrong one passes."""

    def origins(name: str) -> set[object]:
        cases = options(scope.vars.get(name))
        return {(exit.visit.definition, exit.site) for guard, _ in cases for exit in guard}

    match test:
        case ast.Compare(ast.Name(left), [ast.Eq()], [ast.Name(right)]):
            return bool(origins(left)) and origins(left) == origins(right)
    return False


def _tells_outcomes_apart(vm: Machine, test: ast.expr, value: Value, scope: Scope) -> bool:
    """Whether it requires an exception, or a field that some of the unit's other outcomes leave unset."""
    exits = [exit for guard, _ in vm.live(value) for exit in guard if exit.site >= 0]
    match test:
        case ast.Call(ast.Name("isinstance"), [_, kind]) if last_name(kind) not in ("Exception", "object"):
            if any(type(each.visit.definition.statements[each.site]) is ast.Raise for each in exits):
                return True
    field = _required_field(test, scope) if exits else None
    return bool(field and any(_sets_unlike_others(each, field) for each in exits))


def _required_field(test: ast.expr, scope: Scope) -> str | None:
    """The field that must be set for it to hold: `error` for `x.error` or `len(x["error"]) > 0`."""
    match test:
        case (
            ast.Compare(subject, [ast.IsNot() | ast.NotEq()], [ast.Constant(None)])
            | ast.Compare(subject, [ast.Gt()], [ast.Constant(0)])
            | ast.Call(ast.Name("len" | "bool"), [subject])
            | ast.Call(ast.Name("isinstance"), [subject, ast.Name("str" | "list" | "dict")])
            | ast.NamedExpr(_, subject)
        ):
            return _required_field(subject, scope)
        case (
            ast.Attribute(_, field)
            | ast.Subscript(_, ast.Constant(str(field)))
            | ast.Call(ast.Attribute(_, "get"), [ast.Constant(str(field))])
        ):
            return field
        case ast.Name(name) if scope.definition:
            assignments = (each for each in scope.definition.statements if type(each) is ast.Assign)
            values = [each.value for each in assignments if getattr(each.targets[0], "id", "") == name]
            if len(values) == 1 and isinstance(values[0], ast.Attribute | ast.Subscript | ast.Call):
                return _required_field(values[0], Scope({}, scope.module, None, None))
    return None


def _sets_unlike_others(exit: Exit, field: str) -> bool:
    statements = exit.visit.definition.statements
    others = [each for each in statements if type(each) is ast.Return and each is not statements[exit.site]]
    is_set = _sets(statements[exit.site], field) or _REPORTS_FAILURE.fullmatch(field)
    return bool(is_set) and not all(_sets(each, field) for each in others)


def _sets(statement: ast.stmt, field: str) -> bool:
    entries: list[tuple[object, ast.expr]] = []
    for node in ast.walk(statement):
        if isinstance(node, ast.keyword):
            entries.append((node.arg, node.value))
        elif isinstance(node, ast.Dict):
            entries += zip((getattr(key, "value", None) for key in node.keys), node.values, strict=True)
    return any(key == field and (type(value) is not ast.Constant or value.value) for key, value in entries)
