"""The OpenAI Agents SDK: function tools, handoffs, guardrails and `Runner`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    agent_name,
    agent_tool,
    define_agent,
    methods_of,
    require_approval,
)
from evalgap.frameworks.kit.agents import each_of, keep_settings, start_run
from evalgap.frameworks.kit.fakes import request
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.graphs import PASSES, ROUTE, TRIPS
from evalgap.frameworks.kit.parts import Extra, Handoff, Hook, Part, declare_part
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.testing import BodyPatch, CallStyle, Template, TestStyle
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    Tool,
    declare_tools,
    decorator,
    holder_of,
    name_of,
    prefixed,
    run_tool,
    shown_name,
    tools_in,
)
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Seq, Unknown, Value, hidden, join, text
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, is_a, unwrapped

NAME: Final = "OpenAI Agents"
LIBRARY: Final = Library()

AGENT: Final = LIBRARY.define("agents:Agent", "agents:RealtimeAgent", "agents:SandboxAgent")
TOOL: Final = LIBRARY.define("agents:FunctionTool")
NAMESPACE: Final = LibraryClass("ToolNamespace")
CONTEXT: Final = LIBRARY.define("agents:RunContextWrapper", "agents:ToolContext")
HANDOFF: Final = LibraryClass("Handoff")
GUARDRAIL: Final = LIBRARY.define(
    *(f"agents:{kind}Guardrail" for kind in ("Input", "Output", "ToolInput", "ToolOutput"))
)
VERDICT: Final = LIBRARY.define("agents:GuardrailFunctionOutput")
TOOL_VERDICT: Final = LIBRARY.define("agents:ToolGuardrailFunctionOutput")
RESULT: Final = LibraryClass("GuardrailResult")
RUNNER: Final = LIBRARY.define("agents:Runner")
SCRIPTED_MODEL: Final = LIBRARY.define("agents:ScriptedModel")
_STEPS: Final = hidden("steps")
LIBRARY.function("agents.testing:function_call")(request)

_FAILED: Final = "An error occurred while running the tool."
_LIFECYCLE: Final = "start end agent_start agent_end handoff tool_start tool_end llm_start llm_end"


def _function_tool(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    public = shown_name(vm, function, name)
    return calls.call(vm, TOOL, [], options.kwargs | {"name": public, "__wrapped__": function})


LIBRARY.function("agents:function_tool", "agents.decorators:tool")(decorator(_function_tool, "name_override"))


@TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs | {"name": call.get(0, "name")})
    declare_tools(vm, call.this, NAME)
    require_approval(vm, call.this, call.get(None, "needs_approval"), NAME)


@TOOL.method(LISTS_TOOLS)
def _as_tool(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    return [
        Tool(name_of(vm, state.get("name")), state.get("__wrapped__", state.get("on_invoke_tool")), call.this)
    ]


def _injected(context: Value) -> dict[str, Value]:
    return dict.fromkeys(("RunContextWrapper", "ToolContext"), context)


@TOOL.method("on_invoke_tool")
def _invoke_tool(vm: Machine, call: Call) -> Value:
    state, context = call.this.vars, call.get(0, "ctx", "context")

    def on_error(error: Value) -> Value:
        handler = state.get("failure_error_function", MISSING)
        if handler is None:
            vm.throw(error)
        if unwrapped(handler):
            return vm.each(error, lambda case: calls.finish(vm, calls.call(vm, handler, [context, case])))
        # Older releases go on to quote the exception.
        words = objects.to_text(vm, error)
        return vm.lift(lambda case: join([_FAILED, text.concat([_FAILED, UNKNOWN, case])]), words)

    body = state.get("__wrapped__", Unknown(lost=True))
    return handlers.converting(
        vm, partial(run_tool, vm, body, call.get(1, "input"), _injected(context)), on_error
    )


@LIBRARY.function("agents:tool_namespace")
def _namespace(vm: Machine, call: Call) -> Value:
    return vm.new_list([vm.new_instance(NAMESPACE, **call.kwargs)])


NAMESPACE.method(LISTS_TOOLS)(
    lambda vm, call: prefixed(tools_in(vm, call.this.vars.get("tools")), call.this.vars.get("name"), ".")
)


@CONTEXT.method("__init__")
def _init_context(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs | {"context": call.get(0, "context")})


@GUARDRAIL.method("__init__")
def _init_guardrail(vm: Machine, call: Call) -> Value:
    function = call.get(0, "guardrail_function")
    name = shown_name(vm, function, call.get(1, "name"))
    keep_settings(vm, call.this, {"guardrail_function": function, "name": name})
    for part in _guardrail(vm, call.this):
        declare_part(vm, part, NAME)


LIBRARY.function(*(f"agents:{kind}_guardrail" for kind in ("input", "output", "tool_input", "tool_output")))(
    decorator(lambda vm, function, name, options: calls.call(vm, GUARDRAIL, [function, name]), "name")
)
GUARDRAIL.method("get_name")(lambda vm, call: call.this.vars.get("name", UNKNOWN))


def _guardrail(vm: Machine, guardrail: Value, tool: str = "") -> Iterator[Part]:
    if is_a(guardrail, GUARDRAIL):
        state = guardrail.vars
        yield Hook(state.get("guardrail_function"), name=state.get("name"), is_guardrail=True, protects=tool)


def _ask(vm: Machine, guardrail: Instance, arguments: list[Value]) -> Value:
    return calls.finish(vm, calls.call(vm, guardrail.vars.get("guardrail_function", UNKNOWN), arguments))


@GUARDRAIL.method("run")
def _run_guardrail(vm: Machine, call: Call) -> Value:
    if len(call.args) + len(call.kwargs) == 1:
        return _ask(vm, call.this, [call.get(0, "data")])
    # An input guardrail takes its context last, an output guardrail first.
    is_output = "agent_output" in call.kwargs or is_a(vm.plain(call.get(1)), AGENT)
    context, agent, subject = (0, 1, 2) if is_output else (2, 0, 1)
    given = [
        call.get(context, "context"),
        call.get(agent, "agent"),
        call.get(subject, "input", "agent_output"),
    ]
    return vm.new_instance(RESULT, guardrail=call.this, output=_ask(vm, call.this, given))


@VERDICT.static("__new__")
def _verdict(vm: Machine, call: Call) -> Value:
    def verdict(trips: bool) -> Value:
        fields = {"output_info": call.get(0, "output_info"), "tripwire_triggered": trips}
        return vm.heap.new(Instance(VERDICT, fields | {ROUTE: TRIPS if trips else PASSES}))

    flag = call.get(1, "tripwire_triggered", default=UNKNOWN)
    return logic.decide(vm, flag, partial(verdict, True), partial(verdict, False))


def _tool_verdict(kind: str, vm: Machine, call: Call) -> Value:
    rejects = kind == "reject_content"
    output_info = call.get(1 if rejects else 0, "output_info")
    behavior = vm.new_dict({"type": kind} | ({"message": call.get(0, "message")} if rejects else {}))
    return vm.new_instance(TOOL_VERDICT, behavior=behavior, output_info=output_info)


for _kind in ("allow", "reject_content", "raise_exception"):
    TOOL_VERDICT.static(_kind)(partial(_tool_verdict, _kind))


@LIBRARY.function("agents:handoff", "agents:realtime_handoff")
def _new_handoff(vm: Machine, call: Call) -> Value:
    name = agent_name(vm, agent := vm.plain(call.get(0, "agent")))
    default = re.sub(r"[^a-zA-Z0-9_]", "_", f"transfer_to_{name}").lower() if name else UNKNOWN
    fields = {"agent": agent, "agent_name": name or UNKNOWN}
    tool_name = call.get(None, "tool_name_override") or default
    return vm.heap.new(Instance(HANDOFF, call.kwargs | fields | {"tool_name": tool_name}))


@HANDOFF.method("on_invoke_handoff")
def _take_handoff(vm: Machine, call: Call) -> Value:
    if callback := call.this.vars.get("on_handoff"):
        calls.finish(vm, calls.call(vm, callback, [call.get(0, "ctx", "context")]))
    return call.this.vars["agent"]


def _handoff(vm: Machine, item: Value) -> Iterator[Part]:
    state = (item if is_a(item, HANDOFF) else _new_handoff(vm, Call([item], {}))).vars
    if name := name_of(vm, state["agent_name"]):
        yield Handoff(name, state["agent"], tuple(filter(None, [name_of(vm, state["tool_name"])])))
    yield from (Hook(state[key]) for key in ("on_handoff", "input_filter") if key in state)


def _lifecycle(vm: Machine, observer: Value) -> Iterator[Hook]:
    events = (f"on_{event}" for event in _LIFECYCLE.split())
    return (Hook(method) for _, method in methods_of(vm, observer, events))


def _tool_guardrails(vm: Machine, tool: Value) -> Iterator[Part]:
    for key in ("tool_input_guardrails", "tool_output_guardrails") if is_a(tool, TOOL) else ():
        for guardrail in each_of(vm, tool.vars.get(key)):
            yield from _guardrail(vm, guardrail, name_of(vm, tool.vars.get("name")) or "")


define_agent(
    AGENT,
    AgentSpec(
        NAME,
        {
            "handoffs": _handoff,
            "input_guardrails": _guardrail,
            "output_guardrails": _guardrail,
            "hooks": _lifecycle,
            "tools": _tool_guardrails,
            "tool_use_behavior": lambda vm, function: [Hook(function)],
            "mcp_servers": lambda vm, server: [Extra(UNKNOWN)],
        },
        "name",
    ),
)


@AGENT.method("as_tool")
def _agent_as_tool(vm: Machine, call: Call) -> Value:
    tool = agent_tool(vm, call.this, call.get(0, "tool_name"))
    require_approval(vm, tool, call.get(None, "needs_approval"), NAME)
    return tool


AGENT.method("get_all_tools")(lambda vm, call: call.this.vars.get("tools", UNKNOWN))


def _screen(vm: Machine, guardrails: list[Value], arguments: list[Value], error: str) -> None:
    """Runs guardrails, and raises where one trips."""
    first = len(vm.visits)
    verdicts = {each: _ask(vm, each, arguments) for each in guardrails if is_a(each, GUARDRAIL)}
    for visit in vm.visits[first:]:
        visit.by_agent = True
    flags = {
        each: objects.get_attribute(vm, verdict, "tripwire_triggered") for each, verdict in verdicts.items()
    }
    suspects = [each for each, flag in flags.items() if logic.truth(vm, flag) is not False]
    suspects = [each for each in suspects if logic.truth(vm, flags[each])][:1] or suspects

    def trip(guardrail: Instance) -> Value:
        tripped = logic.narrow(vm, flags[guardrail], True)
        return vm.lift(lambda _: guardrail, tripped)

    def throw() -> None:
        which = vm.fork(partial(trip, each) for each in suspects)
        output = verdicts[suspects[0]] if len(suspects) == 1 else UNKNOWN
        result = vm.new_instance(RESULT, guardrail=which, output=output)
        vm.heap.write(exception := vm.error(error), "guardrail_result", result)
        # Where several may have tripped, the exception alone does not show which did.
        vm.throw(vm.lift(lambda _: exception, which) if len(suspects) == 1 else exception)

    def let_through() -> None:
        for flag in flags.values():
            logic.narrow(vm, flag, False)

    if suspects:
        vm.fork([throw, let_through])


@RUNNER.static("run", "run_sync", "run_streamed")
def _run(vm: Machine, call: Call) -> Value:
    agent, prompt = vm.plain(call.get(0, "starting_agent")), call.get(1, "input")
    context = vm.new_instance(CONTEXT, context=call.get(None, "context"))
    settings = [
        each.vars for each in (agent, vm.plain(call.get(None, "run_config"))) if isinstance(each, Instance)
    ]
    inputs, outputs = (
        [each for state in settings for each in each_of(vm, state.get(key))]
        for key in ("input_guardrails", "output_guardrails")
    )
    observers = list(_lifecycle(vm, vm.plain(call.get(None, "hooks"))))
    for part in observers:
        declare_part(vm, part, NAME)
    for guardrail in inputs + outputs:
        for guard in _guardrail(vm, guardrail):
            declare_part(vm, guard, NAME, holder_of(agent))
    if inputs:
        start_run(vm, agent, [Tool(None)])
        _screen(vm, inputs, [context, agent, prompt], "agents.InputGuardrailTripwireTriggered")
    screened = [each.vars.get("guardrail_function") for each in inputs + outputs if is_a(each, GUARDRAIL)]
    result = run_team(
        vm,
        agent,
        prompt,
        model=settings[-1].get("model") if len(settings) > 1 else None,
        injected=_injected(context),
        more=observers,
        skipped=lambda hook: hook.function in screened,
    )
    _screen(vm, outputs, [context, agent, UNKNOWN], "agents.OutputGuardrailTripwireTriggered")
    return result


@SCRIPTED_MODEL.method("__init__", "enqueue", "extend")
def _add_steps(vm: Machine, call: Call) -> Value:
    if type(steps := call.this.vars.get(_STEPS)) is not Seq:
        vm.heap.write(call.this, _STEPS, steps := vm.new_list(()))
    containers.extend(vm, steps, [call.get(0, "steps", "step")])


_RUNNER: Final = ("from agents import Runner",)
_TEST_STYLE: Final = TestStyle(
    call_styles=(CallStyle("__wrapped__"), CallStyle("guardrail_function")),
    run_agent=Template("Runner.run_sync(AGENT, REQUEST)", _RUNNER),
    answer="RESULT.final_output",
    check_handoff=Template(
        "result = Runner.run_sync(AGENT, REQUEST)\nassert result.last_agent.name == TARGET", _RUNNER
    ),
    body_patch=BodyPatch(("function_tool",), "TOOL", "on_invoke_tool", is_awaited=True),
)
FRAMEWORK: Final = Framework(
    NAME,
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
    "OutputGuardrail RunConfig",
    LIBRARY,
    has_common_name=True,
    supplied_tools="transfer(_|$)|((web|file)_search|code_interpreter)$",
    member_settings=("handoffs",),
    test_style=_TEST_STYLE,
)
