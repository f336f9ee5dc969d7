"""LangGraph: nodes, edges, routers, `Command`, `Send` and `interrupt`."""

from typing import Final

from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.langgraph import builder, runs, steps
from evalgap.semantics.library import Library

FRAMEWORK: Final = Framework(
    steps.NAME,
    {"langgraph": ()},
    "StateGraph MessageGraph ToolNode add_node add_edge add_sequence add_conditional_edges "
    "create_react_agent",
    Library.combined(module.LIBRARY for module in (builder, runs, steps)),
)
