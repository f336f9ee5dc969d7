"""Makes seeds without an existing test: from the unit's import, its class's constructor or its factory."""

from __future__ import annotations

import ast
import re
from collections.abc import Container
from dataclasses import replace
from itertools import product
from keyword import iskeyword

from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks import framework_named
from evalgap.frameworks.kit.testing import DIRECT, CallStyle, Template
from evalgap.index.source import Definition, names_in
from evalgap.interpreter.values import MISSING
from evalgap.interpreter.values.entities import Class, Function, Partial
from evalgap.model import UnitKind
from evalgap.suggestions.draft import CallForm, Destination, Draft
from evalgap.suggestions.examples import Examples, is_abstract
from evalgap.suggestions.nodes import (
    assignment,
    call,
    dotted,
    filled,
    filled_value,
    identifier,
    literal,
    mock,
    ref,
    unused,
)
from evalgap.suggestions.seeds.call_styles import call_styles, in_graph, members, style_by_decorator
from evalgap.suggestions.seeds.keys_read import with_keys_read
from evalgap.suggestions.simulation.simulator import Simulator


def drafts_from_scratch(simulator: Simulator, entry: UnitEntry, destination: Destination) -> list[Draft]:
    """One for each place where the unit may be, and each way in which it may be called there."""
    definition = entry.definition
    with simulator.machine(entry) as vm:
        examples = Examples(simulator, vm, destination.path)
        setup, holders, held = _obtained(entry, examples)
        only = style_by_decorator(simulator.codebase, entry)
        runnable = framework_named(entry.unit.framework).test_style.runnable
        ways = [
            *product(held, [runnable]),
            *product(holders, [only] if only else _call_styles(entry, examples)),
        ]
        drafts = []
        for holder, style in ways:
            arguments = examples.arguments(definition, validated=style.as_mapping)
            steps = list(setup)
            if isinstance(holder, ast.Call):
                name = unused(identifier(definition.node.name), names_in(*setup))
                steps, holder = [*setup, assignment(name, holder)], ast.Name(name)
            form = _form(holder, style, definition, arguments)
            data = (each for name, each in arguments.items() if name not in form.positional)
            if not (style.as_mapping and any("Mock" in ast.unparse(each) for each in data)):
                drafts.append(Draft(destination, form, arguments, tuple(steps)))
        return [*drafts, *(_with_keys_read(each, definition, examples) for each in drafts)]


def _with_keys_read(draft: Draft, definition: Definition, examples: Examples) -> Draft:
    given = {name: with_keys_read(examples, definition, name, each) for name, each in draft.arguments.items()}
    return replace(draft, arguments=given)


def _form(holder: ast.expr, style: CallStyle, definition: Definition, given: Container[str]) -> CallForm:
    attribute = (definition.is_coroutine and style.if_async) or style.attribute
    positional = definition.parameters if style.by_position else definition.node.args.posonlyargs
    if style.context:
        positional = [each for each in definition.parameters[:1] if style.context in ast.unparse(each)]
    return CallForm(
        dotted(holder, attribute) if attribute else holder,
        leading=(mock(),) if style.context and not positional else (),
        positional=tuple(each.arg for each in positional if each.arg in given),
        trailing=(filled_value(Template(style.then)),) if style.then else (),
        as_mapping=style.as_mapping,
        as_json=bool(style.context),
        runner=dotted(ref("asyncio"), "run") if definition.is_coroutine or style.context else None,
    )


def graph_drafts(simulator: Simulator, entry: UnitEntry, destination: Destination) -> list[Draft]:
    """A graph with the unit as its only node."""
    definition = entry.definition
    state = next((each for each in definition.parameters if each.arg != "self"), None)
    style = framework_named(entry.unit.framework).test_style
    harness = style.run_async_node if definition.is_coroutine else style.run_node
    if state is None or harness is None or not (drafts := drafts_from_scratch(simulator, entry, destination)):
        return []
    with simulator.machine(entry) as vm:
        examples = Examples(simulator, vm, destination.path)
        schema = state.annotation and examples.class_named(state.annotation, examples.scope_of(definition))
    parts = {"STATE": schema or ast.Name("dict"), "NAME": literal(entry.unit.subject)}
    return [_in_a_graph(each, state.arg, filled(harness, NODE=each.form.callee, **parts)) for each in drafts]


def _in_a_graph(direct: Draft, state: str, statements: list[ast.stmt]) -> Draft:
    *building, run = statements
    assert isinstance(run, ast.Expr) and isinstance(run.value, ast.Call)
    form = CallForm(
        run.value.func,
        positional=(state,),
        trailing=tuple(run.value.args[1:]),
        runner=direct.form.runner,
        in_graph=True,
    )
    arguments = {state: direct.arguments.get(state, literal({}))}
    return Draft(direct.destination, form, arguments, (*direct.setup, *building))


def _call_styles(entry: UnitEntry, examples: Examples) -> list[CallStyle]:
    is_bare_step = (
        entry.unit.kind in (UnitKind.NODE, UnitKind.ROUTER) and not entry.definition.node.decorator_list
    )
    if type(_global(entry.definition, examples)) in (Function, Partial) or is_bare_step:
        return [DIRECT]
    styles = call_styles(entry.unit.framework)
    if entry.definition.outer:
        styles.append(DIRECT)
    return list(dict.fromkeys(styles))


def _global(definition: Definition, examples: Examples) -> object:
    """What the unit's name stands for once its module is loaded."""
    first, *rest = definition.key.symbol.split(".")
    found = examples.evaluated(ast.Name(first), examples.scope_of(definition))
    for name in rest:
        found = found.vars.get(name, MISSING) if type(found) is Class else MISSING
    return found


def _obtained(entry: UnitEntry, examples: Examples) -> tuple[list[ast.stmt], list[ast.expr], list[ast.expr]]:
    """The statements that make the unit, the expressions that may then name it, and its places in a graph."""
    definition = outermost = entry.definition
    while outermost.outer:
        outermost = outermost.outer
    names = [re.sub(r"#\d+$", "", each) for each in outermost.key.symbol.split(".")]
    module = examples.module_name(definition.file.path)
    if not all(each.isidentifier() for each in (*names, *module.split("."))):
        return [], [], []
    setup: list[ast.stmt] = []

    def named(node: ast.expr, name: str) -> ast.expr:
        """Gives the node and its compound arguments a variable each, so that they can be changed later."""
        if isinstance(node, ast.Call):
            for keyword in node.keywords:
                if isinstance(keyword.value, ast.Call) and keyword.arg:
                    setup.append(assignment(keyword.arg, keyword.value))
                    keyword.value = ast.Name(keyword.arg)
        setup.append(assignment(name := unused(name, {*names, *names_in(*setup)}), node))
        return ast.Name(name)

    holder: ast.expr = ref(module, names[0])
    if len(names) > 1:
        cls = examples.evaluated(ast.Name(names[0]), examples.scope_of(definition))
        if type(cls) is Class and is_abstract(cls):
            return [], [], []
        made = examples.instance(cls) if type(cls) is Class else None
        variable = identifier(names[0])
        holder = dotted(named(made or call(holder), variable), *names[1:])
    if outermost is definition:
        return setup, [holder], []
    made = call(holder, **examples.arguments(outermost))
    if outermost.is_coroutine:
        made = call(dotted(ref("asyncio"), "run"), made)
    made = named(made, _product_of(names[-1]))
    return setup, list(members(made, entry)), list(in_graph(made, entry))


def _product_of(factory: str) -> str:
    """`graph` for `build_graph`."""
    name = re.sub(r"^_*((make|build|create|get|compile|new)_)?|_factory$", "", factory)
    return name if name != factory and name.isidentifier() and not iskeyword(name) else "built"
