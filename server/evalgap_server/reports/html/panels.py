"""The detail panels of the map: a unit with its findings, source and evals; or an eval's source."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256

from evalgap.model import Behavior, BehaviorType, Eval, Evidence, Span
from evalgap.review import Reviewed
from evalgap.usage import how_often
from evalgap_server.reports import baseline_text
from evalgap_server.reports.html.marks import severity_mark
from evalgap_server.reports.html.markup import Markup, prose, status_chip, tag
from evalgap_server.reports.html.source import listing
from evalgap_server.reports.report import Report
from evalgap_server.wording import behavior_phrase, count, short_id

_SOURCE_LINES = 60
_EVAL_LINES = 60
_LINES_AROUND = 3
_EVALS_LISTED = 5
_NAMED = (BehaviorType.AGENT, BehaviorType.TOOL_INVOCATION, BehaviorType.STEP_INVOCATION)


def title_of(head: Behavior) -> str:
    """A name, or else a sentence: the subject of a handoff or a must-not-call gap is only its agent."""
    return head.subject if head.type in _NAMED else behavior_phrase(head)


class Panels:
    """Hands out links, and then renders each panel that one leads to. A link is an id, so it lasts."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._project = report.project
        self._heads: set[str] = set()
        self._pending: list[str] = []
        self._evals: dict[Eval, str] = {}
        self._namesakes = Counter[str]()

    def link(self, behavior: Behavior) -> str:
        if (head := behavior.unit_id or behavior.id) not in self._heads:
            self._heads.add(head)
            self._pending.append(head)
        return f"#{behavior.id}"

    def link_to(self, reviewed: Reviewed) -> str:
        self.link(self._project.main_behavior(reviewed.finding))
        return f"#{reviewed.finding.id}"

    def render(self) -> Iterator[Markup]:
        # A panel may link to another, which is then added.
        for key in self._pending:
            head = self._project.analysis.behaviors[key]
            yield _panel(key, title_of(head), head.span, *self._details(head))
        for it, key in self._evals.items():
            yield _panel(key, it.name, it.span, listing(self._project, it.span, _EVAL_LINES, (), {}))

    def _details(self, head: Behavior) -> Iterator[Markup]:
        outcomes = self._project.outcomes(head.id)
        for behavior in (head, *outcomes):
            found = self._project.finding_of.get(behavior.id)
            if found and found.finding.behavior_ids[0] == behavior.id:
                yield self._finding(found)
        yield tag("h3", "Behaviours")
        yield tag("ul", *(self._verdict(each, head) for each in (head, *outcomes)), class_="verdicts")
        yield tag("h3", "Source")
        yield from self._source(head, outcomes, _SOURCE_LINES)

    def _finding(self, reviewed: Reviewed) -> Markup:
        finding, decision = reviewed
        notes = (
            baseline_text.about(self._report, finding),
            f"It is {decision}." if decision else None,
            f"Stakes: {finding.stakes}" if finding.stakes else None,
            f"To close: {finding.advice}",
        )
        behaviors, main, short = (
            self._project.analysis.behaviors,
            self._project.main_behavior(finding),
            short_id(finding.id),
        )
        held = [behaviors[each] for each in finding.behavior_ids if behaviors[each].unit_id == main.unit_id]
        return tag(
            "div",
            tag(
                "p",
                severity_mark(finding).chip,
                tag("span", finding.code, class_="place"),
                tag("a", short, href=f"#{finding.id}", class_="place", title="A link to this finding"),
                class_="caption",
            ),
            tag("p", prose(finding.message)),
            *(tag("p", prose(each), class_="note") for each in notes if each),
            *(self._source(behaviors[main.unit_id or ""], held, 0) if main.is_outcome else ()),
            tag("p", *(tag("kbd", each) for each in self._commands(reviewed))),
            id=finding.id,
            class_="finding",
        )

    def _commands(self, reviewed: Reviewed) -> Iterator[str]:
        (finding, decision), baseline = reviewed, self._report.baseline
        short, option = short_id(finding.id), ""
        if baseline and self._report.needs_baseline(finding):
            option = f" --baseline {baseline.commit[:12]}"
        if self._project.main_behavior(finding).type is not BehaviorType.LOSS:
            yield f"evalgap suggest {short}{option}"
        if not (decision and decision.comment):
            yield f"evalgap feedback {short} {'undo' if decision else 'valid_later'}{option}"

    def _verdict(self, behavior: Behavior, head: Behavior) -> Markup:
        project = self._project
        assessment = project.analysis.assessments[behavior.id]
        notes: list[Sequence[object]] = (
            [[prose(assessment.reason)]] if behavior is head and not assessment.evidence else []
        )
        notes += map(self._evidence, assessment.evidence[:_EVALS_LISTED])
        if (more := len(assessment.evidence) - _EVALS_LISTED) > 0:
            notes.append([f"and {count(more, 'more eval')}"])
        notes += ([f"{p.place}: ", prose(p.message)] for p in assessment.doubts)
        if use := how_often(project.analysis, [behavior.id]):
            notes.append([use])
        if decision := project.review.decided.get(behavior.id):
            notes.append([f"It is {decision}."])
        if (found := project.finding_of.get(behavior.id)) and found.finding.behavior_ids[0] != head.id:
            notes.append(["See finding ", tag("a", short_id(found.finding.id), href=self.link_to(found))])
        return tag(
            "li",
            status_chip(assessment.status),
            f" {behavior.description} (line {behavior.anchor.line})",
            *(tag("p", *each, class_="note") for each in notes),
            id=None if behavior is head else behavior.id,
        )

    def _evidence(self, evidence: Evidence) -> Sequence[object]:
        source = evidence.eval
        if source not in self._evals:
            name = ascii((source.span.path, source.name))
            self._namesakes[name] += 1
            self._evals[source] = "eval-" + sha256(f"{name}{self._namesakes[name]}".encode()).hexdigest()[:16]
        return tag("a", source.name, href=f"#{self._evals[source]}"), f" {evidence.note}"

    def _source(self, head: Behavior, outcomes: Sequence[Behavior], opening: int) -> Iterator[Markup]:
        """The unit's own code, then that of each outcome that is in a helper."""
        span, assessments = head.span, self._project.analysis.assessments
        by_place: dict[Span, list[Behavior]] = defaultdict(list, {span: []} if opening else {})
        for each in outcomes:
            is_inside = each.span.path == span.path and span.line <= each.span.line <= span.end_line
            by_place[span if is_inside else each.span].append(each)
        for place, held in by_place.items():
            # One statement may hold several routes, and then shows the worst.
            statuses = {
                line: assessments[each.id].status
                for each in sorted(held, key=lambda it: assessments[it.id].is_gap)
                for line in range(each.span.line, each.span.end_line + 1)
            }
            if place is not span:
                yield tag("p", f"In {held[0].symbol}, {place}", class_="place")
            if place is not span or not head.unit_id:
                place = replace(
                    place, line=max(place.line - _LINES_AROUND, 1), end_line=place.end_line + _LINES_AROUND
                )
            statuses = statuses or ({} if head.unit_id else {span.line: assessments[head.id].status})
            yield listing(self._project, place, opening, [each.span for each in held], statuses)


def _panel(key: str, title: str, span: Span, *body: Markup) -> Markup:
    close = tag("a", "\u00d7", href="#closed", class_="close", aria_label="Close", title="Close (Esc)")
    header = tag("header", close, tag("h2", title), tag("p", span, class_="place"))
    return tag("aside", header, *body, id=key, role="dialog", aria_label=title, tabindex=-1)
