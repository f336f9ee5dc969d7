"""Makes a condition come out as wanted: comparisons, membership, emptiness, None, `and`, `or` and `not`."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Final

from evalgap.index.source import last_name, names_in
from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers
from evalgap.interpreter.execution.annotations import type_arguments
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.stdlib.patterns import SEARCHES
from evalgap.interpreter.values import MISSING, Map, Seq, Text
from evalgap.interpreter.values.entities import Scope, unwrapped
from evalgap.model import UnitKind
from evalgap.suggestions.draft import FILLED_DICT, Draft
from evalgap.suggestions.example_texts import made_up_in, name_read_by, text_in_place_of
from evalgap.suggestions.examples import allows_none, field_annotation, item_annotation, options_of, sample_of
from evalgap.suggestions.nodes import dotted, literal, mock, rewritten
from evalgap.suggestions.safe_inputs import inert_first, mildest_first
from evalgap.suggestions.search.overrides import Overrides
from evalgap.suggestions.search.trial import Trial
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.simulation.value_origins import SAME_AS_RECEIVER, ValueOrigin, source_of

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
_PREDICATES: Final = ("any", "all", "bool", "isinstance", "startswith", "endswith", *SEARCHES)


class Conditions:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._examples = trial.examples
        self._overrides = Overrides(trial)
        self._made_up = {
            str(each).lower()
            for each in made_up_in(trial.draft.function("test", [ast.Expr(trial.draft.call)]))
        }

    def make(self, draft: Draft, point: ProgramPoint, test: ast.expr, wanted: bool) -> Iterator[Draft]:
        if self.truth(point, test) is wanted:
            yield draft
        elif isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            yield from self.make(draft, point, test.operand, not wanted)
        elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == wanted:
            yield from self._all(draft, point, test.values, wanted)
        elif isinstance(test, ast.BoolOp):
            # A value of the wrong type is the last resort.
            for each in sorted(test.values, key=lambda each: "isinstance" in names_in(each)):
                yield from islice(self.make(draft, point, each, wanted), MAX_CHOICES)
        elif simpler := _spelled_out(test):
            yield from self.make(draft, point, simpler, wanted)
        elif (items := _gone_through_by(test)) and wanted and type(point.value(items)) is Mock:
            # A mock is true, and still has no items.
            yield from self._overrides.set(draft, point, items, literal([mock()]))
        elif items:
            yield from self.make(draft, point, items, wanted)
        elif source := _condition_in(point, test):
            yield from self.make(draft, source.point, source.node, wanted)
        else:
            yield from self._through_own_check(draft, point, test, wanted)
            for node, value in self._solutions(point, test, wanted):
                yield from self._set(draft, point, node, value)

    def _through_own_check(
        self, draft: Draft, point: ProgramPoint, test: ast.expr, wanted: bool
    ) -> Iterator[Draft]:
        """A guardrail's own method is part of what is tested, so it is better steered than mocked."""
        entry = self._trial.goal.entry
        for each in self._trial.points if entry.unit.kind is UnitKind.GUARDRAIL else ():
            if each.caller and each.caller.node is test and each.caller.scope is point.scope:
                is_own = each.definition and each.definition.top_name == entry.definition.top_name
                if is_own and isinstance(each.node, ast.Return) and each.node.value:
                    yield from self.make(draft, each, each.node.value, wanted)

    def truth(self, point: ProgramPoint, test: ast.expr) -> bool | None:
        value = point.value(test)
        return None if value is MISSING else logic.truth(point.vm, value)

    def _all(
        self, draft: Draft, point: ProgramPoint, tests: Sequence[ast.expr], wanted: bool
    ) -> Iterator[Draft]:
        if not tests:
            yield draft
            return
        for each in islice(self.make(draft, point, tests[0], wanted), 2):
            yield from list(islice(self._all(each, point, tests[1:], wanted), MAX_CHOICES)) or [each]

    def _set(self, draft: Draft, point: ProgramPoint, node: ast.expr, value: object) -> Iterator[Draft]:
        """A length or a count is set by way of what is measured."""
        source = source_of(point, node.id) if isinstance(node, ast.Name) else None
        at, origin = source[:2] if source and not source.steps else (point, node)
        match origin:
            case ast.Call(ast.Name("len"), [whole]):
                if type(value) is int and 0 <= value <= MAX_LENGTH:
                    yield from self._overrides.set(draft, at, whole, self._sized(at, whole, value))
                return
            case ast.Call(ast.Attribute(whole, "count"), [part]) if value in range(MAX_WRITTEN_OUT):
                if type(counted := at.value(part)) is str and type(value) is int:
                    yield from self._overrides.set(draft, at, whole, literal(" ".join([counted] * value)))
        yield from self._overrides.set(draft, point, node, literal(value))

    def _sized(self, point: ProgramPoint, node: ast.expr, size: int) -> ast.expr:
        example = self._examples.known(point.value(node))
        if not (getattr(example, "elts", None) or isinstance(example, ast.Constant)):
            example = self.example(point, node)
        is_text = isinstance(getattr(example, "value", None), str)
        one = "x" if is_text else getattr(example, "elts", [mock()])[:1]
        if size > MAX_WRITTEN_OUT:
            return ast.BinOp(literal(one), ast.Mult(), literal(size))
        return literal(one * size)

    def _solutions(
        self, point: ProgramPoint, test: ast.expr, wanted: bool
    ) -> Iterator[tuple[ast.expr, object]]:
        """Expressions, each with a value for it that would do."""
        if isinstance(test, ast.Compare):
            yield from self._comparison(point, test.left, test.ops[0], test.comparators[0], wanted)
            return
        name = last_name(test) if isinstance(test, ast.Call) else ""
        args: list[ast.expr] = getattr(test, "args", [])
        receiver = getattr(getattr(test, "func", None), "value", None)
        if name in ("startswith", "endswith") and receiver and args:
            affix = point.value(args[0])
            if type(affix) is tuple and affix:
                affix = mildest_first(affix)[0]
            if type(affix) is str:
                yield receiver, _affixed(receiver, affix, name == "startswith") if wanted else OTHER
        elif name == "isinstance" and len(args) == 2:
            kinds = re.findall(r"\w+", ast.unparse(args[1]))
            fitting = [value for kind, value in _of_each_type(args[0]).items() if (kind in kinds) == wanted]
            yield from (
                (args[0], each) for each in fitting[:2] or [self._examples.of(args[1], point.scope, "")]
            )
        elif search := _search_in(point, test):
            pattern, subject = search
            samples = inert_first(subject, sample_of(pattern)) if wanted else ["?!", OTHER]
            yield from ((subject, each) for each in samples)
        elif name == "any" and wanted and args and isinstance(args[0], ast.GeneratorExp):
            if first := self._first_of(point, args[0]):
                yield from self._solutions(point, first, True)
        elif name == "len":
            yield test, 1 if wanted else 0
        else:
            yield test, self.example(point, test, True) if wanted else self._empty(point, test)

    def _first_of(self, point: ProgramPoint, search: ast.GeneratorExp) -> ast.expr | None:
        """Its element, with the first item in place of the loop's variable."""
        loop = search.generators[0]
        item = point.work_out(
            lambda: next(iter(mildest_first(containers.items_of(point.vm, point.value(loop.iter)))), MISSING)
        )
        if (code := self._examples.known(item)) is None or not isinstance(variable := loop.target, ast.Name):
            return None
        return rewritten(search.elt, lambda each: code if getattr(each, "id", "") == variable.id else None)

    def _comparison(
        self, point: ProgramPoint, left: ast.expr, op: ast.cmpop, right: ast.expr, wanted: bool
    ) -> Iterator[tuple[ast.expr, object]]:
        if isinstance(op, ast.In | ast.NotIn):
            yield from self._membership(point, left, right, wanted == isinstance(op, ast.In))
            return
        for node, other in ((left, right), (right, left)):
            value = point.value(other)
            is_limit = last_name(node).isupper() and self._examples.known(point.value(node))
            if isinstance(node, ast.Constant) or (is_limit and value is not None):
                continue
            if type(value) in (int, float) and (holds := _ORDERINGS.get(type(op))):
                near = (value, value + 1, value - 1)
                results = [holds(each, value) if node is left else holds(value, each) for each in near]
                yield node, near[results.index(wanted)] if wanted in results else 0
            elif isinstance(op, ast.Eq | ast.Is) == wanted:
                if code := self._examples.known(value):
                    yield node, code
            elif type(value) is EnumMember:
                members = (each for each in value.cls.vars.values() if type(each) is EnumMember)
                yield from ((node, self._examples.known(each)) for each in members if each is not value)
            elif type(value) in (bool, str):
                yield from ((node, each) for each in self._allowed(point, node) if each != value)
                yield node, OTHER if type(value) is str else not value
            else:
                yield node, self.example(point, node)

    def _membership(
        self, point: ProgramPoint, item: ast.expr, holder: ast.expr, wanted: bool
    ) -> Iterator[tuple[ast.expr, object]]:
        needle, haystack = point.value(item), point.value(holder)
        if not isinstance(item, ast.Constant):
            if not wanted:
                held = containers.items_of(point.vm, haystack) if type(haystack) in (Seq, tuple) else []
                yield from ((item, each) for each in self._allowed(point, item) if held and each not in held)
                yield item, -1 if type(needle) is int else OTHER
            elif type(haystack) in (Map, Seq, tuple):
                members = mildest_first(containers.items_of(point.vm, haystack))[:MAX_CHOICES]
                yield from ((item, each) for each in map(self._examples.known, members) if each)
        is_text = isinstance(haystack, str | Text) or last_name(holder) in ("lower", "upper", "str")
        if (known := self._examples.known(point.value(item))) is None:
            return
        if not wanted and is_text:
            yield holder, OTHER
        elif not wanted:
            yield holder, [] if type(haystack) is Seq else {}
        elif is_text and type(needle) is str:
            # What the text holds already may be what got the run this far.
            receiver = getattr(getattr(holder, "func", None), "value", holder)
            current = point.value(receiver if last_name(holder) in SAME_AS_RECEIVER else holder)
            is_needed = type(current) is str and current.lower() not in ("", *self._made_up)
            yield from (
                (holder, each) for each in inert_first(holder, f"{current} {needle}" if is_needed else needle)
            )
        elif type(haystack) is Seq:
            yield holder, [known] if haystack.kind == "list" else ast.Set([known])
        else:
            yield ast.Subscript(holder, known), self.example(point, ast.Subscript(holder, known))
            yield holder, known

    def _allowed(self, point: ProgramPoint, node: ast.expr) -> list[object]:
        """The values of its `Literal` type."""
        kind = next(options_of(typed[0]), None) if (typed := self._annotation(point, node)) else None
        given = type_arguments(kind) if kind and last_name(kind) == "Literal" else []
        return [each.value for each in given if isinstance(each, ast.Constant)]

    def _empty(self, point: ProgramPoint, node: ast.expr) -> object:
        """A false value of the kind that the node seems to have."""
        current, typed = point.value(node), self._annotation(point, node)
        if typed and allows_none(typed[0]):
            return None
        if type(current) in (str, int, float, bool):
            return type(current)()
        if type(current) in (Map, Seq):
            return {} if type(current) is Map else []
        match self.example(point, node):
            case ast.List():
                return []
            case ast.Constant(True):
                return False
        return None

    def example(self, point: ProgramPoint, node: ast.expr, must_be_true: bool = False) -> ast.expr:
        """A value of the kind that the node seems to have."""
        typed = self._annotation(point, node)
        if isinstance(node, ast.Name) and not typed and (source := source_of(point, node.id)):
            return mock() if source.steps else self.example(source.point, source.node, must_be_true)
        example = self._examples.of(*typed, name_read_by(node)) if typed else literal(_guessed(point, node))
        is_empty = isinstance(example, ast.Dict) and not example.keys
        if not (must_be_true and is_empty):
            return example
        return (typed and self._examples.filled_dict(*typed, name_read_by(node))) or literal(FILLED_DICT)

    def _annotation(self, point: ProgramPoint, node: ast.expr) -> tuple[ast.expr, Scope] | None:
        if isinstance(node, ast.Await):
            return self._annotation(point, node.value)
        if isinstance(node, ast.Name):
            if source := source_of(point, node.id):
                return None if source.steps else self._annotation(source.point, source.node)
            parameters = point.definition.parameters if point.definition else []
            annotation = next((each.annotation for each in parameters if each.arg == node.id), None)
            return (annotation, point.scope.module) if annotation else None
        holder, name = getattr(node, "value", None), getattr(node, "attr", None)
        if isinstance(node, ast.Subscript):
            name = point.value(node.slice)
        elif isinstance(node, ast.Call) and (function := unwrapped(point.value(node.func))):
            returns = function.definition.node.returns
            return (returns, function.closure.module) if returns and last_name(returns) != "Any" else None
        elif isinstance(node, ast.Call) and last_name(node) == "get" and node.args:
            holder, name = getattr(node.func, "value", None), point.value(node.args[0])
        if not isinstance(holder, ast.expr):
            return None
        if typed := field_annotation(getattr(point.value(holder), "cls", None), str(name)):
            return typed
        if (typed := self._annotation(point, holder)) is None:
            return None
        is_item = not isinstance(node, ast.Attribute) and type(name) is not slice
        if is_item and (item := item_annotation(typed[0])):
            return item, typed[1]
        return self._examples.member(*typed, str(name))


def _of_each_type(node: ast.expr) -> dict[str, object]:
    text = text_in_place_of(node)
    return {"str": text, "dict": FILLED_DICT, "list": [text], "int": 1, "float": 1.0, "bool": True}


def _affixed(node: ast.expr, affix: str, is_prefix: bool) -> str:
    """A whole word stands alone. One such as `/` or `.pdf` is joined to a name."""
    if affix[-1 if is_prefix else 0 :][:1].isalnum():
        return affix
    rest = str(getattr(text_in_place_of(node), "value", "")).rpartition("/")[2]
    return affix + rest if is_prefix else rest.partition(".")[0] + affix


def _spelled_out(test: ast.expr) -> ast.expr | None:
    """A condition that is true in the same cases, and easier to take apart."""
    match test:
        case ast.Compare(left, ops, others) if len(ops) > 1:
            links = zip([left, *others], ops, others, strict=False)
            return ast.BoolOp(ast.And(), [ast.Compare(one, [op], [other]) for one, op, other in links])
        case ast.NamedExpr(_, value) | ast.Call(ast.Name("bool"), [value]):
            return value
        case ast.Call(ast.Attribute(table, "items" | "values"), []):
            return table
        case ast.Call(ast.Name("all" | "any" as name), [ast.List(items) | ast.Tuple(items)]) if items:
            return ast.BoolOp(ast.And() if name == "all" else ast.Or(), items)
    return None


def _gone_through_by(node: ast.expr) -> ast.expr | None:
    """What must have items for this to have any."""
    match node:
        case (
            ast.Call(ast.Name("sorted" | "enumerate" | "reversed" | "list"), [items])
            | ast.GeneratorExp(_, [ast.comprehension(iter=items)])
            | ast.ListComp(_, [ast.comprehension(iter=items)])
        ):
            return items
    return None


def _search_in(point: ProgramPoint, test: ast.expr) -> tuple[str, ast.expr] | None:
    """The regular expression and what it is tried on, whether or not it was compiled first."""
    match test:
        case ast.Call(ast.Attribute(compiled, name), [subject]) if name in SEARCHES:
            pattern = point.value(dotted(compiled, "pattern"))
        case ast.Call(_, [given, subject, *_]) if last_name(test) in SEARCHES:
            pattern = point.value(given)
        case _:
            return None
    return (pattern, subject) if type(pattern) is str else None


def _condition_in(point: ProgramPoint, test: ast.expr) -> ValueOrigin | None:
    """For a variable that holds a condition, that condition."""
    source = source_of(point, test.id) if isinstance(test, ast.Name) else None
    if source is None or source.steps:
        return None
    is_condition = isinstance(source.node, ast.Compare | ast.BoolOp | ast.UnaryOp) or _gone_through_by(
        source.node
    )
    return source if is_condition or last_name(source.node) in _PREDICATES else None


def _guessed(point: ProgramPoint, node: ast.expr) -> object:
    """An example for what has no annotation, by its present value, its default or its name."""
    name, text = last_name(node), ast.unparse(node)
    if isinstance(node, ast.Call) and name == "get" and len(node.args) == 2:
        kind = type(point.value(node.args[1]))
    else:
        kind = type(point.value(node))
    if kind in (str, int, float, bool) or "environ" in text or "getenv" in text:
        return _of_each_type(node).get(kind.__name__, text_in_place_of(node))
    if name == "json":
        return {}
    if re.search(r"(^|_)(is|has|exists|ok|valid)(_|$)|^is(file|dir)", name):
        return True
    if kind in (Seq, Map):
        return [mock()] if kind is Seq else {}
    return text_in_place_of(node) if isinstance(node, ast.Subscript) or name == "get" else mock()
