"""What an eval's temporary folders hold. That is known until code which is not followed may change it."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import Final

from evalgap.interpreter import logic
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import TEMPORARY_FILES, Machine, Note
from evalgap.interpreter.values import (
    AROUND,
    MISSING,
    UNKNOWN,
    Many,
    Map,
    Marker,
    Text,
    Unknown,
    Value,
    contents_of,
    hints_of,
    text,
)
from evalgap.interpreter.values.entities import (
    Call,
    External,
    Function,
    Instance,
    LibraryClass,
    Manager,
    Partial,
)

LIBRARY: Final = Library()
PREFIX: Final = "/tmp/pytest-"
"""How the made-up path of each folder starts."""
FOLDER: Final = Marker("folder")
_DIRECTORY: Final = LibraryClass("TemporaryDirectory")
_MADE: Final = Note(list[str])
_CHANGES_FILES: Final = re.compile(
    r"write_(text|bytes)|touch|mkdir|makedirs|unlink|rmdir|rmtree|rename|l?chmod|(sym|hard)link(_to)?|chdir"
    r"|(os|shutil|aiofiles)\.(?!path\.|get|environ|listdir|scandir|walk|l?stat|access|which).*"
)
_ONLY_READS: Final = re.compile(
    r"(os\.path|re|difflib|fnmatch|glob|shlex|logging|json|hashlib|mimetypes|builtins)\..*"
    r"|(os\.)?(l?stat|listdir|scandir|walk|access)|is_\w+|iterdir|read_\w+|r?glob|exists|resolve|relative_to"
    r"|with_\w+|as_\w+|match|samefile|debug|info|warning|error|exception"
)
_TESTS: Final = {
    "os.path.exists": ("file", "folder"),
    "os.path.lexists": ("file", "folder"),
    "os.path.isfile": ("file",),
    "os.path.isdir": ("folder",),
}


def new_folder(vm: Machine) -> str:
    """The path of a fresh, empty folder. It has no digit or word that an assertion might look for."""
    if type(files := vm.patched.vars.get(TEMPORARY_FILES)) is not Map:
        vm.heap.write(vm.patched, TEMPORARY_FILES, files := vm.new_dict({}))
    made = vm.note(_MADE)
    made.append(path := PREFIX + "q" * (len(made) + 1))
    vm.heap.write(files, path, FOLDER)
    return path


def _files_around(vm: Machine, path: Value) -> Map | None:
    """What is known of the folder that a path lies in. An agent's own choices may change anything."""
    files = vm.patched.vars.get(TEMPORARY_FILES)
    if type(path) is not str or type(files) is not Map or vm.runs or vm.doubts or vm.lenient:
        return None
    return files if files.vars.get("/".join(posixpath.normpath(path).split("/")[:3])) is FOLDER else None


def may_be_link(vm: Machine, path: str) -> bool:
    return path.startswith(PREFIX) and _files_around(vm, path.partition("/..")[0]) is None


def entry_at(vm: Machine, path: Value) -> Value:
    """A file's text, `FOLDER`, None if nothing is there, or else `UNKNOWN`."""
    if (files := _files_around(vm, path)) is None:
        return UNKNOWN
    for visit in vm.visits:
        visit.is_used |= visit is not vm.heap.author
    entry = files.vars.get(posixpath.normpath(path), MISSING)
    if entry is MISSING:
        return None
    if entry is FOLDER or isinstance(entry, str | Text):
        return entry
    is_file = type(entry) is not Many and all(isinstance(each, str | Text) for each in vm.choices(entry))
    return entry if is_file else UNKNOWN


def paths_in(vm: Machine, folder: Value) -> list[str] | None:
    """All that lies under a folder, at any depth. None if that is not known."""
    if entry_at(vm, folder) is not FOLDER or (files := _files_around(vm, folder)) is None:
        return None
    inside = (each for each in files.vars if str(each).startswith(f"{posixpath.normpath(folder)}/"))
    entries = {each: entry_at(vm, each) for each in inside}
    is_known = all(each is not UNKNOWN for each in entries.values())
    return sorted(path for path, each in entries.items() if each is not None) if is_known else None


def is_kind(vm: Machine, path: Value, kinds: tuple[str, ...]) -> Value:
    entry = entry_at(vm, path)
    if entry is UNKNOWN:
        return UNKNOWN
    return entry is not None and ("folder" if entry is FOLDER else "file") in kinds


def write(vm: Machine, path: Value, entry: Value, makes_parents: bool = False) -> None:
    """Puts text or a `FOLDER` at a path, or with `MISSING` removes what is there."""
    if type(path) is str and not path.startswith(PREFIX):
        return
    if (files := _files_around(vm, path)) is None:
        vm.forget_files()
        return
    path = posixpath.normpath(path)
    if makes_parents and entry_at(vm, posixpath.dirname(path)) is None:
        write(vm, posixpath.dirname(path), FOLDER, makes_parents)
    kinds = ("folder",) if entry is FOLDER else ("file",)
    is_free = entry_at(vm, path) is None or is_kind(vm, path, kinds) is True
    if is_free and entry_at(vm, posixpath.dirname(path)) is FOLDER:
        vm.heap.write(files, path, entry)
    elif entry is not FOLDER or files.vars.get(path) is not FOLDER:
        vm.forget_files()


def _spelling(vm: Machine, path: Value) -> Value:
    path = vm.plain(path)
    return vm.plain(path.vars.get("path", UNKNOWN)) if type(path) is Instance else path


def _as_read(vm: Machine, call: Call) -> Value:
    """What `write_text` leaves for a later read."""
    content, encoding = vm.plain(call.get(0, "data")), call.get(1, "encoding")
    is_plain = encoding in (None, "utf-8", "utf8") and "newline" not in call.kwargs
    is_kept = is_plain and isinstance(content, str | Text) and "\r" not in "".join(hints_of([content]))
    return content if is_kept else text.concat([Many(content)])


@LIBRARY.on_unmodelled.append
def _on_call(vm: Machine, callee: Value, call: Call) -> Value:
    """Follows what a call does to the files. These have no models, since they act outside the process."""
    name = callee.name if type(callee) in (External, Unknown) else ""
    if name in ("tempfile.mkdtemp", "tempfile.TemporaryDirectory") and vm.is_eval and not vm.inside_unit:
        if call.args or call.kwargs:
            vm.forget_files()
            return MISSING
        folder = new_folder(vm)
        return folder if name.endswith("mkdtemp") else vm.new_instance(_DIRECTORY, name=folder)
    if vm.patched.vars.get(TEMPORARY_FILES) is None:
        return MISSING
    receiver = callee.of if type(callee) is Unknown else None
    path = _spelling(vm, receiver or call.get(0))
    is_path = type(receiver) is Instance and getattr(receiver.cls, "name", "") == "Path"
    if name in _TESTS and (answer := is_kind(vm, path, _TESTS[name])) is not UNKNOWN:
        return answer
    if is_path and name in ("write_text", "write_bytes", "touch"):
        write(vm, path, _as_read(vm, call) if name == "write_text" else text.ANY_TEXT)
    elif (is_path and name == "mkdir") or name in ("os.mkdir", "os.makedirs"):
        write(vm, path, FOLDER, name == "os.makedirs" or logic.truth(vm, call.get(1, "parents")) is True)
    elif (is_path and name == "unlink") or name in ("os.remove", "os.unlink"):
        write(vm, path, MISSING)
    elif _may_change_files(vm, name, callee, call):
        vm.forget_files()
    return MISSING


def _remove_afterwards(vm: Machine, call: Call) -> Value:
    def around(block: Callable[[Value], None]) -> None:
        block(call.this.vars["name"])
        vm.forget_files()

    return Manager(around)


_DIRECTORY.method(AROUND)(_remove_afterwards)


def _may_change_files(vm: Machine, name: str, callee: Value, call: Call) -> bool:
    if _CHANGES_FILES.fullmatch(name):
        return True
    if _ONLY_READS.fullmatch(name):
        return False
    given = [callee, *call.args, *call.spread, *call.kwargs.values()]
    library = callee.package if type(callee) is External else getattr(callee, "library", "")
    if vm.library.is_unknown(library):
        # It may find the folder in the environment.
        given += (value for key, value in vm.patched.vars.items() if key is not TEMPORARY_FILES)
    return _may_lead_to_folder(given)


def _may_lead_to_folder(values: Sequence[Value]) -> bool:
    for _ in range(5):
        if any(PREFIX in hint for hint in hints_of(values, 0)):
            return True
        inner: dict[int, Value] = {}
        for value in values:
            if type(value) in (Function, Partial) or (type(value) is Unknown and (value.lost or value.holds)):
                return True
            parts = value.vars.values() if isinstance(value, Instance) else contents_of(value)
            inner |= {id(each): each for each in ([value.of] if type(value) is Unknown else parts)}
        values = list(inner.values())
    return False
