"""`evalgap suggest`."""

import shlex
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evalgap.model import BehaviorType, EvalgapError, Finding
from evalgap.syntax import split_lines
from evalgap_server.cli.console import complain, emit, progress, styler_for
from evalgap_server.cli.opening import keep_history, least_severity, open_report, open_report_holding
from evalgap_server.project import Project
from evalgap_server.reports import as_json
from evalgap_server.reports.terminal import Styler
from evalgap_server.wording import count, short_id, tally
from evalgap_server.writing import StaleSuggestion, write_suggestion

if TYPE_CHECKING:
    from evalgap.suggestions import Suggestion


def suggest(options: Namespace) -> int | None:
    if options.all and (options.real_text or options.pick or options.baseline):
        flag = "--real-text" if options.real_text else "--pick" if options.pick else "--baseline"
        raise EvalgapError(f"{flag} is for one draft, so it cannot go with --all. Name the finding instead.")
    if options.all:
        return _Batch(options).run()
    if options.severity:
        raise EvalgapError("--severity goes with --all.")
    project = open_report_holding(options).project
    finding = project.finding(options.id).finding
    offered = project.suggestions(finding, real_text=options.real_text)
    while True:
        try:
            _offer(options, project, finding, offered)
            return None
        except StaleSuggestion:
            # Another writer came first, so the eval is drafted again for the file as it now is.
            project, outdated = project.rescanned(), offered
            still_open = project.findings.get(finding.id)
            offered = (
                project.suggestions(still_open.finding, real_text=options.real_text) if still_open else []
            )
            if offered == outdated:
                raise


def _offer(options: Namespace, project: Project, finding: Finding, offered: list["Suggestion"]) -> None:
    index = (options.pick or 1) - 1
    if offered and index >= len(offered):
        raise EvalgapError(f"--pick {options.pick}: the last suggestion is number {len(offered)}.")
    styler = styler_for(project.root)
    if not offered:
        why = "Its eval is already there, or none can be drafted."
        if project.main_behavior(finding).type is BehaviorType.LOSS:
            why = "No eval is drafted for this kind of finding."
        lines = [styler(f"{why} {finding.advice}")]
    elif options.write:
        lines = [add_eval(project, finding, offered[index], styler)[1]]
    else:
        lines = [*draft(offered[index], styler), ""]
        lines += [
            styler(f"--pick {n + 1}: {each.title}", "dim") for n, each in enumerate(offered) if n != index
        ]
        pick = f" --pick {options.pick}" if options.pick else ""
        pick += " --real-text" if options.real_text else ""
        pick += f" --baseline {shlex.quote(options.baseline)}" if options.baseline else ""
        lines.append(styler(f"`evalgap suggest {short_id(finding.id)}{pick} --write` adds it.", "dim"))
    if options.json:
        written = offered[index].path if offered and options.write else None
        emit(
            as_json.dumps({"suggestions": [as_json.suggestion(each) for each in offered], "written": written})
        )
    else:
        emit(*lines)


def draft(suggestion: "Suggestion", styler: Styler) -> Iterator[str]:
    heading = f"{styler(suggestion.title, 'bold')}  {styler.place(f'{suggestion.path}:{suggestion.line}')}"
    if suggestion.creates_file:
        heading += styler("  (a new file)", "dim")
    if not suggestion.complete:
        heading += styler("  (to be filled in)", "dim")
    yield heading
    yield ""
    yield from (
        styler(f"    {line}".rstrip(), "green") for line in split_lines(suggestion.snippet.strip("\r\n"))
    )


def add_eval(
    project: Project, finding: Finding, suggestion: "Suggestion", styler: Styler
) -> tuple[Project, str]:
    """Writes it, then looks again to tell what it achieved."""
    keep_history(project)
    write_suggestion(project, suggestion)
    project = project.rescanned([suggestion.path])
    keep_history(project)
    place = styler.place(f"{suggestion.path}:{suggestion.line}")
    return project, f"Wrote {place}. {styler(project.what_remains(finding, suggestion))}"


class _Batch:
    """Shows or writes each draft before it starts the next, so stopping it loses none."""

    def __init__(self, options: Namespace) -> None:
        self._options = options
        report = open_report(options)
        self._waiting = report.undecided(least_severity(options))
        self._project = report.project
        self._styler = styler_for(report.project.root)
        self._drafts: list[tuple[str, Suggestion, bool]] = []
        """Each with its finding's id, and whether it was written."""
        self._done = self._closed = self._failed = 0

    def run(self) -> int | None:
        if self._options.write:
            keep_history(self._project)
        try:
            for finding_id in self._waiting:
                try:
                    self._draft(finding_id)
                except EvalgapError as error:
                    self._failed += 1
                    complain(f"{short_id(finding_id)}: {error}")
                self._done += 1
        finally:
            self._sum_up()
        if self._options.write:
            keep_history(self._project)
        return 2 if self._failed else None

    def _draft(self, finding_id: str) -> None:
        options, styler = self._options, self._styler
        if (reviewed := self._project.findings.get(finding_id)) is None:
            self._closed += 1
            return
        with progress(True, at_once=True) as show:
            if show:
                show(f"Drafting for {reviewed.finding.span}", self._done + 1, len(self._waiting))
            offered = self._project.suggestions(reviewed.finding, limit=1)
        if not offered:
            return
        best = offered[0]
        label = styler(f"{self._done + 1}/{len(self._waiting)} {short_id(finding_id)}", "dim")
        if is_written := options.write and best.complete:
            try:
                write_suggestion(self._project, best)
            except StaleSuggestion:
                self._project = self._project.rescanned()
                raise
            lines = [f"{label}  Wrote {styler.place(f'{best.path}:{best.line}')}"]
        elif options.write:
            lines = [
                f"{label}  Not written, since it needs filling in: {styler.place(str(reviewed.finding.span))}"
            ]
        else:
            heading, *code = draft(best, styler)
            lines = [f"{label}  {heading}", *code, ""]
        self._drafts.append((finding_id, best, is_written))
        if not options.json:
            emit(*lines)
        if is_written:
            self._project = self._project.rescanned([best.path])

    def _sum_up(self) -> None:
        left = len(self._waiting) - self._done
        if self._options.json:
            drafts = [
                {"finding": finding_id, "suggestion": as_json.suggestion(each), "written": is_written}
                for finding_id, each, is_written in self._drafts
            ]
            emit(as_json.dumps({"drafts": drafts, "remaining": left}))
            return
        complete = sum(each.complete for _, each, _ in self._drafts)
        counts = {
            "written" if self._options.write else "complete": complete,
            "closed by another's eval": self._closed,
            "to be filled in": len(self._drafts) - complete,
            "with no draft": self._done - len(self._drafts) - self._closed,
            "not reached": left,
        }
        advice = "Read and run them." if self._options.write else "--write adds the complete ones."
        summary = f"{count(len(self._waiting), 'finding')}: {tally(counts)}. {advice if complete else ''}"
        emit(summary.rstrip() if self._waiting else "No finding awaits an eval.")
