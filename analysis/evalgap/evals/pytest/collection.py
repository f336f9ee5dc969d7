"""Which functions pytest would collect."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from evalgap.evals.pytest.unittest import TEST_CASE
from evalgap.semantics.entities import Class, Function, Module, unwrapped
from evalgap.semantics.source import SourceFile

_TEST_FILE: Final = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests)\.py$")
_TEST_FUNCTION: Final = re.compile(r"def test\w*\(")


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    function: Function
    classes: tuple[Class, ...]
    """The classes around it, outermost first."""

    @property
    def format(self) -> str:
        return "unittest" if self.classes and TEST_CASE in self.classes[-1].mro else "pytest"


def holds_tests(file: SourceFile) -> bool:
    return file.is_test and bool(_TEST_FILE.search(file.path) or "TestCase" in file.text)


def count_tests(file: SourceFile) -> int:
    """Without parsing, so that a file which touches no agent code costs next to nothing."""
    return len(_TEST_FUNCTION.findall(file.text))


def collect(holder: Module | Class, classes: tuple[Class, ...] = ()) -> Iterator[Item]:
    bases = (
        [each for each in reversed(holder.mro) if type(each) is Class] if type(holder) is Class else [holder]
    )
    members = {name: value for base in bases for name, value in base.vars.items()}
    if members.get("__test__") is False:
        return
    for name, value in members.items():
        if type(value) is Class and value not in classes and len(classes) < 4:
            if TEST_CASE in value.mro or (name.startswith("Test") and "__init__" not in value.vars):
                yield from collect(value, (*classes, value))
        elif (function := unwrapped(value)) and function.definition.is_case and name.startswith("test"):
            yield Item(".".join([*(each.name for each in classes), name]), function, classes)


def shared_code(cls: Class) -> Iterator[ast.stmt]:
    """What all of a class's tests may use."""
    yield from (each for each in cls.node.body if not getattr(each, "name", "").startswith("test"))
