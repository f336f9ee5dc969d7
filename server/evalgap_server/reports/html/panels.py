"""The detail panels of the HTML report: a unit with its findings, source and evals; or an eval's source."""

from collections.abc import Iterator, Mapping
from textwrap import dedent

from evalgap.model import Behavior, Eval, Evidence, Span, Status
from evalgap.review import Reviewed
from evalgap_server.reports import baseline_text
from evalgap_server.reports.html.markup import Markup, badge, prose, severity_badge, tag
from evalgap_server.reports.report import Report
from evalgap_server.wording import count, short_id

_SOURCE_LINES = 150
_EVAL_LINES = 40
_LONGEST_LINE = 240
_EVALS_LISTED = 5


class Panels:
    """Hands out links, and then renders each panel that one leads to."""

    def __init__(self, report: Report) -> None:
        self.project = report.project
        self._report = report
        self._heads: dict[str, int] = {}
        self._evals: dict[Eval, int] = {}

    def link(self, behavior: Behavior) -> str:
        return f"#behavior-{self._heads.setdefault(behavior.unit_id or behavior.id, len(self._heads))}"

    def render(self) -> Iterator[Markup]:
        for key, number in self._heads.items():
            head = self.project.analysis.behaviors[key]
            yield _panel(f"behavior-{number}", head.subject, head.span, *self._details(head))
        for it, number in self._evals.items():
            yield _panel(f"eval-{number}", it.name, it.span, self._source(it.span, _EVAL_LINES, {}))

    def _details(self, head: Behavior) -> Iterator[Markup]:
        project = self.project
        outcomes = project.outcomes(head.id)
        for behavior in (head, *outcomes):
            found = project.finding_of.get(behavior.id)
            if found and found.finding.behavior_ids[0] == behavior.id:
                yield self._finding(found)
        yield tag("h3", "Behaviours")
        yield tag(
            "ul",
            *(self._verdict(each, explain=each is head) for each in (head, *outcomes)),
            class_="verdicts",
        )
        statuses = {
            line: project.analysis.assessments[each.id].status
            for each in outcomes
            if each.span.path == head.span.path
            for line in range(each.span.line, each.span.end_line + 1)
        }
        yield tag("h3", "Source")
        yield self._source(head.span, _SOURCE_LINES, statuses)
        for each in outcomes:
            if each.span.path != head.span.path or not head.span.line <= each.span.line <= head.span.end_line:
                yield tag("p", f"In {each.symbol}, {each.span}", class_="place")
                status = project.analysis.assessments[each.id].status
                yield self._source(each.span, _EVAL_LINES, {each.span.line: status})

    def _finding(self, reviewed: Reviewed) -> Markup:
        finding, decision = reviewed
        notes = (
            baseline_text.about(self._report, finding),
            f"Stakes: {finding.stakes}" if finding.stakes else None,
            f"To close: {finding.advice}",
            f"It is {decision}." if decision else None,
        )
        return tag(
            "div",
            tag(
                "p",
                severity_badge(finding),
                " ",
                prose(finding.message),
            ),
            *(tag("p", prose(each), class_="note") for each in notes if each),
            tag("code", f"evalgap suggest {short_id(finding.id)}"),
            class_="finding decided" if decision else "finding",
        )

    def _verdict(self, behavior: Behavior, explain: bool) -> Markup:
        assessment = self.project.analysis.assessments[behavior.id]
        notes = (
            [tag("p", prose(assessment.reason), class_="note")] if explain and not assessment.evidence else []
        )
        notes += map(self._evidence, assessment.evidence[:_EVALS_LISTED])
        if (more := len(assessment.evidence) - _EVALS_LISTED) > 0:
            notes.append(tag("p", f"and {count(more, 'more eval')}", class_="note"))
        notes += (tag("p", f"{p.path}:{p.line}: {p.message}", class_="note") for p in assessment.doubts)
        return tag(
            "li", badge(assessment.status), f" {behavior.description} (line {behavior.anchor.line})", *notes
        )

    def _evidence(self, evidence: Evidence) -> Markup:
        number = self._evals.setdefault(evidence.eval, len(self._evals))
        return tag(
            "p", tag("a", evidence.eval.name, href=f"#eval-{number}"), f" {evidence.note}", class_="note"
        )

    def _source(self, span: Span, limit: int, statuses: Mapping[int, Status]) -> Markup:
        lines = self.project.excerpt(span, limit)
        texts = dedent("\n".join(text[:_LONGEST_LINE] for _, text in lines)).split("\n")
        rows = [
            tag("span", tag("i", number), text, class_=statuses.get(number))
            for (number, _), text in zip(lines, texts, strict=False)
        ]
        if (more := span.end_line - span.line + 1 - limit) > 0:
            rows.append(tag("span", tag("i"), f"and {count(more, 'more line')}"))
        return tag("pre", *rows)


def _panel(key: str, title: str, span: Span, *body: Markup) -> Markup:
    close = tag("a", "\u00d7", href="#closed", class_="close", aria_label="Close")
    return tag("aside", close, tag("h2", title), tag("p", span, class_="place"), *body, id=key)
