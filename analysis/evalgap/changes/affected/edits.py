"""Tells which nodes of the graph a changed Python file touches."""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from evalgap.changes.affected.graph import Graph
from evalgap.changes.affected.nodes import Kind, Node
from evalgap.changes.affected.statements import TOOL_BODY, Statement, statements_of
from evalgap.index.source import SourceFile


@dataclass(slots=True)
class Edits:
    """Each node comes with a phrase for what happened to it."""

    nodes: dict[Node, str] = field(default_factory=dict)
    may_fail_on_import: list[Node] = field(default_factory=list)
    """The changed names that are bound by running something."""

    def add(self, nodes: Iterable[Node], what: str) -> None:
        for node in nodes:
            self.nodes.setdefault(node, what)


def add_python_edits(edits: Edits, graph: Graph, path: str, old_file: SourceFile | None) -> None:
    file = graph.names.files.get(path)
    old, new = (
        statements_of(old_file, graph.names.tools[path]) if old_file else [],
        file.statements if file else [],
    )
    whole = [Node(Kind.IMPORT, path), Node(Kind.MODULE, path)]
    if file and file.source.problems:
        edits.add(whole, f"{path} changed, and cannot be read in full")
    before, after = _by_name(old), _by_name(new)
    for name in sorted(before.keys() | after.keys()):
        if _differs(before[name], after[name]) or _order(before[name], old) != _order(after[name], new):
            verb = "changed" if before[name] and after[name] else "is new" if after[name] else "is gone"
            what = f"`{name.removesuffix(TOOL_BODY)}` in {path} {verb}"
            edits.add([*_touched(graph, path, name, before[name], after[name]), whole[1]], what)
            if any(map(_may_fail_on_import, after[name])) and not _is_reworded(before[name], after[name]):
                edits.may_fail_on_import.append(Node(Kind.CODE, path, name))
    if not (file and old_file):
        edits.add(whole, f"{path} is {'new' if file else 'gone'}")
        edits.add(() if file else _left_wanting(graph, path), f"{path} is gone")
    elif _effects(graph, old) != _effects(graph, new):
        edits.add(whole, f"what {path} does on import changed")


def _by_name(statements: list[Statement]) -> dict[str, list[Statement]]:
    found = defaultdict(list)
    for statement in statements:
        for name in statement.names:
            found[name].append(statement)
    return found


def _differs(old: list[Statement], new: list[Statement]) -> bool:
    def texts(side: list[Statement]) -> list[str]:
        return [each.file.text_of(each.node) for each in side]

    return texts(old) != texts(new) and [each.code() for each in old] != [each.code() for each in new]


def _order(statements: list[Statement], around: list[Statement]) -> list[list[str]]:
    """A value also depends on which of the statements that change what it reads come before it."""
    return [_earlier(each, around) for each in statements]


def _earlier(statement: Statement, around: list[Statement]) -> list[str]:
    read = set() if statement.is_definition else {chain[0] for chain in statement.on_import.names}
    if not (read or statement.is_import):
        return []
    rest = around[: around.index(statement)]
    bound = [name for each in rest if not each.is_import for name in each.names & read]
    return [*sorted(bound), *("" for each in rest if each.has_effect)]


def _effects(graph: Graph, statements: list[Statement]) -> list[object]:
    """Importing a module that has effects, or that registers something, is one too."""
    loading = (each for each in statements if not each.is_definition)
    imported = {node for each in loading for node in graph.names.imported(each.file.path, each.on_import)}
    active = sorted(
        node.path for node in imported if node.kind is Kind.IMPORT and graph.effects.acts_on_import(node.path)
    )
    # A library that is imported and never used is there for its effects.
    libraries = (each for each in statements if type(each.node) is ast.Import and _may_fail_on_import(each))
    active += sorted(
        library.code()
        for library in libraries
        if all(library.names.isdisjoint(each.mentions.words) for each in statements)
    )
    active += sorted(each.code() for each in statements if getattr(each.node, "module", "") == "__future__")
    return [*active, *(each.code() for each in statements if each.has_effect)]


def _may_fail_on_import(statement: Statement) -> bool:
    """Defining a test or a tool is taken to work, and so is importing the standard library."""
    if isinstance(node := statement.node, ast.Import | ast.ImportFrom):
        module = (
            node.names[0].name if isinstance(node, ast.Import) else "." * node.level + (node.module or "")
        )
        return module.partition(".")[0] not in sys.stdlib_module_names
    mentions = statement.on_import
    return not statement.is_definition and bool(mentions.calls or mentions.imports)


def _is_reworded(old: list[Statement], new: list[Statement]) -> bool:
    """Whether only prose differs, such as an agent's instructions."""
    return [each.code(prose=False) for each in old] == [each.code(prose=False) for each in new]


def _touched(
    graph: Graph, path: str, name: str, old: list[Statement], new: list[Statement]
) -> Iterator[Node]:
    yield Node(Kind.CODE, path, name)
    if any(not each.is_definition for each in (*old, *new)):
        yield Node(Kind.READ, path, name)
    called_before, called_now = (
        [
            each.code(
                each.when_called(graph.effects.methods_on_import).methods | graph.effects.methods_on_import
            )
            for each in side
        ]
        for side in (old, new)
    )
    if called_before != called_now:
        yield Node(Kind.CALLED, path, name)
    if not (old and new):
        yield Node(Kind.EXISTS, path, name)
    if not new and any(
        name == chain[0] for each in graph.names.statements_in(path) for chain in each.on_import.names
    ):
        yield Node(Kind.IMPORT, path)
    if (
        "." in name
        and not new
        and old[0].file.is_test
        and graph.names.is_subclass(path, name.partition(".")[0])
    ):
        yield Node(Kind.CODE, path, name.partition(".")[0])  # An inherited test takes its place.
    if any(each.is_fixture and not _is_asked_for(graph, each) for each in (*old, *new)):
        yield Node(Kind.IMPORT, path)  # A plug-in may ask for it, or pytest's settings.
    for statement in old:
        is_dropped = all(each.on_import.calls != statement.on_import.calls for each in new)
        if statement.is_run_by_pytest or (is_dropped and graph.effects.acts(statement)):
            yield Node(Kind.IMPORT, path)
        held_now = {place for each in new for place in graph.effects.holders_of(each)}
        yield from (Node(Kind.VALUE, *place) for place in graph.effects.holders_of(statement) - held_now)


def _is_asked_for(graph: Graph, fixture: Statement) -> bool:
    others = (each for each in graph.names.statements if each.file.is_test and each.names != fixture.names)
    return any(fixture.names & (each.mentions.parameters | each.mentions.strings) for each in others)


def _left_wanting(graph: Graph, path: str) -> Iterator[Node]:
    """What may have imported a file that is gone, and so no longer has an edge to it."""
    stem = posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))
    named = re.compile(rf"(?<![\w-]){re.escape(stem)}(?![\w-])")
    for other, file in graph.names.files.items():
        imports = file.source.imports
        if any(stem in (*each.module.split("."), each.name) for each in imports):
            yield Node(Kind.IMPORT, other)
        for statement in file.statements if stem in file.source.text else ():
            if any(map(named.search, statement.mentions.strings | statement.mentions.patched)):
                yield from nodes_reading(statement)
    # Whoever has its package, or searches it, had it too.
    folder = posixpath.dirname(path)
    if not graph.names.codebase.discovery.rules_for(path).is_test_code(path):
        yield from (
            Node(Kind.MODULE, folder),
            Node(Kind.MODULE, f"{folder}/__init__.py"),
            Node(Kind.APPLICATION),
        )


def nodes_reading(statement: Statement) -> Iterator[Node]:
    path = statement.file.path
    kinds = (Kind.CODE, Kind.CALLED, Kind.READ)
    yield from (Node(kind, path, name) for kind in kinds for name in statement.names)
    yield from [Node(Kind.IMPORT, path)] if statement.has_effect else ()
