"""Lists the quick fixes for a place. Each is a command, which looks its finding up afresh when run."""

from collections.abc import Iterator

from lsprotocol import types

from evalgap.model import EvalgapError, Finding
from evalgap.review import Reviewed
from evalgap.suggestions import offers
from evalgap_server.lsp.commands import ADD_EVAL, CLASSIFICATION_TITLES, DECIDE, UNDO
from evalgap_server.lsp.diagnostics import SOURCE
from evalgap_server.lsp.session import Session
from evalgap_server.lsp.view import View

MOST_FINDINGS = 4
"""A large selection would otherwise bury the menu."""


async def actions(
    session: Session, view: View, path: str, params: types.CodeActionParams
) -> list[types.CodeAction]:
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
        evals = await _evals_to_add(session, view, reviewed.finding)
        for index, (title, command, details) in enumerate(_choices(reviewed, evals, session.editor.asks)):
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


async def _evals_to_add(session: Session, view: View, finding: Finding) -> list[str]:
    """Only drafting tells whether an eval is there already. That is slow, so it takes a reason to ask."""
    titles, project = offers(view.snapshot.analysis, finding), session.projects.get(view.root)
    if not (titles and project and (blanks := view.snapshot.blanks_near(finding))):
        return titles
    if finding.id not in project.offers or project.offers[finding.id][0] != blanks:
        try:
            drafted = await session.on_worker(project.engine.suggest, finding.id)
        except EvalgapError:
            return titles  # Choosing one says what is wrong.
        project.offers[finding.id] = blanks, [suggestion.title for suggestion, _ in drafted]
    return project.offers[finding.id][1]


def _choices(
    reviewed: Reviewed, evals: list[str], can_ask: bool
) -> Iterator[tuple[str, str, dict[str, str]]]:
    decision = reviewed.decision
    current = decision.classification if decision else None
    if not (current and current.hides):
        for title in evals:
            yield title, ADD_EVAL, {"title": title}
        for classification, title in CLASSIFICATION_TITLES.items():
            if classification is not current:
                yield title, DECIDE, {"classification": classification.value}
        if can_ask:
            yield "Classify with a reason or note…", DECIDE, {}
    if decision and not decision.comment:
        yield f"Undo: marked as {decision.classification.label}", UNDO, {}
