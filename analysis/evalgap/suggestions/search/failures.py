"""Chooses an exception for a mocked dependency to raise, so that a given handler runs."""

from __future__ import annotations

import ast
from typing import Final

from evalgap.index.source import last_name
from evalgap.interpreter.values.entities import Class, External, Function, class_attribute
from evalgap.suggestions.examples import Examples
from evalgap.suggestions.nodes import call, dotted, literal, mock, origin_of
from evalgap.suggestions.simulation.simulator import ProgramPoint

MESSAGE: Final = "simulated failure"
_ARGUMENTS: Final[dict[str, tuple[object, ...]]] = {
    "botocore:ClientError": ({"Error": {"Code": "InternalError", "Message": MESSAGE}}, "Operation"),
    "builtins:UnicodeDecodeError": ("utf-8", b"", 0, 1, MESSAGE),
    "fastapi:HTTPException": (400, MESSAGE),
    "starlette:HTTPException": (400, MESSAGE),
    "googleapiclient:HttpError": (mock(status=literal(500), reason=literal(MESSAGE)), b""),
    "json:JSONDecodeError": (MESSAGE, "", 0),
    "requests:JSONDecodeError": (MESSAGE, "", 0),
    "slack_sdk:SlackApiError": (MESSAGE, {"error": MESSAGE}),
    "subprocess:CalledProcessError": (1, MESSAGE),
    "subprocess:TimeoutExpired": (MESSAGE, 1),
    "urllib:HTTPError": ("https://example.com", 500, MESSAGE, None, None),
}
"""For the exceptions that do not take just a message, by package and name."""


def exception_for(
    handler: ast.ExceptHandler, statement: ast.Try, point: ProgramPoint, examples: Examples
) -> ast.expr | None:
    caught = handler.type.elts[0] if isinstance(handler.type, ast.Tuple) else handler.type
    if caught is None or last_name(caught) in ("Exception", "BaseException"):
        named = " ".join(ast.unparse(each.type) for each in statement.handlers if each.type)
        return call(ast.Name("Exception" if "RuntimeError" in named else "RuntimeError"), literal(MESSAGE))
    cls = point.value(caught)
    if type(cls) is Class and type(class_attribute(cls, "__init__")) is Function:
        return examples.instance(cls)
    if (name := examples.class_named(caught, point.scope, cls)) is None:
        return None
    key = f"{cls.name.partition('.')[0]}:{cls.last}" if type(cls) is External else ""
    if not key and (origin := origin_of(name)):
        key = f"{origin.module.partition('.')[0]}:{origin.name}"
    if key in ("pydantic:ValidationError", "pydantic_core:ValidationError"):
        return call(dotted(name, "from_exception_data"), literal(MESSAGE), literal([]))
    if key.startswith("botocore:") and key not in _ARGUMENTS:
        fields = ("report", "value", "param", "type_name") if "Validation" in key else ()
        return call(name, **dict.fromkeys(fields, literal(MESSAGE)))
    if key == "httpx:HTTPStatusError":
        return call(name, literal(MESSAGE), request=mock(), response=mock(status_code=literal(500)))
    return call(name, *map(literal, _ARGUMENTS.get(key, (MESSAGE,))))
