"""A function's outcomes: each way out of it, with the conditions that lead there."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Final

from evalgap.frameworks.kit.graphs import PASSES, TRIPS
from evalgap.model import BehaviorType, UnitKind
from evalgap.semantics.source import FUNCTION_NODES, Definition, last_name

_ERROR_WORDS: Final = re.compile(
    r"^\W*(error|fail|invalid|cannot|can't|could ?n|unable|unknown|unsupported|missing|sorry|no such|blocked)"
    r"|\berror\b[: ]|not (found|allowed|permitted|available|configured|supported|authori[sz]ed)|\bdenied\b"
    r"|\b(is|are) required|\bfailed\b|\bmust (be|not|provide)|does not exist|already exists|timed out",
    re.IGNORECASE,
)
_ERROR_NAME: Final = re.compile(r"(^|_)(err|error|fail|failure|failed)(_|$)|Error|Failure")
ESCALATION: Final = re.compile(r"escalat|human|supervisor|manual_review|page_on_?call", re.IGNORECASE)
_HANDOFF: Final = re.compile(r"hand_?off|transfer_to|delegate_to", re.IGNORECASE)
_REFUSAL: Final = re.compile(r"deny|reject|block|raise_exception|jump_to|^Guide$", re.IGNORECASE)
_DECISION_KEYS: Final = ("permissionDecision", "decision", "behavior")
_PLAIN: Final = BehaviorType.CONDITIONAL_BRANCH
_PAUSES: Final = ("interrupt", "request_confirmation")


@dataclass(frozen=True, slots=True)
class Guard:
    """One step on the way to a statement."""

    node: ast.expr | ast.ExceptHandler | ast.pattern
    holds: bool = True
    subject: ast.expr | None = None
    """What a `match` is on."""

    def __str__(self) -> str:
        node = self.node
        if isinstance(node, ast.ExceptHandler):
            return f"{ast.unparse(node.type) if node.type else 'anything'} is raised"
        if self.subject:
            return f"{ast.unparse(self.subject)} matches {ast.unparse(node)}"
        if not self.holds:
            assert isinstance(node, ast.expr)
            node = _negation(node)
        return (
            f"({ast.unparse(node)})"
            if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)
            else ast.unparse(node)
        )

    @property
    def code(self) -> tuple[ast.AST | None, ...]:
        tested = self.node.type if isinstance(self.node, ast.ExceptHandler) else self.node
        return (None if self.holds else ast.Not(), self.subject, tested)


_OPPOSITES: Final[dict[type, type]] = {
    ast.Eq: ast.NotEq,
    ast.In: ast.NotIn,
    ast.Is: ast.IsNot,
    ast.Lt: ast.GtE,
    ast.Gt: ast.LtE,
}


def _negation(test: ast.expr) -> ast.expr:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return test.operand
    if isinstance(test, ast.Compare) and len(test.ops) == 1:
        opposites: dict[type, type] = {**_OPPOSITES, **{b: a for a, b in _OPPOSITES.items()}}
        return ast.Compare(test.left, [opposites[type(test.ops[0])]()], test.comparators)
    return ast.UnaryOp(ast.Not(), test)


@dataclass(frozen=True, slots=True)
class Outcome:
    type: BehaviorType
    statement: ast.stmt
    """Where it is decided. For a route, that may be an assignment."""
    guards: tuple[Guard, ...]
    sites: frozenset[int]
    """The statements by which it leaves."""
    label: str | None = None
    phrase: str = ""
    """What it does, where neither its label nor its statement says."""

    @property
    def is_effect(self) -> bool:
        """Whether it is decided by setting something, so that only what it changed can show it."""
        return isinstance(self.statement, ast.Assign) and bool(self.phrase)

    @property
    def handler(self) -> ast.ExceptHandler | None:
        return next(
            (each.node for each in reversed(self.guards) if isinstance(each.node, ast.ExceptHandler)), None
        )


def outcomes_of(
    definition: Definition,
    kind: UnitKind,
    labels: Sequence[str] = (),
    constants: Mapping[str, str] | None = None,
) -> list[Outcome]:
    """Every outcome. A function with one way out has none: its invocation says it all.

    `labels` are the routes that a router is declared to have, and `constants` the names that stand for one.
    """
    placed = list(_guarded(definition.node.body, ()))
    routes = _Routes(definition, placed, kind is UnitKind.ROUTER, constants or {})
    found: list[Outcome] = []
    open_routes: list[tuple[ast.stmt, tuple[Guard, ...]]] = []
    for statement, guards, block in placed:
        site = frozenset([definition.sites[statement]])
        if isinstance(statement, ast.Return) and (picks := routes.picked_by(statement, guards)):
            found += [
                Outcome(routes.type_of(label, statement), place, conditions, site, label)
                for label, place, conditions in picks
                if label
            ]
            open_routes += [(statement, guards)] * any(label is None for label, *_ in picks)
        elif isinstance(statement, ast.Return) and (flag := _computed_tripwire(statement, block)):
            found += [
                Outcome(BehaviorType.GUARDRAIL_TRIP, statement, (*guards, Guard(flag)), site, TRIPS, "trips"),
                Outcome(_PLAIN, statement, (*guards, Guard(flag, False)), site, PASSES, "lets it through"),
            ]
        elif isinstance(statement, ast.Return | ast.Raise):
            found.append(Outcome(_type_of(statement, guards, block, kind), statement, guards, site))
        elif (value := getattr(statement, "value", getattr(statement, "test", None))) and _pauses(value):
            # A mocked context marks no pause, but the `return` after it shows that one was asked for.
            if last_name(value) != "interrupt" and isinstance(block[-1], ast.Return):
                site |= {definition.sites[block[-1]]}
            found.append(Outcome(BehaviorType.APPROVAL, statement, guards, site))
        else:
            found += _decisions(statement, guards, site, routes)
    if kind is UnitKind.GUARDRAIL:
        found = _with_implied_trips(definition, found)
    unpicked = [label for label in labels if all(label != each.label for each in found)]
    for statement, guards in open_routes:
        site = frozenset([definition.sites[statement]])
        own = unpicked if unpicked and len(open_routes) == 1 else [None]
        found += [Outcome(routes.type_of(label, statement), statement, guards, site, label) for label in own]
    if (
        len(found) == 1
        and isinstance(found[0].statement, ast.Return | ast.Raise)
        and not _falls_through(definition.node.body)
    ):
        return []
    return sorted(found, key=lambda each: (each.statement.lineno, each.statement.col_offset))


def _computed_tripwire(statement: ast.Return, block: list[ast.stmt]) -> ast.expr | None:
    value = _returned(statement, block)
    flag = _fields(value).get("tripwire_triggered") if isinstance(value, ast.Call) else None
    return None if isinstance(flag, ast.Constant) else flag


def _decisions(
    statement: ast.stmt, guards: tuple[Guard, ...], site: frozenset[int], routes: _Routes
) -> Iterator[Outcome]:
    """What a function decides without leaving: by yielding a route, or by setting one on its context."""
    value, route = getattr(statement, "value", None), None
    if isinstance(value, ast.Yield) and isinstance(value.value, ast.Call):
        route = _fields(value.value).get("route")
    elif isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Attribute):
        if target.attr == "route" and last_name(target.value) != "self":
            route = value
        elif target.attr == "cancel_tool":
            yield Outcome(BehaviorType.GUARDRAIL_TRIP, statement, guards, site, None, "cancels the tool call")
    if route is not None:
        picks = routes.picks(route, statement, guards)
        label = picks[0][0] if len(picks) == 1 else None
        phrase = f"routes to {label or ast.unparse(route)}"
        yield Outcome(routes.type_of(label, statement), statement, guards, site, None, phrase)


def _with_implied_trips(definition: Definition, found: list[Outcome]) -> list[Outcome]:
    """If a guardrail lets a run go on by returning nothing or by calling on, any other answer stops it."""
    own = {each.arg for each in definition.parameters}

    def goes_on(statement: ast.stmt) -> bool:
        value = getattr(statement, "value", None)
        called = {last_name(each) for each in ast.walk(statement) if isinstance(each, ast.Call)}
        return getattr(value, "value", value) is None or not own.isdisjoint(called)

    returns = [each.statement for each in found if isinstance(each.statement, ast.Return)]
    is_explicit = any(each.type is BehaviorType.GUARDRAIL_TRIP for each in found if each.statement in returns)
    if is_explicit or not (any(map(goes_on, returns)) or _falls_through(definition.node.body)):
        return found
    return [
        replace(each, type=BehaviorType.GUARDRAIL_TRIP)
        if each.type is _PLAIN and each.statement in returns and not goes_on(each.statement)
        else each
        for each in found
    ]


Placed = tuple[ast.stmt, tuple[Guard, ...], list[ast.stmt]]


def _guarded(block: list[ast.stmt], guards: tuple[Guard, ...]) -> Iterator[Placed]:
    for node in block:
        yield node, guards, block
        if isinstance(node, ast.If):
            # Of an `elif` chain, only the last arm is told by what came before it.
            earlier: tuple[Guard, ...] = ()
            while True:
                yield from _guarded(node.body, (*guards, Guard(node.test)))
                earlier += (Guard(node.test, False),)
                if len(node.orelse) != 1 or not isinstance(node.orelse[0], ast.If):
                    break
                node = node.orelse[0]
            yield from _guarded(node.orelse, guards + earlier)
        elif isinstance(node, ast.Match):
            for case in node.cases:
                extra = (Guard(case.guard),) if case.guard else ()
                yield from _guarded(case.body, (*guards, Guard(case.pattern, True, node.subject), *extra))
        elif not isinstance(node, (*FUNCTION_NODES, ast.ClassDef)):
            yield from _guarded(getattr(node, "body", []), guards)
            for handler in getattr(node, "handlers", ()):
                yield from _guarded(handler.body, (*guards, Guard(handler)))
            yield from _guarded(getattr(node, "orelse", []) + getattr(node, "finalbody", []), guards)


def _falls_through(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.With | ast.AsyncWith):
        return _falls_through(last.body)
    if isinstance(last, ast.Try):
        return any(map(_falls_through, [last.orelse or last.body, *(each.body for each in last.handlers)]))
    return not isinstance(last, ast.Return | ast.Raise)


def _pauses(value: ast.expr) -> bool:
    return any(isinstance(node, ast.Call) and last_name(node) in _PAUSES for node in ast.walk(value))


Pick = tuple[str | None, ast.stmt, tuple[Guard, ...]]


class _Routes:
    """Works out which labels a `return` picks, and where."""

    def __init__(
        self, definition: Definition, placed: list[Placed], is_router: bool, constants: Mapping[str, str]
    ) -> None:
        self.placed = placed
        self.is_router = is_router
        self.constants = constants

    def type_of(self, label: str | None, statement: ast.stmt) -> BehaviorType:
        if any(isinstance(node, ast.Attribute) and node.attr == "PARENT" for node in ast.walk(statement)):
            return BehaviorType.HANDOFF
        return BehaviorType.ESCALATION if label and ESCALATION.search(label) else BehaviorType.ROUTE

    def picked_by(self, statement: ast.Return, guards: tuple[Guard, ...]) -> list[Pick]:
        value = statement.value
        goto = next(
            (each.value for each in getattr(value, "keywords", ()) if each.arg in ("goto", "route")), None
        )
        if goto is None and not (self.is_router and value):
            return []
        return self.picks(goto or value, statement, guards)

    def picks(self, node: ast.expr | None, statement: ast.stmt, guards: tuple[Guard, ...]) -> list[Pick]:
        if isinstance(node, ast.IfExp):
            arms = ((node.body, Guard(node.test)), (node.orelse, Guard(node.test, False)))
            return [pick for arm, guard in arms for pick in self.picks(arm, statement, (*guards, guard))]
        if isinstance(node, ast.Constant):
            return [(str(node.value), statement, guards)]
        if isinstance(node, ast.ListComp) or (isinstance(node, ast.List) and len(node.elts) == 1):
            return self.picks(node.elt if isinstance(node, ast.ListComp) else node.elts[0], statement, guards)
        if isinstance(node, ast.Call) and last_name(node) == "Send" and node.args:
            return self.picks(node.args[0], statement, guards)
        if isinstance(node, ast.Name | ast.Attribute) and (label := self.constants.get(ast.unparse(node))):
            return [(label, statement, guards)]
        if isinstance(node, ast.Name) and isinstance(statement, ast.Return):
            assignments = [
                (each, own)
                for each, own, _ in self.placed
                if isinstance(each, ast.Assign)
                and last_name(each.targets[0]) == node.id
                and each.lineno < statement.lineno
            ]
            picks = [pick for each, own in assignments for pick in self.picks(each.value, each, own)]
            if picks:
                return picks
        return [(None, statement, guards)]


def _type_of(
    statement: ast.Return | ast.Raise, guards: tuple[Guard, ...], block: list[ast.stmt], kind: UnitKind
) -> BehaviorType:
    checks = kind in (UnitKind.VALIDATOR, UnitKind.GUARDRAIL)
    if isinstance(statement, ast.Raise):
        if statement.exc and last_name(statement.exc) in ("ApprovalRequired", "NodeInterrupt"):
            return BehaviorType.APPROVAL
        return BehaviorType.GUARDRAIL_TRIP if checks else BehaviorType.TOOL_FAILURE
    value = _returned(statement, block)
    if checks and value and last_name(value) == "Confirm":
        return BehaviorType.APPROVAL
    if checks and value and (_refuses(value) or _is_failure(value)):
        return BehaviorType.GUARDRAIL_TRIP
    actions = " ".join(_actions(block, statement)) if guards else ""
    if _HANDOFF.search(actions):
        return BehaviorType.HANDOFF
    if ESCALATION.search(actions):
        return BehaviorType.ESCALATION
    if value and _is_failure(value):
        return BehaviorType.TOOL_FAILURE
    is_handling = any(isinstance(each.node, ast.ExceptHandler) for each in guards)
    return (
        BehaviorType.FALLBACK
        if is_handling or "fallback" in actions.lower()
        else BehaviorType.CONDITIONAL_BRANCH
    )


def _returned(statement: ast.Return, block: list[ast.stmt]) -> ast.expr | None:
    """What is returned, looking through a variable set in the same block."""
    value = statement.value
    if isinstance(value, ast.Name):
        for earlier in reversed(block[: block.index(statement)]):
            if isinstance(earlier, ast.Assign) and last_name(earlier.targets[0]) == value.id:
                return earlier.value
    return value


def _actions(block: list[ast.stmt], last: ast.stmt) -> Iterator[str]:
    """The names of what a block calls and sets, and the short labels that it returns."""
    for statement in block[: block.index(last) + 1]:
        if isinstance(statement, ast.Expr | ast.Assign | ast.Return):
            for node in ast.walk(statement):
                if isinstance(node, ast.Call) and "Message" not in last_name(node):
                    yield last_name(node)
                elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                    yield node.attr
                elif (
                    statement is last
                    and isinstance(node, ast.Constant)
                    and str(node.value).startswith(("escalat", "Escalat"))
                ):
                    yield str(node.value)


def _fields(value: ast.expr) -> dict[object, ast.expr]:
    if isinstance(value, ast.Dict):
        return {
            key.value: item
            for key, item in zip(value.keys, value.values, strict=True)
            if isinstance(key, ast.Constant)
        }
    return {each.arg: each.value for each in getattr(value, "keywords", ())}


def _refuses(value: ast.expr) -> bool:
    first = value.elts[0] if isinstance(value, ast.Tuple) and value.elts else value
    if isinstance(first, ast.Constant):
        return first.value is False
    fields = _fields(value)
    if "tripwire_triggered" in fields:
        return getattr(fields["tripwire_triggered"], "value", True) is not False
    decisions = [getattr(fields[key], "value", "") for key in _DECISION_KEYS if key in fields]
    inner = fields.get("hookSpecificOutput")
    return any(_REFUSAL.search(str(name)) for name in (last_name(value), *fields, *decisions)) or (
        inner is not None and _refuses(inner)
    )


def _is_failure(value: ast.expr) -> bool:
    if isinstance(value, ast.Call) and last_name(value) in ("dumps", "str") and value.args:
        return _is_failure(value.args[0])
    if isinstance(value, ast.Call | ast.Name) and _ERROR_NAME.search(last_name(value)):
        return True
    fields = {key: getattr(item, "value", ...) for key, item in _fields(value).items()}
    if (
        fields.get("success", fields.get("ok")) is False
        or fields.get("is_error", fields.get("isError")) is True
    ):
        return True
    if (
        fields.get("status") in ("error", "failed", "failure")
        or fields.get("error", fields.get("error_message")) is not None
    ):
        return fields.get("status") != "success"
    if isinstance(value, ast.Dict):
        texts = (
            each.values[0] if isinstance(each, ast.JoinedStr) and each.values else each
            for each in value.values
        )
        return any(isinstance(each, ast.Constant) and str(each.value).startswith("Error") for each in texts)
    if isinstance(value, ast.Constant | ast.JoinedStr | ast.BinOp):
        words = (
            node.value
            for node in ast.walk(value)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        )
        return bool(_ERROR_WORDS.search(" ".join(words)[:150]))
    return False
