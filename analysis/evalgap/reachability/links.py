"""The import graph's edges: finds the files that a file takes names from, by its text alone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from evalgap.index.codebase import Codebase, dotted_prefixes
from evalgap.index.source import SourceFile

_IMPORTERS: Final = ("import_module", "__import__")
_FINDERS: Final = ("resolve_name", "pydoc")
"""They import a module's member, given its dotted path."""
_DISCOVERERS: Final = ("iter_modules", "walk_packages", "__subclasses__")
_LOADERS: Final = (
    "spec_from_file_location", "subprocess", "SourceFileLoader", "runpy", "pexpect",
    "create_subprocess_exec", "create_subprocess_shell", "script_runner", "pytester", "plumbum",
)  # fmt: skip
_STARTS_PYTHON: Final = re.compile(
    r"""\.(?<!subprocess\.)(run\w*|spawn)\([\s[]*(?:sys\.executable|["'](?:python|\S+\.py\b))"""
)
_COMMAND: Final = re.compile(r"\.py\b| --?\w|\b(run|import) ")
_QUOTED_MEMBER: Final = re.compile(r"""["']([\w.]+)[.:](\w+)["']""")
_QUOTED: Final = re.compile(r"""["']([^"'\n]+)(?=["'])""")
QUOTED_MODULE: Final = re.compile(r"""["'](\.*)(\w[\w.]*)[:"']""")
_FIRST_ARGUMENT: Final = r"""\(\s*(f?)["']([\w.]*)"""


class ImportLink(NamedTuple):
    target: str
    name: str | None
    """None for the whole module."""
    alias: str


class Detour(NamedTuple):
    """A word by which a test may run code that it does not import."""

    word: str
    targets: frozenset[str] | None
    """The files that it may run, or None for any."""


def links_of(codebase: Codebase, file: SourceFile) -> Iterator[ImportLink]:
    for module, level, name, alias in file.imports:
        for path in codebase.candidates(module, file.path, level):
            if name and (inner := codebase.submodule(path, name)):
                yield ImportLink(inner, None, alias)
            yield ImportLink(path, name, alias)
    signs = codebase.link_words
    if clients := {each.alias for each in file.imports if signs.launchers.search(each.name or "")}:
        # A client that starts the repository's own server has its tools.
        servers = sorted(_programs_named(codebase, file) - {file.path})
        yield from (ImportLink(server, None, word) for server in servers for word in sorted(clients))
    # A library may be given a function by its dotted name. A test mostly names what it patches.
    if not file.is_test or not file.packages.isdisjoint(signs.lazy_loaders) or '.run("' in file.text:
        for module, name in _QUOTED_MEMBER.findall(file.text):
            if target := codebase.resolve(module, file.path):
                yield ImportLink(target, name, name)
    if words := _words_in(file, _FINDERS):
        named = (each for _, name in QUOTED_MODULE.findall(file.text) for each in dotted_prefixes(name))
        modules = {codebase.resolve(each, file.path) for each in named}
        yield from (ImportLink(each, None, word) for each in sorted(filter(None, modules)) for word in words)
    yield from (ImportLink(target, "*", "") for target in _taken_whole(codebase, file) if target)
    # An application may import its routers by names that it makes up.
    discoverers = _DISCOVERERS + _IMPORTERS * any(word in file.text for word in signs.route_includers)
    if not file.is_test and (words := [word for word in discoverers if word in file.text]):
        yield from (
            ImportLink(target, None, word) for target in _discovered(codebase, file) for word in words
        )


def _discovered(codebase: Codebase, file: SourceFile) -> Iterator[str]:
    """What a file may find by looking around: the modules beside it, and in the packages that it names."""
    named = [(f"{each.module}.{each.name or ''}".strip("."), each.level) for each in file.imports]
    named += [(name, len(dots)) for dots, name in QUOTED_MODULE.findall(file.text) if name.strip(".")]
    targets = filter(None, (codebase.resolve(name.strip("."), file.path, level) for name, level in named))
    packages = [each.removesuffix("__init__.py") for each in targets if each.endswith("__init__.py")]
    folders = (file.path[: file.path.rfind("/") + 1], *packages)
    for path in codebase.paths:
        if path.startswith(folders) and path != file.path and not codebase.file(path).is_test:
            yield path


def _taken_whole(codebase: Codebase, file: SourceFile) -> Iterator[str | None]:
    if "def __getattr__(" in file.text and "import_module" in file.text:
        # A package that loads its parts on first use names them in strings.
        for dots, name in QUOTED_MODULE.findall(file.text):
            yield codebase.resolve(name, file.path, len(dots)) or codebase.resolve(name, file.path, 1)
    yield from codebase.discovery.implicit_imports(codebase, file)


def detours_of(codebase: Codebase, file: SourceFile) -> Iterator[Detour]:
    yield from (Detour(word, None) for word in codebase.link_words.tool_callers if word in file.text)
    if words := [word for word in (*_IMPORTERS, *codebase.discovery.import_functions) if word in file.text]:
        named = re.findall(f"(?:{'|'.join(words)}){_FIRST_ARGUMENT}", file.text)
        is_open = not named or any(is_built for is_built, _ in named)
        targets = frozenset(filter(None, (codebase.resolve(name, file.path) for _, name in named)))
        yield from (Detour(word, None if is_open else targets) for word in words)
    for module, level, _, alias in file.imports if codebase.aliases else ():
        if codebase.may_be_supplied(module, file.path, level):
            yield Detour(alias, None)
    remote = codebase.link_words.remote_clients
    yield from (Detour(each.alias, None) for each in file.imports if each.module in remote)
    for stem, runners in codebase.link_words.found_by_name.items():
        if found := frozenset(codebase.scripts_called(stem)):
            yield from (Detour(word, found) for word in runners if word in file.text)
    called = (*_STARTS_PYTHON.findall(file.text), *["exec"] * ("exec(" in file.text))
    if loaders := _words_in(file, (*_LOADERS, *called)):
        programs = _programs_named(codebase, file)
        yield from (Detour(word, programs) for word in loaders)


def _words_in(file: SourceFile, words: Iterable[str]) -> list[str]:
    """Those that it uses, and the names that it imports from modules so called."""
    used = {word for word in words if word in file.text}
    return sorted(used.union(each.alias for each in file.imports if each.module in used)) if used else []


def _programs_named(codebase: Codebase, file: SourceFile) -> frozenset[str]:
    """The files that its strings may name: as a script, a module, or a command that the project installs."""
    commands = (each for each in _QUOTED.findall(file.text) if " " not in each or _COMMAND.search(each))
    words = {word for command in commands for word in re.split(r"[\s/:;]", command)}
    stems = {word.removesuffix(".py").rpartition(".")[2] for word in words}
    scripts = (codebase.console_scripts[word] for word in words & codebase.console_scripts.keys())
    installed = filter(None, (codebase.resolve(each.module, each.project_file) for each in scripts))
    return frozenset(path for stem in stems for path in codebase.scripts_called(stem)).union(installed)
