"""What an MCP tool's return value or exception becomes on its way to the client."""

from __future__ import annotations

from typing import Final

from evalgap.frameworks.kit.tools import class_name
from evalgap.frameworks.mcp import TEXT
from evalgap.interpreter.execution import objects, unknown_calls
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import as_data
from evalgap.interpreter.values import UNKNOWN, Many, Seq, Text, Unknown, Value, text
from evalgap.interpreter.values.entities import Instance, LibraryClass

RESULT: Final = LibraryClass("CallToolResult")


def as_tool_error(vm: Machine, error: Value) -> Value:
    message = objects.to_text(vm, error)
    vm.throw(vm.lift(lambda words: vm.error("mcp.ToolError", text.concat([UNKNOWN, words])), message))


def _content(vm: Machine, value: Value) -> Value:
    def is_ready(each: Value) -> bool:
        return type(each) is Seq and any(
            isinstance(item, Instance) and type(item.cls) is LibraryClass for item in each.items
        )

    if any(map(is_ready, vm.choices(value))):
        return value
    words = vm.lift(
        lambda each: each if isinstance(each, str | Text | Unknown) else text.Encoded(as_data(vm, each)),
        value,
    )
    return vm.new_list([vm.new_instance(TEXT, type="text", text=words)])


def tool_result(vm: Machine, value: Value, failed: bool = False) -> Value:
    if all(class_name(each).endswith("CallToolResult") for each in vm.choices(value)):
        return value
    flag = vm.lift(lambda _: failed, value)
    data = vm.lift(
        lambda each: each if not isinstance(each, str | Text) else vm.new_dict({"result": each}), value
    )
    return vm.new_instance(
        RESULT,
        content=_content(vm, value),
        data=value,
        is_error=flag,
        isError=flag,
        structured_content=data,
        structuredContent=data,
    )


RESULT.method("__getitem__")(lambda vm, call: unknown_calls.carrying(vm, [call.this.vars.get("data")]))
RESULT.method("__str__")(
    lambda vm, call: vm.lift(lambda each: text.concat([Many(text.shown(each))]), call.this.vars.get("data"))
)
RESULT.method("__iter__")(
    lambda vm, call: (call.this.vars.get("content"), call.this.vars.get("structured_content"))
)
