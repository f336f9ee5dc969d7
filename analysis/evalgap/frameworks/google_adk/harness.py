"""How drafted evals run an ADK agent."""

import re
from typing import Final

from evalgap.frameworks.google_adk.agents import AGENT
from evalgap.frameworks.kit.testing import Harness
from evalgap.interpreter.values import Value, hints_of
from evalgap.interpreter.values.entities import is_a

_IMPORTS: Final = """
import asyncio
from types import SimpleNamespace
from unittest.mock import patch
import httpx
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools.openapi_tool.openapi_spec_parser import rest_api_tool
from google.genai import types
from hypothesis_jsonschema import from_schema
"""
_HELPERS: Final = '''
class ScriptedLlm(BaseLlm):
    """Gives these parts in turn, and then stops."""

    parts: list[types.Part]

    async def generate_content_async(self, llm_request, stream=False):
        part = self.parts.pop(0) if self.parts else types.Part(text="Done.")
        yield LlmResponse(content=types.Content(role="model", parts=[part]))

class OneAgent(BasePlugin):
    """Gives one agent its state, and answers in the place of every other."""

    def __init__(self, name, state):
        super().__init__(name)
        self.state = state

    async def before_agent_callback(self, *, agent, callback_context):
        if agent.name != self.name:
            return types.Content(role="model", parts=[types.Part(text="Done.")])
        callback_context.state.update(self.state)

def run_alone(agent, request, state=None):
    plugins = [OneAgent(agent.name, state or {})]
    with patch.object(agent, "parent_agent", None):
        runner = InMemoryRunner(app=App(name="eval", root_agent=agent, plugins=plugins))
        return asyncio.run(runner.run_debug(request, quiet=True))

def run_scripted(agent, *parts, request="Hello", state=None):
    # A built-in tool looks at the model's name.
    model = ScriptedLlm(model="gemini-2.5-flash", parts=list(parts))
    with patch.object(agent, "model", model):
        return run_alone(agent, request, state)

def tools_called(events):
    return [call.name for event in events for call in event.get_function_calls()]

def tool_outputs(events):
    replies = [each for event in events for each in event.get_function_responses()]
    return [reply.response for reply in replies]

def mocked_tools(agent, outputs):
    """No tool runs. The agent's own callbacks are still asked first."""

    def answer(tool, args, tool_context):
        return {"result": outputs.get(tool.name, "Done.")}

    callbacks = [*agent.canonical_before_tool_callbacks, answer]
    return patch.object(agent, "before_tool_callback", callbacks)

def operation_of(agent, name):
    tools = asyncio.run(agent.canonical_tools())
    return next(tool for tool in tools if tool.name == name)

def call_offline(operation, arguments):
    """Builds the request, and answers it in the place of the host."""
    reply = httpx.Response(200, json={}, request=httpx.Request("GET", "/"))
    with patch.object(rest_api_tool, "_request", return_value=reply):
        return asyncio.run(operation.call(args=arguments, tool_context=None))
'''
_CALL: Final = """
call = types.Part.from_function_call(name=NAME, args=ARGUMENTS)
events = run_scripted(AGENT, call, state=CONTEXT)
"""
_HANDOFF: Final = """
call = types.Part.from_function_call(name="transfer_to_agent", args={"agent_name": TARGET})
events = run_scripted(AGENT, call, state=CONTEXT)
assert TARGET in [event.author for event in events]
"""
_PAUSE: Final = """
assert tools_called(events) == [NAME, "adk_request_confirmation"]
"""
_REFUSES: Final = "events = run_scripted(AGENT, request=TEXT, state=CONTEXT)\nassert REFUSAL in str(events)"
_LIVE: Final = """
with mocked_tools(AGENT, OUTPUTS):
    events = run_alone(AGENT, REQUEST, state=CONTEXT)
called = tools_called(events)
"""
_SWEEP: Final = """
operation = operation_of(AGENT, NAME)
schema = operation._get_declaration().parameters_json_schema
call_offline(operation, data.draw(from_schema(schema)))
"""
_CONTENT: Final = "MagicMock(role='user', parts=[MagicMock(text='Hello')])"
_CALLBACKS: Final = [
    *(f"{when}_{step}_callback" for when in ("before", "after") for step in ("agent", "model", "tool")),
    *(f"on_{step}_error_callback" for step in ("model", "tool")),
]


def _state_read_by(code: str) -> str:
    keys = re.findall(r"""\bstate\[\s*["']([\w:]+)["']\s*\](?!\s*=[^=])""", code)
    return repr(dict.fromkeys(keys, "unknown") or None)


def _state_for(agent: Value) -> dict[str, str]:
    """An instruction cannot be filled in without each part of the state that it names."""
    texts = hints_of([getattr(agent, "vars", {}).get(each) for each in ("instruction", "global_instruction")])
    keys = sorted({key for text in texts for key in re.findall(r"\{+\s*((?:\w+:)?[^\W\d]\w*)\s*\}", text)})
    return {"CONTEXT": repr(dict.fromkeys(keys, "unknown"))} if keys else {}


HARNESS: Final = Harness(
    _IMPORTS,
    _HELPERS,
    dispatch=f"{_CALL}assert NAME in tools_called(events)\nassert TEXT in str(tool_outputs(events))",
    handoff=_HANDOFF,
    pauses={"before": _CALL + _PAUSE},
    trips={
        "before_agent_callback": _REFUSES,
        "before_model_callback": _REFUSES,
        "before_tool_callback": f"{_CALL}assert REFUSAL in str(events)",
    },
    hook_arguments={
        "tool": "SimpleNamespace(name='')",
        "args": "{}",
        "llm_request": f"MagicMock(contents=[{_CONTENT}])",
        "callback_context": f"MagicMock(state={{}}, user_content={_CONTENT})",
        "tool_context": "MagicMock(state={})",
    },
    live=_LIVE,
    answer="str(events[-1].content)",
    sweep=_SWEEP,
    fits=lambda agent: is_a(agent, AGENT),
    spellings=_state_for,
    replaced=("model", "generate_content_config", "sub_agents", "spec_dict", "spec_str"),
    data=(
        "name",
        "description",
        "instruction",
        "global_instruction",
        "output_key",
        "output_schema",
        "planner",
    ),
    harmless="OpenAPIToolset",
    switches={
        **dict.fromkeys((*_CALLBACKS, "code_executor", "output_schema"), "None"),
        **dict.fromkeys(("instruction", "global_instruction"), "''"),
        "tools": "[]",
    },
    context="state",
    any_context=_state_read_by,
)
