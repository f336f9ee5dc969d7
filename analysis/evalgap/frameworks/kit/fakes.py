"""Reads the tool calls that a fake model is scripted to make, in each framework's shape."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agents import ScriptedCall, is_fake
from evalgap.frameworks.kit.tools import Tool, name_of
from evalgap.index.source import WORD
from evalgap.interpreter.execution import calls, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import HOLDER, UNKNOWN, Map, Value, contents_of, functions_in, hints_of
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    External,
    Instance,
    LibraryClass,
    class_attribute,
    unwrapped,
)

REQUEST: Final = LibraryClass("ToolCall")
TURNS: Final = 2
"""How often to ask a fake that works out its answers, which may differ from one turn to the next."""
MAX_DEPTH: Final = 14
"""How deep in a fake's answers a tool call may lie."""
USUAL_METHODS: Final = ("generate", "stream", "invoke", "ainvoke", "create", "chat", "achat", "call")
"""What many libraries call the method that asks a model. A framework's own `model_methods` come first."""
_STAND_IN: Final = re.compile(r"Fake|Mock|Stub|Scripted|Dummy|Replay")
_TEST_KIT: Final = re.compile(rf"{_STAND_IN.pattern}|^(Test|Function)Model")
_ABSTRACT: Final = re.compile(rf"{_STAND_IN.pattern}|Base|Abstract|Custom|^(Model|LLM|LM|ABC|object)$")
"""The library classes that a stand-in may derive from. Any other may call a service."""
_ACTION: Final = re.compile(r"Action: *([^\n]+)\n\s*Action Input: *(\{.*\})", re.DOTALL)
"""A tool call in the text of a model that is prompted in the ReAct way."""
_NAME_KEYS: Final = ("name", "tool_name", "function_name", "next_tool_name")
_ARGUMENT_KEYS: Final = ("arguments", "tool_kwargs", "input", "args", "next_tool_args")


def request(vm: Machine, call: Call) -> Value:
    """The model of a function that builds a tool call from a name and arguments."""
    arguments = call.get(1, *_ARGUMENT_KEYS, default=UNKNOWN)
    return vm.new_instance(REQUEST, name=call.get(0, "name"), arguments=arguments)


def planned_calls(vm: Machine, models: Sequence[Value], tools: Sequence[Tool]) -> list[ScriptedCall]:
    """The calls of these tools that any of these models makes. A live model is known to make none."""
    fakes = [each for model in models for each in vm.choices(model) if is_fake(each)]
    material = [*fakes, *(answer for fake in dict.fromkeys(fakes) for answer in _answers(vm, fake))]
    values = values_within(material)
    names = {tool.name for tool in tools if tool.name}
    found = [call for value in values if (call := _as_call(vm, value, names))]
    words = {word for hint in hints_of(values, 0) for word in WORD.findall(hint)}
    # A provider's own kind of tool is called by an item of a type such as `shell_call`.
    words |= {word.removesuffix("_call") for word in words}
    unread = (words & names) - {call.name for call in found}
    if functions := functions_in([tool.target for tool in tools if tool.name in unread], 3):
        reason = "a fake model names a tool here, and whether it calls the tool could not be worked out"
        vm.doubt(reason, functions=functions)
    return found


def written_replies(models: Sequence[Value], planned: Sequence[ScriptedCall]) -> frozenset[str]:
    """The texts that fake models hold, but for the arguments of their calls."""

    def texts(values: Sequence[Value]) -> frozenset[str]:
        return hints_of(values_within(values), 0)

    return texts([each for each in models if is_fake(each)]) - texts([call.arguments for call in planned])


def is_script(vm: Machine, model: Value) -> bool:
    """Whether a model is sure to be a stand-in: a test kit's, a mock, or a test's own that wraps none."""

    def is_stand_in(cls: Value) -> bool:
        if type(cls) is Class:
            is_own = cls.scope.module.file.is_test or _STAND_IN.search(cls.name)
            return bool(is_own) and all(type(each) is not External or _is_base(each) for each in cls.mro)
        return type(cls) is LibraryClass and bool(_TEST_KIT.search(cls.name))

    return all(isinstance(each, Instance) and is_stand_in(each.cls) for each in vm.choices(model))


def _is_base(cls: External) -> bool:
    return bool(_ABSTRACT.search(cls.last))


def _answers(vm: Machine, fake: Instance) -> list[Value]:
    cls = fake.cls
    if type(cls) is Class and not (cls.scope.module.file.is_test or _STAND_IN.search(cls.name)):
        return []
    methods = (*sorted(vm.library.model_methods), *USUAL_METHODS)
    names = (each for each in methods if unwrapped(fake.vars.get(each, class_attribute(cls, each))))
    if (name := next(names, None)) is None:
        return []
    answers = [vm.new_list(contents_of(each)) for each in fake.vars.values()]

    def ask(method: Value) -> None:
        answers.append(calls.finish(vm, calls.call(vm, method, [])))

    for _ in range(TURNS):
        before = vm.heap.now
        if not vm.attempt(partial(ask, objects.get_attribute(vm, fake, name))):
            vm.heap.restore(before)
    return answers


def values_within(values: Collection[Value]) -> list[Value]:
    return list(_within(values, set(), MAX_DEPTH))


def _within(values: Collection[Value], seen: set[int], depth: int) -> Iterator[Value]:
    for value in values:
        if id(value) not in seen and depth:
            seen.add(id(value))
            yield value
            if not isinstance(value, Instance):
                yield from _within(contents_of(value), seen, depth - 1)
            elif HOLDER not in value.vars:
                inner = [*value.vars.values(), *getattr(value, "children", {}).values()]
                yield from _within(inner, seen, depth - 1)


def _as_call(vm: Machine, value: Value, names: Collection[str]) -> ScriptedCall | None:
    if type(value) is str and (action := _ACTION.search(value)):
        said = re.sub(r"\W+", "_", action[1].strip())
        return next((ScriptedCall(each, action[2]) for each in (said, said.lower()) if each in names), None)
    if not isinstance(value, Map | Instance):
        return None
    fields = value.vars
    name = next((name for key in _NAME_KEYS if (name := name_of(vm, fields.get(key))) in names), None)
    arguments = next((fields[key] for key in _ARGUMENT_KEYS if key in fields), None)
    if name is None or (arguments is None and "toolUseId" not in fields):
        return None
    return ScriptedCall(name, UNKNOWN if arguments in (None, ()) else arguments)
