"""Finds the tests of a file that pytest is certain never to run, though nobody switched them off."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from evalgap.evals.formats.pytest.collection import (
    Item,
    attributes_of,
    has_constructor,
    has_unknown_base,
    is_abstract,
    is_test_class,
    times_named,
)
from evalgap.evals.formats.pytest.unittest import TEST_CASE
from evalgap.index.source import FUNCTION_NODES, Definition
from evalgap.interpreter.idle import Idle
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values.entities import Class, Function, Module

_SHADOWED: Final = Idle("never runs, as a later test has the same name", "Rename one of the two.")
_NESTED: Final = Idle("never runs, as it is inside another test", "Move it out of that test.")
_YIELDS: Final = Idle("never runs, as it is a generator", "Take the `yield` out, or move it to a fixture.")
_NOT_AWAITED: Final = Idle(
    "never runs, as a plain `TestCase` does not await it", "Derive its class from `IsolatedAsyncioTestCase`."
)
_RUNS_TESTS: Final = re.compile(r"run|_callTestMethod|__(call|getattribute|init|init_subclass)__")
_LEAVES_AS_IT_IS: Final = re.compile(r"(pytest\.)?mark\.|(\w+\.)*(patch|skip)")


def marked_if_idle(item: Item) -> Item:
    """For a test that is collected."""
    if item.function.definition.is_generator and _is_bare(item.function.definition.node):
        return replace(item, idle=_YIELDS)
    if not (item.function.definition.is_coroutine and item.classes and TEST_CASE in item.classes[-1].mro):
        return item
    cls = item.classes[-1]
    is_plain = all(
        each is TEST_CASE or (type(each) is Class and not each.node.keywords and _is_bare(each.node))
        for each in cls.mro
    )
    may_await = any(map(_RUNS_TESTS.fullmatch, attributes_of(cls))) or not item.function.definition.is_case
    return (
        replace(item, idle=_NOT_AWAITED)
        if is_plain and not may_await and _is_bare(item.function.definition.node)
        else item
    )


def never_collected(vm: Machine, module: Module) -> Iterator[Item]:
    file = module.file
    if module.vars.get("__test__") is False:
        return
    for definition in file.outermost:
        if not (definition.is_case and _is_bare(definition.node)):
            continue
        *outer, _ = definition.key.symbol.split(".")
        cls = module.vars.get(outer[0].partition("#")[0]) if len(outer) == 1 else None
        if outer and (type(cls) is not Class or attributes_of(cls).get("__test__") is False):
            continue
        inner = (
            [each for each in file.inside(definition) if _is_misplaced(each)]
            if definition.text.count("def test") > 1
            else []
        )
        for each, idle in [(definition, _why_not_run(definition, cls)), *((each, _NESTED) for each in inner)]:
            if idle:
                function = vm.heap.new(Function(each, module))
                function.defining_class = cls
                name = ".".join([*([cls.name] if cls else []), each.node.name])
                yield Item(name, function, (cls,) if cls else (), idle)


def _is_bare(node: ast.stmt) -> bool:
    """Whether no decorator could register it with a runner, or run it."""
    return all(_LEAVES_AS_IT_IS.match(ast.unparse(each)) for each in getattr(node, "decorator_list", ()))


def _is_misplaced(inner: Definition) -> bool:
    outer, name = inner.outer, inner.node.name
    is_test = name.startswith("test_") and not inner.node.decorator_list and "assert" in inner.text
    return bool(outer and is_test and inner.node in outer.node.body and not times_named(inner.file, name))


def _why_not_run(test: Definition, cls: Class | None) -> Idle | None:
    file = test.file
    if cls and test.node not in cls.node.body:
        # It is in an earlier class of that name.
        earlier = (each for each in file.parsed.tree.body if test.node in getattr(each, "body", ()))
        is_replaced = cls.node in file.parsed.tree.body and any(_is_bare(each) for each in earlier)
        is_replaced = is_replaced and is_test_class(cls.name, cls) and not times_named(file, cls.name)
        reason = "never runs, as a later class has the name of its own"
        return Idle(reason, _SHADOWED.remedy) if is_replaced and test.node.lineno < cls.node.lineno else None
    block = cls.node.body if cls else file.parsed.tree.body
    has_namesake = file.find(f"{test.key.symbol.partition('#')[0]}#2")
    later = block[block.index(test.node) + 1 :] if has_namesake and test.node in block else []
    if any(isinstance(each, FUNCTION_NODES) and each.name == test.node.name for each in later):
        return None if times_named(file, test.node.name) else _SHADOWED
    if cls is None or is_test_class(cls.name, cls) or has_unknown_base(cls) or times_named(file, cls.name):
        return None
    if has_constructor(cls):
        fault, remedy = "has a constructor", "Set the class up in `setup_method` or a fixture."
    elif is_abstract(cls):
        fault, remedy = "is abstract", "Add a subclass that implements it."
    elif _is_bare(cls.node):
        fault, remedy = "has such a name", "Give the class a name that pytest collects, such as `Test...`."
    else:
        return None
    return Idle(f"never runs, as pytest collects no class that {fault}", remedy, cls.name)
