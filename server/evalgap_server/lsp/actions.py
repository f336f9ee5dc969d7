"""Lists the quick fixes for a place. Each is a command, which looks its finding up afresh when run."""

from collections.abc import Iterator

from lsprotocol import types

from evalgap.review import Reviewed
from evalgap.suggestions import offers
from evalgap_server.lsp.commands import ADD_EVAL, CLASSIFICATION_TITLES, DECIDE, UNDO
from evalgap_server.lsp.diagnostics import SOURCE
from evalgap_server.lsp.view import View

MOST_FINDINGS = 4
"""A large selection would otherwise bury the menu."""


def actions(view: View, path: str, params: types.CodeActionParams, can_ask: bool) -> list[types.CodeAction]:
    if params.context.only and not {types.CodeActionKind.QuickFix, ""} & set(params.context.only):
        return []
    named = {
        each.data.get("finding_id"): each
        for each in params.context.diagnostics
        if each.source == SOURCE and isinstance(each.data, dict)
    }
    here = [
        each
        for each in (*view.shown(path), *view.snapshot.unshown.get(path, ()))
        if each.finding.id in named or view.placer(path).line(each.finding.span) == params.range.start.line
    ][:MOST_FINDINGS]

    found = []
    for reviewed in here:
        main = view.snapshot.analysis.behaviors[reviewed.finding.behavior_ids[0]]
        which = f" ({main.subject} {main.description})" if len(here) > 1 else ""
        diagnostic = named.get(reviewed.finding.id)
        for index, (title, command, details) in enumerate(_choices(view, reviewed, can_ask)):
            argument = {"uri": view.uri(path), "finding_id": reviewed.finding.id, **details}
            found.append(
                types.CodeAction(
                    title + which,
                    kind=types.CodeActionKind.QuickFix,
                    diagnostics=[diagnostic] if diagnostic else None,
                    is_preferred=(command == ADD_EVAL and index == 0) or None,
                    command=types.Command(title, command=command, arguments=[argument]),
                )
            )
    return found


def _choices(view: View, reviewed: Reviewed, can_ask: bool) -> Iterator[tuple[str, str, dict[str, str]]]:
    finding, decision = reviewed
    current = decision.classification if decision else None
    if not (current and current.hides):
        for title in offers(view.snapshot.analysis, finding):
            yield title, ADD_EVAL, {"title": title}
        for classification, title in CLASSIFICATION_TITLES.items():
            if classification is not current:
                yield title, DECIDE, {"classification": classification.value}
        if can_ask:
            yield "Classify with a reason or note…", DECIDE, {}
    if decision and not decision.comment:
        yield f"Undo: marked as {decision.classification.label}", UNDO, {}
