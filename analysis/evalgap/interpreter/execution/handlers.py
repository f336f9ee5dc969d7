"""Interprets `raise`, `try` and `with`, and routes exceptions to their handlers."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Final

from evalgap.index.imports import package_of
from evalgap.index.source import names_written
from evalgap.interpreter import kinds, logic
from evalgap.interpreter.execution import (
    assertions,
    calls,
    expectations,
    expressions,
    modules,
    objects,
    skimming,
    statements,
)
from evalgap.interpreter.heap import Version
from evalgap.interpreter.idle import CHECKS, Asserted, Idle, losing_failures
from evalgap.interpreter.machine import Jump, JumpKind, Machine
from evalgap.interpreter.values import AROUND, LIKELY, MISSING, UNKNOWN, Cases, Unknown, Value, hidden
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Manager,
    Scope,
    class_attribute,
)
from evalgap.interpreter.visits import Check

MAX_SEPARATE_RAISES: Final = 16
SWALLOWED: Final = Idle(
    "catches the failure of its own assertion, so it cannot fail", "Let `AssertionError` through."
)
_CHECKING_MANAGER: Final = re.compile(r"(?i)raise|throw|expect|assert|should|verif")
_HANDLING: Final = hidden("exception")


def run_raise(vm: Machine, node: ast.Raise, scope: Scope) -> None:
    exception = expressions.evaluate(vm, node.exc, scope) if node.exc else being_handled(scope)
    vm.pass_waypoint(scope, node)
    exception = vm.lift(partial(as_exception, vm), exception)
    if node.cause and type(plain := vm.plain(exception)) is Instance:
        vm.heap.write(plain, "__cause__", expressions.evaluate(vm, node.cause, scope))
    vm.jump(JumpKind.RAISE, exception, scope, node)


def being_handled(scope: Scope) -> Value:
    return scope.vars.get(_HANDLING, UNKNOWN)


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


def catching(vm: Machine, action: Callable[[], Value], wanted: Value, otherwise: Value) -> Value:
    """The action's result, or `otherwise` where it raises what is wanted."""
    start = len(vm.jumps)
    ends = vm.attempt(action)
    caught, escaped = sort_out(vm, vm.take(start, JumpKind.RAISE), wanted)
    vm.jumps += escaped
    return vm.meet(ends + [(jump.version, otherwise) for jump in caught])


def run_try(vm: Machine, node: ast.Try, scope: Scope) -> None:
    if node.handlers and _imports_by_another_name(vm, node.body[0], node.handlers[0], scope):
        statements.run(vm, node.handlers[0].body, scope)
    elif node.finalbody:
        protect(vm, partial(_try_except, vm, node, scope), partial(statements.run, vm, node.finalbody, scope))
    else:
        _try_except(vm, node, scope)


def _imports_by_another_name(vm: Machine, first: ast.stmt, handler: ast.ExceptHandler, scope: Scope) -> bool:
    """Whether a block imports a module by a name that fails, and its handler by one that is found."""
    if type(first) is not ast.ImportFrom:
        return False

    def is_found(node: ast.ImportFrom) -> bool:
        return (
            type(modules.find_module(vm, node.module or "", scope.module.file.path, node.level))
            is LocalModule
        )

    last = (first.module or "").rpartition(".")[2]
    retries = (each for each in handler.body if type(each) is ast.ImportFrom)
    is_retried = any(
        (first.level or (each.module or "").rpartition(".")[2] == last) and is_found(each) for each in retries
    )
    package = package_of(f"{first.module or ''}.{first.names[0].name}")
    return is_retried and package not in vm.library.packages and not is_found(first)


def _try_except(vm: Machine, node: ast.Try, scope: Scope) -> None:
    entry, start, risks, visits = vm.heap.now, len(vm.jumps), vm.risks, len(vm.visits)
    in_eval = scope.module.file.is_test
    vm.expecting += 1
    try:
        with _guarding_checks(vm, node, scope) if in_eval else nullcontext():
            ends = vm.attempt(partial(statements.run, vm, node.body, scope))
    finally:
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
        wanted: Value = None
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
            if in_eval and not vm.inside_unit:
                ends += _handle_in_test(vm, node, handler, exception, wanted, scope)
            else:
                ends += _handle(vm, handler, exception, scope)
        if speculates and not in_eval:
            vm.heap.restore(entry)
            vm.speculate()
            # A library may raise after any of the block's statements but the last.
            skimming.forget_variables(vm, scope, set[str]().union(*map(names_written, node.body[:-1])))
            ends += _handle(vm, handler, UNKNOWN, scope)
    vm.jumps += raised
    vm.meet(ends)


def _guarding_checks(vm: Machine, node: ast.Try, scope: Scope) -> AbstractContextManager[None]:
    limit = expectations.worth_of_checks_in(node, scope)
    return assertions.limited(vm, limit) if limit else losing_failures(vm, SWALLOWED)


def _handle_in_test(
    vm: Machine, node: ast.Try, handler: ast.ExceptHandler, exception: Value, wanted: Value, scope: Scope
) -> list[tuple[Version, Value]]:
    """If the test also passes with no exception, what the handler asserts does not pin the exception down."""
    if expectations.requires_exception(node, handler, scope):
        is_through = vm.attempt(partial(verify_raised, vm, exception, wanted))
        return _handle(vm, handler, exception, scope) if is_through else []
    if expectations.fails(handler.body[-1]):
        return _handle(vm, handler, exception, scope)
    with assertions.limited(vm, Check.LOOSE):
        return _handle(vm, handler, exception, scope)


def verify_raised(vm: Machine, error: Value, wanted: Value, is_exact: bool = False) -> None:
    """Credits an exception that the eval requires. `is_exact` if its message is required too."""
    fit = True if is_exact else LIKELY
    verdict = vm.lift(lambda case: fit if kinds.is_instance(vm, case, wanted) else UNKNOWN, error)
    assertions.verify(vm, verdict, Check.STRONG)


def _handle(
    vm: Machine, handler: ast.ExceptHandler, exception: Value, scope: Scope
) -> list[tuple[Version, Value]]:
    vm.heap.write(scope, _HANDLING, exception)
    if handler.name:
        vm.heap.write(scope, handler.name, exception)
    return vm.attempt(partial(statements.run, vm, handler.body, scope))


def protect(vm: Machine, body: Callable[[], Value], cleanup: Callable[[], Value]) -> None:
    """Runs `cleanup` on every path that leaves `body`."""

    def leave(_: Value) -> None:
        cleanup()

    _leaving(vm, body, leave)


def _leaving(vm: Machine, body: Callable[[], Value], leave: Callable[[Value], Value]) -> None:
    """As `__exit__` is, `leave` is given the exception or None, and swallows it by a true answer."""
    start, swallowed = len(vm.jumps), list[tuple[Version, Value]]()
    ends = vm.attempt(body)
    leaving = vm.jumps[start:]
    del vm.jumps[start:]
    for jump in leaving:
        if jump.kind is not JumpKind.SUSPEND:
            vm.heap.restore(jump.version)
            is_raised = jump.kind is JumpKind.RAISE
            if not (left := vm.attempt(partial(leave, jump.value if is_raised else None))):
                continue
            jump.version, answer = left[0]
            if (swallows := is_raised and logic.truth(vm, answer)) is not False:
                swallowed.append((jump.version, None))
            if swallows:
                continue
        vm.jumps.append(jump)
    if ends:
        vm.meet(ends)
        ends = vm.attempt(partial(leave, None))
    vm.meet(ends + swallowed)


def run_with(vm: Machine, node: ast.With | ast.AsyncWith, scope: Scope, position: int = 0) -> None:
    if position == len(node.items):
        statements.run(vm, node.body, scope)
        return
    item = node.items[position]

    def block(value: Value) -> None:
        if item.optional_vars:
            expressions.assign(vm, item.optional_vars, value, scope)
        run_with(vm, node, scope, position + 1)

    manager = expressions.evaluate(vm, item.context_expr, scope)
    if scope.module.file.is_test and not vm.inside_unit and _may_catch(vm, manager):
        _manage_in_doubt(vm, manager, block, item.context_expr)
    else:
        manage(vm, manager, block)


def _may_catch(vm: Machine, manager: Value) -> bool:
    """Whether a context manager's way of leaving its block is not followed."""
    if type(manager) is not Instance or type(manager.cls) is External:
        return type(manager) in (Unknown, Instance)
    return any(class_attribute(manager.cls, name) is not MISSING for name in ("__exit__", "__aexit__"))


def _manage_in_doubt(vm: Machine, manager: Value, block: Callable[[Value], None], written: ast.expr) -> None:
    """Such a manager may require an exception, or check what the block did."""
    start, first_visit = len(vm.jumps), len(vm.visits)
    vm.expecting += 1
    try:
        ends = vm.attempt(partial(manage, vm, manager, block))
    finally:
        vm.expecting -= 1
    seems_to_check = bool(_CHECKING_MANAGER.search(ast.unparse(getattr(written, "func", written))))
    is_stuck = not ends and all(jump.kind is JumpKind.RAISE for jump in vm.jumps[start:])
    if seems_to_check or (is_stuck and not vm.expecting):
        ends += [(jump.version, None) for jump in vm.take(start, JumpKind.RAISE)]
        vm.note(CHECKS).append(Asserted(Check.LOOSE, vm.check_limit))
        for visit in vm.visits[first_visit:]:
            assertions.credit_effects(visit, min(Check.LOOSE, vm.check_limit))
    vm.meet(ends)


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
    leave = _own_exit(vm, manager)
    value = _entered(vm, manager)
    if leave is None:
        return block(value)
    may_swallow = _may_swallow(leave)

    def run_exit(error: Value) -> Value:
        kind = error if error is None else vm.lift(lambda each: getattr(each, "cls", UNKNOWN), error)
        answer = calls.finish(
            vm, calls.call(vm, leave, [manager, kind, error, error if error is None else UNKNOWN])
        )
        return may_swallow and answer

    hides_checks = may_swallow and not vm.inside_unit
    with assertions.limited(vm, Check.LOOSE) if hides_checks else nullcontext():
        return _leaving(vm, partial(block, value), run_exit)


def _own_exit(vm: Machine, manager: Value) -> Function | None:
    name = "__aexit__" if isinstance(vm.statement, ast.AsyncWith) else "__exit__"
    method = class_attribute(manager.cls, name) if type(manager) is Instance else None
    return method if type(method) is Function else None


def _may_swallow(leave: Function) -> bool:
    """Told from its text, as a call of it that is too costly to follow may give anything."""
    results = (each.value for each in leave.definition.statements if type(each) is ast.Return)
    return any(each and (type(each) is not ast.Constant or each.value) for each in results)


def _entered(vm: Machine, manager: Value) -> Value:
    for name in (
        ("__aenter__", "__enter__")
        if isinstance(vm.statement, ast.AsyncWith)
        else ("__enter__", "__aenter__")
    ):
        if (method := objects.special(vm, manager, name)) is not MISSING:
            return calls.finish(vm, calls.call(vm, method, []))
    return manager


def converting(
    vm: Machine,
    action: Callable[[], Value],
    handle: Callable[[Value], Value],
    otherwise: Callable[[Value], Value] | None = None,
) -> Value:
    """A `try` statement for models. `handle` is given any exception, and `otherwise` the result."""
    start = len(vm.jumps)
    ends = vm.attempt(action)
    raised = vm.take(start, JumpKind.RAISE)
    if ends and otherwise:
        ends = vm.attempt(partial(otherwise, ends[0][1]))
    for jump in raised:
        vm.heap.restore(jump.version)
        ends += vm.attempt(partial(handle, jump.value))
    return vm.meet(ends)
