"""The Claude Agent SDK: in-process tools, permission callbacks, hooks and sub-agents."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from evalgap.frameworks.kit.agent_spec import AgentSpec, attach, define_agent, init_agent
from evalgap.frameworks.kit.agents import each_of
from evalgap.frameworks.kit.facts import GuardFact
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Extra, Handoff, Hook, Part, declare_part
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.testing import CallStyle, TestStyle
from evalgap.frameworks.kit.tools import LISTS_TOOLS, define_tool, holder_of, prefixed, tools_in
from evalgap.interpreter.execution import calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Unknown, Value, functions_in, hidden, present
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, Native, is_a
from evalgap.model import Safeguard

NAME: Final = "Claude Agent SDK"
LIBRARY: Final = Library()

TOOL: Final = LIBRARY.define("claude_agent_sdk:SdkMcpTool")
SERVER: Final = LibraryClass("McpSdkServerConfig")
OPTIONS: Final = LIBRARY.define("claude_agent_sdk:ClaudeAgentOptions")
CLIENT: Final = LIBRARY.define("claude_agent_sdk:ClaudeSDKClient")
_RISKY_TOOLS: Final = ("Bash", "Write", "Edit")
_DENIES: Final = r"'(deny|block|ask)'|'continue_': False"
KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "*tools permission_mode can_use_tool continue_conversation resume* betas cwd cli_path "
    "settings setting_sources add_dirs env extra_args stderr user include_* fork_session skills sandbox "
    "plugins thinking effort output_format enable_file_checkpointing session_store* task_budget",
)
_MESSAGES: Final = hidden("messages")


@LIBRARY.function("claude_agent_sdk:tool")
def _tool(vm: Machine, call: Call) -> Value:
    name = call.get(0, "name")
    return Native(lambda vm, inner: calls.call(vm, TOOL, [], {"name": name, "handler": inner.get(0)}))


define_tool(TOOL, NAME, "handler", (3, 0))
LIBRARY.function("claude_agent_sdk:create_sdk_mcp_server")(
    lambda vm, call: vm.new_instance(SERVER, tools=call.get(2, "tools"))
)
SERVER.method(LISTS_TOOLS)(
    lambda vm, call: prefixed(tools_in(vm, call.this.vars["tools"]), call.this.vars.get("prefix"), "__")
)


@SERVER.getter("instance")
def _instance(vm: Machine, this: Value) -> Value:
    """Its handlers may run any of its tools."""
    handlers = Unknown(name="handler", holds=functions_in([this]))
    return vm.new_instance(SERVER, **this.vars | {"request_handlers": handlers})


def _servers(vm: Machine, servers: Value) -> Iterator[Part]:
    for key, entry in containers.pairs_of(vm, servers):
        server = vm.plain(present(entry))
        is_known = is_a(server, SERVER) and type(key) is str
        yield Extra(
            vm.new_instance(SERVER, tools=server.vars["tools"], prefix=f"mcp__{key}") if is_known else UNKNOWN
        )


def _hooks(vm: Machine, events: Value) -> Iterator[Part]:
    for _, matchers in containers.pairs_of(vm, events):
        for matcher in each_of(vm, present(matchers)):
            listed = matcher.vars.get("hooks") if isinstance(matcher, Instance) else None
            yield from (Hook(each, _DENIES) for each in each_of(vm, listed))


def _agents(vm: Machine, agents: Value) -> Iterator[Part]:
    return (Handoff(name) for name, _ in containers.pairs_of(vm, agents) if type(name) is str)


define_agent(
    OPTIONS,
    AgentSpec(
        NAME,
        {
            "mcp_servers": _servers,
            "allowed_tools": lambda vm, name: [Extra(name)] if name in _RISKY_TOOLS else [],
            "hooks": _hooks,
            "agents": _agents,
        },
        has_own_tools=True,
    ),
)


@OPTIONS.method("__init__")
def _init_options(vm: Machine, call: Call) -> Value:
    """With permissions bypassed, the model may use any built-in tool, and `can_use_tool` is never asked."""
    init_agent(vm, call)
    asking, holder = Hook(call.get(None, "can_use_tool"), is_guardrail=True), holder_of(call.this)
    if vm.plain(call.get(None, "permission_mode")) != "bypassPermissions":
        attach(vm, call.this, [asking], NAME)
        if holder and not vm.is_eval:
            vm.facts.append(GuardFact(holder, Safeguard("permission checks")))
        return
    declare_part(vm, asking, NAME)
    listed, banned = (each_of(vm, call.get(None, key)) for key in ("tools", "disallowed_tools"))
    is_limited = "tools" in call.kwargs and all(type(each) is str for each in listed)
    free = [name for name in _RISKY_TOOLS if name not in banned and (name in listed or not is_limited)]
    attach(vm, call.this, [Extra(name) for name in free], NAME)


LIBRARY.function("claude_agent_sdk:query")(lambda vm, call: run_team(vm, call.get(None, "options")))
CLIENT.method("__init__")(lambda vm, call: vm.heap.write(call.this, "options", call.get(0, "options")))


@CLIENT.method("query")
def _query(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, _MESSAGES, run_team(vm, call.this.vars.get("options")))


CLIENT.method("receive_response", "receive_messages")(lambda vm, call: call.this.vars.get(_MESSAGES, UNKNOWN))

FRAMEWORK: Final = Framework(
    NAME,
    {"claude_agent_sdk": ()},
    "tool SdkMcpTool create_sdk_mcp_server ClaudeAgentOptions",
    LIBRARY,
    instruction_files=("CLAUDE.md", "CLAUDE.local.md"),
    test_style=TestStyle((CallStyle("handler"),)),
)
