"""Tells the files that are written for people from the prompts and data that only look like them."""

from __future__ import annotations

import posixpath
import re
from functools import cached_property
from typing import Final

from evalgap.changes.affected.names import Names
from evalgap.frameworks import FRAMEWORKS
from evalgap.index.codebase import folders_above

_ABOUT_THE_PROJECT: Final = re.compile(
    r"(^|/)((README|LICEN[CS]E)[^/]*|(CHANGE(LOG|S)|HISTORY|NOTICE|CONTRIBUTING|CODE_OF_CONDUCT|SECURITY)(\.[^/]*)?"
    r"|CODEOWNERS|\.git(ignore|attributes)|\.editorconfig|\.pre-commit-config\.yaml|mkdocs\.yml)$"
    r"|(^|/)\.(vscode|idea)/|^\.github/(?!workflows/|actions/)"
)
_PAGE: Final = re.compile(r"^[^/]*\.(md|rst|png|svg|gif)$|(^|/)docs?/")
_CONFIG: Final = re.compile(r"^[^.].*\.(ya?ml|json|toml|ini|cfg|env)$|(^|/)\.env[^/]*$")
_VALUE: Final = re.compile(r"""[:=-] *["']?([\w./-]+)["']?,? *\r?$""", re.MULTILINE)
_LARGEST_CONFIG: Final = 100_000


class Manuals:
    def __init__(self, names: Names) -> None:
        self._names, self._contents = names, names.codebase.contents

    def __contains__(self, path: str) -> bool:
        """Whether a file is read by no program, unless code names it."""
        if _ABOUT_THE_PROJECT.search(path):
            return True
        if not (page := _PAGE.search(path)):
            return False
        is_package_data = self._contents.can_link(posixpath.join(path[: page.start()], "__init__.py"))
        return not (is_package_data and page.start()) and self._configured.isdisjoint(paths_naming(path))

    @cached_property
    def _configured(self) -> set[str]:
        """The values in config files, taken as paths, and the files that a framework reads by itself."""
        configs = (each for each in self._contents.linkable if _CONFIG.search(each))
        texts = (
            self._contents.head(each, _LARGEST_CONFIG)
            for each in configs
            if not (_ABOUT_THE_PROJECT.search(each) or _PAGE.search(each))
        )
        used = (each for each in FRAMEWORKS if not self._names.packages.isdisjoint(each.packages))
        values = {as_path(value) for text in texts for value in _VALUE.findall(text)}
        return values.union(*(each.instruction_files for each in used))


def as_path(text: str) -> str:
    """`docs/kb` for `./docs/kb/` and `../docs/kb`."""
    return text.replace("\\", "/").lstrip("./").rstrip("/")


def paths_naming(page: str) -> set[str]:
    """How a path may name a page, or the manual's folder that holds it."""
    found = _PAGE.search(page)
    starts = (page, page[found.start() :].lstrip("/")) if found else ()
    ways = (way for each in starts for way in (each, *folders_above(each)))
    return {way for way in ways if _PAGE.search(way) or _PAGE.search(f"{way}/")}
