"""Classifies a `return` or a `raise` as a kind of outcome, such as a failure, by the words in it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Final

from evalgap.behaviors.guards import Guard
from evalgap.index.source import last_name
from evalgap.model import BehaviorType, UnitKind
from evalgap.syntax import nodes_in

_ERROR_WORDS: Final = re.compile(
    r"^\W*(error|fail|invalid|cannot|can't|could ?n|unable|unknown|unsupported|missing|sorry|no such|blocked)"
    r"|\berror\b[: ]|not (found|allowed|permitted|available|configured|supported|authori[sz]ed)|\bdenied\b"
    r"|\b(is|are) required|\bfailed\b|\bmust (be|not|provide)|does not exist|already exists|timed out",
    re.IGNORECASE,
)
_ERROR_NAME: Final = re.compile(r"(^|_)(err|error|fail|failure|failed)(_|$)|Error|Failure|(^|_)ERR(OR)?(_|$)")
ESCALATION: Final = re.compile(
    r"escalat|human(?!i[sz]|_?(readable|message|msg))|manual_review|page_on_?call", re.IGNORECASE
)
"""The name of a step that is a person. A supervisor is as often a model."""
_CALLS_A_PERSON: Final = re.compile(
    r"escalat|manual_review|page_on_?call|(notify|page|alert|call)_supervisor"
    r"|(ask|request|notify|page|alert|call|needs?|requires?|await|to|for)_?(a_)?human"
    r"|human_?(review|approval|agent|input|assist|help|in_?the|intervention|feedback|required|needed)",
    re.IGNORECASE,
)
_HANDOFF: Final = re.compile(r"hand_?off|transfer_to|delegate_to", re.IGNORECASE)
_REFUSAL: Final = re.compile(
    r"^DropMessage$|deny|reject|block|raise_exception|jump_to|^Guide$", re.IGNORECASE
)
_DECISION_KEYS: Final = ("permissionDecision", "decision", "behavior")


def type_of(
    statement: ast.Return | ast.Raise, guards: tuple[Guard, ...], block: list[ast.stmt], kind: UnitKind
) -> BehaviorType:
    checks = kind in (UnitKind.VALIDATOR, UnitKind.GUARDRAIL)
    if isinstance(statement, ast.Raise):
        if statement.exc and last_name(statement.exc) in ("ApprovalRequired", "NodeInterrupt"):
            return BehaviorType.APPROVAL
        is_passed_on = statement.exc is None and kind is UnitKind.GUARDRAIL
        return BehaviorType.GUARDRAIL_TRIP if checks and not is_passed_on else BehaviorType.TOOL_FAILURE
    value = returned_by(statement, block)
    if checks and value and last_name(value) == "Confirm":
        return BehaviorType.APPROVAL
    if checks and value and (_refuses(value) or is_failure(value)):
        return BehaviorType.GUARDRAIL_TRIP
    actions = " ".join(_actions(block, statement)) if guards else ""
    if _HANDOFF.search(actions):
        return BehaviorType.HANDOFF
    if _CALLS_A_PERSON.search(actions):
        return BehaviorType.ESCALATION
    if value and is_failure(value):
        return BehaviorType.TOOL_FAILURE
    is_handling = any(isinstance(each.node, ast.ExceptHandler) for each in guards)
    return (
        BehaviorType.FALLBACK
        if is_handling or "fallback" in actions.lower()
        else BehaviorType.CONDITIONAL_BRANCH
    )


def returned_by(statement: ast.Return, block: list[ast.stmt]) -> ast.expr | None:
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
            for node in nodes_in(statement):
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


def fields_of(value: ast.expr) -> dict[object, ast.expr]:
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
    fields = fields_of(value)
    if "tripwire_triggered" in fields:
        return getattr(fields["tripwire_triggered"], "value", True) is not False
    if getattr(fields.get("approved", fields.get("approve")), "value", None) is False:
        return True
    decisions = [getattr(fields[key], "value", "") for key in _DECISION_KEYS if key in fields]
    inner = fields.get("hookSpecificOutput")
    return any(_REFUSAL.search(str(name)) for name in (last_name(value), *fields, *decisions)) or (
        inner is not None and _refuses(inner)
    )


def _messages_in(command: ast.Call) -> Iterator[ast.expr]:
    """The tool messages in an update of a graph's state, and the text of each."""
    for node in nodes_in(command):
        if isinstance(node, ast.Call) and last_name(node) == "ToolMessage":
            yield from filter(None, [node, *node.args[:1], fields_of(node).get("content")])


def is_failure(value: ast.expr) -> bool:
    if isinstance(value, ast.Call) and last_name(value) in ("dumps", "str") and value.args:
        return is_failure(value.args[0])
    if isinstance(value, ast.Call) and last_name(value) == "Command":
        return any(map(is_failure, _messages_in(value)))
    if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) and value.func.attr == "format":
        return is_failure(value.func.value) or bool(_ERROR_NAME.search(last_name(value.func.value)))
    if isinstance(value, ast.Call | ast.Name) and _ERROR_NAME.search(last_name(value)):
        return True
    fields = {key: getattr(item, "value", ...) for key, item in fields_of(value).items()}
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
            for node in nodes_in(value)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        )
        return bool(_ERROR_WORDS.search(" ".join(words)[:150]))
    return False
