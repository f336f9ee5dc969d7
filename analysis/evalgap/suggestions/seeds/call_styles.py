"""The ways for a test to get hold of a tool and call it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from evalgap.behaviors.units import UnitEntry
from evalgap.frameworks import FRAMEWORKS, framework_named
from evalgap.frameworks.kit.testing import DIRECT, CallStyle
from evalgap.index.codebase import Codebase
from evalgap.index.source import last_name
from evalgap.suggestions.nodes import call, dotted, filled_value, literal
from evalgap.suggestions.seeds.releases import is_held_to


def call_styles(framework: str) -> list[CallStyle]:
    """The framework's own, then those of the frameworks whose tools it may have been given."""
    return [each for each in _styles(framework) if not each.decorator]


def style_by_decorator(codebase: Codebase, entry: UnitEntry) -> CallStyle | None:
    """The only one that works, given the unit's decorator and the release that the project is held to."""
    definition = entry.definition
    decorators = [last_name(each) for each in definition.node.decorator_list]
    for style in _styles(entry.unit.framework):
        if style.decorator in decorators and (
            style.releases is None or is_held_to(codebase, definition.file.path, style.releases)
        ):
            return style
    return None


def _styles(framework: str) -> list[CallStyle]:
    own = (each for each in FRAMEWORKS if each.name == framework)
    lenders = (each for each in FRAMEWORKS if each.test_style.lends_tools)
    return [style for each in (*own, *lenders) for style in each.test_style.call_styles]


def in_graph(graph: ast.expr, entry: UnitEntry) -> Iterator[ast.expr]:
    """Where a node or a router may be in the graph that the function around it builds."""
    definition, name = entry.definition, entry.definition.node.name
    assert definition.outer
    calls = (each for each in ast.walk(definition.outer.node) if isinstance(each, ast.Call))
    given = ([*each.args, *(keyword.value for keyword in each.keywords)] for each in calls)
    firsts = (each[0] for each in given if name in (getattr(node, "id", "") for node in each))
    labels = [each.value if isinstance(each, ast.Constant) else entry.unit.subject for each in firsts]
    for template in framework_named(entry.unit.framework).test_style.in_graph if labels else ():
        yield filled_value(template, GRAPH=graph, LABEL=literal(labels[0]), FUNCTION=literal(name))


def members(product: ast.expr, entry: UnitEntry) -> Iterator[ast.expr]:
    """Where a tool may be in what its factory returns."""
    name, framework = entry.unit.subject, entry.unit.framework
    yield product
    yield ast.Subscript(dotted(product, "tools"), literal(name))
    yield ast.Subscript(product, literal(name))
    yield ast.Subscript(product, literal(entry.definition.node.name))
    is_left_a_function = call_styles(framework)[0] is DIRECT
    for attribute in ("__name__", "name") if is_left_a_function else ("name", "__name__"):
        is_it = ast.Compare(dotted(ast.Name("each"), attribute), [ast.Eq()], [literal(name)])
        search = ast.GeneratorExp(
            ast.Name("each"), [ast.comprehension(ast.Name("each"), product, [is_it], 0)]
        )
        yield call(ast.Name("next"), search)
