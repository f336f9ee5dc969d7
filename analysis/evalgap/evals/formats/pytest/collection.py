"""Collects a file's tests, by pytest's rules."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Final

from evalgap.evals.formats.pytest.api import FIXTURE
from evalgap.evals.formats.pytest.unittest import TEST_CASE, is_test_case_of_library
from evalgap.index.source import SourceFile, kept_with_file, last_name
from evalgap.interpreter.execution import modules
from evalgap.interpreter.idle import Idle
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Unknown, Value
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    LazyImport,
    Module,
    own_lineage,
    unwrapped,
)
from evalgap.reachability.symbols import bound_by
from evalgap.syntax.comments import without_comments

_PLAIN_BASES: Final = tuple(f"{name}." for name in sys.stdlib_module_names)


@dataclass(frozen=True, slots=True)
class Item:
    name: str
    function: Function
    classes: tuple[Class, ...]
    """The classes around it, outermost first."""
    idle: Idle | None = None
    """Set if it is never run."""

    @property
    def format(self) -> str:
        return "unittest" if self.classes and TEST_CASE in self.classes[-1].mro else "pytest"

    def node_id(self, path: str, rootdir: str) -> str:
        """pytest's name for it, when it is collected from this file."""
        return "::".join([posixpath.relpath(f"/{path}", f"/{rootdir}"), *self.name.split(".")])

    def is_borrowed(self, file: SourceFile) -> bool:
        """Whether a file holds it by an import or an assignment, so that its words there tell nothing."""
        return not self.function.definition.is_case or self.node_in(file) not in (
            self.function.definition.node,
            *(each.node for each in self.classes),
        )

    def node_in(self, file: SourceFile) -> ast.stmt:
        """What brings it into the file that pytest collects it from."""
        definition = self.function.definition
        if definition.file is file and (definition.is_case or self.idle):
            return definition.node
        own = [each.node for each in self.classes if each.scope.module.file is file]
        name, body = self.name.partition(".")[0], file.parsed.tree.body
        return own[-1] if own else next((each for each in body if name in bound_by(each)), body[0])


def holds_tests(file: SourceFile) -> bool:
    return file.is_collected or (file.is_test and "TestCase" in file.text)


def equips_tests(file: SourceFile) -> bool:
    """Whether a `conftest.py` sets things on the tests, which they can then use without asking for them."""
    return file.path.endswith("conftest.py") and (
        "request.cls" in file.text or "request.instance" in file.text
    )


@kept_with_file
def autouse_fixtures(file: SourceFile) -> frozenset[str]:
    functions = file.outermost if "autouse" in file.text else ()
    return frozenset(each.name for each in functions if "autouse" in each.words)


def collect(vm: Machine, holder: Module | Class, classes: tuple[Class, ...] = ()) -> Iterator[Item]:
    members = _globals(vm, holder) if isinstance(holder, Module) else attributes_of(holder)
    if members.get("__test__") is False:
        return
    discovery_rules = (holder if isinstance(holder, Module) else holder.scope.module).file.discovery_rules
    is_named: Callable[[str], bool] = discovery_rules.is_function
    if isinstance(holder, Class) and TEST_CASE in holder.mro:
        # unittest has rules of its own.
        is_named = _is_test_method if any(map(_is_test_method, members)) else lambda name: name == "runTest"
    for name, value in ((name, each) for name, bound in members.items() for each in vm.choices(bound)):
        if type(value) is Class and value not in classes and len(classes) < 4:
            if is_test_class(name, value):
                yield from collect(vm, value, (*classes, value))
        elif (
            (function := unwrapped(value))
            and (is_named(name) or function.vars.get("__test__") is True)
            and _is_test_function(function)
        ):
            yield Item(".".join([*(each.name for each in classes), name]), function, classes)


def _is_test_method(name: str) -> bool:
    return name.startswith("test")


def _globals(vm: Machine, module: Module) -> dict[str, Value]:
    """With the imports followed that may bring tests."""
    discovery_rules, names = module.file.discovery_rules, list(module.vars)
    for star in module.stars:
        path = vm.codebase.resolve(star.module, star.importer, star.level)
        if path and path in vm.codebase and vm.codebase.file(path).is_test:
            names += vm.modules.load(vm, path).vars
    imported = {
        name: value
        for name in names
        if type(module.vars.get(name)) is LazyImport or name not in module.vars
        if discovery_rules.is_function(name) or discovery_rules.is_class(name)
        for _, value in vm.attempt(partial(modules.module_name, vm, module, name))
    }
    return module.vars | imported


def attributes_of(cls: Class) -> dict[str, Value]:
    bases = own_lineage(cls)[::-1]
    return {name: value for base in bases for name, value in base.vars.items()}


def is_test_class(name: str, cls: Class) -> bool:
    members = attributes_of(cls)
    if TEST_CASE not in cls.mro:
        is_named = cls.scope.module.file.discovery_rules.is_class(name) or members.get("__test__") is True
        if not is_named or has_constructor(cls):
            return False
    return not is_abstract(cls)


def has_constructor(cls: Class) -> bool:
    is_record = any(type(each) is Class and each.is_record for each in cls.mro)
    return is_record or not attributes_of(cls).keys().isdisjoint(("__init__", "__new__"))


def has_unknown_base(cls: Class) -> bool:
    """Whether it may inherit tests, or be run by rules of a library's own."""
    return any(
        type(each) is Unknown or (type(each) is External and not each.name.startswith(_PLAIN_BASES))
        for each in cls.mro
        if not is_test_case_of_library(each)
    )


def times_named(file: SourceFile, name: str) -> int:
    """How often a file uses a name, other than to define it."""
    return len(re.findall(rf"(?<!def )(?<!class )\b{name}\b", without_comments(file.text)))


def is_abstract(cls: Class) -> bool:
    headers = [
        node
        for base in cls.mro
        if type(base) is Class
        for node in (*base.node.bases, *(each.value for each in base.node.keywords))
    ]
    return any(last_name(each) in ("ABC", "ABCMeta") for each in headers) and any(
        last_name(decorator) == "abstractmethod"
        for method in filter(None, map(unwrapped, attributes_of(cls).values()))
        for decorator in method.definition.node.decorator_list
    )


def _is_test_function(function: Function) -> bool:
    """A test as written, or a function of the tests that was given a test's name."""
    definition = function.definition
    is_made = definition.file.is_test and function.binding != "property" and FIXTURE not in function.vars
    return (definition.is_case or is_made) and function.vars.get("__test__") is not False


def shared_code(cls: Class) -> Iterator[ast.stmt]:
    """What all of a class's tests may use."""
    yield from (
        each
        for each in cls.node.body
        if not cls.scope.module.file.discovery_rules.is_function(getattr(each, "name", ""))
    )
