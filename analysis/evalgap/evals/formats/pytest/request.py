"""Models pytest's `request` fixture, through which a fixture or a test asks about the run."""

from __future__ import annotations

from typing import Final, Protocol

from evalgap.evals.formats.pytest.api import add_cleanup, is_skipped, marks_in, own_value, skip
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import UNKNOWN, Text, Unknown, Value, join, present
from evalgap.interpreter.values.entities import Call, Class, LibraryClass, Module, unwrapped


class _Session(Protocol):
    holders: list[Class | Module]

    def value(self, name: str) -> Value: ...

    def instance(self) -> Value: ...


SESSION: Final = Note(list[_Session])
"""The last is the one under way."""
REQUEST: Final = LibraryClass("FixtureRequest")
_NODE: Final = LibraryClass("Node")
_CONFIG: Final = LibraryClass("Config")
_PARSER: Final = LibraryClass("Parser")


def _session(vm: Machine) -> _Session:
    return vm.note(SESSION)[-1]


@REQUEST.method("getfixturevalue")
def _fixture_value(vm: Machine, call: Call) -> Value:
    session = _session(vm)
    return vm.each(call.get(0), lambda name: session.value(name) if type(name) is str else Unknown(lost=True))


@REQUEST.method("applymarker")
@_NODE.method("add_marker")
def _apply_marker(vm: Machine, call: Call) -> Value:
    """Once a running test is expected to fail, it can no longer fail the run."""
    marks = [each for each in marks_in(vm, call.get(0, "marker")) if each.vars["name"] == "xfail"]
    return skip(vm, call) if is_skipped(vm, marks) else None


REQUEST.method("addfinalizer")(add_cleanup)
REQUEST.getter("node")(lambda vm, this: vm.new_instance(_NODE))
REQUEST.getter("config")(lambda vm, this: vm.new_instance(_CONFIG))
REQUEST.getter("instance")(lambda vm, this: _session(vm).instance())
REQUEST.getter("cls")(lambda vm, this: getattr(_session(vm).instance(), "cls", None))


@_CONFIG.method("getoption")
def _option(vm: Machine, call: Call) -> Value:
    """An option may have any value. Its default and its `choices`, where they are text, are among them."""
    parser = vm.new_instance(_PARSER)
    for module in _session(vm).holders:
        if unwrapped(hook := own_value(vm, module, "pytest_addoption")):
            calls.call(vm, hook, [parser])
    return parser.vars.get(_destination(call.get(0)), UNKNOWN)


def _destination(option: Value) -> str:
    return str(option).lstrip("-").replace("-", "_")


@_PARSER.method("addoption")
def _add_option(vm: Machine, call: Call) -> Value:
    choices = containers.items_of(vm, call.get(None, "choices", default=(Text(),)))
    default, name = call.get(None, "default"), call.get(None, "dest", default=call.get(0))
    if type(default) is str:
        vm.heap.write(call.this, _destination(name), join([default, *map(present, choices)]))
