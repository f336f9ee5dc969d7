"""Extra models of libraries, for where drafting needs to know more than a scan does."""

from __future__ import annotations

from typing import Final

from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.mocks import MOCK, spellings
from evalgap.interpreter.values import UNKNOWN, Text, Value, contents_of
from evalgap.interpreter.values.entities import (
    Call,
    Function,
    Instance,
    LibraryClass,
    Manager,
    Native,
    Partial,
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


TEMPORARY: Final = "<temporary>"
"""Marks the text of a path that lies in a temporary folder."""
_FOLDER: Final = Text(hints=frozenset([TEMPORARY]))
LIBRARY.constant(_FOLDER, "tempfile:tempdir")
LIBRARY.constant(Native(lambda vm, call: _FOLDER, name="mkdtemp"), "tempfile:mkdtemp")
LIBRARY.constant(
    Native(lambda vm, call: Manager(lambda block: block(_FOLDER)), name="TemporaryDirectory"),
    "tempfile:TemporaryDirectory",
)
