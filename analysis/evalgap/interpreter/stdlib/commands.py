"""Works out which of the repository's programs a command line starts, or which files it may run."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

from evalgap.index.imports import imports_in
from evalgap.index.source import Dependency, FunctionKey, ReadKind, SourceFile
from evalgap.interpreter.execution import containers, objects
from evalgap.interpreter.execution.modules import find_module
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.files import PATH, locate
from evalgap.interpreter.values import UNKNOWN, Many, Text, Value, hints_of, present
from evalgap.interpreter.values.entities import LocalModule, is_a

ANY_WORDS: Final = (Many(UNKNOWN),)
_PYTHON: Final = re.compile(r"(python|pypy)[\d.]*(\.exe)?|py")
_RUNNERS: Final = ("uv", "poetry", "pdm", "pipenv", "hatch", "rye", "pixi", "coverage")
"""Their `run` takes a command, a script or `-m`."""
_PREFIXES: Final = ("env", "exec", "nohup", "uvx")
_TAKES_VALUE: Final = re.compile(
    r"-[WXp]|--(project|directory|python|with(-\w+)?|extra|group|package|env-file|from|index|source|rcfile)"
)
_SHELL_SYNTAX: Final = re.compile(r"[|&;]+|\d?[<>].*")
_RUNS_NO_PYTHON: Final = re.compile(
    r"git|gh|cat|cp|mv|rm|ls|echo|head|tail|wc|diff|grep|rg|sed|chmod|touch|tar|zip|pip3?|ruff|black|isort"
    r"|flake8|pylint|mypy|pyright|bandit|py_compile|compileall|twine|[Pp]y[Ii]nstaller|nuitka|cxfreeze"
)
_NAMES_CODE: Final = re.compile(r"(\w+(\.\w+)*):[\w.()]+|\w+(\.\w+)+")


@dataclass(frozen=True, slots=True)
class Program:
    path: str
    arguments: tuple[Value, ...] = ()
    function: str = ""
    """What a console script calls. With none, the file is run as `__main__`."""
    served: tuple[str, ...] = ()
    """If a library's command starts a server that the file defines, the names that it may have."""


def words_in(vm: Machine, command: Value) -> list[Value]:
    """The words of a list, or of a string as a shell would split it."""
    if is_a(command := vm.plain(command), PATH):
        return [_as_word(vm, command)]
    if not isinstance(command, str | Text):
        return [_as_word(vm, each) for each in containers.items_of(vm, command)]
    parts = (command,) if isinstance(command, str) else command.parts
    try:
        split = shlex.split("".join("\0" if part is None else part for part in parts))
    except ValueError:
        return [Many(command)]
    return [_with_holes(word, hints_of([command])) if "\0" in word else word for word in split]


def _as_word(vm: Machine, value: Value) -> Value:
    value = vm.plain(value)
    return objects.to_text(vm, value) if is_a(value, PATH) else value


def _with_holes(word: str, hints: frozenset[str]) -> Text:
    return Text(tuple(None if part == "\0" else part for part in re.split("(\0)", word) if part), hints)


def _name(word: Value) -> str:
    """The name of the program that a word stands for, wherever it is installed. Empty if it is not known."""
    if type(word) is str:
        return posixpath.basename(word)
    if isinstance(word, Text):
        end = word.parts[-1] or ""
        return posixpath.basename(end) if "/" in end else ""
    # As `shutil.which` gives it.
    hints = hints_of([word])
    return posixpath.basename(next(iter(hints))) if len(hints) == 1 else ""


def program_in(vm: Machine, words: Sequence[Value], folder: Value = None) -> Program | None:
    """The program of the repository that these words start. `folder` is the working directory, if given."""
    if not words or type(words[0]) is Many or any(_is(_SHELL_SYNTAX, each) for each in words):
        return None
    first, *rest = words
    name = _name(first)
    if name in _PREFIXES or "=" in name:
        return program_in(vm, _without_options(rest), folder)
    if _is_runner(vm, name) and (rest := _without_options(rest))[:1] == ["run"]:
        folder = words[words.index("--directory") + 1] if "--directory" in words[:-1] else folder
        rest = _without_options(rest[1:])
        if usual_names := vm.library.server_commands.get(name):
            return _server(vm, rest[0], folder, usual_names) if rest and type(rest[0]) is str else None
        return _given_to_python(vm, rest, folder) or program_in(vm, rest, folder)
    if script := vm.codebase.console_scripts.get(name):
        module = find_module(vm, script.module, script.project_file)
        is_ours = type(module) is LocalModule and module.path in vm.codebase
        return Program(module.path, tuple(rest), script.function) if is_ours else None
    if not name or _PYTHON.fullmatch(name):
        return _given_to_python(vm, _without_options(rest), folder)
    return _given_to_python(vm, words, folder)


def _is(pattern: re.Pattern[str], word: Value) -> bool:
    return type(word) is str and bool(pattern.fullmatch(word))


def _without_options(words: Sequence[Value]) -> list[Value]:
    rest = list(words)
    while (
        rest and type(rest[0]) is str and rest[0].startswith("-") and rest[0] not in ("-m", "--module", "-c")
    ):
        del rest[: 2 if _is(_TAKES_VALUE, rest[0]) else 1]
    return rest


def _given_to_python(vm: Machine, words: Sequence[Value], folder: Value) -> Program | None:
    if len(words) > 1 and words[0] in ("-m", "--module"):
        if path := main_of(vm, words[1]):
            return Program(path, tuple(words[2:]))
        return program_in(vm, words[1:], folder) if _is_runner(vm, words[1]) else None
    path = script_at(vm, words[0], folder) if words else None
    return Program(path, tuple(words[1:])) if path else None


def _is_runner(vm: Machine, word: Value) -> bool:
    return word in (*_RUNNERS, *vm.library.server_commands)


def _server(vm: Machine, word: str, folder: Value, usual_names: tuple[str, ...]) -> Program | None:
    file, _, name = word.partition(":")
    path = script_at(vm, file, folder)
    return Program(path, served=(name,) if name else usual_names) if path else None


def main_of(vm: Machine, name: Value) -> str | None:
    """The file that `python -m` runs."""
    if type(name) is not str or not vm.scope:
        return None
    for each in (f"{name}.__main__", name):
        module = find_module(vm, each, vm.scope.module.file.path)
        if type(module) is LocalModule and module.path in vm.codebase:
            return module.path
    return None


def script_at(vm: Machine, word: Value, folder: Value = None) -> str | None:
    """The Python file at a path. If only the path's end is known, the one file that ends so."""
    word, folder = _as_word(vm, word), _as_word(vm, folder)
    end = word if type(word) is str else word.parts[-1] if isinstance(word, Text) else None
    if not end or not end.endswith(".py"):
        return None
    vm.dependencies.add(Dependency(ReadKind.NAME, stem := posixpath.basename(end).removesuffix(".py")))
    spellings = [posixpath.join(folder, end), end] if type(folder) is str else [end]
    found = next(filter(None, (locate(vm, each) for each in spellings)), None) if word is end else None
    if found is None and word is not end:
        alike = [each for each in vm.codebase.scripts_called(stem) if f"/{each}".endswith(end)]
        # A path that starts in a temporary folder is no file of the repository's.
        found = (
            alike[0] if len(alike) == 1 and "/" in alike[0] and alike[0].count("/") < end.count("/") else None
        )
    return found if found and found in vm.codebase else None


def code_named_in(vm: Machine, words: Sequence[Value], folder: Value = None) -> frozenset[FunctionKey]:
    """What of the repository a command that is not followed is given a way to run."""
    names = [_name(each) for each in words[:1]] + [b for a, b in pairwise(words) if a == "-m"]
    is_one_command = not any(_is(_SHELL_SYNTAX, each) for each in words)
    if is_one_command and any(_is(_RUNS_NO_PYTHON, each) for each in names):
        return frozenset()
    return frozenset(key for pair in pairwise([None, *words]) for key in _named_by(vm, *pair, folder))


def _named_by(vm: Machine, before: Value, word: Value, folder: Value) -> Iterator[FunctionKey]:
    assert vm.scope
    texts = sorted(hints_of([present(word)]))
    if before == "-c":
        yield from _used_by_code(vm, "\n".join(texts))
        return
    pieces = [piece for each in texts for piece in each.split()[:20]]
    for previous, piece in pairwise([before, *pieces]):
        dotted = _NAMES_CODE.fullmatch(piece)
        module = piece if previous == "-m" or type(word) is Many else dotted and (dotted[1] or dotted[0])
        script = vm.codebase.console_scripts.get(posixpath.basename(piece))
        file = piece.partition(":")[0]
        paths = [script_at(vm, file, folder), main_of(vm, script.module if script else module)]
        if type(word) is not str and file.endswith(".py"):
            paths += vm.codebase.scripts_called(posixpath.basename(file).removesuffix(".py"))
        yield from (FunctionKey(path, "") for path in paths if path)


def _used_by_code(vm: Machine, code: str) -> Iterator[FunctionKey]:
    """What the source given to `python -c` imports and goes on to call."""
    assert vm.scope
    code = code.replace(";", "\n")
    for module, _, name, alias in imports_in(code):
        if name == "*" or re.search(rf"\b{re.escape(alias)}[\w.]*\(|\(.*\b{re.escape(alias)}\b", code):
            for dotted, symbol in ((module, name), (f"{module}.{name}", None)):
                found = find_module(vm, dotted, vm.scope.module.file.path)
                if type(found) is LocalModule and found.path in vm.codebase:
                    vm.dependencies.add(Dependency(ReadKind.TEXT, found.path))
                    yield from _functions_of(vm.codebase.file(found.path), symbol)


def _functions_of(file: SourceFile, name: str | None) -> list[FunctionKey]:
    """A function, or a class's methods. Any other name stands for the whole module."""
    is_defined = any(getattr(each, "name", "") == name for each in file.parsed.tree.body)
    return (
        [each.key for each in file.outermost if each.top_name == name]
        if is_defined
        else [FunctionKey(file.path, "")]
    )
