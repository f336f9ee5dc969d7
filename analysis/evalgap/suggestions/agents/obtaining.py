"""How a test gets hold of an agent: by importing it, or by calling the function or class that builds it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Final, NamedTuple

from evalgap.files import Unreadable
from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.kit.tools import holder_of
from evalgap.index.source import Definition, FunctionKey, SourceFile, last_name
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value, functions_in
from evalgap.interpreter.values.entities import Class, Instance, Module
from evalgap.model import Agent
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.agents.rehearsal import rehearsed
from evalgap.suggestions.draft import CallForm, Destination, Draft
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.nodes import assignment, call, dotted, literal, mock, ref
from evalgap.suggestions.simulation.simulator import Simulator

MAX_PATCHES: Final = 12
MAX_CALLERS: Final = 3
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


class _Build(NamedTuple):
    """How building an agent goes, with these names patched."""

    patches: list[str]
    works: bool = False
    functions: frozenset[FunctionKey] = frozenset()
    """Those that the agent then holds."""
    remedies: Sequence[str] = ()
    """The names whose mock would prevent the first thing in the way, nearest to it first."""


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
                ways = [
                    each for pair in self._factories(module.file) for each in self._calls(examples, *pair)
                ]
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

    def _factories(self, file: SourceFile) -> Iterator[tuple[Definition, str]]:
        """The function that builds it, then its callers, which know what to give it. Each with its name."""
        line = self._agent.span.line
        for factory in file.outermost:
            if factory.node.lineno <= line <= (factory.node.end_lineno or 0):
                callers = islice(self._callers_of(factory), MAX_CALLERS * (factory.node.name != "__init__"))
                yield from ((each, factory.node.name) for each in (factory, *callers))

    def _callers_of(self, factory: Definition) -> Iterator[Definition]:
        codebase, spelled = self._simulator.codebase, f"{factory.node.name}("
        for path in codebase.paths:
            with suppress(Unreadable):
                if spelled in codebase.contents.text(path) and not (file := codebase.file(path)).is_test:
                    yield from (
                        each for each in file.outermost if each is not factory and spelled in each.text
                    )

    def _calls(self, examples: Examples, factory: Definition, builder: str) -> Iterator[ast.expr]:
        """Those that may give the agent. What a constructor keeps comes before a second build."""
        module, (owner, _, name) = examples.module_name(factory.file.path), factory.key.symbol.rpartition(".")
        if not _is_importable(f"{module}.{factory.key.symbol}") or "." in owner:
            return
        callee: ast.expr = ref(module, owner or name)
        marks = " ".join(map(last_name, factory.node.decorator_list))
        if owner and not re.search("(static|class)method", marks):
            init, cls = factory.file.find(f"{owner}.__init__"), examples.scope_of(factory).vars.get(owner)
            made = examples.instance(cls) if type(cls) is Class and not init else None
            callee = made or call(callee, **self._arguments(examples, init) if init else {})
            yield from (dotted(callee, each) for each in _kept_by(init, builder))
        callee = dotted(callee, name) if owner else callee
        if "property" in marks:
            yield callee
        elif name != "__init__":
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
        """With each call in the way mocked, as far out as leaves a graph all its steps."""
        build = self._tried(made, [])
        while build.remedies and len(build.patches) < MAX_PATCHES:
            options = [self._tried(made, [*build.patches, each]) for each in reversed(build.remedies)]
            whole = (each for each in options if each.functions and each.functions >= build.functions)
            build = next(whole, options[-1])
        return self._by(made, build.patches) if build.works else None

    def _tried(self, made: ast.expr, patches: list[str]) -> _Build:
        draft = Draft(Destination(self._file.path), CallForm(_VARIABLE), {}, self._by(made, patches).setup)
        added = self._file.with_test(draft.function("test_", [ast.Expr(_VARIABLE)]), _VARIABLE)
        if added is None:
            return _Build(patches)
        with rehearsed(self._simulator, self._file, added, "test_") as rehearsal:
            is_built = is_built_as(rehearsal.subject, self._agent)
            functions = functions_in([rehearsal.subject], 3) if is_built else frozenset()
            # Any other agent needs its real model and tools.
            hindrance = rehearsal.hindrance if self._harness.route else None
            targets = dict(rehearsal.patches_for(hindrance) if hindrance else ())
        remedies = [each for each in targets if each not in patches]
        return _Build(patches, is_built and hindrance is None, functions, remedies)

    def _by(self, made: ast.expr, patches: list[str]) -> Obtained:
        building: ast.stmt = assignment(_VARIABLE.id, made)
        if patches:
            items = [ast.withitem(call(ref("unittest.mock", "patch"), literal(each))) for each in patches]
            building = ast.With(items, [building], lineno=0)
        needs_model = any(_MODEL.search(getattr(each, "arg", None) or "") for each in ast.walk(made))
        needs_model |= any(re.search("(?i)llm|model|chat", each.rpartition(".")[2]) for each in patches)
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
