"""Interprets statements: the simple ones here, and the others by way of their own modules."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Final

from evalgap.index.source import last_name
from evalgap.interpreter import logic
from evalgap.interpreter.execution import (
    assertions,
    conditions,
    containers,
    definitions,
    expressions,
    handlers,
    loops,
    operators,
    patterns,
)
from evalgap.interpreter.execution.expectations import (
    fails,
    outlives_test,
    records_failure,
    skipped_by,
    skips,
)
from evalgap.interpreter.machine import JumpKind, Machine, PathEnded
from evalgap.interpreter.values import ITEMS, MISSING, UNKNOWN, Cases, Map, Seq, Value
from evalgap.interpreter.values.entities import Scope

_LOGGERS: Final = ("logger", "_logger", "LOGGER", "logging")
_SIMPLE: Final = (ast.Assign, ast.AnnAssign, ast.Expr, ast.Assert)


def run(vm: Machine, block: Sequence[ast.stmt], scope: Scope) -> None:
    for node in block:
        if vm.stand_ins:
            node = vm.stand_ins.get(node, node)
        vm.step()
        vm.scope, vm.statement, vm.node = scope, node, node
        if runner := _RUNNERS.get(type(node)):
            (_run_leniently if vm.lenient else runner)(vm, node, scope)


def _run_leniently(vm: Machine, node: ast.stmt, scope: Scope) -> None:
    is_test_code = scope.module.file.is_test and not vm.inside_unit
    if scope.visit and type(node) in (ast.Assign, ast.Expr):
        _run_or_pass(vm, node, scope)
    elif is_test_code and not vm.expecting and type(node) in _SIMPLE:
        run_forgivingly(vm, [node], scope)
    else:
        _RUNNERS[type(node)](vm, node, scope)


def _run_or_pass(vm: Machine, node: ast.stmt, scope: Scope) -> bool:
    """Runs a statement. If no path comes out of it, goes on as if it had not been there."""
    before = vm.heap.now
    if vm.attempt(partial(_RUNNERS[type(node)], vm, node, scope)):
        return True
    vm.heap.restore(before)
    return False


def run_forgivingly(vm: Machine, block: Sequence[ast.stmt], scope: Scope) -> None:
    """Runs code that is known to work, so that a dead end is a fault in the reading and not in the code."""
    for node in block:
        if type(node) in _RUNNERS:
            vm.step()
            vm.scope, vm.statement, vm.node = scope, node, node
            start = len(vm.jumps)
            if not _run_or_pass(vm, node, scope):
                if any(jump.kind in (JumpKind.RETURN, JumpKind.SKIP) for jump in vm.jumps[start:]):
                    raise PathEnded
                vm.dead_ends.append(node)


def _expression(vm: Machine, node: ast.Expr, scope: Scope) -> None:
    value = node.value
    if type(value) is ast.Constant:
        return
    receiver = value.func.value if type(value) is ast.Call and type(value.func) is ast.Attribute else None
    is_logging = type(receiver) is ast.Name and receiver.id in _LOGGERS
    # What a unit or a side call logs changes nothing, and wording it is slow.
    if not (is_logging and (scope.visit or vm.side_call_limit)):
        result = expressions.evaluate(vm, value, scope)
        if type(result) is Cases and scope.module.file.is_test and "should" in ast.unparse(value):
            # Assertion libraries give every object such an attribute or operator.
            assertions.may_depend_on(vm, [result])


def _assign(vm: Machine, node: ast.Assign | ast.AnnAssign, scope: Scope) -> None:
    if node.value is not None:
        value = expressions.evaluate(vm, node.value, scope)
        for target in node.targets if type(node) is ast.Assign else [node.target]:  # type: ignore[union-attr]
            expressions.assign(vm, target, value, scope)
            if scope.visit and getattr(target, "attr", None) in vm.library.decisions:
                vm.pass_waypoint(scope, node)
            if type(value) is Cases and outlives_test(target, scope):
                assertions.may_depend_on(vm, [value])


def _augment(vm: Machine, node: ast.AugAssign, scope: Scope) -> None:
    old, change = expressions.evaluate(vm, node.target, scope), expressions.evaluate(vm, node.value, scope)
    changes_in_place = type(old) is Seq and not old.is_frozen
    if changes_in_place and type(node.op) in (ast.Add, ast.BitOr):
        containers.extend(vm, old, containers.items_of(vm, change))
    elif changes_in_place and type(node.op) in (ast.Sub, ast.BitAnd):
        left = vm.lift(partial(operators.binary, vm, type(node.op), old), change)
        vm.heap.write(old, ITEMS, tuple(containers.items_of(vm, left)))
    elif type(old) is Map:
        containers.override(vm, old, change)
    else:
        expressions.assign(
            vm, node.target, vm.lift(partial(operators.binary, vm, type(node.op)), old, change), scope
        )


def _delete(vm: Machine, node: ast.Delete, scope: Scope) -> None:
    for target in node.targets:
        expressions.assign(vm, target, MISSING, scope)


def _return(vm: Machine, node: ast.Return, scope: Scope) -> None:
    vm.jump(JumpKind.RETURN, expressions.evaluate(vm, node.value, scope) if node.value else None, scope, node)


def _if(vm: Machine, node: ast.If, scope: Scope) -> None:
    if scope is scope.module and last_name(node.test) == "TYPE_CHECKING":
        run(vm, node.body, scope.module.for_typing)
        run(vm, node.orelse, scope)
    elif _fails_the_test(vm, node.body[-1], scope):
        assertions.assert_that(vm, node.test, scope, wanted=False)
        run(vm, node.orelse, scope)
    elif node.orelse and _fails_the_test(vm, node.orelse[-1], scope):
        assertions.assert_that(vm, node.test, scope)
        run(vm, node.body, scope)
    elif (vm.visits or vm.runs) and scope.module.file.is_test and skips(node.body[-1]):
        condition = expressions.evaluate(vm, node.test, scope)
        assertions.skip_if(vm, node.test, condition, scope)
        _either(vm, node, condition, scope)
    elif scope.module.file.is_test and any(map(fails, later := skipped_by(node, scope))):
        if fails(later[0]) and later[0].col_offset == node.col_offset:
            assertions.assert_that(vm, node.test, scope)
            run(vm, node.body, scope)
        else:
            condition = expressions.evaluate(vm, node.test, scope)
            assertions.may_depend_on(vm, [condition])
            _either(vm, node, condition, scope)
    elif vm.runs and scope.module.file.is_test:
        arms = (partial(run, vm, block, scope) for block in (node.body, node.orelse))
        assertions.branch(vm, partial(conditions.branch, vm, node.test, scope), *arms)
    else:
        conditions.branch(
            vm, node.test, scope, partial(run, vm, node.body, scope), partial(run, vm, node.orelse, scope)
        )


def _either(vm: Machine, node: ast.If, condition: Value, scope: Scope) -> None:
    logic.decide(vm, condition, partial(run, vm, node.body, scope), partial(run, vm, node.orelse, scope))


def _fails_the_test(vm: Machine, node: ast.stmt, scope: Scope) -> bool:
    if not scope.module.file.is_test:
        # A package may offer its own assertions, which come after the call that they check.
        return type(node) is ast.Raise and bool(vm.visits) and not vm.inside_unit and fails(node)
    if type(node) is ast.Raise and vm.stack and not vm.expecting and "Skip" not in ast.unparse(node):
        is_helper = (
            bool(vm.visits or vm.runs) and not vm.inside_unit and all(each.file.is_test for each in vm.stack)
        )
        if is_helper or vm.stack[-1].is_case:
            return True
    return fails(node) or (bool(vm.visits or vm.runs) and not vm.inside_unit and records_failure(node, scope))


def _assert(vm: Machine, node: ast.Assert, scope: Scope) -> None:
    file = scope.module.file
    is_the_evals = file.is_test or not vm.stack or vm.stack[0].file is file or vm.visits or vm.runs
    if vm.is_eval and not vm.inside_unit and is_the_evals:
        assertions.assert_that(vm, node.test, scope)
    elif logic.truth(vm, expressions.evaluate(vm, node.test, scope)) is False and not vm.lenient:
        vm.throw(vm.error("AssertionError", UNKNOWN))


def _redirect(vm: Machine, node: ast.Global | ast.Nonlocal, scope: Scope) -> None:
    scope.redirects = scope.redirects or {}
    for name in node.names:
        owner = scope.enclosing if type(node) is ast.Nonlocal else None
        while owner and name not in owner.vars:
            owner = owner.enclosing
        scope.redirects[name] = owner or scope.module


_RUNNERS: Final[dict[type, Callable[[Machine, Any, Scope], None]]] = {
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _assign,
    ast.AugAssign: _augment,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.If: _if,
    ast.Assert: _assert,
    ast.Global: _redirect,
    ast.Nonlocal: _redirect,
    ast.Break: lambda vm, node, scope: vm.jump(JumpKind.BREAK, None, scope),
    ast.Continue: lambda vm, node, scope: vm.jump(JumpKind.CONTINUE, None, scope),
    # These modules import this one, so their functions are looked up when first needed.
    ast.Match: lambda vm, node, scope: patterns.run_match(vm, node, scope),
    ast.For: lambda vm, node, scope: loops.run_for(vm, node, scope),
    ast.AsyncFor: lambda vm, node, scope: loops.run_for(vm, node, scope),
    ast.While: lambda vm, node, scope: loops.run_while(vm, node, scope),
    ast.Raise: lambda vm, node, scope: handlers.run_raise(vm, node, scope),
    ast.Try: lambda vm, node, scope: handlers.run_try(vm, node, scope),
    ast.TryStar: lambda vm, node, scope: handlers.run_try(vm, node, scope),
    ast.With: lambda vm, node, scope: handlers.run_with(vm, node, scope),
    ast.AsyncWith: lambda vm, node, scope: handlers.run_with(vm, node, scope),
    ast.FunctionDef: lambda vm, node, scope: definitions.run_def(vm, node, scope),
    ast.AsyncFunctionDef: lambda vm, node, scope: definitions.run_def(vm, node, scope),
    ast.ClassDef: lambda vm, node, scope: definitions.run_class(vm, node, scope),
    ast.Import: lambda vm, node, scope: definitions.run_import(vm, node, scope),
    ast.ImportFrom: lambda vm, node, scope: definitions.run_import(vm, node, scope),
}
