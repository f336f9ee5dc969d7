"""The graph of what code may run, on any path: by names, imports, registrations and strings.

A trace says what one reading entered. A run may take a branch that the reading ruled out, go on behind a
call that it dropped, or have a library call back. All of that is mentioned by something that was entered.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

from evalgap.behaviors.catalog import Catalog
from evalgap.changes.affected.effects import Effects
from evalgap.changes.affected.indirect import Indirect
from evalgap.changes.affected.names import Names
from evalgap.changes.affected.nodes import Kind, Node, nodes_of, values_of
from evalgap.changes.affected.statements import TOOL_BODY, Mentions, Statement
from evalgap.index.codebase import Codebase, folders_above
from evalgap.index.source import WORD, FunctionKey
from evalgap.interpreter.visits import RUNS_CODE

_QUOTED_NAME: Final = re.compile(r"[\w.\[\]]+((, ?| \| )[\w.\[\]]+)*")


class Graph:
    """Works out only the part that lies behind the nodes given to `explore`."""

    def __init__(self, codebase: Codebase, catalog: Catalog) -> None:
        self.names = Names(codebase, catalog)
        self.effects, self._indirect = Effects(self.names, catalog), Indirect(self.names)
        self._tools_named: dict[str, list[FunctionKey]] = defaultdict(list)
        for key, entry in catalog.units.items():
            if key.symbol in self.names.tools[key.path]:
                function = entry.definition
                own = key.top_name if function.is_entry_method else function.node.name
                for name in {*entry.names, entry.unit.subject} - {function.node.name} | {own}:
                    self._tools_named[name].append(key)
        self._users: dict[Node, list[Node]] = defaultdict(list)
        self._callers: dict[Node, list[Node]] = defaultdict(list)
        """For a tool's body, the code that asks for that tool."""
        self._explored: set[Node] = set()

    def explore(self, starts: Iterable[Node]) -> None:
        waiting = list(starts)
        while waiting:
            if (node := waiting.pop()) not in self._explored:
                self._explored.add(node)
                for target in set(self._edges(node)):
                    self._users[target].append(node)
                    waiting.append(target)
                for target in self._tools_asked_for(node):
                    self._callers[target].append(node)

    def leading_to(self, nodes: Iterable[Node], unasked: bool = True) -> dict[Node, Node]:
        """The explored nodes that lead to any of these, nearest first, each with the nearest of them.

        Without `unasked`, having a tool is not enough to run it: some code has to ask for it by name.
        """
        found = {node: node for node in nodes}
        for node in (waiting := list(found)):
            users = self._users if unasked or not node.name.endswith(TOOL_BODY) else self._callers
            for user in users.get(node, ()):
                if user not in found:
                    found[user] = found[node]
                    waiting.append(user)
        return found

    def _tools_asked_for(self, node: Node) -> Iterator[Node]:
        """A test has no other reason to name a tool. Other code may only be handing it to an agent."""
        is_code = node.kind in (Kind.CODE, Kind.CALLED)
        statements = self.names.binders((node.path, node.name)) if is_code else []
        if node.kind is Kind.IMPORT:
            statements = [each for each in self.names.statements_in(node.path) if each.has_effect]
        for statement in statements:
            mentions, is_test = statement.mentions, statement.file.is_test
            if is_test or any(map(RUNS_CODE.search, mentions.methods)):
                quoted = WORD.findall(" ".join(mentions.strings)) if is_test else ()
                words = {*mentions.words, *mentions.strings, *quoted}
            else:
                words = mentions.methods
            for key in (key for word in self._tools_named.keys() & words for key in self._tools_named[word]):
                # A tool's own class or factory names it only to declare it.
                is_own = (key.path, key.top_name) == (node.path, node.name)
                if not is_own or key.symbol.rpartition(".")[2] in mentions.methods:
                    yield Node(Kind.CODE, key.path, key.symbol + TOOL_BODY)

    def _bodies_in(self, path: str, name: str) -> Iterator[Node]:
        inside = (each for each in self.names.tools.get(path, ()) if FunctionKey(path, each).top_name == name)
        return (Node(Kind.CODE, path, each + TOOL_BODY) for each in inside)

    def _edges(self, node: Node) -> Iterator[Node]:
        kind, path, name = node
        binders = self.names.binders((path, name))
        if kind is Kind.VALUE:
            yield Node(Kind.CODE, path, name)
            for statement in self.effects.held.get((path, name), ()):
                yield from nodes_of(statement) or self._mentioned_by(statement)
        elif kind is Kind.CODE:
            yield from (edge for each in binders for edge in self._mentioned_by(each))
            yield from self._bodies_in(path, name)
            if name.endswith(TOOL_BODY):
                yield Node(Kind.CODE, path, FunctionKey(path, name.removesuffix(TOOL_BODY)).top_name)
        elif kind is Kind.CALLED:
            yield from (
                [Node(Kind.CODE, path, name + TOOL_BODY)] if name in self.names.tools.get(path, ()) else ()
            )
            for each in binders:
                yield from self._run_by(path, each.when_called(self.effects.methods_on_import))
        elif kind is Kind.READ:
            for each in binders:
                yield from () if each.is_definition else self._run_by(path, each.on_import)
        elif kind is Kind.IMPORT:
            yield from self._on_import(path)
        elif kind is Kind.MODULE:
            yield from self._all_of(path)
        elif kind is Kind.FILE:
            yield from self._indirect.named_in_config(path)
        elif kind is Kind.APPLICATION:
            yield from (
                Node(Kind.MODULE, each) for each, file in self.names.files.items() if not file.source.is_test
            )

    def _all_of(self, path: str) -> Iterator[Node]:
        yield Node(Kind.IMPORT, path)
        if not path.endswith(".py") or path.endswith("__init__.py"):
            # Whoever has a package has the modules in it.
            folder = path.removesuffix("/__init__.py")
            inside = (each for each in self.names.codebase.inside(folder) if each in self.names.files)
            yield from (
                Node(Kind.MODULE, each) for each in inside if not self.names.files[each].source.is_collected
            )
        if file := self.names.files.get(path):
            yield from values_of(self.names.places(path, ((name,) for name in file.binding)))
            yield from (Node(Kind.MODULE, link.target) for link in file.links.get("*", ()))
            yield from (
                edge for each in file.statements if not each.names for edge in self._mentioned_by(each)
            )

    def _on_import(self, path: str) -> Iterator[Node]:
        for folder in folders_above(path):
            yield Node(Kind.IMPORT, posixpath.join(folder, "__init__.py"))
        if (file := self.names.files.get(path)) is None:
            return
        if file.source.problems or any(self._indirect.is_unread(each, path) for each in file.source.imports):
            yield Node(Kind.APPLICATION)
        for link in file.links.get("*", ()):
            yield from (Node(Kind.IMPORT, link.target), Node(Kind.READ, link.target, "__all__"))
        yield from (
            Node(Kind.IMPORT, each)
            for each in self.names.codebase.discovery.loaded_with(self.names.codebase, path)
        )
        for statement in file.statements:
            mentions = statement.on_import
            acts = statement.has_effect or self.effects.sets_up_library(statement)
            yield from self._run_by(path, mentions) if acts else self.names.imported(path, mentions)
            if acts and not statement.has_effect:
                yield from (Node(Kind.READ, path, name) for name in statement.names)
            if statement.is_run_by_pytest or self.effects.is_only_for_effect(statement):
                yield from (Node(Kind.VALUE, path, name) for name in statement.names)
            elif self.effects.hands_over(statement):
                yield from self._mentioned_by(statement)

    def _run_by(self, path: str, mentions: Mentions) -> Iterator[Node]:
        yield from self.names.imported(path, mentions)
        yield from (Node(Kind.CALLED, *place) for place in self.names.places(path, mentions.calls))
        yield from (Node(Kind.READ, *place) for place in self.names.places(path, mentions.names))

    def _mentioned_by(self, statement: Statement) -> Iterator[Node]:
        source, mentions = statement.file, statement.mentions
        path, chains = source.path, set(mentions.names)
        yield Node(Kind.IMPORT, path)
        yield from self.names.imported(path, mentions)
        if source.is_test or "fixture" in mentions.methods or statement.is_fixture:
            chains.update((name,) for name in mentions.parameters)
        # A string may be a type, a fixture's name, or an attribute that is looked up.
        quoted = re.findall(r"(?<![\w.])[\w.]+", " ".join(filter(_QUOTED_NAME.fullmatch, mentions.strings)))
        known = self.names.files[path].binding
        chains.update(
            each
            for word in quoted
            if (each := tuple(word.split(".")))[0] in known or (source.is_test and each[0])
        )
        places = self.names.places(path, chains)
        # To register with something is not to use all else that it holds.
        only_registers = {
            each for each in chains if each[:-1] in statement.receivers and statement.is_definition
        }
        used = self.names.places(path, chains - only_registers)
        yield from (Node(Kind.CODE, *each) for each in places - used if self.names.is_variable(each))
        yield from values_of(each for each in places if each in used or not self.names.is_variable(each))
        if owner := next(iter(statement.names), "").rpartition(".")[0]:
            yield from (Node(Kind.CODE, path, f"{owner}.{name}") for name in mentions.methods)
        yield from self._indirect.named_by(statement)
