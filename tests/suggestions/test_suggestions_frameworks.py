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


CLIENT_TEST = """
    import pytest
    from fastmcp import Client
    from fastmcp.exceptions import ToolError
    from shop.tools import server

    @pytest.mark.asyncio
    async def test_ping():
        async with Client(server) as client:
            assert (await client.call_tool("ping", {})).data == "pong"
"""


def test_a_tool_is_called_through_the_mcp_client_that_its_neighbour_is(repository):
    repository.tools("""
        import json
        from fastmcp import Context

        @server.tool
        async def ping(ctx: Context):
            return "pong"

        @server.tool
        async def pay(ctx: Context, amount: int):
            if amount < 0:
                raise ValueError("negative amount")
            return json.dumps({"status": "paid"})
    """)
    repository.write("tests/test_server.py", CLIENT_TEST)
    suggestion = repository.suggest("`pay`")[0]
    assert suggestion.complete
    assert 'client.call_tool("pay", {"amount": -1})' in suggestion.snippet
    assert 'pytest.raises(ToolError, match="negative amount")' in suggestion.snippet
    assert 'json.loads(result.content[0].text) == {"status": "paid"}' in suggestion.snippet
    assert "from mcp" not in suggestion.text


def test_made_up_arguments_keep_to_what_the_tool_declares(repository):
    repository.write(
        "shop/tools.py",
        """
        from typing import Annotated
        from langchain_core.tools import tool
        from pydantic import Field

        KEY = r"^[A-Z]{2}-[0-9]+$"

        @tool
        def find(key: Annotated[str, Field(pattern=KEY)], size: Annotated[int, Field(ge=10)],
                 owner: Annotated[str | None, Field(description="Whose")] = None):
            if bool(owner) == True:
                return "Error: not allowed"
            return "found"
        """,
    )
    snippet = repository.suggest()[0].snippet
    assert '{"key": "AA-0", "size": 10}' in snippet
    assert '"owner": True' not in snippet


def test_a_check_of_a_mock_does_not_close_a_failure(repository):
    repository.tools("""
        import payments

        @server.tool
        def pay(card: str):
            if not payments.charge(card):
                return "Error: declined"
            return "paid"
    """)
    repository.write(
        "tests/test_server.py",
        """
        from unittest.mock import patch
        from shop.tools import server

        async def test_pay():
            with patch("payments.charge") as charge:
                assert "paid" in str(await server.call_tool("pay", {"card": "visa"}))
        """,
    )
    suggestion = repository.suggest("declined")[0]
    assert 'assert result == "Error: declined"' in suggestion.snippet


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
