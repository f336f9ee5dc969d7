"""What importing a statement does besides binding names: registering things, and setting libraries up."""

from __future__ import annotations

import ast
from collections import defaultdict

from evalgap.behaviors.catalog import Catalog
from evalgap.changes.affected.names import Names
from evalgap.changes.affected.nodes import Place
from evalgap.changes.affected.statements import Statement


class Effects:
    def __init__(self, names: Names, catalog: Catalog) -> None:
        self.names = names
        self.methods_on_import = {
            name for each in names.statements if each.has_effect for name in each.on_import.methods
        }
        self._agents = {each for agent in catalog.agents for each in names.statements_at(agent.span)}
        self._written: dict[Place, set[Place]] = {}
        self._lists_subclasses = any("__subclasses__" in each.source.text for each in names.files.values())
        links = (link for file in names.files.values() for each in file.links.values() for link in each)
        self._imported_names = {(link.target, link.name) for link in links}
        imported = {path for path, _ in self._imported_names}
        self.held: dict[Place, list[Statement]] = defaultdict(list)
        """What is registered with each name."""
        for statement in names.statements:
            # A script registers things only for what runs it, which leads to all of it anyway.
            file = statement.file
            is_script = not (file.path in imported or file.is_test or file.path.endswith("__init__.py"))
            for holder in () if is_script and not statement.is_definition else self.holders_of(statement):
                self.held[holder].append(statement)

    def holders_of(self, statement: Statement) -> set[Place]:
        """What importing a statement may register something with, such as a tool with its server."""
        path, mentions = statement.file.path, statement.on_import
        holders = self.names.places(path, mentions.writes)
        holders.update(filter(self.names.is_variable, self.names.places(path, mentions.handed_on)))
        for callee in self.names.places(path, mentions.calls):
            holders |= self._written_by(callee)
            if isinstance(statement.node, ast.ClassDef) and self._knows_subclasses(callee):
                holders.add(callee)
        return {each for each in holders if each[1] and self._can_hold(each)}

    def _can_hold(self, place: Place) -> bool:
        values = (
            getattr(each.node, "value", None) for each in self.names.binders(place) if not each.is_import
        )
        return any(not (isinstance(each, ast.Constant) and each.value is not None) for each in values)

    def _knows_subclasses(self, place: Place) -> bool:
        text = self.names.files[place[0]].source.text if place[0] in self.names.files else ""
        return self._lists_subclasses or "__init_subclass__" in text or "metaclass=" in text

    def _written_by(self, callee: Place) -> set[Place]:
        """The module-level names that a function, or those that it calls, stores something in."""
        if callee not in self._written:
            written, seen, waiting = set[Place](), {callee}, [callee]
            while waiting:
                for statement in self.names.binders(place := waiting.pop()):
                    is_class = isinstance(statement.node, ast.ClassDef)
                    mentions = (
                        statement.when_called(self.methods_on_import) if is_class else statement.mentions
                    )
                    written |= self.names.places(place[0], mentions.writes)
                    if any(each[0] == "cls" for each in mentions.writes):
                        written.add(place)
                    waiting += (onward := self.names.places(place[0], mentions.calls) - seen)
                    seen |= onward
            self._written[callee] = written
        return self._written[callee]

    def acts(self, statement: Statement) -> bool:
        """Whether importing it bears on code that does not use its names."""
        return statement.has_effect or self.sets_up_library(statement) or self.is_only_for_effect(statement)

    def acts_on_import(self, path: str) -> bool:
        """Whether importing a file, or those that it imports, does more than bind names."""
        for each in (files := [path]):
            for statement in self.names.files[each].statements if each in self.names.files else ():
                if self.acts(statement) or any(owner != each for owner, _ in self.holders_of(statement)):
                    return True
                onward = self.names.imported(each, statement.on_import)
                files += {node.path for node in onward}.difference(files)
        return False

    def sets_up_library(self, statement: Statement) -> bool:
        """Whether an assignment also changes the environment, or another global of a library's."""
        if statement.is_definition:
            return False
        path, mentions = statement.file.path, statement.on_import
        by_callees = map(self._written_by, self.names.places(path, mentions.calls))
        return any(map(self.names.is_of_library, self.names.places(path, mentions.writes).union(*by_callees)))

    def hands_over(self, statement: Statement) -> bool:
        """Whether it gives a library something for good, such as a tracer, which may then run in any eval."""
        if not statement.has_effect:
            return False
        receivers = self.names.places(statement.file.path, statement.receivers)
        is_for_library = any(map(self.names.is_of_library, receivers))
        return is_for_library or statement.file.is_test or not self.holders_of(statement)

    def is_only_for_effect(self, statement: Statement) -> bool:
        """Whether nothing uses what it makes, so that making it is the point, as for a global hook."""
        path, bound = statement.file.path, statement.names
        if (
            not statement.on_import.calls
            or isinstance(statement.node, ast.ClassDef)
            or statement.file.is_test
        ):
            return False
        if (
            statement in self._agents
            or bound.intersection(self.names.tools[path])
            or self.holders_of(statement)
        ):
            return False
        is_imported = any((path, name) in self._imported_names for name in bound)
        return not is_imported and all(
            bound.isdisjoint(each.mentions.words) for each in self.names.statements_in(path)
        )
