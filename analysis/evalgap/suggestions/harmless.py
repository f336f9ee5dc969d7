"""Which calls a test may make for real. Only those known to be harmless."""

from __future__ import annotations

import ast
import re
from typing import Final

from evalgap.frameworks.langchain import CHAT_MODEL
from evalgap.semantics.entities import (
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    Native,
    Partial,
    is_a,
    lineage_of,
)
from evalgap.semantics.source import last_name
from evalgap.semantics.stdlib.mocks import Mock
from evalgap.semantics.values import MISSING, Unknown, Value, alternatives
from evalgap.suggestions.lab import Moment

_PURE: Final = re.compile(
    r"(base64|binascii|bisect|builtins|collections|colorama|copy|dataclasses|datetime|decimal|difflib|enum"
    r"|fnmatch|functools|hashlib|heapq|html|inspect|itertools|json|math|operator|os\.path|platform|pprint"
    r"|pydantic|re|rich(?!\.prompt)|shlex|statistics|string|textwrap|time|traceback|types|typing|unicodedata"
    r"|urllib\.parse|uuid|warnings|zoneinfo|langchain_core\.(messages|prompts|documents)|mcp\.types)\."
    r"|io\.(String|Bytes)IO|os\.get(cwd|pid)"
)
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
"""Functions that call one of their arguments, with its position."""


def is_harmless(moment: Moment, node: ast.Call) -> bool:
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
    if type(callee) is Native and _is_fake_model(moment, node):
        return True
    if type(callee) is Native:
        return callee.is_harmless or name == "__init__" or bool(_DATA_CLASS.match(name))
    if _LOGGING.search(ast.unparse(node)) or name in ("super", "__init__"):
        return True
    if type(callee) is External:
        return bool(_PURE.match(callee.name) or _DATA_CLASS.match(name))
    if not isinstance(node, ast.Attribute):
        return isinstance(callee, Instance) and type(callee.cls) is Class
    owners = alternatives(moment.value(node.value))
    return all(_is_plain(each, name) for each in owners) or _is_derived_from_pure(moment, node.value)


def _is_fake_model(moment: Moment, method: ast.expr) -> bool:
    """Whether it belongs to a chat model that is LangChain's own fake, or that the tests define."""
    if not isinstance(method, ast.Attribute) or not is_a(owner := moment.value(method.value), CHAT_MODEL):
        return False
    return all(
        each.scope.module.file.is_test if type(each) is Class else type(each) is LibraryClass
        for each in lineage_of(owner.cls)
    )


def _is_plain(owner: Value, method: str) -> bool:
    if isinstance(owner, Instance):
        return type(owner.cls) is External and bool(_PURE.match(owner.cls.name))
    return bool(_PURE_METHODS.match(method)) if type(owner) is Unknown else type(owner) is not External


def _is_derived_from_pure(moment: Moment, node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Call) and _is_of_pure_library(moment.value(node.func))


def _is_of_pure_library(callee: Value) -> bool:
    return (
        type(callee) is External
        and bool(_PURE.match(callee.name))
        and not callee.name.startswith("builtins.")
    )


def needs_real_values(moment: Moment, function: ast.expr) -> bool:
    """Whether it is one of those that run for real, and would choke on a mock."""
    if ast.unparse(function).startswith(("re.", "os.path.")) or last_name(function) == "Path":
        return type(moment.value(function)) is not Mock
    callee = moment.value(function)
    if type(callee) is Unknown and isinstance(function, ast.Attribute):
        callee = getattr(moment.value(function.value), "cls", None)
    return _is_of_pure_library(callee) and not _LOGGING.search(ast.unparse(function))
