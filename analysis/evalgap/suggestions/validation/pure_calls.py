"""Decides which calls a drafted test may make for real: only those known to be harmless."""

from __future__ import annotations

import ast
import re
from typing import Final

from evalgap.frameworks import FRAMEWORKS, TEST_STYLES
from evalgap.frameworks.kit.tools import LISTS_TOOLS
from evalgap.index.imports import package_of
from evalgap.index.source import last_name
from evalgap.interpreter import kinds
from evalgap.interpreter.stdlib.files import PATH
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.stdlib.patterns import MATCH, PATTERN
from evalgap.interpreter.values import MISSING, Cases, Unknown, Value, alternatives
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    Native,
    Partial,
    Super,
    is_a,
    lineage_of,
)
from evalgap.suggestions.simulation.library_models import is_copier
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.simulation.value_origins import source_of

_PURE: Final = re.compile(
    r"(abc|base64|binascii|bisect|builtins|collections|colorama|copy|dataclasses|datetime|decimal|difflib"
    r"|enum|fnmatch|functools|hashlib|heapq|html|inspect|itertools|json|math|operator|(os\.|posix)path|pprint"
    r"|pydantic|re|rich(?!\.prompt)|shlex|statistics|string|textwrap|time|traceback|types|typing(_extensions)?"
    r"|unicodedata|urllib\.parse|uuid|warnings|zoneinfo|ast|calendar|email\.(mime|message|utils)|fractions"
    r"|ipaddress|secrets|struct|zlib"
    rf"|{'|'.join(re.escape(module) for each in TEST_STYLES for module in each.pure_modules)})\."
    r"|io\.(String|Bytes)IO|os\.get(cwd|pid)|sys\.std(out|err)\.|platform\.(system|machine|release|python_)"
    r"|(threading|asyncio)\.(R?Lock|Event|(Bounded)?Semaphore)$"
)
_HANDS_BACK: Final = re.compile(r"(builtins|collections|functools|heapq|inspect|itertools|operator|types)\.")
"""Pure libraries whose results may be whatever went in."""
_DATA_CLASS: Final = re.compile(
    r"(?=[A-Z])\w*(Error|Exception|Retry|Required|Deferred|Message|Result|Output|Response|Content|Part|Block"
    r"|Config|Timeout|Expired|Command|Send|Event|Allow|Deny)$"
)
_EXCEPTION: Final = re.compile(r"\.(exceptions?|errors?)\.[A-Z]\w*$")
_LOGGING: Final = re.compile(
    r"(?i)((?<![a-z])(log|console)|logg(er|ing)).*"
    r"\.(debug|info|warn|warning|error|exception|critical|success|print|log)$"
)
_PURE_METHODS: Final = re.compile(
    r"([lr]?strip|lower|upper|casefold|capitalize|title|(starts|ends)with|r?split|splitlines|remove(pre|suf)fix"
    r"|is(digit|alpha|alnum|space)|decode|items|values|isoformat|strftime|total_seconds|hexdigest|groups?"
    r"|relative_to|with_(suffix|stem))$"
)
"""Safe on a value of unknown type. `find`, `count` and `get` are not: clients have those too."""
_TOUCHES_THE_WORLD: Final = re.compile(
    r"(open|input|exec|eval|exit|quit|breakpoint|help|sleep|exists|is_symlink|isfile|isdir|getsize|read_text|load|dump"
    r"|start|import_module|__import__|reload|module_from_spec|save_\w+|methodcaller|ProcessPoolExecutor"
    r"|uuid1|getnode|pager)$"
)
"""Among the functions of libraries that are otherwise harmless."""
_WRAPS_A_FUNCTION: Final = re.compile(r"from_(function|callable|defaults)$")
_USES_A_CONNECTION: Final = ("__call__", "__enter__", "__aenter__", "__iter__", "__aiter__", "__await__")
_INERT_DECORATOR: Final = re.compile(
    r"(?i)tool|retry|backoff|register|dispatch|deprecated|validat|typecheck|beartype|trace|observe|instrument"
)


def name_of(callee: Value, written: ast.expr) -> str:
    """The library's own name for it where that is known, since an import may have renamed it."""
    if type(callee) is External:
        return callee.last
    return (callee.name if type(callee) in (Native, Unknown) else "") or last_name(written)


def is_harmless(point: ProgramPoint, callee: Value, written: ast.expr) -> bool:
    """Only what is known to be. The repository's own code is followed, and its calls are judged in turn."""
    name = name_of(callee, written)
    if type(callee) is Function:
        return all(map(_is_inert_decorator, _library_decorators(point, callee)))
    if type(callee) is Class:
        return _has_own_constructor(callee) or not _has_foreign_base(callee)
    if isinstance(callee, Mock | Partial | Cases) or callee is MISSING:
        return True
    if _TOUCHES_THE_WORLD.match(name):
        return _is_of_a_match(point, callee, written)
    if type(callee) is LibraryClass:
        return True
    if is_decorator(point, written) and (type(callee) is Native or _is_inert_decorator(ast.unparse(written))):
        return True
    if type(callee) is Native:
        return _is_harmless_model(point, callee, written)
    if isinstance(callee, Instance):
        return not is_foreign(callee) or type(callee.cls) is LibraryClass
    if _LOGGING.search(ast.unparse(written)):
        return True
    if type(callee) is External:
        return _is_pure(callee)
    if type(callee) is not Unknown:
        return True  # Data cannot be called.
    if is_copier(callee) or (isinstance(callee.of, Instance) and _is_plain(callee.of, name)):
        return True
    if not isinstance(written, ast.Attribute):
        return False
    if name == "cache_clear":
        return True
    owners = alternatives(point.value(written.value))
    return all(_is_plain(each, name) for each in owners) or is_derived_from_pure(point, written.value)


def _is_of_a_match(point: ProgramPoint, callee: Value, written: ast.expr) -> bool:
    """A match's `start` starts nothing."""
    owner = getattr(written, "value", None)
    source = source_of(point, owner.id) if isinstance(owner, ast.Name) else None
    return type(callee) is Unknown and (
        is_a(callee.of, MATCH) or bool(source and last_name(source.node) == "finditer")
    )


def is_decorator(point: ProgramPoint, written: ast.expr) -> bool:
    earlier = (point.vm.points[order] for order in range(point.order, -1, -1))
    statements = (
        each.node for each in earlier if each.scope is point.scope and isinstance(each.node, ast.stmt)
    )
    decorators: list[ast.expr] = getattr(next(statements, None), "decorator_list", [])
    return any(written in (each, getattr(each, "func", None)) for each in decorators)


def is_foreign(value: Value) -> bool:
    """Whether it is a library's object that may stand for something outside: a file, a client, a database."""
    if not isinstance(value, Instance) or type(value) is Mock:
        return False
    if type(value.cls) is LibraryClass:
        return not value.cls.is_harmless
    return _has_foreign_base(value.cls)


def _is_pure(thing: External) -> bool:
    return bool(_PURE.match(thing.name) or _DATA_CLASS.match(thing.last) or _EXCEPTION.search(thing.name))


def _has_foreign_base(cls: Value) -> bool:
    return any(
        not _is_pure(each) if type(each) is External else type(each) is Unknown for each in lineage_of(cls)
    )


def _has_own_constructor(cls: Class) -> bool:
    return cls.is_record or "__init__" in cls.vars


def _is_harmless_model(point: ProgramPoint, callee: Native, written: ast.expr) -> bool:
    if callee.name == "__init__":
        return not _has_foreign_base(getattr(callee.this, "cls", None))
    if _WRAPS_A_FUNCTION.match(callee.name):
        return True
    if callee.name == LISTS_TOOLS:
        return True  # The model asks this of itself. The code makes no such call.
    is_operator = callee.name.startswith("__") and callee.name not in _USES_A_CONNECTION
    is_data = bool(_DATA_CLASS.match(name_of(callee, written)))
    builds = any(is_a(callee.this, builder) for each in TEST_STYLES for builder in each.builders)
    return callee.is_harmless or is_operator or is_data or builds or _is_fake_model(point, written)


def _library_decorators(point: ProgramPoint, function: Function) -> list[str]:
    """The names of those that wrap the function in code that is not followed."""
    if "<decorated>" not in function.vars:
        return []
    names = []
    for node in function.definition.node.decorator_list:
        maker = node.func if isinstance(node, ast.Call) else node
        if type(value := point.value(maker, function.closure)) in (External, Unknown):
            names.append(value.name if type(value) is External else ast.unparse(maker))
    return names


def _is_inert_decorator(name: str) -> bool:
    is_a_frameworks = any(package_of(name) in each.packages for each in FRAMEWORKS)
    return is_a_frameworks or bool(_PURE.match(name) or _INERT_DECORATOR.search(name))


def _is_fake_model(point: ProgramPoint, method: ast.expr) -> bool:
    """Whether it belongs to a language model that is its framework's own fake, or that the tests define."""
    owner: Value = point.value(method.value) if isinstance(method, ast.Attribute) else None
    if not any(is_a(owner, each.model_class) for each in TEST_STYLES):
        return False
    return all(
        each.scope.module.file.is_test if type(each) is Class else type(each) is LibraryClass
        for each in lineage_of(owner.cls)
    )


def _is_plain(owner: Value, method: str) -> bool:
    if isinstance(owner, Instance) and is_a(owner, PATH):
        return bool(_PURE_METHODS.match(method))
    if isinstance(owner, Instance):
        return type(owner.cls) is External and bool(_PURE.match(owner.cls.name))
    if owner is PATH:
        return method in ("home", "cwd")
    if type(owner) in (Class, LibraryClass):
        models = [each for each in lineage_of(owner) if type(each) is LibraryClass]
        return all(each.is_harmless and each is not PATH for each in models) and not _has_foreign_base(owner)
    if type(owner) is Super and method == "__init__":
        return not _has_foreign_base(getattr(owner.this, "cls", owner.this))
    if type(owner) is Super:
        return _is_plain(getattr(owner.this, "cls", owner.this), method)
    if type(owner) is Native:
        return owner.is_harmless
    return bool(
        _PURE_METHODS.match(method) if type(owner) is Unknown else kinds.type_name(owner) or owner is MISSING
    )


def is_derived_from_pure(point: ProgramPoint, node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Call) and _gives_plain_data(point.value(node.func))


def _gives_plain_data(callee: Value) -> bool:
    return _is_of_pure_library(callee) and not _HANDS_BACK.match(callee.name)


def _is_of_pure_library(callee: Value) -> bool:
    return (
        type(callee) is External
        and bool(_PURE.match(callee.name))
        and not callee.name.startswith("builtins.")
    )


def needs_real_values(point: ProgramPoint, function: ast.expr) -> bool:
    """Whether it is one of those that run for real, and would choke on a mock."""
    if ast.unparse(function).startswith(("re.", "os.path.")) or last_name(function) == "Path":
        return type(point.value(function)) is not Mock
    callee = point.value(function)
    if type(callee) is Native:
        return is_a(callee.this, PATTERN)
    if type(callee) is Unknown and isinstance(function, ast.Attribute):
        callee = getattr(point.value(function.value), "cls", None)
    return _is_of_pure_library(callee) and not _LOGGING.search(ast.unparse(function))
