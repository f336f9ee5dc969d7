"""Evals that can show nothing new are not read, or not read again."""

import pytest

from evalgap.evals.formats.pytest.session import Session
from evalgap.files import Disk
from evalgap.model import Status
from evalgap.workspace import Workspace

TOOLS = """
from langchain_core.tools import tool

@tool
def refund(amount: int) -> str:
    return "refunded"
"""
RUNNER = """
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tools import refund
{otherwise}
def run(step: "refund"):
    return step.invoke({{"amount": 1}})
"""
RUNNER_TESTS = """
from runner import run
from tools import refund

def test_with_a_stand_in(mocker):
    assert run(mocker.Mock())

def test_with_the_tool():
    assert run(refund) == "refunded"
"""
LONG_HELPER = "def helper(callback):\n" + "    print(1)\n" * 200


@pytest.fixture
def readings(monkeypatch):
    """The name of the test, each time that one is read."""
    names, run = [], Session.run

    def counted(session, *arguments):
        names.append(session.item.name)
        run(session, *arguments)

    monkeypatch.setattr(Session, "run", counted)
    return names


def workspace_of(root, **files):
    for name, text in files.items():
        (root / f"{name}.py").write_text(text)
    return Workspace(Disk(root), read_everything=False)


def statuses(workspace):
    return {each.status for each in workspace.analyse().assessments.values()}


def test_an_import_for_type_checkers_gives_a_test_no_unit(tmp_path, readings):
    workspace = workspace_of(tmp_path, tools=TOOLS, runner=RUNNER.format(otherwise=""), test_it=RUNNER_TESTS)
    assert statuses(workspace) == {Status.COVERED}
    assert readings == ["test_with_the_tool"]


@pytest.mark.parametrize(
    "otherwise",
    ["else:\n    refund = load('tools')", "from tools import refund", "refund = __import__('tools').refund"],
)
def test_a_name_that_may_be_bound_at_run_time_too_does(tmp_path, readings, otherwise):
    workspace = workspace_of(tmp_path, tools=TOOLS, runner=RUNNER.format(otherwise=""), test_it=RUNNER_TESTS)
    workspace.analyse()
    workspace.set_buffer("runner.py", RUNNER.format(otherwise=otherwise))
    workspace.analyse()
    assert "test_with_a_stand_in" in readings


@pytest.mark.parametrize(("callback", "count"), [("other", 1), ("pay", 2)])
def test_only_a_doubt_that_leads_to_a_unit_costs_a_thorough_reading(tmp_path, readings, callback, count):
    app = f"""
from helpers import helper
from tools import refund

def other(): pass
def pay(): refund.invoke({{"amount": 1}})
def start():
    helper({callback})
    return refund
"""
    test = "from app import start\ndef test_start():\n    assert start()"
    workspace_of(tmp_path, tools=TOOLS, helpers=LONG_HELPER, app=app, test_it=test).analyse()
    assert len(readings) == count


def test_an_eval_that_runs_out_of_steps_before_any_unit_is_read_once(tmp_path, readings):
    app = """
from helpers import helper
from tools import refund

def pay(): return refund.invoke({"amount": 1})
def start():
    helper(None)
    for _ in range(120):
        for _ in range(120):
            a = 1; b = 2; c = 3
    return pay()
"""
    test = "from app import start\ndef test_start():\n    assert start() == 'refunded'"
    workspace = workspace_of(tmp_path, tools=TOOLS, helpers=LONG_HELPER, app=app, test_it=test)
    assert statuses(workspace) == {Status.UNAVAILABLE}
    assert readings == ["test_start"]


CLASS_TOOL = """
class Tool{0}(Tool):
    name = "tool_{0}"

    def execute(self):
        return "done {0}"
"""
BASE_TOOL = """
class Tool:
    def to_schema(self):
        return {"type": "function", "function": {"name": self.name, "parameters": {}}}

def offer(client, tools):
    return client.chat.completions.create(model="m", tools=[each.to_schema() for each in tools])
"""


def test_reading_a_tools_schema_past_the_limit_leaves_no_doubt(tmp_path):
    app = """
from tools import Tool0

def start():
    tool = Tool0()
    for _ in range(120):
        for _ in range(120):
            a = 1; b = 2; c = 3
    return tool.to_schema()
"""
    test = "from app import start\ndef test_start():\n    assert start()"
    workspace = workspace_of(tmp_path, tools=BASE_TOOL + CLASS_TOOL.format(0), app=app, test_it=test)
    assert statuses(workspace) == {Status.POTENTIALLY_UNCOVERED}


@pytest.mark.parametrize(("count", "status"), [(2, Status.UNAVAILABLE), (9, Status.POTENTIALLY_UNCOVERED)])
def test_text_that_lists_many_tools_picks_none(tmp_path, count, status):
    tools = BASE_TOOL + "".join(map(CLASS_TOOL.format, range(count)))
    app = f"""
from helpers import helper
from tools import Tool0

def start():
    return Tool0 and helper({[f"tool_{each}" for each in range(count)]}).execute()
"""
    test = "from app import start\ndef test_start():\n    assert start()"
    assert statuses(workspace_of(tmp_path, tools=tools, helpers=LONG_HELPER, app=app, test_it=test)) == {
        status
    }


COSTLY_CONFTEST = """
import pytest

@pytest.fixture(autouse=True)
def start():
    for row in range(900):
        for column in range({columns}):
            pass
"""
REFUND_TESTS = "from tools import refund\n" + "".join(
    f"def test_{number}(): assert refund.invoke({{'amount': 1}}) == 'refunded'\n" for number in range(3)
)


def test_costly_autouse_fixtures_are_read_once(tmp_path, monkeypatch):
    fixtures, set_up = [], Session._set_up
    monkeypatch.setattr(Session, "_set_up", lambda *given: fixtures.append(given[1].name) or set_up(*given))
    conftest = COSTLY_CONFTEST.format(columns=2)
    workspace = workspace_of(
        tmp_path, tools=TOOLS, conftest=conftest, test_a=REFUND_TESTS, test_b=REFUND_TESTS
    )
    assert statuses(workspace) == {Status.COVERED}
    assert fixtures == ["start"]


def test_autouse_fixtures_do_not_use_up_the_steps_of_a_test(tmp_path):
    conftest = COSTLY_CONFTEST.format(columns=50)
    assert statuses(workspace_of(tmp_path, tools=TOOLS, conftest=conftest, test_a=REFUND_TESTS)) == {
        Status.COVERED
    }
