"""Google's Agent Development Kit: tools, sub-agents, callbacks, workflows and runners."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Final

from evalgap.frameworks.kit.agents import each_of, keep_settings, name_tool
from evalgap.frameworks.kit.configs import at_word, imported, read_config
from evalgap.frameworks.kit.fakes import request
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.graphs import ROUTE, label_of
from evalgap.frameworks.kit.openapi import Operation, operation_tools
from evalgap.frameworks.kit.parts import Hook, Link, Member, Part, Step, declare_part
from evalgap.frameworks.kit.teams import (
    Anatomy,
    agent_name,
    agent_tool,
    attach,
    define_agent,
    handoffs,
    hooks,
    init_agent,
    members,
    methods_of,
    raised_or_reported,
    require_approval,
    run_team,
)
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    Tool,
    class_tool,
    declare_tools,
    decorator,
    name_of,
    prefixed,
    run_tool,
    tool_for,
    tools_in,
)
from evalgap.semantics import calls, containers
from evalgap.semantics.entities import Call, Class, Function, Instance, class_attribute, is_a, unwrapped
from evalgap.semantics.library import Library
from evalgap.semantics.machine import Machine
from evalgap.semantics.values import UNKNOWN, Map, Value, present

NAME: Final = "Google ADK"
LIBRARY: Final = Library(decisions={"route"})


def _spellings(*names: str) -> list[str]:
    return [f"google.adk:{name}" for name in names]


BASE_AGENT: Final = LIBRARY.define(*_spellings("BaseAgent", "ParallelAgent"))
AGENT: Final = LIBRARY.define(*_spellings("LlmAgent", "Agent"), base=BASE_AGENT)
SEQUENCE: Final = LIBRARY.define(*_spellings("SequentialAgent", "LoopAgent"), base=BASE_AGENT)
WORKFLOW: Final = LIBRARY.define(*_spellings("Workflow"), base=BASE_AGENT)
BASE_TOOL: Final = LIBRARY.define(*_spellings("BaseTool"))
TOOL: Final = LIBRARY.define(*_spellings("FunctionTool", "LongRunningFunctionTool"))
TOOLSET: Final = LIBRARY.define(*_spellings("BaseToolset", "McpToolset", "MCPToolset"))
API_TOOLSET: Final = LIBRARY.define(*_spellings("OpenAPIToolset"), base=TOOLSET)
PLUGIN: Final = LIBRARY.define(*_spellings("BasePlugin"))
RUNNER: Final = LIBRARY.define(*_spellings("Runner", "InMemoryRunner", "App"), "vertexai:AdkApp")
EVENT: Final = LIBRARY.define(*_spellings("Event"))
PART: Final = LIBRARY.define("google.genai:Part")
PART.static("from_function_call")(request)
DEFAULT_ROUTE: Final = "__DEFAULT__"
LIBRARY.constant("START", *_spellings("START"))
LIBRARY.constant(DEFAULT_ROUTE, *_spellings("DEFAULT_ROUTE"))

_ANSWERS: Final = r"^return (?!None$)"
"""A callback that returns anything before a step replaces the step."""
_CALLBACKS: Final = {
    **{f"before_{step}_callback": _ANSWERS for step in ("agent", "model", "tool", "run")},
    **{f"after_{step}_callback": None for step in ("agent", "model", "tool", "run")},
    **{f"on_{event}_callback": None for event in ("model_error", "tool_error", "user_message", "event")},
}
_HOOKS: Final = {
    key: hooks(refusal, always=key in ("before_agent_callback", "before_model_callback"))
    for key, refusal in _CALLBACKS.items()
}
_CUSTOM_RUN: Final = ("_run_async_impl",)

class_tool(BASE_TOOL, NAME, "run_async")
BASE_TOOL.method("__init__")(lambda vm, call: name_tool(vm, call.this, call.get(None, "name"), NAME))


@TOOL.method("__init__")
def _init_tool(vm: Machine, call: Call) -> Value:
    function = call.get(0, "func")
    keep_settings(vm, Call([], {"func": function, "name": tool_for(vm, function).name or UNKNOWN}, call.this))
    declare_tools(vm, call.this, NAME)
    require_approval(vm, call.this, call.get(None, "require_confirmation"), NAME)


TOOL.method(LISTS_TOOLS)(
    lambda vm, call: [Tool(name_of(vm, call.this.vars.get("name")), call.this.vars.get("func"), call.this)]
)


@TOOL.method("run_async")
def _run_tool(vm: Machine, call: Call) -> Value:
    arguments = dict(containers.pairs_of(vm, call.get(None, "args")))
    arguments["tool_context"] = call.get(None, "tool_context", default=UNKNOWN)
    return run_tool(vm, call.this.vars.get("func"), vm.new_dict(arguments))


LIBRARY.function(*_spellings("AgentTool"))(lambda vm, call: agent_tool(vm, vm.plain(call.get(0, "agent"))))


def _snake_case(operation: Operation) -> str:
    name = operation.id or f"{operation.path}_{operation.method}"
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))[:60]


@API_TOOLSET.method("__init__")
def _init_api(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call)
    reader = "yaml.safe_load" if call.get(None, "spec_str_type") == "yaml" else "json.loads"
    spec = call.get(None, "spec_dict") or calls.call(
        vm, vm.library.lookup(reader), [call.get(None, "spec_str")]
    )
    vm.heap.write(call.this, "<operations>", tuple(operation_tools(vm, spec, _snake_case)))
    declare_tools(vm, call.this, NAME)


@TOOLSET.method(LISTS_TOOLS)
def _toolset_tools(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    listed = each_of(vm, state.get("tool_filter"))
    wanted = listed if all(type(each) is str for each in listed) else []
    tools = state.get("<operations>")
    for _, method in methods_of(vm, call.this, ["get_tools"]):
        tools = tools_in(vm, calls.finish(vm, calls.call(vm, method, [])))
    if tools is None:
        tools = [Tool(name) for name in wanted or [None]]
    return prefixed(
        [each for each in tools if not wanted or each.name in wanted], state.get("tool_name_prefix")
    )


def _node_name(vm: Machine, node: Value) -> str:
    if function := unwrapped(node):
        return name_of(vm, node.vars.get("<node name>")) or function.definition.node.name
    return agent_name(vm, node) or name_of(vm, getattr(node, "vars", {}).get("name")) or "a step"


def _connect(vm: Machine, source: Value, targets: Value) -> Iterator[Part]:
    name = _node_name(vm, source)
    if type(targets) is not Map:
        yield from (Link(name, _node_name(vm, each)) for each in each_of(vm, targets))
        return
    routes = tuple(
        (label_of(label, True) or "", _node_name(vm, each))
        for label, target in targets.entries()
        for each in each_of(vm, present(target))
    )
    yield Step(
        source, name, name, tuple(route for route in routes if route[0] != DEFAULT_ROUTE), is_node=True
    )
    yield from (Link(name, target, is_certain=False) for _, target in routes)


def _chain(vm: Machine, chain: Value) -> Iterator[Part]:
    """One entry of a workflow's `edges`."""
    if isinstance(chain, Instance):
        source, target, route = (chain.vars.get(key) for key in ("from_node", "to_node", "route"))
        chain = (source, target if route is None else vm.new_dict(dict.fromkeys(each_of(vm, route), target)))
    links = [vm.plain(present(each)) for each in containers.items_of(vm, chain)]
    for link in links:
        for node in each_of(vm, tuple(link.vars.values()) if type(link) is Map else link):
            yield Step(node, _node_name(vm, node)) if unwrapped(node) else Member(node)
    for sources, targets in pairwise(links):
        for source in each_of(vm, sources) if type(sources) is not Map else ():
            yield from _connect(vm, source, targets)


define_agent(BASE_AGENT, Anatomy(NAME, {"sub_agents": members, **_HOOKS}, "name"))
define_agent(AGENT, Anatomy(NAME, {"sub_agents": handoffs(), **_HOOKS}))
define_agent(WORKFLOW, Anatomy(NAME, {"edges": _chain}, kind="graph"))


@BASE_AGENT.method("__init__")
def _init_base_agent(vm: Machine, call: Call) -> Value:
    init_agent(vm, call)
    attach(
        vm,
        call.this,
        [Step(method, call.this.cls.name) for _, method in methods_of(vm, call.this, _CUSTOM_RUN)],
        NAME,
    )
    if is_a(call.this, SEQUENCE):
        names = filter(None, (agent_name(vm, each) for each in each_of(vm, call.get(None, "sub_agents"))))
        attach(vm, call.this, [Link(*pair) for pair in pairwise(names)], NAME)


def _declare_custom_agent(vm: Machine, cls: Class) -> None:
    for method in _CUSTOM_RUN:
        if method in cls.vars:
            declare_part(vm, Step(cls.vars[method], cls.name), NAME)


def _declare_plugin(vm: Machine, cls: Class) -> None:
    for key, refusal in _CALLBACKS.items():
        declare_part(vm, Hook(class_attribute(cls, key), refusal, name=f"{cls.name}.{key}"), NAME)


BASE_AGENT.on_subclass, PLUGIN.on_subclass = _declare_custom_agent, _declare_plugin


def _node(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    if type(function) is Function:
        vm.heap.write(function, "<node name>", name)
        vm.heap.write(function, "<decorated>", True)
    return function


LIBRARY.function("google.adk.workflow:node", "google.adk.workflow:FunctionNode")(decorator(_node, "name"))


@EVENT.static("__new__")
def _event(vm: Machine, call: Call) -> Value:
    def build(route: Value) -> Value:
        actions = vm.heap.new(Instance(PART, {"route": route}))
        return vm.heap.new(Instance(EVENT, {"actions": actions} | call.kwargs | {ROUTE: route}))

    if "route" not in call.kwargs:
        return vm.heap.new(Instance(EVENT, dict(call.kwargs)))
    if vm.scope and vm.statement:
        vm.pass_waypoint(vm.scope, vm.statement)
    return vm.each(call.kwargs["route"], build)


@RUNNER.method("__init__")
def _init_runner(vm: Machine, call: Call) -> Value:
    app = vm.plain(call.get(None, "app"))
    own = {"agent": call.get(0, "agent", "root_agent", "node"), "plugins": call.get(None, "plugins")}
    keep_settings(vm, Call([], call.kwargs | (app.vars if is_a(app, RUNNER) else own), call.this))


@RUNNER.method("run", "run_async", "run_debug", "run_live", "stream_query", "async_stream_query")
def _run_through(vm: Machine, call: Call) -> Value:
    plugins = [
        Hook(method)
        for plugin in each_of(vm, call.this.vars.get("plugins"))
        for _, method in methods_of(vm, plugin, _CALLBACKS)
    ]
    return run_team(vm, call.this.vars.get("agent"), on_error=raised_or_reported(vm), more=plugins)


BASE_AGENT.method("run_async", "run_live")(
    lambda vm, call: run_team(vm, call.this, on_error=raised_or_reported(vm))
)


def read_agent(vm: Machine, path: str, above: tuple[str, ...] = ()) -> Value:
    """An agent written in YAML, with those that it refers to."""
    config = UNKNOWN if path in above else read_config(vm, path)
    if type(config) is not Map:
        return UNKNOWN

    def resolve(entry: Value) -> Value:
        fields = entry.vars if type(entry) is Map else {}
        if relative := name_of(vm, fields.get("config_path")):
            return read_agent(
                vm, posixpath.normpath(posixpath.join(posixpath.dirname(path), relative)), (*above, path)
            )
        module, _, name = (name_of(vm, fields.get("code", fields.get("name"))) or "").rpartition(".")
        return imported(vm, path, module or "google.adk.tools", name) if name else UNKNOWN

    settings = {key: value for key, value in config.entries() if type(key) is str}
    for key in [each for each in settings if each == "tools" or each.endswith("_callbacks")]:
        settings[key.replace("_callbacks", "_callback")] = vm.new_list(
            map(resolve, each_of(vm, settings[key]))
        )
    below = [(entry, resolve(entry)) for entry in each_of(vm, settings.pop("sub_agents", None))]
    cls = AGENT if settings.get("agent_class") in (None, "LlmAgent") else BASE_AGENT
    with at_word(vm, path, "name"):
        agent = calls.call(vm, cls, [], settings)
    for entry, inner in below:
        with at_word(vm, path, getattr(entry, "vars", {}).get("config_path")):
            containers.extend(vm, agent.vars["sub_agents"], [inner])
    return agent


FRAMEWORK: Final = Framework(
    NAME,
    {"google": ()},
    "Agent LlmAgent BaseAgent SequentialAgent ParallelAgent LoopAgent Workflow FunctionTool "
    "LongRunningFunctionTool BaseTool BasePlugin OpenAPIToolset sub_agents",
    LIBRARY,
    documents={"root_agent.yaml": read_agent},
)
