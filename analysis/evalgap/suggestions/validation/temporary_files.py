"""Tells which uses of a file stay in the test's own `tmp_path`, and so need no mock."""

from __future__ import annotations

import ast
import posixpath
import re
from typing import Final, NamedTuple

from evalgap.index.source import last_name
from evalgap.interpreter.stdlib import temporary
from evalgap.interpreter.stdlib.files import FILE, PATH
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.interpreter.values.entities import is_a
from evalgap.suggestions.simulation.library_models import path_text
from evalgap.suggestions.simulation.simulator import ProgramPoint

TEMPORARY_FOLDER: Final = re.compile(rf"{temporary.PREFIX}\w+/?")
"""The interpreter's made-up name for it, which no assertion may quote."""
QUERIES: Final = ("exists", "lexists", "is_file", "is_dir", "is_symlink", "isfile", "isdir")
LISTINGS: Final = ("iterdir", "listdir", "glob", "rglob")
READS: Final = ("read_text", "read_bytes", "open", "stat", "getsize", *LISTINGS)
_WRITES: Final = ("write_text", "write_bytes", "touch", "mkdir", "makedirs", "open")
_FUNCTIONS: Final = re.compile(r"open|os\.(makedirs|listdir)|os\.path\.(l?exists|isfile|isdir|getsize)")
"""These take the path first. The others are methods of a `Path`."""


class FileUse(NamedTuple):
    action: str
    path: Value
    entry: Value
    """What is there before it, as `temporary.entry_at` tells."""
    has_folder: bool
    pattern: str = "*"
    """What a listing looks for."""

    @property
    def is_temporary(self) -> bool:
        return self.entry is not UNKNOWN

    def succeeds(self, node: ast.Call) -> bool:
        """Or fails in a way that the interpreter foresees."""
        options = {each.arg for each in node.keywords}
        if self.action in ("mkdir", "makedirs"):
            if self.entry is not None:
                return self.entry is temporary.FOLDER and "exist_ok" in options
            return self.has_folder or self.action == "makedirs" or "parents" in options
        if self.action in _WRITES:
            return self.has_folder and self.entry is not temporary.FOLDER
        if self.action in (*QUERIES, "read_text"):
            return True
        return self.entry is None or (self.entry is temporary.FOLDER) == (self.action in LISTINGS)


def file_use(point: ProgramPoint, node: ast.AST) -> FileUse | None:
    """For a call of the standard library that looks at, reads or writes one file."""
    if not isinstance(node, ast.Call) or (action := last_name(node)) not in (*QUERIES, *READS, *_WRITES):
        return None
    if isinstance(node.func, ast.Attribute) and is_a(point.value(node.func.value), PATH):
        written = node.func.value
    elif _FUNCTIONS.fullmatch(ast.unparse(node.func)) and node.args and _is_standard(point, node.func):
        written = node.args[0]
    else:
        return None
    vm = point.vm
    path = path_text(vm, point.value(written))
    if type(path) is not str or ".." in path.split("/"):
        return FileUse(action, path, UNKNOWN, False)
    pattern = point.value(node.args[0]) if action.endswith("glob") and node.args else "*"
    point.vm.heap.restore(point.version)
    entry, folder = (temporary.entry_at(vm, each) for each in (path, posixpath.dirname(path)))
    return FileUse(action, posixpath.normpath(path), entry, folder is temporary.FOLDER, str(pattern))


def _is_standard(point: ProgramPoint, function: ast.expr) -> bool:
    name = getattr(point.value(function), "name", None)
    return name == ast.unparse(function)


def asks_a_mocked_stat(point: ProgramPoint, written: ast.expr) -> bool:
    """A real `is_file` calls `stat`, and chokes on what a mock gives."""
    if not isinstance(written, ast.Attribute) or written.attr not in QUERIES:
        return False
    is_real = is_a(point.value(written.value), PATH) and type(point.value(written)) is not Mock
    return is_real and type(point.value(ast.Attribute(written.value, "stat"))) is Mock


def stays_in_temporary_folder(point: ProgramPoint, callee: str) -> bool:
    node = point.node
    if not isinstance(node, ast.Call) or callee != last_name(node):
        return False
    if use := file_use(point, node):
        # With a guard broken, the test is meant to fail.
        return use.is_temporary and (bool(point.vm.stand_ins) or use.succeeds(node))
    is_json = ast.unparse(node.func) in ("json.load", "json.dump")
    holders = node.args if is_json else [node.func.value] if isinstance(node.func, ast.Attribute) else []
    # Where this test opened a file, that call is judged.
    return any(is_a(file := point.value(each), FILE) and file.owner is None for each in holders)
