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
    attach_to_tool,
    define_agent,
    methods_of,
    parts_of,
    read_tool_options,
    require_approval,
)
from evalgap.frameworks.kit.agents import ScriptedCall, each_of, keep_settings, start_run
from evalgap.frameworks.kit.fakes import request
from evalgap.frameworks.kit.framework import FirstAgentRule, Framework
from evalgap.frameworks.kit.graphs import PASSES, ROUTE, TRIPS
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask, record
from evalgap.frameworks.kit.options import KNOWN, KnownOptions, option_parts
from evalgap.frameworks.kit.parts import Approval, Extra, Handoff, Hook, Part, declare_part
from evalgap.frameworks.kit.teams import RunMembers, raised_or_reported, run_team, team_of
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
from evalgap.interpreter.values import (
    MISSING,
    UNKNOWN,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    hidden,
    join,
    present,
    text,
)
from evalgap.interpreter.values.entities import (
    Call,
    External,
    Instance,
    LibraryClass,
    is_a,
    unwrapped,
)

NAME: Final = "OpenAI Agents"
LIBRARY: Final = Library()

AGENT: Final = LIBRARY.define("agents:Agent", "agents:RealtimeAgent", "agents:SandboxAgent")
TOOL: Final = LIBRARY.define("agents:FunctionTool", "agents:CustomTool")
LOCAL_TOOL: Final = LibraryClass("LocalTool")
RUN_CONFIG: Final = LIBRARY.define("agents:RunConfig")
GUARDRAIL_DATA: Final = LibraryClass("ToolGuardrailData")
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
_BODIES: Final = hidden("bodies")
_STEPS: Final = hidden("steps")
LIBRARY.function("agents.testing:function_call")(request)

KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools handoffs mcp_servers mcp_config *_guardrails hooks run_config model_provider needs_approval "
    "failure_error_function on_invoke_tool executor editor computer environment format starting_agent input "
    "agent on_handoff input_filter name_override *description_override tool_name_override docstring_style "
    "use_docstring_info reset_tool_choice defer_loading allowed_callers *previous_response_id parameters "
    "nest_handoff_history session_settings reasoning_item_id_policy default_manifest run_as",
    callbacks="is_enabled timeout_error_function custom_*_extractor on_approval on_safety_check on_stream "
    "error_handlers *_input_filter handoff_history_mapper session_input_callback tool_error_formatter "
    "input_builder capabilities output_guardrail_blocked_message",
)

_FAILED: Final = "An error occurred while running the tool."
_ACTIONS: Final = (
    "create_file update_file delete_file screenshot click double_click scroll type wait move keypress drag"
)
_LIFECYCLE: Final = "start end agent_start agent_end handoff tool_start tool_end llm_start llm_end"


def _function_tool(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    public = shown_name(vm, function, name)
    return calls.call(vm, TOOL, [], options.kwargs | {"name": public, "__wrapped__": function})


LIBRARY.function("agents:function_tool", "agents.decorators:tool")(decorator(_function_tool, "name_override"))


@TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs | {"name": call.get(0, "name")})
    declare_tools(vm, call.this, NAME)
    require_approval(vm, call.this, call.get(None, "needs_approval"), NAME, _needs_approval)
    if unwrapped(handler := call.get(None, "failure_error_function")):
        attach_to_tool(vm, call.this, [Hook(handler), Interceptor(handler, _proceed)], NAME)
    read_tool_options(vm, call.this, call.kwargs, NAME)


def _needs_approval(vm: Machine, function: Value, call: ToolCall) -> Value:
    return ask(vm, function, call.injected["RunContextWrapper"], call.arguments(vm), UNKNOWN)


def _proceed(vm: Machine, function: Value, call: ToolCall) -> Value:
    """For a function that `on_invoke_tool` itself calls when it is due."""
    return call.proceed(vm)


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


def _call_in_run(vm: Machine, _: Value, call: ToolCall) -> Value:
    """A run calls a tool by `on_invoke_tool`, and wraps any exception that this lets out."""

    def on_error(error: Value) -> Value:
        message = objects.to_text(vm, error)
        vm.throw(vm.lift(lambda words: vm.error("agents.UserError", text.concat([UNKNOWN, words])), message))

    tool, context = call.tool.value, call.injected["ToolContext"]
    if not is_a(tool, TOOL):
        return call.proceed(vm)
    invoke = objects.get_attribute(vm, tool, "on_invoke_tool")
    given = call.given if "__wrapped__" in tool.vars else _as_json(call.given)
    return handlers.converting(vm, partial(ask, vm, invoke, context, given), on_error)


def _as_json(arguments: Value) -> Value:
    return arguments if isinstance(arguments, str | Text) else text.Encoded(arguments)


def _local_tool(cls_name: str, name: str, setting: str, vm: Machine, call: Call) -> Value:
    """A tool of the provider's design, whose work is done by a function or object that it is given."""
    worker = vm.plain(call.get(0, setting))
    if unwrapped(worker):
        bodies = [worker]
    else:
        bodies = [method for _, method in methods_of(vm, worker, _ACTIONS.split())]
    if not bodies:
        return vm.heap.new(Instance(External(f"agents.{cls_name}"), call.kwargs, is_open=True))
    settings = {"name": name, setting: worker} | call.kwargs
    tool = vm.new_instance(LOCAL_TOOL, **settings | {_BODIES: tuple(bodies)})
    declare_tools(vm, tool, NAME)
    require_approval(vm, tool, call.get(None, "needs_approval"), NAME)
    read_tool_options(vm, tool, call.kwargs, NAME)
    return tool


for _entry in (
    ("ShellTool", "shell", "executor"),
    ("LocalShellTool", "local_shell", "executor"),
    ("ApplyPatchTool", "apply_patch", "editor"),
    ("ComputerTool", "computer", "computer"),
):
    LIBRARY.function(f"agents:{_entry[0]}")(partial(_local_tool, *_entry))
LOCAL_TOOL.method(LISTS_TOOLS)(
    lambda vm, call: [
        Tool(name_of(vm, call.this.vars["name"]), body, call.this) for body in call.this.vars[_BODIES]
    ]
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
    yield from (
        Hook(state[key]) for key in ("on_handoff", "input_filter", "failure_error_function") if key in state
    )
    yield from option_parts(vm, state, NAME)


def _lifecycle(vm: Machine, observer: Value) -> Iterator[Hook]:
    events = (f"on_{event}" for event in _LIFECYCLE.split())
    return (Hook(method) for _, method in methods_of(vm, observer, events))


def _tool_guardrails(vm: Machine, tool: Value) -> Iterator[Part]:
    for key in ("tool_input_guardrails", "tool_output_guardrails") if is_a(tool, TOOL) else ():
        for guardrail in each_of(vm, tool.vars.get(key)):
            name = name_of(vm, tool.vars.get("name"))
            yield from _guardrail(vm, guardrail, name or "")
            if is_a(guardrail, GUARDRAIL):
                around = partial(_guard_tool, key == "tool_output_guardrails")
                yield Interceptor(guardrail.vars.get("guardrail_function"), around, frozenset([name]))


def _guard_tool(is_after: bool, vm: Machine, function: Value, call: ToolCall) -> Value:
    output = call.proceed(vm) if is_after else None
    known = {"tool_name": call.tool.name, "tool_arguments": _as_json(call.given)}
    context = record(vm, CONTEXT, **call.injected["ToolContext"].vars | known)

    def allow() -> Value:
        return output if is_after else call.proceed(vm)

    def trip() -> Value:
        kind = "Output" if is_after else "Input"
        vm.throw(vm.lift(lambda _: vm.error(f"agents.Tool{kind}GuardrailTripwireTriggered"), verdict))

    def obey(case: Value) -> Value:
        if not is_a(case, TOOL_VERDICT) or type(behavior := case.vars.get("behavior")) is not Map:
            return vm.fork([allow, trip, lambda: UNKNOWN])
        actions = {"allow": allow, "raise_exception": trip}
        return actions.get(behavior.vars.get("type"), lambda: behavior.vars.get("message", UNKNOWN))()

    verdict = ask(vm, function, record(vm, GUARDRAIL_DATA, context=context, output=output))
    return vm.each(verdict, obey)


def _mcp_server(vm: Machine, server: Value) -> Iterator[Part]:
    """Its tools are not known, but which of them wait for a person is."""
    yield Extra(UNKNOWN)
    state = server.vars if isinstance(server, Instance) else {}
    policy = vm.plain(state.get("require_approval"))
    if policy is True or policy == "always" or unwrapped(policy):
        yield Approval(name_of(vm, state.get("name")) or "the MCP server's tools")
    for key, rule in containers.pairs_of(vm, policy) if type(policy) is Map else ():
        listed = present(rule).vars.get("tool_names") if type(present(rule)) is Map else None
        names = each_of(vm, listed) if key == "always" else [key] if present(rule) == "always" else []
        yield from (Approval(name) for name in names if type(name) is str)
    for key in ("tool_input_guardrails", "tool_output_guardrails"):
        yield from (part for each in each_of(vm, state.get(key)) for part in _guardrail(vm, each))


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
            "mcp_servers": _mcp_server,
        },
        "name",
    ),
)


@AGENT.method("as_tool")
def _agent_as_tool(vm: Machine, call: Call) -> Value:
    tool = agent_tool(vm, call.this, call.get(0, "tool_name"))
    require_approval(vm, tool, call.get(None, "needs_approval"), NAME)
    read_tool_options(vm, tool, call.kwargs, NAME)
    own = [Hook(each) for each in each_of(vm, call.get(None, "failure_error_function"))]
    attach_to_tool(vm, tool, [*own, *_lifecycle(vm, vm.plain(call.get(None, "hooks")))], NAME)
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


@RUN_CONFIG.method("__init__")
def _init_config(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs)
    for part in option_parts(vm, call.kwargs, NAME):
        declare_part(vm, part, NAME)


def _last_agents(
    vm: Machine, team: RunMembers, planned: list[ScriptedCall], is_scripted: bool
) -> list[Value]:
    """Those that may give the final answer. A script says which one does."""
    if not (team.agents and is_scripted):
        return list(team.agents)
    last = team.agents[0]
    for call in planned:
        ways = [
            each for each in parts_of(vm, last) if type(each) is Handoff and isinstance(each.agent, Instance)
        ]
        last = next((each.agent for each in ways if name_of(vm, call.name) in each.names), last)
    return [last]


def _guardrails_in(vm: Machine, key: str, *owners: Value) -> list[Value]:
    return [
        each for owner in owners if isinstance(owner, Instance) for each in each_of(vm, owner.vars.get(key))
    ]


@RUNNER.static("run", "run_sync", "run_streamed")
def _run(vm: Machine, call: Call) -> Value:
    agent, prompt = vm.plain(call.get(0, "starting_agent")), call.get(1, "input")
    context = vm.new_instance(CONTEXT, context=call.get(None, "context"))
    config, team = vm.plain(call.get(None, "run_config")), team_of(vm, agent)
    settings = config.vars if isinstance(config, Instance) else {}
    observers = list(_lifecycle(vm, vm.plain(call.get(None, "hooks"))))
    for part in observers:
        declare_part(vm, part, NAME)
    inputs = _guardrails_in(vm, "input_guardrails", agent, config)
    for guardrail in inputs + _guardrails_in(vm, "output_guardrails", agent, config):
        for guard in _guardrail(vm, guardrail):
            declare_part(vm, guard, NAME, holder_of(agent))
    if inputs:
        start_run(vm, agent, [Tool(None)])
        _screen(vm, inputs, [context, agent, prompt], "agents.InputGuardrailTripwireTriggered")
    models = (
        [settings["model"]] if settings.get("model") else [*team.models(), settings.get("model_provider")]
    )
    planned = team.planned_calls(vm, *models)
    finishers = _last_agents(vm, team, planned, any(is_a(each, SCRIPTED_MODEL) for each in models)) or [agent]
    outputs = _guardrails_in(vm, "output_guardrails", *team.agents, config)
    screened = [each.vars.get("guardrail_function") for each in inputs + outputs if is_a(each, GUARDRAIL)]
    position = len(vm.runs)
    team.parts.append(Interceptor(None, _call_in_run))
    result = run_team(
        vm,
        agent,
        prompt,
        planned=planned,
        injected=_injected(context),
        on_error=raised_or_reported(vm),
        more=[*observers, *option_parts(vm, settings, NAME)],
        team=team,
        skipped=lambda hook: hook.function in screened,
        options=call.kwargs,
    )

    def finish(last: Value) -> None:
        guardrails = _guardrails_in(vm, "output_guardrails", last, config)
        _screen(vm, guardrails, [context, last, UNKNOWN], "agents.OutputGuardrailTripwireTriggered")

    is_trip_after_handoff = (
        vm.expecting and agent not in finishers and _guardrails_in(vm, "output_guardrails", *finishers)
    )
    if is_trip_after_handoff and (name := agent_name(vm, finishers[0])):
        vm.runs[position].expected.add(name)
    vm.fork(partial(finish, each) for each in (finishers if outputs else [agent]))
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
    "OutputGuardrail RunConfig CustomTool ShellTool LocalShellTool ApplyPatchTool ComputerTool",
    LIBRARY,
    has_common_name=True,
    supplied_tools="transfer(_|$)|((web|file)_search|code_interpreter)$",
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
    test_style=_TEST_STYLE,
)
