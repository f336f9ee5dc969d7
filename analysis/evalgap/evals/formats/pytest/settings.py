"""Reads what pytest's configuration files say about which tests to collect."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from glob import escape as escape_glob
from typing import Any, Final

from evalgap.files import Contents, Unreadable

SETTINGS_FILES: Final = (
    "pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg",
)  # fmt: skip
"""In pytest's order of precedence."""

_LISTS: Final = ("python_files", "python_classes", "python_functions", "norecursedirs")
_OPTIONS: Final = (
    "--ignore",
    "--ignore-glob",
    "--deselect",
    "-k",
    "-m",
    "-o",
    "--override-ini",
    "-p",
    "--doctest-glob",
)
MAKES_THREADS_FAIL: Final = re.compile(
    r"""(\b|-W)error(::[\w.]*(Thread\w*|\b|Pytest|User)Warning)?(['"\s]|$)"""
)
_ENTRY_POINTS: Final = re.compile(
    r"""pytest11["']?\]?\s*=?\s*\n((?:[ \t]*["']?[\w.-]+["']? *= *["']?[\w.]+["']?\n)+)"""
)
_FLAG: Final = re.compile(r"-[qvsxl]+|-\w.+|--.+=.*|--(verbose|quiet|strict.*|doctest-modules)")
"""An argument that takes no value after it."""


@dataclass(frozen=True, slots=True)
class PytestSettings:
    """Paths are relative to the root. None means that pytest's default applies."""

    folder: str = ""
    file: str = ""
    python_files: tuple[str, ...] | None = None
    python_classes: tuple[str, ...] | None = None
    python_functions: tuple[str, ...] | None = None
    norecursedirs: tuple[str, ...] | None = None
    starts: tuple[str, ...] = ()
    """Globs of where a plain run starts to collect, if not at `folder`."""
    ignored: tuple[str, ...] = ()
    """Globs."""
    deselected: tuple[str, ...] = ()
    """The beginnings of node ids."""
    keywords: str = ""
    markers: str = ""
    collects_only: bool = False
    pythonpath: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()
    """Modules that `-p` or the project's own entry points load."""
    doctests_modules: bool = False
    doctest_globs: tuple[str, ...] = ("test*.txt",)
    threads_can_fail: bool = False
    """Whether the warning for a thread's exception is an error."""


def settings_in(contents: Contents) -> dict[str, PytestSettings]:
    """By folder. A file that cannot be read sets nothing."""
    found: dict[str, PytestSettings] = {}
    files = [path for path in contents.linkable if path.endswith(SETTINGS_FILES)]
    for name in SETTINGS_FILES:
        for path in files:
            folder, base = posixpath.split(path)
            if base == name and folder not in found:
                with suppress(Unreadable, ValueError, RecursionError):
                    if (table := _table(name, contents.text(path))) is not None:
                        found[folder] = _settings(path, table, contents.paths)
    for path in files:
        with suppress(Unreadable):
            if "pytest11" in (text := contents.text(path)) and (listed := _ENTRY_POINTS.search(f"{text}\n")):
                folder, names = posixpath.dirname(path), re.findall(r"""= *["']?([\w.]+)""", listed[1])
                settings = found.get(folder, PytestSettings(folder, path))
                found[folder] = replace(settings, plugins=(*settings.plugins, *names))
    return found


def _table(name: str, text: str) -> Mapping[str, Any] | None:
    """pytest's part of a file, or None if it has none. Raises ValueError."""
    import configparser
    import tomllib

    otherwise: dict[str, Any] | None = {} if "pytest" in name else None
    if "pytest" not in text:
        return otherwise
    if name.endswith(".toml"):
        table: Any = tomllib.loads(text)
        for key in ("tool", "pytest") if name == "pyproject.toml" else ("pytest",):
            table = table.get(key) if isinstance(table, dict) else None
        table = table.get("ini_options", table) if isinstance(table, dict) else None
        return table if isinstance(table, dict) else otherwise
    parser = configparser.RawConfigParser(strict=False, allow_no_value=True)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError) as error:
        raise ValueError from error
    section = "tool:pytest" if name == "setup.cfg" else "pytest"
    return dict(parser[section]) if section in parser else otherwise


def _settings(file: str, table: Mapping[str, Any], paths: Sequence[str]) -> PytestSettings:
    folder = posixpath.dirname(file)
    options, named = _options(_words(table.get("addopts")))
    table = {**table, **dict(each.partition("=")[::2] for each in options["-o"] + options["--override-ini"])}

    def existing(globs: Sequence[str]) -> tuple[str, ...]:
        """pytest passes over a start that does not exist."""
        starts = (from_root(folder, each.partition("::")[0]) for each in globs)
        return tuple(start for start in starts if any(is_within(path, start) for path in paths))

    lists: dict[str, Any] = {key: _words(table[key]) for key in _LISTS if key in table}
    return PytestSettings(
        folder,
        file,
        **lists,
        starts=existing(named) or existing(_words(table.get("testpaths"))),
        ignored=(
            *(from_root(folder, escape_glob(each)) for each in options["--ignore"]),
            *(from_root(folder, each) for each in options["--ignore-glob"]),
        ),
        deselected=tuple(options["--deselect"]),
        keywords=(options["-k"] or [""])[-1],
        markers=(options["-m"] or [""])[-1],
        collects_only=not options.keys().isdisjoint(("--co", "--collect-only", "--collectonly")),
        pythonpath=tuple(
            posixpath.normpath(posixpath.join("/", folder, each)).lstrip("/")
            for each in _words(table.get("pythonpath"))
        ),
        plugins=tuple(options["-p"]),
        doctests_modules="--doctest-modules" in options,
        doctest_globs=tuple(options["--doctest-glob"]) or ("test*.txt",),
        threads_can_fail=bool(
            MAKES_THREADS_FAIL.search(f"{table.get('filterwarnings')} {table.get('addopts')}")
        ),
    )


def _words(value: object) -> tuple[str, ...]:
    return tuple(map(str, value) if isinstance(value, list) else shlex.split(str(value or "")))


def _options(arguments: Sequence[str]) -> tuple[defaultdict[str, list[str]], list[str]]:
    """The values of each option, and the arguments that belong to none."""
    options, positional = defaultdict[str, list[str]](list), []
    rest, may_be_value = iter(arguments), False
    for argument in rest:
        if not argument.startswith("-"):
            positional += [] if may_be_value else [argument]
            may_be_value = False
            continue
        name, value = (
            argument.partition("=")[::2] if argument.startswith("--") else (argument[:2], argument[2:])
        )
        options[name].append(next(rest, "") if argument in _OPTIONS else value.removeprefix("="))
        may_be_value = argument not in _OPTIONS and not _FLAG.fullmatch(argument)
    return options, positional


def from_root(folder: str, glob: str) -> str:
    return posixpath.normpath(posixpath.join(escape_glob(folder), glob))


def is_within(path: str, start: str) -> bool:
    return start == "." or any(
        fnmatchcase(f"{path}/", f"{each}/*") for each in {start, start.replace("**/", "")}
    )
