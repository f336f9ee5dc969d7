"""How drafted evals run a Pydantic AI agent."""

from typing import Final

from evalgap.frameworks.kit.testing import Harness

_IMPORTS: Final = """
from contextlib import suppress
from unittest.mock import patch
from pydantic_ai import UsageLimitExceeded, capture_run_messages
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.toolsets import FunctionToolset
from pydantic_ai.usage import UsageLimits
"""
_HELPERS: Final = '''
def run_scripted(agent, part, deps=None):
    """Runs the agent with a model that always answers with this part."""
    model = FunctionModel(lambda messages, info: ModelResponse(parts=[part]))
    limits = UsageLimits(request_limit=1)
    return agent.run_sync("Hello", model=model, deps=deps, usage_limits=limits)

def messages_after(agent, part, deps=None):
    """The model's answer with this part, and what the agent then tells the model."""
    with capture_run_messages() as messages, suppress(UsageLimitExceeded):
        run_scripted(agent, part, deps)
    return messages

def answering(output):
    if isinstance(output, str):
        return TextPart(output)
    return ToolCallPart("final_result", output)

def tools_called(result):
    parts = [part for message in result.all_messages() for part in message.parts]
    return [part.tool_name for part in parts if part.part_kind == "tool-call"]

def mocked_tools(outputs):
    """No tool runs, of any agent."""

    async def answer(toolset, name, *args, **kwargs):
        return outputs.get(name, "Done.")

    return patch.object(FunctionToolset, "call_tool", answer)
'''
_DISPATCH: Final = """
messages = messages_after(AGENT, ToolCallPart(NAME, ARGUMENTS), deps=CONTEXT)
assert NAME in [part.tool_name for part in messages[-1].parts if part.part_kind == "tool-return"]
assert TEXT in str(messages[-1])
"""
_PAUSE: Final = """
result = run_scripted(AGENT, ToolCallPart(NAME, ARGUMENTS), deps=CONTEXT)
assert [call.tool_name for call in result.output.approvals] == [NAME]
"""
_RETRY: Final = """
messages = messages_after(AGENT, answering(OUTPUT), deps=CONTEXT)
assert REFUSAL in str(messages[-1])
"""
_LIVE: Final = """
with mocked_tools(OUTPUTS):
    result = AGENT.run_sync(REQUEST, deps=CONTEXT)
called = tools_called(result)
"""
HARNESS: Final = Harness(
    _IMPORTS,
    _HELPERS,
    dispatch=_DISPATCH,
    pauses={"before": _PAUSE},
    trips={"validators": _RETRY},
    live=_LIVE,
    answer="str(result.output)",
    replaced=("model",),
    data=("name", "id", "output type", "prompts"),
    harmless="FunctionToolset|CombinedToolset|WrapperToolset|Instrumentation|Thinking",
    context="deps",
    any_model="'test'",
    retry_errors=("ModelRetry",),
)
