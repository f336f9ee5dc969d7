"""The editor commands that act on a finding. Each raises EvalgapError to say why it did not."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from evalgap.model import Analysis, EvalgapError, Evidence, Finding, Status
from evalgap.review import DECISIONS_PATH, Classification, Reason, State
from evalgap_server.lsp.editor import Editor
from evalgap_server.lsp.insertion import insert
from evalgap_server.lsp.session import RootState, Session
from evalgap_server.lsp.uris import join, local_path, real_path
from evalgap_server.lsp.view import View

ADD_EVAL = "evalgap.addEval"
DECIDE = "evalgap.decide"
UNDO = "evalgap.undo"
SHOW_EVALS = "evalgap.showEvals"
RESCAN = "evalgap.rescan"

CLASSIFICATION_TITLES = {each: f"Mark as {each.label}" for each in Classification}


@dataclass(frozen=True)
class Argument:
    """The one argument of every command. The user is asked for a choice that it leaves out."""

    uri: str
    finding_id: str = ""
    unit_id: str = ""
    title: str | None = None
    classification: Classification | None = None
    reason: Reason | None = None
    note: str | None = None


async def add_eval(session: Session, argument: Argument) -> None:
    # Asked twice, the second must see the first one's edit.
    async with session.editing:
        project, _, finding = await _find(session, argument)
        suggested = await session.on_worker(project.engine.suggest, finding.id)
        wanted = [each for each in suggested if argument.title in (None, each[0].title)]
        if not wanted:
            session.editor.tell(
                "Nothing to add: the eval is already there, or none can be written for this gap."
            )
            return
        titles = [suggestion.title for suggestion, _ in wanted]
        if (chosen := await session.editor.pick("Which eval?", titles)) is not None:
            await insert(session, project.root, *wanted[chosen])


async def decide(session: Session, argument: Argument) -> None:
    classification, reason, note = argument.classification, argument.reason, argument.note or ""
    if classification is None:
        editor = session.editor
        if not editor.asks:
            raise EvalgapError(f"{DECIDE} needs a classification.")
        if (chosen := await editor.pick("Classify this gap", list(CLASSIFICATION_TITLES.values()))) is None:
            return
        classification = list(CLASSIFICATION_TITLES)[chosen]
        reason, note = await _ask_why(editor, classification)
    await _store(
        session, argument, partial(State.decide, classification=classification, reason=reason, note=note)
    )


async def _ask_why(editor: Editor, classification: Classification) -> tuple[Reason | None, str]:
    """Both are optional, so backing out of either question keeps the decision."""
    reasons = [None, *classification.reasons]
    labels = [(each or "no reason").replace("_", " ").capitalize() for each in reasons]
    if (chosen := await editor.pick("Why?", labels)) is None:
        return None, ""
    return reasons[chosen], await editor.ask_text("Note (optional)")


async def undo(session: Session, argument: Argument) -> None:
    await _store(session, argument, State.undo_latest)


async def show_evals(session: Session, argument: Argument) -> None:
    _, view = _locate(session, argument.uri)
    assessments = view.snapshot.analysis.assessments
    if argument.unit_id not in assessments:
        raise EvalgapError("This tool or step is no longer there.")
    ids = [argument.unit_id, *(outcome.id for outcome in view.snapshot.outcomes.get(argument.unit_id, ()))]
    evidence = [each for behavior_id in ids for each in assessments[behavior_id].evidence]
    # Where none verifies it, those that run it are the ones to improve.
    unit = assessments[argument.unit_id]
    running = unit.evidence if unit.status is not Status.POTENTIALLY_UNCOVERED else ()
    evals = list({each.eval: each for each in [e for e in evidence if e.verifies] or running}.values())
    if not evals:
        session.editor.tell(unit.reason)
        return
    chosen = await session.editor.pick("Go to eval", list(map(_label, evals)))
    if chosen is not None and not await session.editor.show(view.location(evals[chosen].eval.span)):
        session.editor.tell(_label(evals[chosen]))


def _label(evidence: Evidence) -> str:
    return f"{evidence.eval.name} ({evidence.eval.span})"


async def _store(
    session: Session, argument: Argument, write: Callable[[State, Analysis, Finding], None]
) -> None:
    project, view, finding = await _find(session, argument)
    await session.on_worker(write, project.engine.state, view.snapshot.analysis, finding)
    session.saved(join(project.root, DECISIONS_PATH))
    await session.settled()


async def _find(session: Session, argument: Argument) -> tuple[RootState, View, Finding]:
    await session.settled()
    project, view = _locate(session, argument.uri)
    if project.fault:
        raise EvalgapError(project.fault)
    if (reviewed := view.snapshot.findings.get(argument.finding_id)) is None:
        raise EvalgapError("This gap is no longer there.")
    return project, view, reviewed.finding


def _locate(session: Session, uri: str) -> tuple[RootState, View]:
    path = local_path(uri)
    if path and (found := session.locate(real_path(path))) and (view := session.view(found[0])):
        return found[0], view
    raise EvalgapError(f"{uri} is not in a scanned folder.")
