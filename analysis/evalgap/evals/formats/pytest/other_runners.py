"""Finds the test code that only a runner or a plug-in with no model would run, so that it leaves doubt."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from evalgap.evals.formats.pytest.collection import has_unknown_base, is_test_class, times_named
from evalgap.index.source import Definition, SourceFile, first_name
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values.entities import Class, Module
from evalgap.interpreter.visits import UnfollowedCall

_STEP_RUNNERS: Final = ("pytest_bdd", "behave", "radish")
_OTHER_RUNNERS: Final = (*_STEP_RUNNERS, "mamba", "robot")
_RUN_BY_NAME: Final = re.compile(
    r"(describe|case)_\w+|load_tests|runtest|(before|after)_(all|feature|scenario)"
)


def serves_another_runner(file: SourceFile) -> bool:
    """Whether a file that pytest does not collect may hold tests all the same."""
    has_parts = "def runtest" in file.text or "def case_" in file.text
    return file.is_test and (has_parts or not file.packages.isdisjoint(_OTHER_RUNNERS))


def unfollowed_tests(vm: Machine, module: Module) -> set[UnfollowedCall]:
    """Nothing in their file calls these functions, but a library that has no model may."""
    file = module.file
    libraries = {
        each.alias
        for each in file.imports
        if not each.level and vm.library.is_unknown(each.package)
        if vm.codebase.resolve(each.module, file.path) is None
    }
    return {
        UnfollowedCall(each.key, 1, reason, functions=frozenset([each.key]))
        for each in file.outermost
        for reason in _ways_to_run(each, module, libraries)
    }


def _ways_to_run(function: Definition, module: Module, libraries: set[str]) -> Iterator[str]:
    file, name = module.file, function.node.name
    cls = module.vars.get(function.top_name) if "." in function.key.symbol else None
    if type(cls) is Class and name == "__new__" and f"metaclass={cls.name}" in file.text:
        yield "this metaclass may make tests, and is not followed"
    if type(cls) is Class and has_unknown_base(cls):
        is_collected = is_test_class(cls.name, cls)
        is_for_a_runner = (
            is_collected or f"{cls.name}.TestCase" in file.text or not times_named(file, cls.name)
        )
        is_left = not is_collected if function.is_case else is_for_a_runner and not times_named(file, name)
        if is_left and not re.match(r"(?i)_|(async)?(set_?up|tear_?down)", name):
            yield f"the base class of `{cls.name}` is not known, and may run this"
            return
    is_handed_over = not function.is_case and not libraries.isdisjoint(
        map(first_name, function.node.decorator_list)
    )
    if (is_handed_over or _RUN_BY_NAME.fullmatch(name)) and (name == "_" or not times_named(file, name)):
        is_step = not file.packages.isdisjoint(_STEP_RUNNERS)
        yield (
            "this step is run from a feature file, which is not read"
            if is_step
            else "a plug-in or another runner may run this, and is not followed"
        )
