"""Reads the modules that a file gives another name by way of `sys.modules`, from its text alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from evalgap.index.source import SourceFile

_ENTRY: Final = re.compile(r"^( *)\w*sys\.modules(?:\[(.+?)\] *=|\.setdefault\((.+?),) *(.+)", re.MULTILINE)
_NAME: Final = re.compile(r"""(__name__|f["']\{__name__\})?(?: *\+ *)?["']?([\w.]*)["']?""")
_LOOK_UP: Final = r"""(?:[\w.]*import_module\(|\w*sys\.modules\[)(?:["'](\.*)([\w.]+)["']|__name__\])"""


class Alias(NamedTuple):
    name: str
    """With a dot in front if it is below the file's own module, and empty if it is that module."""
    module: str
    """What it stands for, as the file would import it. Empty for the file itself."""
    level: int


UNREAD: Final = Alias("*", "", 0)
"""The file puts something in its own place, or below it, that its text does not spell out."""


def aliases_in(file: SourceFile) -> list[Alias]:
    return list(_aliases(file)) if "sys.modules" in file.text else []


def _aliases(file: SourceFile) -> Iterator[Alias]:
    for indent, item, default, value in _ENTRY.findall(file.text):
        key = _NAME.fullmatch(item or default)
        # One that is made only at times, such as in a fixture, is a patch.
        is_lasting = key and (key[1] or (not indent and key[0][0] in "\"'"))
        if key and is_lasting and (meant := _module_in(file, value)):
            yield Alias(key[2], *meant)
        elif "__name__" in item + default and not file.is_test:
            yield UNREAD


def _module_in(file: SourceFile, value: str) -> tuple[str, int] | None:
    name = re.split(r"[^\w.]", value)[0]
    assigned = rf"^ *{re.escape(name)} = {_LOOK_UP}"
    if found := re.match(_LOOK_UP, value) or re.search(assigned, file.text, re.MULTILINE):
        return found[2] or "", len(found[1] or "")
    for each in () if value.startswith(f"{name}(") else file.imports:
        if each.module == name and not each.name:
            return name, 0
        if each.alias == name:
            return f"{each.module}.{each.name or ''}".strip("."), each.level
    return None
