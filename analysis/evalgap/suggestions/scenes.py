"""First drafts: the set-up of a test that calls the unit or its neighbour, or else one from nothing."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Final

from evalgap.behaviors.units import UnitEntry
from evalgap.model import Analysis, Eval
from evalgap.semantics.entities import Class, Function, Partial
from evalgap.semantics.source import Definition, last_name
from evalgap.semantics.values import MISSING
from evalgap.suggestions.draft import Draft, Form, Home
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.forms import DIRECT, members, ways_for
from evalgap.suggestions.homes import file_for_tests_of
from evalgap.suggestions.lab import Lab, Moment
from evalgap.suggestions.nodes import (
    assignment,
    call,
    dotted,
    literal,
    names_in,
    ref,
    rewritten,
    swapped,
    unused,
)

MAX_OWN: Final = 12
MAX_NEIGHBOURS: Final = 16
_RUNNER: Final = re.compile(r"^_?(run|sync|await|wait_for)|run_(async|until_complete)")
_UNDOES: Final = re.compile(r"^(stop|a?close|cancel|shutdown|clear|reset|unlink|cleanup)")
_TAKES_MAPPING: Final = re.compile(r"invoke|call|^a?run$")


class Scenes:
    def __init__(self, lab: Lab, analysis: Analysis, entry: UnitEntry, units: Sequence[UnitEntry]) -> None:
        self._lab = lab
        self._analysis = analysis
        self._entry = entry
        key = entry.definition.key
        self._neighbours = sorted(
            (each for each in units if each is not entry and each.definition.key.path == key.path),
            key=lambda each: (
                each.definition.top_name != entry.definition.top_name,
                abs(each.unit.span.line - entry.unit.span.line),
            ),
        )

    def for_file(self, path: str | None, needs_graph: bool) -> Iterator[list[Draft]]:
        """The drafts of each kind, best kind first, for a test in this file or in any."""
        if needs_graph:
            yield self._in_graph(path)
            return
        yield [each for each in self._borrowed if path in (None, each.home.path)]
        yield [each for each in self._adapted if path in (None, each.home.path)]
        yield self._fresh(path)

    @cached_property
    def _borrowed(self) -> list[Draft]:
        tests = self._tests_of(self._entry)[:MAX_OWN]
        return [draft for test in tests for draft in self._borrow(test, self._entry)]

    @cached_property
    def _adapted(self) -> list[Draft]:
        pairs = [(test, each) for each in self._neighbours for test in self._tests_of(each)[:3]]
        return [draft for pair in pairs[:MAX_NEIGHBOURS] for draft in self._borrow(*pair)]

    def _tests_of(self, entry: UnitEntry) -> list[Eval]:
        behaviors = (entry.invocation, *(each.behavior for each in entry.branches))
        evidence = (
            each for behavior in behaviors for each in self._analysis.assessments[behavior.id].evidence
        )
        return list(
            dict.fromkeys(each.eval for each in evidence if each.eval.format in ("pytest", "unittest"))
        )

    def _borrow(self, source: Eval, called: UnitEntry) -> list[Draft]:
        file = self._lab.codebase.file(source.span.path)
        if (test := file.find(source.name)) is None:
            return []
        home = Home(file.path, tuple(source.name.split(".")[:-1]))
        with self._lab.machine(called) as vm:
            copy = self._lab.follow(vm, home, test.node)
            entries = [each for each in vm.moments if each.node is called.definition.node.body[0]]
            calls = {site.node: (site, each) for each in reversed(entries) if (site := _site(each, copy))}
            examples = Examples(self._lab, vm, file.path)
            drafts = []
            for site, entered in list(calls.values())[:2]:
                draft = _cloned(home, copy, site, entered, called, examples)
                if draft and called is not self._entry:
                    draft = _retargeted(draft, called, self._entry, examples)
                drafts += [draft] if draft else []
            return drafts

    def placeholder(self, path: str | None) -> Draft:
        """For a unit that no draft is seen to enter."""
        unknown = Form(ast.Name(re.sub(r"\W|^\d", "_", self._entry.definition.node.name)))
        return next(iter(self._fresh(path)), Draft(self._home(path), unknown, {}))

    def _fresh(self, path: str | None) -> list[Draft]:
        definition, home = self._entry.definition, self._home(path)
        with self._lab.machine(self._entry) as vm:
            examples = Examples(self._lab, vm, home.path)
            setup, holders = _obtained(self._entry, examples)
            is_plain = type(_global(definition, examples)) in (Function, Partial)
            ways = ways_for(self._entry.unit.framework)
            ways = (
                (DIRECT,)
                if is_plain
                else tuple(dict.fromkeys([*ways, *ways_for("LangChain"), *[DIRECT] * bool(definition.outer)]))
            )
            drafts = []
            for holder in holders:
                for way in ways:
                    arguments = examples.arguments(definition, validated=way.as_mapping)
                    if way.as_mapping and any("Mock" in ast.unparse(each) for each in arguments.values()):
                        continue
                    attribute = (definition.is_coroutine and way.if_async) or way.attribute
                    form = Form(
                        dotted(holder, attribute) if attribute else holder,
                        positional=tuple(
                            each.arg for each in definition.node.args.posonlyargs if each.arg in arguments
                        ),
                        as_mapping=way.as_mapping,
                        runner=dotted(ref("asyncio"), "run") if definition.is_coroutine else None,
                    )
                    drafts.append(Draft(home, form, arguments, tuple(setup)))
            return drafts

    def _in_graph(self, path: str | None) -> list[Draft]:
        """A graph with the unit as its only node."""
        definition, drafts = self._entry.definition, []
        for draft in self._fresh(path)[:1] if definition.parameters else ():
            state = next(each for each in definition.parameters if each.arg != "self")
            with self._lab.machine(self._entry) as vm:
                examples = Examples(self._lab, vm, draft.home.path)
                schema = state.annotation and examples.class_named(
                    state.annotation, examples.scope_of(definition)
                )
            builder, name = ast.Name("builder"), literal(self._entry.unit.subject)
            saver = call(ref("langgraph.checkpoint.memory", "InMemorySaver"))
            setup = (
                assignment(builder, call(ref("langgraph.graph", "StateGraph"), schema or ast.Name("dict"))),
                ast.Expr(call(dotted(builder, "add_node"), name, draft.form.callee)),
                ast.Expr(call(dotted(builder, "set_entry_point"), name)),
                assignment("graph", call(dotted(builder, "compile"), checkpointer=saver)),
            )
            form = Form(
                dotted(ast.Name("graph"), "ainvoke" if definition.is_coroutine else "invoke"),
                positional=(state.arg,),
                trailing=(literal({"configurable": {"thread_id": "1"}}),),
                runner=draft.form.runner,
                in_graph=True,
            )
            drafts.append(
                Draft(
                    draft.home,
                    form,
                    {state.arg: draft.arguments.get(state.arg, literal({}))},
                    draft.setup + setup,
                )
            )
        return drafts

    def _home(self, path: str | None) -> Home:
        return Home(path or file_for_tests_of(self._lab.codebase, self._entry.definition.file.path))


def _global(definition: Definition, examples: Examples) -> object:
    """What the unit's name stands for once its module is loaded."""
    first, *rest = definition.key.symbol.split(".")
    found = examples.evaluated(ast.Name(first), examples.scope_of(definition))
    for name in rest:
        found = found.vars.get(name, MISSING) if type(found) is Class else MISSING
    return found


def _obtained(entry: UnitEntry, examples: Examples) -> tuple[list[ast.stmt], list[ast.expr]]:
    """The statements that make the unit, and the expressions that may then name it."""
    definition = outermost = entry.definition
    while outermost.outer:
        outermost = outermost.outer
    names = [re.sub(r"#\d+$", "", each) for each in outermost.key.symbol.split(".")]
    module = examples.module_name(definition.file.path)
    if not all(each.isidentifier() for each in (*names, *module.split("."))):
        return [], []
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
        if type(cls) is Class and "abstractmethod" in definition.file.text_of(cls.node):
            return [], []
        made = examples.instance(cls) if type(cls) is Class else None
        variable = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", names[0]).lower()
        holder = dotted(named(made or call(holder), variable), *names[1:])
    if outermost is definition:
        return setup, [holder]
    made = call(holder, **examples.arguments(outermost))
    product = named(call(dotted(ref("asyncio"), "run"), made) if outermost.is_coroutine else made, "made")
    return setup, list(members(product, entry.unit.subject))


def _site(entered: Moment, test: Definition) -> Moment | None:
    """The test's own call that led here."""
    site: Moment | None = entered
    while site and site.definition is not test:
        site = site.caller
    return site if site and isinstance(site.node, ast.Call) else None


def _before(block: list[ast.stmt], node: ast.AST) -> tuple[list[ast.stmt], ast.stmt] | None:
    """The set-up that leads to a node, and its statement. None if it is inside a loop, an `if` or a `try`."""
    setup: list[ast.stmt] = []
    for statement in block:
        if not any(each is node for each in ast.walk(statement)):
            is_check = isinstance(statement, ast.Assert) or (
                isinstance(statement, ast.Expr)
                and (
                    isinstance(statement.value, ast.Constant)
                    or last_name(statement.value).startswith("assert")
                )
            )
            setup += [] if is_check else [statement]
        elif isinstance(statement, ast.With | ast.AsyncWith):
            items = [
                each
                for each in statement.items
                if not re.search("(?i)raises|warns", last_name(each.context_expr))
            ]
            setup += [type(statement)(items, [], lineno=0)] if items else []
            inner = _before(statement.body, node)
            return inner and (setup + inner[0], inner[1])
        else:
            return None if hasattr(statement, "body") else (setup, statement)
    return None


def _cloned(
    home: Home, test: Definition, site: Moment, entered: Moment, called: UnitEntry, examples: Examples
) -> Draft | None:
    node = site.node
    assert isinstance(node, ast.Call)
    if (found := _before(test.node.body, node)) is None:
        return None
    setup, statement = found
    is_awaited = any(isinstance(each, ast.Await) and each.value is node for each in ast.walk(statement))
    runner = None
    if len(node.args) == 1 and isinstance(node.args[0], ast.Call) and _RUNNER.search(last_name(node)):
        runner, node = node.func, node.args[0]
    node, setup = _inlined(node, setup)
    helper = entered.caller
    while helper and helper is not site and not helper.scope.module.file.is_test:
        helper = helper.caller
    form, arguments = _taken_apart(node, called, is_direct=helper is site)
    tables = [each for each in test.node.decorator_list if last_name(each) == "parametrize"]
    varied = {
        name for each in tables for name in re.findall(r"\w+", ast.unparse(getattr(each, "args", [each])[0]))
    }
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
        home,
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


def _taken_apart(node: ast.Call, called: UnitEntry, is_direct: bool) -> tuple[Form, dict[str, ast.expr]]:
    positional = [each for each in called.definition.positional if each not in ("self", "cls")]
    named = next(
        (
            at + 1
            for at, each in enumerate(node.args)
            if isinstance(each, ast.Constant) and each.value in called.names
        ),
        0,
    )
    leading, rest = tuple(node.args[:named]), node.args[named:]
    keys = (
        [getattr(each, "value", None) for each in rest[0].keys]
        if rest and isinstance(rest[0], ast.Dict)
        else None
    )
    parameters = {each.arg for each in called.definition.parameters}
    if keys is not None and set(keys) <= parameters and (keys or _TAKES_MAPPING.search(last_name(node))):
        form = Form(
            node.func, leading, as_mapping=True, trailing=tuple(rest[1:]), options=tuple(node.keywords)
        )
        return form, dict(zip(map(str, keys), getattr(rest[0], "values", ()), strict=True))
    if not (is_direct or named):
        # Which of a helper's arguments it passes on is not known.
        leading, rest = tuple(node.args), []
    if len(rest) > len(positional):
        leading, rest = (
            tuple(node.args[: len(node.args) - len(positional)]),
            rest[len(rest) - len(positional) :],
        )
    arguments = dict(zip(positional, rest, strict=False))
    form = Form(node.func, leading, tuple(arguments))
    return form, arguments | {each.arg: each.value for each in node.keywords if each.arg}


def _retargeted(draft: Draft, old: UnitEntry, new: UnitEntry, examples: Examples) -> Draft | None:
    """The same set-up, calling another unit."""
    before, after = old.definition, new.definition
    if before.is_coroutine != after.is_coroutine:
        return None
    renames = {before.node.name: after.node.name, before.top_name: after.top_name}
    local = {
        node.id
        for each in draft.setup
        for node in ast.walk(each)
        if isinstance(node, ast.Name) and isinstance(getattr(node, "ctx", None), ast.Store)
    }
    local |= {each.arg for each in draft.fixtures}
    local |= {name.name for each in draft.setup if isinstance(each, ast.ImportFrom) for name in each.names}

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
    annotations = {each.arg: each.annotation and ast.unparse(each.annotation) for each in before.parameters}
    shared = {
        each.arg: draft.arguments[each.arg]
        for each in after.parameters
        if each.arg in draft.arguments
        and annotations.get(each.arg) == (each.annotation and ast.unparse(each.annotation))
    }
    arguments = examples.arguments(after, validated=form.as_mapping) | shared
    positional = [each for each in after.positional if each not in ("self", "cls")][: len(form.positional)]
    form = replace(
        form,
        callee=rewritten(form.callee, rename),
        leading=tuple(rewritten(each, rename) for each in form.leading),
        positional=tuple(takewhile(arguments.__contains__, positional)),
    )
    return replace(draft, form=form, arguments=arguments, setup=tuple(setup))
