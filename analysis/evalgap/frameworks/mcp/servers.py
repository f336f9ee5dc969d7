"""MCP servers: how they are given tools, and how they list and call them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import (
    attach,
    class_hooks,
    methods_of,
    parts_of,
    read_options,
    read_tool_options,
)
from evalgap.frameworks.kit.agents import (
    TOOLS,
    become_holder,
    each_of,
    held_tools,
    hold,
    keep_settings,
    start_holding,
)
from evalgap.frameworks.kit.dispatch import declare_dispatched, dispatched_from
from evalgap.frameworks.kit.facts import declare_unit
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask
from evalgap.frameworks.kit.parts import UnknownOption
from evalgap.frameworks.kit.schemas import SIGNATURE
from evalgap.frameworks.kit.tool_calls import doubt_option, find_tool, note_missing_tool, run_tool
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    TOOL_NAME,
    UNKNOWN_OPTIONS,
    Tool,
    by_name,
    declare_tools,
    decorator,
    function_tool,
    holder_of,
    mark_function,
    name_of,
    prefixed,
    shown_name,
    tools_in,
)
from evalgap.frameworks.mcp import FAST_SERVER, LIBRARY, LOW_LEVEL, NAME, SERVER, TOOL
from evalgap.frameworks.mcp.middleware import ANSWERS, MIDDLEWARE, ON_LISTING, middleware_parts, seeing_name
from evalgap.frameworks.mcp.results import RESULT, as_tool_error, tool_result
from evalgap.frameworks.mcp.stdio import LAUNCH, with_server
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, handlers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib import programs
from evalgap.interpreter.values import HOLDER, UNKNOWN, Many, Unknown, Value, functions_in, hidden
from evalgap.interpreter.values.entities import (
    Call,
    Function,
    Instance,
    LibraryClass,
    Native,
    is_a,
    unwrapped,
)
from evalgap.model import UnitKind

MOUNT: Final = LibraryClass("Mount")
MANAGER: Final = LibraryClass("ToolManager")
_SWITCH: Final = LibraryClass("Visibility")
OTHER_HANDLERS: Final = hidden("resources and prompts")
_HANDLER: Final = hidden("call handler")
_MIDDLEWARE: Final = hidden("middleware")
_TAGS: Final = hidden("tags")
_WITHHELD: Final = hidden("withheld")
"""For each call that has switched some tools off, its method's name, and the names and tags that it gave."""


@SERVER.method("__init__")
@LOW_LEVEL.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    become_holder(vm, call.this, "server", NAME, call.get(0, "name"), call.kwargs)
    keep_settings(vm, call.this, {"name": call.get(0, "name")})
    start_holding(vm, call.this, call.get(None, "tools"), NAME)
    if handler := call.get(None, "on_call_tool"):
        _handle_calls(vm, call.this, handler, takes_context=True)
    for middleware in each_of(vm, call.get(None, "middleware")):
        _add_middleware(vm, Call([middleware], {}, call.this))
    for provider in each_of(vm, call.get(None, "providers")):
        _add_provider(vm, Call([provider], {}, call.this))
    # A client in the same process is not asked to log in.
    options = {key: value for key, value in call.kwargs.items() if key not in ("middleware", "auth")}
    read_options(vm, call.this, options, NAME)


@FAST_SERVER.method("add_middleware")
def _add_middleware(vm: Machine, call: Call) -> Value:
    middleware = vm.plain(call.get(0, "middleware"))
    vm.heap.write(call.this, _MIDDLEWARE, (*each_of(vm, call.this.vars.get(_MIDDLEWARE)), middleware))
    attach(vm, call.this, middleware_parts(vm, middleware), NAME)


class_hooks(MIDDLEWARE, NAME, dict.fromkeys(MIDDLEWARE.entry_points, ANSWERS))


def notify(vm: Machine, server: Value, methods: Sequence[str]) -> None:
    """Has a server's middleware see a request of which nothing more is known."""
    if is_a(server, LAUNCH):
        with_server(vm, server, lambda started: notify(vm, started, methods))
    for middleware in each_of(vm, server.vars.get(_MIDDLEWARE)) if isinstance(server, Instance) else ():
        for _, method in methods_of(vm, middleware, methods):
            vm.maybe(partial(ask, vm, method, UNKNOWN, UNKNOWN))


@TOOL.static("from_function")
def _new_tool(vm: Machine, call: Call) -> Value:
    function = call.get(0, "fn")
    tool = vm.new_instance(TOOL, fn=function, name=shown_name(vm, function, call.get(1, "name")))
    declare_tools(vm, tool, NAME)
    if (tags := call.get(None, "tags")) and (written := unwrapped(function)):
        vm.heap.write(written, _TAGS, tags)
    read_tool_options(vm, tool, call.kwargs, NAME)
    return tool


@TOOL.static("from_tool")
def _transformed(vm: Machine, call: Call) -> Value:
    """The same function behind other arguments, or another function that may forward to it."""
    inner = next(iter(tools_in(vm, call.get(0, "tool"))), Tool(None))
    function, name = call.get(None, "transform_fn") or inner.target, call.get(None, "name") or inner.name
    changes = {"transform_args": call.get(None, "transform_args"), "transform_fn": None}
    if function is not inner.target:
        changes["transform_fn"] = Unknown(holds=functions_in([inner.target]))
    return _new_tool(vm, Call([function, name], changes))


function_tool(TOOL, "fn")


@TOOL.method("run")
def _run(vm: Machine, call: Call) -> Value:
    return tool_result(vm, run_tool(vm, call.this.vars.get("fn"), call.get(0, "arguments")))


def _register(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    tool = _new_tool(vm, Call([function, name], options.kwargs))
    if options.this:
        hold(vm, options.this, tool, NAME)
    if type(function) is Function:
        # FastMCP 2 returns a tool object where the others return the function. This stands for both.
        attributes = {"fn": function, "name": tool.vars["name"], TOOL_NAME: name, "run": Native(_run, tool)}
        attributes["disable"] = Native(lambda vm, _: read_tool_options(vm, tool, {"disable": True}, NAME))
        mark_function(vm, function, attributes)
    return function


@SERVER.method("tool")
@LIBRARY.function("fastmcp:tool")
def _tool(vm: Machine, call: Call) -> Value:
    return decorator(_register, "name")(vm, replace(call, args=[call.get(0, "name_or_fn")]))


@SERVER.method("add_tool")
def _add_tool(vm: Machine, call: Call) -> Value:
    given, name = call.get(0, "fn", "tool"), call.get(1, "name")
    hold(vm, call.this, given if name is None else _new_tool(vm, Call([given, name], {})), NAME)


def _withhold(method: str, vm: Machine, call: Call) -> Value:
    """Any later request may switch them on again, so a call of one is in doubt."""
    if method != "enable" or logic.truth(vm, call.get(None, "only")) is not False:
        given = [call.get(0, "name", "names"), call.get(None, "keys"), call.get(None, "tags")]
        words = [each for one in given for each in each_of(vm, one)] if method != "enable" else []
        withheld = vm.new_instance(_SWITCH, method=method, words=tuple(words))
        vm.heap.write(call.this, _WITHHELD, (*each_of(vm, call.this.vars.get(_WITHHELD)), withheld))
    return call.this


for _method in ("disable", "enable", "remove_tool"):
    SERVER.method(_method)(partial(_withhold, _method))
SERVER.getter("local_provider")(lambda vm, this: this)


def _withholding(vm: Machine, server: Instance, tool: Tool) -> Iterator[UnknownOption]:
    for each in each_of(vm, server.vars.get(_WITHHELD)):
        function, words = unwrapped(tool.target), each.vars["words"]
        own = [tool.name, *each_of(vm, function.vars.get(_TAGS) if function else None)]
        is_known = words and all(type(word) is str for word in (*words, *own))
        # A key is written "tool:name@version".
        if not is_known or any(word in own or word[5:].partition("@")[0] in own for word in words):
            yield UnknownOption(each.vars["method"], None)


@SERVER.method("resource", "prompt", "completion")
@LOW_LEVEL.method("list_tools", "list_resources", "read_resource", "list_prompts", "get_prompt")
def _not_a_tool(vm: Machine, call: Call) -> Value:
    def keep(vm: Machine, inner: Call) -> Value:
        held = functions_in([inner.get(0), call.this.vars.get(OTHER_HANDLERS)])
        vm.heap.write(call.this, OTHER_HANDLERS, Unknown(holds=held))
        return inner.get(0)

    return keep(vm, call) if type(call.get(0)) is Function else Native(keep)


LOW_LEVEL.method("create_initialization_options", "get_capabilities")(lambda vm, call: UNKNOWN)


@SERVER.method(
    "run", "run_async", "run_stdio_async", "run_http_async", "run_sse_async", "run_streamable_http_async"
)
@LOW_LEVEL.method("run")
def _serve(vm: Machine, call: Call) -> Value:
    """Starting a server calls none of its tools."""
    vm.risks += 1
    programs.serve(vm, call.this)


@SERVER.method("mount", "import_server")
def _mount(vm: Machine, call: Call) -> Value:
    child, prefix = call.get(0, "server"), call.get(1, "prefix", "namespace")
    if type(child) is str:
        child, prefix = prefix, child
    mount = Instance(MOUNT, {"server": child, "prefix": prefix, HOLDER: holder_of(child)})
    hold(vm, call.this, vm.heap.new(mount), NAME)


MOUNT.method(LISTS_TOOLS)(
    lambda vm, call: prefixed(tools_in(vm, call.this.vars["server"]), call.this.vars["prefix"])
)


@SERVER.method(LISTS_TOOLS)
def _served_tools(vm: Machine, call: Call) -> Value:
    """Each with the middleware that a call of it passes."""
    parts = [each for each in parts_of(vm, call.this) if isinstance(each, Interceptor | UnknownOption)]

    def served(tool: Tool) -> Tool:
        own = (seeing_name(each, tool.name) if type(each) is Interceptor else each for each in parts)
        return replace(tool, parts=(*own, *tool.parts, *_withholding(vm, call.this, tool)))

    tools = held_tools(vm, call.this)
    return list(map(served, tools)) if parts or _WITHHELD in call.this.vars else tools


@FAST_SERVER.method("add_provider")
def _add_provider(vm: Machine, call: Call) -> Value:
    provider = call.get(0, "provider")
    is_server = is_a(provider, SERVER)
    _mount(
        vm, Call([provider if is_server else Unknown(holds=functions_in([provider]))], call.kwargs, call.this)
    )


def _tool_objects(vm: Machine, this: Value) -> list[Tool]:
    return [
        replace(tool, value=vm.new_instance(TOOL, fn=tool.target, name=tool.name)) if tool.target else tool
        for tool in held_tools(vm, this)
    ]


@SERVER.method("get_tools")
@MANAGER.method("get_tools")
def _tool_table(vm: Machine, call: Call) -> Value:
    return by_name(vm, _tool_objects(vm, call.this))


@SERVER.method("list_tools")
@MANAGER.method("list_tools")
def _tool_list(vm: Machine, call: Call) -> Value:
    notify(vm, call.this, ON_LISTING)
    return vm.new_list(tool.value if tool.name else Many(tool.value) for tool in _tool_objects(vm, call.this))


@SERVER.method("get_tool")
@MANAGER.method("get_tool")
def _get_tool(vm: Machine, call: Call) -> Value:
    tool = find_tool(vm, _tool_objects(vm, call.this), call.get(0, "name", "key"))
    return tool.value if tool else UNKNOWN


MANAGER.getter("_tools")(lambda vm, this: _tool_table(vm, Call([], {}, this)))
SERVER.getter("_tool_manager")(
    lambda vm, this: vm.heap.new(Instance(MANAGER, {TOOLS: this.vars.get(TOOLS, UNKNOWN)}))
)
SERVER.getter("_mcp_server", "_lowlevel_server")(lambda vm, this: this)


def _handle_calls(vm: Machine, server: Instance, handler: Value, takes_context: bool = False) -> Value:
    vm.heap.write(server, _HANDLER, (handler, takes_context))
    declare_unit(vm, handler, UnitKind.TOOL, None, NAME, holder=holder_of(server))
    if (function := unwrapped(handler)) and not vm.is_eval:
        for dispatcher, targets in dispatched_from(vm, function):
            declare_dispatched(vm, dispatcher, targets, NAME, holder_of(server))
    return handler


LOW_LEVEL.method("call_tool")(
    lambda vm, call: Native(lambda vm, inner: _handle_calls(vm, call.this, inner.get(0)))
)


def dispatch(vm: Machine, server: Value, call: Call) -> Value:
    """What the tool's own function returns."""
    if is_a(server, LAUNCH):
        return with_server(vm, server, lambda started: dispatch(vm, started, call))
    name, arguments = call.get(0, "name", "key"), call.get(1, "arguments")
    if isinstance(server, Instance) and _HANDLER in server.vars:
        handler, takes_context = server.vars[_HANDLER]
        given = (
            [UNKNOWN, vm.new_instance(RESULT, name=name, arguments=arguments)]
            if takes_context
            else [name, arguments]
        )
        return calls.finish(vm, calls.call(vm, handler, given))
    is_known = isinstance(server, Instance) and TOOLS in server.vars
    tools = (tools_in if is_a(server, SERVER) else held_tools)(vm, server) if is_known else []

    def run(one: Value) -> Value:
        note_missing_tool(vm, server, tools, one)
        vm.risks += 1
        tool = find_tool(vm, tools, one) or Tool(
            name_of(vm, one), parts=tuple(parts_of(vm, server) if is_known else ())
        )
        options = [each for each in tool.parts if type(each) is UnknownOption]
        for option in options:
            doubt_option(vm, option.name, option.value, functions_in([tool.target], 3))
        if options or UNKNOWN_OPTIONS in getattr(unwrapped(tool.target), "vars", ()):
            # The server may refuse the call itself, with the kind of error that a tool's failure has.
            vm.maybe(partial(vm.throw, vm.error("mcp.ToolError", UNKNOWN)))
        middleware = [each for each in tool.parts if type(each) is Interceptor]
        if middleware:
            middleware.append(Interceptor(None, _call_behind_middleware))
        return ToolCall(tool, arguments, middleware, schema=SIGNATURE).proceed(vm)

    return vm.each(name, run)


def _call_behind_middleware(vm: Machine, _: Value, call: ToolCall) -> Value:
    return tool_result(vm, handlers.converting(vm, partial(call.proceed, vm), partial(as_tool_error, vm)))


@SERVER.method("call_tool", "_call_tool_mcp", "_mcp_call_tool")
def _call_on_server(vm: Machine, call: Call) -> Value:
    return tool_result(vm, _call_on_manager(vm, call))


@MANAGER.method("call_tool")
def _call_on_manager(vm: Machine, call: Call) -> Value:
    return handlers.converting(vm, partial(dispatch, vm, call.this, call), partial(as_tool_error, vm))
