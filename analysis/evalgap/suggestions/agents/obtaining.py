"""How a test gets hold of an agent: by importing it, or by calling the function or class that builds it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Final, NamedTuple

from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.kit.tools import holder_of
from evalgap.index.source import Definition, last_name
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import Class, Instance, Module
from evalgap.model import Agent
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.agents.rehearsal import rehearsed
from evalgap.suggestions.draft import CallForm, Destination, Draft
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.nodes import assignment, call, dotted, literal, mock, ref
from evalgap.suggestions.simulation.simulator import Simulator

MAX_PATCHES: Final = 12
_VARIABLE: Final = ast.Name("agent")
_MODEL: Final = re.compile(r"(^|_)(model|llm)$")


class Obtained(NamedTuple):
    agent: Agent | None
    """None if the test calls a tool by itself."""
    name: ast.expr
    """What the test calls it."""
    setup: tuple[ast.stmt, ...] = ()
    needs_model: bool = False
    """Whether the set-up makes up a model for it."""


def is_built_as(value: Value, agent: Agent) -> bool:
    holder = holder_of(value)
    return holder is not None and (holder.span.path, holder.span.line) == (agent.span.path, agent.span.line)


def global_name(examples: Examples, vm: Machine, path: str, value: Value) -> ast.expr | None:
    """The name under which a file has a value, if it has it."""
    module, names = examples.module_name(path), vm.modules.load(vm, path).vars if path in vm.codebase else {}
    found = (name for name, each in names.items() if each is value and _is_importable(f"{module}.{name}"))
    return next((ref(module, name) for name in found), None)


def _is_importable(dotted: str) -> bool:
    return all(each.isidentifier() for each in dotted.split("."))


class Obtaining:
    def __init__(self, simulator: Simulator, file: EvalFile, harness: Harness, agent: Agent) -> None:
        self._simulator = simulator
        self._file = file
        self._harness = harness
        self._agent = agent

    def best(self) -> Obtained:
        """Where no way is seen, the test is left to build it."""
        path, ways = self._agent.span.path, list[ast.expr]()
        with self._simulator.machine() as vm:
            examples = Examples(self._simulator, vm, self._file.path)
            if path in vm.codebase and _is_importable(name := examples.module_name(path)):
                module = vm.modules.load(vm, path)
                # A compiled graph has more settings than its builder.
                if held := sorted(self._names_in(vm, module), key=lambda each: -len(each[1].vars)):
                    first, *rest = held[0][0].split(".")
                    return Obtained(self._agent, dotted(ref(name, first), *rest))
                ways = list(self._calls(examples, module))
        ways = ways or [literal(...)]
        return next(filter(None, map(self._working, ways)), self._by(ways[0], []))

    def _names_in(self, vm: Machine, module: Module) -> Iterator[tuple[str, Instance]]:
        """Its variables, and the attributes of those that are of the repository's classes."""
        named = {str(name): vm.plain(each) for name, each in module.vars.items()}
        for name, value in list(named.items()):
            if type(value) is Instance and type(value.cls) is Class:
                named |= {f"{name}.{key}": vm.plain(each) for key, each in value.vars.items()}
        return (
            each for each in named.items() if _is_importable(each[0]) and is_built_as(each[1], self._agent)
        )

    def _calls(self, examples: Examples, module: Module) -> Iterator[ast.expr]:
        """Those that may give the agent. What a constructor keeps comes before a second build."""
        line, imported = self._agent.span.line, examples.module_name(module.file.path)
        for factory in module.file.outermost:
            owner, _, name = factory.key.symbol.rpartition(".")
            is_around = factory.node.lineno <= line <= (factory.node.end_lineno or 0)
            if not (is_around and _is_importable(factory.key.symbol)):
                continue
            callee: ast.expr = ref(imported, name)
            if owner:
                callee, init = ref(imported, owner), module.file.find(f"{owner}.__init__")
                cls, marks = module.vars.get(owner), {*map(last_name, factory.node.decorator_list)}
                if type(cls) is not Class:
                    continue
                if marks.isdisjoint({"staticmethod", "classmethod"}):
                    made = init and call(callee, **self._arguments(examples, init))
                    callee = made or examples.instance(cls) or call(callee)
                    yield from (dotted(callee, each) for each in _kept_by(init, name))
                callee = dotted(callee, name)
                if name == "__init__" or any(each.endswith("property") for each in marks):
                    yield callee
                    continue
            made = call(callee, **self._arguments(examples, factory))
            yield call(dotted(ref("asyncio"), "run"), made) if factory.is_coroutine else made

    def _arguments(self, examples: Examples, factory: Definition) -> dict[str, ast.expr]:
        arguments = examples.arguments(factory)
        # What a graph's factory would build for its steps is not needed, since they do not run.
        choices = (each for each in ast.walk(factory.node) if isinstance(each, ast.BoolOp))
        built = {ast.unparse(each.values[0]) for each in choices if isinstance(each.values[-1], ast.Call)}
        arguments |= {
            each.arg: mock() for each in factory.parameters if each.arg in built and self._harness.route
        }
        return arguments | dict.fromkeys(
            filter(_MODEL.search, arguments), self._file.value(self._harness.any_model)
        )

    def _working(self, made: ast.expr) -> Obtained | None:
        """With what is in the way mocked while a graph is built. A step that then needs it gets the mock."""
        patches: list[str] = []
        while len(patches) < MAX_PATCHES:
            obtained = self._by(made, patches)
            draft = Draft(Destination(self._file.path), CallForm(_VARIABLE), {}, obtained.setup)
            if (
                added := self._file.with_test(draft.function("test_", [ast.Expr(_VARIABLE)]), _VARIABLE)
            ) is None:
                return None
            with rehearsed(self._simulator, self._file, added, "test_") as rehearsal:
                hindrance = rehearsal.hindrance if self._harness.route else None
                if hindrance is None:
                    return obtained if is_built_as(rehearsal.subject, self._agent) else None
                fresh = (each for each, _ in rehearsal.patches_for(hindrance) if each not in patches)
                if (target := next(fresh, None)) is None:
                    return None
                patches.append(target)
        return None

    def _by(self, made: ast.expr, patches: list[str]) -> Obtained:
        building: ast.stmt = assignment(_VARIABLE.id, made)
        if patches:
            items = [ast.withitem(call(ref("unittest.mock", "patch"), literal(each))) for each in patches]
            building = ast.With(items, [building], lineno=0)
        needs_model = any(_MODEL.search(getattr(each, "arg", None) or "") for each in ast.walk(made))
        return Obtained(self._agent, _VARIABLE, (building,), needs_model)


def _kept_by(init: Definition | None, method: str) -> list[str]:
    """The attributes in which a constructor may keep what this method builds, the likeliest first."""
    kept = [
        (node, getattr(each, "value", None))
        for each in (init.statements if init else ())
        for node in getattr(each, "targets", [getattr(each, "target", None)])
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
    ]
    calls = (each for each in reversed(kept) if isinstance(each[1], ast.Call))
    return [node.attr for node, value in calls if method == "__init__" or f".{method}(" in ast.unparse(value)]
