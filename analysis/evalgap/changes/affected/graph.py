"""The graph of what code may run, on any path: by names, imports, registrations and strings.

A trace says what one reading entered. A run may take a branch that the reading ruled out, go on behind a
call that it dropped, or have a library call back. All of that is mentioned by something that was entered.
"""

from __future__ import annotations

import ast
import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import Final, NamedTuple

from evalgap.behaviors.catalog import Catalog
from evalgap.changes.affected.statements import TOOL_BODY, Chain, Mentions, Statement, statements_of
from evalgap.files import NOTEBOOK, Exclusion, Unreadable
from evalgap.index.codebase import Codebase, folders_above
from evalgap.index.imports import Import
from evalgap.index.source import WORD, FunctionKey, SourceFile
from evalgap.interpreter.visits import RUNS_CODE
from evalgap.model import Span, UnitKind
from evalgap.reachability.links import ImportLink, detours_of, links_of

_DOTTED: Final = re.compile(r"(\.*)([^\W\d][\w.]*)(?::([\w.]+))?")
_SCRIPT: Final = re.compile(r"([\w-]+)\.py\b")
_QUOTED_NAME: Final = re.compile(r"[\w.\[\]]+((, ?| \| )[\w.\[\]]+)*")
_RUNS_PYTHON: Final = re.compile(r"sys\.executable|[\"'](python|uv)|spec_from_file|runpy")
_CONFIGS: Final = (".json", ".yaml", ".yml", ".toml")
_LARGEST_CONFIG: Final = 100_000
_SEES_ALL_NAMES: Final = frozenset(["globals", "eval", "exec"])
_IMPORTS_BY_NAME: Final = frozenset(["import_module", "__import__", "run_module", "importorskip", "evaluate"])


class Kind(Enum):
    VALUE = auto()
    """A module-level name, with all that is registered with it."""
    CODE = auto()
    """The statements that bind a name."""
    CALLED = auto()
    """What runs when an import calls a name."""
    READ = auto()
    """A variable's value, where an import reads it."""
    EXISTS = auto()
    IMPORT = auto()
    """What importing a file does, besides binding names."""
    MODULE = auto()
    """All the names of a file."""
    FILE = auto()
    """A file that is not Python, and the code that it names."""
    APPLICATION = auto()
    """All code that is not the tests'."""


class Node(NamedTuple):
    kind: Kind
    path: str = ""
    name: str = ""


Place = tuple[str, str]
"""A file, and a name in it. An empty name stands for the whole file."""


class File:
    def __init__(self, codebase: Codebase, source: SourceFile, tools: Iterable[str]) -> None:
        self.source = source
        self.statements = statements_of(source, tools)
        self.binding: dict[str, list[Statement]] = defaultdict(list)
        for statement in self.statements:
            for name in statement.names:
                self.binding[name].append(statement)
        self.links: dict[str, list[ImportLink]] = defaultdict(list)
        """By the name that they bind. Those that bring all of a file's names are under `*`."""
        self.detours: dict[str, set[str]] = defaultdict(set)
        """The files that a word may run without importing them, as by a subprocess or a search."""
        aliases = {each.alias for each in source.imports}
        for link in links_of(codebase, source):
            self.links["*" if link.name == "*" else link.alias].append(link)
            if link.name is None and link.alias not in aliases:
                self.detours[link.alias].add(link.target)
        for word, targets in (
            detours_of(codebase, source) if source.is_test or _RUNS_PYTHON.search(source.text) else ()
        ):
            self.detours[word].update(targets or ())
        for each in source.imports:
            if each.name is None and "." in each.module:  # `import a.b` binds `a`.
                top = each.module.partition(".")[0]
                self.links[top] += [
                    ImportLink(path, None, top) for path in codebase.candidates(top, source.path)
                ]


class Graph:
    """Works out only the part that lies behind the nodes given to `explore`."""

    def __init__(self, codebase: Codebase, catalog: Catalog) -> None:
        self.codebase = codebase
        self.tools: dict[str, list[str]] = defaultdict(list)
        """The symbols of each file's tools."""
        self._tools_named: dict[str, list[FunctionKey]] = defaultdict(list)
        for key, entry in catalog.units.items():
            if (
                entry.unit.kind is UnitKind.TOOL
                and "<lambda>" not in key.symbol
                and not entry.definition.file.is_test
            ):
                self.tools[key.path].append(key.symbol)
                function = entry.definition
                own = key.top_name if function.is_entry_method else function.node.name
                for name in {*entry.names, entry.unit.subject} - {function.node.name} | {own}:
                    self._tools_named[name].append(key)
        paths = (path for path in codebase.paths if not path.startswith(codebase.library_folders))
        self.files = {path: File(codebase, codebase.file(path), self.tools[path]) for path in paths}
        self.statements = [each for file in self.files.values() for each in file.statements]
        self.methods_on_import = {
            name for each in self.statements if each.has_effect for name in each.on_import.methods
        }
        spans = [each.span for each in catalog.agents] + [each.unit.span for each in catalog.units.values()]
        self.declaring = {each for span in spans for each in self.statements_at(span)}
        """The statements that hold an agent or a unit."""
        self._configs: dict[str, list[str]] = defaultdict(list)
        for path in codebase.contents.linkable:
            if path.endswith(_CONFIGS):
                self._configs[posixpath.basename(path)].append(path)
        contents = codebase.contents
        left_out = [path for path, why in contents.excluded.items() if why is Exclusion.CONFIG]
        left_out += (path for path in contents.linkable if path.endswith(".py") and path not in contents)
        steps = (
            step
            for path in left_out
            if path.endswith((".py", "/"))
            for step in path.removesuffix(".py").split("/")
        )
        self._left_out = frozenset(steps) - {"", "__init__"}
        self._resolved: dict[tuple[str, Chain], frozenset[Place]] = {}
        self._written: dict[Place, set[Place]] = {}
        self._lists_subclasses = any("__subclasses__" in each.source.text for each in self.files.values())
        self._held: dict[Place, list[Statement]] = defaultdict(list)
        links = (link for file in self.files.values() for each in file.links.values() for link in each)
        self._imported_names = {(link.target, link.name) for link in links}
        imported = {path for path, _ in self._imported_names}
        for statement in self.statements:
            # A script registers things only for what runs it, which leads to all of it anyway.
            file = statement.file
            if (
                file.path in imported
                or file.is_test
                or file.path.endswith("__init__.py")
                or statement.is_definition
            ):
                for holder in self.holders_of(statement):
                    self._held[holder].append(statement)
        self._holding = {each for span in spans[: len(catalog.agents)] for each in self.statements_at(span)}
        self._users: dict[Node, list[Node]] = defaultdict(list)
        self._callers: dict[Node, list[Node]] = defaultdict(list)
        """For a tool's body, the code that asks for that tool."""
        self._explored: set[Node] = set()

    def statements_in(self, path: str) -> list[Statement]:
        return self.files[path].statements if path in self.files else []

    def statements_at(self, span: Span) -> Iterator[Statement]:
        for each in self.statements_in(span.path):
            if each.node.lineno <= span.line <= (each.node.end_lineno or 0):
                yield each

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
        statements = self._binders((node.path, node.name)) if is_code else []
        if node.kind is Kind.IMPORT:
            statements = [each for each in self.statements_in(node.path) if each.has_effect]
        for statement in statements:
            mentions, is_test = statement.mentions, statement.file.is_test
            if is_test or any(map(RUNS_CODE.search, mentions.methods)):
                quoted = WORD.findall(" ".join(mentions.strings)) if is_test else ()
                words = {*mentions.words, *mentions.strings, *quoted}
            else:
                words = mentions.methods
            for key in (key for word in self._tools_named.keys() & words for key in self._tools_named[word]):
                if (key.path, key.top_name) != (node.path, node.name) or key.symbol.rpartition(".")[
                    2
                ] in mentions.methods:
                    yield Node(Kind.CODE, key.path, key.symbol + TOOL_BODY)

    def _bodies_in(self, path: str, name: str) -> Iterator[Node]:
        inside = (each for each in self.tools.get(path, ()) if FunctionKey(path, each).top_name == name)
        return (Node(Kind.CODE, path, each + TOOL_BODY) for each in inside)

    def resolve(self, path: str, chain: Chain) -> frozenset[Place]:
        """What a dotted name may stand for in a file or a folder, and each import on the way there."""
        if (path, chain) not in self._resolved:
            found: set[Place] = set()
            seen, waiting = set(), [(path, chain)]
            while waiting:
                if (step := waiting.pop()) not in seen and len(step[1]) <= len(chain) + 1:
                    seen.add(step)
                    waiting += self._look_up(*step, found)
            self._resolved[path, chain] = frozenset(found)
        return self._resolved[path, chain]

    def _look_up(self, path: str, chain: Chain, found: set[Place]) -> Iterator[tuple[str, Chain]]:
        if not chain or chain[0] in ("__dict__", "__path__"):
            found.add((path, ""))
            return
        name, rest = chain[0], chain[1:]
        if submodule := self.codebase.submodule(path, name):
            yield submodule, rest
        if (file := self.files.get(path)) is None:
            return
        # Even if it is not bound, since the change may be that it no longer is.
        found.add((path, name))
        for link in file.links.get(name, ()):
            yield link.target, (link.name, *rest) if link.name else rest
        if name not in file.binding or file.source.is_test:
            yield from ((link.target, chain) for link in file.links.get("*", ()))
            if "__getattr__" in file.binding and name != "__getattr__":
                found.add((path, "__getattr__"))

    def is_variable(self, place: Place) -> bool:
        return any(not (each.is_definition or each.is_import) for each in self._binders(place))

    def is_subclass(self, path: str, name: str) -> bool:
        return any(getattr(each.node, "bases", None) for each in self._binders((path, name)))

    def acts_on_import(self, path: str) -> bool:
        """Whether importing a file, or those that it imports, does more than bind names."""
        for each in (files := [path]):
            for statement in self.files[each].statements if each in self.files else ():
                if self.acts(statement) or any(owner != each for owner, _ in self.holders_of(statement)):
                    return True
                onward = self.imported(each, statement.on_import)
                files += {node.path for node in onward}.difference(files)
        return False

    def acts(self, statement: Statement) -> bool:
        """Whether importing it bears on code that does not use its names."""
        return statement.has_effect or self._sets_up_library(statement) or self._is_only_for_effect(statement)

    def _binders(self, place: Place) -> list[Statement]:
        return self.files[place[0]].binding.get(place[1], []) if place[0] in self.files else []

    def _places(self, path: str, chains: Iterable[Chain]) -> set[Place]:
        return {place for chain in chains for place in self.resolve(path, chain)}

    def holders_of(self, statement: Statement) -> set[Place]:
        """What importing a statement may register something with, such as a tool with its server."""
        path, mentions = statement.file.path, statement.on_import
        holders = self._places(path, mentions.writes)
        holders.update(filter(self.is_variable, self._places(path, mentions.handed_on)))
        for callee in self._places(path, mentions.calls):
            holders |= self._written_by(callee)
            if isinstance(statement.node, ast.ClassDef) and self._knows_subclasses(callee):
                holders.add(callee)
        return {each for each in holders if each[1] and self._can_hold(each)}

    def _can_hold(self, place: Place) -> bool:
        values = (getattr(each.node, "value", None) for each in self._binders(place) if not each.is_import)
        return any(not (isinstance(each, ast.Constant) and each.value is not None) for each in values)

    def _knows_subclasses(self, place: Place) -> bool:
        text = self.files[place[0]].source.text if place[0] in self.files else ""
        return self._lists_subclasses or "__init_subclass__" in text or "metaclass=" in text

    def _written_by(self, callee: Place) -> set[Place]:
        """The module-level names that a function, or those that it calls, stores something in."""
        if callee not in self._written:
            written, seen, waiting = set[Place](), {callee}, [callee]
            while waiting:
                for statement in self._binders(place := waiting.pop()):
                    is_class = isinstance(statement.node, ast.ClassDef)
                    mentions = (
                        statement.when_called(self.methods_on_import) if is_class else statement.mentions
                    )
                    written |= self._places(place[0], mentions.writes)
                    if any(each[0] == "cls" for each in mentions.writes):
                        written.add(place)
                    waiting += (onward := self._places(place[0], mentions.calls) - seen)
                    seen |= onward
            self._written[callee] = written
        return self._written[callee]

    def _edges(self, node: Node) -> Iterator[Node]:
        kind, path, name = node
        binders = self._binders((path, name))
        if kind is Kind.VALUE:
            yield Node(Kind.CODE, path, name)
            for statement in self._held.get((path, name), ()):
                yield from self.nodes_of(statement) or self._mentioned_by(statement)
        elif kind is Kind.CODE:
            yield from (edge for each in binders for edge in self._mentioned_by(each))
            yield from self._bodies_in(path, name)
            if name.endswith(TOOL_BODY):
                yield Node(Kind.CODE, path, FunctionKey(path, name.removesuffix(TOOL_BODY)).top_name)
        elif kind is Kind.CALLED:
            yield from [Node(Kind.CODE, path, name + TOOL_BODY)] if name in self.tools.get(path, ()) else ()
            for each in binders:
                yield from self._run_by(path, each.when_called(self.methods_on_import))
        elif kind is Kind.READ:
            for each in binders:
                yield from () if each.is_definition else self._run_by(path, each.on_import)
        elif kind is Kind.IMPORT:
            yield from self._on_import(path)
        elif kind is Kind.MODULE:
            yield from self._all_of(path)
        elif kind is Kind.FILE:
            yield from self._named_in_config(path)
        elif kind is Kind.APPLICATION:
            yield from (
                Node(Kind.MODULE, each) for each, file in self.files.items() if not file.source.is_test
            )

    @staticmethod
    def nodes_of(statement: Statement) -> list[Node]:
        return [Node(Kind.CODE, statement.file.path, name) for name in statement.names]

    def _all_of(self, path: str) -> Iterator[Node]:
        yield Node(Kind.IMPORT, path)
        if not path.endswith(".py") or path.endswith("__init__.py"):
            # Whoever has a package has the modules in it.
            folder = path.removesuffix("/__init__.py")
            inside = (each for each in self.codebase.inside(folder) if each in self.files)
            yield from (
                Node(Kind.MODULE, each) for each in inside if not self.files[each].source.is_collected
            )
        if file := self.files.get(path):
            yield from self._values(self._places(path, ((name,) for name in file.binding)))
            yield from (Node(Kind.MODULE, link.target) for link in file.links.get("*", ()))
            yield from (
                edge for each in file.statements if not each.names for edge in self._mentioned_by(each)
            )

    def _on_import(self, path: str) -> Iterator[Node]:
        for folder in folders_above(path):
            yield Node(Kind.IMPORT, posixpath.join(folder, "__init__.py"))
        if (file := self.files.get(path)) is None:
            return
        if file.source.problems or any(self._is_unread(each, path) for each in file.source.imports):
            yield Node(Kind.APPLICATION)
        for link in file.links.get("*", ()):
            yield from (Node(Kind.IMPORT, link.target), Node(Kind.READ, link.target, "__all__"))
        yield from (
            Node(Kind.IMPORT, each) for each in self.codebase.discovery.loaded_with(self.codebase, path)
        )
        for statement in file.statements:
            mentions = statement.on_import
            acts = statement.has_effect or self._sets_up_library(statement)
            yield from self._run_by(path, mentions) if acts else self.imported(path, mentions)
            if acts and not statement.has_effect:
                yield from (Node(Kind.READ, path, name) for name in statement.names)
            if statement.is_run_by_pytest or self._is_only_for_effect(statement):
                yield from (Node(Kind.VALUE, path, name) for name in statement.names)
            elif statement.has_effect and (file.source.is_test or not self.holders_of(statement)):
                # What is handed to a library for good, such as a tracer or a hook, may run in any eval.
                yield from self._mentioned_by(statement)

    def _is_unread(self, imported: Import, importer: str) -> bool:
        """Whether it may name code that the config leaves out, and that could call anything."""
        steps = imported.module.split(".")
        if self._left_out.isdisjoint([*steps, imported.name]) or steps[0] in sys.stdlib_module_names:
            return False
        found = self.codebase.resolve(imported.module, importer, imported.level)
        if found is None:
            return bool(
                imported.level or steps[0] in self._left_out or self.codebase.resolve(steps[0], importer)
            )
        return imported.name in self._left_out and not self.codebase.submodule(found, imported.name or "")

    def _sets_up_library(self, statement: Statement) -> bool:
        """Whether an assignment also changes the environment, or another global of a library's."""
        if statement.is_definition:
            return False
        path, mentions = statement.file.path, statement.on_import
        written = self._places(path, mentions.writes).union(
            *map(self._written_by, self._places(path, mentions.calls))
        )
        return any(
            any(each.is_import for each in self._binders((owner, name)))
            and not self.files[owner].links.get(name)
            for owner, name in written
            if name
        )

    def _is_only_for_effect(self, statement: Statement) -> bool:
        """Whether nothing uses what it makes, so that making it is the point, as for a global hook."""
        file = statement.file
        if not statement.on_import.calls or isinstance(statement.node, ast.ClassDef) or file.is_test:
            return False
        if (
            statement in self._holding
            or self.holders_of(statement)
            or statement.names & {*self.tools[file.path]}
        ):
            return False
        is_imported = any((file.path, name) in self._imported_names for name in statement.names)
        return not is_imported and all(
            statement.names.isdisjoint(each.mentions.words) for each in self.statements_in(file.path)
        )

    def _run_by(self, path: str, mentions: Mentions) -> Iterator[Node]:
        yield from self.imported(path, mentions)
        yield from (Node(Kind.CALLED, *place) for place in self._places(path, mentions.calls))
        yield from (Node(Kind.READ, *place) for place in self._places(path, mentions.names))

    def imported(self, path: str, mentions: Mentions) -> Iterator[Node]:
        for node in mentions.imports:
            for alias in node.names:
                if isinstance(node, ast.Import):
                    yield from (
                        Node(Kind.IMPORT, each) for each in self.codebase.candidates(alias.name, path)
                    )
                    continue
                for target in self.codebase.candidates(node.module or "", path, node.level):
                    yield from (Node(Kind.IMPORT, target), Node(Kind.EXISTS, target, alias.name))
                    if submodule := self.codebase.submodule(target, alias.name):
                        yield Node(Kind.IMPORT, submodule)

    @staticmethod
    def _values(places: Iterable[Place]) -> Iterator[Node]:
        for path, name in places:
            yield Node(Kind.VALUE, path, name) if name else Node(Kind.MODULE, path)

    def _mentioned_by(self, statement: Statement) -> Iterator[Node]:
        source, mentions = statement.file, statement.mentions
        path, chains = source.path, set(mentions.names)
        yield Node(Kind.IMPORT, path)
        yield from self.imported(path, mentions)
        if source.is_test or "fixture" in mentions.methods or statement.is_fixture:
            chains.update((name,) for name in mentions.parameters)
        # A string may be a type, a fixture's name, or an attribute that is looked up.
        quoted = re.findall(r"(?<![\w.])[\w.]+", " ".join(filter(_QUOTED_NAME.fullmatch, mentions.strings)))
        known = self.files[path].binding
        chains.update(
            each
            for word in quoted
            if (each := tuple(word.split(".")))[0] in known or (source.is_test and each[0])
        )
        places = self._places(path, chains)
        # To register with something is not to use all else that it holds.
        registries = {_receiver(each) for each in getattr(statement.node, "decorator_list", ())} - {()}
        only_registers = {each for each in chains if each[:-1] in registries}
        used = self._places(path, chains - only_registers)
        yield from (Node(Kind.CODE, *each) for each in places - used if self.is_variable(each))
        yield from self._values(each for each in places if each in used or not self.is_variable(each))
        if owner := next(iter(statement.names), "").rpartition(".")[0]:
            yield from (Node(Kind.CODE, path, f"{owner}.{name}") for name in mentions.methods)
        yield from self._dynamic(statement)

    def _dynamic(self, statement: Statement) -> Iterator[Node]:
        """What it names in strings, or may find by looking around."""
        source, mentions = statement.file, statement.mentions
        path, words = source.path, {word for chain in mentions.names for word in chain}
        if words & _SEES_ALL_NAMES or (("sys", "modules") in mentions.names and "__name__" in words):
            yield Node(Kind.MODULE, path)
        yield from (
            Node(Kind.MODULE, each) for word in words for each in self.files[path].detours.get(word, ())
        )
        # The name may be put together before the call.
        prefixes = [each for each in mentions.strings if _DOTTED.fullmatch(each) and each.endswith(".")]
        for start in () if "__getattr__" in statement.names else mentions.computed_imports:
            yield from (
                node
                for each in ([start] if start else prefixes or [""])
                for node in self._modules_starting(each, path)
            )
        for text in mentions.strings:
            yield from self._named_by(text, path, is_module=bool(words & _IMPORTS_BY_NAME))
        for text in mentions.patched:
            for module, chain in self._split(text, path):
                yield Node(Kind.IMPORT, module)
                yield from (Node(Kind.EXISTS, *place) for place in self.resolve(module, chain))

    def _modules_starting(self, start: str, importer: str) -> Iterator[Node]:
        name = start.lstrip(".")
        package, level = name.rpartition(".")[0], len(start) - len(name)
        if not (package or level):
            yield Node(Kind.APPLICATION)
        elif path := self.codebase.resolve(package, importer, level):
            yield Node(Kind.MODULE, path)

    def _split(self, text: str, importer: str) -> Iterator[tuple[str, Chain]]:
        """For `shop.agent:build` and the like, the module and the rest."""
        if found := _DOTTED.fullmatch(text):
            parts, member = found[2].split("."), tuple(found[3].split(".")) if found[3] else ()
            for length in range(len(parts), 0, -1):
                if modules := self.codebase.candidates(".".join(parts[:length]), importer, len(found[1])):
                    yield from ((each, (*parts[length:], *member)) for each in modules)
                    return

    def _named_by(self, text: str, path: str, is_module: bool) -> Iterator[Node]:
        if is_module or "." in text or ":" in text:
            for module, chain in self._split(text, path):
                places = self.resolve(module, chain)
                # A module's name alone is more often a logger's, but there is no telling.
                yield from self._values(each for each in places if not each[1] or self._binders(each))
                yield from (Node(Kind.EXISTS, *each) for each in places)
        if "\n" not in text:
            if (
                text.endswith((".py", NOTEBOOK))
                and ("*" in text or text.endswith(NOTEBOOK))
                and path in self.files
                and self.files[path].source.is_test
            ):
                # A test may run every example.
                found = (
                    each
                    for each in self.files
                    if fnmatchcase(posixpath.basename(each), posixpath.basename(text))
                )
                yield from (
                    Node(Kind.MODULE, each) for each in found if not self.files[each].source.is_collected
                )
            for stem in _SCRIPT.findall(text):
                scripts = self.codebase.scripts_called(stem)
                exact = [each for each in scripts if f"/{each}".endswith(f"/{text.lstrip('./')}")]
                yield from (Node(Kind.MODULE, each) for each in exact or scripts)
            yield from (Node(Kind.FILE, each) for each in self._configs.get(posixpath.basename(text), ()))

    def _named_in_config(self, path: str) -> Iterator[Node]:
        with suppress(Unreadable):
            if path.endswith(_CONFIGS) and len(text := self.codebase.contents.text(path)) < _LARGEST_CONFIG:
                for word in set(re.findall(r"[\w./-]+(?::\w+)?", text)):
                    yield from self._named_by(word, path, is_module=False)


def _receiver(decorator: ast.expr) -> Chain:
    """`a.b` for `@a.b.c(...)`."""
    callee = decorator.func if isinstance(decorator, ast.Call) else decorator
    return tuple(ast.unparse(callee).split(".")[:-1])
