"""Finds the code that may read a file which is not Python: a prompt, a template, or data."""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Final

from evalgap.changes.affected.edits import Edits, nodes_reading
from evalgap.changes.affected.files import is_setting
from evalgap.changes.affected.manuals import Manuals, as_path, paths_naming
from evalgap.changes.affected.names import Names
from evalgap.changes.affected.nodes import Kind, Node
from evalgap.changes.affected.statements import Statement
from evalgap.index.source import ReadKind
from evalgap.interpreter.execution.modules import Modules
from evalgap.model import Agent

_LISTS_FILES: Final = frozenset(["glob", "rglob", "iglob", "iterdir", "listdir", "scandir", "walk"])
_OPENS_FILES: Final = re.compile(r"open|Path|joinpath|files|\w*([Ll]oad|[Rr]ead|glob|dir)\w*|walk")
_TEMPLATES: Final = (".j2", ".jinja", ".jinja2", ".md", ".txt", ".yaml", ".yml", ".json", ".toml", ".prompt")
_LARGEST_TEMPLATE: Final = 200_000
_FILE_NAME: Final = re.compile(r"[\w.-]*\w")


class Readers:
    def __init__(self, names: Names, modules: Modules, agents: Iterable[Agent], manuals: Manuals) -> None:
        self._names, self._manuals = names, manuals
        self._naming: dict[str, list[Statement]] = defaultdict(list)
        for statement in names.statements:
            for end in statement.path_ends:
                self._naming[end].append(statement)
        self._seen: dict[str, list[Statement]] = defaultdict(list)
        for path, statements in (*self._linked(agents), *self._read_on_import(modules)):
            self._seen[path] += statements
        # A template or a config file may name another. A manual that does so reads nothing.
        self._includers: dict[str, list[str]] = defaultdict(list)
        contents = names.codebase.contents
        known = set(map(posixpath.basename, contents.linkable))
        for path in sorted(contents.linkable):
            if path.endswith(_TEMPLATES) and not (path in manuals or is_setting(path)):
                words = set(_FILE_NAME.findall(contents.head(path, _LARGEST_TEMPLATE)))
                for name in (each for each in words if "." in each or each in known):
                    self._includers[name].append(path)

    def _linked(self, agents: Iterable[Agent]) -> Iterator[tuple[str, Iterable[Statement]]]:
        for agent in agents:
            for path in agent.linked_files:
                # It is linked to all that was read before it, so a statement that names the file says more.
                if all(each.file.path != agent.span.path for each in self._naming[posixpath.basename(path)]):
                    yield path, self._names.statements_at(agent.span)

    def _read_on_import(self, modules: Modules) -> Iterator[tuple[str, Iterable[Statement]]]:
        for module, dependencies in modules.dependencies.items():
            for path in (each.subject for each in dependencies if each.kind is ReadKind.TEXT):
                if path not in self._names.files:
                    calling = [each for each in self._names.statements_in(module) if each.on_import.methods]
                    ends = {name := posixpath.basename(path), name.partition(".")[0]}
                    yield path, [each for each in calling if ends & each.path_ends] or calling

    def add_edits(self, edits: Edits, changed: str) -> bool:
        """False if no code is known to read the file."""
        is_known = False
        for path in (paths := [changed]):
            name = posixpath.basename(path)
            paths += [each for each in self._includers[name] if each not in paths]
            certain = [*self._naming[name], *self._seen[path]]
            is_known = is_known or bool(certain)
            nodes = (node for each in (*certain, *self._possible(path)) for node in nodes_reading(each))
            edits.add([Node(Kind.FILE, path), *nodes], f"{changed} changed")
        return is_known

    def _possible(self, path: str) -> Iterator[Statement]:
        """Those that give its stem, its suffix, its folder or a glob, and those that list files nearby."""
        *folders, name = path.split("/")
        stem, suffix = posixpath.splitext(name)
        is_manual, naming = path in self._manuals, paths_naming(path)
        globs = (each for each in self._naming if "*" in each and len(each) > 2 and fnmatchcase(name, each))
        for part in {*folders, name.partition(".")[0], stem, suffix, *globs} - {""}:
            for each in self._naming.get(part, ()):
                is_value = isinstance(each.node, ast.Assign | ast.AnnAssign)
                if (
                    not is_manual
                    or is_value
                    or not naming.isdisjoint(map(as_path, each.mentions.strings))
                    or any(map(_OPENS_FILES.fullmatch, each.mentions.methods))
                ):
                    yield each
        for each in () if is_manual else self._names.statements:
            is_located = "__file__" in each.mentions.words or "files" in each.mentions.methods
            if (
                is_located
                and each.mentions.methods & _LISTS_FILES
                and path.startswith(posixpath.dirname(each.file.path))
            ):
                yield each
