"""Interprets one case of an eval that is code, and adds what it did to the eval's trace."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Final

from evalgap.evals.happy_paths import mark_unexpected
from evalgap.evals.trace import EXACT_SITES, Trace, doubts_that_matter
from evalgap.frameworks.kit.facts import LiveFact
from evalgap.index.source import WORD, FunctionKey
from evalgap.interpreter.heap import Version
from evalgap.interpreter.limits import STEP_LIMIT, TOO_MUCH_WORK, OutOfSteps
from evalgap.interpreter.machine import JumpKind, Machine
from evalgap.interpreter.visits import NOT_ENTERED, UnfollowedCall
from evalgap.model import Eval

_SPEAKS_OF_EXCEPTIONS: Final = re.compile(r"[Rr]aises|\w(Error|Exception)\b")
_QUOTED_WORD: Final = re.compile(r"""["'](\w+)["'](?![:\]])""")


@dataclass(frozen=True, slots=True)
class Deferred(LiveFact):
    """A case that a library's runner was asked to run. A model adds it to the machine's `facts`.

    It is run afterwards by itself, so that each case of a dataset is an eval with a trace of its own.
    """

    eval: Eval
    run: Callable[[Machine], object]
    version: Version | None
    """The state that it starts from. None at a module's top level."""


def stopped(origin: FunctionKey, reason: str, is_limit: bool) -> UnfollowedCall:
    """That an eval was given up, and so may run anything that it leads to."""
    return UnfollowedCall(origin, 1, reason, functions=frozenset([origin]), is_limit=is_limit)


def _may_expect_exception(vm: Machine, origin: FunctionKey) -> bool:
    definition = vm.codebase.definition(origin) if origin.symbol else None
    return bool(definition and _SPEAKS_OF_EXCEPTIONS.search(definition.text))


def _words_given(node: ast.AST) -> Iterator[str]:
    """The words that code quotes, but for those that it only compares, or uses as keys."""
    match node:
        case ast.Constant(str(text)):
            yield from [text] if text.isidentifier() else _QUOTED_WORD.findall(text)
        case ast.Compare():
            calls = (each for each in ast.walk(node) if type(each) is ast.Call)
            yield from (word for each in calls for word in _words_given(each))
        case ast.Dict():
            yield from (word for each in node.values for word in _words_given(each))
        case ast.Subscript():
            yield from _words_given(node.value)
        case _:
            yield from (word for each in ast.iter_child_nodes(node) for word in _words_given(each))


def _asked_for_in_vain(vm: Machine, origin: FunctionKey) -> Iterator[UnfollowedCall]:
    """Where the reading is known to be wrong, a tool that the eval names may have run after all."""
    test, ran = vm.codebase.definition(origin), [visit.definition for visit in vm.visits]
    if test and not any(each.is_entry_method for each in ran):
        names = frozenset(_words_given(test.node)) - {each.node.name for each in ran}
        yield UnfollowedCall(origin, 1, "this eval names it, and could not be followed to its end", names)


def _is_hopeless(vm: Machine) -> bool:
    """Whether the steps ran out before any unit ran."""
    return vm.steps > STEP_LIMIT and not vm.visits


def _names_a_unit(vm: Machine, doubts: list[UnfollowedCall]) -> bool:
    """Whether a call on a value that was lost, perhaps to a skipped call, asks for a unit by name."""
    names = {name for each in doubts for name in each.names}
    return bool(names) and any(key.symbol.rpartition(".")[2] in names for key in vm.focus.watched)


def _is_worth_following_further(vm: Machine) -> bool:
    """Not once the steps have run out: a reading that follows more would get less far."""
    if not vm.abandoned or vm.steps > STEP_LIMIT:
        return False
    may_not_run = any(NOT_ENTERED in vm.log.vars.get(visit, ()) for visit in vm.visits)
    own = vm.doubts[vm.lasting_doubts :]
    # A skipped call that leads to no unit may still hide the way that one takes.
    doubts = own if vm.visits else doubts_that_matter(vm, own)
    return may_not_run or any(each.is_limit for each in doubts) or _names_a_unit(vm, own)


def _read_as_passing(vm: Machine, read: Callable[[], object]) -> None:
    """The case is taken to pass, so a reading in which it fails is wrong. This one trusts only assertions.

    One that no outcome can satisfy speaks against no condition, so the exact reading stands if nothing else
    stops it.
    """
    exact = {(visit.definition, exit.site) for visit in vm.visits for exit in visit.exits}
    vm.lenient = True
    read()
    if vm.unsatisfiable:
        vm.lenient = False
        read()
        if vm.dead_ends:
            vm.lenient = True
            read()
    vm.note(EXACT_SITES).extend(exact)


def run_case(
    vm: Machine, start: Version, action: Callable[[], object], trace: Trace, origin: FunctionKey
) -> None:
    """Adds what a case does to a trace.

    A quick reading comes first, and a thorough one if skipped calls left a unit's being run in doubt.
    """

    def read() -> bool:
        """False if the case skips itself."""
        vm.restart(start)
        if not vm.attempt(action):
            vm.dead_ends.append(ast.Pass())
            return not any(jump.kind is JumpKind.SKIP for jump in vm.jumps)
        return True

    vm.thorough = vm.lenient = False
    vm.unsatisfiable = set()
    try:
        if not read():
            return
        if _is_worth_following_further(vm):
            vm.thorough = True
            read()
        if vm.dead_ends and _is_hopeless(vm):
            trace.doubts.update(_asked_for_in_vain(vm, origin))
            raise OutOfSteps
        if vm.dead_ends:
            if _may_expect_exception(vm, origin):
                trace.add_uncaught(vm)
            _read_as_passing(vm, read)
            trace.doubts.update(_asked_for_in_vain(vm, origin))
    except (OutOfSteps, RecursionError):
        trace.doubts.add(stopped(origin, TOO_MUCH_WORK, is_limit=True))
        vm.dead_ends = [ast.Pass()]
    for node in vm.dead_ends:
        if isinstance(node, ast.With | ast.AsyncWith | ast.For | ast.If | ast.Try):
            names = frozenset(WORD.findall(ast.unparse(node)))
            trace.doubts.add(UnfollowedCall(origin, 1, "this eval could not be followed to its end", names))
    mark_unexpected(vm, origin)
    trace.add(vm)
