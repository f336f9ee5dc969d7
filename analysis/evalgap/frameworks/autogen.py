"""AutoGen: tools, handoffs, teams and graphs, and the registration calls of AutoGen 0.2 and AG2."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    AgentSpec,
    agent_name,
    agent_tool,
    attach,
    class_hooks,
    define_agent,
    hooks,
    init_agent,
    members,
    methods_of,
)
from evalgap.frameworks.kit.agents import hold, name_tool
from evalgap.frameworks.kit.builders import define_builder
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Extra, Handoff, Member, Part, Step, declare_part, edge
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.tool_calls import find_tool, run_tool
from evalgap.frameworks.kit.tools import LISTS_TOOLS, class_tool, decorator, define_tool, name_of, tools_in
from evalgap.interpreter.execution import calls, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import as_data
from evalgap.interpreter.values import UNKNOWN, Value, hidden
from evalgap.interpreter.values.entities import Call, Class, Instance, LibraryClass, is_a

NAME: Final = "AutoGen"
LIBRARY: Final = Library()

BASE_TOOL: Final = LIBRARY.define("autogen_core:BaseTool")
TOOL: Final = LIBRARY.define("autogen_core:FunctionTool")
WORKBENCH: Final = LIBRARY.define("autogen_core:StaticWorkbench", "autogen_core:StaticStreamWorkbench")
RESULT: Final = LibraryClass("ToolResult")
AGENT: Final = LIBRARY.define(
    "autogen_agentchat:AssistantAgent",
    *(f"autogen_agentchat:{name}Agent" for name in ("UserProxy", "CodeExecutor", "SocietyOfMind")),
    *(f"autogen:{name}Agent" for name in ("Conversable", "Assistant", "UserProxy")),
)
TEAM: Final = LIBRARY.define(
    *(
        f"autogen_agentchat:{name}"
        for name in ("RoundRobinGroupChat", "SelectorGroupChat", "MagenticOneGroupChat", "Swarm", "GraphFlow")
    ),
    base=AGENT,
)
BUILDER: Final = LIBRARY.define("autogen_agentchat:DiGraphBuilder")
CUSTOM_AGENT: Final = LIBRARY.define("autogen_agentchat:BaseChatAgent", base=AGENT)
INTERVENTION: Final = LIBRARY.define(
    "autogen_core:InterventionHandler", "autogen_core:DefaultInterventionHandler"
)
_ANSWERING: Final = ("on_messages", "on_messages_stream")
_TEXT: Final = hidden("text")
LIBRARY.define("autogen_ext:ReplayChatCompletionClient")

KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools func global_imports model_c* reflect_on_tool_use *_format termination_condition runtime sources "
    "allow_repeated_speaker custom_message_types emit_team_events supported_languages *_config "
    "human_input_mode default_auto_reply silent",
    callbacks="candidate_func input_func tool_call_summary_formatter is_termination_msg",
)
class_tool(BASE_TOOL, NAME, "run")


BASE_TOOL.method("__init__")(lambda vm, call: name_tool(vm, call.this, call.get(2, "name"), NAME))


@BASE_TOOL.method("run_json")
def _run_base_tool(vm: Machine, call: Call) -> Value:
    return run_tool(
        vm, objects.get_attribute(vm, call.this, "run"), vm.new_dict({"args": call.get(0, "args")})
    )


define_tool(TOOL, NAME, "_func", (0, 2))
TOOL.method("run", "run_json")(
    lambda vm, call: run_tool(
        vm, call.this.vars.get("_func"), as_data(vm, vm.plain(call.get(0, "args")), depth=1)
    )
)
TOOL.method("return_value_as_string")(lambda vm, call: objects.to_text(vm, call.get(0, "value")))
LIBRARY.function("autogen_agentchat:AgentTool", "autogen_agentchat:TeamTool")(
    lambda vm, call: agent_tool(vm, vm.plain(call.get(0, "agent", "team")), call.get(1, "name"))
)

WORKBENCH.method("__init__")(lambda vm, call: vm.heap.write(call.this, "tools", call.get(0, "tools")))
WORKBENCH.method(LISTS_TOOLS)(lambda vm, call: tools_in(vm, call.this.vars.get("tools", UNKNOWN)))
RESULT.method("to_text")(lambda vm, call: call.this.vars[_TEXT])


@WORKBENCH.method("call_tool")
def _call_tool(vm: Machine, call: Call) -> Value:
    def result(value: Value, failed: bool) -> Value:
        words = objects.to_text(vm, value)
        parts = vm.new_list([vm.new_instance(RESULT, content=words)])
        fields = {_TEXT: words, "result": parts, "is_error": vm.lift(lambda _: failed, value)}
        return vm.heap.new(Instance(RESULT, fields))

    if (tool := find_tool(vm, tools_in(vm, call.this), call.get(0, "name"))) is None:
        return UNKNOWN
    return handlers.converting(
        vm,
        lambda: result(run_tool(vm, tool.target, call.get(1, "arguments")), False),
        lambda error: result(error, True),
    )


def _handoff(vm: Machine, item: Value) -> Iterator[Part]:
    state = item.vars if isinstance(item, Instance) else {"target": item}
    if target := name_of(vm, state.get("target")):
        yield Handoff(target, None, (name_of(vm, state.get("name")) or f"transfer_to_{target}".lower(),))


def _selector(vm: Machine, function: Value) -> Iterator[Part]:
    yield Step(function, None, "the last speaker", ())


define_agent(
    AGENT,
    AgentSpec(
        NAME,
        {
            "handoffs": _handoff,
            "workbench": lambda vm, bench: [Extra(bench)],
            "functions": lambda vm, each: [Extra(each)],
            "function_map": lambda vm, table: [Extra(table)],
            "code_executor": lambda vm, executor: [Extra(executor)],
            "approval_func": hooks(is_guardrail=True),
            "team": members,
        },
        "name model_client",
        model="model_client",
        history="model_context chat_messages",
    ),
)
define_agent(
    TEAM,
    AgentSpec(
        NAME,
        {"participants": members, "graph": members, "selector_func": _selector},
        "participants",
        kind="graph",
    ),
)
AGENT.method("run", "run_stream", "on_messages", "on_messages_stream", "generate_reply")(
    lambda vm, call: run_team(vm, call.this)
)
AGENT.method("initiate_chat", "a_initiate_chat")(lambda vm, call: run_team(vm, call.get(0, "recipient")))
LIBRARY.function("autogen_agentchat:Console")(lambda vm, call: call.get(0, "stream"))


def _register(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if not is_a(function, TOOL):
        hold(vm, options.this, calls.call(vm, TOOL, [function], {"name": name}), NAME)
    return function


AGENT.method("register_for_llm")(decorator(_register, "name"))
AGENT.method("register_for_execution")(decorator(lambda vm, function, name, options: function))


@LIBRARY.function("autogen:register_function")
def _register_function(vm: Machine, call: Call) -> Value:
    tool = calls.call(vm, TOOL, call.args[:1], {"name": call.get(None, "name")})
    if is_a(caller := call.get(None, "caller"), AGENT):
        hold(vm, caller, tool, NAME)


def _declare_custom_agent(vm: Machine, cls: Class) -> None:
    for method in _ANSWERING:
        declare_part(vm, Step(cls.vars.get(method), cls.name), NAME)


@CUSTOM_AGENT.method("__init__")
def _init_custom_agent(vm: Machine, call: Call) -> Value:
    init_agent(vm, replace(call, args=call.args[:1]))
    steps = [Step(method, call.this.cls.name) for _, method in methods_of(vm, call.this, _ANSWERING)]
    attach(vm, call.this, steps, NAME)


INTERVENTION.entry_points = ("on_send", "on_publish", "on_response")
class_hooks(INTERVENTION, NAME, dict.fromkeys(INTERVENTION.entry_points, "DropMessage"))
CUSTOM_AGENT.on_subclass = _declare_custom_agent

define_builder(BUILDER, NAME)


@BUILDER.method("add_node")
def _add_node(vm: Machine, call: Call) -> Value:
    attach(vm, call.this, [Member(call.get(0, "agent"))], NAME)
    return call.this


@BUILDER.method("add_edge")
def _add_edge(vm: Machine, call: Call) -> Value:
    source, target = (agent_name(vm, vm.plain(call.get(*each))) for each in enumerate(("source", "target")))
    if source and target:
        attach(vm, call.this, edge(source, target, call.get(2, "condition")), NAME)
    return call.this


BUILDER.method("get_participants")(lambda vm, call: vm.new_list(()))

FRAMEWORK: Final = Framework(
    NAME,
    {"autogen": (), "autogen_agentchat": (), "autogen_core": (), "autogen_ext": ()},
    "AssistantAgent ConversableAgent FunctionTool BaseTool RoundRobinGroupChat SelectorGroupChat Swarm "
    "GraphFlow MagenticOneGroupChat DiGraphBuilder register_for_llm register_function CodeExecutorAgent "
    "UserProxyAgent SocietyOfMindAgent BaseChatAgent InterventionHandler DefaultInterventionHandler",
    LIBRARY,
    tool_sources=("workbench",),
)
