"""Explains the verdict on the behaviour under the cursor."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lsprotocol import types

from evalgap.model import Assessment, Behavior, Span, Status
from evalgap.review import Reviewed
from evalgap.usage import how_often
from evalgap_server.lsp.editor import Editor
from evalgap_server.lsp.verdicts import LABELS, severity_of, tally
from evalgap_server.lsp.view import View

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
    text = "\n\n---\n\n".join("\n\n".join(writer.explain(behavior)) for behavior, _ in found[:MOST_LISTED])
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    return types.Hover(types.MarkupContent(kind, text), found[0][1])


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
        elif reviewed and (closest := dict.fromkeys(each.eval for each in reviewed.finding.closest)):
            yield f"Closest: {', '.join(self._link(each.name, each.span) for each in closest)}"
            yield from filter(None, [how_often(snapshot.analysis, [behavior.id])])
        if outcomes := snapshot.outcomes.get(behavior.id):
            statuses = (snapshot.analysis.assessments[each.id].status for each in outcomes)
            marks = (_MARKS.get(status, "✗") for status in statuses)
            yield _list(
                [f"{mark} {self._text(each.description)}" for mark, each in zip(marks, outcomes, strict=True)]
            )

    def _gap(self, reviewed: Reviewed, verdict: str) -> Iterator[str]:
        finding, decision = reviewed
        heading = self._bold(f"evalgap: {severity_of(finding)} · {verdict}")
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
