"""Lists a file's tests by its text alone, so that one with no agent code costs next to nothing."""

from __future__ import annotations

import re
from typing import Final

from evalgap.index.source import SourceFile

_HEADER: Final = re.compile(
    r"""^([ \t]*)(?:(@[\w.]+.?)|(class|def|async def) +(\w+)(.*)|((?:pytestmark|__test__) *=.*))"""
    r"""|\"\"\"(?s:.*?)\"\"\"|'''(?s:.*?)'''""",
    re.MULTILINE,
)
"""A line that opens a definition or switches one off, or else a long string, in which none counts."""
_IS_OFF: Final = re.compile(
    r"\.(skip|xfail)(?!\w)(?!\([^r\"')])|@skip\b|expectedFailure|\bfixture\b|__test__ *= *False"
)


def listed_tests(file: SourceFile) -> frozenset[str]:
    """Those that it defines and does not plainly switch off, as `test_a` or `TestB.test_c`."""
    rules, found = file.discovery_rules, set[str]()
    around: list[tuple[int, str | None]] = [(-1, "")]
    """The open definitions, by indent: the prefix of the names of their tests, or None if they have none."""
    is_marked_off = False
    for indent, decorator, kind, name, rest, setting in _HEADER.findall(file.text):
        if decorator:
            is_marked_off = is_marked_off or bool(_IS_OFF.search(decorator))
        if not (kind or setting):
            continue
        while around[-1][0] >= len(indent):
            around.pop()
        depth, prefix = around[-1]
        if setting:
            is_under_condition = depth < 0 and indent
            if prefix is not None and not is_under_condition and _IS_OFF.search(setting):
                found -= {each for each in found if each.startswith(prefix)}
                around[-1] = (depth, None)
            continue
        prefix = None if is_marked_off else prefix
        holds_tests = (
            kind == "class"
            and prefix is not None
            and (rules.is_class(name) or "Test" in rest or "Case" in rest)
        )
        if kind != "class" and prefix is not None and rules.is_function(name):
            found.add(prefix + name)
        around.append((len(indent), f"{prefix}{name}." if holds_tests else None))
        is_marked_off = False
    return frozenset(found)
