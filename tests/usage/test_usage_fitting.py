"""Calls are tied to the right behaviour and outcome, or to none."""

import json
import random
from textwrap import dedent, indent

import pytest
from spans import App, console, genai, langfuse, langsmith, openai_agents, openinference, otlp, span

SHOP = """
    from langchain_core.tools import tool

    LIMIT = 500

    @tool
    def refund(order_id: str, amount: float = 1) -> str:
        "Refund an order."
        if amount <= 0:
            raise ValueError("The amount must be positive")  # zero
        if amount > LIMIT:
            return {"status": "held", "order": order_id}  # held
        return f"Refunded {amount} for {order_id}"  # paid
"""


@pytest.mark.parametrize("made", [genai, openinference, console, langsmith, langfuse, openai_agents])
def test_each_format(tmp_path, made):
    counts = App(tmp_path, SHOP).load(
        made("refund", {"order_id": "A", "amount": 5}, "Refunded 5.0 for A"),
        made("refund", {"order_id": "B"}, "Refunded 1 for B"),
        made("refund", {"order_id": "C", "amount": 501}, {"status": "held", "order": "C"}),
        made("refund", {"order_id": "D", "amount": 0}, error="ValueError: The amount must be positive"),
        made("refund", {"order_id": "E", "amount": 9}, error="TimeoutError: The bank is down"),
    )
    assert counts == {"refund": 5, "paid": 2, "held": 1, "zero": 1}


def tool_with(body, parameters="x: int = 0, text: str = ''", before=""):
    head = (
        f"from langchain_core.tools import tool\n{dedent(before)}\n@tool\ndef act({parameters}):\n    'Act.'"
    )
    return head + indent(dedent(body), "    ")


OPAQUE = """
    if x > 5:
        return big(x)  # big
    elif text.lower().startswith("a"):
        return other(x)  # a
    return small(x)  # small
"""
CAUGHT = """
    try:
        return fetch(text)  # fetched
    except KeyError as error:
        return f"Error: no such page {error}"  # missing
    except Exception as error:
        return f"Error: {error}"  # failed
"""
SAME_WORDS = """
    if lookup(x):
        return "Not allowed"  # first
    if x == 3:
        return "Not allowed"  # second
    return "Done"  # done
"""
RAISES = """
    if x < 0:
        raise ValueError(why(x))  # negative
    if lookup(x):
        raise Refused(why(x))  # refused
    if lookup(text):
        raise ValueError(f"Cannot use {text} here")  # unusable
    return fetch(x)  # fetched
"""
REBOUND = """
    x = normalise(x)
    if x > 5:
        return big(x)  # big
    return small(x)  # small
"""
FALLS_THROUGH = """
    if lookup(x):
        return fetch(x)  # fetched
"""
BUILT_UP = """
    if lookup(x):
        reply = {"items": []}
        reply["total"] = 3
        return reply  # listed
    return Result(error=f"Nothing is stored under {text}")  # absent
"""
MATCH = """
    mode = text.strip()
    match mode:
        case "read" | "list":
            return first(x)  # read
        case "write":
            return second(x)  # write
        case _:
            return third(x)  # other
"""
NAMED = """
    if lookup(x):
        message = f"Too many items: {x}"
        log(message)
        raise ValueError(message)  # many
    if lookup(text):
        message = "The store is closed"
        reply = {"error": message}
        return reply  # closed
    message = "The store is closed"
    message += " for good"
    return {"error": message}  # other
"""
PASSED_ON = """
    if problem := check(text):
        return problem  # invalid
    try:
        return f"Stored as {store(text)}"  # stored
    except OSError as error:
        return f"Error: {error}"  # failed
"""
LONG = """
    if lookup(x):
        return f"Contents of the file: {read(text)} (end)"  # contents
    return fetch(x)  # fetched
"""


@pytest.mark.parametrize(
    ("body", "arguments", "result", "error", "outcome"),
    [
        (OPAQUE, {"x": 6, "text": "a"}, "?", None, "big"),
        (OPAQUE, {"text": "Ab"}, None, None, "a"),
        (OPAQUE, {"x": 1}, "?", None, "small"),
        (OPAQUE, None, "?", None, None),
        (OPAQUE, {}, "?", None, None),
        (OPAQUE, {"x": "6"}, "?", None, None),
        (OPAQUE, {"x": 1, "text": "[Scrubbed due to 'auth']"}, "?", None, None),
        (OPAQUE, {"args": [7], "kwargs": {}}, "?", None, "big"),
        (OPAQUE, {"x": 6}, None, "KeyError: 6", None),
        (CAUGHT, None, "<html>", None, "fetched"),
        (CAUGHT, None, "Error: no such page 'a'", None, "missing"),
        (CAUGHT, None, {"result": "Error: timed out"}, None, "failed"),
        (CAUGHT, None, {"content": [{"type": "text", "text": "Error: x"}], "isError": True}, None, "failed"),
        (CAUGHT, None, None, None, None),
        (SAME_WORDS, {"x": 3}, "Not allowed", None, None),
        (SAME_WORDS, {"x": 4}, "Not allowed", None, "first"),
        (SAME_WORDS, {"x": 3}, "Done", None, None),
        (SAME_WORDS, {"x": 4}, "What an earlier version said", None, None),
        (RAISES, {"x": -1}, None, "ValueError: anything", "negative"),
        (RAISES, {"x": 1}, None, "ValueError: from a library", None),
        (RAISES, None, None, "ValueError: anything", None),
        (RAISES, None, None, "app.Refused: from a function that it calls", None),
        (RAISES, None, None, "ValueError: Cannot use 'é' here", "unusable"),
        (RAISES, {"x": 1}, "Cannot use this here", None, "unusable"),
        (RAISES, {"x": 1}, "fine", None, "fetched"),
        (REBOUND, {"x": 6}, "?", None, None),
        (FALLS_THROUGH, {"x": 1}, None, None, None),
        (FALLS_THROUGH, {"x": 1}, "found", None, "fetched"),
        (BUILT_UP, None, {"items": [], "total": 3}, None, "listed"),
        (BUILT_UP, None, "error='Nothing is stored under a'", None, "absent"),
        (MATCH, {"text": " list "}, "?", None, "read"),
        (MATCH, {"text": "erase"}, "?", None, "other"),
        (NAMED, None, None, "ValueError: Too many items: 3", "many"),
        (NAMED, None, {"error": "The store is closed"}, None, "closed"),
        (NAMED, None, {"error": "The store is closed for good"}, None, "other"),
        (PASSED_ON, None, "Error: the text is empty", None, None),
        (PASSED_ON, None, "Stored as 7", None, "stored"),
        (LONG, None, "Contents of the file: " + "cut off by the tracer " * 20, None, None),
    ],
    ids=lambda value: "" if isinstance(value, str) and "\n" in value else str(value)[:30],
)
def test_outcome(tmp_path, body, arguments, result, error, outcome):
    counts = App(tmp_path, tool_with(body)).load(genai("act", arguments, result, error))
    assert counts == {"act": 1} | ({outcome: 1} if outcome else {})


@pytest.mark.parametrize(
    ("before", "outcome"),
    [
        ("KNOWN = ('a', 'b')", {"unknown": 1}),
        ("KNOWN = ['a']\ndef learn(name): KNOWN.append(name)", {}),
        ("KNOWN = ('a',)\ndef load():\n    global KNOWN\n    KNOWN = read()", {}),
        ("KNOWN = []", {}),
    ],
)
def test_only_a_constant_that_stays_settles_a_condition(tmp_path, before, outcome):
    body = "\nif text in KNOWN:\n    return first()  # known\nreturn second()  # unknown\n"
    assert (
        App(tmp_path, tool_with(body, before=before)).load(genai("act", {"text": "c"}))
        == {"act": 1} | outcome
    )


def test_a_failure_in_a_table_of_spans(tmp_path):
    row = console("refund") | {"status_code": "ERROR", "status_message": "The amount must be positive"}
    del row["status"]
    assert App(tmp_path, SHOP).load(row) == {"refund": 1, "zero": 1}


def test_failure_in_a_helper(tmp_path):
    helper = """
        def _check(x):
            if x > 9:
                raise ValueError("Far too many items")  # many
    """
    app = App(tmp_path, tool_with("\n_check(x * 2)\nreturn fetch(x)\n", before=helper))
    failed = genai("act", {"x": 5}, error="ValueError: Far too many items")
    assert app.load(failed, genai("act", {"x": 1}, "?")) == {"act": 2, "many": 1}


GRAPH = """
    from langgraph.graph import END, StateGraph
    from langgraph.types import Command, interrupt

    def pick(state):
        if state["score"] > 3:
            return ["review", "audit"]  # both
        return END if done(state) else "review"  # one

    def review(state):
        if state.get("trusted"):
            return {"verdict": "waved through"}  # waved
        answer = interrupt("Approve?")  # asks
        return {"verdict": answer}  # answered

    def audit(state):
        if failed(state):
            return Command(goto="review")  # back
        return Command(goto=END)  # out

    graph = StateGraph(dict)
    graph.add_node("review", review)
    graph.add_node("audit", audit)
    graph.add_conditional_edges("__start__", pick)
"""


def test_routes_and_pauses(tmp_path):
    counts = App(tmp_path, GRAPH).load(
        langsmith("pick", {"score": 5}, ["review", "audit"], kind="chain"),
        langsmith("pick", {"score": 1}, "review", kind="chain"),
        langsmith("pick", None, "review", kind="chain"),
        langsmith("audit", None, {"output": {"goto": "review", "update": None}}, kind="chain"),
        langsmith("review", {"score": 1}, error="GraphInterrupt: Approve?", kind="chain"),
        openinference("review", None, "waved through", kind="CHAIN"),
        langsmith("RunnableSequence", kind="chain"),
    )
    routes = {"both review": 1, "both audit": 1, "one review": 1, "back review": 1}
    assert counts == {"pick": 3, "audit": 1, "review": 2, "asks": 1, "waved": 1} | routes


TEAM = """
    from agents import Agent, GuardrailFunctionOutput, function_tool, input_guardrail

    @function_tool(name_override="search")
    def search_bills(query: str):  # bills
        return find(query)

    @function_tool(name_override="search")
    def search_parcels(query: str):  # parcels
        return track(query)

    @input_guardrail
    def polite(context, agent, text):
        if is_rude(text):
            return GuardrailFunctionOutput(None, tripwire_triggered=True)  # trips
        return GuardrailFunctionOutput(None, tripwire_triggered=False)  # passes

    billing = Agent(name="Billing", tools=[search_bills])
    returns = Agent(name="Returns", tools=[search_parcels], handoffs=[billing])
    triage = Agent(name="Triage", handoffs=[billing, returns], input_guardrails=[polite])
"""


def test_handoffs_guardrails_and_namesakes(tmp_path):
    app, fields = App(tmp_path, TEAM), {"openinference.span.kind": "TOOL", "input.value": "Triage"}
    counts = app.load(
        otlp(span("handoff to Billing", fields), genai("transfer_to_returns"), genai("transfer_to_billing")),
        genai("transfer_to_agent", {"agent_name": "Billing"}, agent="Triage"),
        {"id": "1", "span_data": {"type": "handoff", "from_agent": "Returns", "to_agent": "Billing"}},
        {"id": "2", "span_data": {"type": "guardrail", "name": "polite", "triggered": True}},
        otlp(genai("search", agent="Returns"), genai("search"), genai("transfer_to_returns", agent="Gone")),
    )
    handoffs = {"Triage Billing": 2, "Triage Returns": 1, "Returns Billing": 1}
    assert counts == {"polite": 1, "trips": 1, "parcels": 1} | handoffs
    assert (app.tally.untied, app.tally.unknown_tools) == (3, {})


def test_a_tool_under_its_servers_prefix(tmp_path):
    source = "from fastmcp import FastMCP\nmcp = FastMCP('files')\n@mcp.tool\ndef read(path: str): ...\n"
    assert App(tmp_path, source).load(genai("mcp__files__read")) == {"read": 1}


def test_two_tracers_spans_of_one_call_count_once(tmp_path):
    outer = genai("refund")
    inner = genai("refund", {"order_id": "A", "amount": 900}, parent=outer["spanId"])
    assert App(tmp_path, SHOP).load(inner, outer, genai("refund")) == {"refund": 2, "held": 1}


def test_no_recorded_value_breaks_an_import(tmp_path):
    choose = random.Random(0).choice
    keys = ("x", "text", "args", "kwargs", "output", "content", "type", "goto", "score", "isError", "data")

    def value(depth=3):
        plain = [
            None,
            0,
            -1.5,
            10**400,
            True,
            "",
            "tool",
            "{",
            "{'a': 1",
            "[" * 300,
            "\ud800",
            "null",
            [],
            {},
        ]
        if not depth or choose([True, False, False]):
            return choose(plain)
        inner = {choose(keys): value(depth - 1) for _ in range(choose([1, 2, 3]))}
        return choose([inner, inner, [*inner.values()], json.dumps(inner)])

    app = App(tmp_path, GRAPH)
    for number, body in enumerate([OPAQUE, CAUGHT, RAISES, BUILT_UP, MATCH, FALLS_THROUGH]):
        app.write(tool_with(body).replace("def act", f"def act{number}"), f"act{number}.py")
    names = [*(f"act{number}" for number in range(6)), "pick", "review", "audit"]
    runs = [
        langsmith(choose(names), kind="chain") | {"inputs": value(), "outputs": value(), "error": value(0)}
        for _ in range(3000)
    ]
    counts = app.load(*runs)
    assert sum(counts[name] for name in names) == 3000
