"""Gives a guardrail that filters a list one item to drop and one to keep. With less, a test shows nothing."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import product
from typing import Final

from evalgap.index.source import names_in
from evalgap.interpreter.values import Seq, contents_of
from evalgap.model import UnitKind
from evalgap.suggestions.draft import AccessStep, Draft, built
from evalgap.suggestions.goals import Filter
from evalgap.suggestions.nodes import literal
from evalgap.suggestions.safe_inputs import mildest_first
from evalgap.suggestions.search.overrides import Overrides
from evalgap.suggestions.search.trial import Trial

_LISTED: Final = "listed"
_UNLISTED: Final = "unlisted"


def filter_in(trial: Trial) -> Filter | None:
    """For a guardrail with one way out, the list that it or a helper beside it makes of what passes."""
    entry = trial.goal.entry
    if trial.goal.branch or entry.unit.kind is not UnitKind.GUARDRAIL:
        return None
    for definition in filter(None, dict.fromkeys(each.definition for each in trial.points)):
        for statement in definition.statements if definition.file is entry.definition.file else ():
            match getattr(statement, "value", None):
                case ast.ListComp(ast.Name(item), [ast.comprehension(ast.Name(each), _, [_, *_])]) as node:
                    if item == each:
                        return Filter(definition, statement, node)
    return None


def with_items_to_filter(trial: Trial, found: Filter) -> Iterator[Draft]:
    """For a test of membership: an item that is listed and one that is not, in each shape that may fit."""
    point = next(each for each in trial.points if each.definition is found.definition)
    point, loop = trial.reached.get(found.statement, point), found.node.generators[0]
    match loop.ifs:
        case [ast.Compare(key, [ast.In() | ast.NotIn()], [holder])] if names_in(key) & names_in(loop.target):
            table = point.value(holder)
        case _:
            return
    overrides, drafts = Overrides(trial), [trial.draft]
    members = [each for each in contents_of(table) if type(each) is str]
    if not members:
        kind = table.kind if type(table) is Seq else "list"
        listing = literal([_LISTED]) if kind == "list" else ast.Set([literal(_LISTED)])
        drafts = list(overrides.set(trial.draft, point, holder, listing))
    names = (*mildest_first(members or [_LISTED])[:1], _UNLISTED)
    for draft, steps in product(drafts, _ways_to_a_name(key)):
        items = [built(None, steps, literal(each)) for each in names]
        yield from overrides.set(draft, point, loop.iter, literal(items))


def _ways_to_a_name(key: ast.expr) -> list[tuple[AccessStep, ...]]:
    """From an item to what is looked up."""
    match key:
        case ast.Name():
            return [()]
        case ast.Attribute(_, name):
            return [(AccessStep("attribute", name),)]
        case ast.Subscript(_, ast.Constant(name)) | ast.Call(
            ast.Attribute(_, "get"), [ast.Constant(name), *_]
        ):
            return [(AccessStep("key", name),)]
    return [(AccessStep("key", "name"),), (AccessStep("attribute", "name"),), ()]
