"""No file makes the analysis fail, and a fault of ours spoils only the file in which it arises."""

from importlib import import_module

import pytest
from crashes import models, mutants, prefixes
from mutants import Memory

from evalgap.model import EvalgapError, Status
from evalgap.suggestions import suggest
from evalgap.workspace import Workspace

TOOL = """\
from langchain_core.tools import tool

@tool
def {0}(amount: int) -> str:
    if amount < 0:
        raise ValueError("negative")
    return "done"
"""
FILES = {
    "good.py": TOOL.format("lookup"),
    "bad.py": TOOL.format("refund"),
    "other.py": TOOL.format("cancel"),
    "test_bad.py": "from other import cancel\ndef test_it():\n    assert cancel.func(1) == 'done'\n",
    "evals/bad.jsonl": '{"input": "a", "expected_tool_calls": [{"name": "refund", "args": {"amount": 1}}]}\n',
}
STAGES = {
    "index.source.parse": ("bad.py", lambda path, text: path),
    "interpreter.execution.statements.run_forgivingly": (
        "bad.py",
        lambda vm, block, scope: scope.module.file.path,
    ),
    "interpreter.exploration.main_block": ("bad.py", lambda file: file.path),
    "reachability.names.names_using": ("bad.py", lambda file, names: file.path),
    "reachability.names.links_of": ("bad.py", lambda codebase, file: file.text and file.path),
    "reachability.names.idle_methods": ("bad.py", lambda file, *_: file.path),
    "behaviors.catalog.build_unit": ("bad.py", lambda definition, facts: definition.key.path),
    "evals.running.run_file.collect": (
        "test_bad.py",
        lambda vm, module: module.file.text and module.file.path,
    ),
    "evals.running.run_file.run_test": ("test_bad.py", lambda vm, module, item: module.file.path),
    "evals.dataset_loader.DataFile": ("evals/bad.jsonl", lambda path, codebase: path),
    "evals.running.replays.run_case": ("bad.py", lambda *arguments: arguments[4].path),
    "matching.verdicts.unit_findings": ("bad.py", lambda entry, *_: entry.definition.key.path),
}


def break_stage(monkeypatch, name, is_hit):
    module, _, function = f"evalgap.{name}".rpartition(".")
    real = getattr(import_module(module), function)

    def broken(*arguments):
        if is_hit(*arguments):
            raise TypeError("planted")
        return real(*arguments)

    monkeypatch.setattr(f"evalgap.{name}", broken)


@pytest.mark.parametrize("stage", STAGES)
def test_a_fault_in_any_stage_is_a_problem_of_one_file(monkeypatch, stage):
    path, path_of = STAGES[stage]
    break_stage(monkeypatch, stage, lambda *arguments: path_of(*arguments) == path)
    workspace = Workspace(Memory(FILES))
    analysis = workspace.analyse()
    assert {each.path for each in analysis.problems if "planted" in each.message} == {path}
    assert not analysis.complete
    status = {unit.subject: analysis.assessments[id].status for id, unit in analysis.units.items()}
    assert "lookup" in status
    assert status["cancel"] is (Status.UNAVAILABLE if path == "test_bad.py" else Status.COVERED)
    assert status.get("refund") is not Status.POTENTIALLY_UNCOVERED

    monkeypatch.undo()
    mended = {path: FILES[path].replace("1", "2").replace("negative", "below zero")}
    workspace.set_buffer(path, mended[path])
    assert workspace.analyse() == Workspace(Memory(FILES | mended)).analyse()


def test_a_fault_in_taking_in_an_edit_spoils_only_that_file(monkeypatch):
    workspace = Workspace(Memory(FILES))
    workspace.analyse()
    break_stage(monkeypatch, "index.codebase.changed_parts", lambda *_: True)
    workspace.set_buffer("bad.py", TOOL.format("repay"))
    analysis = workspace.analyse()
    assert {each.path for each in analysis.problems if "planted" in each.message} == {"bad.py"}
    assert {unit.subject for unit in analysis.units.values()} == {"lookup", "cancel"}


def test_a_fault_of_no_one_file_is_a_problem_of_the_root(monkeypatch):
    break_stage(monkeypatch, "stages.build_catalog", lambda *_: True)
    analysis = Workspace(Memory(FILES)).analyse()
    assert [(each.path, "planted" in each.message) for each in analysis.problems] == [(".", True)]
    assert not analysis.complete


def test_the_callers_own_error_is_not_taken_for_a_fault():
    with pytest.raises(ZeroDivisionError):
        Workspace(Memory(FILES)).analyse(progress=lambda *_: 1 / 0)


@pytest.mark.parametrize(
    "code",
    [
        "return",
        "from crewai.flow import Flow\nFlow().state",
        "from unittest.mock import Mock\nMock().__getattr__(1)",
        "class A:\n    return",
        "from langgraph.graph import StateGraph\nStateGraph.add_node('a', 'b')",
        "from pydantic_ai import Agent\nwith Agent.override():\n    pass",
        "from ragas.metrics import ToolCallF1\nToolCallF1(args={}).score()",
        "from langgraph.func import task\ntask(odd, func=1)",
    ],
)
def test_code_that_could_not_run_is_no_fault(code):
    analysis = Workspace(Memory({"app.py": TOOL.format("refund") + code})).analyse()
    assert (len(analysis.units), analysis.problems) == (1, ())


def test_a_decision_whose_branch_is_a_plain_edge_is_followed():
    app = """from pydantic_graph import GraphBuilder
g = GraphBuilder()
@g.step
async def go(ctx): return 1
g.add(g.edge_from(g.start_node).to(go), g.edge_from(go).to(g.decision().branch(g.edge_from(go))))
"""
    test = "from app import g\nasync def test_go():\n    assert await g.build().run() == 1"
    analysis = Workspace(Memory({"app.py": app, "test_app.py": test})).analyse()
    assert (len(analysis.units), analysis.problems) == (1, ())


def test_a_router_with_an_empty_map_is_found():
    code = "from langgraph.graph import Graph\nGraph().add_conditional_edges('a', lambda _: 'b', {})"
    analysis = Workspace(Memory({"app.py": code})).analyse()
    assert (len(analysis.units), analysis.problems) == (1, ())


@pytest.mark.parametrize("mark", ["(start() if odd else listen('a'))", "start()"])
def test_a_flow_step_that_is_marked_by_a_call_is_found(mark):
    imports = "from crewai.flow import Flow, listen, start"
    code = f"{imports}\ndef go(self): pass\nclass Trip(Flow):\n    step = {mark}(go)"
    analysis = Workspace(Memory({"app.py": code})).analyse()
    assert (len(analysis.units), analysis.problems) == (1, ())


@pytest.mark.slow
def test_seeded_mutations_bring_out_no_fault():
    assert [(name, found) for name, found in mutants(400) if found] == []


def test_odd_arguments_to_libraries_bring_out_no_fault():
    assert [(name, found) for name, found in models(200) if found] == []


def test_a_fault_while_drafting_is_named(monkeypatch):
    workspace = Workspace(Memory(FILES))
    analysis = workspace.analyse()
    break_stage(monkeypatch, "suggestions.drafting.Drafting", lambda *_: True)
    with pytest.raises(EvalgapError, match=f"{analysis.findings[0].span}.*planted"):
        suggest(workspace, analysis, analysis.findings[0])


@pytest.mark.slow
def test_half_typed_files_bring_out_no_fault():
    assert [(name, found) for name, found in prefixes(stride=397) if found] == []
