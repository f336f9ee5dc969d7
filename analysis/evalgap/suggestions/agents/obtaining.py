"""How a test gets hold of an agent: by importing it, or by calling the function that builds it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.kit.tools import holder_of
from evalgap.index.source import Definition
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import Module
from evalgap.model import Agent
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.nodes import assignment, call, literal, mock, ref
from evalgap.suggestions.simulation.simulator import Simulator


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


def obtained(simulator: Simulator, file: EvalFile, harness: Harness, agent: Agent) -> Obtained:
    """Where neither way is seen, the test is left to build it."""
    with simulator.machine() as vm:
        examples, path = Examples(simulator, vm, file.path), agent.span.path
        if path in vm.codebase and _is_importable(examples.module_name(path)):
            module = vm.modules.load(vm, path)
            named = {name: vm.plain(each) for name, each in module.vars.items() if str(name).isidentifier()}
            # A compiled graph has more settings than its builder.
            held = [(len(each.vars), name) for name, each in named.items() if is_built_as(each, agent)]
            if held:
                return Obtained(
                    agent, ref(examples.module_name(path), max(held, key=lambda each: each[0])[1])
                )
            for factory in _factories(module, agent):
                return _built(file, harness, examples, factory)._replace(agent=agent)
    return Obtained(agent, ast.Name("agent"), (assignment("agent", literal(...)),))


def global_name(examples: Examples, vm: Machine, path: str, value: Value) -> ast.expr | None:
    """The name under which a file has a value, if it has it."""
    module, names = examples.module_name(path), vm.modules.load(vm, path).vars if path in vm.codebase else {}
    found = (name for name, each in names.items() if each is value and _is_importable(f"{module}.{name}"))
    return next((ref(module, name) for name in found), None)


def _is_importable(dotted: str) -> bool:
    return all(each.isidentifier() for each in dotted.split("."))


def _factories(module: Module, agent: Agent) -> Iterator[Definition]:
    for each in module.file.outermost:
        is_around = each.node.lineno <= agent.span.line <= (each.node.end_lineno or 0)
        if is_around and each.key.symbol.isidentifier():
            yield each


def _built(file: EvalFile, harness: Harness, examples: Examples, factory: Definition) -> Obtained:
    arguments = examples.arguments(factory)
    # What a graph's factory would build for its steps is not needed, since they do not run.
    fallbacks = (
        each.values for each in ast.walk(factory.node) if isinstance(each, ast.BoolOp) and harness.route
    )
    built = {ast.unparse(first) for first, *_, last in fallbacks if isinstance(last, ast.Call)}
    arguments |= {each.arg: mock() for each in factory.parameters if each.arg in built}
    model = file.value(harness.any_model)
    models = {name: model for name in arguments if re.search(r"(^|_)(model|llm)$", name)}
    made = call(ref(examples.module_name(factory.file.path), factory.key.symbol), **arguments | models)
    if factory.is_coroutine:
        made = call(ast.Attribute(ref("asyncio"), "run"), made)
    return Obtained(None, ast.Name("agent"), (assignment("agent", made),), bool(models))
