"""Names a test for what it checks: the unit, what it does, and when."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Final

from evalgap.behaviors.units import Branch
from evalgap.evals.formats.pytest.discovery import fits_name, settings_for
from evalgap.index.codebase import Codebase
from evalgap.index.source import last_name
from evalgap.model import BehaviorType
from evalgap.suggestions.goals import Goal
from evalgap.syntax import split_camel_case

MAX_WORDS: Final = 6
"""Of a message or a condition."""
MAX_LENGTH: Final = 72
"""Of a name, so that its line fits in the usual width."""
_LOOSE_ENDS: Final = re.compile(
    r"(_(a|an|the|is|are|was|be|has|its|due|must|between|to|of|in|on|at|by|as|for|from|with|and|or|not|no))+$"
)
_OPERATORS: Final = {
    r"^.* (?:>=|==) (?:\w+\.)*_?((?:MAX|max)_\w+)$": r"\1 is reached",
    r"^.* > (?:\w+\.)*_?((?:MAX|max)_\w+)$": r"\1 is exceeded",
    r"(?<=\.)get_|(?<=\w)\(\)(?=\))": "",
    r"\b(self|cls|config|settings|runtime|ctx)\.|\b(state|args|kwargs|params)(\.get\(|\[)": "",
    r"\.(get|strip|lower|upper)\(|\bstr\(|, (0|None|\[\])\)|['\"\]]": "",
    r"\blen\(([\w.]+)\)": r"\1 length",
    r"\bisinstance\(([\w.]+),": r"\1 is",
    "is not None": "is given",
    r"\bnot +(\w+)(?=[ )]*($|and |or ))": r"no \1",
    ">=": "at least",
    "<=": "at most",
    "!=": "is not",
    "==": "is",
    ">": "above",
    "<": "below",
}
FAILURES: Final = (BehaviorType.TOOL_FAILURE, BehaviorType.FALLBACK, BehaviorType.GUARDRAIL_TRIP)


def names_for(goal: Goal, checks: Sequence[ast.stmt], prefix: str) -> list[str]:
    """The shortest first. A later one tells it from a test that has the first."""
    subject = _words(goal.entry.unit.subject, limit=None)
    branch = goal.branch
    condition = _condition(branch.behavior.condition or "") if branch else ""
    does, when = _deed(branch, subject, checks) if branch else "", condition and f"when_{condition}"
    if branch and branch.outcome.handler and branch.definition is not goal.entry.definition:
        when = f"in_{_words(branch.definition.node.name)}"
    does = "pauses" if goal.is_pause else does
    if goal.filter:
        does = f"filters_{_words(last_name(goal.filter.node.generators[0].iter)) or 'its_items'}"
    does = does or _passed_on(goal, checks)
    parts = [[does], [does, when]] if does not in ("", "refuses") else [[does or _seen_in(checks), when]]
    if len(subject) > MAX_LENGTH // 2:
        subject = _words(goal.entry.definition.node.name, limit=None)
    names = (prefix + "_".join(filter(None, [subject, *each])) for each in parts)
    return [
        each if len(each) <= MAX_LENGTH else _LOOSE_ENDS.sub("", each[:MAX_LENGTH].rpartition("_")[0])
        for each in names
    ]


def function_prefix(codebase: Codebase, path: str) -> str:
    """How a test's name has to start for pytest to collect it."""
    patterns = settings_for(codebase, path).python_functions or ()
    prefixes = ["test_", *(f"{each.rstrip('*_')}_" for each in patterns)]
    return next(
        (each for each in prefixes if each.isidentifier() and fits_name(f"{each}it", patterns)), "test_"
    )


def _deed(branch: Branch, subject: str, checks: Sequence[ast.stmt]) -> str:
    """By its route, its exception or its message. Empty if it has none."""
    outcome, raises = branch.outcome, isinstance(branch.outcome.statement, ast.Raise)
    if outcome.label:
        return _words(branch.effect)
    if outcome.handler:
        caught = getattr(outcome.handler.type, "elts", [outcome.handler.type])[0]
        error = _words(re.sub(r"(?<=[A-Z])(?=[A-Z][a-z])", " ", last_name(caught))) if caught else ""
        error = "a_failure" if error in ("", "exception") else error
        return f"raises_on_{error}" if raises else f"handles_{error}"
    verb = "raises" if raises else "reports" if outcome.type in FAILURES else "returns"
    seen = set(_words(" ".join(map(ast.unparse, checks)), limit=None).split("_"))
    has_choice = any(isinstance(each, ast.IfExp | ast.BoolOp) for each in ast.walk(outcome.statement))
    for text in _sentences(outcome.value or outcome.statement):
        if has_choice and checks and not seen.issuperset(_words(text).split("_")):
            continue
        # A message often starts with "Error:", or with the name of what gives it.
        clauses = [_words(each.lower()) for each in re.split(r"[.:;!?](?:\s|$)|\s[-—→]\s|\n", text)]
        if telling := [
            each for each in clauses if re.search(r"[a-z]_[a-z]|[a-z]_\d+_", each) and each not in subject
        ]:
            return f"{verb}_{telling[0].removeprefix('error_')}"
    return _words(branch.effect.partition("(")[0], limit=4) if raises else ""


def _passed_on(goal: Goal, checks: Sequence[ast.stmt]) -> str:
    """For a result that comes from elsewhere: by the message that is asserted, or by where it comes from."""
    statement, code = goal.way[-1].statement, " ".join(map(ast.unparse, checks))
    value = getattr(statement, "value", None) if isinstance(statement, ast.Return) else None
    value = value.value if isinstance(value, ast.Await) else value
    if (goal.branch and goal.branch.outcome.type in FAILURES) or " is False" in code:
        messages = (text for each in checks for text in _sentences(each))
        subject = f"{_words(goal.entry.unit.subject, limit=None)} "
        telling = (_words(each.lower().removeprefix(subject)) for each in messages if each.isascii())
        return next((f"reports_{each}" for each in telling), "refuses" if " is False" in code else "")
    if isinstance(value, ast.Call) and f"{last_name(value)}." in code:
        return f"delegates_to_{_words(last_name(value))}"
    if (
        isinstance(value, ast.Name)
        and len(value.id) > 1
        and not re.search(r"result[.\[]| == (\{|'(?!test-))", code)
    ):
        return f"returns_{_words(value.id)}"
    return ""


def _sentences(node: ast.AST) -> list[str]:
    """In an f-string, what is filled in is left out."""
    if isinstance(node, ast.JoinedStr):
        return [" ".join(str(each.value) for each in node.values if isinstance(each, ast.Constant))]
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) and re.search(r"\w\w\W* \W*\w", node.value) else []
    return [text for each in ast.iter_child_nodes(node) for text in _sentences(each)]


def _seen_in(checks: Sequence[ast.stmt]) -> str:
    """By the first key or field that it asserts, or the text that it compares."""
    code = "\n".join(map(ast.unparse, checks))
    if found := re.search(r"result\.goto == (.*)", code):
        return f"goes_to_{_words(found[1])}"
    for test in (each.test for each in checks if isinstance(each, ast.Assert)):
        match test:
            case ast.Compare(
                ast.Name(), _, [ast.Dict([ast.Constant(str(name)), *_], [ast.Constant(value), *_])]
            ) if not value:
                return f"returns_{_words(name)}_false" if value is False else f"returns_no_{_words(name)}"
            case ast.Compare(
                ast.Name(), _, [ast.Dict([ast.Constant(str(name)), *_]) | ast.Constant(str(name))]
            ) | ast.Compare(ast.Constant(str(name))) if _words(name):
                return f"returns_{_words(name)}"
            case ast.Compare(ast.Name(), _, [ast.Constant(None | bool() as value)]):
                return f"returns_{value}".lower()
            case ast.Compare(left) if found := re.search(r"result\)?(?:\['|\.)(\w+)", ast.unparse(left)):
                return f"returns_{_words(found[1])}"
    if found := re.search(r"(\w+)\.assert_(called|any_call)", code):
        return f"calls_{_words(found[1].removeprefix('mock_'))}"
    return "returns_its_result"


def _condition(text: str) -> str:
    """Of alternatives, the first."""
    text = text.partition(" or ")[0]
    for pattern, words in _OPERATORS.items():
        text = re.sub(pattern, f" {words} ", text)
    return _words(text)


def _words(text: str, limit: int | None = MAX_WORDS) -> str:
    words = re.findall(r"[a-z\d]+", split_camel_case(text).replace("'", "").replace("(s)", "s").lower())
    # A phrase runs on to its next telling word.
    ends = range(limit or len(words), len(words))
    end = next((at for at in ends if not _LOOSE_ENDS.search(f"_{words[at - 1]}")), None)
    if end and words[end - 2] in ("a", "an", "the") and not _LOOSE_ENDS.search(f"_{words[end]}"):
        end -= 2  # The noun is still to come, as in "outside the current session".
    name = "_".join(words[:end])
    return _LOOSE_ENDS.sub("", name) if limit else name
