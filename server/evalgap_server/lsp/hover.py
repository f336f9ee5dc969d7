"""Explains the verdict on the behaviour under the cursor."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lsprotocol import types

from evalgap.model import Behavior, Span, Status
from evalgap_server.lsp.verdicts import LABELS, tally
from evalgap_server.lsp.view import View

MOST_LISTED = 8

_MARKS = {Status.COVERED: "✓", Status.UNAVAILABLE: "?"}
# Only what Markdown would act on is escaped, since some editors show the backslashes.
_CODE_OR_MARKUP = re.compile(
    r"(?P<code>(?<!`)`[^`]+`(?!`)) | [\\`*\[~] | <(?=[^\s=]) | &(?=[#\w]) | (?<![^\W_])_ | _(?![^\W_])",
    re.VERBOSE,
)


def hover(view: View, path: str, position: types.Position, markdown: bool) -> types.Hover | None:
    found = [
        (behavior, place)
        for behavior in view.snapshot.behaviors.get(path, ())
        if view.placer(path).line(behavior.anchor) == position.line
        and (place := view.placer(path).range(behavior.anchor))
        and place.start <= position <= place.end
    ]
    if not found:
        return None
    writer = _Writer(view, markdown)
    text = "\n\n---\n\n".join("\n\n".join(writer.explain(behavior)) for behavior, _ in found[:MOST_LISTED])
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    return types.Hover(types.MarkupContent(kind, text), found[0][1])


@dataclass(frozen=True, slots=True)
class _Writer:
    view: View
    markdown: bool

    def explain(self, behavior: Behavior) -> Iterator[str]:
        snapshot, text = self.view.snapshot, self._text
        assessments = snapshot.analysis.assessments
        assessment = assessments[behavior.id]
        verdict = tally(snapshot, behavior) if behavior.is_invocation else LABELS[assessment.status]
        name = behavior.subject if behavior.is_invocation else f"{behavior.subject} {behavior.description}"
        heading = f"evalgap: {verdict}"
        yield f"{f'**{heading}**' if self.markdown else heading} · {text(name)}"
        listed = [*(each.note for each in assessment.evidence), *(each.message for each in assessment.doubts)]
        if not any(each in assessment.reason for each in listed):
            yield text(assessment.reason)
        if assessment.verified_by:
            yield assessment.verified_by
        if outcomes := snapshot.outcomes.get(behavior.id):
            marks = (_MARKS.get(assessments[each.id].status, "✗") for each in outcomes)
            yield _list(
                [f"{mark} {text(each.description)}" for mark, each in zip(marks, outcomes, strict=True)]
            )
        if assessment.evidence:
            yield _list(
                [f"{self._link(e.eval.name, e.eval.span)} {text(e.note)}" for e in assessment.evidence]
            )
        if assessment.doubts:
            places = (
                (Span(doubt.path, doubt.line, doubt.line), doubt.message) for doubt in assessment.doubts
            )
            yield _list([f"{self._link(str(span), span)}: {text(message)}" for span, message in places])
        if reviewed := snapshot.finding_on.get(behavior.id):
            finding, decision = reviewed
            yield text(f"Severity {finding.severity}: {finding.stakes}. {finding.advice}")
            if finding.doubt:
                yield text(f"This gap is unconfirmed. {finding.doubt.remedy}")
            if decision:
                yield text(f"This gap is {decision}.")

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
