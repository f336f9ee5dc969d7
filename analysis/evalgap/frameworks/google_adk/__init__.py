"""Google's Agent Development Kit."""

from typing import Final

from evalgap.frameworks.google_adk import agents, configs, tools, workflows
from evalgap.frameworks.kit.framework import Framework, HandoffSign
from evalgap.frameworks.kit.testing import CallStyle, Template, TestStyle
from evalgap.interpreter.library import Library

_RUN: Final = Template(
    "asyncio.run(InMemoryRunner(agent=AGENT).run_debug(REQUEST))",
    ("import asyncio", "from google.adk.runners import InMemoryRunner"),
)
# The callback goes last, so that the agent's own guardrails still come first.
_INTERCEPT: Final = """
def use_mocks(tool, args, tool_context):
    return mocks[tool.name](**args) if tool.name in mocks else None
patch.object(AGENT, "before_tool_callback", [*AGENT.canonical_before_tool_callbacks, use_mocks])
"""
_TEST_STYLE: Final = TestStyle(
    call_styles=(CallStyle("func"),),
    run_agent=_RUN,
    answer="RESULT[-1].content",
    check_handoff=Template(
        f"events = {_RUN.code}\nassert TARGET in [event.author for event in events]", _RUN.imports
    ),
    intercept_tools=Template(_INTERCEPT, ("from unittest.mock import patch",)),
    intercepted_result='{"result": VALUE}',
)
FRAMEWORK: Final = Framework(
    tools.NAME,
    {"google": ()},
    "Agent LlmAgent BaseAgent SequentialAgent ParallelAgent LoopAgent Workflow FunctionTool "
    "LongRunningFunctionTool BaseTool BasePlugin OpenAPIToolset sub_agents",
    Library.combined(module.LIBRARY for module in (tools, agents, workflows)),
    documents={"root_agent.yaml": configs.read_agent},
    supplied_tools="(transfer|load|preload|adk|exit|finish)(_|$)|(set_model_response|google_search|code_execution)$",
    handoff_tools={"transfer_to_agent": "agent_name"},
    handoff_sign=HandoffSign(
        "google.adk.sessions.base_session_service",
        "BaseSessionService.append_event",
        "event.author",
        "event.actions.transfer_to_agent",
    ),
    member_settings=("sub_agents",),
    test_style=_TEST_STYLE,
)
