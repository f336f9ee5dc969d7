"""Extra models of libraries, for where drafting needs to know more than a scan does."""

from __future__ import annotations

import re
from functools import partial
from typing import Final

from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.mocks import MOCK, spellings
from evalgap.interpreter.values import UNKNOWN, Many, Text, Value
from evalgap.interpreter.values.entities import Call, External, Instance, LibraryClass, Manager, Native

MAX_REPEATS: Final = 5
MAX_SUBJECT: Final = 40

SEARCHES: Final = ("search", "match", "fullmatch")

LIBRARY: Final = Library(is_harmless=True)
PATTERN: Final = LibraryClass("Pattern", is_harmless=True)
MATCH: Final = External("re.Match")
ASYNC_MOCK: Final = LibraryClass("AsyncMock", MOCK, statics=MOCK.statics, is_closed=True, is_harmless=True)
LIBRARY.constant(ASYNC_MOCK, *spellings("AsyncMock"))

TEMPORARY: Final = "<temporary>"
"""Marks the text of a path that lies in a temporary folder."""
_FOLDER: Final = Text(hints=frozenset([TEMPORARY]))
LIBRARY.constant(_FOLDER, "tempfile:tempdir")
LIBRARY.constant(Native(lambda vm, call: _FOLDER, name="mkdtemp"), "tempfile:mkdtemp")
LIBRARY.constant(
    Native(lambda vm, call: Manager(lambda block: block(_FOLDER)), name="TemporaryDirectory"),
    "tempfile:TemporaryDirectory",
)


def _match(method: str, vm: Machine, call: Call) -> Value:
    """Tries a pattern only where backtracking cannot take long."""
    pattern, subject = vm.plain(call.get(0)), vm.plain(call.get(1))
    if type(pattern) is not str or type(subject) is not str or len(call.args) + len(call.kwargs) > 2:
        return UNKNOWN
    bare = re.sub(r"\\.|\[[^]]+\]", "a", pattern)
    repeats_a_group = re.search(r"\)[*+{]", bare)
    if len(subject) > MAX_SUBJECT or len(re.findall(r"[*+?{|]", bare)) > MAX_REPEATS or repeats_a_group:
        return UNKNOWN
    try:
        found = getattr(re, method)(pattern, subject)
    except (re.error, OverflowError, RecursionError):
        return UNKNOWN
    return found and vm.heap.new(Instance(MATCH, is_open=True))


@LIBRARY.function("re:compile")
def _compile(vm: Machine, call: Call) -> Value:
    has_flags = len(call.args) + len(call.kwargs) > 1
    return vm.new_instance(PATTERN, pattern=call.get(0, "pattern"), flags=UNKNOWN if has_flags else None)


def _match_compiled(method: str, vm: Machine, call: Call) -> Value:
    state = call.this.vars
    return (
        UNKNOWN if state["flags"] else _match(method, vm, Call([state["pattern"], *call.args], call.kwargs))
    )


for _method in SEARCHES:
    LIBRARY.function(f"re:{_method}")(partial(_match, _method))
    PATTERN.method(_method)(partial(_match_compiled, _method))
PATTERN.method("findall", "split", "sub", "subn")(lambda vm, call: UNKNOWN)


@PATTERN.method("finditer")
def _matches(vm: Machine, call: Call) -> Value:
    return vm.new_list([Many(vm.heap.new(Instance(MATCH, is_open=True)))])
