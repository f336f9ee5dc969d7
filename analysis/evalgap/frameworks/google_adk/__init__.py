"""Google's Agent Development Kit."""

from typing import Final

from evalgap.frameworks.google_adk import agents, configs, tools, workflows
from evalgap.frameworks.google_adk.harness import HARNESS
from evalgap.frameworks.kit.framework import Framework, HandoffSign
from evalgap.frameworks.kit.testing import CallStyle, TestStyle
from evalgap.interpreter.library import Library

FRAMEWORK: Final = Framework(
    tools.NAME,
    {"google.adk": ()},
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
    test_style=TestStyle(
        (CallStyle("func"), CallStyle("_func", decorator="node")),
        harness=HARNESS,
        required={
            tools.BASE_TOOL: ("name", "description"),
            agents.BASE_AGENT: ("name",),
            agents.PLUGIN: ("name",),
        },
    ),
)
