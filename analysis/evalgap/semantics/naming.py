"""What a project calls its tests: pytest's usual names, and those that its settings add."""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Final

from evalgap.files import Contents, Unreadable

SETTINGS_FILES: Final = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_SETTING: Final = re.compile(
    r"^python_(files|classes|functions) *= *(\[[^]]*\]|.*(?:\n[ \t]+\S.*)*)", re.MULTILINE
)


@dataclass(frozen=True, slots=True)
class Naming:
    files: tuple[str, ...] = ("test_*.py", "*_test.py", "tests.py")
    classes: tuple[str, ...] = ("Test",)
    functions: tuple[str, ...] = ("test",)

    def is_file(self, path: str) -> bool:
        return any(
            fnmatchcase(f"/{path}", f"*/{each}")
            and fnmatchcase(posixpath.basename(path), posixpath.basename(each))
            for each in self.files
        )

    def is_class(self, name: str) -> bool:
        return _fits(name, self.classes)

    def is_function(self, name: str) -> bool:
        return _fits(name, self.functions)


USUAL: Final = Naming()


def _fits(name: str, patterns: tuple[str, ...]) -> bool:
    return name.startswith(patterns) or any(fnmatchcase(name, each) for each in patterns if "*" in each)


def namings_in(contents: Contents) -> dict[str, Naming]:
    """By folder, for the folders whose settings add any names."""
    found = {}
    for path in contents.paths:
        if path.endswith(SETTINGS_FILES):
            with suppress(Unreadable):
                if added := dict(_SETTING.findall(contents.text(path))):
                    names = {
                        kind: (*getattr(USUAL, kind), *re.findall(r"[\w*?./-]+", text))
                        for kind, text in added.items()
                    }
                    found[posixpath.dirname(path)] = Naming(**names)
    return found
