"""The edges of a LangGraph graph are those that its code declares, as `get_graph()` lists them."""

import pytest

from evalgap.files import Disk
from evalgap.workspace import Workspace

HEADER = """
from itertools import pairwise
from typing import Literal
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send

def idle(state):
    return {}

builder = StateGraph(MessagesState).add_node("a", idle).add_node("b", idle).add_node("c", idle)
builder.add_edge(START, "a")
"""
GRAPHS = {
    "a subgraph": (
        """
inner = StateGraph(MessagesState).add_node("x", idle).add_node("y", idle)
inner.add_edge(START, "x").add_edge("x", "y")
builder.add_node("d", inner.compile()).add_edge("a", "d")
""",
        "a>d",
    ),
    "commands": (
        """
def plain(state) -> Command[Literal["b"]]:
    return Command(goto="b")

def computed(state) -> Command[Literal["plain", "c"]]:
    return Command(goto=state["next"])

builder.add_node(plain).add_node(computed).add_edge("a", "computed")
""",
        "a>computed computed>plain computed>c plain>b",
    ),
    "sends": (
        """
def spread(state):
    return [Send("b", state), Send("c", state)]

builder.add_conditional_edges("a", spread, ["b", "c"])
""",
        "a>b a>c",
    ),
    "a shared router": (
        """
def route(state):
    if state["ok"]:
        return "on"
    return "back"

builder.add_conditional_edges("a", route, {"on": "b", "back": "a"})
builder.add_conditional_edges("b", route, {"on": "c", "back": "a"})
""",
        "a>a a>b b>c b>a",
    ),
    "a loop": (
        """
for source, target in pairwise(["a", "b", "c"]):
    builder.add_edge(source, target)
""",
        "a>b b>c",
    ),
}


def edges_in(root, code):
    (root / "app.py").write_text(HEADER + code, encoding="utf-8")
    graph = next(each for each in Workspace(Disk(root)).analyse().agents if each.name == "builder")
    return {f"{edge.source}>{edge.target}" for edge in graph.edges} - {"__start__>a"}


@pytest.mark.parametrize(("code", "edges"), GRAPHS.values(), ids=GRAPHS)
def test_edges_are_those_declared(tmp_path, code, edges):
    assert edges_in(tmp_path, code) == set(edges.split())


def test_a_loop_over_steps_that_may_be_left_out_joins_no_pair_that_it_cannot(tmp_path):
    code = """
import os
for source, target in pairwise(["a", *(["b"] if os.getenv("B") else []), "c"]):
    builder.add_edge(source, target)
"""
    assert edges_in(tmp_path, code) <= {"a>b", "b>c", "a>c"}
