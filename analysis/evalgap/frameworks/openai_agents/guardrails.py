"""The guardrails of the OpenAI Agents SDK: on a run's input and output, and on a tool's."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import spec_of
from evalgap.frameworks.kit.agents import each_of, keep_settings
from evalgap.frameworks.kit.graphs import PASSES, ROUTE, TRIPS
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask, record
from evalgap.frameworks.kit.parts import Hook, Part, declare_part
from evalgap.frameworks.kit.tools import decorator, name_of, shown_name
from evalgap.frameworks.openai_agents.tools import CONTEXT, NAME, TOOL, as_json
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Map, Value
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, is_a

LIBRARY: Final = Library()
GUARDRAIL_DATA: Final = LibraryClass("ToolGuardrailData")
GUARDRAIL: Final = LIBRARY.define(
    *(f"agents:{kind}Guardrail" for kind in ("Input", "Output", "ToolInput", "ToolOutput"))
)
VERDICT: Final = LIBRARY.define("agents:GuardrailFunctionOutput")
TOOL_VERDICT: Final = LIBRARY.define("agents:ToolGuardrailFunctionOutput")
TOOL_VERDICT.is_harmless = True
RESULT: Final = LibraryClass("GuardrailResult")


@GUARDRAIL.method("__init__")
def _init_guardrail(vm: Machine, call: Call) -> Value:
    function = call.get(0, "guardrail_function")
    name = shown_name(vm, function, call.get(1, "name"))
    keep_settings(vm, call.this, {"guardrail_function": function, "name": name})
    for part in guardrail_hook(vm, call.this):
        declare_part(vm, part, NAME)


LIBRARY.function(*(f"agents:{kind}_guardrail" for kind in ("input", "output", "tool_input", "tool_output")))(
    decorator(lambda vm, function, name, options: calls.call(vm, GUARDRAIL, [function, name]), "name")
)
GUARDRAIL.method("get_name")(lambda vm, call: call.this.vars.get("name", UNKNOWN))


def guardrail_hook(vm: Machine, guardrail: Value, tool: str = "") -> Iterator[Part]:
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
    is_output = "agent_output" in call.kwargs or spec_of(vm.plain(call.get(1)))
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


def tool_guardrails(vm: Machine, tool: Value) -> Iterator[Part]:
    for key in ("tool_input_guardrails", "tool_output_guardrails") if isinstance(tool, Instance) else ():
        for guardrail in each_of(vm, tool.vars.get(key)):
            name = name_of(vm, tool.vars.get("name"))
            yield from guardrail_hook(vm, guardrail, name or "")
            if is_a(guardrail, GUARDRAIL) and is_a(tool, TOOL):
                around = partial(_guard_tool, key == "tool_output_guardrails")
                yield Interceptor(guardrail.vars.get("guardrail_function"), around, frozenset([name]))


def _guard_tool(is_after: bool, vm: Machine, function: Value, call: ToolCall) -> Value:
    output = call.proceed(vm) if is_after else None
    known = {"tool_name": call.tool.name, "tool_arguments": as_json(call.given)}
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
        return actions.get(behavior.vars["type"], lambda: behavior.vars.get("message", UNKNOWN))()

    verdict = ask(vm, function, record(vm, GUARDRAIL_DATA, context=context, output=output))
    return vm.each(verdict, obey)


def screen(vm: Machine, guardrails: list[Value], arguments: list[Value], error: str) -> None:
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
