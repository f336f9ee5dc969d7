"""Each framework's tools are called its own way. tests/conformance/call_styles.py runs the calls for real."""

import pytest
from call_style_cases import CASES, drafted

from evalgap.frameworks import TEST_STYLES
from evalgap.frameworks.kit.testing import Releases
from evalgap.suggestions.seeds.releases import is_held_to


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_unit_is_called_as_its_framework_needs(tmp_path, case):
    suggestions = drafted(case, tmp_path)
    assert {each.complete for each in suggestions} == {True}, suggestions[-1].text
    assert case.call in suggestions[-1].text


def test_every_call_style_has_a_case():
    calls = " ".join(each.call for each in CASES.values())
    styles = (style for each in TEST_STYLES for style in each.call_styles if not style.by_position)
    assert not {each.attribute for each in styles if each.attribute and f".{each.attribute}(" not in calls}


@pytest.mark.parametrize(
    ("path", "text", "is_held"),
    [
        ("requirements.txt", "fastmcp[cli] ~= 2.12  # the server", True),
        ("requirements.txt", "fastmcp<3.0.0", True),
        ("requirements.txt", "fastmcp<=3", False),
        ("requirements.txt", "fastmcp==2.6.1", False),
        ("requirements.txt", "# fastmcp==2.12\nfastmcp-extras==2.12\nfastmcp", False),
        ("pyproject.toml", '[project]\ndependencies = ["fastmcp>=2.12", "other<3"]', False),
        ("pyproject.toml", '[project]\ndependencies = ["other", "FastMCP>=2.12,<3"]', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\nfastmcp = "^2.1"', True),
        ("pyproject.toml", '[tool.poetry.dependencies]\nfastmcp = { version = "2.12.0" }', True),
        ("uv.lock", '[[package]]\nname = "fastmcp"\nversion = "2.14.7"', True),
        ("uv.lock", '[[package]]\nname = "fastmcp"\nversion = "3.0.0"', False),
    ],
)
def test_the_release_is_the_newest_that_the_project_allows(repository, path, text, is_held):
    repository.tools("")
    repository.write(path, text)
    repository.analyse()
    releases = Releases("fastmcp", "fastmcp", (2, 7), (3,))
    assert is_held_to(repository.workspace.codebase, "shop/tools.py", releases) is is_held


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
