"""Cleans up a working draft: drops set-up that it does not need, and leaves no shared state changed."""

from __future__ import annotations

import ast
from dataclasses import replace

from evalgap.index.source import last_name
from evalgap.interpreter.stdlib.mocks import Mock
from evalgap.interpreter.values import CONSTANT_TYPES, Map
from evalgap.suggestions.draft import RETURN_VALUE, AccessStep, Draft
from evalgap.suggestions.nodes import is_mock, mock, names_in
from evalgap.suggestions.search.trial import Trial


def cleaned_up(trial: Trial) -> Draft:
    draft = _isolated(trial)
    setup = [each for each in draft.setup if not _prepares_an_idle_mock(trial, each)]
    used = names_in(replace(draft, setup=()).function("test", [ast.Expr(draft.call)]))
    kept: list[ast.stmt] = []
    for statement in reversed(setup):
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
            kept.append(statement)
            used |= names_in(statement)
    return _without_overridden_results(replace(draft, setup=tuple(reversed(kept))))


def _without_overridden_results(draft: Draft) -> Draft:
    patches = {
        target: each._replace(value=mock(True))
        for target, each in draft.patches.items()
        if last_name(each.value) == "AsyncMock" and (each.alias, (RETURN_VALUE,)) in draft.settings
    }
    return replace(draft, patches={**draft.patches, **patches})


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
        isinstance(each, ast.Call | ast.Await) and not is_mock(each) for each in ast.walk(statement.value)
    )


def _isolated(trial: Trial) -> Draft:
    """If the unit changes records, gives the test its own copy of those that it uses in a module's table.

    Otherwise its result would depend on which tests ran before it.
    """
    draft, unit = trial.draft, trial.goal.entry.definition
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
