"""One Python file, parsed on demand: its tree, its words, and an index of its functions."""

from __future__ import annotations

import ast
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from enum import StrEnum, auto
from functools import cached_property, wraps
from typing import Any, Final, NamedTuple, TypeAlias, TypeVar, cast
from weakref import WeakKeyDictionary

from evalgap.blame import working_on
from evalgap.index.discovery import DiscoveryRules
from evalgap.index.imports import Import, imports_in
from evalgap.model import Problem, Span
from evalgap.syntax import Parsed, children_of, nodes_in, parse, split_lines
from evalgap.syntax.comments import without_comments

FunctionNode: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef
T = TypeVar("T")
_Derivation = TypeVar("_Derivation", bound=Callable[..., object])
FUNCTION_NODES: Final = (ast.FunctionDef, ast.AsyncFunctionDef)
ADDING_METHODS: Final = frozenset({"add", "append", "appendleft", "extend", "insert", "setdefault", "update"})
REMOVING_METHODS: Final = frozenset({"clear", "discard", "pop", "popitem", "popleft", "remove"})
MUTATING_METHODS: Final = ADDING_METHODS | REMOVING_METHODS | {"reverse", "sort"}
WORD: Final = re.compile(r"[^\W\d]\w*")

_CALLED = re.compile(r"(?<!def )(?<!class )\b(\w+)(?:\(|\.(?:a?invoke|_?a?run|func|coroutine|fn)\b)")
_STRING = re.compile(r""""([^"\n]*)"|'([^'\n]*)'""")
_ROUTE_DECORATOR = re.compile(
    r"@\w+\.(?=(?:get|post|put|patch|delete|head|options|route|api_route|websocket)\()"
)
_ENTRY_METHOD = re.compile(r"_\w+|a?(run|execute|invoke|call)(_async)?|forward")
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_PLAIN_ATTRIBUTES = ("file", "name", "key", "top_name", "outer", "dependency", "text")


class FunctionKey(NamedTuple):
    """Names a function without saying where in its file it is. An empty symbol stands for all in the file."""

    path: str
    symbol: str

    @property
    def top_name(self) -> str:
        """The module-level function or class that it is, or is inside."""
        return self.symbol.partition(".")[0].partition("#")[0].strip("<>")


class ReadKind(StrEnum):
    TEXT = auto()
    """All of a file's text."""
    OUTLINE = auto()
    """A file's top level, but for its plain bindings."""
    BODY = auto()
    """One function of a file."""
    GLOBAL = auto()
    """One module-level name of a file."""
    MODULE = auto()
    """A loaded module, and so all that loading it read."""
    NAME = auto()
    """Which files and packages have a name. `folder/` stands for the data files there."""
    LISTING = auto()
    """Which Python files there are."""


class Dependency(NamedTuple):
    """Something that a derived result depends on."""

    kind: ReadKind
    subject: str
    """The file's path, or the name that was sought."""
    part: str = ""
    """The function's symbol, or the global's name."""


ANY_DATA_FILE: Final = Dependency(ReadKind.NAME, "/")


def statements_in(node: ast.AST) -> Iterator[ast.stmt]:
    """Every statement of a scope in source order, without entering functions and classes."""
    pending: list[ast.AST] = [node]
    while pending:
        current = pending.pop()
        if current is not node and isinstance(current, ast.stmt):
            yield current
            if isinstance(current, (*FUNCTION_NODES, ast.ClassDef)):
                continue
        if hasattr(current, "body") or type(current) is ast.Match:
            for block in reversed(_BLOCKS):
                pending += reversed(getattr(current, block, ()))


def first_line(node: ast.stmt) -> int:
    decorators = getattr(node, "decorator_list", None)
    return decorators[0].lineno if decorators else node.lineno


def first_name(node: ast.expr) -> str:
    """`a` for `a.b.c(...)`."""
    while isinstance(node, ast.Call | ast.Subscript | ast.Attribute):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def names_in(*trees: ast.AST) -> set[str]:
    return {node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)}


def names_written(statement: ast.stmt) -> set[str]:
    """The variables that a simple statement assigns, or whose object it changes."""
    match statement:
        case ast.Assign(targets):
            return {first_name(part) for each in targets for part in getattr(each, "elts", [each])}
        case ast.AugAssign(target) | ast.AnnAssign(target):
            return {first_name(target)}
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if method in MUTATING_METHODS:
            return {first_name(owner)}
    return set()


def last_name(node: ast.expr) -> str:
    """`c` for `a.b.c`, `a.b.c(...)` and `a.b.c[...]`."""
    while isinstance(node, ast.Call | ast.Subscript | ast.Await):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def dotted_end(node: ast.expr) -> str:
    """`b.c` for `a.b.c`."""
    return f"{last_name(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else last_name(node)


def _choices(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.IfExp):
        return [node.body, node.orelse]
    return node.values if isinstance(node, ast.BoolOp) else [node]


def _docstring_lines(node: ast.stmt) -> Iterator[range]:
    """Of a function, or of a class and its members, where they hold nothing else."""
    if isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
        first, *rest = node.body
        end = (first.end_lineno or 0) + 1
        is_text = isinstance(first, ast.Expr) and isinstance(first.value, ast.Constant)
        has_own_lines = first.lineno > node.lineno and rest and rest[0].lineno >= end
        if is_text and has_own_lines:
            yield range(first.lineno, end)
        for member in node.body if isinstance(node, ast.ClassDef) else ():
            yield from _docstring_lines(member)


class Definition:
    """A `def` or a `lambda`."""

    def __init__(self, file: SourceFile, name: str, symbol: str, outer: Definition | None) -> None:
        self.file = file
        self.name = name
        self.key = FunctionKey(file.path, symbol)
        self.top_name = self.key.top_name
        self.outer = outer
        self.dependency: Dependency = (
            outer.dependency if outer else Dependency(ReadKind.BODY, file.path, symbol)
        )

    def __getstate__(self) -> dict[str, object]:
        """Without its tree, as its file is stored."""
        return {name: value for name, value in vars(self).items() if name in _PLAIN_ATTRIBUTES}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.file.restored[self.key.symbol] = self

    @cached_property
    def node(self) -> FunctionNode:
        """The file sets it as it indexes its tree, which a restored definition has to ask for."""
        self.file.find_in_tree(self.key.symbol)
        return cast(FunctionNode, vars(self)["node"])

    @cached_property
    def text(self) -> str:
        """Without its comments."""
        return without_comments(self.file.text_of(self.node))

    def holds(self, line: int) -> bool:
        """Whether a line is in it, and moves with it whatever is edited outside of its body."""
        is_named = "<lambda>" not in self.dependency.part
        return is_named and self.node.lineno <= line <= (self.node.end_lineno or 0)

    @property
    def body_text(self) -> str:
        return "\n".join(self.file.lines[first_line(self.node.body[0]) - 1 : self.node.end_lineno])

    @cached_property
    def words(self) -> frozenset[str]:
        return self.file.words_of(self.node)

    @cached_property
    def strings(self) -> frozenset[str]:
        """Its one-line string literals, split at their placeholders."""
        quoted = (double or single for double, single in _STRING.findall(self.text))
        return frozenset(
            piece for text in quoted for piece in re.split(r"\{[^}]*\}|\\.", text) if " " in piece
        )

    @cached_property
    def raised_strings(self) -> frozenset[str]:
        """Those of its `strings` that only its `raise` statements hold."""
        raises = " ".join(self.file.text_of(each) for each in self.statements if type(each) is ast.Raise)
        return frozenset(each for each in self.strings if raises.count(each) == self.text.count(each))

    @cached_property
    def is_generator(self) -> bool:
        return "yield" in self.text and any(
            isinstance(getattr(statement, "value", None), ast.Yield | ast.YieldFrom)
            for statement in statements_in(self.node)
        )

    @cached_property
    def is_coroutine(self) -> bool:
        return isinstance(self.node, ast.AsyncFunctionDef) and not self.is_generator

    @cached_property
    def is_case(self) -> bool:
        """Whether it is a test function, which nothing but the test runner refers to."""
        return self.file.is_test and not self.outer and self.file.discovery_rules.is_case(self.node)

    @cached_property
    def statements(self) -> list[ast.stmt]:
        return list(statements_in(self.node))

    @cached_property
    def sites(self) -> dict[ast.stmt, int]:
        """Numbers the statements, so that a result can name one and survive edits elsewhere."""
        return {statement: number for number, statement in enumerate(self.statements)}

    @cached_property
    def parameters(self) -> list[ast.arg]:
        arguments = self.node.args
        return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]

    @cached_property
    def calls_a_variable(self) -> bool:
        """Whether it calls a parameter, a local variable, or an item of a container."""
        nodes = nodes_in(self.node)
        variables = {each.arg for each in self.parameters}
        variables.update(each.id for each in nodes if type(each) is ast.Name and type(each.ctx) is ast.Store)
        callees = (each.func for each in nodes if type(each) is ast.Call)
        return any(type(each) is ast.Subscript or getattr(each, "id", None) in variables for each in callees)

    @cached_property
    def is_accessor(self) -> bool:
        """Whether all that it does is return what it reads, with no call or loop."""
        busy = (ast.Call, ast.comprehension)
        return all(type(each) in (ast.Expr, ast.Return) for each in self.statements) and not any(
            isinstance(node, busy) for each in self.statements for node in nodes_in(each)
        )

    @property
    def is_entry_method(self) -> bool:
        """Whether it is how an object is run, so that only the object tells it from its namesakes."""
        return "." in self.key.symbol and not self.outer and bool(_ENTRY_METHOD.fullmatch(self.name))

    def accepts(self, keywords: frozenset[str]) -> bool:
        return bool(self.node.args.kwarg) or keywords <= {each.arg for each in self.parameters}

    @cached_property
    def positional(self) -> list[str]:
        return [each.arg for each in (*self.node.args.posonlyargs, *self.node.args.args)]

    @cached_property
    def defaults(self) -> dict[str, ast.expr]:
        arguments = self.node.args
        found = dict(zip(reversed(self.positional), reversed(arguments.defaults), strict=False))
        keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        return found | {each.arg: default for each, default in keywords if default}


class SourceFile:
    def __init__(
        self, path: str, text: str, discovery_rules: DiscoveryRules, problem: Problem | None = None
    ) -> None:
        self.path = path
        self.discovery_rules = discovery_rules
        self.is_collected = discovery_rules.is_file(path)
        self.text = text
        self.is_test = discovery_rules.is_test_code(path)
        self.derived: dict[tuple[object, ...], Any] = {}
        """See `kept_with_file`."""
        self.restored: dict[str, Definition] = {}
        """By symbol, the definitions that came from the cache."""
        self._problem = problem
        self._by_node: dict[ast.AST, Definition] = {}
        self._by_symbol: dict[str, Definition] = {}
        self._inner: dict[Definition, list[Definition]] = {}

    def __getstate__(self) -> dict[str, object]:
        """Parsing again is quicker than loading a tree, and seldom needed."""
        kept = {
            name: value for name, value in vars(self).items() if name not in ("parsed", "lines", "outermost")
        }
        return kept | {"restored": {}, "_by_node": {}, "_by_symbol": {}, "_inner": {}}

    @cached_property
    def parsed(self) -> Parsed:
        with working_on(self.path):
            return parse(self.path, self.text)

    @cached_property
    def problems(self) -> tuple[Problem, ...]:
        return (self._problem,) if self._problem else self.parsed.problems

    @cached_property
    def imports(self) -> list[Import]:
        return imports_in(self.text)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(map(sys.intern, set(WORD.findall(self.text))))

    @cached_property
    def seemingly_called(self) -> frozenset[str]:
        """A quick superset of `called`, which takes in strings and comments."""
        return frozenset(_CALLED.findall(self.text))

    @cached_property
    def called(self) -> frozenset[str]:
        """The names that its code calls, or calls a tool's method on."""
        callees = (each.func for each in nodes_in(self.parsed.tree) if type(each) is ast.Call)
        return frozenset(name for each in callees for name in _CALLED.findall(f"{dotted_end(each)}("))

    @cached_property
    def built_for_use(self) -> frozenset[str]:
        """The names that it calls for an object to keep, return or use, and not just to hand on or list."""
        users = (ast.Assign, ast.AnnAssign, ast.Return, ast.Attribute, ast.NamedExpr, ast.Await, ast.Yield)
        values = (each.value for each in nodes_in(self.parsed.tree) if isinstance(each, users) and each.value)
        choices = (each for value in values for each in _choices(value))
        return frozenset(last_name(each) for each in choices if type(each) is ast.Call)

    @cached_property
    def packages(self) -> frozenset[str]:
        """The libraries that it imports, and the namespaces that those are in."""
        names = {each.package for each in self.imports if not each.level}
        return frozenset(names | {each.partition(".")[0] for each in names})

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    def text_of(self, node: ast.stmt) -> str:
        """The whole lines that a statement stands on, with its decorators."""
        return "\n".join(self.lines[first_line(node) - 1 : node.end_lineno])

    def words_of(self, node: ast.stmt) -> frozenset[str]:
        """The words of a statement. Those of its comments and docstrings cannot make anything run.

        Nor can the router that a function is registered with, which leads to all its other routes.
        """
        start = first_line(node)
        lines = self.lines[start - 1 : node.end_lineno]
        for prose in _docstring_lines(node):
            lines[prose.start - start : prose.stop - start] = [""] * len(prose)
        code = without_comments("\n".join(lines))
        return frozenset(
            map(sys.intern, WORD.findall(_ROUTE_DECORATOR.sub("", code) if "@" in code else code))
        )

    def span(self, node: ast.stmt | ast.expr) -> Span:
        end = node.end_lineno or node.lineno
        start_column, end_column = self._column(node.lineno, node.col_offset), node.end_col_offset or 0
        return Span(self.path, node.lineno, end, start_column, self._column(end, end_column))

    def _column(self, line: int, offset: int) -> int:
        text = self.lines[line - 1]
        return (
            offset if text.isascii() else len(text.encode(errors="replace")[:offset].decode(errors="ignore"))
        )

    @cached_property
    def outermost(self) -> list[Definition]:
        """Functions and methods that no other function encloses."""
        return self._index(self.parsed.tree, "", None)

    def inside(self, outer: Definition) -> list[Definition]:
        """The functions directly inside another."""
        if outer not in self._inner:
            self._inner[outer] = self._index(outer.node, f"{outer.key.symbol}.", outer)
        return self._inner[outer]

    def _index(self, scope: ast.AST, prefix: str, outer: Definition | None) -> list[Definition]:
        found, seen = [], Counter[str]()
        for node in statements_in(scope):
            if isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
                seen[node.name] += 1
                symbol = prefix + node.name + (f"#{seen[node.name]}" if seen[node.name] > 1 else "")
                if isinstance(node, ast.ClassDef):
                    found += self._index(node, f"{symbol}.", outer)
                else:
                    found.append(self._add(node, node, symbol, outer))
        return found

    def _add(self, origin: ast.AST, node: FunctionNode, symbol: str, outer: Definition | None) -> Definition:
        definition = self.restored.get(symbol) or Definition(self, node.name, symbol, outer)
        definition.node = node
        self._by_node[origin] = self._by_symbol[symbol] = definition
        return definition

    def _index_lambdas(self, outer: Definition | None) -> None:
        pending: list[ast.AST] = [*outer.node.body] if outer else [self.parsed.tree]
        found = []
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Lambda):
                found.append(node)
            elif isinstance(node, FUNCTION_NODES):
                pending += [*node.decorator_list, node.args]
            else:
                pending += children_of(node)
        prefix = f"{outer.key.symbol}." if outer else ""
        for number, node in enumerate(sorted(found, key=lambda each: (each.lineno, each.col_offset)), 1):
            if node not in self._by_node:
                body = ast.copy_location(ast.Return(node.body), node.body)
                function = ast.copy_location(ast.FunctionDef("<lambda>", node.args, [body], []), node)
                self._add(node, function, f"{prefix}<lambda>#{number}", outer)

    def definition(self, node: FunctionNode | ast.Lambda, outer: Definition | None) -> Definition:
        """The definition for a node that stands directly in `outer`, or outside every function."""
        if node not in self._by_node:
            if isinstance(node, ast.Lambda):
                self._index_lambdas(outer)
            else:
                _ = self.inside(outer) if outer else self.outermost
        return self._by_node[node]

    def find(self, symbol: str) -> Definition | None:
        return self._by_symbol.get(symbol) or self.restored.get(symbol) or self.find_in_tree(symbol)

    def find_in_tree(self, symbol: str) -> Definition | None:
        _ = self.outermost
        prefix, outer = "", None
        for part in symbol.split("."):
            if prefix + part not in self._by_symbol:
                if part.startswith("<lambda>"):
                    self._index_lambdas(outer)
                elif outer:
                    self.inside(outer)
            outer = self._by_symbol.get(prefix + part, outer)
            prefix += f"{part}."
        return self._by_symbol.get(symbol)


def kept_with_file(derive: _Derivation) -> _Derivation:
    """Remembers plain data that depends only on a file, the first argument, and on the other arguments."""
    name = f"{derive.__module__}.{derive.__qualname__}"

    @wraps(derive)
    def remembered(file: SourceFile, *arguments: object) -> object:
        if (key := (name, *arguments)) not in file.derived:
            with working_on(file.path):
                file.derived[key] = derive(file, *arguments)
        return file.derived[key]

    return cast(_Derivation, remembered)


def kept_with_definition(derive: Callable[[Definition], T]) -> Callable[[Definition], T]:
    """For this process only. An `lru_cache` would keep the trees of a file's earlier versions alive."""
    known: WeakKeyDictionary[Definition, T] = WeakKeyDictionary()

    @wraps(derive)
    def remembered(definition: Definition) -> T:
        if definition not in known:
            known[definition] = derive(definition)
        return known[definition]

    return remembered
