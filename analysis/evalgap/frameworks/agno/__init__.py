"""Agno: tools, toolkits, context providers, teams and guardrails."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    NEEDS_APPROVAL,
    AgentSpec,
    Reader,
    attach,
    attach_to_tool,
    define_agent,
    handoffs,
    hooks,
    init_agent,
    methods_of,
    read_tool_options,
    require_approval,
)
from evalgap.frameworks.kit.agents import (
    become_holder,
    each_of,
    held_tools,
    hold,
    keep_settings,
    start_holding,
)
from evalgap.frameworks.kit.facts import DeclaringName
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import ToolCall, ask, limit_on_calls
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Approval, Hook, Part, declare_part
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.testing import CallStyle, Template, TestStyle
from evalgap.frameworks.kit.tool_calls import run_tool
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    by_name,
    class_name,
    declare_tools,
    decorator,
    function_tool,
    name_of,
    picked_by,
    tool_decorator,
    tool_factory,
    tools_in,
)
from evalgap.interpreter import logic
from evalgap.interpreter.execution import handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Text, Value, hidden
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LibraryClass,
    Native,
    Partial,
    is_a,
    unwrapped,
)

NAME: Final = "Agno"
LIBRARY: Final = Library()

AGENT: Final = LIBRARY.define("agno:Agent")
TEAM: Final = LIBRARY.define("agno:Team", base=AGENT)
FUNCTION: Final = LIBRARY.define("agno.tools:Function")
FUNCTION_CALL: Final = LIBRARY.define("agno.tools:FunctionCall")
TOOLKIT: Final = LIBRARY.define("agno:Toolkit")
GUARDRAIL: Final = LIBRARY.define("agno:BaseGuardrail")
PROVIDER: Final = LIBRARY.define("agno:ContextProvider")
RECORD: Final = LibraryClass("Record")

KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "*tools *_hooks entrypoint parameters requires_* user_input_fields external_execution* show_* "
    "stop_after_* add_* num_* store_* enable_* read_* search_* update_* use_* share_* send_* "
    "*_context *session_* "
    "*knowledge* *_manager *_role *_filters fallback_* role mode respond_directly "
    "determine_input_for_members "
    "delegate_to_all_members dependencies filesystem compaction *_tool_results references_format skills "
    "tool_choice reasoning* introduction expected_output markdown datetime_format "
    "timezone_identifier learning additional_input exponential_backoff parse_response structured_outputs "
    "save_response_to_file *followups events_to_skip telemetry callable_*_key sandbox auto_register input "
    "audio images videos files yield_run_output get_member_information_tool run_response requirements "
    "console has_side_effects media_storage skip_entrypoint_processing tags_to_include_in_markdown",
    callbacks="pre_hook post_hook knowledge_retriever",
)

_PAUSES: Final = ("requires_confirmation", "requires_user_input", "external_execution")
_APPROVAL: Final = hidden("approval")
_CHECKS: Final = ("check", "async_check")
_PROVIDERS: Final = {
    "Web": ("web", None),
    "Filesystem": ("fs", None),
    "Workspace": ("workspace", None),
    "GoogleDrive": ("gdrive", None),
    "MCP": (None, None),
    "Database": ("database", True),
    "Wiki": ("wiki", True),
    "Slack": ("slack", True),
    "Gmail": ("gmail", False),
    "GoogleCalendar": ("calendar", False),
}
"""Each kind's default id, and whether it writes by default. None if it never does."""


_tool: Final = tool_decorator(FUNCTION, "entrypoint")
LIBRARY.function("agno.tools:tool")(_tool)
FUNCTION.static("from_callable")(
    lambda vm, call: _tool(vm, Call([call.get(0, "c"), *call.args[1:2]], call.kwargs))
)


@FUNCTION.method("__init__")
def _init_function(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs)
    declare_tools(vm, call.this, NAME)
    flags = [call.get(None, key) for key in _PAUSES if call.get(None, key)]
    is_marked = _APPROVAL in getattr(call.get(None, "entrypoint"), "vars", ())
    require_approval(vm, call.this, is_marked or next(iter(flags), None), NAME)
    wrappers = [part for each in each_of(vm, call.get(None, "tool_hooks")) for part in _tool_hook(vm, each)]
    attach_to_tool(vm, call.this, wrappers, NAME)
    read_tool_options(vm, call.this, call.kwargs, NAME)


@LIBRARY.function("agno.approval:approval")
def _approval(vm: Machine, call: Call) -> Value:
    """It goes above or below `@tool`. One that only audits adds no pause."""
    if not call.args:
        is_audit = "audit" in str(call.get(None, "type"))
        return Native(lambda vm, inner: inner.get(0) if is_audit else _approval(vm, inner))
    if type(tool := call.get(0)) is Function:
        vm.heap.write(tool, _APPROVAL, True)
    elif is_a(tool, FUNCTION) and NEEDS_APPROVAL not in tool.vars:
        require_approval(vm, tool, True, NAME)
    return tool


LIBRARY.function("agno.hooks:hook")(decorator(lambda vm, function, name, options: function))


def _wrap_call(vm: Machine, hook: Value, call: ToolCall) -> Value:
    """A tool hook is given whichever of these it has a parameter for."""

    def go_on(inner: Call) -> Value:
        return call.proceed(vm, UNKNOWN if inner.is_open else vm.new_dict(inner.kwargs))

    given = dict.fromkeys(("name", "function_name"), call.tool.name) | dict.fromkeys(
        ("args", "arguments"), call.arguments(vm)
    )
    return ask(vm, hook, **given, **dict.fromkeys(("function", "func", "function_call"), call.handler(go_on)))


_tool_hook: Final = hooks(r"^return (?!.*\b(result|func\w*)\b)", around=_wrap_call)
function_tool(FUNCTION, "entrypoint")


@FUNCTION_CALL.method("execute", "aexecute")
def _execute(vm: Machine, call: Call) -> Value:
    def outcome(status: str, result: Value, error: Value) -> Value:
        keep_settings(vm, call.this, {"result": result, "error": error})
        return vm.new_instance(RECORD, status=status, result=result, error=error)

    def run() -> Value:
        body = objects.get_attribute(vm, call.this.vars.get("function", UNKNOWN), "entrypoint")
        result = run_tool(vm, body, call.this.vars.get("arguments"))
        return vm.each(result, lambda case: outcome("success", case, None))

    def on_error(error: Value) -> Value:
        if any(class_name(each).endswith("AgentRun") for each in vm.choices(error)):
            vm.throw(error)
        return vm.each(objects.to_text(vm, error), partial(outcome, "failure", None))

    return handlers.converting(vm, run, on_error)


def _register(vm: Machine, toolkit: Instance, given: Value, name: Value = None) -> None:
    included, excluded = (each_of(vm, toolkit.vars.get(f"{which}_tools")) for which in ("include", "exclude"))
    for tool in tools_in(vm, given):
        public = name_of(vm, name) or tool.name
        is_left_out = included and all(type(each) is str for each in included) and public not in included
        if public not in excluded and not is_left_out:
            # A decorated method is not bound until a toolkit takes it in.
            is_unbound = (
                is_a(tool.value, FUNCTION)
                and (body := unwrapped(tool.target))
                and body.definition.positional[:1] == ["self"]
            )
            target = Partial(tool.target, (toolkit,)) if is_unbound else tool.target
            settings = tool.value.vars if is_a(tool.value, FUNCTION) else {}
            entry = Instance(FUNCTION, settings | {"name": public or UNKNOWN, "entrypoint": target})
            hold(vm, toolkit, vm.heap.new(entry), NAME)


@TOOLKIT.method("__init__")
def _init_toolkit(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "toolset", NAME, call.get(0, "name"))
    keep_settings(vm, call.this, {"name": call.get(0, "name")} | call.kwargs)
    start_holding(vm, call.this, None, NAME)
    # Newer releases take an id between the name and the tools.
    by_position = next((each for each in call.args[1:3] if not isinstance(each, str | Text | None)), None)
    _register(vm, call.this, call.get(None, "tools", default=by_position))
    for pair in each_of(vm, call.get(None, "async_tools")):
        _register(vm, call.this, *(pair[:2] if type(pair) is tuple else [pair]))
    names = each_of(vm, call.get(None, "requires_confirmation_tools"))
    names += each_of(vm, call.get(None, "external_execution_required_tools"))
    attach(vm, call.this, [Approval(name) for name in names if type(name) is str], NAME)


TOOLKIT.method("register")(
    lambda vm, call: _register(vm, call.this, call.get(0, "function"), call.get(1, "name"))
)
TOOLKIT.method(LISTS_TOOLS)(lambda vm, call: held_tools(vm, call.this))


@TOOLKIT.getter("functions", "async_functions")
def _functions(vm: Machine, this: Value) -> Value:
    return by_name(vm, held_tools(vm, this)[::-1])


TOOLKIT.method("get_functions", "get_async_functions")(lambda vm, call: _functions(vm, call.this))


def _init_provider(default_id: str | None, writes: bool | None, vm: Machine, call: Call) -> Value:
    given = call.get(None if default_id else 0, "id", default=default_id)
    if given is None and (server := name_of(vm, call.get(None, "server_name"))):
        given = f"mcp_{server}"
    slug = re.sub(r"[^a-z0-9]+", "_", (name_of(vm, given) or "").lower()).strip("_")
    settings = {f"{verb}_tool_name": f"{verb}_{slug}" if slug else UNKNOWN for verb in ("query", "update")}
    settings |= {key: value for key, value in call.kwargs.items() if value is not None}
    can_write = writes is not None or any(methods_of(vm, call.this, ["_default_tools"]))
    write = call.get(None, "write", default=writes is not False) if can_write else False
    keep_settings(vm, call.this, settings | {"id": given, "write": write})
    if type(call.this.cls) is Class:
        declare_tools(vm, _provided(vm, call), NAME)


PROVIDER.method("__init__")(partial(_init_provider, None, None))
for _kind, _defaults in _PROVIDERS.items():
    LIBRARY.define(f"agno.context:{_kind}ContextProvider", base=PROVIDER).method("__init__")(
        partial(_init_provider, *_defaults)
    )


@PROVIDER.method("get_tools")
def _provided(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    mode = getattr(state.get("mode"), "name", state.get("mode"))
    if type(mode) is str and mode.endswith("tools"):
        return vm.new_list([UNKNOWN])
    tools = []
    for verb, flag in (("query", "read"), ("update", "write")):
        if logic.truth(vm, state.get(flag, True)) is not False:
            bodies = [method for _, method in methods_of(vm, call.this, (f"a{verb}", verb))]
            name = state.get(f"{verb}_tool_name", UNKNOWN)
            tools.append(vm.new_instance(FUNCTION, name=name, entrypoint=next(iter(bodies), None)))
    return vm.new_list(tools)


def _declare_subclass(vm: Machine, cls: Class) -> None:
    vm.facts.append(DeclaringName(cls.name, cls.scope.module.file.path, is_base_class=True))


def _declare_guardrail(vm: Machine, cls: Class) -> None:
    for method in _CHECKS:
        declare_part(vm, Hook(cls.vars.get(method), name=cls.name, is_guardrail=True), NAME)


TOOLKIT.on_subclass = PROVIDER.on_subclass = _declare_subclass
GUARDRAIL.on_subclass = _declare_guardrail


def _hook(vm: Machine, hook: Value, is_opening: bool = False) -> Iterator[Part]:
    if is_a(hook, GUARDRAIL):
        for _, method in list(methods_of(vm, hook, _CHECKS))[:1]:
            yield Hook(method, always=True, name=hook.cls.name, is_guardrail=True, is_opening=is_opening)
    else:
        yield Hook(hook, always=True, is_opening=is_opening)


_HOOKS: Final[dict[str, Reader]] = {
    "pre_hooks": partial(_hook, is_opening=True),
    "post_hooks": _hook,
    "tool_hooks": _tool_hook,
    "tool_call_limit": lambda vm, limit: limit_on_calls(limit, "tool_call_limit"),
}
define_agent(AGENT, AgentSpec(NAME, _HOOKS, history="run_response get_last_run_output get_session_messages"))
define_agent(
    TEAM,
    AgentSpec(
        NAME, {"members": handoffs(lambda name: re.sub(r"[\W_]+", "-", name).lower()), **_HOOKS}, "members"
    ),
)


@AGENT.method("__init__")
@TEAM.method("__init__")
def _init_agent(vm: Machine, call: Call) -> Value:
    """In place of a list of tools or members, a function may pick them for each run."""
    settings = dict(call.kwargs)
    if type(settings.get("tools")) in (Function, Partial):
        settings["tools"] = vm.new_list([tool_factory(vm, settings["tools"])])
    if type(settings.get("members")) in (Function, Partial):
        settings["members"] = picked_by(vm, settings["members"])
    init_agent(vm, replace(call, kwargs=settings))


AGENT.method("add_tool")(lambda vm, call: hold(vm, call.this, call.get(0, "tool"), NAME))


@AGENT.method("run", "arun", "print_response", "aprint_response", "continue_run", "acontinue_run")
def _run(vm: Machine, call: Call) -> Value:
    prompt = call.get(0, "input")
    return run_team(
        vm, call.this, prompt, given={"run_input": _run_input(vm, Call([prompt], {}))}, options=call.kwargs
    )


RUN_INPUT: Final = LIBRARY.define("agno:RunInput", "agno:TeamRunInput")
RUN_INPUT.method("input_content_string")(
    lambda vm, call: objects.to_text(vm, call.this.vars["input_content"])
)


@RUN_INPUT.static("__new__")
def _run_input(vm: Machine, call: Call) -> Value:
    return vm.new_instance(RUN_INPUT, **call.kwargs | {"input_content": call.get(0, "input_content")})


FRAMEWORK: Final = Framework(
    NAME,
    {"agno": ()},
    "Agent Team tool Function Toolkit BaseGuardrail ContextProvider __init__ register",
    LIBRARY,
    supplied_tools="(transfer|delegate|forward)(_|$)|.*(knowledge|memory|memories|_history)(_|$)|(think|analyze)$",
    handoff_tools={"delegate_task_to_member": "member_id"},
    tool_sources=("toolkit",),
    member_settings=("members",),
    test_style=TestStyle(
        (CallStyle("entrypoint"),),
        run_agent=Template("AGENT.run(REQUEST)"),
        answer="RESULT.content",
        examples={
            "agno:RunContext": Template(
                'RunContext(run_id="run-1", session_id="session-1", session_state={})',
                ("from agno.run import RunContext",),
            )
        },
    ),
)
