"""Tells which nodes of the graph a changed file touches."""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Final

from evalgap.changes.affected.files import is_for_people
from evalgap.changes.affected.graph import Graph, Kind, Node
from evalgap.changes.affected.statements import TOOL_BODY, Statement, statements_of
from evalgap.index.source import SourceFile

_LISTS_FILES: Final = frozenset(["glob", "rglob", "iglob", "iterdir", "listdir", "scandir", "walk"])
_TEMPLATES: Final = (".j2", ".jinja", ".jinja2", ".md", ".txt", ".yaml", ".yml", ".json", ".toml", ".prompt")
_LARGEST_TEMPLATE: Final = 200_000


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
    file = graph.files.get(path)
    old, new = statements_of(old_file, graph.tools[path]) if old_file else [], file.statements if file else []
    whole = [Node(Kind.IMPORT, path), Node(Kind.MODULE, path)]
    if file and file.source.problems:
        edits.add(whole, f"{path} changed, and cannot be read in full")
    before, after = _by_name(old), _by_name(new)
    for name in sorted(before.keys() | after.keys()):
        if _codes(before[name], old) != _codes(after[name], new):
            verb = "changed" if before[name] and after[name] else "is new" if after[name] else "is gone"
            what = f"`{name.removesuffix(TOOL_BODY)}` in {path} {verb}"
            edits.add([*_touched(graph, path, name, before[name], after[name]), whole[1]], what)
            if any(each.is_import or _runs_on_import(each) for each in (*before[name], *after[name])):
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


def _codes(statements: list[Statement], around: list[Statement]) -> list[tuple[str, list[str]]]:
    """A value also depends on which of the statements that change what it reads come before it."""
    return [(each.code(), _earlier(each, around)) for each in statements]


def _earlier(statement: Statement, around: list[Statement]) -> list[str]:
    read = {chain[0] for chain in statement.on_import.names}
    if statement.is_definition or not (read or statement.is_import):
        return []
    rest = around[: around.index(statement)]
    bound = [name for each in rest if not each.is_import for name in each.names & read]
    return [*sorted(bound), *("" for each in rest if each.has_effect)]


def _effects(graph: Graph, statements: list[Statement]) -> list[object]:
    """Importing a module that has effects, or that registers something, is one too."""
    imported = {node for each in statements for node in graph.imported(each.file.path, each.on_import)}
    active = sorted(
        node.path for node in imported if node.kind is Kind.IMPORT and graph.acts_on_import(node.path)
    )
    return [*active, *(each.code() for each in statements if each.has_effect)]


def _runs_on_import(statement: Statement) -> bool:
    """Defining a test or a tool is taken to work."""
    return not statement.is_definition and bool(statement.on_import.calls or statement.on_import.imports)


def _touched(
    graph: Graph, path: str, name: str, old: list[Statement], new: list[Statement]
) -> Iterator[Node]:
    yield Node(Kind.CODE, path, name)
    if any(not each.is_definition for each in (*old, *new)):
        yield Node(Kind.READ, path, name)
    called_before, called_now = (
        [
            each.code(each.when_called(graph.methods_on_import).methods | graph.methods_on_import)
            for each in side
        ]
        for side in (old, new)
    )
    if called_before != called_now:
        yield Node(Kind.CALLED, path, name)
    if not (old and new):
        yield Node(Kind.EXISTS, path, name)
    if "." in name and not new and old[0].file.is_test and graph.is_subclass(path, name.partition(".")[0]):
        yield Node(Kind.CODE, path, name.partition(".")[0])  # An inherited test takes its place.
    for statement in old:
        if statement.is_run_by_pytest:
            yield Node(Kind.IMPORT, path)
        held_now = {place for each in new for place in graph.holders_of(each)}
        yield from (Node(Kind.VALUE, *place) for place in graph.holders_of(statement) - held_now)


def _left_wanting(graph: Graph, path: str) -> Iterator[Node]:
    """What may have imported a file that is gone, and so no longer has an edge to it."""
    stem = posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))
    named = re.compile(rf"(?<![\w-]){re.escape(stem)}(?![\w-])")
    for other, file in graph.files.items():
        imports = file.source.imports
        if any(stem in (*each.module.split("."), each.name) for each in imports):
            yield Node(Kind.IMPORT, other)
        for statement in file.statements if stem in file.source.text else ():
            if any(map(named.search, statement.mentions.strings | statement.mentions.patched)):
                yield from _nodes_reading(statement)
    # Whoever has its package, or searches it, had it too.
    folder = posixpath.dirname(path)
    if not graph.codebase.discovery.rules_for(path).is_test_code(path):
        yield from (
            Node(Kind.MODULE, folder),
            Node(Kind.MODULE, f"{folder}/__init__.py"),
            Node(Kind.APPLICATION),
        )


def add_data_edits(edits: Edits, graph: Graph, path: str, read_by: Mapping[str, list[Statement]]) -> bool:
    """`read_by` has the statements that were seen to read each file. False if no reader is known."""
    what, is_known = f"{path} changed", False
    for each in _with_includers(graph, path):
        certain, possible = _readers(graph, each)
        certain += read_by.get(each, ())
        is_known = is_known or bool(certain)
        edits.add([Node(Kind.FILE, each)], what)
        edits.add((node for reader in (*certain, *possible) for node in _nodes_reading(reader)), what)
    return is_known


def _nodes_reading(statement: Statement) -> Iterator[Node]:
    path = statement.file.path
    kinds = (Kind.CODE, Kind.CALLED, Kind.READ)
    yield from (Node(kind, path, name) for kind in kinds for name in statement.names)
    yield from [Node(Kind.IMPORT, path)] if statement.has_effect else ()


def _with_includers(graph: Graph, path: str) -> list[str]:
    """A template or a config file may name another. A manual that does so reads nothing."""
    contents = graph.codebase.contents
    others = [
        each for each in sorted(contents.linkable) if each.endswith(_TEMPLATES) and not is_for_people(each)
    ]
    found = [path]
    for included in found:
        named = _whole_name(posixpath.basename(included))
        found += [
            each
            for each in others
            if each not in found and named.search(contents.head(each, _LARGEST_TEMPLATE))
        ]
    return found


def _whole_name(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w-])")


def is_named_by(statement: Statement, path: str) -> bool:
    return posixpath.basename(path) in map(_last_step, statement.mentions.strings)


def _last_step(path: str) -> str:
    return posixpath.basename(path.replace("\\", "/").rstrip("/"))


def _readers(graph: Graph, path: str) -> tuple[list[Statement], list[Statement]]:
    """The statements that give a file's name, and those that give its stem or its folder, or a glob."""
    *folders, name = path.split("/")
    parts = {*folders, name.partition(".")[0]} - {""}
    certain, possible = [], []
    for statement in graph.statements:
        mentions = statement.mentions
        if is_named_by(statement, path):
            certain.append(statement)
            continue
        is_near = path.startswith(posixpath.dirname(statement.file.path))
        may_list = bool(mentions.methods & _LISTS_FILES)
        ends = set(map(_last_step, mentions.strings))
        is_globbed = any("*" in end and len(end) > 2 and fnmatchcase(name, end) for end in ends)
        is_located = ("__file__",) in mentions.names or "files" in mentions.methods
        if is_for_people(path):
            is_possible = (
                bool(folders) and folders[-1] in ends and (may_list or is_located or _is_value(statement))
            )
        else:
            is_possible = bool(parts & ends) or is_globbed or (is_near and is_located and may_list)
        if is_possible:
            possible.append(statement)
    return certain, possible


def _is_value(statement: Statement) -> bool:
    return isinstance(statement.node, ast.Assign | ast.AnnAssign)
