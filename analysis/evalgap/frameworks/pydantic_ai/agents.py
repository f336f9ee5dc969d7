"""Pydantic AI's agents: their outputs, their runs, and its offline models."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import AgentSpec, define_agent, equip, read_options
from evalgap.frameworks.kit.agents import (
    LISTENERS,
    ScriptedCall,
    become_holder,
    each_of,
    hold,
    keep_settings,
    script,
    scripted_calls,
    settings_of,
    start_holding,
)
from evalgap.frameworks.kit.facts import declare_unit
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.interceptors import ask
from evalgap.frameworks.kit.parts import Extra, declare_part
from evalgap.frameworks.kit.teams import run_team, team_of
from evalgap.frameworks.kit.tool_calls import loads_if_text, run_tool
from evalgap.frameworks.kit.tools import (
    FACTORY_ARGUMENTS,
    Tool,
    class_name,
    decorator,
    holder_of,
    name_of,
    tool_factory,
)
from evalgap.frameworks.pydantic_ai import AGENT, CONTEXT, NAME, as_toolsets
from evalgap.frameworks.pydantic_ai.capabilities import (
    FOR_THE_MODEL,
    answers_deferred_calls,
    capability_parts,
)
from evalgap.index.source import last_name
from evalgap.interpreter.execution import calls, containers, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import MISSING, UNKNOWN, Map, Seq, Value, hidden, present
from evalgap.interpreter.values.entities import (
    Call,
    Function,
    Instance,
    LibraryClass,
    Manager,
    Native,
    Partial,
    is_a,
    unwrapped,
)
from evalgap.model import UnitKind

LIBRARY: Final = Library()
TEST_MODEL: Final = LIBRARY.define("pydantic_ai:TestModel")
FUNCTION_MODEL: Final = LIBRARY.define("pydantic_ai:FunctionModel")
RETRY: Final = LIBRARY.define("pydantic_ai:ModelRetry")
_SKIPS: Final = "SkipToolExecution SkipToolValidation SkipModelRequest RetryModelRequest"
_HANDLED: Final = (*FOR_THE_MODEL, *_SKIPS.split())
_MADE_UP: Final = {"str": "a", "int": 0, "float": 0.0, "bool": False}
"""What `TestModel` gives for a parameter of each type."""
_VALIDATORS: Final = hidden("validators")
_OVERRIDES: Final = hidden("overrides")
_OUTPUT: Final = hidden("output type")
_PROMPTS: Final = hidden("prompts")

define_agent(AGENT, AgentSpec(NAME, {"capabilities": capability_parts}))


@AGENT.method("__init__")
def _init_agent(vm: Machine, call: Call) -> Value:
    this = call.this
    holder = become_holder(vm, this, "agent", NAME, call.get(None, "name"), settings_of(call, "model"))
    kept = {key: call.get(None, key) for key in ("name", "capabilities")}
    keep_settings(vm, this, kept | {"model": call.get(0, "model"), _OUTPUT: call.get(None, "output_type")})
    vm.heap.write(this, _VALIDATORS, vm.new_list(()))
    vm.heap.write(this, _PROMPTS, (call.get(None, "instructions"),))
    start_holding(vm, this, call.get(None, "tools", default=UNKNOWN if call.is_open else None), NAME)
    hold(vm, this, as_toolsets(vm, call.get(None, "toolsets")), NAME)
    hold(vm, this, call.get(None, "builtin_tools"), NAME)
    equip(vm, this)
    read_options(vm, this, call.kwargs, NAME)
    for _, function in _output_functions(vm, call.get(None, "output_type")):
        declare_unit(vm, function, UnitKind.VALIDATOR, None, NAME, holder=holder)


def _output_functions(vm: Machine, output_type: Value) -> Iterator[tuple[str | None, Value]]:
    """Each with the name of the tool that calls it. One that takes the model's text has none."""
    choices = each_of(vm, output_type)
    for each in choices:
        if type(each) in (Function, Partial) and (written := unwrapped(each)):
            suffix = f"_{written.definition.node.name}" if sum(map(_is_structured, choices)) > 1 else ""
            yield f"final_result{suffix}", each
        elif type(each) is Instance:
            inner = (
                *each.vars.get("args", ())[:1],
                *(each.vars.get(key) for key in ("type_", "output_function")),
            )
            for name, function in _output_functions(
                vm, tuple(item for one in inner for item in each_of(vm, one))
            ):
                is_text = class_name(each).endswith("TextOutput")
                yield None if is_text else name_of(vm, each.vars.get("name")) or name, function


def _is_structured(output: Value) -> bool:
    return not (
        getattr(output, "name", "") in ("str", "builtins.str") or class_name(output).endswith("TextOutput")
    )


@AGENT.method("output_validator", "result_validator")
def _output_validator(vm: Machine, call: Call) -> Value:
    declare_unit(vm, call.get(0), UnitKind.VALIDATOR, None, NAME, holder=holder_of(call.this))
    if type(validators := call.this.vars.get(_VALIDATORS)) is Seq:
        containers.extend(vm, validators, call.args[:1])
    return call.get(0)


def _add_toolset(vm: Machine, function: Value, name: Value, options: Call) -> Value:
    hold(vm, options.this, tool_factory(vm, function), NAME)
    return function


AGENT.method("toolset")(decorator(_add_toolset))


@AGENT.method("system_prompt", "instructions")
def _prompt(vm: Machine, call: Call) -> Value:
    def add(vm: Machine, given: Call) -> Value:
        vm.heap.write(call.this, _PROMPTS, (call.this.vars.get(_PROMPTS), given.get(0)))
        return given.get(0)

    return add(vm, call) if call.args else Native(add)


@AGENT.method("override")
def _override(vm: Machine, call: Call) -> Value:
    def around(block: Callable[[Value], None]) -> None:
        before = call.this.vars.get(_OVERRIDES, MISSING)
        vm.heap.write(call.this, _OVERRIDES, vm.new_dict(_overrides(call.this) | call.kwargs))
        handlers.protect(vm, lambda: block(None), lambda: vm.heap.write(call.this, _OVERRIDES, before))

    return Manager(around)


def _overrides(agent: Instance) -> dict[str, Value]:
    return dict(getattr(agent.vars.get(_OVERRIDES), "vars", {}))


@LIBRARY.function("pydantic_ai:ToolCallPart")
def _tool_call_part(vm: Machine, call: Call) -> Value:
    name, arguments = call.get(0, "tool_name"), call.get(1, "args")
    script(vm, name, arguments)
    return vm.new_instance(LibraryClass("ToolCallPart"), tool_name=name, args=arguments)


@LIBRARY.function("pydantic_ai:capture_run_messages")
def _capture(vm: Machine, call: Call) -> Value:
    messages = vm.new_list(())
    vm.note(LISTENERS).append(messages)
    return Manager(lambda block: block(messages))


def _made_up(vm: Machine, model: Instance, function: Value) -> Value:
    """The arguments that `TestModel` calls a function with: the least that its parameters allow."""
    if type(function) is not Function or unwrapped(function) is not function or model.vars.get("seed"):
        return UNKNOWN
    defaults, arguments = function.definition.defaults, {}
    for each in function.definition.parameters:
        if isinstance(defaults.get(each.arg), ast.Call) or each.annotation is None:
            return UNKNOWN
        if each.arg not in defaults and last_name(each.annotation) != "RunContext":
            is_plain = isinstance(each.annotation, ast.Name)
            arguments[each.arg] = _MADE_UP.get(last_name(each.annotation), UNKNOWN) if is_plain else UNKNOWN
    return vm.new_dict(arguments)


def _planned(vm: Machine, model: Value, tools: list[Tool]) -> list[ScriptedCall]:
    if is_a(model, TEST_MODEL):
        chosen = model.vars.get("call_tools", "all")
        names = [tool.name for tool in tools] if chosen == "all" else containers.items_of(vm, chosen)
        targets = {tool.name: tool.target for tool in tools}
        return [ScriptedCall(name, _made_up(vm, model, targets.get(name_of(vm, name)))) for name in names]
    if is_a(model, FUNCTION_MODEL):
        given = model.vars.get("args")
        function = given[0] if given else model.vars.get("function") or model.vars.get("stream_function")
        vm.maybe(lambda: ask(vm, function, UNKNOWN, UNKNOWN))
        return scripted_calls(vm)
    return []


def _told(vm: Machine, error: Value) -> Value:
    """What the model is told of an exception. One that skips a step carries the step's result."""
    if class_name(error).endswith(_HANDLED):
        return next(
            iter(error.vars.get("args", ())), error.vars.get("result", error.vars.get("message", UNKNOWN))
        )
    return objects.to_text(vm, error)


def _retried(vm: Machine, error: Value) -> Value:
    """What a run makes of a tool's exception: it tells the model of a few kinds, or else gives up."""
    names = {each.cls.name.rpartition(".")[2] for each in vm.choices(error) if isinstance(each, Instance)}
    if names.isdisjoint(_HANDLED) and not handlers.catches(vm, RETRY, error):
        vm.throw(error)
    message = vm.lift(partial(_told, vm), error)
    gave_up = vm.lift(lambda _: vm.error("pydantic_ai.UnexpectedModelBehavior", UNKNOWN), message)
    return vm.fork([lambda: message, lambda: vm.throw(gave_up)])


def _ending(
    vm: Machine, output_type: Value, model: Value, planned: list[ScriptedCall], context: Value
) -> Value:
    """Calls the output function that ends a run. Unless a fake model says which does, any may."""

    def finish(function: Value, arguments: Value) -> Value:
        written = unwrapped(function)
        parameters = [
            each.arg
            for each in (written.definition.parameters if written else ())
            if each.arg != "self" and not (each.annotation and last_name(each.annotation) == "RunContext")
        ]
        # A lone parameter is also given text, or the fields of its own class.
        if len(parameters) == 1 and (
            type(arguments) is str or (type(arguments) is Map and parameters[0] not in arguments.vars)
        ):
            arguments = vm.new_dict({parameters[0]: arguments})
        return run_tool(vm, function, arguments, {"RunContext": context})

    functions = dict(_output_functions(vm, output_type))
    scripted = [each for each in planned if name_of(vm, each.name) in functions.keys() - {None}]
    if len(functions) == 1 and None not in functions:
        scripted += [
            replace(each, name=next(iter(functions))) for each in planned if name_of(vm, each.name) is None
        ]
    if is_a(model, TEST_MODEL) and functions:
        # It calls the first output tool, and those that are marked as tools come first.
        choices = sorted(
            each_of(vm, output_type), key=lambda each: not class_name(each).endswith("ToolOutput")
        )
        first = next(_output_functions(vm, next(filter(_is_structured, choices), None)), None)
        given, words = model.vars.get("custom_output_args"), model.vars.get("custom_output_text")
        if given is None and not all(map(_is_structured, choices)):
            return finish(functions[None], words or UNKNOWN) if None in functions else None
        return finish(first[1], given or _made_up(vm, model, first[1])) if first else None
    if scripted:
        arms = (
            partial(finish, functions[name_of(vm, each.name)], loads_if_text(vm, each.arguments))
            for each in scripted
        )
        return vm.fork(arms)
    return vm.fork([*(partial(finish, each, UNKNOWN) for each in functions.values()), lambda: None])


@AGENT.method("run", "run_sync", "run_stream", "run_stream_sync", "run_stream_events", "iter")
def _run(vm: Machine, call: Call) -> Value:
    agent, prompt = call.this, call.get(0, "user_prompt")
    defaults = {"model": agent.vars.get("model"), "deps": None, "output_type": agent.vars.get(_OUTPUT)}
    settings = defaults | call.kwargs | _overrides(agent)
    is_approved = "deferred_tool_results" in call.kwargs or _approves_inline(vm, agent, settings)
    approved = UNKNOWN if is_approved else False
    context = vm.new_instance(CONTEXT, deps=settings["deps"], prompt=prompt, tool_call_approved=approved)
    vm.note(FACTORY_ARGUMENTS)[:] = [context]
    added = [
        part for each in each_of(vm, settings.get("capabilities")) for part in capability_parts(vm, each)
    ]
    added.append(Extra((settings.get("tools"), as_toolsets(vm, settings.get("toolsets")))))
    for part in added:
        declare_part(vm, part, NAME, holder_of(agent))
    team = team_of(vm, agent)
    if _overrides(agent).keys() & {"tools", "toolsets"}:
        team.tools.clear()
    team.add_tools(vm, [part.tools for part in added if type(part) is Extra])
    model = vm.plain(settings["model"])
    model = vm.new_instance(TEST_MODEL) if model == "test" else model
    output = model.vars.get("custom_output_text", UNKNOWN) if is_a(model, TEST_MODEL) else UNKNOWN

    def validate(validator: Value) -> Value:
        function = unwrapped(validator)
        takes_context = function and len(function.definition.positional) > 1
        return calls.finish(vm, calls.call(vm, validator, [context, output] if takes_context else [output]))

    validators = [
        partial(validate, present(each)) for each in containers.items_of(vm, agent.vars.get(_VALIDATORS, ()))
    ]
    vm.note(FACTORY_ARGUMENTS).clear()
    planned = _planned(vm, model, team.tools)
    return run_team(
        vm,
        agent,
        "",
        team=team,
        planned=planned,
        model=model,
        injected={"RunContext": context},
        given={"ctx": context},
        on_error=partial(_retried, vm),
        more=[part for part in added if type(part) is not Extra],
        options=call.kwargs,
        steps=[partial(_ending, vm, settings["output_type"], model, planned, context), *validators],
        is_approved=is_approved,
    )


def _approves_inline(vm: Machine, agent: Instance, settings: dict[str, Value]) -> bool:
    capabilities = each_of(vm, agent.vars.get("capabilities")) + each_of(vm, settings.get("capabilities"))
    return any(
        class_name(each).endswith("HandleDeferredToolCalls") or answers_deferred_calls(vm, each)
        for each in capabilities
    )


FRAMEWORK: Final = Framework(NAME, {"pydantic_ai": ()}, "Agent", LIBRARY)
