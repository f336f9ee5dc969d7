"""How a test calls each framework's tools, so that the body's own result or exception comes back."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Final, NamedTuple

from evalgap.suggestions.nodes import call, dotted, literal


class Way(NamedTuple):
    attribute: str = ""
    """The method or attribute to call. With none, the tool itself is called."""
    if_async: str = ""
    as_mapping: bool = False
    """Whether it takes the arguments as one dict, and validates them."""


DIRECT: Final = Way()
_LANGCHAIN: Final = (Way("invoke", "ainvoke", as_mapping=True), Way("func", "coroutine"))
WAYS: Final[dict[str, tuple[Way, ...]]] = {
    "LangChain": _LANGCHAIN,
    "LangGraph": _LANGCHAIN,
    "CrewAI": (Way("run", "func"),),
    "Pydantic AI": (Way("function"),),
    "OpenAI Agents": (Way("__wrapped__"), Way("guardrail_function")),
    "Google ADK": (Way("func"),),
    "Agno": (Way("entrypoint"),),
    "MCP": (DIRECT, Way("fn")),
    "Claude Agent SDK": (Way("handler"),),
    "LlamaIndex": (Way("fn", "async_fn"),),
}
"""For a tool that its framework has wrapped. A framework that is not listed leaves it callable."""


def ways_for(framework: str) -> tuple[Way, ...]:
    return WAYS.get(framework, (DIRECT,))


def members(product: ast.expr, name: str, framework: str) -> Iterator[ast.expr]:
    """Where a tool may be in what its factory returns."""
    yield product
    yield ast.Subscript(dotted(product, "tools"), literal(name))
    yield ast.Subscript(product, literal(name))
    is_left_a_function = ways_for(framework)[0] is DIRECT
    for attribute in ("__name__", "name") if is_left_a_function else ("name", "__name__"):
        is_it = ast.Compare(dotted(ast.Name("each"), attribute), [ast.Eq()], [literal(name)])
        search = ast.GeneratorExp(
            ast.Name("each"), [ast.comprehension(ast.Name("each"), product, [is_it], 0)]
        )
        yield call(ast.Name("next"), search)
