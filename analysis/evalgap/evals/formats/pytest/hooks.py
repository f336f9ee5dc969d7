"""Runs the project's own pytest hooks for one test: those that mark it, drop it or give it parameters."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from functools import partial
from typing import Final

from evalgap.evals.formats.pytest.api import MARK, is_opt_in, is_skipped, new_mark
from evalgap.evals.formats.pytest.collection import Item
from evalgap.evals.formats.pytest.selection import LeftOut, apart_or_off
from evalgap.index.codebase import folders_above
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.machine import JumpKind, Machine
from evalgap.interpreter.stdlib.files import new_path
from evalgap.interpreter.values import UNKNOWN, Value, present
from evalgap.interpreter.values.entities import Call, Function, Instance, LibraryClass, is_a
from evalgap.model import OnRequest

_ITEM: Final = LibraryClass("Item")
_METAFUNC: Final = LibraryClass("Metafunc")
_FUNCTION: Final = LibraryClass("function")
_MARKS: Final = "own_markers"


def modify_item(
    vm: Machine, hooks: Sequence[Function], path: str, node_id: str, marks: list[Instance]
) -> tuple[list[Instance], LeftOut | None]:
    """The test's marks once the hooks have seen it, and whether they leave it out."""
    if not hooks:
        return marks, None
    before = vm.heap.now
    node = _new_item(vm, path, node_id, marks)
    items = vm.new_list([node])
    given = {"items": items, "item": node}
    first_jump = len(vm.jumps)
    is_through = all(vm.attempt(partial(_call, vm, hook, given)) for hook in hooks)
    has_skipped = bool(vm.take(first_jump, JumpKind.SKIP))
    kept, added = containers.items_of(vm, items), containers.items_of(vm, node.vars[_MARKS])[len(marks) :]
    certain = [each for each in added if is_a(each, MARK)]
    possible = [each for entry in added for each in vm.choices(present(entry)) if is_a(each, MARK)]
    is_off = (not kept or is_skipped(vm, certain)) if is_through else has_skipped
    may_be_off = has_skipped or node not in kept or is_skipped(vm, possible)
    certain_names = [each.vars["name"] for each in certain]
    vm.heap.restore(before)
    marks = marks + [new_mark(vm, name) for name in certain_names if name not in ("skipif", "xfail")]
    if is_off:
        return marks, LeftOut()
    asks = may_be_off and any(is_opt_in(each.definition.file, each.definition.node) for each in hooks)
    return marks, LeftOut(OnRequest.CONDITION) if asks else None


def ignored_by_hooks(vm: Machine, hooks: Sequence[Function], path: str) -> LeftOut | None:
    """`pytest_ignore_collect` is asked about each folder below its own, and then about the file."""
    for hook in hooks:
        own = posixpath.dirname(hook.definition.file.path)
        for step in (each for each in (path, *folders_above(path)) if len(each) > len(own)):
            before = vm.heap.now
            given = dict.fromkeys(("collection_path", "path"), new_path(vm, f"/{step}"))
            verdicts = [logic.truth(vm, value) for _, value in vm.attempt(partial(_call, vm, hook, given))]
            vm.heap.restore(before)
            if verdicts == [True]:
                return apart_or_off(path)
            if verdicts == [None] and is_opt_in(hook.definition.file, hook.definition.node):
                return LeftOut(OnRequest.CONDITION)
    return None


def _new_item(vm: Machine, path: str, node_id: str, marks: list[Instance]) -> Instance:
    name, place = node_id.rpartition("::")[2], new_path(vm, f"/{path}")
    node = vm.new_instance(_ITEM, name=name, originalname=name, path=place, fspath=place, config=UNKNOWN)
    vm.heap.write(node, "nodeid", node_id)
    vm.heap.write(node, _MARKS, vm.new_list(marks))
    return node


def _call(vm: Machine, hook: Function, given: dict[str, Value]) -> Value:
    """A hook takes the arguments that it names. No option of the run is known."""
    vm.dependencies.add(hook.definition.dependency)
    arguments = {name: given.get(name, UNKNOWN) for name in hook.definition.positional}
    vm.scope, vm.node = hook.closure, hook.definition.node
    return calls.finish(vm, calls.invoke(vm, hook, Call([], arguments)))


def _marks_named(vm: Machine, node: Instance, name: Value) -> list[Value]:
    marks = containers.items_of(vm, node.vars[_MARKS])
    return [each for each in marks if not is_a(each, MARK) or name is None or each.vars["name"] == name]


@_ITEM.method("add_marker")
def _add_marker(vm: Machine, call: Call) -> Value:
    mark = call.get(0, "marker")
    added = new_mark(vm, mark) if type(mark) is str else mark
    calls.call_method(vm, call.this.vars[_MARKS], "append", [added])
    return None


@_ITEM.method("iter_markers")
def _iter_markers(vm: Machine, call: Call) -> Value:
    name = call.get(0, "name")
    return tuple(_marks_named(vm, call.this, name)) if name is None or type(name) is str else UNKNOWN


@_ITEM.method("get_closest_marker")
def _closest_marker(vm: Machine, call: Call) -> Value:
    found = _iter_markers(vm, call)
    if found == ():
        return call.get(1, "default")
    return found[0] if type(found) is tuple and is_a(found[0], MARK) else UNKNOWN


@_ITEM.getter("keywords")
def _keywords(vm: Machine, node: Value) -> Value:
    marks = _marks_named(vm, node, None)
    if not all(is_a(each, MARK) for each in marks):
        return UNKNOWN
    names = [*node.vars["nodeid"].replace("::", "/").split("/"), *(each.vars["name"] for each in marks)]
    return vm.new_dict(dict.fromkeys(names, True))


def generated_parameters(vm: Machine, hooks: Sequence[Function], item: Item, names: list[str]) -> list[Call]:
    """The calls of `metafunc.parametrize` that `pytest_generate_tests` may make, given fixtures' names."""
    made: list[Call] = []
    for hook in hooks:
        before = vm.heap.now
        function = vm.new_instance(_FUNCTION, __name__=item.name.rpartition(".")[2])
        metafunc = vm.new_instance(_METAFUNC, fixturenames=tuple(names), function=function, made=made.append)
        if not vm.attempt(partial(_call, vm, hook, {"metafunc": metafunc})):
            vm.heap.restore(before)
    return made


@_METAFUNC.method("parametrize")
def _parametrize(vm: Machine, call: Call) -> Value:
    call.this.vars["made"](call)
    return None
