"""The editor commands that act on a finding. Each raises EvalgapError to say why it did not."""

from dataclasses import dataclass

from evalgap.model import EvalgapError, Evidence, Finding
from evalgap.review import DECISIONS_PATH, Classification, Reason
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
    classification, reason, note = argument.classification, argument.reason, argument.note
    if classification is None:
        editor = session.editor
        if not editor.asks:
            raise EvalgapError(f"{DECIDE} needs a classification.")
        if (chosen := await editor.pick("Classify this gap", list(CLASSIFICATION_TITLES.values()))) is None:
            return
        classification = list(CLASSIFICATION_TITLES)[chosen]
        if classification.reasons:
            reasons = [None, *classification.reasons]
            labels = [(each or "no reason").replace("_", " ").capitalize() for each in reasons]
            if (chosen := await editor.pick("Why?", labels)) is None:
                return
            reason = reasons[chosen]
        if (note := await editor.ask_text("Note (optional)")) is None:
            return
    await _save(session, argument, classification, reason, note or "")


async def undo(session: Session, argument: Argument) -> None:
    await _save(session, argument, None, None, "")


async def show_evals(session: Session, argument: Argument) -> None:
    _, view = _locate(session, argument.uri)
    assessments = view.snapshot.analysis.assessments
    if argument.unit_id not in assessments:
        raise EvalgapError("This tool or step is no longer there.")
    ids = [argument.unit_id, *(outcome.id for outcome in view.snapshot.outcomes.get(argument.unit_id, ()))]
    evidence = [each for behavior_id in ids for each in assessments[behavior_id].evidence]
    # Where none verifies it, those that come close are the ones to improve.
    evals = list({each.eval: each for each in [e for e in evidence if e.verifies] or evidence}.values())
    if not evals:
        session.editor.tell(assessments[argument.unit_id].reason)
        return
    chosen = await session.editor.pick("Go to eval", list(map(_label, evals)))
    if chosen is not None and not await session.editor.show(view.location(evals[chosen].eval.span)):
        session.editor.tell(_label(evals[chosen]))


def _label(evidence: Evidence) -> str:
    return f"{evidence.eval.name} ({evidence.eval.span})"


async def _save(
    session: Session,
    argument: Argument,
    classification: Classification | None,
    reason: Reason | None,
    note: str,
) -> None:
    project, view, finding = await _find(session, argument)
    save = project.engine.state.decide
    await session.on_worker(save, view.snapshot.analysis, finding, classification, reason, note)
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
