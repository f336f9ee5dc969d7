"""Work that a test never waits for: a coroutine that does not run, or a task whose failure is lost."""

from __future__ import annotations

import ast
import re
from typing import Any, Final

from evalgap.index.source import last_name
from evalgap.interpreter.execution import assertions, calls
from evalgap.interpreter.idle import LOST_CHECKS, Idle
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import Call, Function, LibraryClass, Native, Pending, lineage_of
from evalgap.interpreter.visits import Check

_COROUTINES: Final = ("call_tool", "on_invoke_tool", "run_json")
_MAY_BE_COROUTINE: Final = re.compile(r"a(?!ssert|ppend|dd)|run|call|on_|evaluate|\w+_async")
_MAKE_TASKS: Final = ("create_task", "ensure_future", "gather")
_WAITS_FOR_NOTHING: Final = ("cancel", "done")


def invoke(vm: Machine, callee: Value, call: Call) -> Value:
    """A call in a test."""
    node = vm.node
    if _is_lazy(callee) and type(vm.statement) is ast.Expr and is_dropped(vm):
        return UNKNOWN
    is_coroutine = type(callee) is Native and _is_coroutine(callee)
    if is_coroutine and (is_dropped(vm) or _is_made_a_task(vm)):
        result: Value = Pending(lambda: calls.invoke(vm, callee, call))
    else:
        result = calls.invoke(vm, callee, call)
    if type(result) is not Pending or not is_dropped(vm):
        return result
    if isinstance(node, ast.Call) and _would_run_agent_code(vm, result):
        reason = f"never awaits `{ast.unparse(node.func)}`, so that call does not run"
        vm.note(LOST_CHECKS).append(Idle(reason, "Await it in an async test, or pass it to `asyncio.run`."))
    return result


def _is_lazy(callee: Value) -> bool:
    """Whether its work is done only as its result is iterated over."""
    if type(callee) is Function:
        return callee.definition.is_generator and not (callee.model or callee.vars)
    return type(callee) is Native and callee.name in ("map", "filter") and callee.this is None


def _is_made_a_task(vm: Machine) -> bool:
    holders = (each for each in ast.walk(vm.statement or ast.Pass()) if isinstance(each, ast.Call))
    return any(vm.node in each.args and last_name(each) in _MAKE_TASKS for each in holders)


def _is_coroutine(method: Native) -> bool:
    """Models run at once. Libraries name a coroutine after its plain twin, as `ainvoke` or `run_async`."""
    if not (method.this and _MAY_BE_COROUTINE.match(method.name)):
        return False
    classes = lineage_of(getattr(method.this, "cls", method.this))
    known = {
        name for each in classes if type(each) is LibraryClass for name in (*each.methods, *each.statics)
    }
    name = method.name
    has_twin = f"{name}_sync" in known or (name.startswith("a") and name[1:] in known)
    return has_twin or (name in known and (name.endswith("_async") or name in _COROUTINES))


def is_dropped(vm: Machine, once_awaited: bool = False) -> bool:
    """Whether the test does nothing with the result of the call under way, but perhaps assert on it."""
    statement, definition = vm.statement, vm.scope.definition if vm.scope else None
    if not (definition and definition.file.is_test) or vm.inside_unit:
        return False
    match statement:
        case ast.Expr(value) if value is vm.node:
            return True
        case ast.Expr(ast.Await(value)) if value is vm.node:
            return once_awaited
        case ast.Assign([ast.Name(name)], value) if value is vm.node:
            is_local = not (vm.scope and name in (vm.scope.redirects or ()))
            return is_local and not _is_used(name, definition.node)
    return False


def is_only_waited_for(vm: Machine) -> bool:
    """`asyncio.wait` passes no failure on."""
    match vm.statement:
        case ast.Expr(ast.Await(ast.Call(ast.Attribute(ast.Name("asyncio"), "wait")))):
            return bool(vm.scope and vm.scope.module.file.is_test and not vm.inside_unit)
    return False


def _is_used(name: str, node: ast.AST) -> bool:
    match node:
        case ast.Name(used, ast.Load()):
            return used == name
        case ast.Assert(ast.Name() | ast.Compare(ast.Name(), _, [ast.Constant()])):
            return False
        case ast.Call(ast.Name("print"), [ast.Name()]):
            return False
        case ast.Attribute(ast.Name(), method) if method in _WAITS_FOR_NOTHING:
            return False
    return any(_is_used(name, each) for each in ast.iter_child_nodes(node))


def _would_run_agent_code(vm: Machine, coroutine: Pending) -> bool:
    """Tries it, and leaves no record of having done so."""
    before, notes = vm.heap.now, vm.set_notes_aside()
    records: tuple[list[Any], ...] = (vm.visits, vm.runs, vm.facts, vm.jumps, vm.doubts, vm.dead_ends)
    sizes = [len(each) for each in records]
    try:
        with assertions.limited(vm, Check.NONE):
            vm.attempt(lambda: calls.finish(vm, coroutine))
        return [len(each) for each in records[:3]] != sizes[:3]
    finally:
        vm.heap.restore(before)
        vm.set_notes_aside(notes)
        for record, size in zip(records, sizes, strict=True):
            del record[size:]
