"""A model of Python Fire, which makes commands of members. The one that is named is left in doubt."""

from __future__ import annotations

from typing import Final

from evalgap.entry_points.arguments import words_of
from evalgap.interpreter.execution import modules
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Map, Value, functions_in
from evalgap.interpreter.values.entities import Call, Class, Instance, LocalModule, lineage_of

LIBRARY: Final = Library()


@LIBRARY.function("fire:Fire")
def _fire(vm: Machine, call: Call) -> Value:
    if not (vm.is_eval and vm.scope):
        return UNKNOWN
    component = vm.plain(call.get(0, "component", default=LocalModule(vm.scope.module.file.path)))
    members = _members(vm, component)
    first = next(iter(words_of(vm, call.get(1, "command"))), None)
    name = first.replace("-", "_") if type(first) is str else None
    chosen = [members[name], members.get("__init__")] if name in members else [component, *members.values()]
    inner = [member for each in chosen for member in _members(vm, each).values()]
    vm.risks += 1
    vm.doubt("`Fire` runs a command here, which is not followed", functions=functions_in([*chosen, *inner]))
    return UNKNOWN


def _members(vm: Machine, thing: Value) -> dict[Value, Value]:
    if type(thing) is LocalModule and thing.path in vm.codebase:
        return dict(modules.all_names(vm, thing.path))
    classes = lineage_of(thing.cls if isinstance(thing, Instance) else thing)
    found = {
        name: member for cls in reversed(classes) if type(cls) is Class for name, member in cls.vars.items()
    }
    return found | (thing.vars if isinstance(thing, Instance | Map) else {})
