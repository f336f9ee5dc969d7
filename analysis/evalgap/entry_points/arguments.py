"""Reads a command line against a command's parameters, in the way that argparse, click and typer share."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.commands import ANY_WORDS, words_in
from evalgap.interpreter.stdlib.streams import ARGV
from evalgap.interpreter.values import MISSING, Many, Text, Value

UNLIMITED: Final = 1_000_000
_OPTION: Final = re.compile(r"-(?![\d.]+$)[^\s=]+(=|$)")


class UsageError(Exception):
    """The command line does not fit."""


class Answered(Exception):
    """An option such as `--help` ends the program before any command runs."""


@dataclass(slots=True, eq=False)
class Parameter:
    name: str
    flags: tuple[str, ...] = ()
    """Empty for a positional one."""
    least: int = 1
    most: int = 1
    """How many words it takes each time."""
    is_required: bool = False
    answers: bool = False
    """Whether giving it ends the program."""
    takes_rest: bool = False
    """Whether all the words from its first on are its own, as a subcommand's are."""
    settings: Mapping[str, Value] = field(default_factory=dict)
    """The keywords that it was declared with."""


@dataclass(slots=True)
class Reading:
    uses: dict[Parameter, list[tuple[str, list[Value]]]] = field(default_factory=lambda: defaultdict(list))
    """Each time that a parameter is given: by which flag, and with which words."""
    extra: list[Value] = field(default_factory=list)
    is_open: bool = False
    """Whether some words are not known, so that any parameter may be given as well."""


def words_of(vm: Machine, arguments: Value) -> list[Value]:
    """The words of a list or a string of arguments. With None, those of `sys.argv`."""
    if (arguments := vm.plain(arguments)) is None:
        argv = vm.patched.vars.get(ARGV, MISSING)
        words = ANY_WORDS if argv is MISSING else containers.items_of(vm, argv)
        return list(words if words and type(words[0]) is Many else words[1:])
    return words_in(vm, arguments)


def _spelling(word: Value) -> str:
    """As much of a word's start as is known."""
    return word if type(word) is str else (word.parts[0] or "") if type(word) is Text else ""


def _is_option(vm: Machine, word: Value) -> bool:
    return any(_OPTION.match(_spelling(each)) for each in vm.choices(word))


def read(
    vm: Machine, parameters: Sequence[Parameter], words: Sequence[Value], keeps_extra: bool = False
) -> Reading:
    """Raises `UsageError` or `Answered`."""
    reading, waiting, operands = Reading(), list(words), list[Value]()
    options = {flag: each for each in parameters for flag in each.flags}
    positional = [each for each in parameters if not each.flags]
    before_rest = next((n for n, each in enumerate(positional) if each.takes_rest), None)
    while waiting:
        word = waiting.pop(0)
        is_option = _is_option(vm, word)
        if type(word) is Many or (is_option and not _spelling(word)):
            reading.is_open = True
            break
        if word == "--":
            operands += waiting
            break
        if not is_option:
            operands.append(word)
            if before_rest is not None and len(operands) > sum(p.most for p in positional[:before_rest]):
                operands += waiting
                break
        elif not _take_option(vm, options, word, waiting, reading):
            if not keeps_extra:
                raise UsageError
            reading.extra.append(word)
    _share_out(positional, operands, reading)
    is_incomplete = any(each.is_required and each not in reading.uses for each in parameters)
    if (is_incomplete and not reading.is_open) or (reading.extra and not keeps_extra):
        raise UsageError
    return reading


def _take_option(
    vm: Machine, options: Mapping[str, Parameter], word: Value, waiting: list[Value], reading: Reading
) -> bool:
    """False if there is no such option."""
    flag, equals, attached = _spelling(word).partition("=")
    given: list[Value] = [attached if type(word) is str else Text()] if equals else []
    if flag not in options:
        # argparse accepts the start of a long option.
        longer = [each for each in options if flag.startswith("--") and each.startswith(flag)]
        if len(longer) == 1:
            flag = longer[0]
        elif flag[:2] in options and type(word) is str:
            flag, rest = word[:2], word[2:]
            given = [rest] if options[flag].most else []
            waiting[:0] = [] if given else [f"-{rest}"]
        else:
            return False
    option = options[flag]
    if option.answers:
        raise Answered
    while not equals and len(given) < option.most and waiting and type(waiting[0]) is not Many:
        if len(given) >= option.least and _is_option(vm, waiting[0]):
            break
        given.append(waiting.pop(0))
    if len(given) < option.least and not waiting:
        raise UsageError
    reading.uses[option].append((flag, given + [Text()] * (option.least - len(given))))
    return True


def _share_out(positional: Sequence[Parameter], operands: list[Value], reading: Reading) -> None:
    for position, parameter in enumerate(positional):
        spare = len(operands) - sum(each.least for each in positional[position + 1 :] if each.is_required)
        count = min(parameter.most, max(spare, parameter.least), len(operands))
        is_unsettled = reading.is_open and parameter.least != parameter.most
        if count and count >= parameter.least and not is_unsettled:
            reading.uses[parameter].append(("", operands[:count]))
        del operands[:count]
    reading.extra += operands


def is_set(vm: Machine, settings: Mapping[str, Value], name: str) -> bool:
    return logic.truth(vm, settings.get(name)) is True


def check_choice(vm: Machine, value: Value, choices: Value) -> None:
    if choices is not None and logic.truth(vm, containers.contains(vm, choices, value)) is False:
        raise UsageError
