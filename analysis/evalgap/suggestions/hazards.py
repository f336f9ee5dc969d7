"""What a draft must not do for real: call a dependency, or use a mock where only a real value works."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Final, NamedTuple

from evalgap.semantics.entities import Class, External, Function, Instance, LibraryClass, Native, Partial
from evalgap.semantics.source import last_name
from evalgap.semantics.stdlib.mocks import Mock
from evalgap.semantics.stdlib.records import MODEL
from evalgap.semantics.values import MISSING, Map, Seq, Unknown, Value, alternatives, contents_of
from evalgap.suggestions.examples import WORD, Examples, fields_of
from evalgap.suggestions.lab import Moment
from evalgap.suggestions.models import ASYNC_MOCK
from evalgap.suggestions.nodes import literal, mock, own_expressions
from evalgap.suggestions.validity import is_valid

_PURE: Final = re.compile(
    r"(base64|binascii|bisect|builtins|collections|colorama|copy|dataclasses|datetime|decimal|difflib|enum"
    r"|fnmatch|functools|hashlib|heapq|html|inspect|itertools|json|math|operator|os\.path|platform|pprint"
    r"|pydantic|re|rich(?!\.prompt)|shlex|statistics|string|textwrap|time|traceback|types|typing|unicodedata"
    r"|urllib\.parse|uuid|warnings|zoneinfo|langchain_core\.(messages|prompts|documents))\."
    r"|io\.(String|Bytes)IO|os\.get(cwd|pid)"
)
_PURE_MODELS: Final = re.compile(
    r"(semantics\.\w+|stdlib\.(builtins|collections|data|mocks|records|runtime|strings)|suggestions\.models):"
    r"|stdlib\.files:(get|getenv|join\w*|resolve|absolute|expanduser|\w*path|dirname|as_posix|with_name)$"
)
"""By the model's module and the name called. Other models stand for agents, processes and the like."""
_DATA_CLASS: Final = re.compile(
    r"(?=[A-Z])\w*(Error|Exception|Retry|Required|Deferred|Message|Result|Output|Response|Content|Part|Block"
    r"|Config|Timeout|Command|Send|Event|Allow|Deny)$"
)
_LOGGING: Final = re.compile(
    r"(?i)(log|console).*\.(debug|info|warn|warning|error|exception|critical|success|print|log)$"
)
_PURE_METHODS: Final = re.compile(
    r"([lr]?strip|lower|upper|casefold|capitalize|title|(starts|ends)with|r?split|splitlines|remove(pre|suf)fix"
    r"|is(digit|alpha|alnum|space)|decode|items|values|isoformat|strftime|total_seconds|hexdigest|groups?)$"
)
"""Safe on a value of unknown type. `find`, `count` and `get` are not: clients have those too."""
_TOUCHES_THE_WORLD: Final = re.compile(
    r"(open|input|exec|eval|exit|quit|breakpoint|sleep|exists|isfile|isdir|getsize|read_text|load|dump"
    r"|start|import_module|__import__|save_\w+)$"
)
_CALLS_FIRST: Final = {
    "to_thread": 0,
    "submit": 0,
    "run_sync": 0,
    "run_in_executor": 1,
    "map": 0,
    "partial": 0,
}
_ORDERINGS: Final = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


class Hazard(NamedTuple):
    moment: Moment
    node: ast.expr
    value: ast.expr
    """What the node should give instead."""
    is_call: bool = False
    """Whether it is a real call, which may also be mocked further out."""


def hazards_in(moments: Sequence[Moment], examples: Examples) -> Iterator[Hazard]:
    seen: set[ast.AST] = set()
    called = {each.node for each in moments}
    for moment in moments:
        node = moment.node
        if node in seen or moment.definition is None or moment.scope.module.file.is_test:
            continue
        if isinstance(node, ast.Call):
            if not _is_harmless(moment, node):
                seen.add(node)
                yield Hazard(moment, node, mock(), is_call=True)
            elif last_name(node)[:1].isupper():
                yield from invalid_fields(moment, node, examples)
        else:
            seen.add(node)
            # The interpreter passes over some calls whose result is dropped.
            dropped = node.value if isinstance(node, ast.Expr) else None
            if isinstance(dropped, ast.Call) and dropped not in called and not _is_harmless(moment, dropped):
                yield Hazard(replace(moment, node=dropped), dropped, mock(), is_call=True)
            for each in own_expressions(node):
                yield from _misfits(moment, each)


def _is_harmless(moment: Moment, node: ast.Call) -> bool:
    callees = [node.func]
    if (position := _CALLS_FIRST.get(last_name(node))) is not None:
        callees += [each for each in node.args[position : position + 1] if not isinstance(each, ast.Lambda)]
    return all(
        _is_safe(moment, each, value) for each in callees for value in alternatives(moment.value(each))
    )


def _is_safe(moment: Moment, node: ast.expr, callee: Value) -> bool:
    """Only what is known to be. The repository's own code is followed, and its calls are judged in turn."""
    while type(callee) is Partial:
        callee = callee.target
    name = callee.last if type(callee) is External else last_name(node)
    if isinstance(callee, Mock | Function | Class | LibraryClass) or callee is MISSING:
        return True
    if _TOUCHES_THE_WORLD.match(name):
        return False
    if type(callee) is Native:
        module = getattr(callee.model, "func", callee.model).__module__
        return bool(_PURE_MODELS.search(f"{module}:{name}") or _DATA_CLASS.match(name))
    if _LOGGING.search(ast.unparse(node)) or name in ("super", "__init__"):
        return True
    if type(callee) is External:
        return bool(_PURE.match(callee.name) or _DATA_CLASS.match(name))
    if not isinstance(node, ast.Attribute):
        return isinstance(callee, Instance) and type(callee.cls) is Class
    owners = alternatives(moment.value(node.value))
    return all(_is_plain(each, name) for each in owners) or _is_derived_from_pure(moment, node.value)


def _is_plain(owner: Value, method: str) -> bool:
    if isinstance(owner, Instance):
        return type(owner.cls) is External and bool(_PURE.match(owner.cls.name))
    return bool(_PURE_METHODS.match(method)) if type(owner) is Unknown else type(owner) is not External


def _is_derived_from_pure(moment: Moment, node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    callee = moment.value(node.func) if isinstance(node, ast.Call) else None
    return (
        type(callee) is External
        and bool(_PURE.match(callee.name))
        and not callee.name.startswith("builtins.")
    )


def _misfits(moment: Moment, node: ast.expr) -> Iterator[Hazard]:
    def mocked(operands: Iterable[ast.expr], value: object) -> Iterator[Hazard]:
        return (Hazard(moment, each, literal(value)) for each in operands if type(moment.value(each)) is Mock)

    if isinstance(node, ast.Compare) and isinstance(node.ops[0], _ORDERINGS):
        yield from mocked([node.left, *node.comparators], 1)
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
        yield from mocked([node.left] * (type(moment.value(node.comparators[0])) is str), WORD)
    elif isinstance(node, ast.FormattedValue) and node.format_spec:
        yield from mocked([node.value], 1)
    elif isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
        if not _can_be_awaited(moment, node.value.func):
            yield Hazard(moment, node, mock())
    elif isinstance(node, ast.Call) and node.args:
        name = last_name(node)
        if name in ("loads", "model_validate_json"):
            yield from mocked(node.args[:1], "{}")
        elif name == "dumps" and not any(each.arg == "default" for each in node.keywords):
            if _holds_mock(moment.value(node.args[0])):
                yield Hazard(moment, node.args[0], literal({}))
        elif name == "join" and type(moment.value(getattr(node.func, "value", node.func))) is str:
            if type(items := moment.value(node.args[0])) is Seq:
                mocks = (at for at, each in enumerate(items.items) if type(each) is Mock)
                yield from (
                    Hazard(moment, ast.Subscript(node.args[0], literal(at)), literal(WORD)) for at in mocks
                )
        elif _needs_real_values(moment, node.func):
            yield from mocked(node.args, WORD)
    elif isinstance(node, ast.Subscript) and isinstance(getattr(node.slice, "value", None), str):
        if type(moment.value(node.value)) is str:
            yield Hazard(moment, node.value, literal({}))
    elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name | ast.Subscript):
        holder = moment.value(node.value)
        real = {
            Map: dict,
            Seq: list if getattr(holder, "kind", "") == "list" else None,
            str: str,
            int: int,
        }.get(type(holder))
        if real and not hasattr(real, node.attr) and not getattr(holder, "default", None):
            yield Hazard(moment, node.value, mock())
    match moment.node:
        case ast.Assign(targets=[ast.Tuple(elts=items)], value=value) if value is node:
            if type(moment.value(node)) in (Mock, Map, str):
                yield Hazard(moment, node, literal(tuple(mock() for _ in items)))


def invalid_fields(moment: Moment, node: ast.Call, examples: Examples) -> Iterator[Hazard]:
    """What a class that validates its fields would refuse."""
    cls = moment.value(node.func)
    fields = fields_of(cls) if type(cls) is Class and MODEL in cls.mro else {}
    if last_name(node).endswith("Message") and type(cls) is not Class:
        texts = [*node.args[:1], *(each.value for each in node.keywords if each.arg == "content")]
        yield from (Hazard(moment, each, literal(WORD)) for each in texts if type(moment.value(each)) is Mock)
    for each in node.keywords:
        if each.arg in fields:
            owner, field = fields[each.arg]
            if not is_valid(moment.value(each.value), field.annotation, field.value):
                yield Hazard(
                    moment, each.value, examples.of(field.annotation, owner.scope, each.arg, field.value)
                )


def _needs_real_values(moment: Moment, function: ast.expr) -> bool:
    if ast.unparse(function).startswith(("re.", "os.path.")) or last_name(function) == "Path":
        return type(moment.value(function)) is not Mock
    callee = moment.value(function)
    if type(callee) is Unknown and isinstance(function, ast.Attribute):
        callee = getattr(moment.value(function.value), "cls", None)
    return (
        type(callee) is External
        and bool(_PURE.match(callee.name))
        and not callee.name.startswith("builtins.")
        and not _LOGGING.search(ast.unparse(function))
    )


def _can_be_awaited(moment: Moment, function: ast.expr) -> bool:
    callee = moment.value(function)
    if type(callee) is not Mock or callee.vars.keys() & {"return_value", "side_effect"}:
        return True
    while type(callee) is Mock:
        if callee.cls is ASYNC_MOCK or "__class__" in callee.vars:
            # What it gives by itself is another AsyncMock, which is of no use as a value.
            return isinstance(moment.node, ast.Expr)
        if not isinstance(function, ast.Attribute):
            break
        function = function.value
        callee = moment.value(function)
    return False


def _holds_mock(value: Value, depth: int = 5) -> bool:
    parts = contents_of(value) if depth and type(value) in (Map, Seq, tuple) else ()
    return type(value) is Mock or any(_holds_mock(each, depth - 1) for each in parts)
