"""Interprets `raise`, `try` and `with`, and routes exceptions to their handlers."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.index.source import last_name, statements_in
from evalgap.interpreter import kinds
from evalgap.interpreter.execution import calls, expressions, objects, statements
from evalgap.interpreter.heap import Version
from evalgap.interpreter.machine import Jump, JumpKind, Machine
from evalgap.interpreter.values import AROUND, MISSING, UNKNOWN, Cases, Value, hidden
from evalgap.interpreter.values.entities import Class, External, LibraryClass, Manager, Scope

MAX_SEPARATE_RAISES: Final = 16
_HANDLING: Final = hidden("exception")


def run_raise(vm: Machine, node: ast.Raise, scope: Scope) -> None:
    exception = expressions.evaluate(vm, node.exc, scope) if node.exc else scope.vars.get(_HANDLING, UNKNOWN)
    vm.pass_waypoint(scope, node)
    vm.jump(JumpKind.RAISE, vm.lift(partial(as_exception, vm), exception), scope, node)


def as_exception(vm: Machine, value: Value) -> Value:
    return calls.call(vm, value, []) if type(value) in (Class, External, LibraryClass) else value


def catches(vm: Machine, wanted: Value, exception: Value) -> bool | None:
    if type(wanted) is External and wanted.name == "builtins.BaseException":
        return True
    verdicts = {kinds.is_instance(vm, option, wanted) for option in vm.choices(exception)}
    if type(wanted) is External and wanted.name == "builtins.Exception":
        verdicts = {verdict is not False for verdict in verdicts}
    return verdicts.pop() if len(verdicts) == 1 else None


def sort_out(vm: Machine, raised: list[Jump], wanted: Value) -> tuple[list[Jump], list[Jump]]:
    """The exceptions that a handler may catch, and those that may get past it."""
    verdicts = [(jump, catches(vm, wanted, jump.value)) for jump in raised]
    caught = [jump for jump, verdict in verdicts if verdict is not False]
    return caught, [jump for jump, verdict in verdicts if verdict is not True]


def run_try(vm: Machine, node: ast.Try, scope: Scope) -> None:
    if node.finalbody:
        protect(vm, partial(_try_except, vm, node, scope), partial(statements.run, vm, node.finalbody, scope))
    else:
        _try_except(vm, node, scope)


def _try_except(vm: Machine, node: ast.Try, scope: Scope) -> None:
    entry, start, risks, visits = vm.heap.now, len(vm.jumps), vm.risks, len(vm.visits)
    in_eval = scope.module.file.is_test
    swallows = in_eval and any(map(_swallows_assertions, node.handlers))
    vm.swallowing += swallows
    vm.expecting += 1
    try:
        ends = vm.attempt(partial(statements.run, vm, node.body, scope))
    finally:
        vm.swallowing -= swallows
        vm.expecting -= 1
    raised = vm.take(start, JumpKind.RAISE)
    # A library may raise at any call. That matters unless the code is known to raise anyway.
    may_get_through = bool(ends) or len(vm.jumps) > start
    may_raise = vm.risks > risks and may_get_through and scope.definition is not None
    ran_no_unit = len(vm.visits) == visits
    speculates = (vm.lenient or may_raise) if scope.visit else (may_raise and ran_no_unit)
    if ends and node.orelse:
        ends = vm.attempt(partial(statements.run, vm, node.orelse, scope))
    for handler in node.handlers:
        caught: list[Jump] = []
        if raised:
            vm.heap.restore(entry)
            wanted = (
                expressions.evaluate(vm, handler.type, scope)
                if handler.type
                else External("builtins.BaseException")
            )
            caught, raised = sort_out(vm, raised, wanted)
        separately = scope.visit and len(caught) <= MAX_SEPARATE_RAISES
        groups = [[jump] for jump in caught] if separately else [caught]
        for group in filter(None, groups):
            exception = vm.meet([(jump.version, jump.value) for jump in group])
            ends += _handle(vm, handler, exception, scope)
        if speculates and not in_eval:
            vm.heap.restore(entry)
            vm.speculate()
            ends += _handle(vm, handler, UNKNOWN, scope)
    vm.jumps += raised
    vm.meet(ends)


def _handle(
    vm: Machine, handler: ast.ExceptHandler, exception: Value, scope: Scope
) -> list[tuple[Version, Value]]:
    vm.heap.write(scope, _HANDLING, exception)
    if handler.name:
        vm.heap.write(scope, handler.name, exception)
    return vm.attempt(partial(statements.run, vm, handler.body, scope))


def _swallows_assertions(handler: ast.ExceptHandler) -> bool:
    types = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    catches_them = any(
        each is None or last_name(each) in ("Exception", "BaseException", "AssertionError") for each in types
    )
    may_fail_anyway = any(
        statements.fails(each) or isinstance(each, ast.Raise | ast.Assert) for each in statements_in(handler)
    )
    return catches_them and not may_fail_anyway


def protect(vm: Machine, body: Callable[[], Value], cleanup: Callable[[], Value]) -> None:
    """Runs `cleanup` on every path that leaves `body`."""
    start = len(vm.jumps)
    ends = vm.attempt(body)
    leaving = vm.jumps[start:]
    del vm.jumps[start:]
    for jump in leaving:
        if jump.kind is not JumpKind.SUSPEND:
            vm.heap.restore(jump.version)
            if not vm.attempt(cleanup):
                continue
            jump.version = vm.heap.now
        vm.jumps.append(jump)
    vm.meet(ends)
    cleanup()


def run_with(vm: Machine, node: ast.With | ast.AsyncWith, scope: Scope, position: int = 0) -> None:
    if position == len(node.items):
        statements.run(vm, node.body, scope)
        return
    item = node.items[position]

    def block(value: Value) -> None:
        if item.optional_vars:
            expressions.assign(vm, item.optional_vars, value, scope)
        run_with(vm, node, scope, position + 1)

    manage(vm, expressions.evaluate(vm, item.context_expr, scope), block)


def manage(vm: Machine, manager: Value, block: Callable[[Value], None]) -> None:
    """Runs a block inside a context manager."""
    if type(manager) is Cases:
        if not any(type(option) is Manager for option in vm.choices(manager)):
            return block(vm.each(manager, partial(_entered, vm)))
        manager = next(option for option in vm.choices(manager) if type(option) is Manager)
    if type(manager) is not Manager and (around := objects.special(vm, manager, AROUND)) is not MISSING:
        manager = calls.call(vm, around, [])
    if type(manager) is Manager:
        return manager.around(block)
    return block(_entered(vm, manager))


def _entered(vm: Machine, manager: Value) -> Value:
    for name in (
        ("__aenter__", "__enter__")
        if isinstance(vm.statement, ast.AsyncWith)
        else ("__enter__", "__aenter__")
    ):
        if (method := objects.special(vm, manager, name)) is not MISSING:
            return calls.finish(vm, calls.call(vm, method, []))
    return manager


def converting(vm: Machine, action: Callable[[], Value], handle: Callable[[Value], Value]) -> Value:
    """`try: action() except Exception as error: handle(error)`, for models."""
    start = len(vm.jumps)
    ends = vm.attempt(action)
    for jump in vm.take(start, JumpKind.RAISE):
        vm.heap.restore(jump.version)
        ends += vm.attempt(partial(handle, jump.value))
    return vm.meet(ends)
