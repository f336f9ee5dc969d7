"""The index of the repository's Python files. It resolves imports, and takes in changes."""

from __future__ import annotations

import posixpath
import re
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Final, NamedTuple

from evalgap.blame import working_on
from evalgap.files import NOTEBOOK, Contents, Unreadable
from evalgap.index.aliases import UNREAD, Alias, aliases_in
from evalgap.index.console_scripts import PROJECT_FILE, console_scripts_in
from evalgap.index.discovery import Discovery
from evalgap.index.edits import changed_parts
from evalgap.index.import_paths import BUILD_FILES, ImportSetup, import_setup, renamed_packages
from evalgap.index.source import Definition, Dependency, FunctionKey, ReadKind, SourceFile, kept_with_file
from evalgap.model import Problem

_CODE: Final = (".py", NOTEBOOK)


class Package(NamedTuple):
    """How to tell a modelled library from a package of the repository's that has the same name."""

    marks: Sequence[str]
    """Names that the library's `__init__.py` defines."""
    has_common_name: bool
    """Whether so many projects use the name that an import means the library only if it takes a mark."""


class LinkWords(NamedTuple):
    """How the text of a file shows that a library runs code for it which it does not import."""

    launchers: re.Pattern[str]
    """Imported names that start a server, which the file names as a program."""
    lazy_loaders: Collection[str]
    """Packages that load what a string names."""
    route_includers: Collection[str]
    """Calls that add another module's routes to an application."""
    tool_callers: Collection[str]
    """Calls that run a tool by its name, wherever it is."""
    remote_clients: Collection[str]
    """Packages that talk to a server of the repository's code."""
    found_by_name: Mapping[str, Collection[str]]
    """Names of modules that a library finds by itself, with the words by which a test has it run them."""


class Codebase:
    def __init__(
        self,
        contents: Contents,
        libraries: Mapping[str, Package],
        discovery: Discovery,
        link_words: LinkWords,
    ) -> None:
        self.contents = contents
        self.discovery = discovery
        self.link_words = link_words
        self._libraries = libraries
        self._files: dict[str, SourceFile] = {}
        self._renamed = renamed_packages(contents)
        self._setups: dict[str, ImportSetup] = {}
        self._aliases: dict[str, list[Alias]] | None = None
        self.console_scripts = console_scripts_in(contents)
        self._list()

    def _list(self) -> None:
        self.paths = [path for path in self.contents.paths if path.endswith(_CODE)]
        self._python = frozenset(self.paths)
        self._folders = {folder for path in self.paths for folder in folders_above(path)}
        self._roots: dict[str, list[str]] = defaultdict(list)
        for stem in sorted({path.removesuffix(".py") for path in self.paths} | self._folders):
            folder, name = posixpath.split(stem)
            self._roots[name].append(folder)
        self._resolved: dict[tuple[str, str, bool], list[str]] = {}
        self._around: dict[str, list[ImportSetup]] = {}
        self._candidates: dict[tuple[str, str, int], Sequence[str]] = {}
        self.library_folders = tuple(
            f"{posixpath.join(root, name)}/"
            for name, (marks, _) in self._libraries.items()
            for root in self._roots.get(name, ())
            if marks and self._defines(posixpath.join(root, name, "__init__.py"), marks)
        )

    def _defines(self, path: str, names: Sequence[str]) -> bool:
        return path in self._python and all(name in self.file(path).text for name in names)

    def __contains__(self, path: str) -> bool:
        return path in self._python

    def file(self, path: str) -> SourceFile:
        if path not in self._files:
            try:
                self._files[path] = self.new_file(path, self.contents.text(path))
            except Unreadable as error:
                self._files[path] = self.new_file(path, "", error.problem)
        return self._files[path]

    def new_file(self, path: str, text: str, problem: Problem | None = None) -> SourceFile:
        """This text as it would be read at this path. The codebase does not keep it."""
        return SourceFile(path, text, self.discovery.rules_for(path), problem)

    def release(self, path: str) -> None:
        """Forgets a file's tree, and all that was worked out from it."""
        old = self.file(path)
        if not old.problems:
            self._files[path] = new = self.new_file(path, old.text)
            new.imports, new.problems, new.derived = old.imports, old.problems, old.derived
            # It is in a cycle with its definitions, and too old for the collector to look at.
            vars(old).clear()

    def definition(self, key: FunctionKey) -> Definition | None:
        return self.file(key.path).find(key.symbol) if key.path in self._python else None

    def line_of(self, within: FunctionKey, line: int) -> int:
        """The line of the file, for one that is counted from the start of a function."""
        is_in_function = within.symbol and within.path in self._python
        return _lines_before(self.file(within.path), within.symbol) + line if is_in_function else line

    def update(self, changed: Iterable[str]) -> set[Dependency] | None:
        """Takes in changed files. Returns the dependencies that they invalidate, or None for all."""
        invalidated, moved = set(), False
        libraries = self.library_folders
        self._candidates.clear()
        previous = {path: self._files.pop(path, None) for path in changed}
        if self.discovery.is_invalidated_by(previous) or self._moves_imports(previous):
            return None
        touches_project = any(path.endswith(PROJECT_FILE) for path in previous)
        if touches_project and self.console_scripts != console_scripts_in(self.contents):
            return None
        for path, old in previous.items():
            invalidated.add(Dependency(ReadKind.TEXT, path))
            if not path.endswith(_CODE):
                names = (posixpath.basename(path), *(f"{each}/" for each in folders_above(path)))
                invalidated.update(Dependency(ReadKind.NAME, each) for each in names)
            elif (path in self._python) != (path in self.contents):  # Created or deleted.
                moved = True
                invalidated.add(Dependency(ReadKind.LISTING, ""))
                invalidated.add(Dependency(ReadKind.MODULE, path))
                invalidated.update(
                    Dependency(ReadKind.NAME, part) for part in path.removesuffix(".py").split("/")
                )
            elif old is None or path not in self._python:
                invalidated.add(Dependency(ReadKind.MODULE, path))
            else:
                with working_on(path):
                    invalidated |= changed_parts(old, self.file(path), partial(self.resolve, importer=path))
        packages = any(path.endswith("__init__.py") for path in previous)
        if moved or packages:
            self._list()
        may_resolve_otherwise = (moved and (packages or self._aliases)) or libraries != self.library_folders
        return None if may_resolve_otherwise else invalidated

    def _moves_imports(self, changed: Collection[str]) -> bool:
        if (
            any(path.endswith(BUILD_FILES) for path in changed)
            and renamed_packages(self.contents) != self._renamed
        ):
            return True
        if (known := self._aliases) is not None:
            now = self._aliases_among(path for path in changed if path in self.contents)
            if any(known.get(path) != now.get(path) for path in changed):
                return True
        # Only a file that was asked about, or a new one, can change an answer.
        asked = (
            path
            for path in changed
            if path in self._setups or (path.endswith(".py") and path not in self._python)
        )
        return any(self._setups.pop(path, ImportSetup()) != self.import_setup(path) for path in asked)

    def import_setup(self, path: str) -> ImportSetup:
        """What a file, if there is one, does to later imports."""
        if path not in self._setups:
            self._setups[path] = import_setup(self.file(path)) if path in self.contents else ImportSetup()
        return self._setups[path]

    def resolve(self, name: str, importer: str, level: int = 0) -> str | None:
        """The file, or the folder with no `__init__.py`, that an import in `importer` names."""
        return next(iter(self.candidates(name, importer, level)), None)

    def candidates(self, name: str, importer: str, level: int = 0) -> Sequence[str]:
        """What an import may name. There are several if a test is not seen to be given one of them."""
        if (key := (name, importer, level)) not in self._candidates:
            found = self._find_candidates(*key)
            self._candidates[key] = self._through_aliases(found, *key) or found
        return self._candidates[key]

    @property
    def aliases(self) -> Mapping[str, Sequence[Alias]]:
        """By the file that makes them."""
        if self._aliases is None:
            self._aliases = self._aliases_among(self.paths)
        return self._aliases

    def _aliases_among(self, paths: Iterable[str]) -> dict[str, list[Alias]]:
        return {path: own for path in paths if path.endswith(".py") and (own := aliases_in(self.file(path)))}

    def _through_aliases(self, found: Sequence[str], name: str, importer: str, level: int) -> Sequence[str]:
        """What an import gives instead, if a file has put a module in `sys.modules` under that name."""
        if not self.aliases or name.partition(".")[0] in self._libraries:
            return ()
        for package in [name] if found else dotted_prefixes(name):
            own, rest = [*self._find_candidates(package, importer, level)][:1], name.removeprefix(package)
            for path, aliases in self.aliases.items():
                for alias in aliases:
                    is_absolute = alias.name == package and not (level or found)
                    is_below = [path] == own and f"{rest}.".startswith(f"{alias.name}.")
                    if is_absolute or is_below:
                        inner = rest.removeprefix("" if is_absolute else alias.name).lstrip(".")
                        if meant := self._aliased(path, alias, inner):
                            return (meant,)
        return ()

    def may_be_supplied(self, name: str, importer: str, level: int) -> bool:
        """Whether a module, or a package above it, puts entries in `sys.modules` that could not be read."""
        packages = (
            (self.resolve(each, importer, level) for each in dotted_prefixes(name)) if self.aliases else ()
        )
        return any(UNREAD in self.aliases.get(each or "", ()) for each in packages)

    def _in_place_of(self, path: str) -> str:
        others = (self._aliased(path, each) for each in self.aliases.get(path, ()) if not each.name)
        return next(others, None) or path

    def _aliased(self, path: str, alias: Alias, inner: str = "") -> str | None:
        found = self._find_candidates(alias.module, path, alias.level) if alias.module else [path]
        return next((self.submodule(each, inner) if inner else each for each in found), None)

    def _find_candidates(self, name: str, importer: str, level: int) -> Sequence[str]:
        folder, top = importer.rpartition("/")[0], name.partition(".")[0]
        if level:
            for _ in range(level - 1):
                folder = posixpath.dirname(folder)
            return () if (path := self.below(folder, name)) is None else (path,)
        key = (name, folder, self._may_mean_library(top, importer))
        if key not in self._resolved:
            self._resolved[key] = self._search(*key)
        if not self._resolved[key] and (path := self._registered(name, importer)):
            return (path,)
        if len(self._roots.get(top, ())) < 2:
            return self._resolved[key]
        if path := self._on_path(name, importer):
            return (path,)
        return self._resolved[key][: None if self.discovery.rules_for(importer).is_test_code(importer) else 1]

    def setups_around(self, importer: str) -> Sequence[ImportSetup]:
        """What a test file, and those that are loaded before it, do to its imports."""
        if importer not in self._around:
            setups = map(self.import_setup, self.discovery.loaded_with(self, importer))
            self._around[importer] = [each for each in setups if any(each)]
        return self._around[importer]

    def _registered(self, name: str, importer: str) -> str | None:
        """A file that the tests load by its path, and give this name."""
        for given, place in (pair for each in self.setups_around(importer) for pair in each.modules):
            folder = place.removesuffix("/__init__.py")
            if name == given and place in self._python:
                return place
            if f"{name}.".startswith(f"{given}.") and folder in self._folders:
                return self.below(folder, name.removeprefix(given).lstrip("."))
        return None

    def _on_path(self, name: str, importer: str) -> str | None:
        """Of several modules of one name, the one that the importer is seen to be given."""
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        folders = [*self.import_setup(importer).folders, *self.discovery.import_paths(self, importer)]
        found = filter(None, (self.below(each, name) for each in folders))
        return next((each for each in found if each.endswith(".py") and self._is_meant(each, name)), None)

    def _is_meant(self, path: str, name: str) -> bool:
        return not (
            path.startswith(self.library_folders)
            or name.partition(".")[0] in self._libraries
            or self._mirrors(path)
        )

    def _mirrors(self, path: str) -> bool:
        """Whether it is a folder of tests, which is often named after the package that they test."""
        folder, rules = path.removesuffix("/__init__.py"), self.discovery.rules_for(path)
        if folder.endswith(".py") or not rules.is_test_code(folder):
            return False
        return any(map(rules.is_file, self.inside(folder)))

    def inside(self, folder: str) -> Sequence[str]:
        """The files below a folder."""
        return paths_below(folder, self.paths)

    def submodule(self, package: str, name: str) -> str | None:
        """Given a package's `__init__.py` or its folder. One with no such file may have several folders."""
        if package.endswith(".py"):
            path = self.below(posixpath.dirname(package), name) if package.endswith("__init__.py") else None
            return path and self._in_place_of(path)
        last = posixpath.basename(package)
        others = (posixpath.join(root, last) for root in self._roots.get(last, ()))
        portions = (each for each in others if f"{each}/__init__.py" not in self._python)
        return next(filter(None, (self.below(each, name) for each in (package, *portions))), None)

    def _may_mean_library(self, top: str, importer: str) -> bool:
        if (package := self._libraries.get(top)) is None:
            return False
        if not package.has_common_name or importer not in self._python:
            return True
        return any(each.module == top and each.name in package.marks for each in self.file(importer).imports)

    def below(self, folder: str, name: str) -> str | None:
        stem = posixpath.join(folder, *name.split(".")).rstrip("/")
        for path in (posixpath.join(stem, "__init__.py"), f"{stem}.py"):
            if path in self._python:
                return path
        return stem if stem in self._folders else None

    def scripts_called(self, stem: str) -> list[str]:
        """The files of this name, and the packages of this name that can be run."""
        stems = [posixpath.join(root, stem) for root in self._roots.get(stem, ())]
        return [path for each in stems for path in (f"{each}.py", f"{each}/__main__.py") if path in self]

    def _search(self, name: str, folder: str, is_library: bool) -> list[str]:
        """Tries every folder that could be on `sys.path`, and gives those nearest to the importer."""
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names:
            return []
        found = []
        for root in self._roots.get(top, ()):
            path = self.below(root, name)
            above = not root or f"{folder}/".startswith(f"{root}/")
            in_package = posixpath.join(root, "__init__.py") in self._python
            if path is None or f"{path}/".startswith(self.library_folders):
                continue
            if is_library and (in_package or not path.endswith(".py")):
                continue
            # Tests often put a package's own folder on the path.
            may_be_on_path = above or not in_package or root.rpartition("/")[2] == "src" or "test" in folder
            if may_be_on_path:
                shared = len(posixpath.commonpath([root, folder]))
                rank = (
                    self._mirrors(path),
                    not path.endswith(".py"),
                    in_package,
                    -shared,
                    not above,
                    root != "src",
                )
                found.append((rank, len(root), path))
        if not found and top in self._renamed:
            return [*filter(None, [self.below(self._renamed[top], name.removeprefix(top).lstrip("."))])]
        found.sort()
        rivals = [path for rank, _, path in found[1:] if rank == found[0][0] and path.endswith(".py")]
        return [found[0][-1], *rivals] if found else []


def dotted_prefixes(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c`, for `a.b.c`."""
    return list(accumulate(name.split("."), "{}.{}".format))


def paths_below(folder: str, paths: Sequence[str]) -> Sequence[str]:
    """Those of some sorted paths that are below a folder."""
    return paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")]


@kept_with_file
def _lines_before(file: SourceFile, symbol: str) -> int:
    function = file.find(symbol)
    return function.node.lineno - 1 if function else 0


def folders_above(path: str) -> list[str]:
    """The folders that hold a path, innermost first. The last is the root, as an empty string."""
    folders = []
    while path:
        path = path.rpartition("/")[0]
        folders.append(path)
    return folders
