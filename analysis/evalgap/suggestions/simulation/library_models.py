"""Extra models of libraries, for where drafting needs to know more than a scan does."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Final

from evalgap.frameworks import TEST_STYLES
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import temporary
from evalgap.interpreter.stdlib.files import PATH, new_path
from evalgap.interpreter.stdlib.mocks import MOCK, spellings
from evalgap.interpreter.values import MISSING, UNKNOWN, Text, Unknown, Value, contents_of, text
from evalgap.interpreter.values.entities import (
    Call,
    External,
    Function,
    Instance,
    LibraryClass,
    Manager,
    Native,
    Partial,
    is_a,
    own_lineage,
    unwrapped,
)

LIBRARY: Final = Library(is_harmless=True)
ASYNC_MOCK: Final = LibraryClass("AsyncMock", MOCK, statics=MOCK.statics, is_closed=True, is_harmless=True)
LIBRARY.constant(ASYNC_MOCK, *spellings("AsyncMock"))

HELD: Final = ("_drafting", "held")
"""Names a function that only a trial may call. It finds a unit in the agent that holds it."""


@LIBRARY.function(":".join(HELD))
def _held(vm: Machine, call: Call) -> Value:
    key, seen, queue = call.args[1], set[int](), [call.args[0]]
    for value in (each for each in queue if id(each) not in seen):
        seen.add(id(value))
        own = unwrapped(value) if type(value) in (Function, Partial) else None
        if own and own.definition.key == key:
            return value
        for cls in own_lineage(value.cls) if type(value) is Instance else ():
            queue += (Partial(each, (value,)) for each in cls.vars.values() if type(each) is Function)
        queue += value.vars.values() if isinstance(value, Instance) else contents_of(value)
    return UNKNOWN


def is_copier(callee: Value) -> bool:
    cls = getattr(callee.of, "cls", None) if type(callee) is Unknown else None
    return type(cls) is External and any(f"{cls.last}.{callee.name}" in each.copiers for each in TEST_STYLES)


@LIBRARY.on_unmodelled.append
def _copied(vm: Machine, callee: Value, call: Call) -> Value:
    if not is_copier(callee) or call.is_open:
        return MISSING
    return vm.heap.new(Instance(callee.of.cls, callee.of.vars | call.kwargs, is_open=callee.of.is_open))


TEMPORARY: Final = "<temporary>"
"""Marks the text of a path that lies in a temporary folder."""
_FOLDER: Final = Text(hints=frozenset([TEMPORARY]))
LIBRARY.constant(Native(lambda vm, call: _FOLDER, name="mkdtemp"), "tempfile:mkdtemp")
LIBRARY.constant(
    Native(lambda vm, call: Manager(lambda block: block(_FOLDER)), name="TemporaryDirectory"),
    "tempfile:TemporaryDirectory",
)
_STATUS: Final = LibraryClass("stat_result", is_harmless=True)


def path_text(vm: Machine, path: Value) -> Value:
    path = vm.plain(path)
    return vm.plain(path.vars.get("path", UNKNOWN)) if is_a(path, PATH) else path


@LIBRARY.on_unmodelled.append
def _in_temporary_folder(vm: Machine, callee: Value, call: Call) -> Value:
    """More of what a `Path` tells, where the test made the folder and so knows all that is in it."""
    if type(callee) not in (Unknown, External):
        return MISSING
    if callee.name == "mktemp":
        return new_path(vm, _FOLDER)
    other = path_text(vm, call.get(0))
    path = other if type(callee) is External else is_a(callee.of, PATH) and path_text(vm, callee.of)
    if type(path) is not str:
        return MISSING
    entry, here = temporary.entry_at(vm, path), PurePosixPath(path)
    match callee.name:
        case "relative_to" if type(other) is str and other.startswith(temporary.PREFIX):
            if not here.is_relative_to(other):
                vm.throw(vm.error("ValueError", text.ANY_TEXT))
            return new_path(vm, str(here.relative_to(other)))
        case "stat" | "iterdir" | "read_bytes" | "os.listdir" | "os.path.getsize" if entry is None:
            vm.throw(vm.error("FileNotFoundError", text.ANY_TEXT))
        case "stat" if type(entry) is str:
            return vm.new_instance(_STATUS, st_size=len(entry.encode()))
        case "os.path.getsize" if type(entry) is str:
            return len(entry.encode())
        case "iterdir" | "os.listdir" if (held := temporary.paths_in(vm, path)) is not None:
            near = (each for each in map(PurePosixPath, held) if each.parent == here)
            is_named = type(callee) is External
            return vm.new_list(each.name if is_named else new_path(vm, str(each)) for each in near)
    return MISSING
