"""The ways for a test to get hold of a tool and call it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from evalgap.frameworks import FRAMEWORKS, framework_named
from evalgap.frameworks.kit.testing import DIRECT, CallStyle
from evalgap.suggestions.nodes import call, dotted, literal


def call_styles(framework: str) -> list[CallStyle]:
    """The framework's own, then those of the frameworks whose tools it may have been given."""
    lenders = (each for each in FRAMEWORKS if each.test_style.lends_tools)
    return [style for each in (framework_named(framework), *lenders) for style in each.test_style.call_styles]


def members(product: ast.expr, name: str, framework: str) -> Iterator[ast.expr]:
    """Where a tool may be in what its factory returns."""
    yield product
    yield ast.Subscript(dotted(product, "tools"), literal(name))
    yield ast.Subscript(product, literal(name))
    is_left_a_function = call_styles(framework)[0] is DIRECT
    for attribute in ("__name__", "name") if is_left_a_function else ("name", "__name__"):
        is_it = ast.Compare(dotted(ast.Name("each"), attribute), [ast.Eq()], [literal(name)])
        search = ast.GeneratorExp(
            ast.Name("each"), [ast.comprehension(ast.Name("each"), product, [is_it], 0)]
        )
        yield call(ast.Name("next"), search)
