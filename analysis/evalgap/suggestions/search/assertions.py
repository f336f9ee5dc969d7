"""Writes a draft's assertions, from the result and effects that its trial showed."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import islice
from typing import Final

from evalgap.frameworks import TEST_STYLES
from evalgap.index.source import Definition, last_name, names_in
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import (
    MISSING,
    Many,
    Map,
    Seq,
    Text,
    Value,
    alternatives,
    contents_of,
    text,
)
from evalgap.interpreter.values.entities import Call, Class, External, Instance, is_a
from evalgap.suggestions.draft import RESULT, followed
from evalgap.suggestions.examples import is_portable
from evalgap.suggestions.goals import Filter
from evalgap.suggestions.names import FAILURES
from evalgap.suggestions.nodes import assignment, call, dotted, literal, ref, swapped
from evalgap.suggestions.search.trial import Trial
from evalgap.suggestions.validation.temporary_files import TEMPORARY_FOLDER

MAX_CHECKS: Final = 4
MAX_DEPTH: Final = 6
"""Enough for a key of the JSON in a result's text."""
MAX_FRAGMENT: Final = 60
MAX_EXACT: Final = 90
"""Longer text is checked by its parts, so that a change of wording elsewhere in it breaks no test."""
_ASKS: Final = re.compile(
    r"_?([A-Z]|(get|load|read|list|is|has|current|require|check|validate|resolve|parse|open|l?exists|stat|login)(_|$))"
)
_PUBLIC: Final = ("content", "text", "goto", "update", "tripwire_triggered", "output_info")
"""Fields of the frameworks' result classes that keep what they were given."""


def act_and_checks(trial: Trial) -> tuple[list[ast.stmt], list[ast.stmt]] | None:
    """The call, and the assertions after it. None if nothing about the outcome is known."""
    if (raised := trial.raised) is not MISSING:
        expecting = _expecting(trial, alternatives(raised)[0])
        if expecting is None:
            return None
        return [ast.With([ast.withitem(expecting)], [ast.Expr(trial.draft.call)], lineno=0)], []
    is_opaque = _has_versioned_result(trial)
    result = trial.result  # Last, since it also puts the heap as it is after the call.
    tests = (
        []
        if is_opaque or result is None
        else list(islice(_facts(trial, ast.Name(RESULT), result), MAX_CHECKS))
    )
    tests = [each for each in tests if not _only_echoes(trial, each)] or tests
    if trial.goal.is_pause:
        tests = [ast.Compare(literal("__interrupt__"), [ast.In()], [ast.Name(RESULT)])]
    if trial.goal.filter:
        if not (kept := _what_is_kept(trial, trial.goal.filter, tests)):
            return None
        tests = kept
    if tests:
        # An outcome that is a call, such as a request for approval, does not show in the result.
        last = trial.goal.way[-1].statement
        own = _effects(trial, last) if trial.goal.branch and not isinstance(last, ast.Return) else ()
        return [assignment(RESULT, trial.draft.call)], [*map(ast.Assert, tests), *own]
    distinct = {ast.unparse(each): each for each in _effects(trial, trial.goal.entry.definition.node)}
    if effects := list(islice(distinct.values(), MAX_CHECKS)):
        return [ast.Expr(trial.draft.call)], effects
    if result is None and trial.goal.branch:
        is_none = ast.Compare(ast.Name(RESULT), [ast.Is()], [literal(None)])
        return [assignment(RESULT, trial.draft.call)], [ast.Assert(is_none)]
    return None


def _what_is_kept(trial: Trial, found: Filter, tests: list[ast.expr]) -> list[ast.expr]:
    """The tests, if they or one more on what a callback is given show that some items were dropped."""
    point = trial.reached[found.statement]
    given, kept = (point.value(each) for each in (found.node.generators[0].iter, found.node))
    if type(given) is not Seq or type(kept) is not Seq or not 0 < len(kept.items) < len(given.items):
        return []
    if (code := trial.examples.known(kept)) is None:
        return []
    if any(ast.unparse(code) in ast.unparse(each) for each in tests):
        return tests
    for name in sorted(names_in(*trial.draft.arguments.values())):
        for at, made in trial.calls_of(name)[-1:]:
            at.vm.heap.restore(at.version)
            for position, argument in enumerate(map(trial.vm.plain, made.args)):
                node = ast.Subscript(dotted(ast.Name(name), "call_args", "args"), literal(position))
                fields = argument.vars.items() if type(argument) is Instance else ()
                for part, value in [(node, argument), *((dotted(node, str(k)), v) for k, v in fields)]:
                    if ast.unparse(trial.examples.known(value) or part) == ast.unparse(code):
                        return [ast.Compare(part, [ast.Eq()], [code]), *tests]
    return []


def call_checks(trial: Trial) -> list[ast.stmt]:
    """That a refusal did nothing, or that a success did its deed. A result alone shows neither."""
    unit, branch = trial.goal.entry.definition, trial.goal.branch
    deeds = [
        patch.alias
        for target, patch in trial.draft.patches.items()
        if patch.alias and _is_deed_of(unit, target.rpartition(".")[2])
    ]
    if branch and branch.outcome.type in FAILURES:
        deeds += (
            each.id
            for name, each in trial.draft.arguments.items()
            if isinstance(each, ast.Name)
            and _is_deed_of(unit, name)
            and type(trial.ends[0].value(each)) is Mock
        )
        idle = [each for each in deeds if not trial.calls_of(each) and not branch.outcome.handler]
        return [ast.Expr(call(dotted(ast.Name(each), "assert_not_called"))) for each in idle[:1]]
    if trial.raised is not MISSING or trial.result is None:
        return []
    made = ((each, calls[0]) for each in deeds if len(calls := trial.calls_of(each)) == 1)
    checks = (_called(ast.Name(each), given) for each, (_, given) in made)
    return [ast.Expr(each) for each in islice(checks, 1)]


def _is_deed_of(unit: Definition, name: str) -> bool:
    """Whether the unit calls it, and not only to be told something."""
    calls = (each for each in ast.walk(unit.node) if isinstance(each, ast.Call))
    return not _ASKS.match(name) and name in map(last_name, calls)


def _only_echoes(trial: Trial, test: ast.expr) -> bool:
    """Whether it finds in the result a key just as it went in, as a graph's state has."""
    dicts = (each for each in ast.walk(trial.draft.call) if isinstance(each, ast.Dict))
    entries = (
        (key, value) for each in dicts for key, value in zip(each.keys, each.values, strict=True) if key
    )
    return ast.unparse(test) in (
        f"{RESULT}[{ast.unparse(key)}] == {ast.unparse(value)}" for key, value in entries
    )


def _has_versioned_result(trial: Trial) -> bool:
    callee = trial.draft.form.callee
    assert trial.start
    owner = trial.start.value(callee.value) if isinstance(callee, ast.Attribute) else None
    return any(is_a(owner, each.versioned_results) for each in TEST_STYLES)


def _exception_named(trial: Trial, cls: Value) -> ast.expr | None:
    statement = trial.goal.way[-1].statement
    spelled = getattr(statement, "exc", None) or ast.Name("Exception")
    spelled, scope = getattr(spelled, "func", spelled), trial.reached[statement].scope
    is_foreign = type(cls) is External and not cls.name.startswith("builtins.")
    if not is_foreign or cls == trial.examples.evaluated(spelled, scope):
        return trial.examples.class_named(spelled, scope, cls)
    if not trial.draft.form.is_mediated:
        return trial.examples.known(cls)
    # The framework has put its own in place of the unit's, and a model does not know where that is defined.
    assert trial.start
    imported = trial.start.scope.module.vars
    return ast.Name(cls.last if cls.last in imported else "Exception")


def _expecting(trial: Trial, raised: Value) -> ast.expr | None:
    if (name := _exception_named(trial, getattr(raised, "cls", MISSING))) is None:
        return None
    given = [*getattr(raised, "vars", {}).get("args", ()), getattr(raised, "vars", {}).get("message")]
    fragment = max(_fragments(trial.vm.plain(given[0])), key=len, default="")
    pattern = max(re.split(r"[.^$*+?{}\[\]\\|()]", fragment), key=len).strip()
    return call(dotted(ref("pytest"), "raises"), name, **{"match": literal(pattern)} if pattern else {})


def _fragments(value: Value) -> list[str]:
    """The pieces that a string is sure to hold."""
    options = alternatives(value)
    if not all(isinstance(each, str | Text) for each in options):
        return []
    known = [
        [piece for part in getattr(each, "parts", [each]) if part for piece in TEMPORARY_FOLDER.split(part)]
        for each in options
    ]
    lines = [_shortened(line) for part in known[0] for line in part.splitlines()]
    shared = (line for line in lines if all(any(line in part for part in parts) for parts in known))
    return list(dict.fromkeys(line for line in shared if len(re.findall(r"\w", line)) > 2))


def _shortened(line: str) -> str:
    """Its start, up to the end of a word."""
    line = line.strip()
    return line if len(line) <= MAX_FRAGMENT else line[:MAX_FRAGMENT].rsplit(" ", 1)[0]


def _facts(trial: Trial, node: ast.expr, value: Value, depth: int = MAX_DEPTH) -> Iterator[ast.expr]:
    value = trial.vm.plain(value)
    exact = trial.examples.known(value) if type(value) is not Instance else None
    # A result with a status is a protocol's, and the framework may add its own keys.
    is_open = (
        type(value) is Map and trial.draft.form.is_mediated and {"status", "content"} <= value.vars.keys()
    )
    if exact and not is_open and len(ast.unparse(exact)) <= MAX_EXACT:
        is_singleton = value is None or type(value) in (bool, EnumMember)
        yield ast.Compare(node, [ast.Is() if is_singleton else ast.Eq()], [exact])
    elif type(value) is text.Encoded and depth:
        yield from _facts(trial, call(dotted(ref("json"), "loads"), node), value.data, depth - 1)
    elif fragments := _fragments(value):
        yield from (ast.Compare(literal(each), [ast.In()], [node]) for each in fragments[:2])
    elif (name := _name_for(trial, value)) and (type(value) is Mock or value.author is None):
        is_copy = any(isinstance(each, ast.Call) for each in ast.walk(node))
        yield ast.Compare(node, [ast.Eq() if is_copy else ast.Is()], [name])
    elif depth:
        facts = [
            fact for part, inner in _parts(node, value) for fact in _facts(trial, part, inner, depth - 1)
        ]
        if facts:
            yield from facts
        elif type(value) is Map:
            keys = (key for key, each in value.entries() if type(key) is str and type(each) is not Many)
            yield from (ast.Compare(literal(key), [ast.In()], [node]) for key in keys)


def _parts(node: ast.expr, value: Value) -> Iterator[tuple[ast.expr, Value]]:
    if type(value) is Map:
        entries = [(key, each) for key, each in value.entries() if is_portable(key) and key != "toolUseId"]
        yield from ((ast.Subscript(node, literal(key)), each) for key, each in entries)
    elif type(value) is tuple or (type(value) is Seq and value.kind == "list"):
        for position, each in enumerate(contents_of(value)):
            if type(each) is Many:
                return
            yield ast.Subscript(node, literal(position)), each
    elif type(value) is Instance:
        names = [each for each in value.vars if type(each) is str and each.isidentifier() and each[0] != "_"]
        is_own = type(value.cls) is Class
        yield from ((dotted(node, each), value.vars[each]) for each in names if is_own or each in _PUBLIC)


def _name_for(trial: Trial, thing: Value) -> ast.expr | None:
    place = trial.path_to(thing)
    return followed(*place) if place else None


def _called(mock: ast.expr, given: Call | None) -> ast.expr:
    """With its arguments, if they are all short constants."""
    values = [*given.args, *given.kwargs.values()] if given and not given.is_open else []
    if not (given and values and all(is_portable(each) and len(str(each)) <= MAX_EXACT for each in values)):
        return call(dotted(mock, "assert_called"))
    keywords = {key: literal(each) for key, each in given.kwargs.items()}
    return call(dotted(mock, "assert_any_call"), *map(literal, given.args), **keywords)


def _effects(trial: Trial, within: ast.stmt) -> Iterator[ast.stmt]:
    """For a unit whose result says nothing: what it set, and the mocks that it called."""
    unit, nodes = trial.goal.entry.definition, set(ast.walk(within))
    for point in (each for each in trial.reached.values() if each.definition is unit and each.node in nodes):
        node = point.node
        if isinstance(node, ast.Call) and type(callee := point.value(node.func)) is Mock:
            if name := _name_for(trial, callee):
                yield ast.Expr(
                    _called(name, next((each for made, each in point.calls if made is callee), None))
                )
        elif isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Attribute):
            root = next((each for each in ast.walk(target) if isinstance(each, ast.Name)), target)
            if name := _name_for(trial, point.value(root)):
                named = swapped(target, root, name)
                yield from map(ast.Assert, _facts(trial, named, trial.ends[0].value(named)))
