"""Lists the parts that a finished draft may do without. The search tries it without each in turn."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from evalgap.suggestions.draft import RETURN_VALUE, SIDE_EFFECT, AccessPath, Draft
from evalgap.suggestions.nodes import is_mock, mock
from evalgap.suggestions.search.trial import Trial

Paring = Callable[[Draft], Draft]


def parings(trial: Trial) -> Iterator[Paring]:
    draft = trial.draft
    for target, patch in draft.patches.items():
        # A copy of shared state is there for the other tests' sake.
        if not (patch.is_update or patch.is_for_isolation):
            yield partial(_without_patch, target)
        # A result that the code uses stays, since a library may refuse a mock in its place.
        calls = trial.calls_of(patch.alias) if patch.alias else []
        if patch.alias and (
            (patch.alias, (SIDE_EFFECT,)) in draft.settings or all(each.is_dropped for each, _ in calls)
        ):
            yield partial(_without_result, target)
    aliases = {each.alias for each in draft.patches.values()}
    replaced = (place for place, each in draft.settings.items() if is_mock(each) and place[0] not in aliases)
    yield from (partial(_without_setting, place) for place in replaced)
    callee = ast.unparse(draft.form.callee)
    earlier = [each for each in draft.setup if isinstance(each, ast.Expr) and callee in ast.unparse(each)]
    yield from (partial(_without_statement, each) for each in earlier)
    last = next((each for each in reversed(draft.setup) if each not in earlier), None)
    if draft.is_borrowed and isinstance(last, ast.With) and not last.body:
        patches = (
            each for each in last.items if "patch" in ast.unparse(each) and "environ" not in ast.unparse(each)
        )
        yield from (partial(_without_item, each) for each in patches if not each.optional_vars)


def _without_patch(target: str, draft: Draft) -> Draft:
    patches = dict(draft.patches)
    alias = patches.pop(target).alias
    settings = {place: each for place, each in draft.settings.items() if place[0] != alias}
    return replace(draft, patches=patches, settings=settings)


def _without_result(target: str, draft: Draft) -> Draft:
    if (patch := draft.patches.get(target)) is None or not is_mock(patch.value):
        return draft
    plain = patch._replace(value=mock(ast.unparse(patch.value).startswith("AsyncMock")))
    settings = {
        (name, path): each
        for (name, path), each in draft.settings.items()
        if (name, path[:1]) != (patch.alias, (RETURN_VALUE,))
    }
    return replace(draft, patches={**draft.patches, target: plain}, settings=settings)


def _without_setting(place: tuple[str, AccessPath], draft: Draft) -> Draft:
    return replace(draft, settings={key: each for key, each in draft.settings.items() if key != place})


def _without_item(item: ast.withitem, draft: Draft) -> Draft:
    if not (draft.setup and isinstance(last := draft.setup[-1], ast.With)):
        return draft
    items = [each for each in last.items if ast.dump(each) != ast.dump(item)]
    return replace(draft, setup=(*draft.setup[:-1], *[ast.With(items, [], lineno=0)] * bool(items)))


def _without_statement(statement: ast.stmt, draft: Draft) -> Draft:
    return replace(draft, setup=tuple(each for each in draft.setup if ast.dump(each) != ast.dump(statement)))
