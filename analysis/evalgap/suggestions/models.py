"""Where drafting needs to know more of a library than a scan does."""

from __future__ import annotations

import re
from functools import partial
from typing import Final

from evalgap.semantics.entities import Call, External, Instance, LibraryClass
from evalgap.semantics.library import Library
from evalgap.semantics.machine import Machine
from evalgap.semantics.stdlib.mocks import MOCK, spellings
from evalgap.semantics.values import UNKNOWN, Value

MAX_REPEATS: Final = 5
MAX_SUBJECT: Final = 40

LIBRARY: Final = Library()
ASYNC_MOCK: Final = LibraryClass("AsyncMock", MOCK, statics=MOCK.statics, is_closed=True)
LIBRARY.constant(ASYNC_MOCK, *spellings("AsyncMock"))


def _match(method: str, vm: Machine, call: Call) -> Value:
    """Tries a pattern only where backtracking cannot take long."""
    pattern, subject = vm.plain(call.get(0)), vm.plain(call.get(1))
    if type(pattern) is not str or type(subject) is not str or len(call.args) + len(call.kwargs) > 2:
        return UNKNOWN
    bare = re.sub(r"\\.|\[[^]]+\]", "a", pattern)
    if (
        len(subject) > MAX_SUBJECT
        or len(re.findall(r"[*+?{|]", bare)) > MAX_REPEATS
        or re.search(r"\)[*+{]", bare)
    ):
        return UNKNOWN
    try:
        found = getattr(re, method)(pattern, subject)
    except (re.error, OverflowError, RecursionError):
        return UNKNOWN
    return found and vm.heap.new(Instance(External("re.Match"), is_open=True))


for _method in ("search", "match", "fullmatch"):
    LIBRARY.function(f"re:{_method}")(partial(_match, _method))
