"""Makes a condition come out as wanted: comparisons, membership, emptiness, None, `and`, `or` and `not`."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Final

from evalgap.semantics import containers, logic
from evalgap.semantics.entities import Scope, unwrapped
from evalgap.semantics.source import last_name
from evalgap.semantics.values import MISSING, Map, Seq, Text
from evalgap.suggestions.draft import Draft
from evalgap.suggestions.examples import WORD, allows_none, field_annotation, sample_of
from evalgap.suggestions.inputs import inert_first, mildest_first
from evalgap.suggestions.lab import Moment
from evalgap.suggestions.models import SEARCHES
from evalgap.suggestions.nodes import dotted, literal, mock, rewritten
from evalgap.suggestions.places import Places
from evalgap.suggestions.sources import SAME_AS_RECEIVER, Source, source_of
from evalgap.suggestions.trial import Trial

OTHER: Final = "unknown"
MAX_CHOICES: Final = 4
MAX_LENGTH: Final = 100_000
"""Of a string or list that is made to have a length."""
MAX_WRITTEN_OUT: Final = 3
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


class Conditions:
    def __init__(self, trial: Trial) -> None:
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
        elif simpler := _spelled_out(test):
            yield from self.make(draft, moment, simpler, wanted)
        elif source := _condition_in(moment, test):
            yield from self.make(draft, source.moment, source.node, wanted)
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

    def _set(self, draft: Draft, moment: Moment, node: ast.expr, value: object) -> Iterator[Draft]:
        if not (isinstance(node, ast.Call) and last_name(node) == "len" and node.args):
            yield from self._places.set(draft, moment, node, literal(value))
        elif type(value) is int and 0 <= value <= MAX_LENGTH:
            yield from self._places.set(draft, moment, node.args[0], self._sized(moment, node.args[0], value))

    def _sized(self, moment: Moment, node: ast.expr, size: int) -> ast.expr:
        example = self._examples.known(moment.value(node))
        if not (getattr(example, "elts", None) or isinstance(example, ast.Constant)):
            example = self.example(moment, node)
        is_text = isinstance(getattr(example, "value", None), str)
        one = "x" if is_text else getattr(example, "elts", [mock()])[:1]
        if size > MAX_WRITTEN_OUT:
            return ast.BinOp(literal(one), ast.Mult(), literal(size))
        return literal(one * size)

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
            if type(affix) is tuple and affix:
                affix = mildest_first(affix)[0]
            if type(affix) is str:
                affixed = affix + WORD if name == "startswith" else WORD + affix
                yield receiver, affixed if wanted else OTHER
        elif name == "isinstance" and len(args) == 2:
            kinds = re.findall(r"\w+", ast.unparse(args[1]))
            fitting = [value for kind, value in _OF_TYPE.items() if (kind in kinds) == wanted]
            yield from (
                (args[0], each) for each in fitting[:2] or [self._examples.of(args[1], moment.scope, "")]
            )
        elif search := _search_in(moment, test):
            pattern, subject = search
            samples = inert_first(subject, sample_of(pattern)) if wanted else ["?!", WORD]
            yield from ((subject, each) for each in samples)
        elif name == "any" and wanted and args and isinstance(args[0], ast.GeneratorExp):
            if first := self._first_of(moment, args[0]):
                yield from self._solutions(moment, first, True)
        elif name == "len":
            yield test, 1 if wanted else 0
        else:
            yield test, self.example(moment, test, True) if wanted else self._empty(moment, test)

    def _first_of(self, moment: Moment, search: ast.GeneratorExp) -> ast.expr | None:
        """Its element, with the first item in place of the loop's variable."""
        loop = search.generators[0]
        item = moment.work_out(
            lambda: next(
                iter(mildest_first(containers.items_of(moment.vm, moment.value(loop.iter)))), MISSING
            )
        )
        if (code := self._examples.known(item)) is None or not isinstance(variable := loop.target, ast.Name):
            return None
        return rewritten(search.elt, lambda each: code if getattr(each, "id", "") == variable.id else None)

    def _comparison(
        self, moment: Moment, left: ast.expr, op: ast.cmpop, right: ast.expr, wanted: bool
    ) -> Iterator[tuple[ast.expr, object]]:
        if isinstance(op, ast.In | ast.NotIn):
            yield from self._membership(moment, left, right, wanted == isinstance(op, ast.In))
            return
        for node, other in ((left, right), (right, left)):
            value = moment.value(other)
            is_limit = last_name(node).isupper() and self._examples.known(moment.value(node))
            if isinstance(node, ast.Constant) or (is_limit and value is not None):
                continue
            if type(value) in (int, float) and (holds := _ORDERINGS.get(type(op))):
                near = (value, value + 1, value - 1)
                results = [holds(each, value) if node is left else holds(value, each) for each in near]
                yield node, near[results.index(wanted)] if wanted in results else 0
            elif isinstance(op, ast.Eq | ast.Is) == wanted:
                if code := self._examples.known(value):
                    yield node, code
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
                members = mildest_first(containers.items_of(moment.vm, haystack))[:MAX_CHOICES]
                yield from ((item, each) for each in map(self._examples.known, members) if each)
        is_text = isinstance(haystack, str | Text) or last_name(holder) in ("lower", "upper", "str")
        if (known := self._examples.known(moment.value(item))) is None:
            return
        if not wanted and is_text:
            yield holder, OTHER
        elif not wanted:
            yield holder, [] if type(haystack) is Seq else {}
        elif is_text and type(needle) is str:
            # What the text holds already may be what got the run this far.
            receiver = getattr(getattr(holder, "func", None), "value", holder)
            current = moment.value(receiver if last_name(holder) in SAME_AS_RECEIVER else holder)
            is_needed = type(current) is str and current not in ("", WORD)
            yield from (
                (holder, each) for each in inert_first(holder, f"{current} {needle}" if is_needed else needle)
            )
        elif type(haystack) is Seq:
            yield holder, [known] if haystack.kind == "list" else ast.Set([known])
        else:
            yield ast.Subscript(holder, known), self.example(moment, ast.Subscript(holder, known))
            yield holder, known

    def _empty(self, moment: Moment, node: ast.expr) -> object:
        """A false value of the kind that the node seems to have."""
        current, typed = moment.value(node), self._annotation(moment, node)
        if typed and allows_none(typed[0]):
            return None
        if type(current) in (str, int, float, bool):
            return type(current)()
        if type(current) in (Map, Seq):
            return {} if type(current) is Map else []
        match self.example(moment, node):
            case ast.List():
                return []
            case ast.Constant(True):
                return False
        return None

    def example(self, moment: Moment, node: ast.expr, must_be_true: bool = False) -> ast.expr:
        """A value of the kind that the node seems to have."""
        typed = self._annotation(moment, node)
        if isinstance(node, ast.Name) and not typed and (source := source_of(moment, node.id)):
            return mock() if source.steps else self.example(source.moment, source.node, must_be_true)
        example = self._examples.of(*typed, last_name(node)) if typed else literal(_guessed(moment, node))
        is_empty = isinstance(example, ast.Dict) and not example.keys
        return literal(_OF_TYPE["dict"]) if must_be_true and is_empty else example

    def _annotation(self, moment: Moment, node: ast.expr) -> tuple[ast.expr, Scope] | None:
        if isinstance(node, ast.Await):
            return self._annotation(moment, node.value)
        if isinstance(node, ast.Name):
            if source := source_of(moment, node.id):
                return None if source.steps else self._annotation(source.moment, source.node)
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
        if typed := field_annotation(getattr(moment.value(holder), "cls", None), name):
            return typed
        typed = self._annotation(moment, holder)
        return typed and self._examples.member(*typed, name)


def _spelled_out(test: ast.expr) -> ast.expr | None:
    """A condition that is true in the same cases, and easier to take apart."""
    match test:
        case ast.Compare(left, ops, others) if len(ops) > 1:
            links = zip([left, *others], ops, others, strict=False)
            return ast.BoolOp(ast.And(), [ast.Compare(one, [op], [other]) for one, op, other in links])
        case ast.NamedExpr(_, value) | ast.Call(ast.Name("bool"), [value]):
            return value
        case ast.Call(ast.Name("all" | "any" as name), [ast.List(items) | ast.Tuple(items)]) if items:
            return ast.BoolOp(ast.And() if name == "all" else ast.Or(), items)
    return None


def _search_in(moment: Moment, test: ast.expr) -> tuple[str, ast.expr] | None:
    """The regular expression and what it is tried on, whether or not it was compiled first."""
    match test:
        case ast.Call(ast.Attribute(compiled, name), [subject]) if name in SEARCHES:
            pattern = moment.value(dotted(compiled, "pattern"))
        case ast.Call(_, [given, subject, *_]) if last_name(test) in SEARCHES:
            pattern = moment.value(given)
        case _:
            return None
    return (pattern, subject) if type(pattern) is str else None


def _condition_in(moment: Moment, test: ast.expr) -> Source | None:
    """For a variable that holds a condition, that condition."""
    source = source_of(moment, test.id) if isinstance(test, ast.Name) else None
    if source and not source.steps and isinstance(source.node, ast.Compare | ast.BoolOp | ast.UnaryOp):
        return source
    return None


def _guessed(moment: Moment, node: ast.expr) -> object:
    """An example for what has no annotation, by its present value, its default or its name."""
    name, text = last_name(node), ast.unparse(node)
    if isinstance(node, ast.Call) and name == "get" and len(node.args) == 2:
        kind = type(moment.value(node.args[1]))
    else:
        kind = type(moment.value(node))
    if kind in (str, int, float, bool) or "environ" in text or "getenv" in text:
        return _OF_TYPE.get(kind.__name__, WORD)
    if name == "json":
        return {}
    if re.search(r"(^|_)(is|has|exists|ok|valid)(_|$)|^is(file|dir)", name):
        return True
    if kind in (Seq, Map):
        return [mock()] if kind is Seq else {}
    return WORD if isinstance(node, ast.Subscript) or name == "get" else mock()
