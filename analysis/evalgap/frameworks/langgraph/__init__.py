"""LangGraph: nodes, edges, routers, `Command`, `Send` and `interrupt`."""

from dataclasses import replace
from typing import Final

from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.testing import CallStyle, Template
from evalgap.frameworks.langchain import TEST_STYLE, runnables
from evalgap.frameworks.langgraph import builder, functional, runs, state, steps, tool_node
from evalgap.frameworks.langgraph.harness import HARNESS
from evalgap.interpreter.library import Library

_ONE_NODE: Final = """
builder = StateGraph(STATE)
builder.add_node(NAME, NODE)
builder.set_entry_point(NAME)
graph = builder.compile(checkpointer=InMemorySaver())
graph.invoke(INPUT, {"configurable": {"thread_id": "1"}})
"""
_IMPORTS: Final = (
    "from langgraph.checkpoint.memory import InMemorySaver",
    "from langgraph.graph import StateGraph",
)
_IN_GRAPH: Final = (
    "GRAPH.nodes[LABEL].bound",
    "GRAPH.nodes[LABEL].runnable",
    "GRAPH.builder.branches[LABEL][FUNCTION].path",
    "GRAPH.branches[LABEL][FUNCTION].path",
)

FRAMEWORK: Final = Framework(
    steps.NAME,
    {"langgraph": ()},
    "StateGraph MessageGraph ToolNode add_node add_edge add_sequence add_conditional_edges "
    "create_react_agent entrypoint task NodeBuilder",
    Library.combined(
        module.LIBRARY for module in (builder, functional, runnables, runs, state, steps, tool_node)
    ),
    project_files=("langgraph.json",),
    supplied_tools="end$",
    raises_on_unmapped_route=True,
    test_style=replace(
        TEST_STYLE,
        lends_tools=False,
        harness=HARNESS,
        in_graph=tuple(map(Template, _IN_GRAPH)),
        runnable=CallStyle("func", "afunc"),
        builders=(builder.BUILDER,),
        run_node=Template(_ONE_NODE, _IMPORTS),
        run_async_node=Template(_ONE_NODE.replace(".invoke", ".ainvoke"), _IMPORTS),
    ),
)
