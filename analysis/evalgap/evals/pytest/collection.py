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

_FUNCTION: Final = re.compile(r"def (\w+)\(")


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
    return file.is_collected or (file.is_test and "TestCase" in file.text)


def count_tests(file: SourceFile) -> int:
    """Without parsing, so that a file which touches no agent code costs next to nothing."""
    return sum(map(file.naming.is_function, _FUNCTION.findall(file.text)))


def equips_tests(file: SourceFile) -> bool:
    """Whether a `conftest.py` sets things on the tests, which they can then use without asking for them."""
    return file.path.endswith("conftest.py") and (
        "request.cls" in file.text or "request.instance" in file.text
    )


def collect(holder: Module | Class, classes: tuple[Class, ...] = ()) -> Iterator[Item]:
    bases = (
        [each for each in reversed(holder.mro) if type(each) is Class] if type(holder) is Class else [holder]
    )
    members = {name: value for base in bases for name, value in base.vars.items()}
    if members.get("__test__") is False:
        return
    for name, value in members.items():
        if type(value) is Class and value not in classes and len(classes) < 4:
            if TEST_CASE in value.mro or (
                value.scope.module.file.naming.is_class(name) and "__init__" not in value.vars
            ):
                yield from collect(value, (*classes, value))
        elif (
            (function := unwrapped(value))
            and function.definition.is_case
            and function.definition.node.name == name
        ):
            yield Item(".".join([*(each.name for each in classes), name]), function, classes)


def shared_code(cls: Class) -> Iterator[ast.stmt]:
    """What all of a class's tests may use."""
    yield from (
        each
        for each in cls.node.body
        if not cls.scope.module.file.naming.is_function(getattr(each, "name", ""))
    )
