"""Cleans up a working draft: drops set-up that it does not need, and leaves no shared state changed."""

from __future__ import annotations

import ast
from dataclasses import replace

from evalgap.index.source import Definition, last_name, names_in
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import CONSTANT_TYPES, Map, Seq
from evalgap.interpreter.values.entities import Class, Function, class_attribute
from evalgap.suggestions.draft import AccessPath, AccessStep, Draft, Patch
from evalgap.suggestions.nodes import assignment, call, is_mock, rewritten, unused
from evalgap.suggestions.search.trial import Trial


def cleaned_up(trial: Trial) -> list[Draft]:
    """The tidiest first. Each has to be tried again."""
    unshared = _with_tables_emptied(trial)
    draft = _isolated(trial, unshared)
    draft = replace(
        draft, setup=tuple(each for each in draft.setup if not _prepares_an_idle_mock(trial, each))
    )
    if not draft.is_borrowed:
        tidy = without_unused(draft)
        first = replace(tidy, is_built_first=bool(tidy.setup))
        return [_with_settings_passed_in(trial, first), first, tidy, unshared]
    run = {each.definition for each in trial.points}
    words = {word for each in run if each and not each.file.is_test for word in each.words}
    lean = _without_unread_keys(trial, draft, words)
    return [*map(without_unused, (_with_default_helpers(trial, lean), lean, draft)), unshared]


def _with_settings_passed_in(trial: Trial, draft: Draft) -> Draft:
    """What a constructor takes is given to it, and not put in a private attribute afterwards."""
    assert trial.start
    for (name, path), value in draft.settings.items():
        cls = getattr(trial.start.value(ast.Name(name)), "cls", None)
        init = class_attribute(cls, "__init__") if type(cls) is Class else None
        for parameter in init.definition.parameters if type(init) is Function else ():
            if path == (AccessStep("attribute", f"_{parameter.arg}"),) and not is_mock(value):
                is_frozen = isinstance(value, ast.Set) and "frozenset" in ast.unparse(parameter)
                given = call(ast.Name("frozenset"), value) if is_frozen else value
                draft = _passed_in(draft, (name, path), parameter.arg, given)
    return draft


def _passed_in(draft: Draft, place: tuple[str, AccessPath], parameter: str, value: ast.expr) -> Draft:
    for statement in draft.setup:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(cls, [], keywords)) if name == place[0]:
                given = {str(each.arg): each.value for each in keywords} | {parameter: value}
                passed = assignment(name, call(cls, **given))
                setup = tuple(passed if each is statement else each for each in draft.setup)
                settings = {key: each for key, each in draft.settings.items() if key != place}
                return without_unused(replace(draft, setup=setup, settings=settings))
    return draft


def with_callbacks_named(draft: Draft, unit: Definition) -> Draft:
    """A mock that the unit is given to call gets a variable, so that the test can ask about it."""
    called = {getattr(each.func, "id", "") for each in ast.walk(unit.node) if isinstance(each, ast.Call)}
    for name, given in draft.arguments.items():
        if name in called and is_mock(given):
            variable = unused(name, names_in(*draft.setup, draft.call) | {e.arg for e in draft.fixtures})
            draft = replace(draft, setup=(*draft.setup, assignment(variable, given)))
            draft = draft.with_argument(name, ast.Name(variable))
    return draft


def _without_unread_keys(trial: Trial, draft: Draft, words: set[str]) -> Draft:
    """A borrowed input has what another test needed."""
    entered = trial.reached[trial.goal.entry.definition.node.body[0]]
    if (
        draft.form.is_mediated
        or entered.caller is None
        or entered.caller.scope is not getattr(trial.start, "scope", None)
    ):
        return draft
    for name, given in draft.arguments.items():
        if isinstance(given, ast.Dict):
            keys = [getattr(each, "value", None) for each in given.keys]
            kept = [
                at
                for at, key in enumerate(keys)
                if type(key) is not str or not key.isidentifier() or key in words
            ]
            draft = (
                draft.with_argument(
                    name, ast.Dict([given.keys[at] for at in kept], [given.values[at] for at in kept])
                )
                if kept
                else draft
            )
    return draft


def _with_default_helpers(trial: Trial, draft: Draft) -> Draft:
    """What another test gave to the tests' own helpers may say that this one is about something else."""

    def plain(node: ast.AST) -> ast.AST | None:
        if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and trial.start):
            return None
        helper = trial.start.value(node.func)
        if type(helper) is not Function or not helper.definition.file.is_test:
            return None
        needed = [each for each in node.keywords if each.arg not in helper.definition.defaults]
        return ast.Call(node.func, node.args, needed)

    return replace(draft, setup=tuple(rewritten(each, plain) for each in draft.setup))


def without_unused(draft: Draft) -> Draft:
    used = names_in(replace(draft, setup=()).function("test", [ast.Expr(draft.call)]))
    kept: list[ast.stmt] = []
    for statement in reversed(draft.setup):
        if isinstance(statement, ast.ImportFrom):
            names = [each for each in statement.names if (each.asname or each.name) in used]
            if names:
                kept.append(ast.ImportFrom(statement.module, names, statement.level))
        elif isinstance(statement, ast.With) and not statement.body:
            items = [
                each
                if each.optional_vars and names_in(each.optional_vars) & used
                else ast.withitem(each.context_expr)
                for each in statement.items
            ]
            kept.append(ast.With(items, [], lineno=0))
            used |= names_in(statement)
        elif not _is_unused_data(statement, used):
            kept.append(_without_unused_name(statement, used))
            used |= names_in(statement)
    return replace(draft, setup=tuple(reversed(kept)))


def _prepares_an_idle_mock(trial: Trial, statement: ast.stmt) -> bool:
    target = statement.targets[0] if isinstance(statement, ast.Assign) else None
    if not isinstance(target, ast.Attribute) or last_name(target) not in ("return_value", "side_effect"):
        return False
    end = trial.ends[0]
    return type(prepared := end.value(target.value)) is Mock and not prepared.vars.get("called")


def _is_unused_data(statement: ast.stmt, used: set[str]) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return statement.name not in used and not statement.decorator_list
    if not isinstance(statement, ast.Assign) or not all(
        isinstance(each, ast.Name) for each in statement.targets
    ):
        return False
    return used.isdisjoint(names_in(*statement.targets)) and not any(
        isinstance(each, ast.Call | ast.Await) and not _only_builds(each)
        for each in ast.walk(statement.value)
    )


def _without_unused_name(statement: ast.stmt, used: set[str]) -> ast.stmt:
    match statement:
        case ast.Assign([ast.Name(name)], ast.Call() | ast.Await() as value) if name not in used:
            return ast.Expr(value)
    return statement


def _only_builds(node: ast.expr) -> bool:
    """A mock, or an object of a class. What else that does is seen when the draft is tried again."""
    name = last_name(node).lstrip("_")
    return isinstance(node, ast.Call) and (name[:1].isupper() or name in ("set", "frozenset"))


def _with_tables_emptied(trial: Trial) -> Draft:
    """What other tests left in a module's empty dict or list could lead the run where it was not followed."""
    draft, start = trial.draft, trial.start
    assert start
    run = (each for each in trial.points if each.order < trial.ends[0].order)  # Tear-downs come too late.
    for definition, module in dict.fromkeys((each.definition, each.scope.module) for each in run):
        names = (
            names_in(definition.node) & module.vars.keys() if definition and not module.file.is_test else ()
        )
        for name in sorted(names):
            table = start.value(ast.Name(name), module)
            is_shared = type(table) in (Map, Seq) and table.owner is not None
            code = trial.examples.known(table) if is_shared else None
            target = f"{trial.examples.module_name(module.file.path)}.{name}"
            if code and ast.unparse(code) in ("{}", "[]") and target not in draft.patches:
                emptied = Patch(code, is_update=type(table) is Map, is_for_isolation=True)
                draft = replace(draft, patches={**draft.patches, target: emptied})
    return draft


def _isolated(trial: Trial, draft: Draft) -> Draft:
    """If the unit changes records, gives the test its own copy of those that it uses in a module's table.

    Otherwise its result would depend on which tests ran before it.
    """
    unit = trial.goal.entry.definition
    parts = (each for each in ast.walk(unit.node) if isinstance(each, ast.Attribute | ast.Subscript))
    if all(isinstance(each.ctx, ast.Load) for each in parts):
        return draft
    entered = trial.reached[unit.node.body[0]]
    given = {each.value for each in ast.walk(draft.call) if isinstance(each, ast.Constant)}
    for name in sorted(names_in(unit.node) & entered.scope.module.vars.keys()):
        if type(table := entered.value(ast.Name(name))) is not Map or table.owner is None:
            continue
        target = f"{trial.examples.module_name(unit.file.path)}.{name}"
        for key, record in table.entries():
            if key in given and type(record) not in CONSTANT_TYPES and (code := trial.examples.known(record)):
                draft = draft.with_entry(target, (AccessStep("key", key),), code) or draft
    return draft
