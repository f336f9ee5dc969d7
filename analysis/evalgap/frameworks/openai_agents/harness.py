"""How drafted evals run an agent of the OpenAI Agents SDK."""

from typing import Final

from evalgap.frameworks.kit.testing import Harness

_IMPORTS: Final = """
import json
from contextlib import ExitStack, contextmanager
from unittest.mock import AsyncMock, patch
import pytest
from agents import FunctionTool, InputGuardrailTripwireTriggered, OutputGuardrailTripwireTriggered
from agents import RunConfig, Runner
from agents import ToolInputGuardrailTripwireTriggered, ToolOutputGuardrailTripwireTriggered
from agents.testing import ScriptedModel, assistant_message, function_call
"""
_HELPERS: Final = '''
def run_scripted(agent, *turns, request="Hello", context=None):
    """Runs the agent with a model that takes these turns, and then stops."""
    model = ScriptedModel([[turn] for turn in [*turns, assistant_message("Done.")]])
    config = RunConfig(model=model, tracing_disabled=True)
    return Runner.run_sync(agent, request, context=context, run_config=config)

def answering(output):
    return assistant_message(output if isinstance(output, str) else json.dumps(output))

def tools_called(result):
    calls = [item for item in result.new_items if item.type == "tool_call_item"]
    return [call.raw_item.name for call in calls]

def tool_outputs(result):
    items = result.new_items
    return [item.output for item in items if item.type == "tool_call_output_item"]

@contextmanager
def mocked_tools(agent, outputs):
    """The agent has only its function tools, and none of them runs."""
    tools = [tool for tool in agent.tools if isinstance(tool, FunctionTool)]
    with ExitStack() as stack:
        for tool in tools:
            mock = AsyncMock(return_value=outputs.get(tool.name, "Done."))
            stack.enter_context(patch.object(tool, "on_invoke_tool", mock))
        with patch.multiple(agent, tools=tools, handoffs=[], mcp_servers=[]):
            yield
'''
_CALL: Final = """
call = function_call(NAME, ARGUMENTS, call_id="1")
result = run_scripted(AGENT, call, context=CONTEXT)
"""
_TRIP: Final = "with pytest.raises({}GuardrailTripwireTriggered):\n  run_scripted(AGENT, {}, context=CONTEXT)"
_ON_TOOL: Final = """
call = function_call(NAME, ARGUMENTS, call_id="1")
with mocked_tools(AGENT, {}){}:
    {}run_scripted(AGENT, call, context=CONTEXT)
"""
_TOOL_TRIPS: Final = {
    key: script
    for side, outputs in (("Input", "{}"), ("Output", "{NAME: TEXT}"))
    for key, script in {
        f"tool_{side.lower()}_guardrails": _ON_TOOL.format(outputs, "", "result = ")
        + "assert REFUSAL in tool_outputs(result)[0]",
        f"tool_{side.lower()}_guardrails raise_exception": _ON_TOOL.format(
            outputs, f", pytest.raises(Tool{side}GuardrailTripwireTriggered)", ""
        ),
    }.items()
}
_LIVE: Final = """
with mocked_tools(AGENT, OUTPUTS):
    result = Runner.run_sync(AGENT, REQUEST, context=CONTEXT)
called = tools_called(result)
"""
HARNESS: Final = Harness(
    _IMPORTS,
    _HELPERS,
    dispatch=f"{_CALL}assert NAME in tools_called(result)\nassert TEXT in str(tool_outputs(result))",
    handoff=f"{_CALL}assert result.last_agent.name == TARGET",
    pauses={"before": f"{_CALL}assert [each.name for each in result.interruptions] == [NAME]"},
    trips={
        "input_guardrails": _TRIP.format("Input", "request=TEXT"),
        "output_guardrails": _TRIP.format("Output", "answering(OUTPUT)"),
        **_TOOL_TRIPS,
    },
    hook_arguments={"data": "MagicMock(context=MagicMock(tool_arguments='{}'), output='Hello')"},
    live=_LIVE,
    answer="str(result.final_output)",
    fits=lambda agent: agent.vars.keys().isdisjoint({"default_manifest", "capabilities"}),
    replaced=("model", "model_settings"),
    data=("name", "handoff_description", "instructions", "prompt", "output_type", "tool_name", "agent_name"),
    switches={
        **dict.fromkeys(("input_guardrails", "output_guardrails", "mcp_servers", "tools"), "[]"),
        **dict.fromkeys(("instructions", "hooks", "output_type"), "None"),
    },
    on_handoff=("on_handoff", "input_filter"),
    context="context",
)
