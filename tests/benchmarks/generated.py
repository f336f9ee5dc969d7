"""Projects that grow in one direction each. In every one, some outcome is covered and some is a gap."""

import json

IMPORT = "from langchain_core.tools import tool\n"
TOOL = '''

@tool
def refund_{n}(order: str, amount: int) -> str:
    """Refund an order."""
    if amount <= 0:
        raise ValueError("amount must be positive")
    if not order:
        return "Error: no such order"
    return f"Refunded {{amount}} on {{order}}"
'''
TEST = """

def test_refund_{n}():
    assert tools.refund_{tool}.invoke({{"order": "A{n}", "amount": {n} + 1}}).startswith("Refunded")
"""
HELPER = """

def helper_{n}(values, factor={n}):
    total = 0
    for value in values:
        if value > factor:
            total += value * factor
        else:
            total -= len(str(value))
    return total
"""
HELPER_TEST = """

def test_helper_{n}():
    values = [
        {n} + 1,
        {n} + 2,
    ]
    expected = sum(values) * {n}
    result = module.helper_{n}(values)
    assert result == expected
"""
GRAPH = """

def plan(state):
    return {"messages": ["planned"]}


def route(state):
    if len(state["messages"]) > 3:
        return "tools"
    return END


def build():
    builder = StateGraph(MessagesState)
    builder.add_node(plan).add_node("tools", ToolNode([refund_0]))
    builder.add_edge(START, "plan").add_edge("tools", END)
    builder.add_conditional_edges("plan", route, ["tools", END])
    return builder.compile()
"""
GRAPH_IMPORTS = """from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
"""
GRAPH_TEST = """from app{n}.graph import build


def test_graph():
    assert build().invoke({{"messages": ["hi"]}})["messages"][-1].content == "planned"
"""


def repeat(template, count, **fields):
    return "".join(template.format(n=n, **fields) for n in range(count))


def agent(tools, tests):
    cases = "".join(TEST.format(n=n, tool=n % tools) for n in range(tests))
    return {
        "app/__init__.py": "",
        "app/tools.py": IMPORT + repeat(TOOL, tools),
        "tests/test_tools.py": "from app import tools\n" + cases,
    }


def many_lines(count):
    """Each 4,000 lines are a package with five tools, 200 plain functions, and the tests of both."""
    files = {}
    for number in range(count // 4000):
        package = f"app{number}"
        for path, text in agent(tools=5, tests=5).items():
            path = path.replace("app/", f"{package}/").replace("tests/", f"tests/{package}/")
            files[path] = text.replace("from app ", f"from {package} ")
        for name in ("a", "b", "c", "d"):
            files[f"{package}/{name}.py"] = repeat(HELPER, 50)
            header = f"from {package} import {name} as module\n"
            files[f"tests/{package}/test_{name}.py"] = header + repeat(HELPER_TEST, 50)
    return files


def many_tests(count):
    return agent(tools=10, tests=count)


def many_tools(count):
    return agent(tools=count, tests=count)


def many_rows(count):
    rows = (
        {"input": f"Refund order {n}", "expected": "Refunded", "expected_tools": [f"refund_{n % 10}"]}
        for n in range(count)
    )
    return agent(tools=11, tests=0) | {"evals/cases.jsonl": "".join(f"{json.dumps(row)}\n" for row in rows)}


def many_graphs(count):
    """Each is in a package of its own, and all use the same names."""
    files = {}
    for n in range(count):
        files[f"app{n}/graph.py"] = IMPORT + GRAPH_IMPORTS + repeat(TOOL, 1) + GRAPH
        files[f"tests/app{n}/test_graph.py"] = GRAPH_TEST.format(n=n)
    return files


DIRECTIONS = {
    "lines": (many_lines, 400_000),
    "tests": (many_tests, 2_000),
    "tools": (many_tools, 100),
    "rows": (many_rows, 10_000),
    "graphs": (many_graphs, 60),
}
"""How to make each kind of project, and its ordinary large size."""


def write_project(root, files):
    for name, text in {"evalgap.toml": "", **files}.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root
