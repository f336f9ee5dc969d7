"""How drafted evals run a LangChain agent."""

from typing import Final

from evalgap.frameworks.kit.testing import Harness
from evalgap.interpreter.values import Value

IMPORTS: Final = """
from contextlib import contextmanager
from unittest.mock import AsyncMock, Mock, patch
import pytest
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import BaseTool
from langsmith import tracing_context
"""
HELPERS: Final = """
@pytest.fixture(autouse=True)
def untraced():
    with tracing_context(enabled=False):
        yield

def calling(name, arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "1"}])

def tools_run(result):
    replies = [each for each in result["messages"] if isinstance(each, ToolMessage)]
    return [reply.name for reply in replies if reply.status != "error"]

def tools_called(result):
    turns = [each for each in result["messages"] if each.type == "ai"]
    return [call["name"] for turn in turns for call in turn.tool_calls]
"""
_HELPERS: Final = '''
class AnyModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self

@contextmanager
def scripted_model(*turns):
    """Every chat model takes these turns, and then stops."""
    script = Mock(side_effect=[*turns, AIMessage("Done.")])
    with patch.multiple(BaseChatModel, invoke=script, ainvoke=AsyncMock(wraps=script)):
        yield

def asking(request):
    return {"messages": [("user", request)]}

def speakers(result):
    return [each.name for each in result["messages"] if each.type == "ai"]

def sub_agents_run(result, answer):
    """Those whose task came back with this answer."""
    messages = result["messages"]
    done = [each.tool_call_id for each in messages if each.content == answer]
    calls = [call for each in messages if each.type == "ai" for call in each.tool_calls]
    return [call["args"]["subagent_type"] for call in calls if call["id"] in done]

def mocked_tools(outputs):
    """No tool runs, of any agent."""

    def run(tool, *args, tool_call_id=None, **options):
        text = outputs.get(tool.name, "Done.")
        return ToolMessage(text, name=tool.name, tool_call_id=tool_call_id or "")

    async def arun(tool, *args, **options):
        return run(tool, *args, **options)

    return patch.multiple(BaseTool, run=run, arun=arun)
'''
_RUN: Final = "with {}:\n    result = COMPILED_AGENT.invoke(asking({}), context=CONTEXT)\n"
_CALL: Final = _RUN.format("scripted_model(calling(NAME, ARGUMENTS))", "'Hello'")
_REFUSED: Final = "assert REFUSAL in str(result['messages'])"
_ON_REQUEST: Final = _RUN.format("scripted_model()", "TEXT") + _REFUSED
_ON_OUTPUT: Final = _RUN.format("scripted_model(AIMessage(TEXT))", "'Hello'") + _REFUSED
_PAUSE: Final = "assert NAME in str(result['__interrupt__'][0].value['action_requests'])"
_HANDOFF: Final = """
with scripted_model(calling(NAME, {}), AIMessage("Taken over.")):
    result = COMPILED_AGENT.invoke(TEAM_STATE, context=CONTEXT)
assert TARGET in speakers(result)
"""
_DELEGATION: Final = """
call = calling("task", {"subagent_type": TARGET, "description": "Say hello."})
with scripted_model(call, AIMessage("Taken over.")):
    result = AGENT.invoke(asking("Hello"), context=CONTEXT)
assert TARGET in sub_agents_run(result, "Taken over.")
"""
DISPATCHED: Final = "assert NAME in tools_run(result)\nassert TEXT in str(result['messages'])"


def _spellings(agent: Value) -> dict[str, str]:
    """A team has to be compiled, and a swarm is told which of its agents has the floor."""
    settings, state = getattr(agent, "vars", {}), "asking('Hello')"
    return {
        "COMPILED_AGENT": "AGENT.compile()"
        if "agents" in settings and "builder" not in settings
        else "AGENT",
        "TEAM_STATE": f"{state} | {{'active_agent': SOURCE}}"
        if "default_active_agent" in settings
        else state,
    }


HARNESS: Final = Harness(
    IMPORTS,
    HELPERS + _HELPERS,
    dispatch=_CALL + DISPATCHED,
    handoff=_HANDOFF,
    delegation=_DELEGATION,
    pauses={"before": _CALL + _PAUSE},
    trips={
        **dict.fromkeys(("before_agent", "before_model", "wrap_model_call"), _ON_REQUEST),
        **dict.fromkeys(("after_agent", "after_model"), _ON_OUTPUT),
        "wrap_tool_call": _CALL + _REFUSED,
    },
    hook_arguments={
        "state": "{'messages': [HumanMessage('Hello')]}",
        "request": "MagicMock(tool_call={'name': '', 'args': {}, 'id': '1'},"
        " messages=[HumanMessage('Hello')])",
        "handler": "MagicMock()",
    },
    live=_RUN.format("mocked_tools(OUTPUTS)", "REQUEST") + "called = tools_called(result)",
    answer="str(result['messages'][-1].content)",
    mocks_any_tool=True,
    fits=lambda agent: "agent" not in agent.vars,
    spellings=_spellings,
    replaced=("builder",),
    members="agents",
    context_class="context_schema",
    data=("model", "llm", "name", "description", "system_prompt", "prompt", "state_schema", "context_schema"),
    harmless=r"(PII|\w+CallLimit|\w+Retry|TodoList|Summarization|ContextEditing)Middleware|InMemoryStore",
    switches=dict.fromkeys(("checkpointer", "store", "cache"), "None"),
    context="context",
    any_model="AnyModel(messages=iter([]))",
    coroutines={"invoke": "ainvoke"},
)
