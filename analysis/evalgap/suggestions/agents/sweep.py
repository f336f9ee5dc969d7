"""Plans a Hypothesis sweep over a tool's arguments, which fails on an exception that it does not declare."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks.kit.testing import Harness
from evalgap.index.source import last_name
from evalgap.interpreter.execution.annotations import type_arguments
from evalgap.interpreter.values.entities import Scope
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.agents.sealing import Plan
from evalgap.suggestions.agents.steering import (
    chosen_parameters,
    mocks_of,
    steering_to,
    ways_through,
)
from evalgap.suggestions.draft import Destination
from evalgap.suggestions.examples import Examples, options_of
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.nodes import assignment, call, dotted, identifier, literal, ref
from evalgap.suggestions.seeds.from_scratch import drafts_from_scratch
from evalgap.suggestions.simulation.simulator import Simulator

LARGEST: Final = 1_000_000
"""Of a number with no bound. Any larger one may be taken for a count, and fill the memory."""
_ANY: Final = ("Any", "object")
_LISTS: Final = ("list", "List", "Sequence")
_DOCUMENTED: Final = re.compile(r"(?m)(?:^\s*|:raises? )([A-Z]\w*(?:Error|Exception|Retry))(?=\s*:)")


def tool_sweep(simulator: Simulator, file: EvalFile, entry: UnitEntry) -> tuple[Plan, ast.expr] | None:
    """With what it calls. It starts from a draft that gets through the tool, for that draft's mocks."""
    if not (seeds := drafts_from_scratch(simulator, entry, Destination(file.neighbour))):
        return None
    ways = ways_through(entry, lambda branch: steering_to(simulator, Goal(entry, branch), seeds))
    definition, draft = entry.definition, ways[0].found.draft if ways else seeds[0]
    with simulator.machine() as vm:
        examples = Examples(simulator, vm, file.path)
        scope = examples.scope_of(definition)
        strategies = {
            each.arg: strategy
            for each in definition.parameters
            if each.arg in chosen_parameters(definition)
            if (strategy := _strategy(each.annotation, definition.defaults.get(each.arg)))
        }
        declared = {ast.unparse(each): each for each in _declared_errors(entry, examples, scope)}
    drawn = replace(draft, arguments={**draft.arguments, **{name: ast.Name(name) for name in strategies}})
    for name, value in drawn.arguments.items():
        if isinstance(value, ast.Call | ast.List | ast.Dict):
            drawn = replace(drawn, setup=(*drawn.setup, assignment(name, value))).with_argument(
                name, ast.Name(name)
            )
    called = drawn.call
    script = "with DECLARED:\n    CALL" if declared else "CALL"
    plan = Plan(
        identifier("test", entry.unit.subject, "raises only what it declares"),
        script,
        {"CALL": called, "DECLARED": call(ref("contextlib", "suppress"), *declared.values())},
        steering=mocks_of(drawn, called),
        under_test=definition,
        decorators=_decorators(strategies),
        parameters=list(strategies),
        todo="" if strategies and "Exception" not in declared else "say what it takes, and what it may raise",
    )
    return plan, draft.form.callee


def operation_sweep(harness: Harness, name: str) -> Plan:
    """The library has the operation's schema, so the test draws from that when it runs."""
    return Plan(
        identifier("test", name, "builds a request from any arguments"),
        harness.sweep,
        {"NAME": literal(name)},
        stays_on=harness.switches,
        decorators=_decorators({"data": _st("data")}),
        parameters=["data"],
    )


def _decorators(strategies: dict[str, ast.expr]) -> list[ast.expr]:
    repeatable = call(ref("hypothesis", "settings"), deadline=literal(None), derandomize=literal(True))
    return [repeatable, call(ref("hypothesis", "given"), **strategies)] if strategies else []


def _declared_errors(entry: UnitEntry, examples: Examples, scope: Scope) -> Iterator[ast.expr]:
    """Those that its own `raise` statements or its docstring name."""
    raising = (each for each in entry.branches if isinstance(each.outcome.statement, ast.Raise))
    statements: list[tuple[ast.stmt, Scope]] = [
        (each.outcome.statement, examples.scope_of(each.definition)) for each in raising
    ]
    statements += [(each, scope) for each in entry.definition.statements if isinstance(each, ast.Raise)]
    spelled = [
        (getattr(error, "func", error), at)
        for each, at in statements
        if (error := getattr(each, "exc", None))
    ]
    documented = _DOCUMENTED.findall(ast.get_docstring(entry.definition.node) or "")
    for name, at in (*spelled, *((ast.Name(each), scope) for each in documented)):
        if last_name(name)[:1].isupper() and (error := examples.class_named(name, at)):
            yield error


def _st(name: str, *arguments: object, **options: object) -> ast.expr:
    given = {key: literal(each) for key, each in options.items() if each is not None}
    return call(dotted(ref("hypothesis", "strategies"), name), *map(literal, arguments), **given)


def _strategy(annotation: ast.expr | None, field: ast.expr | None = None) -> ast.expr | None:
    """None for a type that is not plain data, whose argument then stays as it is."""
    if annotation is None:
        return _st("text")
    limits = {
        node.arg: node.value
        for tree in filter(None, (annotation, field))
        for node in ast.walk(tree)
        if isinstance(node, ast.keyword)
        and isinstance(getattr(node.value, "operand", node.value), ast.Constant)
    }
    options = [_of_one_type(each, limits) for each in options_of(annotation)]
    if not options or None in options:
        return None
    if re.search(r"^Optional\[|\| None\b|^None \|", ast.unparse(annotation)):
        options.append(_st("none"))
    return _st("one_of", *options) if options[1:] else options[0]


def _of_one_type(annotation: ast.expr, limits: dict[str | None, ast.expr]) -> ast.expr | None:
    kind, inner = last_name(annotation), type_arguments(annotation)
    sizes = {"min_size": limits.get("min_length"), "max_size": limits.get("max_length")}
    if kind == "str" or kind in _ANY:
        return _st("from_regex", limits["pattern"]) if "pattern" in limits else _st("text", **sizes)
    if kind in ("int", "float"):
        least, most = _bound(limits, "ge", "gt", 1, kind), _bound(limits, "le", "lt", -1, kind)
        return _st("integers" if kind == "int" else "floats", least, most)
    if kind == "bool":
        return _st("booleans")
    if kind == "Literal" and all(isinstance(each, ast.Constant) for each in inner):
        return _st("sampled_from", list(inner))
    item = _strategy(inner[-1] if inner else None)
    if kind in _LISTS and item:
        return _st("lists", item, **sizes)
    return _st("dictionaries", _st("text"), item) if kind in ("dict", "Dict") and item else None


def _bound(limits: dict[str | None, ast.expr], closed: str, strict: str, inwards: int, kind: str) -> object:
    given = limits.get(closed) or limits.get(strict)
    if given is None or not isinstance(value := ast.literal_eval(given), int | float):
        return -inwards * LARGEST
    return value if closed in limits else value + inwards * (1 if kind == "int" else 0.001)
