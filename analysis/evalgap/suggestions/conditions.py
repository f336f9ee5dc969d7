"""Makes a condition come out as wanted: comparisons, membership, emptiness, None, `and`, `or` and `not`."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Final

from evalgap.semantics import containers, logic
from evalgap.semantics.entities import Class, Scope, unwrapped
from evalgap.semantics.source import last_name
from evalgap.semantics.values import MISSING, Map, Seq, Text
from evalgap.suggestions.draft import Draft
from evalgap.suggestions.examples import WORD, allows_none, fields_of
from evalgap.suggestions.lab import Moment
from evalgap.suggestions.nodes import literal, mock, rewritten
from evalgap.suggestions.places import SAME_AS_RECEIVER, Places, source_of
from evalgap.suggestions.trial import Trial

OTHER: Final = "unknown"
MAX_CHOICES: Final = 4
_ORDERINGS: Final[dict[type, Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_OF_TYPE: Final[dict[str, object]] = {
    "str": WORD,
    "dict": {"key": WORD},
    "list": [WORD],
    "int": 1,
    "float": 1.0,
    "bool": True,
}
_SAMPLES: Final = {r"\d": "1", r"\w": "a", r"\s": " ", r"\S": "a", r"\b": "", "^": "", "$": "", ".": "a"}


class Conditions:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._examples = trial.examples
        self._places = Places(trial)

    def make(self, draft: Draft, moment: Moment, test: ast.expr, wanted: bool) -> Iterator[Draft]:
        if self.truth(moment, test) is wanted:
            yield draft
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            yield from self.make(draft, moment, test.operand, not wanted)
        elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == wanted:
            yield from self._all(draft, moment, test.values, wanted)
        elif isinstance(test, ast.BoolOp):
            for each in test.values:
                yield from islice(self.make(draft, moment, each, wanted), MAX_CHOICES)
        elif isinstance(test, ast.Compare) and len(test.ops) > 1:
            operands = [test.left, *test.comparators]
            parts: list[ast.expr] = [
                ast.Compare(operands[at], [op], [operands[at + 1]]) for at, op in enumerate(test.ops)
            ]
            yield from self.make(draft, moment, ast.BoolOp(ast.And(), parts), wanted)
        elif isinstance(test, ast.NamedExpr):
            yield from self.make(draft, moment, test.value, wanted)
        elif (source := self._computed(moment, test)) is not None:
            yield from self.make(draft, *source, wanted)
        else:
            for node, value in self._solutions(moment, test, wanted):
                yield from self._set(draft, moment, node, value)

    def truth(self, moment: Moment, test: ast.expr) -> bool | None:
        value = moment.value(test)
        return None if value is MISSING else logic.truth(moment.vm, value)

    def _all(self, draft: Draft, moment: Moment, tests: Sequence[ast.expr], wanted: bool) -> Iterator[Draft]:
        if not tests:
            yield draft
            return
        for each in islice(self.make(draft, moment, tests[0], wanted), 2):
            yield from list(islice(self._all(each, moment, tests[1:], wanted), MAX_CHOICES)) or [each]

    def _computed(self, moment: Moment, test: ast.expr) -> tuple[Moment, ast.expr] | None:
        """For a variable that holds a condition, that condition."""
        source = source_of(self._trial, moment, test.id) if isinstance(test, ast.Name) else None
        is_condition = (
            source and not source[2] and isinstance(source[1], ast.Compare | ast.BoolOp | ast.UnaryOp)
        )
        return source[:2] if source and is_condition else None

    def _set(self, draft: Draft, moment: Moment, node: ast.expr, value: object) -> Iterator[Draft]:
        if isinstance(node, ast.Call) and last_name(node) == "len" and node.args:
            if type(value) is int and 0 <= value <= 100_000:
                yield from self._places.set(
                    draft, moment, node.args[0], self._sized(moment, node.args[0], value)
                )
        else:
            yield from self._places.set(draft, moment, node, literal(value))

    def _sized(self, moment: Moment, node: ast.expr, size: int) -> ast.expr:
        current = self._examples.known(moment.value(node))
        example = (
            current
            if getattr(current, "elts", None) or isinstance(current, ast.Constant)
            else self.example(moment, node)
        )
        is_text = isinstance(getattr(example, "value", None), str)
        one = literal("x") if is_text else ast.List(getattr(example, "elts", [mock()])[:1])
        if size > 3:
            return ast.BinOp(one, ast.Mult(), literal(size))
        return literal("x" * size if is_text else getattr(one, "elts", []) * size)

    def _solutions(self, moment: Moment, test: ast.expr, wanted: bool) -> Iterator[tuple[ast.expr, object]]:
        """Expressions, each with a value for it that would do."""
        if isinstance(test, ast.Compare):
            yield from self._comparison(moment, test.left, test.ops[0], test.comparators[0], wanted)
            return
        name = last_name(test) if isinstance(test, ast.Call) else ""
        args: list[ast.expr] = getattr(test, "args", [])
        receiver = getattr(getattr(test, "func", None), "value", None)
        if name in ("startswith", "endswith") and receiver and args:
            affix = moment.value(args[0])
            if type(affix := affix[0] if type(affix) is tuple and affix else affix) is str:
                yield (
                    receiver,
                    OTHER if not wanted else affix + WORD if name == "startswith" else WORD + affix,
                )
        elif name == "isinstance" and len(args) == 2:
            kinds = re.findall(r"\w+", ast.unparse(args[1]))
            fitting = [value for kind, value in _OF_TYPE.items() if (kind in kinds) == wanted]
            yield from (
                (args[0], each) for each in fitting[:2] or [self._examples.of(args[1], moment.scope, "")]
            )
        elif name in ("search", "match", "fullmatch") and len(args) > 1:
            if type(pattern := moment.value(args[0])) is str:
                yield from ((args[1], each) for each in ([_sample(pattern)] if wanted else ["?!", WORD]))
        elif name == "any" and wanted and args and isinstance(search := args[0], ast.GeneratorExp):
            loop = search.generators[0]
            first = self._examples.known(
                moment.work_out(
                    lambda: next(iter(containers.items_of(moment.vm, moment.value(loop.iter))), MISSING)
                )
            )
            if first and isinstance(variable := loop.target, ast.Name):
                one = rewritten(
                    search.elt, lambda each: first if getattr(each, "id", "") == variable.id else None
                )
                yield from self._solutions(moment, one, True)
        elif name == "len":
            yield test, int(wanted)
        elif wanted:
            yield test, self.example(moment, test, True)
        else:
            yield from ((test, each) for each in self._empty(moment, test))

    def _comparison(
        self, moment: Moment, left: ast.expr, op: ast.cmpop, right: ast.expr, wanted: bool
    ) -> Iterator[tuple[ast.expr, object]]:
        if isinstance(op, ast.In | ast.NotIn):
            yield from self._membership(moment, left, right, wanted == isinstance(op, ast.In))
            return
        for node, other, is_left in ((left, right, True), (right, left, False)):
            value = moment.value(other)
            if isinstance(node, ast.Constant) or (
                last_name(node).isupper() and self._examples.known(moment.value(node)) and value is not None
            ):
                continue
            if type(value) in (int, float) and (holds := _ORDERINGS.get(type(op))):
                near = (value, value + 1, value - 1)
                yield (
                    node,
                    next(
                        (
                            each
                            for each in near
                            if holds(*((each, value) if is_left else (value, each))) == wanted
                        ),
                        0,
                    ),
                )
            elif isinstance(op, ast.Eq | ast.Is) == wanted:
                yield from ((node, each) for each in [self._examples.known(value)] if each)
            elif type(value) in (bool, str):
                yield node, OTHER if type(value) is str else not value
            else:
                yield node, self.example(moment, node)

    def _membership(
        self, moment: Moment, item: ast.expr, holder: ast.expr, wanted: bool
    ) -> Iterator[tuple[ast.expr, object]]:
        needle, haystack = moment.value(item), moment.value(holder)
        if not isinstance(item, ast.Constant):
            if not wanted:
                yield item, -1 if type(needle) is int else OTHER
            elif type(haystack) in (Map, Seq, tuple):
                members = containers.items_of(moment.vm, haystack)[:MAX_CHOICES]
                yield from ((item, each) for each in map(self._examples.known, members) if each)
        is_text = isinstance(haystack, str | Text) or last_name(holder) in ("lower", "upper", "str")
        if (known := self._examples.known(moment.value(item))) is None:
            return
        if not wanted:
            yield holder, OTHER if is_text else [] if type(haystack) is Seq else {}
        elif is_text and type(needle) is str:
            # What the text holds already may be what got the run this far.
            receiver = getattr(getattr(holder, "func", None), "value", holder)
            current = moment.value(receiver if last_name(holder) in SAME_AS_RECEIVER else holder)
            yield (
                holder,
                f"{current} {needle}" if type(current) is str and current not in ("", WORD) else needle,
            )
        elif type(haystack) is Seq:
            yield holder, [known] if haystack.kind == "list" else ast.Set([known])
        else:
            yield ast.Subscript(holder, known), self.example(moment, ast.Subscript(holder, known))
            yield holder, known

    def _empty(self, moment: Moment, node: ast.expr) -> Iterator[object]:
        current, typed = moment.value(node), self._annotation(moment, node)
        if typed and allows_none(typed[0]):
            yield None
        elif type(current) in (str, int, float, bool):
            yield type(current)()
        elif type(current) in (Map, Seq):
            yield {} if type(current) is Map else []
        else:
            example = self.example(moment, node)
            yield (
                []
                if isinstance(example, ast.List)
                else False
                if getattr(example, "value", None) is True
                else None
            )

    def example(self, moment: Moment, node: ast.expr, must_be_true: bool = False) -> ast.expr:
        """A value of the kind that the node seems to have."""
        typed, current = self._annotation(moment, node), moment.value(node)
        if isinstance(node, ast.Name) and not typed and (source := source_of(self._trial, moment, node.id)):
            return mock() if source[2] else self.example(*source[:2], must_be_true)
        if isinstance(node, ast.Call) and last_name(node) == "get" and len(node.args) == 2:
            current = moment.value(node.args[1])
        if typed:
            example = self._examples.of(*typed, last_name(node))
        elif (
            type(current) in (str, int, float, bool)
            or "environ" in (text := ast.unparse(node))
            or "getenv" in text
        ):
            example = literal(_OF_TYPE.get(type(current).__name__, WORD))
        elif last_name(node) == "json":
            example = literal({})
        elif re.search(r"(^|_)(is|has|exists|ok|valid)(_|$)|^is(file|dir)", last_name(node)):
            example = literal(True)
        elif type(current) not in (Seq, Map) and (
            isinstance(node, ast.Subscript) or last_name(node) == "get"
        ):
            example = literal(WORD)
        else:
            example = literal([mock()] if type(current) is Seq else {} if type(current) is Map else mock())
        is_empty = isinstance(example, ast.Dict) and not example.keys
        return literal(_OF_TYPE["dict"]) if must_be_true and is_empty else example

    def _annotation(self, moment: Moment, node: ast.expr) -> tuple[ast.expr, Scope] | None:
        if isinstance(node, ast.Await):
            return self._annotation(moment, node.value)
        if isinstance(node, ast.Name):
            if source := source_of(self._trial, moment, node.id):
                return None if source[2] else self._annotation(*source[:2])
            parameters = moment.definition.parameters if moment.definition else []
            annotation = next((each.annotation for each in parameters if each.arg == node.id), None)
            return (annotation, moment.scope.module) if annotation else None
        holder, name = getattr(node, "value", None), getattr(node, "attr", None)
        if isinstance(node, ast.Subscript):
            name = moment.value(node.slice)
        elif isinstance(node, ast.Call) and last_name(node) == "get" and node.args:
            holder, name = getattr(node.func, "value", None), moment.value(node.args[0])
        elif isinstance(node, ast.Call) and (function := unwrapped(moment.value(node.func))):
            returns = function.definition.node.returns
            return (returns, function.closure.module) if returns else None
        if not isinstance(holder, ast.expr) or type(name) is not str:
            return None
        if type(cls := getattr(moment.value(holder), "cls", None)) is Class and name in (
            fields := fields_of(cls)
        ):
            return fields[name][1].annotation, fields[name][0].scope
        typed = self._annotation(moment, holder)
        return typed and self._examples.member(*typed, name)


def _sample(pattern: str) -> str:
    """Text that a simple regular expression finds."""
    pieces = re.findall(r"(\\.|\[.*?\]|[^()])(?:\{(\d{1,2})[^}]*\}|[+*?])?", pattern.partition("|")[0])
    return "".join(
        _SAMPLES.get(atom, atom[1:2] if atom[0] in "\\[" else atom) * int(count or 1)
        for atom, count in pieces
    )
