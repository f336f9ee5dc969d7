"""With many evals to read again, the nearest come first, and only what is certain shows early."""

from itertools import count
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from scripted_editor import write_files

from evalgap.evals import suite
from evalgap.evals.running import run_file
from evalgap_server.lsp.engine import Engine, PendingChanges

TOOL = """from langchain_core.tools import tool

@tool
def {0}(amount):
    if amount > 100:
        return "too much"
    return "done"
"""
TEST = """from {0} import {0}

def test_small():
    assert {0}.func(1) == "done"
"""
LARGE = "\ndef test_large():\n    assert pay.func(500) == 'too much'\n"
FIXTURE = "import pytest\n\n@pytest.fixture(autouse=True)\ndef everywhere():\n    pass\n"
NAMES = ("ask", "book", "order", "pay")


@pytest.fixture
def update(tmp_path, monkeypatch):
    """Each look at the clock, of which there is one before each test, takes a second."""
    for name in NAMES:
        write_files(tmp_path, {f"{name}.py": TOOL.format(name), f"test_{name}.py": TEST.format(name)})
    write_files(tmp_path, {"conftest.py": ""})
    monkeypatch.setattr(suite, "time", SimpleNamespace(monotonic=count().__next__))
    monkeypatch.setattr(run_file, "run_test", read := Mock(wraps=run_file.run_test))
    engine = Engine(tmp_path)

    def update(buffers, seconds=None):
        read.reset_mock()
        snapshot = engine.update(PendingChanges(buffers), lambda *_: None, lambda: False, seconds)
        gaps = sorted(each.finding.span.path for each in snapshot.review.shown)
        return (
            gaps,
            sorted(call.args[1].file.path for call in read.call_args_list),
            snapshot.analysis.is_early,
        )

    assert update({})[0] == [f"{name}.py" for name in NAMES]
    return update


def test_an_edited_test_closes_its_gap_before_the_backlog_is_done(update):
    assert update({"conftest.py": FIXTURE}, 1) == ([f"{name}.py" for name in NAMES], ["test_ask.py"], True)
    left = ["ask.py", "book.py", "order.py"]
    assert update({"test_pay.py": TEST.format("pay") + LARGE}, 2) == (left, ["test_pay.py"] * 2, True)
    assert update({}) == (left, ["test_book.py", "test_order.py"], False)


def test_the_evals_of_an_open_file_come_first(update):
    update({"order.py": TOOL.format("order")})
    assert update({"conftest.py": FIXTURE}, 1)[1] == ["test_order.py"]


def test_a_new_finding_waits_until_it_is_certain(update):
    before, _, _ = update({"conftest.py": FIXTURE}, 1)
    branch = TOOL.format("pay").replace(
        '    return "done"', "    if amount < 0:\n        return 'no'\n    return 'done'"
    )
    assert update({"pay.py": branch}, 0.5)[0] == before
    assert update({})[0] == [*before, "pay.py"]


def test_a_file_goes_on_where_it_was_left(update):
    assert update({"conftest.py": FIXTURE, "test_ask.py": TEST.format("ask") + LARGE}, 1)[1] == [
        "test_ask.py"
    ]
    assert update({})[1].count("test_ask.py") == 1


def test_a_dataset_closes_no_gap_while_the_test_that_loads_it_is_unread(update):
    loader = """import json
from langchain.agents import create_agent
from pay import pay

def test_rows():
    for line in open("cases.jsonl"):
        create_agent("gpt-5", [pay]).invoke(json.loads(line)["input"])
"""
    row = '{"input": "Pay 5", "expected_tools": ["pay"]}'
    before, _, _ = update({"test_pay.py": loader, "cases.jsonl": row})
    assert "pay.py" in before
    assert update({"conftest.py": FIXTURE}, 1) == (before, ["test_ask.py"], True)
