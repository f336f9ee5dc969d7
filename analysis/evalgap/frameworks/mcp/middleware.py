"""FastMCP's middleware, which sees each request before a tool does, and may refuse it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import methods_of
from evalgap.frameworks.kit.interceptors import Interceptor, ToolCall, ask, record
from evalgap.frameworks.kit.options import hooks_in
from evalgap.frameworks.kit.parts import Hook, Part, UnknownOption
from evalgap.frameworks.kit.tools import class_name
from evalgap.interpreter.execution import objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import Value
from evalgap.interpreter.values.entities import Call, Class, LibraryClass, is_a

ON_CALLS: Final = ("on_message", "on_request", "on_call_tool")
"""The methods that a call of a tool passes through, outermost first."""
ON_LISTING: Final = ("on_message", "on_request", "on_list_tools")
_METHODS: Final = (
    *ON_CALLS,
    *("on_notification", "on_initialize", "on_discover", "on_read_resource", "on_get_prompt"),
    *(f"on_list_{kind}" for kind in ("tools", "resources", "resource_templates", "prompts")),
    "check_resource_access",
)
MIDDLEWARE: Final = LibraryClass("Middleware", entry_points=_METHODS)
CONTEXT: Final = LibraryClass("MiddlewareContext")
ANSWERS: Final = r"^return ToolResult\("
_ONLY_OBSERVES: Final = re.compile(r"(Logging|Timing|Ping|Caching|Usage)Middleware$")


def middleware_parts(vm: Machine, middleware: Value) -> Iterator[Part]:
    if is_a(middleware, MIDDLEWARE) and not any(methods_of(vm, middleware, ["__call__"])):
        for name, method in methods_of(vm, middleware, _METHODS):
            yield Hook(method, ANSWERS, name=f"{middleware.cls.name}.{name}")
            if name in ON_CALLS:
                yield Interceptor(method, _pass_through)
    elif not _ONLY_OBSERVES.search(class_name(middleware)) or type(middleware.cls) is Class:
        yield from hooks_in(vm, middleware, ["fastmcp"])
        yield UnknownOption("middleware", middleware)


def seeing_name(interceptor: Interceptor, name: str | None) -> Interceptor:
    """A mounted server's middleware sees a tool by the name that it has in that server."""
    return Interceptor(interceptor.function, partial(_pass_through, name=name))


def _pass_through(vm: Machine, method: Value, call: ToolCall, name: str | None = None) -> Value:
    def go_on(inner: Call) -> Value:
        passed = objects.get_attribute(vm, inner.get(0, "context"), "message")
        return call.proceed(vm, objects.get_attribute(vm, passed, "arguments"))

    known = {"name": seen} if (seen := name or call.tool.name) else {}
    message = record(vm, CONTEXT, arguments=call.given, **known)
    context = record(vm, CONTEXT, message=message, method="tools/call", type="request")
    return vm.lift(_answer, ask(vm, method, context, call.handler(go_on)))


def _answer(result: Value) -> Value:
    """A result that the middleware makes itself is its text."""
    is_own = class_name(result).endswith(".ToolResult")
    content = result.vars.get("content", next(iter(result.vars["args"]), None)) if is_own else None
    return result if content is None else content
