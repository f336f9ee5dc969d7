"""Splits a file into its top-level statements, and tells what each binds, mentions and runs on import."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final

from evalgap.index.source import FUNCTION_NODES, FunctionNode, SourceFile, last_name, statements_in
from evalgap.reachability.symbols import bound_by
from evalgap.syntax import children_of, nodes_in

Chain = tuple[str, ...]
"""`a.b.c`. One that goes on after a call or a subscript ends there."""
MAIN: Final = "__main__"
TOOL_BODY: Final = "()"
"""Follows a tool's symbol in the name for its body."""

_DEFINITIONS: Final = (*FUNCTION_NODES, ast.ClassDef)
_ASSIGNMENTS: Final = (ast.Assign, ast.AnnAssign, ast.AugAssign)
_MUTATORS: Final = ("append", "add", "extend", "update", "insert", "set", "register", "put", "pop", "clear")
_RUN_BY_PYTEST: Final = re.compile(r"pytest_\w+|pytestmark|collect_ignore\w*|(?i:(set_?up|tear_?down)\w*)")
_CONFIGURES: Final = re.compile(r"load_dotenv|set_\w+|configure|instrument\w*|init")
_PATCHERS: Final = ("patch", "setattr", "delattr")


@dataclass(slots=True)
class Mentions:
    """What some code refers to, on any of its paths."""

    names: set[Chain] = field(default_factory=set)
    calls: set[Chain] = field(default_factory=set)
    """With decorators and base classes."""
    methods: set[str] = field(default_factory=set)
    """The last names of what it calls."""
    writes: set[Chain] = field(default_factory=set)
    """What it stores something in."""
    handed_on: set[Chain] = field(default_factory=set)
    """What it calls a method of, or passes to a function, and so may store something in."""
    words: set[str] = field(default_factory=set)
    """Every name and attribute."""
    strings: set[str] = field(default_factory=set)
    patched: set[str] = field(default_factory=set)
    """Dotted names that have to exist, though their code is replaced."""
    parameters: set[str] = field(default_factory=set)
    imports: list[ast.Import | ast.ImportFrom] = field(default_factory=list)
    computed_imports: set[str] = field(default_factory=set)
    """The known beginnings of the names of modules that it works out and imports."""


class Statement:
    """One at the top level of a file, a test in a class, or the body of a tool."""

    def __init__(self, file: SourceFile, node: ast.stmt, name: str = "", without: Iterable[ast.AST] = ()):
        self.file, self.node, self._without = file, node, frozenset(without)
        self.names = frozenset([name]) if name else _bound_by(node) | file.discovery_rules.aliases(node)
        self.is_tool_body = name.endswith(TOOL_BODY)
        self.is_definition = isinstance(node, _DEFINITIONS)
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)

    @cached_property
    def mentions(self) -> Mentions:
        return _mentions(self.node, self._without, lambda _: True)

    @cached_property
    def on_import(self) -> Mentions:
        """Of the code that runs when its file is imported."""
        is_idle = MAIN in self.names or self.is_tool_body
        return Mentions() if is_idle else _mentions(self.node, self._without, lambda _: False)

    def when_called(self, methods: set[str]) -> Mentions:
        """Of the code that runs when it is called, and then these methods or inner functions."""
        called = set(methods)

        def runs(function: FunctionNode) -> bool:
            return function is self.node or function.name in called or function.name.startswith("__")

        while not (found := _mentions(self.node, self._without, runs)).methods <= called:
            called |= found.methods
        return found

    @cached_property
    def has_effect(self) -> bool:
        """Whether it is there to do something on import, and not only to bind names."""
        if self.is_definition or MAIN in self.names:
            return False
        return any(map(_is_effect, (self.node, *statements_in(self.node))))

    @cached_property
    def path_ends(self) -> frozenset[str]:
        """The last step of each of its strings, taken as a path."""
        return frozenset(
            each.replace("\\", "/").rstrip("/").rpartition("/")[2] for each in self.mentions.strings
        )

    @cached_property
    def receivers(self) -> set[Chain]:
        """What it hands something to: `a` for `a.b(...)`, for `a(...)`, or for a decorator `@a.b`."""
        calls = (
            [self.node.value] if isinstance(self.node, ast.Expr) else getattr(self.node, "decorator_list", [])
        )
        return {chain[:-1] or chain for each in calls if (chain := _chain(each))}

    @property
    def is_fixture(self) -> bool:
        return any(last_name(each) == "fixture" for each in getattr(self.node, "decorator_list", ()))

    @property
    def is_run_by_pytest(self) -> bool:
        """Whether it bears on tests that do not name it."""
        if not (self.file.is_test or "pytest" in self.file.text):
            return False
        nodes = [self.node] if self.is_definition else statements_in(self.node)
        decorators = (each for node in nodes for each in getattr(node, "decorator_list", ()))
        if any(each.arg == "autouse" for call in decorators for each in getattr(call, "keywords", ())):
            return True
        return not (self.is_fixture or self.is_import) and any(map(_RUN_BY_PYTEST.fullmatch, self.names))

    def code(self, called: set[str] | None = None, prose: bool = True) -> str:
        """The same whatever its comments and layout. `called` leaves out the other inner functions.

        Without `prose`, it leaves out the strings of several words.
        """
        skipped = set(self._without)
        if not prose:
            skipped.update(
                each
                for each in nodes_in(self.node)
                if type(each) is ast.Constant and type(each.value) is str and " " in each.value
            )
        if called is not None:
            inner = (each for each in nodes_in(self.node) if isinstance(each, FUNCTION_NODES))
            idle = (each for each in inner if each.name not in called and not each.name.startswith("__"))
            skipped.update(line for each in idle if each is not self.node for line in each.body)
        return _dump(self.node, skipped)


def statements_of(file: SourceFile, tools: Iterable[str]) -> list[Statement]:
    """`tools` has the symbols of the file's tools. A body is apart from what the model is told of it."""
    functions = {each.node: each.key.symbol for each in map(file.find, tools) if each}
    bodies = {line for node in functions for line in node.body if not _is_text(line)}
    found: list[Statement] = []
    for node in file.parsed.tree.body:
        if isinstance(node, ast.Import):
            found += [Statement(file, ast.copy_location(ast.Import([each]), node)) for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            singles = (ast.ImportFrom(node.module, [each], node.level) for each in node.names)
            found += [Statement(file, ast.copy_location(each, node)) for each in singles]
        elif _is_text(node):
            found += [Statement(file, node, "__doc__")] if not found else []
        else:
            tests = dict(_tests_in(file, node, "")) if file.is_test else {}
            found.append(Statement(file, node, without=[*tests, *bodies]))
            found += [Statement(file, test, name) for test, name in tests.items()]
    return found + [Statement(file, node, symbol + TOOL_BODY) for node, symbol in functions.items()]


def _tests_in(file: SourceFile, node: ast.stmt, prefix: str) -> Iterator[tuple[ast.stmt, str]]:
    rules = file.discovery_rules
    if isinstance(node, ast.ClassDef):
        if rules.is_class(node.name) or any("TestCase" in last_name(each) for each in node.bases):
            yield from (test for each in node.body for test in _tests_in(file, each, f"{prefix}{node.name}."))
    elif prefix and isinstance(node, FUNCTION_NODES) and rules.is_case(node):
        yield node, prefix + node.name


def _bound_by(node: ast.stmt) -> frozenset[str]:
    if isinstance(node, _DEFINITIONS) or (names := bound_by(node)) == {MAIN}:
        return bound_by(node)
    for each in (node, *statements_in(node)):
        if isinstance(each, ast.Import | ast.ImportFrom):
            names |= {alias.asname or alias.name.partition(".")[0] for alias in each.names}
    stored = (each for each in nodes_in(node) if type(each) is ast.Name and type(each.ctx) is not ast.Load)
    is_binding = isinstance(node, (*_ASSIGNMENTS, ast.If, ast.Try))
    return names if is_binding else names.union(each.id for each in stored)


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_effect(node: ast.stmt) -> bool:
    if isinstance(node, _ASSIGNMENTS):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return any(isinstance(each, ast.Attribute | ast.Subscript) for each in targets)
    if isinstance(node, ast.ImportFrom):
        return node.names[0].name == "*"
    return isinstance(node, ast.Expr | ast.Raise | ast.Assert | ast.Delete) and not _is_text(node)


def _chain(node: ast.AST) -> Chain:
    attributes: list[str] = []
    while isinstance(node, ast.Attribute | ast.Call | ast.Subscript | ast.Await):
        attributes = [node.attr, *attributes] if isinstance(node, ast.Attribute) else []
        node = node.func if isinstance(node, ast.Call) else node.value
    return (node.id, *attributes) if isinstance(node, ast.Name) else ()


def _mentions(root: ast.AST, without: frozenset[ast.AST], enters: Callable[[FunctionNode], bool]) -> Mentions:
    found = Mentions()
    scopes: list[tuple[list[ast.AST], frozenset[str]]] = [([root], frozenset())]
    for pending, hidden in scopes:
        chains = Mentions()
        while pending:
            if (node := pending.pop()) in without or _is_text(node):
                continue
            children = _take_in(found, chains, node)
            if isinstance(node, FUNCTION_NODES):
                children = [each for each in children if not isinstance(each, ast.stmt)]
                scopes += [([*node.body], _hidden_in(node, hidden))] if enters(node) else []
            pending += children
        for kind in ("names", "calls", "writes", "handed_on"):
            getattr(found, kind).update(
                each for each in getattr(chains, kind) if each and each[0] not in hidden
            )
    return found


def _hidden_in(function: FunctionNode, around: frozenset[str]) -> frozenset[str]:
    """The local names that are sure to hide the module's. `cls` stands for a class of the module's."""
    local = {*around, *(each.arg for each in children_of(function.args) if type(each) is ast.arg)}
    shared = {"cls"}
    for each in statements_in(function):
        if isinstance(each, ast.Assign | ast.AnnAssign):
            targets = each.targets if isinstance(each, ast.Assign) else [each.target]
            local.update(target.id for target in targets if type(target) is ast.Name)
        elif isinstance(each, ast.Global):
            shared.update(each.names)
        elif isinstance(each, ast.Import | ast.ImportFrom):
            shared |= _bound_by(each)
    return frozenset(local - shared)


def _take_in(found: Mentions, chains: Mentions, node: ast.AST) -> list[ast.AST]:
    """`chains` takes what local names may hide. Returns the parts that are still to be looked at."""
    match node:
        case ast.Name():
            if type(node.ctx) is not ast.Store:
                chains.names.add((node.id,))
                found.words.add(node.id)
            return []
        case ast.Constant():
            if type(node.value) is str:
                found.strings.add(node.value)
            return []
        case ast.Attribute():
            chains.names.add(_chain(node))
            if type(node.ctx) is not ast.Load:
                chains.writes.add(_chain(node.value))
            inner: ast.expr = node
            while isinstance(inner, ast.Attribute):
                found.words.add(inner.attr)
                inner = inner.value
            found.words.add(last_name(inner))
            return [] if isinstance(inner, ast.Name) else [inner]
        case ast.Call():
            return _take_in_call(found, chains, node)
        case ast.Subscript(ctx=ast.Store() | ast.Del()):
            chains.writes.add(_chain(node.value))
        case ast.AugAssign(ast.Name(name)):
            chains.names.add((name,))
        case ast.Global(names):
            chains.writes.update((name,) for name in names)
        case ast.arg(name):
            found.parameters.add(name)
        case ast.Import() | ast.ImportFrom():
            found.imports.append(node)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            chains.calls.update(map(_chain, (*node.decorator_list, *getattr(node, "bases", ()))))
            chains.handed_on.update(_chain(each)[:-1] for each in node.decorator_list)
    return children_of(node)


def _take_in_call(found: Mentions, chains: Mentions, call: ast.Call) -> list[ast.AST]:
    name, first = last_name(call.func), call.args[0] if call.args else None
    chains.calls.add(_chain(call.func))
    found.methods.add(name)
    if isinstance(call.func, ast.Attribute):
        (chains.writes if name.startswith(_MUTATORS) else chains.handed_on).add(_chain(call.func.value))
    if _CONFIGURES.fullmatch(name):
        chains.writes.add(_chain(call.func))
    if not name[:1].isupper():
        arguments = (*call.args, *(each.value for each in call.keywords))
        chains.handed_on.update(_chain(each) for each in arguments if type(each) in (ast.Name, ast.Attribute))
    if name in ("import_module", "__import__", "run_module") and not isinstance(first, ast.Constant):
        start = first.values[0] if isinstance(first, ast.JoinedStr) and first.values else None
        found.computed_imports.add(str(start.value) if isinstance(start, ast.Constant) else "")
    is_replaced = name in _PATCHERS and all(each.arg not in ("autospec", "spec") for each in call.keywords)
    if is_replaced and isinstance(first, ast.Constant) and isinstance(first.value, str):
        found.patched.add(first.value)
        return [each for each in children_of(call) if each is not first]
    return children_of(call)


def _dump(node: object, skipped: set[ast.AST]) -> str:
    if isinstance(node, list):
        kept = (each for each in node if not (isinstance(each, ast.AST) and each in skipped))
        return f"[{', '.join(_dump(each, skipped) for each in kept)}]"
    if isinstance(node, ast.Constant) and node in skipped:
        return ""
    if not isinstance(node, ast.AST):
        return ascii(hex(node) if type(node) is int else node)
    if isinstance(node, ast.Expr) and isinstance(text := getattr(node.value, "value", None), str):
        # A formatter indents docstrings anew.
        return ascii([line.rstrip() for line in inspect.cleandoc(text).strip().splitlines()])
    fields = {name: value for name, value in ast.iter_fields(node) if name != "kind"}
    if isinstance(node, ast.Call) and (name := last_name(node))[:1].isupper() and "Dict" not in name:
        fields["keywords"] = sorted(node.keywords, key=lambda each: each.arg or "")
    return f"{type(node).__name__}{_dump([*fields.values()], skipped) if fields else ''}"
