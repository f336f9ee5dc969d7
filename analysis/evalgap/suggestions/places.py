"""Makes an expression in the unit have a value, by changing where that value comes from."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from evalgap.semantics.entities import (
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Module,
    Scope,
    class_attribute,
)
from evalgap.semantics.logic import Member
from evalgap.semantics.source import last_name
from evalgap.semantics.stdlib.mocks import Mock
from evalgap.semantics.stdlib.records import NAMESPACE
from evalgap.semantics.values import CONSTANT_TYPES, MISSING, Cases, Map, Seq, Text, Unknown, Value
from evalgap.suggestions.draft import RAISES, RETURN_VALUE, Draft, Step, Steps, built
from evalgap.suggestions.lab import Moment
from evalgap.suggestions.nodes import assignment, dotted, is_mock, literal, mock, names_in, rewritten, unused
from evalgap.suggestions.trial import Trial

MAX_STEPS: Final = 14
SAME_AS_RECEIVER: Final = (
    "lower",
    "upper",
    "casefold",
    "strip",
    "lstrip",
    "rstrip",
    "copy",
    "title",
    "keys",
)
_SAME_AS_ARGUMENT: Final = (
    "str",
    "int",
    "float",
    "bool",
    "list",
    "dict",
    "sorted",
    "set",
    "tuple",
    "expanduser",
)
_CALLS: Final = ("call", "awaited")


def source_of(trial: Trial, moment: Moment, name: str) -> tuple[Moment, ast.expr, Steps] | None:
    """Where a variable got its value: the expression, and the steps from that to the variable."""
    scope = _scope_of(moment, name)
    for earlier in reversed(trial.vm.moments[: moment.order] if scope else ()):
        if earlier.scope is scope and (found := _binding(earlier.node, name)):
            return earlier, *found
    return None


def _scope_of(moment: Moment, name: str) -> Scope | None:
    moment.vm.heap.restore(moment.version)
    scope: Scope | None = moment.scope
    while scope and name not in scope.vars:
        scope = scope.enclosing
    return scope


def _binding(node: ast.AST, name: str) -> tuple[ast.expr, Steps] | None:
    pairs: list[tuple[ast.expr | None, ast.expr | None, Steps]] = []
    if isinstance(node, ast.Assign):
        pairs = [(each, node.value, ()) for each in node.targets]
    elif isinstance(node, ast.AnnAssign):
        pairs = [(node.target, node.value, ())]
    elif isinstance(node, ast.For | ast.AsyncFor):
        pairs = [(node.target, node.iter, (Step("key", 0),))]
    elif isinstance(node, ast.With | ast.AsyncWith):
        entering = Step("attribute", "__enter__" if isinstance(node, ast.With) else "__aenter__")
        pairs = [(each.optional_vars, each.context_expr, (entering, Step("call"))) for each in node.items]
    elif isinstance(node, ast.If | ast.While):
        pairs = [
            (each.target, each.value, ()) for each in ast.walk(node.test) if isinstance(each, ast.NamedExpr)
        ]
    for target, value, steps in pairs:
        if isinstance(target, ast.Tuple):
            pairs += [(each, value, (*steps, Step("key", at))) for at, each in enumerate(target.elts)]
        elif isinstance(target, ast.Name) and target.id == name and value:
            return value, steps
    return None


class Places:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def set(
        self, draft: Draft, moment: Moment, node: ast.expr, value: ast.expr, steps: Steps = ()
    ) -> Iterator[Draft]:
        """Drafts in which `steps` lead from the node to the value."""
        if len(steps) > MAX_STEPS or (steps[:1] == (RAISES,) and not isinstance(node, ast.Call | ast.Await)):
            return
        if (
            steps
            and steps[0] != RAISES
            and (changed := self._through_variable(draft, moment, node, steps, value))
        ):
            yield changed
        elif isinstance(node, ast.Name):
            yield from self._name(draft, moment, node, value, steps)
        elif (key := _environment_key(moment, node)) is not None:
            if isinstance(value, ast.Constant) and not steps:
                text = literal("" if value.value is None else str(value.value))
                yield from filter(None, [draft.with_entry("os.environ", (Step("key", key),), text)])
        else:
            for inner, before in _sources(moment, node, steps):
                yield from self.set(draft, moment, inner, value, before)

    def _through_variable(
        self, draft: Draft, moment: Moment, node: ast.expr, steps: Steps, value: ast.expr
    ) -> Draft | None:
        """Changes an object that the test already has in hand, if it belongs to this test alone."""
        thing = moment.value(node)
        if (place := self._trial.path_to(thing)) is None or thing.owner is not None:
            return None
        if type(thing) is Mock:
            return _configured(draft, *place, steps, value)
        name, path = place
        while len(steps) > 1 and steps[0].kind == "attribute":
            inner = moment.value(node := dotted(node, str(steps[0].name)))
            if (
                type(inner) not in (Instance, Map)
                or inner.owner
                or (type(inner) is Instance and type(inner.cls) is not Class)
            ):
                break
            thing, path, steps = inner, (*path, steps[0]), steps[1:]
        kind, key = steps[0]
        if kind != ("key" if type(thing) in (Map, Seq) else "attribute") or _is_read_only(thing, steps):
            return None
        if type(thing) is Seq and not (type(key) is int and -len(thing.items) <= key < len(thing.items)):
            return draft.with_setting(name, path, steps, value) if path else None
        return draft.with_setting(name, (*path, steps[0]), steps[1:], value)

    def _name(
        self, draft: Draft, moment: Moment, node: ast.Name, value: ast.expr, steps: Steps
    ) -> Iterator[Draft]:
        scope = _scope_of(moment, node.id)
        if scope is None or type(scope) is Module:
            yield from self._global(draft, moment, node, value, steps)
        elif source := source_of(self._trial, moment, node.id):
            origin, whole, inside = source
            # An item that is unpacked needs the others beside it.
            current = (
                self._trial.examples.known(origin.value(whole))
                if inside and isinstance(origin.node, ast.Assign)
                else None
            )
            if current and (new := built(current, inside + steps, value)):
                yield from self.set(draft, origin, whole, new)
            else:
                yield from self.set(draft, origin, whole, value, inside + steps)
        elif scope.definition and node.id in (each.arg for each in scope.definition.parameters):
            yield from self._parameter(draft, moment, scope, node, value, steps)
        elif target := self._imported_here(moment, scope, node.id):
            yield from _patched(draft, target, moment, node, value, steps)

    def _parameter(
        self, draft: Draft, moment: Moment, scope: Scope, node: ast.Name, value: ast.expr, steps: Steps
    ) -> Iterator[Draft]:
        definition, name, trial = scope.definition, node.id, self._trial
        assert definition
        if definition is trial.goal.entry.definition and name != "self":
            current = draft.arguments.get(name)
            new = built(current, steps, value) or built(
                trial.examples.known(moment.value(node)), steps, value
            )
            if new:
                yield draft.with_argument(name, new)
            elif isinstance(current, ast.Call):
                # Once it has a name, the test can change it.
                variable = unused(
                    name, names_in(*draft.setup, draft.call) | {each.arg for each in draft.fixtures}
                )
                named = replace(draft, setup=(*draft.setup, assignment(variable, current)))
                yield named.with_argument(name, ast.Name(variable))
            return
        caller = next((each.caller for each in trial.vm.moments if each.scope is scope), None)
        if caller is None or not isinstance(site := caller.node, ast.Call):
            return
        positional = [each for each in definition.positional if each not in ("self", "cls")]
        given = dict(zip(positional, site.args, strict=False)) | {
            each.arg: each.value for each in site.keywords
        }
        if isinstance(site.func, ast.Attribute):
            given["self"] = site.func.value
        if not caller.scope.module.file.is_test:
            yield from self.set(draft, caller, given[name], value, steps) if name in given else ()
        elif name in positional[len(site.args) :] + [each.arg for each in definition.node.args.kwonlyargs]:
            # An argument of the factory that the test calls.
            def change(each: ast.AST) -> ast.AST | None:
                if not isinstance(each, ast.Call) or last_name(each) != definition.node.name:
                    return None
                new = built(
                    ast.Call(mock().func, [], each.keywords), (Step("attribute", name), *steps), value
                )
                return ast.Call(each.func, each.args, new.keywords) if isinstance(new, ast.Call) else None

            yield replace(draft, setup=tuple(rewritten(each, change) for each in draft.setup))

    def _global(
        self, draft: Draft, moment: Moment, node: ast.Name, value: ast.expr, steps: Steps
    ) -> Iterator[Draft]:
        file = moment.scope.module.file
        is_builtin = node.id not in moment.scope.module.vars
        if file.is_test or (is_builtin and node.id not in ("open", "input")):
            return
        target = f"{self._trial.examples.module_name(file.path)}.{node.id}"
        # Changing a limit or a table to suit the test would test another program.
        is_constant = node.id.isupper() and not any(each.kind in _CALLS for each in steps)
        if not is_constant or (not steps and _is_setting(moment.value(node))):
            yield from _patched(draft, target, moment, node, value, steps)

    def _imported_here(self, moment: Moment, scope: Scope, name: str) -> str | None:
        for earlier in self._trial.vm.moments[: moment.order]:
            if earlier.scope is scope and isinstance(node := earlier.node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    if (alias.asname or alias.name) == name and isinstance(node, ast.Import):
                        return alias.name
                    if (alias.asname or alias.name) == name and isinstance(node, ast.ImportFrom):
                        path = self._trial.vm.codebase.resolve(
                            node.module or "", scope.module.file.path, node.level
                        )
                        return (
                            f"{self._trial.examples.module_name(path) if path else node.module}.{alias.name}"
                        )
        return None


def _is_read_only(thing: Value, steps: Steps) -> bool:
    if type(cls := getattr(thing, "cls", None)) is not Class:
        return cls not in (None, NAMESPACE)
    member = class_attribute(cls, str(steps[0].name))
    if type(member) is Function and member.binding == "property":
        return "setter" not in member.vars
    is_method = any(each.kind in _CALLS for each in steps[1:2])
    # A model takes no attribute that it does not declare, so its methods cannot be replaced.
    return "frozen=True" in cls.scope.module.file.text_of(cls.node) or (
        is_method and any(type(each) is LibraryClass for each in cls.mro)
    )


def _patched(
    draft: Draft, target: str, moment: Moment, node: ast.expr, value: ast.expr, steps: Steps
) -> Iterator[Draft]:
    """Patches a name, or the attribute of it that the steps lead to, if that is known to exist."""
    while steps and steps[0].kind == "attribute" and target not in draft.patches:
        holder = moment.value(node)
        is_own = type(holder) in (LocalModule, Class) or (
            type(holder) is Instance and type(holder.cls) is Class
        )
        is_module = (
            type(holder) is External and holder.last.islower() and not holder.name.startswith("datetime.")
        )
        if not (is_own or is_module):
            break
        target, node, steps = f"{target}.{steps[0].name}", dotted(node, str(steps[0].name)), steps[1:]
    if "." not in target or type(moment.value(node)) is Member:
        return
    if not steps:
        yield draft.with_patch(target, value)
    elif steps[0].kind == "key":
        yield from filter(None, [draft.with_entry(target, steps, value)])
    else:
        if target not in draft.patches or not draft.patches[target].alias:
            # By itself an AsyncMock gives another, whose methods would all have to be awaited.
            is_async = steps[0].kind == "awaited"
            draft = draft.with_patch(target, mock(True, return_value=mock()) if is_async else mock())
        steps = (Step("call"), *steps[1:]) if steps[0].kind == "awaited" else steps
        yield from filter(None, [_configured(draft, draft.patches[target].alias, (), steps, value)])


def _is_setting(value: Value) -> bool:
    """Whether a constant is a flag, or comes from the environment."""
    return isinstance(value, bool | Unknown | Text | Cases | None) or value == ""


def _configured(draft: Draft, name: str, path: Steps, steps: Steps, value: ast.expr) -> Draft | None:
    """Sets up a mock, through the attributes that it makes by itself."""
    while steps and steps[0].kind in ("attribute", "call"):
        if steps[1:2] == (RAISES,):
            return draft.with_setting(name, (*path, Step("attribute", "side_effect")), (), value)
        path, steps = (*path, RETURN_VALUE if steps[0].kind == "call" else steps[0]), steps[1:]
    if steps and steps[0].kind == "awaited" and not path:
        return _configured(draft, name, path, (Step("call"), *steps[1:]), value)
    if (
        not steps
        and is_mock(value)
        and path[-1:] == (RETURN_VALUE,)
        and name in (each.alias for each in draft.patches.values())
    ):
        return draft
    return draft.with_setting(name, path, steps, value) if path else None


def _sources(moment: Moment, node: ast.expr, steps: Steps) -> Iterator[tuple[ast.expr, Steps]]:
    """The inner expressions that a node's value comes from, with the steps from each."""
    if isinstance(node, ast.Attribute):
        yield node.value, (Step("attribute", node.attr), *steps)
    elif isinstance(node, ast.Subscript):
        if type(key := moment.value(node.slice)) in (str, int, slice):
            yield node.value, steps if type(key) is slice else (Step("key", key), *steps)
    elif isinstance(node, ast.NamedExpr):
        yield node.value, steps
    elif isinstance(node, ast.List | ast.Tuple) and steps[:1] == (Step("key", 0),) and node.elts:
        yield node.elts[0], steps[1:]
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and steps:
        yield node.left, (Step("attribute", "__truediv__"), Step("call"), *steps)
    elif isinstance(node, ast.BoolOp):
        yield from ((each, steps) for each in node.values)
    elif isinstance(node, ast.IfExp):
        yield from ((each, steps) for each in (node.body, node.orelse))
    elif isinstance(node, ast.Await) and isinstance(node.value, ast.Call):
        yield from _call_sources(moment, node.value, steps, "awaited")
    elif isinstance(node, ast.Call):
        yield from _call_sources(moment, node, steps, "awaited" if _is_awaited(moment, node) else "call")


def _is_awaited(moment: Moment, node: ast.Call) -> bool:
    holder = moment.definition.node if moment.definition else moment.node
    return any(isinstance(each, ast.Await) and each.value is node for each in ast.walk(holder))


def _call_sources(
    moment: Moment, node: ast.Call, steps: Steps, kind: str
) -> Iterator[tuple[ast.expr, Steps]]:
    name, args = last_name(node), node.args
    receiver = node.func.value if isinstance(node.func, ast.Attribute) else None
    is_result = steps[:1] != (RAISES,)
    if type(moment.value(node.func)) is Mock and name == "to_thread":
        yield node.func, (Step(kind), *steps)
    elif name in ("run_in_executor", "to_thread") and len(args) > (at := int(name == "run_in_executor")):
        work = args[at]
        yield (work.body, steps) if isinstance(work, ast.Lambda) else (work, (Step("call"), *steps))
    elif is_result and receiver and name in SAME_AS_RECEIVER:
        yield receiver, steps
    elif is_result and args and name in _SAME_AS_ARGUMENT:
        yield args[0], steps
    elif is_result and args and name in ("cast", "wait_for"):
        yield args[-1] if name == "cast" else ast.Await(args[0]), steps
    elif (
        name == "getattr"
        and len(args) > 1
        and type(key := moment.value(args[1])) is str
        and key.isidentifier()
    ):
        yield args[0], (Step("attribute", key), *steps)
    elif is_result and receiver and _is_lookup(moment, node, receiver, kind):
        yield receiver, (Step("key", moment.value(args[0])), *steps)
    elif not (receiver and type(moment.value(receiver)) in (*CONSTANT_TYPES, Text, Map, Seq)):
        yield node.func, (Step(kind), *steps)


def _is_lookup(moment: Moment, node: ast.Call, receiver: ast.expr, kind: str) -> bool:
    """`mapping.get(key)`, as against a client's `get(url)`."""
    if last_name(node) != "get" or kind != "call" or not node.args or node.keywords:
        return False
    key, holder = moment.value(node.args[0]), moment.value(receiver)
    is_named = isinstance(node.args[0], ast.Constant) and str(key).replace("-", "_").isidentifier()
    return type(key) is str and (type(holder) is Map or (is_named and type(holder) is not External))


def _environment_key(moment: Moment, node: ast.expr) -> str | None:
    key: object = MISSING
    if (
        isinstance(node, ast.Call)
        and node.args
        and ast.unparse(node.func).endswith(("environ.get", "getenv"))
    ):
        key = moment.value(node.args[0])
    elif isinstance(node, ast.Subscript) and last_name(node.value) == "environ":
        key = moment.value(node.slice)
    return key if type(key) is str else None
