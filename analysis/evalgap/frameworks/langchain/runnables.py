"""LangChain's chains: prompts, models, parsers and functions joined with `|`."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.frameworks.kit.interceptors import ask
from evalgap.frameworks.langchain import AI_MESSAGE, CHAT_MODEL, LAMBDA, itself, spellings
from evalgap.interpreter.execution import calls, containers, objects, unknown_calls
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.data import loads
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import UNKNOWN, Many, Map, Text, Value, present
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LibraryClass,
    Native,
    Partial,
    is_a,
)

LIBRARY: Final = Library()
RUNNABLE: Final = LibraryClass("Runnable")
CHAIN: Final = LibraryClass("RunnableSequence", RUNNABLE)
PROMPT: Final = LIBRARY.define(*spellings("ChatPromptTemplate", "PromptTemplate"), base=RUNNABLE)
TEXT_PARSER: Final = LIBRARY.define(*spellings("StrOutputParser"), base=RUNNABLE)
DATA_PARSER: Final = LIBRARY.define(*spellings("JsonOutputParser"), base=RUNNABLE)
MODEL_PARSER: Final = LIBRARY.define(*spellings("PydanticOutputParser"), base=DATA_PARSER)
STRUCTURED: Final = LibraryClass("PydanticToolsParser", RUNNABLE)
LIBRARY.define(*spellings("FakeListChatModel"), base=CHAT_MODEL)
_ROLES: Final = {
    "ai": "AIMessage",
    "assistant": "AIMessage",
    "system": "SystemMessage",
    "tool": "ToolMessage",
}


def as_message(vm: Machine, value: Value, role: Value = "user") -> Value:
    """A message that may be written as text, as a pair of role and text, or as a dict."""
    fields = {"content": value}
    if type(value) is tuple and len(value) == 2:
        role, fields = value[0], {"content": value[1]}
    elif type(value) is Map:
        fields = {key: present(entry) for key, entry in value.entries() if type(key) is str}
        role = fields.pop("role", fields.pop("type", None))
    elif not isinstance(value, str | Text):
        return value
    if type(role := vm.plain(role)) is not str:
        return unknown_calls.carrying(vm, [value])
    return calls.call(vm, vm.library.lookup(f"langchain_core.{_ROLES.get(role, 'HumanMessage')}"), [], fields)


def _chain(vm: Machine, *parts: Value) -> Value:
    steps = (step for part in parts for step in (part.vars["steps"] if is_a(part, CHAIN) else [part]))
    return vm.new_instance(CHAIN, steps=tuple(steps))


for _cls in (RUNNABLE, CHAT_MODEL, LAMBDA):
    _cls.method("__or__", "pipe")(lambda vm, call: _chain(vm, call.this, *call.args))
    _cls.method("__ror__")(lambda vm, call: _chain(vm, call.get(0), call.this))
RUNNABLE.method("with_config", "with_retry", "with_types", "partial")(itself)
PROMPT.static("from_messages", "from_template")(
    lambda vm, call: vm.new_instance(PROMPT, args=tuple(call.args))
)
PROMPT.method("invoke", "ainvoke")(lambda vm, call: unknown_calls.carrying(vm, call.args[:1]))


@CHAIN.method("invoke", "ainvoke")
def _run_chain(vm: Machine, call: Call) -> Value:
    value = call.get(0, "input")
    for step in call.this.vars["steps"]:
        value = vm.each(step, partial(_run_step, vm, value))
    return value


def _run_step(vm: Machine, given: Value, step: Value) -> Value:
    if type(step) is Map:
        parts = step.entries()
        return vm.new_dict(
            {key: vm.each(present(each), partial(_run_step, vm, given)) for key, each in parts}
        )
    # Whatever is callable and no runnable is called, as is a mock that has no runnable for its spec.
    is_plain_object = type(step) is Instance and all(
        type(each) is Class for each in getattr(step.cls, "mro", [0])
    )
    is_called = type(step) in (Function, Partial, Native) or (
        type(step) is Mock and "__class__" not in step.vars
    )
    runner = step if is_called or is_plain_object else objects.get_attribute(vm, step, _method_of(step))
    return ask(vm, runner, given)


def _method_of(step: Value) -> str:
    """A test sets up only the half of a mock that its code uses."""
    own = {*step.vars, *step.children} if type(step) is Mock else getattr(step, "vars", ())
    return "ainvoke" if "ainvoke" in own else "invoke"


@CHAIN.method("stream", "astream")
def _stream_chain(vm: Machine, call: Call) -> Value:
    def piece() -> Value:
        return unknown_calls.carrying(vm, [_run_chain(vm, call)])

    # A stand-in may stream something else than it answers.
    return vm.new_list([Many(vm.fork([piece, lambda: UNKNOWN]))])


def _text_of(vm: Machine, answer: Value) -> Value:
    return vm.lift(
        lambda each: each if isinstance(each, str | Text) else objects.get_attribute(vm, each, "content"),
        answer,
    )


TEXT_PARSER.method("invoke", "ainvoke", "parse")(lambda vm, call: _text_of(vm, call.get(0)))


@DATA_PARSER.method("invoke", "ainvoke", "parse")
def _parse_data(vm: Machine, call: Call) -> Value:
    def parse(source: Value) -> Value:
        is_bare = not isinstance(source, str) or source.lstrip()[:1] in "{["
        if type(source) is str and "```" in source:
            source = source.split("```")[1].removeprefix("json")
        elif not is_bare:
            vm.throw(vm.error("langchain_core.exceptions.OutputParserException", UNKNOWN))
        # It completes JSON that is cut short, so a failure here says nothing.
        before, jumps = vm.heap.now, len(vm.jumps)
        if ends := vm.attempt(lambda: loads(vm, Call([source], {}))):
            return ends[0][1]
        del vm.jumps[jumps:]
        vm.heap.restore(before)
        vm.risks += 1
        return UNKNOWN

    data = vm.lift(parse, _text_of(vm, call.get(0)))
    return (
        _validated(vm, call.this.vars.get("pydantic_object"), data) if is_a(call.this, MODEL_PARSER) else data
    )


def _validated(vm: Machine, schema: Value, data: Value) -> Value:
    validate = objects.find_attribute(vm, schema, "model_validate") if type(schema) is Class else None
    return calls.call(vm, validate, [data]) if type(validate) is Native else data


@CHAT_MODEL.method("with_structured_output")
def _with_structured_output(vm: Machine, call: Call) -> Value:
    if call.get(None, "include_raw"):
        return UNKNOWN
    return _chain(vm, call.this, vm.new_instance(STRUCTURED, schema=vm.plain(call.get(0, "schema"))))


@STRUCTURED.method("invoke", "ainvoke")
def _read_tool_call(vm: Machine, call: Call) -> Value:
    """A model gives structured output as the arguments of a tool call."""

    def read(answer: Value) -> Value:
        requests = containers.items_of(vm, answer.vars["tool_calls"]) if is_a(answer, AI_MESSAGE) else ()
        if not requests or type(requests[0]) is Many:
            return unknown_calls.carrying(vm, [answer])
        return _validated(vm, call.this.vars["schema"], containers.get_item(vm, requests[0], "args"))

    return vm.each(call.get(0), read)


_answer: Final = CHAT_MODEL.methods["invoke"]


@CHAT_MODEL.method("invoke", "ainvoke")
def _answer_as_message(vm: Machine, call: Call) -> Value:
    """A fake's answers may be written as plain text."""
    return vm.lift(lambda answer: as_message(vm, answer, "ai"), _answer(vm, call))
