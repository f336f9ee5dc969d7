"""Each framework's tools are called its own way. check_fixtures.py runs such calls for real."""

import pytest

BODY = """
def pay(amount: int):
    if amount < 0:
        raise ValueError("negative amount")
    return "paid"
"""
FORMS = [
    ("from langchain_core.tools import tool\n@tool", "", 'pay.invoke({"amount": -1})'),
    ("from langchain_core.tools import tool\n@tool", "async ", 'asyncio.run(pay.ainvoke({"amount": -1}))'),
    ("from crewai.tools import tool\n@tool('Pay')", "", "pay.run(amount=-1)"),
    ("from agents import function_tool\n@function_tool", "", "pay.__wrapped__(amount=-1)"),
    ("from agno.tools import tool\n@tool", "", "pay.entrypoint(amount=-1)"),
    ("from strands import tool\n@tool", "", "pay(amount=-1)"),
    ("from smolagents import tool\n@tool", "", "pay(amount=-1)"),
    ("from pydantic_ai import Agent\nagent = Agent('m')\n@agent.tool_plain", "", "pay(amount=-1)"),
]


@pytest.mark.parametrize(("header", "kind", "call"), FORMS, ids=[each[0].split()[1] for each in FORMS])
def test_a_tool_is_called_as_its_framework_needs(repository, header, kind, call):
    repository.write("shop/tools.py", f"{header}\n{kind}{BODY.lstrip()}")
    suggestion = repository.suggest("`")[0]
    assert suggestion.complete
    assert f"        {call}\n" in suggestion.snippet


def test_a_pause_is_tested_in_a_graph(repository):
    repository.write(
        "shop/graph.py",
        """
        from langgraph.graph import MessagesState, StateGraph
        from langgraph.types import interrupt

        def review(state: MessagesState):
            answer = interrupt("Is this fine?")
            return {"messages": [answer]}

        StateGraph(MessagesState).add_node("review", review)
        """,
    )
    suggestion = repository.suggest("`review`")[0]
    assert suggestion.complete, suggestion.snippet
    assert 'assert "__interrupt__" in result' in suggestion.snippet


@pytest.mark.parametrize(
    "source",
    [
        "from agents import Agent\nbilling = Agent(name='billing')\n"
        "desk = Agent(name='desk', handoffs=[billing])",
        "from google.adk import Agent\nbilling = Agent(name='billing')\n"
        "desk = Agent(name='desk', sub_agents=[billing])",
    ],
    ids=["openai agents", "adk"],
)
def test_a_declared_handoff_waits_for_its_request(repository, source):
    repository.write("shop/team.py", source)
    (suggestion,) = repository.suggest("billing")
    assert not suggestion.complete
    repository.apply(suggestion)
    assert repository.suggest("billing") == []
    start, end = suggestion.text.index("@pytest.mark.skip"), suggestion.text.index("def test_")
    repository.write(suggestion.path, suggestion.text[:start] + suggestion.text[end:])
    assert not repository.analyse().findings
