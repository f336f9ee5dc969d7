"""After any edits, whenever the buffers parse, the server shows what a fresh scan finds."""

import asyncio
import random
import shutil

import pytest
from lsprotocol import types
from scripted_editor import PROJECT, TEST_OF_ZERO, TESTS, TOOLS, ZERO, scan, write_files

from evalgap.syntax import parses

pytestmark = pytest.mark.asyncio

FIXTURE = "import pytest\n\n\n@pytest.fixture\ndef amount():\n    return {}\n"
BY_FIXTURE = """\
import pytest
from app import refund


def test_refused(amount):
    with pytest.raises(Exception):
        refund.invoke({"amount": amount})
"""
GRAPH = """\
from langgraph.graph import END, StateGraph
from app.limits import LIMIT


def work(state):
    return {"done": True}


def route(state):
    if state["risk"] > LIMIT:
        return "work"
    return END


graph = StateGraph(dict)
graph.add_node("work", work)
graph.add_conditional_edges("work", route)
"""
ROUTE_TEST = "from app.graph import route\n\n\ndef test_route():\n    assert route({'risk': 50})\n"

VERSIONS = {
    "app/tools.py": [
        TOOLS,
        "# Moved down.\n\n" + TOOLS,
        TOOLS.replace("lookup", "cancel_order"),
        TOOLS.replace("amount <= 0", "amount < 10"),
        "from app.limits import LIMIT\n" + TOOLS.replace("1000", "LIMIT"),
        TOOLS.replace("@tool\ndef refund", "def refund"),
        TOOLS.replace(ZERO, f"{ZERO}  # evalgap: ignore checked upstream"),
    ],
    "app/__init__.py": ["", "from app.tools import refund\n", "from app.more.tools import *\n"],
    "app/limits.py": ["LIMIT = 1\n", "LIMIT = 1000\n"],
    "app/more/tools.py": [TOOLS, TOOLS.replace("refund", "charge")],
    "app/graph.py": [GRAPH, GRAPH.replace('graph.add_conditional_edges("work", route)\n', "")],
    "tests/test_tools.py": [
        TESTS,
        TESTS + TEST_OF_ZERO,
        TESTS.replace(' == "refunded"', " is not None"),
        TESTS.replace("app.tools", "app.more.tools"),
        TESTS.replace("def test_", "@pytest.mark.skip\ndef test_"),
    ],
    "tests/test_fixture.py": [BY_FIXTURE, BY_FIXTURE.replace("Exception", "PermissionError")],
    "tests/test_graph.py": [ROUTE_TEST, ROUTE_TEST.replace("})", "}) == 'work'")],
    "tests/conftest.py": [FIXTURE.format(0), FIXTURE.format(5000), ""],
    "evals/cases.jsonl": ['{"input": "Where is it?", "expected": {"tool": "lookup"}}\n', ""],
}
SAVED_ONLY = {
    "evalgap.toml": [
        "",
        'exclude = ["tests/test_tools.py"]',
        'include = ["app/**"]',
        'exclude = ["app/more"]',
    ],
    ".gitignore": ["", "more/\n", "conftest.py\n"],
}


async def act(editor, chance):
    """Does one thing that a user or git might, without waiting for an analysis. Returns what it did."""
    action = chance.choice(
        ["type"] * 4 + ["break", "save", "close", "write", "write", "delete", "configure", "drop"]
    )
    name = chance.choice(list(VERSIONS))
    text = chance.choice(VERSIONS[name])
    # The server tells an edited text from a saved one by the file, so it has to look before that changes.
    if action in ("write", "delete", "drop") and editor.buffers:
        await editor.lenses()
    if action == "type":
        editor.type(name, text)
    elif action == "break" and name.endswith(".py"):
        editor.type(name, text[: chance.randrange(len(text) + 1)] + "(")
    elif action in ("save", "close") and editor.buffers:
        name = chance.choice(list(editor.buffers))
        getattr(editor, action)(name)
    elif action in ("write", "configure"):
        if action == "configure":
            name = chance.choice(list(SAVED_ONLY))
            text = chance.choice(SAVED_ONLY[name])
        write_files(editor.root, {name: text})
        editor.report(name)
    elif action == "delete":
        (editor.root / name).unlink(missing_ok=True)
        editor.report(name, types.FileChangeType.Deleted)
    elif action == "drop":
        name = chance.choice(["app/more", "tests", "evals"])
        shutil.rmtree(editor.root / name, ignore_errors=True)
        editor.report(name, types.FileChangeType.Deleted)
    return action, name, text


@pytest.mark.parametrize("seed", range(4))
async def test_the_server_shows_what_a_fresh_scan_finds(start, tmp_path, seed):
    chance = random.Random(seed)
    editor = await start(PROJECT | {name: chance.choice(texts) for name, texts in VERSIONS.items()})
    story, results = [], set()
    for turn in range(10):
        for _ in range(chance.randint(1, 6)):
            story.append(await act(editor, chance))
            await asyncio.sleep(chance.choice([0, 0, 0.005]))
        for name, text in list(editor.buffers.items()):
            if name.endswith(".py") and not parses(text):
                await editor.settle()
                editor.type(name, chance.choice(VERSIONS[name]))
        await editor.settle()

        copy = shutil.copytree(editor.root, tmp_path / f"copy{turn}")
        write_files(copy, {name: editor.buffers[name] for name in editor.unsaved})
        found = {(f["path"], f["line"], f["id"], f["severity"], f["message"]) for f in scan(copy)["findings"]}
        shown = {
            (name, each.range.start.line + 1, each.data["finding_id"], each.data["severity"], each.message)
            for name, diagnostics in editor.diagnostics.items()
            for each in diagnostics
        }
        assert shown == found, story
        results.add(frozenset(found))
    assert len(results) > 2, "the edits should have mattered"
