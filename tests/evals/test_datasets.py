"""Datasets as people save them, at size, and while they are edited."""

import json

import pytest

from evalgap.evals import dataset_loader
from evalgap.evals.datasets.datafile import PROBE
from evalgap.files import Disk
from evalgap.model import Status
from evalgap.workspace import Workspace

AGENT = """from pydantic_ai import Agent
agent = Agent("openai:gpt-5")
@agent.tool_plain
def find_order(number):
    return number
@agent.tool_plain
def opening_hours():
    return "9 to 5"
"""
ROW = {"input": "Where is José's order?", "expected_tools": ["find_order"]}
SAMPLES = {
    "jsonl": '{"input": "Hello", "expected": "Hi"}\n' + json.dumps(ROW, ensure_ascii=False) + "\n",
    "json": '[{"input": "Hello", "expected": "Hi"},\n' + json.dumps(ROW, ensure_ascii=False) + "]\n",
    "yaml": f"- {{input: Hello, expected: Hi}}\n- input: {ROW['input']}\n  expected_tools: [find_order]\n",
    "csv": f"input,expected_tools\n{ROW['input']},find_order\nHello,\n",
}


class Watched(Disk):
    """Notes the limit of each read."""

    def __init__(self, root):
        super().__init__(root)
        self.dependencies = []

    def read(self, path, limit=-1):
        self.dependencies.append((path, limit))
        return super().read(path, limit)


def workspace_of(root, files):
    for path, content in {"agent.py": AGENT, **files}.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Workspace(Watched(root))


def verdict(analysis, name="find_order"):
    (unit,) = (each for each in analysis.units.values() if each.subject == name)
    return analysis.assessments[unit.id]


@pytest.mark.parametrize("suffix", SAMPLES)
@pytest.mark.parametrize(
    ("start", "newline", "spell"),
    [("", "\n", str), ("\ufeff", "\r\n", str), ("", "\r", str), ("", "\n", str.upper)],
)
def test_a_file_as_saved_reads_like_a_clean_one(tmp_path, suffix, start, newline, spell):
    files = {f"data/orders.{spell(suffix)}": start + SAMPLES[suffix].replace("\n", newline)}
    analysis = workspace_of(tmp_path, files).analyse()
    assert (analysis.eval_total, analysis.problems) == (2, ())
    assert [(each.verifies, each.eval.span.line) for each in verdict(analysis).evidence] == [(True, 2)]


@pytest.mark.parametrize("suffix", SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_and_leaves_only_its_tools_in_doubt(tmp_path, suffix, encoding):
    analysis = workspace_of(tmp_path, {f"data/orders.{suffix}": SAMPLES[suffix].encode(encoding)}).analyse()
    assert [each.message for each in analysis.problems] == ["This file is not UTF-8 text"]
    assert verdict(analysis).status is Status.UNAVAILABLE
    assert verdict(analysis, "opening_hours").status is Status.POTENTIALLY_UNCOVERED


@pytest.mark.parametrize("text", ['"a\u2028b\x85c"', r'"\ud800"', "[" * 300 + "]" * 300])
def test_odd_values_in_a_row(tmp_path, text):
    call = f'{{"name": "find_order", "args": {{"number": {text}}}}}'
    row = f'{{"name": {text}, "input": {text}, "expected_tools": [{call}]}}\n'
    analysis = workspace_of(tmp_path, {"orders.jsonl": row * 2}).analyse()
    assert (analysis.eval_total, analysis.problems, verdict(analysis).status) == (2, (), Status.COVERED)


ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (
            "orders.yaml",
            f"input: &a0 x\nexpected_tools: [find_order]\n{ALIASES}",
            "limit of 1,000,000 values",
        ),
        ("orders.yaml", "input: x\nexpected_tools: &all [find_order, *all]\n", "limit of 1,000,000 values"),
        ("orders.yaml", "input: x\nexpected_tools: [find_order, " + "[" * 100_000, "YAML"),
        (
            "orders.json",
            '{"input": 1, "expected_tools": ["find_order", ' + "[" * 100_000,
            "nested too deeply",
        ),
    ],
    ids=["aliases", "cycle", "deep YAML", "deep JSON"],
)
def test_input_past_a_limit_is_a_named_problem(tmp_path, name, text, words):
    analysis = workspace_of(tmp_path, {f"evals/{name}": text}).analyse()
    assert [words in each.message for each in analysis.problems] == [True]
    assert verdict(analysis).status is Status.UNAVAILABLE


def test_application_data_is_only_peeked_at(tmp_path):
    products = json.dumps([{"name": f"kettle {n}", "text": "required reading"} for n in range(2000)])
    workspace = workspace_of(tmp_path, {f"data/products.{suffix}": products for suffix in SAMPLES})
    assert workspace.analyse().eval_total == 0
    reads = [limit for path, limit in workspace.contents.source.dependencies if path.startswith("data/")]
    assert reads == [PROBE] * len(SAMPLES)


@pytest.mark.parametrize("files", [1, 50])
def test_what_is_matched_after_an_edit_does_not_grow_with_the_rows(tmp_path, monkeypatch, files):
    rows = [
        {"input": n, "expected_tools": [{"name": "find_order", "args": {"number": n}}]} for n in range(5000)
    ]
    texts = {f"evals/{n}.json": json.dumps(rows[n::files]) for n in range(files)}
    workspace, handed_on = workspace_of(tmp_path, texts), []
    assert "5000 evals run this agent" in verdict(workspace.analyse(), "opening_hours").reason
    add_to = dataset_loader.Datasets.add_to
    monkeypatch.setattr(
        dataset_loader.Datasets, "add_to", lambda *args: (add_to(*args), handed_on.append(args[1]))
    )
    monkeypatch.setattr(dataset_loader, "summarise", None)
    workspace.set_buffer("agent.py", AGENT.replace("return number", "return [number]"))
    assert verdict(workspace.analyse()).status is Status.COVERED
    (dataset,) = handed_on[0].datasets.values()
    cases = dataset.names["find_order"]
    assert len(cases.expected) + len(cases.unguided) + len(cases.replays) <= 140


def test_edits_to_what_a_dataset_rests_on_equal_a_fresh_scan(tmp_path):
    turns = [{"query": "Where is A1?", "expected_tool_use": [{"tool_name": "find_order"}]}]
    config = "providers: [http://localhost/chat]\ntests: file://prompts/*.yaml\n"
    files = {"eval/orders.test.json": json.dumps(turns), "promptfooconfig.yaml": config}
    workspace = workspace_of(tmp_path, files)
    (tmp_path / "prompts").mkdir()
    covered, uncovered = Status.COVERED, Status.POTENTIALLY_UNCOVERED
    for path, text, expected in [
        ("eval/test_config.json", '{"criteria": {"response_match_score": 1}}', uncovered),
        ("prompts/a.yaml", "- assert: [{type: tool-call-f1, value: find_order}]", covered),
        ("prompts/a.yaml", "- assert: [{type: contains, value: find_order}]", uncovered),
        ("eval/test_config.json", None, covered),
        ("eval/orders.test.json", None, uncovered),
    ]:
        workspace.analyse()
        (tmp_path / path).write_text(text) if text else (tmp_path / path).unlink()
        workspace.refresh([path])
        assert workspace.analyse() == Workspace(Disk(tmp_path)).analyse()
        assert verdict(workspace.analyse()).status is expected, path


UNIT_TEST = "from agent import find_order\ndef test_order():\n    assert find_order(1) == 1\n"


@pytest.mark.parametrize(
    ("files", "sentence"),
    [
        ({}, ""),
        ({"test_order.py": UNIT_TEST}, "Verified by a unit test only."),
        ({"orders.csv": SAMPLES["csv"]}, "Verified by an agent-level eval only."),
        (
            {"test_order.py": UNIT_TEST, "orders.csv": SAMPLES["csv"]},
            "Verified by both a unit test and an agent-level eval.",
        ),
    ],
)
def test_the_level_that_verifies_a_tool(tmp_path, files, sentence):
    assert verdict(workspace_of(tmp_path, files).analyse()).verified_by == sentence


def notebook(indent, picture="iVBOR"):
    shown = {"data": {"image/png": picture, "application/json": {"source": [1, 2]}}}
    cells = [
        {"cell_type": "markdown", "source": ["# Orders"]},
        {"cell_type": "code", "outputs": [shown], "source": ["%matplotlib inline\n", "import agent"]},
        {"cell_type": "code", "source": ["found = agent.find_order('A1')\n", "assert found == 'A1'"]},
    ]
    return json.dumps({"cells": cells}, indent=indent)


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_is_placed_at_its_assertion(tmp_path, indent):
    (evidence,) = verdict(workspace_of(tmp_path, {"try.ipynb": notebook(indent)}).analyse()).evidence
    assert (evidence.verifies, evidence.eval.name) == (True, "try.ipynb (cell 3)")
    assert "assert found" in notebook(indent).splitlines()[evidence.eval.span.line - 1]


def test_new_outputs_in_a_notebook_change_nothing(tmp_path):
    workspace = workspace_of(tmp_path, {"try.ipynb": notebook(1)})
    before = workspace.analyse()
    (tmp_path / "try.ipynb").write_text(notebook(1, "A" * 100_000))
    workspace.refresh(["try.ipynb"])
    assert workspace.analyse() is before


def test_a_broken_notebook_is_named_and_gives_no_finding(tmp_path):
    analysis = workspace_of(tmp_path, {"try.ipynb": notebook(1)[:-20]}).analyse()
    assert [each.path for each in analysis.problems] == ["try.ipynb"]
    assert verdict(analysis).status is Status.UNAVAILABLE


def test_an_unclear_switch_is_named(tmp_path):
    files = {"orders.csv": "input,expected_tools,Skip\nWhere?,find_order,FAUX\n"}
    (problem,) = workspace_of(tmp_path, files).analyse().problems
    assert (problem.path, problem.line) == ("orders.csv", 2)
    assert "`skip` holds 'FAUX'" in problem.message
