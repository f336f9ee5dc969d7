"""Extra models of libraries, for where drafting needs to know more than a scan does."""

from __future__ import annotations

from typing import Final

from evalgap.interpreter.library import Library
from evalgap.interpreter.stdlib.mocks import MOCK, spellings
from evalgap.interpreter.values import Text
from evalgap.interpreter.values.entities import LibraryClass, Manager, Native

LIBRARY: Final = Library(is_harmless=True)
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
