"""Finds the outcome of a unit that a call's arguments and result fit."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Final

from evalgap.behaviors.guards import Guard
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.index.source import last_name
from evalgap.model import BehaviorType, UnitKind
from evalgap.usage.calls import Failure, RecordedCall, readings
from evalgap.usage.conditions import Conditions, Test
from evalgap.usage.shapes import MISFIT, UNKNOWN, Shape, anything, mentioned_in, shape_of
from evalgap.usage.variables import Variables

_ROUTE_KEYS: Final = ("goto", "node", "route")
_ROUTE_IN_TEXT: Final = re.compile(r"\b(?:goto|node)='([^']+)'")
_ONE_WORD: Final = len("Failed")
"""The score of a text such as "Error: ...", with which any function may answer."""
_REDACTED: Final = "details are redacted"


@dataclass(frozen=True, slots=True)
class _Exit:
    """One way out. Without an id, it is one that is no behaviour, and only rivals the others."""

    id: str
    tests: tuple[tuple[int, bool], ...]
    """The number of each test on the way to it, and what that test has to give."""
    shape: Shape
    is_own: bool = True
    """False in a helper, whose arguments are not known."""
    label: str | None = None
    exception: str | None = None
    """For a `raise`, the class's name, or an empty text if that is unknown."""
    message: Shape | None = None
    is_pause: bool = False
    is_trip: bool = False
    passes_on: bool = False
    """Whether it leaves early with a result of which nothing is known. That tends to be an error."""


class Fitter:
    """The arguments and the result each rule outcomes out. Of the rest, the one is taken whose literals the
    result has most of, or else the only one. A tie settles nothing."""

    def __init__(self, entry: UnitEntry) -> None:
        self._entry = entry
        self._is_step = entry.unit.kind is not UnitKind.TOOL
        self.conditions = Conditions(entry.definition, self._is_step)
        self._tests: list[Test] = []
        self._numbers: dict[ast.AST, int] = {}
        branches = [each for each in entry.branches if not _goes_on(each)]
        self._exits = [self._exit(each) for each in branches]
        self._possible = lru_cache(maxsize=256)(self._not_ruled_out)
        if not any(each.is_own for each in self._exits):
            self._exits.append(_Exit("", (), anything))
        elif (guards := self.conditions.to_the_end) is not None:
            self._exits.append(_Exit("", self._numbered(guards), shape_of(ast.Constant(None))))

    def outcomes(self, call: RecordedCall) -> tuple[str, ...]:
        """None if the fit is ambiguous, and several only for a router that picks several routes."""
        if not self._entry.branches:
            return ()
        given = self.conditions.arguments(call.arguments) if self._tests else {}
        truths = tuple([test(given) for test in self._tests])
        found, failure = readings(call.result), call.failure
        if failure and failure.exception == "ParentCommand":
            found, failure = [failure.message], None
        elif not failure and any(map(_is_error_message, found)):
            failure = Failure("", "")
        top, best, possible = MISFIT, [], self._possible(truths)
        for each in possible:
            if failure:
                score = _on_failure(each, failure, found, truths)
            else:
                score = _on_return(each, found, call.has_tripped)
            if score > top:
                top, best = score, [each]
            elif score == top != MISFIT:
                best.append(each)
        is_faint = UNKNOWN < top <= _ONE_WORD and found and not best[0].label
        if is_faint and any(each.passes_on for each in possible):
            return ()
        if len(best) == 1:
            return (best[0].id,) if best[0].id and (top > UNKNOWN or best[0].is_own) else ()
        is_fan_out = top > UNKNOWN and len(best) == len({each.label for each in best} - {None})
        return tuple(each.id for each in best) if is_fan_out else ()

    def _not_ruled_out(self, truths: Sequence[bool | None]) -> list[_Exit]:
        return [each for each in self._exits if all(truths[n] in (None, wanted) for n, wanted in each.tests)]

    def _exit(self, branch: Branch) -> _Exit:
        outcome, statement, kind = branch.outcome, branch.outcome.statement, branch.behavior.type
        is_own = branch.definition is self._entry.definition
        guards = (*self.conditions.on_the_way_to(statement), *outcome.guards) if is_own else ()
        variables, exception, message = Variables(branch.definition), None, None
        if isinstance(statement, ast.Raise):
            raised = variables.inlined(statement.exc or ast.Name(""), statement)
            exception = name if (name := last_name(raised))[:1].isupper() else ""
            message = mentioned_in(raised, MISFIT)
            value = next(iter(getattr(raised, "args", ())), ast.Name(""))
        else:
            value = variables.inlined(getattr(statement, "value", None) or ast.Constant(None), statement)
        shape = shape_of(value)
        if self._is_step and isinstance(value, ast.Dict) and len(value.values) == 1:
            shape = _or_its_value(shape, shape_of(value.values[0]))
        return _Exit(
            branch.behavior.id,
            self._numbered(guards),
            shape,
            is_own=is_own,
            label=None if outcome.phrase else outcome.label,
            exception=exception,
            message=message,
            is_pause=kind is BehaviorType.APPROVAL,
            is_trip=kind is BehaviorType.GUARDRAIL_TRIP,
            passes_on=shape is anything and exception is None and bool(outcome.guards) and not outcome.label,
        )

    def _numbered(self, guards: Sequence[Guard]) -> tuple[tuple[int, bool], ...]:
        tests = {guard.node: guard.holds for guard in guards if isinstance(guard.node, ast.expr)}
        for node in (each for each in tests if each not in self._numbers):
            self._numbers[node] = len(self._tests)
            self._tests.append(self.conditions.test(node))
        return tuple((self._numbers[node], holds) for node, holds in tests.items())


def _goes_on(branch: Branch) -> bool:
    """Whether the outcome is decided by a statement that does not leave, and that no result shows."""
    outcome = branch.outcome
    return bool(outcome.phrase) and not isinstance(outcome.statement, ast.Return | ast.Raise)


def _on_return(exit: _Exit, found: Sequence[Any], has_tripped: bool | None) -> int:
    if exit.is_pause or has_tripped is (not exit.is_trip):
        return MISFIT
    if exit.exception is not None:
        # A framework may hand the model an exception's message as the result.
        return (exit.shape(found) if found else UNKNOWN) or MISFIT
    if not found:
        return UNKNOWN
    if exit.label:
        return UNKNOWN if (labels := _labels(found[-1])) is None else 1 if exit.label in labels else MISFIT
    return exit.shape(found)


def _on_failure(exit: _Exit, failure: Failure, found: Sequence[Any], truths: Sequence[bool | None]) -> int:
    """Any call inside the function may have raised too, so something has to speak for the outcome."""
    if exit.is_pause or failure.is_pause:
        return UNKNOWN if exit.is_pause and failure.is_pause else MISFIT
    if exit.message is None:
        return (exit.shape(found) if found and not exit.label else UNKNOWN) or MISFIT
    text = f"{failure.message.partition('Traceback (most')[0]} {found[-1] if found else ''}".strip()
    if (score := exit.message([text])) > UNKNOWN:
        return score
    is_told = bool(text) and _REDACTED not in text and text != failure.exception
    if (score == MISFIT and is_told) or (exit.exception and failure.exception not in ("", exit.exception)):
        return MISFIT
    is_forced = exit.is_own and all(truths[number] is wanted for number, wanted in exit.tests)
    return 1 if is_forced and exit.tests else MISFIT


def _is_error_message(value: Any) -> bool:
    """A framework's message to the model that a tool has failed."""
    if type(value) is not dict:
        return False
    return value.get("isError") is True or ("tool_call_id" in value and value.get("status") == "error")


def _or_its_value(whole: Shape, value: Shape) -> Shape:
    """OpenInference records an update with one key as that key's value."""
    return lambda found: whole(found) if type(found[-1]) is dict else value(found)


def _labels(value: Any) -> set[str] | None:
    """The routes that a result names. None if it is not known to name any."""
    if type(value) is dict:
        return next((_labels(value[key]) for key in _ROUTE_KEYS if key in value), None)
    if type(value) is list:
        parts = [_labels(each) for each in value]
        return None if None in parts else {label for each in parts for label in each or ()}
    text = str(value)
    if "(" in text:
        return set(_ROUTE_IN_TEXT.findall(text)) or None
    return {text, text.capitalize()} if text in ("true", "false") else {text}
