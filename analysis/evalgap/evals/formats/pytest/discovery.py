"""pytest's rules for finding tests, fixtures and plugins: its usual names, and those that settings add."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Final

from evalgap.evals.formats.pytest.settings import SETTINGS_FILES, PytestSettings, settings_in
from evalgap.files import Contents, Unreadable
from evalgap.index.codebase import Codebase, folders_above
from evalgap.index.source import FunctionNode, SourceFile, last_name
from evalgap.reachability.links import QUOTED_MODULE

_FIXTURE: Final = re.compile(r"^@[\w.]*\bfixture\b", re.MULTILINE)
_TEST_PATH: Final = re.compile(
    r"(^|/)(tests?|tests_\w+|\w+_tests)/|\.ipynb$"
    r"|(^|/)(conftest\.py$|features/(steps/|environment\.py)|specs?/.*_spec\.py$)"
)


@dataclass(frozen=True, slots=True)
class PytestRules:
    """Every name that a test may have. `selection` tells whether the settings then leave it out."""

    files: tuple[str, ...] = ("test_*.py", "*_test.py", "tests.py")
    classes: tuple[str, ...] = ("Test",)
    functions: tuple[str, ...] = ("test",)
    settings: PytestSettings = field(default_factory=PytestSettings)

    def is_file(self, path: str) -> bool:
        return fits_file(path, self.files)

    def is_test_code(self, path: str) -> bool:
        return bool(_TEST_PATH.search(path)) or self.is_file(path)

    def is_class(self, name: str) -> bool:
        return fits_name(name, self.classes)

    def is_function(self, name: str) -> bool:
        return fits_name(name, self.functions)

    def is_case(self, function: FunctionNode) -> bool:
        is_named = self.is_function(function.name) or function.name == "runTest"
        return is_named and not any(
            last_name(each) in ("fixture", "property") for each in function.decorator_list
        )

    def registers(self, decorator: ast.expr, in_test_code: bool) -> bool:
        may_be_fixture = in_test_code or last_name(decorator) == "fixture"
        return may_be_fixture and any(each.arg in ("autouse", "name") for each in _keywords(decorator))

    def aliases(self, statement: ast.stmt) -> frozenset[str]:
        decorators = getattr(statement, "decorator_list", ())
        keywords = (each for decorator in decorators for each in _keywords(decorator))
        names = frozenset(str(getattr(each.value, "value", "")) for each in keywords if each.arg == "name")
        # A plug-in makes a client of the `app` fixture.
        return names | {"client"} if decorators and getattr(statement, "name", "") == "app" else names


_USUAL: Final = PytestRules()


class PytestDiscovery:
    import_functions: Final = ("importorskip",)

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._paths = contents.paths
        self._rules = _rules_in(contents)
        self._helpers: dict[str, list[str]] = {}
        self.fixture_files = [path for path in contents.paths if self._offers_fixtures(path)]
        """Those that pytest does not find by itself. A plug-in may be loaded in ways that cannot be seen."""

    def _offers_fixtures(self, path: str) -> bool:
        if not path.endswith(".py") or path.endswith("conftest.py") or self.rules_for(path).is_file(path):
            return False
        with suppress(Unreadable):
            text = self._contents.text(path) if path in self._contents else ""
            return "fixture" in text and bool(_FIXTURE.search(text))
        return False

    def rules_for(self, path: str) -> PytestRules:
        folders = folders_above(path) if self._rules else ()
        return next((self._rules[each] for each in folders if each in self._rules), _USUAL)

    def implicit_imports(self, codebase: Codebase, file: SourceFile) -> Iterator[str]:
        if file.is_test:
            offered = (
                *conftests_above(codebase, file.path),
                *plugins_in_settings(codebase, file.path),
                *self.fixture_files,
            )
            yield from (each for each in offered if each != file.path)
        if "pytest_plugins" in file.text:
            plugins = (codebase.resolve(name, file.path) for _, name in QUOTED_MODULE.findall(file.text))
            yield from filter(None, plugins)

    def loaded_with(self, codebase: Codebase, path: str) -> Iterator[str]:
        if self.rules_for(path).is_test_code(path):
            yield path
            yield from (posixpath.join(folder, "conftest.py") for folder in folders_above(path))

    def import_paths(self, codebase: Codebase, path: str) -> Iterator[str]:
        rules = self.rules_for(path)
        if not rules.is_test_code(path):
            return
        # A test may leave it to a module beside it.
        yield from (
            added
            for each in self._helpers_in(codebase, posixpath.dirname(path))
            for added in codebase.import_setup(each).folders
        )
        # Each is put before those that were imported earlier.
        for folder in folders_above(path):
            conftest = posixpath.join(folder, "conftest.py")
            is_own = folder == posixpath.dirname(path)
            if is_own and posixpath.join(folder, "__init__.py") not in codebase:
                yield folder
            yield from codebase.import_setup(conftest).folders
        yield from rules.settings.pythonpath

    def _helpers_in(self, codebase: Codebase, folder: str) -> list[str]:
        if folder not in self._helpers:
            self._helpers[folder] = [
                path
                for path in (codebase.inside(folder) if folder else ())
                if posixpath.dirname(path) == folder
                if not (path.endswith("conftest.py") or self.rules_for(path).is_file(path))
            ]
        return self._helpers[folder]

    def is_invalidated_by(self, changed: Iterable[str]) -> bool:
        self._helpers.clear()
        if any(self._offers_fixtures(path) != (path in self.fixture_files) for path in changed):
            return True
        touches_settings = any(path.endswith(SETTINGS_FILES) for path in changed)
        # A setting may name a path that has come or gone.
        before, self._paths = self._paths, self._contents.paths
        return (touches_settings or before is not self._paths) and self._rules != _rules_in(self._contents)


def settings_for(codebase: Codebase, path: str) -> PytestSettings:
    discovery_rules = codebase.discovery.rules_for(path)
    assert isinstance(discovery_rules, PytestRules)
    return discovery_rules.settings


def conftests_above(codebase: Codebase, path: str) -> list[str]:
    """Nearest first."""
    paths = (posixpath.join(folder, "conftest.py") for folder in folders_above(path))
    return [each for each in paths if each in codebase]


def plugins_in_settings(codebase: Codebase, path: str) -> list[str]:
    found = (codebase.resolve(name, path) for name in settings_for(codebase, path).plugins)
    return [each for each in found if each and each in codebase]


def fixture_files_near(codebase: Codebase, path: str) -> list[str]:
    """Nearest first."""
    assert isinstance(codebase.discovery, PytestDiscovery)
    return sorted(codebase.discovery.fixture_files, key=lambda each: -len(posixpath.commonpath([each, path])))


def _keywords(decorator: ast.expr) -> list[ast.keyword]:
    return decorator.keywords if isinstance(decorator, ast.Call) else []


def fits_name(name: str, patterns: tuple[str, ...]) -> bool:
    """As `python_classes` and `python_functions` are read: a prefix, or a glob."""
    return name.startswith(patterns) or any(
        fnmatchcase(name, each) for each in patterns if not each.isidentifier()
    )


def fits_file(path: str, patterns: Iterable[str]) -> bool:
    """As `python_files` and `norecursedirs` are read: a glob of the name, or of the path's end."""
    name = posixpath.basename(path)
    return any(
        fnmatchcase(f"/{path}", f"*/{each}") if "/" in each else fnmatchcase(name, each) for each in patterns
    )


def _rules_in(contents: Contents) -> dict[str, PytestRules]:
    """By each folder with settings. A run may start further up, so the names given there count too."""
    found, namings = settings_in(contents), {}
    for folder, settings in found.items():
        above = [found[each] for each in folders_above(settings.file) if each in found]
        namings[folder] = PytestRules(
            sum((each.python_files or () for each in above), _USUAL.files),
            sum((each.python_classes or () for each in above), _USUAL.classes),
            sum((each.python_functions or () for each in above), _USUAL.functions),
            settings,
        )
    return namings
