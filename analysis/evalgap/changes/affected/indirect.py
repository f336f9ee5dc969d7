"""The code that a statement may run without mentioning it: named in a string, searched for, or not read."""

from __future__ import annotations

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Final

from evalgap.changes.affected.names import Names
from evalgap.changes.affected.nodes import Kind, Node, values_of
from evalgap.changes.affected.statements import Chain, Statement
from evalgap.files import NOTEBOOK, Exclusion, Unreadable
from evalgap.index.imports import Import

_DOTTED: Final = re.compile(r"(\.*)([^\W\d][\w.]*)(?::([\w.]+))?")
_SCRIPT: Final = re.compile(r"([\w-]+)\.py\b")
_CONFIGS: Final = (".json", ".yaml", ".yml", ".toml")
_WORD: Final = re.compile(r"[\w./-]+(?::\w+)?")
_SEES_ALL_NAMES: Final = frozenset(["globals", "eval", "exec"])
_IMPORTS_BY_NAME: Final = frozenset(["import_module", "__import__", "run_module", "importorskip", "evaluate"])


class Indirect:
    def __init__(self, names: Names) -> None:
        self.names, contents = names, names.codebase.contents
        self._configs: dict[str, list[str]] = defaultdict(list)
        for path in contents.linkable:
            if path.endswith(_CONFIGS):
                self._configs[posixpath.basename(path)].append(path)
        left_out = [path for path, why in contents.excluded.items() if why is Exclusion.CONFIG]
        left_out += (path for path in contents.linkable if path not in contents)
        code = (path.removesuffix(".py") for path in left_out if path.endswith((".py", "/")))
        self._left_out = {step for path in code for step in path.split("/")} - {"", "__init__"}

    def named_by(self, statement: Statement) -> Iterator[Node]:
        """What it names in strings, or may find by looking around."""
        source, mentions = statement.file, statement.mentions
        path, words = source.path, {word for chain in mentions.names for word in chain}
        if words & _SEES_ALL_NAMES or (("sys", "modules") in mentions.names and "__name__" in words):
            yield Node(Kind.MODULE, path)
        yield from (
            Node(Kind.MODULE, each) for word in words for each in self.names.files[path].detours.get(word, ())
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
            yield from self._in_string(text, path, is_module=bool(words & _IMPORTS_BY_NAME))
        for text in mentions.patched:
            for module, chain in self._split(text, path):
                yield Node(Kind.IMPORT, module)
                yield from (Node(Kind.EXISTS, *place) for place in self.names.resolve(module, chain))

    def _modules_starting(self, start: str, importer: str) -> Iterator[Node]:
        name = start.lstrip(".")
        package, level = name.rpartition(".")[0], len(start) - len(name)
        if not (package or level):
            yield Node(Kind.APPLICATION)
        elif path := self.names.codebase.resolve(package, importer, level):
            yield Node(Kind.MODULE, path)

    def _split(self, text: str, importer: str) -> Iterator[tuple[str, Chain]]:
        """For `shop.agent:build` and the like, the module and the rest."""
        if found := _DOTTED.fullmatch(text):
            parts, member = found[2].split("."), tuple(found[3].split(".")) if found[3] else ()
            for length in range(len(parts), 0, -1):
                if modules := self.names.codebase.candidates(
                    ".".join(parts[:length]), importer, len(found[1])
                ):
                    yield from ((each, (*parts[length:], *member)) for each in modules)
                    return

    def _in_string(self, text: str, path: str, is_module: bool) -> Iterator[Node]:
        for module, chain in self._split(text, path) if is_module or "." in text or ":" in text else ():
            places = self.names.resolve(module, chain)
            yield from values_of(each for each in places if not each[1] or self.names.binders(each))
            yield from (Node(Kind.EXISTS, *each) for each in places)
        if "\n" in text:
            return
        for stem in _SCRIPT.findall(text):
            scripts = self.names.codebase.scripts_called(stem)
            exact = [each for each in scripts if f"/{each}".endswith(f"/{text.lstrip('./')}")]
            yield from (Node(Kind.MODULE, each) for each in exact or scripts)
        name, files = posixpath.basename(text), self.names.files
        yield from (Node(Kind.FILE, each) for each in self._configs.get(name, ()))
        is_pattern = name.endswith(NOTEBOOK) or (name.endswith(".py") and "*" in name)
        if is_pattern and path in files and files[path].source.is_test:  # It may run every example.
            found = (each for each in files if fnmatchcase(posixpath.basename(each), name))
            yield from (Node(Kind.MODULE, each) for each in found if not files[each].source.is_collected)

    def named_in_config(self, path: str) -> Iterator[Node]:
        with suppress(Unreadable):
            text = self.names.codebase.contents.text(path) if path.endswith(_CONFIGS) else ""
            for word in set(_WORD.findall(text)):
                if "." in word or ":" in word:
                    yield from self._in_string(word, path, is_module=False)

    def is_unread(self, imported: Import, importer: str) -> bool:
        """Whether it may name code that the config leaves out, and that could call anything."""
        steps = imported.module.split(".")
        if self._left_out.isdisjoint([*steps, imported.name]) or steps[0] in sys.stdlib_module_names:
            return False
        found = self.names.codebase.resolve(imported.module, importer, imported.level)
        if found is None:
            return bool(
                imported.level
                or steps[0] in self._left_out
                or self.names.codebase.resolve(steps[0], importer)
            )
        return imported.name in self._left_out and not self.names.codebase.submodule(
            found, imported.name or ""
        )
