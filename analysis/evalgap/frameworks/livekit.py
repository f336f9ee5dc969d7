"""LiveKit Agents: agents whose methods are tools, sessions, and the assertions on a session's run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import AgentSpec, attach, define_agent, init_agent, methods_of
from evalgap.frameworks.kit.agents import hold, is_fake, keep_settings
from evalgap.frameworks.kit.facts import DeclaringName
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import Interceptor, ask
from evalgap.frameworks.kit.options import KNOWN, KnownOptions
from evalgap.frameworks.kit.parts import Hook
from evalgap.frameworks.kit.teams import run_team, team_of
from evalgap.frameworks.kit.tools import (
    LISTS_TOOLS,
    declare_tools,
    decorator,
    mark_tool,
    name_of,
    tool_methods,
    tools_in,
)
from evalgap.interpreter import logic
from evalgap.interpreter.execution import assertions, calls, containers
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.values import UNKNOWN, Map, Unknown, Value, derived
from evalgap.interpreter.values.entities import Call, Class, Instance, LibraryClass, Manager
from evalgap.interpreter.visits import Check

NAME: Final = "LiveKit Agents"
LIBRARY: Final = Library()
AGENT: Final = LIBRARY.define("livekit.agents:Agent", "livekit.agents:AgentTask")
TOOLSET: Final = LIBRARY.define("livekit.agents:Toolset")
SESSION: Final = LIBRARY.define("livekit.agents:AgentSession")
STREAM: Final = LIBRARY.define("livekit.agents:LLMStream")
CHANNEL: Final = LibraryClass("Chan")
RESULT: Final = LibraryClass("RunResult")
EXPECTATION: Final = LibraryClass("RunAssert")
_HOOKS: Final = ("on_enter", "on_exit", "on_user_turn_completed", "llm_node")
_MOCKED: Final = Note(list[frozenset[str | None]])
"""The names of the tools that each `mock_tools` in force replaces."""

KNOWN[NAME] = KnownOptions(
    LIBRARY,
    "tools chat_ctx stt tts tts_* vad turn_* min_* allow_interruptions use_tts_* expressive mcp_servers "
    "userdata preemptive_generation preserve_* *interruption* video_sampler conn_options loop",
)


def _as_tool(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    schema = vm.plain(options.get(None, "raw_schema"))
    return mark_tool(vm, function, schema.vars.get("name") if type(schema) is Map else name, NAME)


LIBRARY.function("livekit.agents:function_tool")(decorator(_as_tool, "name"))


@TOOLSET.method("__init__")
def _init_toolset(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, {"tools": (call.get(None, "tools"), *tool_methods(vm, call.this))})


TOOLSET.method(LISTS_TOOLS)(lambda vm, call: tools_in(vm, call.this.vars.get("tools", UNKNOWN)))


@AGENT.method("__init__")
def _init_agent(vm: Machine, call: Call) -> Value:
    this = call.this
    name = call.get(None, "id") or (this.cls.name if type(this.cls) is Class else None)
    init_agent(vm, Call([], call.kwargs | ({"name": name} if name else {}), this, call.is_open))
    hold(vm, this, tool_methods(vm, this), NAME)
    hooks = [Hook(method, name=f"{this.cls.name}.{key}") for key, method in methods_of(vm, this, _HOOKS)]
    attach(vm, this, hooks, NAME)


define_agent(AGENT, AgentSpec(NAME, model="llm"))
AGENT.on_subclass = lambda vm, cls: vm.facts.append(DeclaringName(cls.name, cls.scope.module.file.path))
AGENT.method("update_chat_ctx", "update_instructions")(lambda vm, call: None)
AGENT.method("update_tools")(lambda vm, call: hold(vm, call.this, call.get(0, "tools"), NAME))


@SESSION.method("__init__")
def _init_session(vm: Machine, call: Call) -> Value:
    keep_settings(vm, call.this, call.kwargs | {"options": vm.new_dict(dict(call.kwargs))})
    declare_tools(vm, call.get(None, "tools"), NAME)


SESSION.method("__aenter__")(lambda vm, call: call.this)
SESSION.method("__aexit__", "aclose")(lambda vm, call: None)


@SESSION.method("start", "update_agent")
def _start(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "current_agent", call.get(0, "agent"))
    return _run(vm, call) if call.get(None, "capture_run") else None


@SESSION.method("run")
def _run(vm: Machine, call: Call) -> Value:
    session = call.this.vars
    team = team_of(vm, agent := session.get("current_agent", UNKNOWN))
    team.add_tools(vm, [session.get("tools")])
    llm = next(filter(None, team.models()), None) or session.get("llm")
    outcome = run_team(
        vm,
        agent,
        "",
        team=team,
        planned=team.planned_calls(vm, llm, _streamed(vm, llm)),
        more=[Interceptor(None, lambda *_: UNKNOWN, names) for names in vm.note(_MOCKED)],
        options=getattr(session.get("options"), "vars", None),
    )
    # The tools that a live model may have run, with arguments that cannot be known.
    unseen = () if is_fake(llm) else vm.runs[-1].names.keys() - set().union(*vm.note(_MOCKED))
    expect = vm.new_instance(EXPECTATION, outcome=outcome, session=call.this, unseen=tuple(sorted(unseen)))
    return vm.heap.new(Instance(RESULT, {"expect": expect, "events": outcome, "final_output": outcome}, True))


RESULT.method("__await__")(lambda vm, call: call.this)


def _streamed(vm: Machine, llm: Value) -> Value:
    """The stream that a test's own model answers with, after it has sent its chunks."""
    streams = []

    def answer(chat: Value) -> None:
        streams.append(stream := vm.plain(calls.invoke(vm, chat, Call([], {}, is_open=True))))
        for _, run in methods_of(vm, stream, ["_run"]):
            ask(vm, run)

    for _, chat in methods_of(vm, vm.plain(llm), ["chat"]):
        before = vm.heap.now
        if not vm.attempt(partial(answer, chat)):
            vm.heap.restore(before)
    return next(iter(streams), None)


@STREAM.method("__init__")
def _init_stream(vm: Machine, call: Call) -> Value:
    channel = vm.new_instance(CHANNEL, sent=vm.new_list(()))
    keep_settings(vm, call.this, {"_event_ch": channel, "_llm": call.get(0, "llm"), "_chat_ctx": UNKNOWN})


CHANNEL.method("send_nowait", "send")(
    lambda vm, call: containers.extend(vm, call.this.vars["sent"], call.args)
)


@LIBRARY.function("livekit.agents:mock_tools")
def _mock_tools(vm: Machine, call: Call) -> Value:
    names = frozenset(name_of(vm, key) for key, _ in containers.pairs_of(vm, call.get(1, "mocks")))

    def around(block: Callable[[Value], None]) -> None:
        vm.note(_MOCKED).append(names)
        try:
            block(None)
        finally:
            vm.note(_MOCKED).pop()

    return vm.note(_MOCKED).append(names) if call.get(None, "session") else Manager(around)


EXPECTATION.method("__getitem__", "next_event", "skip_next", "no_more_events")(lambda vm, call: call.this)


@EXPECTATION.method("event")
def _read_event(vm: Machine, call: Call) -> Value:
    state = call.this.vars
    if state.get("is_at_output"):
        names = [each for each in state["unseen"] if state.get("called", each) == each]
        vm.doubt("this checks the output of a call that a live model made", names=frozenset(names))
    return state["outcome"]


def _expect(vm: Machine, call: Call, verdict: Value = None) -> Value:
    """With no verdict, the assertion says only that some event happened."""
    loose = vm.lift(lambda _: UNKNOWN, call.this.vars["outcome"])
    assertions.verify(vm, verdict or loose, Check.STRONG if verdict else Check.LOOSE)
    return call.this


@EXPECTATION.method("is_message", "contains_message", "judge")
def _expect_message(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "is_at_output", False)
    return _expect(vm, call)


@EXPECTATION.method("skip_next_event_if")
def _allow(vm: Machine, call: Call) -> Value:
    logic.claim(derived(call.this.vars["outcome"]), call.get(None, "name"))
    return UNKNOWN


@EXPECTATION.method("is_function_call", "contains_function_call")
def _expect_call(vm: Machine, call: Call) -> Value:
    run, name = derived(call.this.vars["outcome"]).run, call.get(None, "name")
    if run is None or name is None:
        return _expect(vm, call)
    vm.heap.write(call.this, "is_at_output", False)
    if (wanted := name_of(vm, name)) in run.names:
        vm.heap.write(call.this, "called", wanted)
        return _expect(vm, call, logic.claim(Unknown(run=run), wanted))
    reason = "which agent has the tool that is expected here could not be worked out"
    vm.doubt(reason, names=frozenset([wanted] if wanted else run.names))
    return _expect(vm, call)


@EXPECTATION.method("is_function_call_output", "contains_function_call_output")
def _expect_output(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "is_at_output", True)
    if (output := call.get(None, "output")) or call.get(None, "is_error"):
        _read_event(vm, call)
    return _expect(vm, call, output and logic.equal(vm, call.this.vars["outcome"], output))


@EXPECTATION.method("is_agent_handoff", "contains_agent_handoff")
def _expect_handoff(vm: Machine, call: Call) -> Value:
    """A tool hands off by returning the next agent, so the one that names its class has been called."""
    run, wanted = derived(call.this.vars["outcome"]).run, vm.plain(call.get(None, "new_agent_type"))
    if run is None:
        return _expect(vm, call)
    bodies = [
        (name, each) for name, keys in run.names.items() for each in map(vm.codebase.definition, keys) if each
    ]
    vm.dependencies.update(each.dependency for _, each in bodies)
    naming = [name for name, each in bodies if getattr(wanted, "name", None) in each.words]
    run.mentioned.update(naming or run.names)
    if type(wanted) is Class:
        agent = calls.invoke(vm, wanted, Call([], {}, is_open=True))
        vm.heap.write(call.this.vars["session"], "current_agent", agent)
    return _expect(vm, call, logic.claim(Unknown(run=run), naming[0]) if len(naming) == 1 else None)


FRAMEWORK: Final = Framework(
    NAME, {"livekit.agents": ()}, "function_tool Agent AgentTask AgentSession Toolset update_tools", LIBRARY
)
