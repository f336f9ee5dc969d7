"""Makes a seed by copying the set-up of an existing test that calls the unit, or a unit near it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Final

from evalgap.behaviors.units import UnitEntry
from evalgap.index.source import Definition, last_name, names_in
from evalgap.model import Eval
from evalgap.suggestions.draft import CallForm, Destination, Draft
from evalgap.suggestions.examples import Examples, positional_of
from evalgap.suggestions.nodes import identifier, literal, ref, renamed, rewritten, swapped
from evalgap.suggestions.simulation.simulator import ProgramPoint, Simulator

MAX_CALLS: Final = 2
"""Of one test's calls of a unit."""
_RUNNER: Final = re.compile(r"^_?(run|sync|await|wait_for)|run_(async|until_complete)")
_UNDOES: Final = re.compile(r"^(stop|a?close|cancel|shutdown|clear|reset|unlink|cleanup)")
_TAKES_MAPPING: Final = re.compile(r"invoke|call|^a?run$")


def drafts_from_test(simulator: Simulator, source: Eval, called: UnitEntry, wanted: UnitEntry) -> list[Draft]:
    """Drafts that call the `wanted` unit where a test has `called` one."""
    file = simulator.codebase.file(source.span.path)
    if (test := file.find(source.name)) is None:
        return []
    destination = Destination(file.path, tuple(source.name.split(".")[:-1]))
    with simulator.machine(called) as vm:
        copy = simulator.follow(vm, destination, test.node, until=partial(_is_last_entry, called))
        entries = [each for each in vm.points if each.node is called.definition.node.body[0]]
        calls = {site.node: (site, each) for each in reversed(entries) if (site := _site(each, copy))}
        examples = Examples(simulator, vm, file.path)
        drafts = []
        for site, entered in list(calls.values())[:MAX_CALLS]:
            draft = _cloned(destination, copy, site, entered, called, examples)
            if draft and called is not wanted:
                draft = _retargeted(draft, called, wanted, examples)
            if draft:
                drafts.append(draft)
        return drafts


def _is_last_entry(called: UnitEntry, test: Definition, point: ProgramPoint) -> bool:
    """Whether the unit is being entered, and the test makes no such call further down."""
    if point.node is not called.definition.node.body[0]:
        return False
    if (site := _site(point, test)) is None:
        return False
    assert isinstance(site.node, ast.Call)
    callee = last_name(site.node)
    calls = (each for each in ast.walk(test.node) if isinstance(each, ast.Call))
    return not any(each.lineno > site.node.lineno and last_name(each) == callee for each in calls)


def _site(entered: ProgramPoint, test: Definition) -> ProgramPoint | None:
    """The test's own call that led here."""
    site = next((each for each in entered.frames() if each.definition is test), None)
    return site if site and isinstance(site.node, ast.Call) else None


def _before(block: list[ast.stmt], node: ast.AST) -> tuple[list[ast.stmt], ast.stmt] | None:
    """The set-up that leads to a node, and its statement. None if it is inside a loop, an `if` or a `try`."""
    setup: list[ast.stmt] = []
    for statement in block:
        if not any(each is node for each in ast.walk(statement)):
            if not _is_check_or_docstring(statement):
                setup.append(statement)
        elif isinstance(statement, ast.With | ast.AsyncWith):
            items = [
                each
                for each in statement.items
                if not re.search("(?i)raises|warns", last_name(each.context_expr))
            ]
            if items:
                setup.append(type(statement)(items, [], lineno=0))
            inner = _before(statement.body, node)
            return inner and (setup + inner[0], inner[1])
        else:
            return None if hasattr(statement, "body") else (setup, statement)
    return None


def _is_check_or_docstring(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant) or last_name(statement.value).startswith("assert")
    return not hasattr(statement, "name") and ast.Assert in map(type, ast.walk(statement))


def _parametrized(test: Definition) -> set[str]:
    tables = (each for each in test.node.decorator_list if last_name(each) == "parametrize")
    headings = (ast.unparse(getattr(each, "args", [each])[0]) for each in tables)
    return {name for each in headings for name in re.findall(r"\w+", each)}


def _cloned(
    destination: Destination,
    test: Definition,
    site: ProgramPoint,
    entered: ProgramPoint,
    called: UnitEntry,
    examples: Examples,
) -> Draft | None:
    node = site.node
    assert isinstance(node, ast.Call)
    if (found := _before(test.node.body, node)) is None:
        return None
    setup, statement = found
    if any("pytest.skip(" in ast.unparse(each) for each in setup):
        return None
    is_awaited = any(isinstance(each, ast.Await) and each.value is node for each in ast.walk(statement))
    runner = None
    if len(node.args) == 1 and isinstance(node.args[0], ast.Call) and _RUNNER.search(last_name(node)):
        runner, node = node.func, node.args[0]
    node, setup = _inlined(node, setup)
    helper = entered.caller
    while helper and helper is not site and not helper.scope.module.file.is_test:
        helper = helper.caller
    form, arguments = _taken_apart(node, called, is_direct=helper is site)
    varied = _parametrized(test)
    if varied & names_in(*setup, form.callee, *form.leading):
        return None
    is_spread = any(each.arg is None for each in node.keywords)
    parameters = [each.arg for each in called.definition.parameters]
    for name in (each for each in parameters if each in arguments or (is_spread and each != "self")):
        if name not in arguments or varied & names_in(arguments[name]):
            if (value := examples.known(entered.value(ast.Name(name)))) is None:
                return None
            arguments[name] = value
    if not arguments.keys() <= set(parameters) and not called.definition.node.args.kwarg:
        return None
    if varied & names_in(*arguments.values()):
        return None
    return Draft(
        destination,
        replace(form, runner=runner, is_awaited=is_awaited),
        arguments,
        tuple(setup),
        tuple(_teardown(test, statement, names_in(*setup))),
        tuple(each for each in test.node.args.args if each.arg not in varied),
        tuple(each for each in test.node.decorator_list if last_name(each) not in ("parametrize", "xfail")),
        isinstance(test.node, ast.AsyncFunctionDef),
        is_borrowed=True,
    )


def _teardown(test: Definition, after: ast.stmt, known: set[str]) -> Iterator[ast.stmt]:
    """What the test does later to undo its set-up, such as `patcher.stop()`."""
    for each in test.statements[test.sites[after] + 1 :]:
        if isinstance(each, ast.Expr) and _UNDOES.search(last_name(each.value)) and names_in(each) <= known:
            yield each


def _inlined(node: ast.Call, setup: list[ast.stmt]) -> tuple[ast.Call, list[ast.stmt]]:
    """Moves into the call each variable that only it uses, so that changing an argument changes one place."""
    for statement in reversed(setup):
        if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
            others = [each for each in setup if each is not statement]
            given = [
                each
                for each in (*node.args, *(each.value for each in node.keywords))
                if getattr(each, "id", "") == target.id
            ]
            is_data = isinstance(statement.value, ast.Dict | ast.Constant | ast.List) or (
                isinstance(statement.value, ast.Call) and last_name(statement.value)[:1].isupper()
            )
            if is_data and len(given) == 1 and target.id not in names_in(*others, node.func):
                node, setup = swapped(node, given[0], statement.value), others
    return node, setup


def _taken_apart(node: ast.Call, called: UnitEntry, is_direct: bool) -> tuple[CallForm, dict[str, ast.expr]]:
    """How a call is made, and the unit's own arguments in it by name."""
    positional = positional_of(called.definition)
    names_it = [isinstance(each, ast.Constant) and each.value in called.names for each in node.args]
    start = names_it.index(True) + 1 if any(names_it) else 0
    leading, rest = tuple(node.args[:start]), node.args[start:]
    if rest and isinstance(mapping := rest[0], ast.Dict):
        keys = [getattr(each, "value", None) for each in mapping.keys]
        parameters = {each.arg for each in called.definition.parameters}
        if set(keys) <= parameters and (keys or _TAKES_MAPPING.search(last_name(node))):
            options = tuple(node.keywords)
            form = CallForm(node.func, leading, as_mapping=True, trailing=tuple(rest[1:]), options=options)
            return form, dict(zip(map(str, keys), mapping.values, strict=True))
    if not (is_direct or leading):
        # Which of a helper's arguments it passes on is not known.
        leading, rest = tuple(node.args), []
    if len(rest) > len(positional):
        start = len(node.args) - len(positional)
        leading, rest = tuple(node.args[:start]), node.args[start:]
    arguments = dict(zip(positional, rest, strict=False))
    form = CallForm(node.func, leading, tuple(arguments))
    return form, arguments | {each.arg: each.value for each in node.keywords if each.arg}


def _retargeted(draft: Draft, old: UnitEntry, new: UnitEntry, examples: Examples) -> Draft | None:
    """The same set-up, calling another unit."""
    before, after = old.definition, new.definition
    if before.is_coroutine != after.is_coroutine or _factory_takes(before) != _factory_takes(after):
        return None
    renames = {before.node.name: after.node.name, before.top_name: after.top_name}
    local = _local_names(draft)

    def rename(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in old.names:
            return literal(new.unit.subject if node.value == old.unit.subject else after.node.name)
        if isinstance(node, ast.Attribute) and node.attr in renames:
            return ast.Attribute(rewritten(node.value, rename), renames[node.attr])
        if isinstance(node, ast.alias) and node.name in renames:
            return ast.alias(renames[node.name], node.asname)
        if isinstance(node, ast.Name) and renames.get(node.id, node.id) != node.id:
            name = renames[node.id]
            is_global = name == after.top_name and node.id not in local
            return ref(examples.module_name(after.file.path), name) if is_global else ast.Name(name)
        return None

    needed, setup = names_in(draft.form.callee), list(draft.setup)
    for position, statement in reversed(list(enumerate(setup))):
        defines = isinstance(statement, ast.Assign) and needed & names_in(*statement.targets)
        if defines or isinstance(statement, ast.ImportFrom):
            needed |= names_in(statement)
            setup[position] = rewritten(statement, rename)
    form = draft.form
    calls = (node for each in draft.setup for node in ast.walk(each) if isinstance(node, ast.Call))
    if isinstance(form.callee, ast.Name) and form.callee.id in local & {last_name(each) for each in calls}:
        return None  # Its set-up counts on that variable being the old unit.
    arguments = _carried_over(draft, before, after, examples)
    positional = positional_of(after)[: len(form.positional)]
    form = replace(
        form,
        callee=rewritten(form.callee, rename),
        leading=tuple(rewritten(each, rename) for each in form.leading),
        positional=tuple(takewhile(arguments.__contains__, positional)),
    )
    old_name, new_name = identifier(before.top_name), identifier(after.top_name)
    if (
        before.top_name[:1].isupper()
        and new_name not in local
        and old_name not in names_in(*arguments.values(), *draft.teardown)
    ):
        # A variable that is named after its class.
        setup = [renamed(each, old_name, new_name) for each in setup]
        form = replace(form, callee=renamed(form.callee, old_name, new_name))
    return replace(draft, form=form, arguments=arguments, setup=tuple(setup))


def _factory_takes(definition: Definition) -> list[str]:
    return definition.outer.positional if definition.outer else []


def _carried_over(
    draft: Draft, before: Definition, after: Definition, examples: Examples
) -> dict[str, ast.expr]:
    """The arguments for another function. A parameter that both have is treated as it was."""
    arguments = examples.arguments(after, validated=draft.form.as_mapping)
    required = examples.arguments(before, validated=True)
    alike = {ast.unparse(each) for each in before.parameters}
    for name in (each.arg for each in after.parameters if ast.unparse(each) in alike):
        if name in draft.arguments:
            arguments[name] = draft.arguments[name]
        elif name in required and draft.form.is_mediated:
            arguments.pop(name, None)  # The framework supplies it, as it does a context.
    return arguments


def _local_names(draft: Draft) -> set[str]:
    nodes = (node for each in draft.setup for node in ast.walk(each) if isinstance(node, ast.Name))
    assigned = {node.id for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)}
    imported = {name.name for each in draft.setup if isinstance(each, ast.ImportFrom) for name in each.names}
    return assigned | imported | {each.arg for each in draft.fixtures}
