"""Reads the config files that declare agents."""

from __future__ import annotations

import posixpath
import re
from contextlib import AbstractContextManager
from typing import Final

from evalgap.files import Unreadable
from evalgap.frameworks.kit.facts import placed_at
from evalgap.index.source import ANY_DATA_FILE, Dependency, ReadKind
from evalgap.interpreter.execution import modules, objects
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.data import from_data
from evalgap.interpreter.stdlib.files import FILES_READ
from evalgap.interpreter.values import UNKNOWN, Value
from evalgap.model import Problem, Span
from evalgap.syntax.documents import Malformed, parse_document

_INSTRUCTION_FILE: Final = re.compile(r"[\w./-]+\.(?:md|txt)\b")


def read_config(vm: Machine, path: str) -> Value:
    """A config file's data. A fault in it is a problem, and leaves the data unknown."""
    vm.dependencies.update([Dependency(ReadKind.TEXT, path), ANY_DATA_FILE])
    if not vm.codebase.contents.can_link(path):
        return UNKNOWN
    try:
        text = vm.codebase.contents.text(path)
        data = from_data(vm, parse_document(path, text))
    except Unreadable as error:
        vm.facts.append(error.problem)
    except Malformed as error:
        vm.facts.append(Problem(path, error.line, error.message))
    else:
        folders = [posixpath.dirname(path), posixpath.dirname(posixpath.dirname(path)), ""]
        named = (
            posixpath.normpath(posixpath.join(each, name))
            for name in _INSTRUCTION_FILE.findall(text)
            for each in folders
        )
        vm.note(FILES_READ).extend([path, *(each for each in named if vm.codebase.contents.can_link(each))])
        return data
    return UNKNOWN


def at_word(vm: Machine, path: str, word: Value) -> AbstractContextManager[None]:
    """Places what is declared meanwhile at the first line of a config file that has this word."""
    lines = vm.codebase.contents.text(path).split("\n")
    line = next((number for number, text in enumerate(lines, 1) if type(word) is str and word in text), 1)
    return placed_at(vm, Span(path, line, line, 0, len(lines[line - 1].rstrip())))


def imported(vm: Machine, path: str, module: str, name: str) -> Value:
    return objects.get_attribute(vm, modules.find_module(vm, module, path), name)
