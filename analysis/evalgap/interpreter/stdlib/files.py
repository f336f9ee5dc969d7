"""Models of paths and files. Only files in scope, and temporary ones, can be read."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Final

from evalgap.files import Unreadable
from evalgap.index.codebase import folders_above, paths_below
from evalgap.index.source import Dependency, ReadKind
from evalgap.interpreter.execution import objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine, Note
from evalgap.interpreter.stdlib import temporary
from evalgap.interpreter.values import (
    UNKNOWN,
    Many,
    Text,
    Value,
    derived,
    text,
)
from evalgap.interpreter.values.entities import Call, is_a

LIBRARY: Final = Library(is_harmless=True)
PATH: Final = LIBRARY.define("pathlib:Path", "pathlib:PurePath", "pathlib:PurePosixPath")
FILE: Final = LIBRARY.define("io:TextIOWrapper")
FILES_READ: Final = Note(list[str])
"""The repository's files that the code has opened, in order."""
FILE.is_harmless = False


def locate(vm: Machine, path: Value) -> str | None:
    """The file of the repository that a path names. `__file__` starts at the root with a slash."""
    path = _spelling(vm, path)
    if type(path) is not str or not vm.scope:
        return None
    name = posixpath.basename(posixpath.normpath(path))
    vm.dependencies.add(Dependency(ReadKind.NAME, name.removesuffix(".py")))
    # The working directory is not known, so any folder above the code may be it.
    starts = [""] if path.startswith("/") else folders_above(vm.scope.module.file.path)[::-1]
    candidates = (posixpath.normpath(posixpath.join(start, path)).lstrip("/") for start in starts)
    return next((each for each in candidates if vm.codebase.contents.can_link(each)), None)


def read_file(vm: Machine, path: Value) -> Value:
    vm.risks += 1
    entry = temporary.entry_at(vm, _spelling(vm, path))
    if entry is None or entry is temporary.FOLDER:
        vm.throw(vm.error("IsADirectoryError" if entry else "FileNotFoundError", text.ANY_TEXT))
    if entry is not UNKNOWN:
        return entry
    if (found := locate(vm, path)) is None:
        return text.ANY_TEXT
    vm.dependencies.add(Dependency(ReadKind.TEXT, found))
    try:
        content = vm.codebase.contents.text(found)
    except Unreadable:
        return text.ANY_TEXT
    vm.note(FILES_READ).append(found)
    return content


def _spelling(vm: Machine, path: Value) -> Value:
    return vm.plain(vm.lift(lambda case: case.vars.get("path", UNKNOWN) if is_a(case, PATH) else case, path))


def new_path(vm: Machine, spelling: Value) -> Value:
    return vm.new_instance(PATH, path=_tidied(spelling))


def _tidied(spelling: Value) -> Value:
    return str(PurePosixPath(spelling)) if type(spelling) is str else spelling


@LIBRARY.function("os.path:join")
def _joined(vm: Machine, call: Call) -> Value:
    parts = [_spelling(vm, part) for part in call.args]
    if parts and all(type(part) is str for part in parts):
        parts = [posixpath.join(*parts)]
    pieces = [piece for part in parts for piece in ("/", part)][1:]
    return text.concat([*pieces, derived(*call.spread)] if call.is_open else pieces or ["."])


@PATH.method("__init__")
def _init(vm: Machine, call: Call) -> Value:
    vm.heap.write(call.this, "path", _tidied(_joined(vm, call)))


@PATH.method("__truediv__", "joinpath")
def _child(vm: Machine, call: Call) -> Value:
    return new_path(vm, _joined(vm, Call([call.this, *call.args], {}, None, call.is_open, call.spread)))


@PATH.method("resolve", "absolute", "expanduser")
def _resolved(vm: Machine, call: Call) -> Value:
    return new_path(vm, _absolute(vm, Call([call.this], {})))


@LIBRARY.function("os.path:abspath", "os.path:realpath", "os.path:expanduser", "os:fspath")
def _absolute(vm: Machine, call: Call) -> Value:
    path = _spelling(vm, call.get(0))
    vm.risks += 1
    if type(path) is str and path.startswith("/") and not temporary.may_be_link(vm, path):
        return posixpath.normpath(path)
    return path if type(path) is Text else text.concat([Many(path)])


@PATH.method("__str__", "as_posix", "__fspath__")
def _as_text(vm: Machine, call: Call) -> Value:
    return objects.to_text(vm, call.this.vars.get("path", UNKNOWN))


@LIBRARY.function("os.path:dirname")
def _folder(vm: Machine, call: Call) -> Value:
    path = _spelling(vm, call.get(0))
    return posixpath.dirname(path) if type(path) is str else text.concat([Many(path)])


@PATH.getter("parent")
def _parent(vm: Machine, this: Value) -> Value:
    return new_path(vm, _folder(vm, Call([this], {})))


@PATH.getter("parents")
def _parents(vm: Machine, this: Value) -> Value:
    path = this.vars.get("path")
    if type(path) is not str:
        return UNKNOWN
    return (*(new_path(vm, str(each)) for each in PurePosixPath(path).parents), Many(UNKNOWN))


@PATH.getter("parts")
def _parts(vm: Machine, this: Value) -> Value:
    """Where an absolute path starts is made up, so only a relative one's are known."""
    path = this.vars.get("path")
    return PurePosixPath(path).parts if type(path) is str and not path.startswith("/") else derived(path)


@PATH.method("with_name")
def _sibling(vm: Machine, call: Call) -> Value:
    return _child(vm, Call(call.args, {}, _parent(vm, call.this)))


def _name_part(part: str, vm: Machine, this: Value) -> Value:
    path = this.vars.get("path")
    return getattr(PurePosixPath(path), part) if type(path) is str else text.concat([Many(path)])


for _part in ("name", "stem", "suffix", "drive", "root"):
    PATH.getter(_part)(partial(_name_part, _part))


def _files_at(vm: Machine, path: Value) -> Sequence[str]:
    """The repository's files at or under a path that starts from `__file__`."""
    place = posixpath.normpath(path).strip("/") if type(path) is str and path.startswith("/") else ""
    if not place:
        return []
    names = (f"{place}/", posixpath.basename(place).removesuffix(".py"))
    vm.dependencies.update(Dependency(ReadKind.NAME, name) for name in names)
    contents = vm.codebase.contents
    return [place] if contents.can_link(place) else paths_below(place, contents.linkable)


def _exists(kinds: tuple[str, ...], vm: Machine, call: Call) -> Value:
    """What the repository lacks may be made when the code runs, unless the code is on its way up to it."""
    path = _spelling(vm, call.this)
    if (answer := temporary.is_kind(vm, path, kinds)) is not UNKNOWN:
        return answer
    if found := _files_at(vm, path):
        return ("file" if posixpath.normpath(path) == f"/{found[0]}" else "folder") in kinds
    parts = path.split("/") if type(path) is str and path.startswith("/") else []
    is_in_repository = len(parts) > 2 and _files_at(vm, f"/{parts[1]}")
    higher_up = ("/".join(["", *parts[start:]]) for start in range(2, len(parts)))
    return False if is_in_repository and any(_files_at(vm, each) for each in higher_up) else UNKNOWN


for _name, _kinds in {"exists": ("file", "folder"), "is_file": ("file",), "is_dir": ("folder",)}.items():
    PATH.method(_name)(partial(_exists, _kinds))


@PATH.method("is_absolute")
def _is_absolute(vm: Machine, call: Call) -> Value:
    path = _spelling(vm, call.this)
    return path.startswith("/") if type(path) is str else derived(path)


@PATH.method("is_relative_to")
def _is_inside(vm: Machine, call: Call) -> Value:
    """Only a temporary folder's place is known."""
    path, folder = (_spelling(vm, each) for each in (call.this, call.get(0)))
    is_known = type(path) is str and type(folder) is str and folder.startswith(temporary.PREFIX)
    return PurePosixPath(path).is_relative_to(folder) if is_known else derived(path, folder)


@PATH.method("is_symlink")
def _is_link(vm: Machine, call: Call) -> Value:
    return UNKNOWN if temporary.entry_at(vm, _spelling(vm, call.this)) is UNKNOWN else False


def _glob(is_recursive: bool, vm: Machine, call: Call) -> Value:
    folder, pattern = _spelling(vm, call.this), vm.plain(call.get(0, "pattern"))
    is_deep = is_recursive or str(pattern).startswith("**/")
    name = re.fullmatch(r"(?:\*\*/)?((?!\*\*)[^/]+)", pattern) if type(pattern) is str else None
    if name and (held := temporary.paths_in(vm, folder)) is not None:
        near = (each for each in held if is_deep or posixpath.dirname(each) == posixpath.normpath(folder))
        return vm.new_list(new_path(vm, each) for each in near if PurePosixPath(each).match(name[1]))
    wanted = re.fullmatch(r"(?:\*\*/)?\*(\.(?!py$)\w+)", pattern) if type(pattern) is str else None
    found = [
        f"/{each}"
        for each in (_files_at(vm, folder) if wanted else ())
        if wanted
        and each.endswith(wanted[1])
        and (is_deep or posixpath.dirname(f"/{each}") == posixpath.normpath(folder))
    ]
    vm.risks += 1
    return vm.new_list(new_path(vm, each) for each in sorted(found)) if found else derived(folder, pattern)


PATH.method("glob")(partial(_glob, False))
PATH.method("rglob")(partial(_glob, True))


@PATH.method("read_text")
def _read_text(vm: Machine, call: Call) -> Value:
    return read_file(vm, call.this)


@LIBRARY.function("builtins:open")
def _open(vm: Machine, call: Call) -> Value:
    path, mode = call.get(0, "file"), vm.plain(call.get(1, "mode", default="r"))
    if mode not in ("r", "rt", "rb"):
        temporary.write(vm, _spelling(vm, path), text.ANY_TEXT)
    content = read_file(vm, path)
    is_bytes = mode == "rb" and temporary.entry_at(vm, _spelling(vm, path)) is not UNKNOWN
    return vm.new_instance(FILE, content=derived(content) if is_bytes else content)


@PATH.method("open")
def _open_path(vm: Machine, call: Call) -> Value:
    return _open(vm, Call([call.this, *call.args], call.kwargs))


@FILE.method("read")
def _read(vm: Machine, call: Call) -> Value:
    content = call.this.vars.get("content", UNKNOWN)
    return text.concat([Many(content)]) if call.args else content


@FILE.method("__iter__", "readlines")
def _lines(vm: Machine, call: Call) -> Value:
    content = _read(vm, call)
    if type(content) is not str:
        return vm.new_list([Many(text.ANY_TEXT)])
    return vm.new_list(re.findall(r".*\n|.+", content))
