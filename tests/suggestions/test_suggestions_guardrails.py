"""A guardrail's test gives it something to act on, and checks what it lets through."""

import pytest

pytestmark = pytest.mark.slow

LANGCHAIN = """
    from dataclasses import dataclass, replace

    class AgentMiddleware: pass

    @dataclass
    class ModelRequest:
        model: object
        messages: list
        tools: list
        state: dict
        runtime: object
        override = replace
"""
FILTER = """
    from langchain.agents.middleware import AgentMiddleware, ModelRequest

    class HideTools(AgentMiddleware):
        def __init__(self, hidden: frozenset[str], strict: bool = False):
            self._hidden = hidden
            self._strict = strict

        def _is_on(self, request):
            return self._strict

        def _filtered(self, request):
            if not self._hidden or not self._is_on(request):
                return request
            kept = [tool for tool in request.tools if CONDITION]
            return request.override(tools=kept)

        def wrap_model_call(self, request: ModelRequest, handler):
            return handler(self._filtered(request))
"""


@pytest.fixture
def guard(repository):
    repository.write("../libraries/langchain/agents/middleware.py", LANGCHAIN)
    return lambda text: repository.write("shop/guard.py", text)


def test_a_filter_gets_an_item_to_drop_and_one_to_keep(repository, guard):
    guard(FILTER.replace("CONDITION", 'tool["name"] not in self._hidden'))
    snippet = repository.close().snippet
    assert "_wrap_model_call_filters_tools(" in snippet
    assert 'HideTools(hidden=frozenset({"listed"}), strict=True)' in snippet and "._" not in snippet
    for broken in ("True", "False"):
        guard(FILTER.replace("CONDITION", broken))
        assert repository.run().returncode == 1


def test_a_filter_that_is_not_seen_to_do_both_stays_open(repository, guard):
    guard(FILTER.replace("CONDITION", "hash(tool) % 2"))
    suggestion = repository.suggest(limit=1)[0]
    assert not suggestion.complete and "drops and keeps" in suggestion.snippet


def test_a_refusal_is_seen_not_to_call_the_handler(repository, guard):
    guard("""
        from langchain.agents.middleware import AgentMiddleware

        class NoShell(AgentMiddleware):
            def wrap_tool_call(self, request, handler):
                if request.tool_call["name"] == "shell":
                    return "Error: the shell is not allowed"
                return handler(request)
    """)
    assert "handler.assert_not_called()" in repository.close().snippet
