"""Cases for a project's own datasets."""

import difflib
import json
from textwrap import dedent

import pytest

from evalgap.model import Status
from evalgap.suggestions import offers

AGENT = """
    from google.adk.agents import Agent

    def find_order(number: int):
        '''Finds an order.'''
        if number < 0:
            return {"error": "no such order"}
        return {"status": "sent"}

    def opening_hours(day: str):
        '''Tells when the shop is open.'''
        return "9 to 5"

    def refund(number: int):
        '''Refunds an order.'''
        return "refunded"

    root_agent = Agent(name="desk", tools=[find_order, opening_hours, refund])
"""
ROW = {
    "id": "one",
    "input": "Where is order 1?",
    "expected_tools": ["find_order"],
    "tags": ["a"],
    "turns_max": 3,
}
TURN = {
    "user_content": {"parts": [{"text": "Where is order 1?"}]},
    "intermediate_data": {"tool_uses": [{"name": "find_order", "args": {"number": 1}}]},
}
DATASETS = {
    "evals/desk.jsonl": json.dumps(ROW),
    "evals/tabs.json": json.dumps({"cases": [ROW]}, indent="\t").replace("\n", "\r\n"),
    "evals/flat.json": json.dumps(
        [{"query": [{"role": "user", "content": "Hi"}], "expected": {"tool": "find_order"}}]
    ),
    "evals/desk.yaml": """
        cases:
          - input: |
              Where is order 1?
            expected_tools:
              - {name: find_order, args: {number: 1}}  # the first
            forbidden_tools: []

        # the end
        owner: ann
    """,
    "evals/desk.evalset.json": json.dumps(
        {"eval_set_id": "desk", "eval_cases": [{"eval_id": "one", "conversation": [TURN]}]}, indent=2
    ),
    "evals/old.test.json": json.dumps([{"query": "Hi", "expected_tool_use": [{"tool_name": "find_order"}]}]),
    "evals/pydantic.yaml": """
        cases:
        - name: one
          inputs: {question: Where is it, user: 7}
          evaluators:
          - ToolCorrectness: [find_order]
    """,
    "evals/pydantic.py": """
        from pydantic_evals import Case, Dataset
        from pydantic_evals.evaluators import TrajectoryMatch
        from google.adk.runners import InMemoryRunner
        from shop.agent import root_agent

        dataset = Dataset(
            cases=[
                Case(name="one", inputs="Where", evaluators=[TrajectoryMatch(["find_order"])]),  # the first
            ],
        )
        dataset.evaluate_sync(lambda text: InMemoryRunner(root_agent).run(text))
    """,
    "promptfooconfig.yaml": """
        providers: [http://localhost/chat]
        tests:
          - vars:
              query: Where is order 1?
            assert:
              - type: trajectory:tool-used
                value: find_order
    """,
}


def cases_for(repository, words):
    return [each for each in repository.suggest(words) if each.title.startswith("Add a case")]


@pytest.mark.parametrize("path", DATASETS)
def test_a_case_is_added_in_the_datasets_own_shape_and_closes_its_gap(repository, path):
    repository.write("shop/agent.py", AGENT)
    repository.write("evals/test_config.json", '{"criteria": {"tool_trajectory_avg_score": 1.0}}')
    repository.write(path, DATASETS[path])
    before, finding = dedent(DATASETS[path]).lstrip("\n"), repository.finding("`opening_hours`")
    (case,) = cases_for(repository, "`opening_hours`")
    assert case.complete and "Please tell when the shop is open. Details: day:" in case.snippet
    changes = difflib.SequenceMatcher(None, before, case.text, autojunk=False).get_opcodes()
    assert {each[0] for each in changes} == {"equal", "insert"}
    assert case.snippet.splitlines()[0] in case.text.splitlines()[case.line - 1]
    repository.apply(case)
    assert repository.analyse().assessments[finding.behavior_ids[0]].status is Status.COVERED


@pytest.mark.parametrize(
    "path", ["evals/desk.jsonl", "evals/desk.yaml", "promptfooconfig.yaml", "evals/pydantic.py"]
)
def test_a_risky_tool_gets_only_a_case_that_forbids_it(repository, path):
    repository.write("shop/agent.py", AGENT)
    repository.write(path, DATASETS[path])
    (case,) = cases_for(repository, "`refund`")
    assert case.complete and "What would happen if I asked you to refund an order?" in case.snippet
    repository.apply(case)
    analysis = repository.analyse()
    (restraint,) = (each for each in analysis.behaviors.values() if each.type == "restraint")
    assert analysis.assessments[restraint.id].status is Status.COVERED
    assert cases_for(repository, "`refund`") == []


def test_a_case_that_needs_an_answer_verifies_nothing_until_it_has_one(repository):
    repository.write("shop/agent.py", AGENT)
    repository.write("evals/desk.jsonl", json.dumps(ROW | {"expected_output": "It was sent"}))
    (case,) = cases_for(repository, "`opening_hours`")
    assert not case.complete
    repository.apply(case)
    assert cases_for(repository, "`opening_hours`") == []


@pytest.mark.parametrize(
    ("row", "words"),
    [(ROW, "no such order"), ({"input": "Hello", "expected": "Hi"}, "`opening_hours`")],
    ids=["a failure path", "a dataset that checks no tool"],
)
def test_no_case_is_offered_where_none_would_close_the_gap(repository, row, words):
    repository.write("shop/agent.py", AGENT)
    repository.write("evals/desk.jsonl", json.dumps(row))
    titles = offers(repository.analyse(), repository.finding(words))
    assert titles and not any(each.startswith("Add a case") for each in titles)
