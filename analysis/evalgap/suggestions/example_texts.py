"""Chooses the text for a parameter or a field: from its docs, from existing tests, or to fit its name."""

from __future__ import annotations

import ast
import posixpath
import re
from collections import Counter
from contextlib import suppress
from functools import cache, cached_property
from typing import Final

from evalgap.files import Unreadable
from evalgap.index.codebase import Codebase
from evalgap.index.source import last_name
from evalgap.suggestions.nodes import identifier
from evalgap.suggestions.safe_inputs import is_mild

MESSAGE: Final = "What are your opening hours?"
_BY_WORD: Final = {
    word: text
    for words, text in {
        "url uri link endpoint": "https://example.com",
        "email recipient to attendee": "ada@example.com",
        "date": "2025-01-01",
        "datetime timestamp time": "2025-01-01T09:00:00",
        "json": "{}",
        "query search topic": "opening hours",
        "question prompt message request input task": MESSAGE,
        "answer response reply output": "We open at nine.",
        "text content body description summary note comment": "Meeting notes",
        "title subject": "Weekly report",
        "path file filename filepath": "notes.txt",
        "dir directory folder": "reports",
        "command cmd": "pwd",
        "error": "Not allowed",
        "stdout": "done",
        "stderr": "went wrong",
        "glob": "*.txt",
        "pattern regex": "notes",
        "sql": "SELECT 1",
        "script": "print(1)",
        "expression": "1 + 1",
        "city location destination": "Paris",
        "currency": "USD",
        "timezone tz": "UTC",
        "phone": "+15555550100",
        "user username author owner customer assignee": "ada",
    }.items()
    for word in words.split()
}
_FORMATS: Final = ("url", "email", "date", "json")
"""These decide the text wherever they stand in a name."""
_NEVER_COPIED: Final = re.compile(r"command|cmd|script|code|sql|key|token|secret|password|credential")
_QUOTED: Final = r"""(["'`])([^"'`\\{\n]{1,60})\1"""
_INSTANCE: Final = re.compile(rf"(?i)(?:e\.g\.|examples?|such as|like)[,:= \[`]*?{_QUOTED}")


class ExampleTexts:
    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase
        self._tests_naming = cache(self._read_tests_naming)

    def tests_import(self, package: str) -> bool:
        return any(f"\n{word} {package}." in each for each in self._tests for word in ("from", "import"))

    def of(self, name: str, path: str, docs: str = "") -> str:
        """`docs` is what the file at `path` says about this name."""
        given = rf"""(?<![\w.]){re.escape(name)}(?:=|["']: ){_QUOTED}[,)}}]"""
        is_copied = name and not _NEVER_COPIED.search(name.lower())
        used = Counter(each for _, each in re.findall(given, self._tests_naming(path) if is_copied else ""))
        quoted = [each for _, each in _INSTANCE.findall(docs)] if is_copied else []
        found = [*quoted, *(each for each, _ in used.most_common())]
        return next((each for each in found if each.strip() and is_mild(each)), text_for(name))

    def _read_tests_naming(self, path: str) -> str:
        """The text of the tests that name this file's module or its package."""
        module = posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))
        return "\n".join(each for each in self._tests if module in each)

    @cached_property
    def _tests(self) -> list[str]:
        codebase, texts = self._codebase, []
        for each in codebase.paths:
            # An eval of a guardrail's wiring has the very arguments that are refused.
            if codebase.discovery.rules_for(each).is_test_code(each) and not each.endswith("_wiring.py"):
                with suppress(Unreadable):
                    texts.append(f"\n{codebase.contents.text(each)}")
        return texts


def text_for(name: str) -> str:
    """By its name alone."""
    *others, last = words = identifier(name).split("_")
    if last in ("id", "ids"):
        return f"{others[-1] if others else 'item'}-1"
    known = (each for each in (last, last.removesuffix("s"), *filter(_FORMATS.__contains__, words)))
    return next(filter(None, map(_BY_WORD.get, known)), "-".join(["test", *filter(None, words[-2:])]))


def made_up(text: str) -> ast.expr:
    """Text that no condition asked for."""
    node = ast.Constant(text)
    vars(node)["is_made_up"] = True
    return node


def made_up_in(*trees: ast.AST) -> set[object]:
    nodes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {node.value for node in nodes if "is_made_up" in vars(node)}


def text_in_place_of(node: ast.expr) -> ast.expr:
    return made_up(text_for(name_read_by(node)))


def name_read_by(node: ast.expr) -> str:
    """The key, the attribute or the variable."""
    match node:
        case ast.Subscript(_, ast.Constant(str(name))) | ast.Call(_, [ast.Constant(str(name)), *_]):
            return name
        case (
            ast.Subscript(inner)
            | ast.Await(inner)
            | ast.Call(ast.Attribute(inner, "lower" | "upper" | "strip"))
        ):
            return name_read_by(inner)
    return last_name(node)


def said_about(name: str, docstring: str) -> str:
    """A parameter's entry in a docstring, with the lines that go on from it."""
    entry = re.search(rf"(?m)^( *)(?::param |- )?{re.escape(name)}\b.*(\n\1 +.*)*", docstring)
    return entry[0] if entry else ""
