"""`evalgap feedback`, `confirm-impact` and `import-skout`."""

from argparse import Namespace

from evalgap.model import EvalgapError
from evalgap.review import Classification, Decision, Reason, Reviewed
from evalgap.review.lifecycle import Event
from evalgap_server.cli.console import emit, styler_for
from evalgap_server.cli.opening import keep_history, open_report, open_report_holding
from evalgap_server.project import Project, UnknownId, ids_like
from evalgap_server.reports.as_json import dumps
from evalgap_server.wording import behavior_phrase, count, plain, short_id


def feedback(options: Namespace) -> None:
    project = open_report_holding(options, _behavior_id, warn=False).project
    classification = None if options.classification == "undo" else Classification(options.classification)
    reason = Reason(options.feedback_reason) if options.feedback_reason else None
    if len(here := project.findings_at(options.id)) > 1:
        choices = ", ".join(f"{short_id(each.id)} ({each.code})" for each in here)
        raise EvalgapError(f"{len(here)} findings are at {options.id}: {choices}. Name one by its id.")
    behavior = project.analysis.behaviors.get(_behavior_id(project, options.id))
    if behavior is None:
        raise EvalgapError(f"The code that {options.id} was about is gone, so there is nothing to decide.")
    reviewed = project.finding_of.get(behavior.id)
    held = reviewed.finding.behavior_ids if reviewed else ()
    if classification is None and project.review.decided.keys().isdisjoint((behavior.id, *held)):
        emit("There is no decision to undo.")
        return
    if reviewed and behavior.id == held[0]:
        emit(plain(decide(project, reviewed, classification, reason, options.note)))
    else:
        # One outcome of an untested unit, or a finding that is resolved for now.
        if classification and not reviewed and behavior.id not in _recorded(project).values():
            project.finding(behavior.id)  # Refuses what never was a gap.
        _refuse_if_ignored(project.review.decided.get(behavior.id))
        project.state.decide_behaviors(project.analysis, [behavior.id], classification, reason, options.note)
        now = _now(classification, reason, options.note)
        emit(plain(f"{behavior.anchor}: {behavior_phrase(behavior)}: {now}."))
        if reviewed:
            emit(
                f"That is one outcome. To decide on its whole finding, name {short_id(reviewed.finding.id)}."
            )
    keep_history(project)


def decide(
    project: Project,
    reviewed: Reviewed,
    classification: Classification | None,
    reason: Reason | None,
    note: str,
) -> str:
    finding, earlier = reviewed
    _refuse_if_ignored(earlier)
    project.state.decide(project.analysis, finding, classification, reason, note)
    subject = project.main_behavior(finding).subject
    return f"{short_id(finding.id)} ({subject}, {finding.span}) is {_now(classification, reason, note)}."


def _refuse_if_ignored(earlier: Decision | None) -> None:
    """A comment outranks any stored decision."""
    if earlier and earlier.comment:
        raise EvalgapError(f"A comment at {earlier.comment} ignores this finding. Delete the comment first.")


def confirm_impact(options: Namespace) -> None:
    project = open_report(options).project
    behavior_id = _behavior_id(project, options.id)
    history = project.state.history
    if main_id := _main_ids(project).get(behavior_id):
        history.record(project.analysis, even_if_unchanged=False)
    history.confirm_impact(main_id or behavior_id, options.note)
    emit(plain(f"The impact of {options.id} is confirmed."))


def import_skout(options: Namespace) -> None:
    from evalgap.review.skout import DATABASE_PATH, read_decisions

    project = open_report(options).project
    state = project.state
    database = options.database or project.root / DATABASE_PATH
    if not options.database and database.resolve() != database:
        raise EvalgapError(f"{DATABASE_PATH} leads through a link. Name the real file with --database.")
    every = list(read_decisions(database, project.analysis))
    known = {(entry.moment, entry.classification) for entry in state.decisions().entries}
    fresh = [
        each.entry for each in every if each.entry and (each.entry.moment, each.classification) not in known
    ]
    if fresh and not options.dry_run:
        state.append(fresh)
        keep_history(project)
        _confirm(
            project, {each.behavior.id for each in every if each.behavior and each.finding.confirmed_impact}
        )

    unmatched = [each for each in every if not each.behavior]
    if options.json:
        rows = [
            {
                "skout_finding_id": each.finding.finding_id,
                "path": each.finding.source_file,
                "subject": each.finding.behavior_subject,
                "type": each.finding.behavior_type,
                "classification": each.classification,
                "behavior_id": each.behavior and each.behavior.id,
            }
            for each in every
        ]
        emit(dumps({"imported": len(fresh), "unmatched": len(unmatched), "decisions": rows}))
        return
    styler = styler_for(project.root)
    for each in every:
        if each.behavior:
            what = f"{styler.place(each.behavior.anchor)}  {styler(behavior_phrase(each.behavior))}"
            emit(f"{each.classification:<15}  {what}")
    for each in unmatched:
        old = each.finding
        what = f"{old.source_file}  {old.behavior_subject} {old.behavior_type} ({old.finding_id})"
        emit(styler(f"{each.classification:<15}  no match: {what}", "yellow"))
    verb = "Would import" if options.dry_run else "Imported"
    repeats = len(every) - len(fresh) - len(unmatched)
    emit(
        f"{verb} {count(len(fresh), 'decision')}; {repeats} imported before; {len(unmatched)} found no match."
    )


def _confirm(project: Project, behavior_ids: set[str]) -> None:
    past = project.state.history.read()
    confirmed = {each.finding for each in past.events if each.event == Event.IMPACT_CONFIRMED}
    mains = set(map(_main_ids(project).get, behavior_ids))
    for tracked in past.findings:
        if tracked.behavior_id in mains and tracked.key not in confirmed:
            project.state.history.confirm_impact(tracked.behavior_id, "Imported from Skout Scan.")


def _main_ids(project: Project) -> dict[str, str]:
    """For each behaviour in a finding, the one by which the history knows that finding."""
    return {held: each.behavior_ids[0] for each in project.analysis.findings for held in each.behavior_ids}


def _behavior_id(project: Project, query: str) -> str:
    """The history also knows the ids of closed findings."""
    try:
        return project.behavior(query).id
    except UnknownId:
        closed = _recorded(project)
        if len(found := ids_like(query, list(closed))) != 1:
            raise
        return closed[found[0]]


def _recorded(project: Project) -> dict[str, str]:
    return {each.finding_id: each.behavior_id for each in project.state.history.read().findings}


def _now(classification: Classification | None, reason: Reason | None, note: str) -> str:
    return str(Decision(classification, reason, note)) if classification else "undecided again"
