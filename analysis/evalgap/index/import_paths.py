"""Reads where a project puts its packages: its build settings, and what a file does to `sys.path`."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Final, NamedTuple

from evalgap.files import Contents, Unreadable
from evalgap.index.source import SourceFile, last_name
from evalgap.syntax import nodes_in

BUILD_FILES: Final = ("pyproject.toml", "setup.cfg", "setup.py")
_PACKAGE_DIRS: Final = re.compile(
    r"""package[-_]dir["']?\s*[=:]\s*(?:dict\(|\{)([^})]*)"""  # setuptools, as a dict or an inline table
    r"|\.(?:package-dir|sources|force-include)\]\s*\n([^[]*)"  # setuptools and Hatch, as a table
    r"|package_dir *=[ \t]*((?:\n[ \t]+.*)+)"  # setup.cfg
)
_PAIR: Final = re.compile(r"""([\w./-]+)["']?[ \t]*[=:][ \t]*["']?([\w./-]+)""")
_KEEPS_PATH: Final = (
    "str",
    "Path",
    "abspath",
    "realpath",
    "normpath",
    "fspath",
    "resolve",
    "absolute",
    "as_posix",
)


def renamed_packages(contents: Contents) -> dict[str, str]:
    """The folders that are installed under another name, by that name."""
    found = {}
    for path in contents.linkable:
        if path.endswith(BUILD_FILES):
            with suppress(Unreadable):
                for table in _PACKAGE_DIRS.finditer(contents.text(path)):
                    for pair in _PAIR.findall(table[table.lastindex or 0]):
                        # Hatch names the folder first.
                        name, folder = pair[::-1] if table[0].startswith((".s", ".f")) else pair
                        found[name] = posixpath.normpath(posixpath.join(posixpath.dirname(path), folder))
    return found


class ImportSetup(NamedTuple):
    """What a file does to later imports. Paths are from the root."""

    folders: tuple[str, ...] = ()
    """Those that it puts on `sys.path`, as they then stand."""
    modules: tuple[tuple[str, str], ...] = ()
    """The names that it may put in `sys.modules`, each with a file or a folder."""
    mocked: tuple[str, ...] = ()
    """The names that it always puts there, with a mock."""


def import_setup(file: SourceFile) -> ImportSetup:
    if not any(each in file.text for each in ("sys.path", "syspath_prepend", "sys.modules[")):
        return ImportSetup()
    modules: list[tuple[str, str]] = []
    names: dict[str, list[str]] = {"__file__": [f"/{file.path}"]}
    folders: list[str] = []
    statements = (each for each in nodes_in(file.parsed.tree) if isinstance(each, ast.stmt))
    for node in sorted(statements, key=lambda each: each.lineno):
        match getattr(node, "value", None):
            # As `spec_from_file_location` is called, and most helpers that wrap it.
            case ast.Call(_, [ast.Constant(str(module)), place, *_]) if "sys.modules[" in file.text:
                modules += ((module, _from_root(each)) for each in _paths(place, names))
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.For(ast.Name(name), value):
                names[name] = list(_paths(value, names))
            case ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                names[name] = list(_paths(value, names))
            case ast.Assign([ast.Subscript(ast.Attribute(ast.Name("sys"), "path"))], value):
                folders[:0] = _paths(value, names)
            case ast.Expr(ast.Call(ast.Attribute(receiver, method), [*_, value])):
                if method == "syspath_prepend" or (method == "insert" and last_name(receiver) == "path"):
                    folders[:0] = list(_paths(value, names))[::-1]
                elif method in ("append", "extend") and last_name(receiver) == "path":
                    folders += _paths(value, names)
    # A repeat changes no import, and any change here makes the analysis start again.
    return ImportSetup(
        tuple(dict.fromkeys(map(_from_root, folders))), tuple(dict.fromkeys(modules)), tuple(_mocked(file))
    )


def _mocked(file: SourceFile) -> Iterator[str]:
    for node in file.parsed.tree.body:
        match node:
            case ast.Assign(
                [ast.Subscript(ast.Attribute(_, "modules"), ast.Constant(str(name)))], ast.Call(made)
            ):
                if last_name(made).endswith("Mock"):
                    yield name


def _from_root(path: str) -> str:
    return posixpath.normpath(f"/{path.lstrip('/')}").lstrip("/")


def _paths(node: ast.expr, names: Mapping[str, list[str]]) -> Iterator[str]:
    """What an expression of `pathlib` or `os.path` comes to. A list or a loop's variable has several."""

    def joined(*parts: ast.expr) -> list[str]:
        whole = [""]
        for part in parts:
            whole = [posixpath.join(start, end) for start in whole for end in _paths(part, names)][:64]
        return whole

    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.Name(name):
            yield from names.get(name, ())
        case ast.List(items) | ast.Tuple(items):
            yield from (each for item in items for each in _paths(item, names))
        case ast.BinOp(left, ast.Div(), right):
            yield from joined(left, right)
        case ast.BinOp(left, ast.Add(), ast.Constant(str(end))):
            yield from (each + end for each in _paths(left, names))
        case ast.Attribute(_, "pardir"):
            yield ".."
        case ast.Attribute(inner, "parent"):
            yield from joined(inner, ast.Constant(".."))
        case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(levels))):
            yield from joined(inner, ast.Constant("../" * min(levels + 1, 64)))
        case ast.Call(function, arguments):
            name, receiver = last_name(function), getattr(function, "value", function)
            if name == "dirname":
                yield from joined(*arguments, ast.Constant(".."))
            elif name in ("getcwd", "cwd"):
                yield ""
            elif name == "joinpath":
                yield from joined(receiver, *arguments)
            elif name == "join" or name in _KEEPS_PATH:
                yield from joined(*(arguments or [receiver]))
