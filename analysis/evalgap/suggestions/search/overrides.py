"""Gives an expression in the unit a wanted value, by overriding the argument, mock or global behind it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import Final

from evalgap.index.source import last_name, names_in
from evalgap.interpreter.logic import EnumMember
from evalgap.interpreter.stdlib.files import PATH
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.stdlib.records import NAMESPACE
from evalgap.interpreter.values import Cases, Map, Seq, Text, Unknown, Value
from evalgap.interpreter.values.entities import (
    Class,
    External,
    Function,
    Instance,
    LibraryClass,
    LocalModule,
    Module,
    Scope,
    class_attribute,
    is_a,
    own_lineage,
    unwrapped,
)
from evalgap.suggestions.draft import RAISES, RETURN_VALUE, SIDE_EFFECT, AccessPath, AccessStep, Draft, built
from evalgap.suggestions.examples import positional_of
from evalgap.suggestions.nodes import assignment, dotted, is_mock, literal, mock, rewritten, unused
from evalgap.suggestions.search.files import moved_to_temporary_folder, with_file_for
from evalgap.suggestions.search.trial import Trial
from evalgap.suggestions.simulation.simulator import ProgramPoint
from evalgap.suggestions.simulation.value_origins import environment_key, inner_sources, scope_of, source_of
from evalgap.suggestions.validation.temporary_files import file_use

MAX_STEPS: Final = 14
_CALLS: Final = ("call", "awaited")


class Overrides:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial

    def set(
        self, draft: Draft, point: ProgramPoint, node: ast.expr, value: ast.expr, steps: AccessPath = ()
    ) -> Iterator[Draft]:
        """Drafts in which `steps` lead from the node to the value."""
        if len(steps) > MAX_STEPS or (steps[:1] == (RAISES,) and not isinstance(node, ast.Call | ast.Await)):
            return
        leads_inside = bool(steps) and steps[0] != RAISES
        if leads_inside and (changed := self._through_variable(draft, point, node, steps, value)):
            yield changed
        elif steps and type(steps[0].name) is int and type(table := point.value(node)) is Map:
            # Built from nothing, it would be taken for a list.
            if whole := built(self._trial.examples.known(table) or literal({}), steps, value):
                yield from self.set(draft, point, node, whole)
        elif isinstance(node, ast.Name):
            yield from self._name(draft, point, node, value, steps)
        elif (key := environment_key(point, node)) is not None:
            if isinstance(value, ast.Constant) and not steps:
                text = literal("" if value.value is None else str(value.value))
                yield from filter(None, [draft.with_entry("os.environ", (AccessStep("key", key),), text)])
        else:
            yield from self._computed(draft, point, node, value, steps)

    def _computed(
        self, draft: Draft, point: ProgramPoint, node: ast.expr, value: ast.expr, steps: AccessPath
    ) -> Iterator[Draft]:
        """A call, an attribute or the like: by a real file, by what it comes from, or by a patched class."""
        if (use := file_use(point, node)) and use.is_temporary:
            yield from with_file_for(draft, use, value, steps)
        elif use and RAISES not in steps:
            yield moved_to_temporary_folder(draft, self._trial.goal.entry.definition)
        if not steps:
            yield from self._in_turn(draft, point, node, value)
        method = node if isinstance(node, ast.Attribute) and steps and steps[0].kind in _CALLS else None
        if method and is_a(point.value(method.value), PATH):
            yield from _patched(draft, f"pathlib.Path.{method.attr}", point, node, value, steps)
        for inner, before in inner_sources(point, node, steps):
            yield from self.set(draft, point, inner, value, before)
        if method:
            yield from self._method(draft, point, method, value, steps)

    def _in_turn(self, draft: Draft, point: ProgramPoint, node: ast.expr, value: ast.expr) -> Iterator[Draft]:
        """For a mock that was called before, and has to give then what it gave."""
        node = node.value if isinstance(node, ast.Await) else node
        if not isinstance(node, ast.Call) or type(callee := point.value(node.func)) is not Mock:
            return
        before = self._trial.points[: point.order - self._trial.points[0].order]
        count = sum(made is callee for each in before for made, _ in each.calls)
        if count and (place := self._trial.path_to(callee)):
            name, path = place
            if earlier := draft.settings.get((name, (*path, RETURN_VALUE))):
                results = literal([*[earlier] * count, value])
                settings = {**draft.settings, (name, (*path, SIDE_EFFECT)): results}
                del settings[name, (*path, RETURN_VALUE)]
                yield replace(draft, settings=settings)

    def _method(
        self, draft: Draft, point: ProgramPoint, node: ast.Attribute, value: ast.expr, steps: AccessPath
    ) -> Iterator[Draft]:
        """Patches the class, for an object that the test cannot get at."""
        if _is_own_object(owner := point.value(node.value)) and unwrapped(
            class_attribute(owner.cls, node.attr)
        ):
            class_scope = owner.cls.scope
            # A field's default is in the class too, but each object has its own.
            is_field = any(node.attr in each.fields for each in own_lineage(owner.cls))
            if type(class_scope) is Module and not (class_scope.file.is_test or is_field):
                target = (
                    f"{self._trial.examples.module_name(class_scope.file.path)}.{owner.cls.name}.{node.attr}"
                )
                yield from _patched(draft, target, point, node, value, steps)

    def _through_variable(
        self, draft: Draft, point: ProgramPoint, node: ast.expr, steps: AccessPath, value: ast.expr
    ) -> Draft | None:
        """Changes an object that the test already has in hand, if it belongs to this test alone."""
        thing = point.value(node)
        if (place := self._trial.path_to(thing)) is None or thing.owner is not None:
            return None
        if type(thing) is Mock:
            return _configured(draft, *place, steps, value)
        name, path = place
        while len(steps) > 1 and steps[0].kind == "attribute":
            inner = point.value(node := dotted(node, str(steps[0].name)))
            if not (type(inner) is Map or _is_own_object(inner)) or inner.owner:
                break
            thing, path, steps = inner, (*path, steps[0]), steps[1:]
        kind, key = steps[0]
        if kind != ("key" if type(thing) in (Map, Seq) else "attribute") or _is_read_only(thing, steps):
            return None
        if type(thing) is Seq and not (type(key) is int and -len(thing.items) <= key < len(thing.items)):
            return draft.with_setting(name, path, steps, value) if path else None
        return draft.with_setting(name, (*path, steps[0]), steps[1:], value)

    def _name(
        self, draft: Draft, point: ProgramPoint, node: ast.Name, value: ast.expr, steps: AccessPath
    ) -> Iterator[Draft]:
        scope = scope_of(point, node.id)
        if scope is None or type(scope) is Module:
            yield from self._global(draft, point, node, value, steps)
        elif source := source_of(point, node.id):
            origin, whole, inside = source
            # An item that is unpacked needs the others beside it.
            is_unpacked = inside and isinstance(origin.node, ast.Assign)
            current = self._trial.examples.known(origin.value(whole)) if is_unpacked else None
            if current and (new := built(current, inside + steps, value)):
                yield from self.set(draft, origin, whole, new)
            else:
                yield from self.set(draft, origin, whole, value, inside + steps)
        elif scope.definition and node.id in (each.arg for each in scope.definition.parameters):
            if scope.definition is self._trial.goal.entry.definition and node.id != "self":
                yield from self._argument(draft, point, node, value, steps)
            else:
                yield from self._parameter(draft, scope, node.id, value, steps)
        elif target := self._imported_here(point, scope, node.id):
            yield from _patched(draft, target, point, node, value, steps)

    def _argument(
        self, draft: Draft, point: ProgramPoint, node: ast.Name, value: ast.expr, steps: AccessPath
    ) -> Iterator[Draft]:
        """A parameter of the unit itself."""
        name, current = node.id, draft.arguments.get(node.id)
        if current is None and draft.form.is_mediated and len(steps) > 1 and steps[1].kind == "key":
            # The framework makes it, and puts what the test gives under one of its keys.
            name, steps = str(steps[1].name), steps[2:]
            current = draft.arguments.get(name)
        new = built(current, steps, value) or built(
            self._trial.examples.known(point.value(node)), steps, value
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

    def _parameter(
        self, draft: Draft, scope: Scope, name: str, value: ast.expr, steps: AccessPath
    ) -> Iterator[Draft]:
        """A parameter of a helper or a factory, which is set where that is called."""
        definition = scope.definition
        assert definition
        caller = next((each.caller for each in self._trial.vm.points if each.scope is scope), None)
        if caller is None or not isinstance(site := caller.node, ast.Call):
            return
        positional = positional_of(definition)
        if caller.scope.module.file.is_test:
            if name in positional[len(site.args) :] + [each.arg for each in definition.node.args.kwonlyargs]:
                yield _with_keyword(
                    draft, definition.node.name, (AccessStep("attribute", name), *steps), value
                )
            return
        given: dict[str | None, ast.expr] = dict(zip(positional, site.args, strict=False))
        given |= {each.arg: each.value for each in site.keywords}
        if isinstance(site.func, ast.Attribute):
            given["self"] = site.func.value
        if name in given:
            yield from self.set(draft, caller, given[name], value, steps)

    def _global(
        self, draft: Draft, point: ProgramPoint, node: ast.Name, value: ast.expr, steps: AccessPath
    ) -> Iterator[Draft]:
        file = point.scope.module.file
        is_builtin = node.id not in point.scope.module.vars
        if file.is_test or (is_builtin and node.id not in ("open", "input")):
            return
        target = f"{self._trial.examples.module_name(file.path)}.{node.id}"
        if steps and type(module := point.value(node)) is LocalModule and module.path.endswith(".py"):
            target = self._trial.examples.module_name(module.path)
        # Changing a limit or a table to suit the test would test another program.
        is_constant = node.id.isupper() and not any(each.kind in _CALLS for each in steps)
        if not is_constant or (not steps and _is_setting(point.value(node))):
            yield from _patched(draft, target, point, node, value, steps)

    def _imported_here(self, point: ProgramPoint, scope: Scope, name: str) -> str | None:
        """What to patch for a name that the function itself imports."""
        for earlier in self._trial.vm.points[: point.order]:
            if earlier.scope is not scope or not isinstance(
                node := earlier.node, ast.Import | ast.ImportFrom
            ):
                continue
            if original := next(
                (each.name for each in node.names if (each.asname or each.name) == name), None
            ):
                if isinstance(node, ast.Import):
                    return original
                path = self._trial.vm.codebase.resolve(node.module or "", scope.module.file.path, node.level)
                return f"{self._trial.examples.module_name(path) if path else node.module}.{original}"
        return None


def _with_keyword(draft: Draft, factory: str, steps: AccessPath, value: ast.expr) -> Draft:
    """Changes the argument that the first step names, wherever the set-up calls the factory."""

    def change(node: ast.AST) -> ast.AST | None:
        if not isinstance(node, ast.Call) or last_name(node) != factory:
            return None
        # Its keywords are built up like the attributes of a mock.
        new = built(ast.Call(mock().func, [], node.keywords), steps, value)
        return ast.Call(node.func, node.args, new.keywords) if isinstance(new, ast.Call) else None

    setup = [rewritten(each, change) for each in draft.setup]
    for at, each in enumerate(draft.setup):
        # The argument may have a variable of its own.
        is_it = isinstance(each, ast.Assign) and names_in(*each.targets) == {steps[0].name}
        if is_it and steps[1:] and (new := built(getattr(each, "value", None), steps[1:], value)):
            setup[at] = assignment(str(steps[0].name), new)
    return replace(draft, setup=tuple(setup))


def _is_own_object(value: Value) -> bool:
    return type(value) is Instance and type(value.cls) is Class


def _is_read_only(thing: Value, steps: AccessPath) -> bool:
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
    draft: Draft, target: str, point: ProgramPoint, node: ast.expr, value: ast.expr, steps: AccessPath
) -> Iterator[Draft]:
    """Patches a name, or the attribute of it that the steps lead to, if that is known to exist."""
    while steps and steps[0].kind == "attribute" and target not in draft.patches:
        holder = point.value(node)
        is_own = type(holder) in (LocalModule, Class) or _is_own_object(holder)
        is_module = (
            type(holder) is External and holder.last.islower() and not holder.name.startswith("datetime.")
        )
        if not (is_own or is_module):
            break
        target, node, steps = f"{target}.{steps[0].name}", dotted(node, str(steps[0].name)), steps[1:]
    if "." not in target or type(point.value(node)) is EnumMember:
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
        steps = (AccessStep("call"), *steps[1:]) if steps[0].kind == "awaited" else steps
        yield from filter(None, [_configured(draft, draft.patches[target].alias, (), steps, value)])


def _is_setting(value: Value) -> bool:
    """Whether a constant is a flag, or comes from the environment."""
    return isinstance(value, bool | Unknown | Text | Cases | None) or value == ""


def _configured(
    draft: Draft, name: str, path: AccessPath, steps: AccessPath, value: ast.expr
) -> Draft | None:
    """Sets up a mock, through the attributes that it makes by itself."""
    while steps and steps[0].kind in ("attribute", "call"):
        if steps[1:2] == (RAISES,):
            return draft.with_setting(name, (*path, SIDE_EFFECT), (), value)
        path, steps = (*path, RETURN_VALUE if steps[0].kind == "call" else steps[0]), steps[1:]
    if steps and steps[0].kind == "awaited" and not path:
        return _configured(draft, name, path, (AccessStep("call"), *steps[1:]), value)
    is_patch = any(each.alias == name for each in draft.patches.values())
    if is_patch and not steps and is_mock(value) and path[-1:] == (RETURN_VALUE,):
        return draft  # It gives a mock as it is.
    return draft.with_setting(name, path, steps, value) if path else None
