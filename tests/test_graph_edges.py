"""The edges of a LangGraph graph are those that its code declares, as `get_graph()` lists them."""

from pathlib import Path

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
    "an error handler": (
        """
def recover(state):
    return Command(goto="c")

builder.add_node("d", idle, error_handler=recover).add_edge("a", "d")
""",
        "a>d d>recover recover>c",
    ),
    "a loop": (
        """
for source, target in pairwise(["a", "b", "c"]):
    builder.add_edge(source, target)
""",
        "a>b b>c",
    ),
}


def analyse(root, code):
    (root / "app.py").write_text(HEADER + code, encoding="utf-8")
    analysis = Workspace(Disk(root)).analyse()
    return analysis, next(each for each in analysis.agents if each.name == "builder")


def edges_in(root, code):
    _, graph = analyse(root, code)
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


def test_a_loop_over_steps_that_a_caller_picks_gives_no_node_the_routes_of_another(tmp_path):
    code = """
PAIRS = {"first": ("a", "b"), "second": ("b", "c")}

def route(state):
    return state["next"]

def wire(keys):
    for source, target in [PAIRS[key] for key in keys]:
        builder.add_conditional_edges(source, route, [target])

wire(input().split())
wire(["first"])
"""
    assert edges_in(tmp_path, code) == {"a>b"}


def test_a_shared_router_is_said_to_lead_wherever_its_maps_do(tmp_path):
    analysis, _ = analyse(tmp_path, GRAPHS["a shared router"][0])
    assert [each.description for each in analysis.behaviors.values() if each.type == "route"] == [
        "routes to b or c when state['ok']",
        "routes to a",
    ]


def test_a_route_is_labelled_by_its_key_or_else_its_condition(tmp_path):
    code = """
def route(state):
    if state["amount"] > 500:
        return "b"
    if state["retry"]:
        return "again"
    return "c"

builder.add_conditional_edges("a", route, {"again": "a", "b": "b", "c": "c"})
"""
    _, graph = analyse(tmp_path, code)
    assert {(each.source, each.target): each.label for each in graph.edges} == {
        ("__start__", "a"): "",
        ("a", "a"): "again",
        ("a", "b"): "state['amount'] > 500",
        ("a", "c"): "otherwise",
    }


def test_steps_are_known_by_the_names_that_edges_use(tmp_path):
    analysis, graph = analyse(tmp_path, GRAPHS["a subgraph"][0])
    steps = {each.name: analysis.behaviors[each.behavior_id].symbol for each in graph.steps}
    assert steps == {"a": "idle", "b": "idle", "c": "idle", "d": "inner"}


def test_a_loop_that_joins_each_step_to_one_it_cannot_tell_does_not_join_all_to_all(tmp_path):
    code = """
chosen = [name for name in "abc" if input()]
for index, name in enumerate(chosen[:-1]):
    builder.add_edge(name, chosen[index + 1])
"""
    assert edges_in(tmp_path, code) <= {"a>b", "b>c", "a>c"}
    assert "only known when the code runs" in analyse(tmp_path, code)[0].problems[0].message


def test_a_flows_route_leads_to_the_step_that_listens_for_it():
    analysis = Workspace(Disk(Path(__file__).parents[1] / "fixtures/crewai_travel")).analyse()
    flow = next(each for each in analysis.agents if each.kind == "flow")
    assert {each.label: each.target for each in flow.edges if each.source == "screen"} == {
        "approved": "plan_and_book",
        "group": "escalate_to_group_desk",
        "refused": "refuse",
    }
