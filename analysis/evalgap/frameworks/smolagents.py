"""smolagents: tools, managed agents and final-answer checks."""

from __future__ import annotations

from typing import Final

from evalgap.frameworks.kit.agent_spec import AgentSpec, define_agent, handoffs, hooks
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.tools import body_of, class_tool, declare_tools, decorator, shown_name
from evalgap.interpreter.execution import calls, expressions
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import LOST, Map, Value
from evalgap.interpreter.values.entities import Call, unwrapped

NAME: Final = "smolagents"
LIBRARY: Final = Library()
TOOL: Final = LIBRARY.define("smolagents:Tool")
AGENT: Final = LIBRARY.define(
    "smolagents:CodeAgent", "smolagents:ToolCallingAgent", "smolagents:MultiStepAgent"
)

KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "prompt_templates add_base_tools verbosity_level planning_interval provide_run_summary "
    "return_full_result "
    "logger additional_* executor* use_structured_outputs_internally code_block_tags task reset images",
    callbacks="step_callbacks",
)
class_tool(TOOL, NAME, "forward")


def _wrap(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    tool = vm.new_instance(TOOL, name=shown_name(vm, function), forward=function)
    declare_tools(vm, tool, NAME)
    return tool


LIBRARY.function("smolagents:tool")(decorator(_wrap))


@TOOL.method("__call__")
def _call(vm: Machine, call: Call) -> Value:
    body, given = body_of(vm, call.this, ["forward"]) or LOST, call.get(0)
    function = unwrapped(body)
    # A lone dict whose keys are all parameters stands for the keyword arguments.
    parameters = {each.arg for each in function.definition.parameters} if function else set()
    if len(call.args) == 1 and type(given) is Map and given.vars.keys() <= parameters:
        call = Call([], dict(call.kwargs))
        expressions.spread_keywords(vm, given, call)
    return calls.invoke(vm, body, call)


define_agent(
    AGENT,
    AgentSpec(
        NAME,
        {
            "managed_agents": handoffs(),
            "final_answer_checks": hooks(is_guardrail=True),
        },
        "tools model",
        history="memory logs",
        has_own_tools=True,
    ),
)
AGENT.method("run", "__call__")(
    lambda vm, call: run_team(vm, call.this, call.get(0, "task"), options=call.kwargs)
)

FRAMEWORK: Final = Framework(
    NAME,
    {"smolagents": ()},
    "tool Tool CodeAgent ToolCallingAgent",
    LIBRARY,
    supplied_tools="final(_|$)",
    member_settings=("managed_agents",),
)
