"""Interprets `match` statements."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial

from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import assertions, containers, expressions, objects, statements
from evalgap.interpreter.execution.expectations import fails
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Many, Map, Seq, Value, contents_of, derived, present
from evalgap.interpreter.values.entities import Scope
from evalgap.interpreter.visits import Check

_PINS_A_VALUE = (ast.MatchValue, ast.MatchSingleton, ast.MatchMapping)


def run_match(vm: Machine, node: ast.Match, scope: Scope) -> None:
    subject = expressions.evaluate(vm, node.subject, scope)

    def attempt(position: int) -> None:
        if position < len(node.cases):
            case = node.cases[position]
            fits = UNKNOWN if vm.lenient and scope.visit else _is_taken(vm, case, subject, scope)
            logic.decide(
                vm, fits, partial(statements.run, vm, case.body, scope), partial(attempt, position + 1)
            )

    if scope.module.file.is_test and fails(node.cases[-1].body[-1]) and not vm.inside_unit:
        passing = [each for each in node.cases if not fails(each.body[-1])]
        is_exact = any(isinstance(part, _PINS_A_VALUE) for each in passing for part in ast.walk(each.pattern))
        if isinstance(node.cases[-1].pattern, ast.MatchAs):
            holds = logic.any_of(vm, [_is_taken(vm, each, subject, scope) for each in passing])
            assertions.verify(vm, holds, Check.STRONG if is_exact else Check.WEAK)
    attempt(0)


def _is_taken(vm: Machine, case: ast.match_case, subject: Value, scope: Scope) -> Value:
    fits = _fits(vm, case.pattern, subject, scope)
    if case.guard and logic.truth(vm, fits) is not False:
        return logic.all_of(vm, [fits, expressions.evaluate(vm, case.guard, scope)])
    return fits


def _fits(vm: Machine, pattern: ast.pattern, subject: Value, scope: Scope) -> Value:
    if isinstance(pattern, ast.MatchValue):
        return logic.equal(vm, subject, expressions.evaluate(vm, pattern.value, scope))
    if isinstance(pattern, ast.MatchSingleton):
        return vm.lift(logic.identical, subject, pattern.value)
    if isinstance(pattern, ast.MatchOr):
        return logic.any_of(vm, [_fits(vm, each, subject, scope) for each in pattern.patterns])
    if isinstance(pattern, ast.MatchAs):
        if pattern.name:
            expressions.bind(vm, pattern.name, subject, scope)
        return _fits(vm, pattern.pattern, subject, scope) if pattern.pattern else True
    for inner in ast.walk(pattern):
        if name := getattr(inner, "name", None) or getattr(inner, "rest", None):
            expressions.bind(vm, name, derived(subject), scope)
    return vm.lift(partial(_parts_fit, vm, pattern, scope), subject)


def _parts_fit(vm: Machine, pattern: ast.pattern, scope: Scope, subject: Value) -> Value:
    """For a pattern that takes its subject apart."""

    def all_fit(patterns: Iterable[ast.pattern], parts: Iterable[Value]) -> list[Value]:
        return [
            False
            if part is MISSING
            else UNKNOWN
            if type(part) is Many
            else _fits(vm, each, present(part), scope)
            for each, part in zip(patterns, parts, strict=True)
        ]

    match pattern:
        case ast.MatchClass(cls, by_position, names, by_name):
            is_one = kinds.instance_test(vm, subject, expressions.evaluate(vm, cls, scope))
            if is_one is False:
                return False
            parts = [objects.get_attribute(vm, subject, name) for name in names]
            return logic.all_of(vm, [is_one, *all_fit(by_name, parts), *[UNKNOWN] * bool(by_position)])
        case ast.MatchMapping(keys, patterns) if type(subject) is Map:
            entries = [containers.entry_of(vm, subject, expressions.evaluate(vm, key, scope)) for key in keys]
            return logic.all_of(vm, all_fit(patterns, entries))
        case ast.MatchSequence(patterns) if type(subject) in (tuple, Seq):
            items = contents_of(subject)
            if Many not in map(type, items) and ast.MatchStar not in map(type, patterns):
                return len(items) == len(patterns) and logic.all_of(vm, all_fit(patterns, items))
    return UNKNOWN
