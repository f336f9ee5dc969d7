"""The OpenAI Agents SDK."""

from typing import Final

from evalgap.frameworks.kit.framework import FirstAgentRule, Framework, HandoffSign
from evalgap.frameworks.kit.testing import CallStyle, Releases, TestStyle
from evalgap.frameworks.openai_agents import agents, guardrails, tools
from evalgap.frameworks.openai_agents.harness import HARNESS
from evalgap.interpreter.library import Library

_HIDES_FUNCTIONS: Final = Releases("openai-agents", "agents", (0,), (0, 19, 2))
_INVOKED: Final = CallStyle(
    "on_invoke_tool", as_mapping=True, decorator="function_tool", releases=_HIDES_FUNCTIONS, context="Context"
)
FRAMEWORK: Final = Framework(
    tools.NAME,
    {
        "agents": (
            "Agent",
            "Runner",
            "function_tool",
            "handoff",
            "RunContextWrapper",
            "GuardrailFunctionOutput",
        )
    },
    "Agent RealtimeAgent SandboxAgent function_tool FunctionTool handoff handoffs hooks as_tool clone "
    "input_guardrail output_guardrail tool_input_guardrail tool_output_guardrail InputGuardrail "
    "OutputGuardrail RunConfig CustomTool ShellTool LocalShellTool ApplyPatchTool ComputerTool "
    "error_handlers",
    Library.combined(module.LIBRARY for module in (tools, guardrails, agents)),
    has_common_name=True,
    supplied_tools="transfer(_|$)|((web|file)_search|code_interpreter)$",
    handoff_sign=HandoffSign(
        "agents.items", "HandoffOutputItem.__init__", "source_agent.name", "target_agent.name"
    ),
    member_settings=("handoffs",),
    guardrail_makers=(
        *(f"{kind}_guardrail" for kind in ("input", "output", "tool_input", "tool_output")),
        *(f"{kind}Guardrail" for kind in ("Input", "Output", "ToolInput", "ToolOutput")),
    ),
    first_agent_rule=FirstAgentRule(
        "Agent",
        "input_guardrails",
        "input guardrails run only for the first agent of a run",
        ("handoffs", "handoff"),
        "Runner.run",
        ("last_agent", "current_agent", "new_agent", "target_agent", "run_demo_loop", "VoiceWorkflow"),
    ),
    test_style=TestStyle(
        (CallStyle("__wrapped__"), CallStyle("guardrail_function"), _INVOKED), harness=HARNESS
    ),
)
