"""Explains the verdict on the behaviour under the cursor, or names the evals that bear on a prompt."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from lsprotocol import types

from evalgap.model import Assessment, Behavior, Span, Status
from evalgap.review import Reviewed
from evalgap.syntax import split_lines
from evalgap.usage import how_often
from evalgap_server.lsp.editor import Editor
from evalgap_server.lsp.session import Session
from evalgap_server.lsp.uris import join
from evalgap_server.lsp.verdicts import LABELS, tally
from evalgap_server.lsp.view import View
from evalgap_server.wording import grade

if TYPE_CHECKING:
    from evalgap.changes.prompt_uses import Use

MOST_LISTED = 8

_MARKS = {Status.COVERED: "✓", Status.UNAVAILABLE: "?"}
# Only what Markdown would act on is escaped, since some editors show the backslashes.
_CODE_OR_MARKUP = re.compile(
    r"(?P<code>(?<!`)`[^`]+`(?!`)) | [\\`*\[~] | <(?=[^\s=]) | &(?=[#\w]) | (?<![^\W_])_ | _(?![^\W_])",
    re.VERBOSE,
)


def hover(view: View, path: str, position: types.Position, editor: Editor) -> types.Hover | None:
    found = [
        (behavior, place)
        for behavior in view.snapshot.behaviors.get(path, ())
        if view.placer(path).line(behavior.anchor) == position.line
        and (place := view.placer(path).range(behavior.anchor))
        and place.start <= position <= place.end
    ]
    if not found:
        return None
    markdown = editor.reads_markdown
    writer = _Writer(view, markdown, view.shown(path) if editor.hovers_diagnostics else ())
    found.sort(key=lambda each: view.snapshot.rank_on(each[0]))
    parts = ("\n\n".join(writer.explain(behavior)) for behavior, _ in found[:MOST_LISTED])
    return types.Hover(_content(parts, markdown), found[0][1])


async def prompt_hover(
    session: Session, view: View, path: str, position: types.Position
) -> types.Hover | None:
    """Not while a scan is under way, which the editor would have to wait for."""
    project, document = session.projects[view.root], view.documents.open.get(join(view.root, path))
    if not (document and session.is_settled) or project.fault:
        return None
    start = view.codec.position_from_client_units(split_lines(document.text), position)
    uses = await session.on_worker(
        project.engine.uses_at, path, document.text, start.line + 1, start.character
    )
    markdown = session.editor.reads_markdown
    parts = ("\n\n".join(_Writer(view, markdown, ()).use(each)) for each in uses[:MOST_LISTED])
    return types.Hover(_content(parts, markdown)) if uses else None


def _content(parts: Iterable[str], markdown: bool) -> types.MarkupContent:
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    return types.MarkupContent(kind, "\n\n---\n\n".join(parts))


@dataclass(frozen=True, slots=True)
class _Writer:
    view: View
    markdown: bool
    above: Sequence[Reviewed]
    """The gaps whose diagnostics, which give the reason, the editor puts in the same box."""

    def explain(self, behavior: Behavior) -> Iterator[str]:
        """What to do comes first, since a long hover is cut off."""
        snapshot = self.view.snapshot
        assessment = snapshot.analysis.assessments[behavior.id]
        verdict = tally(snapshot, behavior) if behavior.is_invocation else LABELS[assessment.status]
        if reviewed := snapshot.finding_on.get(behavior.id):
            yield from self._gap(reviewed, verdict)
        else:
            name = (
                behavior.subject if behavior.is_invocation else f"{behavior.subject} {behavior.description}"
            )
            yield f"{self._bold(f'evalgap: {verdict}')} · {self._text(name)}"
        if reviewed not in self.above:
            yield from self._reasons(assessment)
            yield from filter(None, [how_often(snapshot.analysis, [behavior.id])])
        elif reviewed and (closest := dict.fromkeys(each.eval for each in reviewed.finding.closest)):
            yield f"Closest: {', '.join(self._link(each.name, each.span) for each in closest)}"
        if outcomes := snapshot.outcomes.get(behavior.id):
            statuses = (snapshot.analysis.assessments[each.id].status for each in outcomes)
            marks = (_MARKS.get(status, "✗") for status in statuses)
            yield _list(
                [f"{mark} {self._text(each.description)}" for mark, each in zip(marks, outcomes, strict=True)]
            )

    def use(self, use: "Use") -> Iterator[str]:
        yield f"{self._bold(f'evalgap: {use.aspect.label}')} · {self._text(use.owner)}"
        expecting = use.expecting or ()
        if use.expecting is not None and not expecting:
            yield "No agent-level eval is seen to expect a call of it."
        elif not (expecting or use.running):
            yield "No agent-level eval is seen to run it."
        notes = dict.fromkeys(expecting, "expects a call of it")
        notes |= {each: "runs its agent" for each in use.running if each not in notes}
        if notes:
            yield _list([f"{self._link(each.name, each.span)} {note}" for each, note in notes.items()])

    def _gap(self, reviewed: Reviewed, verdict: str) -> Iterator[str]:
        finding, decision = reviewed
        heading = self._bold(f"evalgap: {grade(finding)} · {verdict}")
        yield f"{heading} · {self._text(finding.stakes)}"
        if not finding.doubt:
            yield self._text(finding.advice)
        elif reviewed not in self.above:  # Its diagnostic ends with the remedy.
            yield self._text(finding.doubt.remedy)
        if decision:
            yield self._text(f"This gap is {decision}.")

    def _reasons(self, assessment: Assessment) -> Iterator[str]:
        text = self._text
        listed = [*(each.note for each in assessment.evidence), *(each.message for each in assessment.doubts)]
        if not any(each in assessment.reason for each in listed):
            yield text(assessment.reason)
        if assessment.verified_by:
            yield assessment.verified_by
        if assessment.evidence:
            yield _list(
                [f"{self._link(e.eval.name, e.eval.span)} {text(e.note)}" for e in assessment.evidence]
            )
        if assessment.doubts:
            places = (
                (Span(doubt.path, doubt.line, doubt.line), doubt.message) for doubt in assessment.doubts
            )
            yield _list([f"{self._link(str(span), span)}: {text(message)}" for span, message in places])

    def _bold(self, text: str) -> str:
        return f"**{text}**" if self.markdown else text

    def _text(self, text: str) -> str:
        """Words from the scanned code stay words, and never become a link or an image."""
        text = " ".join(text.split())
        if not self.markdown:
            return text
        return _CODE_OR_MARKUP.sub(lambda match: match["code"] or f"\\{match[0]}", text)

    def _link(self, label: str, span: Span) -> str:
        if not self.markdown:
            return self._text(label if label == str(span) else f"{label} ({span})")
        code = " ".join(label.replace("`", "'").split())
        return f"[`{code}`](<{self.view.uri(span.path)}#L{span.line}>)"


def _list(items: list[str]) -> str:
    if len(items) > MOST_LISTED:
        items = [*items[: MOST_LISTED - 1], f"and {len(items) - MOST_LISTED + 1} more"]
    return "\n".join(f"- {item}" for item in items)
