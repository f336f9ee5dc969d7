"""`evalgap explain` and `evalgap suggest`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evalgap.model import EvalgapError, Finding
from evalgap.syntax import split_lines
from evalgap_server.cli.console import emit, styler_for
from evalgap_server.cli.opening import keep_history, open_report
from evalgap_server.project import Project
from evalgap_server.reports import as_json, text
from evalgap_server.reports.terminal import Styler
from evalgap_server.wording import short_id
from evalgap_server.writing import StaleSuggestion, write_suggestion

if TYPE_CHECKING:
    from evalgap.suggestions import Suggestion


def explain(options: Namespace) -> None:
    report = open_report(options, since=options.baseline)
    behavior = report.project.behavior(options.id)
    if options.json:
        emit(as_json.dumps(vars(as_json.explanation(report, behavior))))
    else:
        emit(*text.explanation(report.project, behavior, styler_for(report.project.root)))


def suggest(options: Namespace) -> None:
    project = open_report(options).project
    finding = project.finding(options.id).finding
    offered = project.suggestions(finding, real_text=options.real_text)
    while True:
        try:
            return _offer(options, project, finding, offered)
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
        lines = [styler(f"Its eval is already there, or none can be drafted. {finding.advice}")]
    elif options.write:
        lines = [add_eval(project, finding, offered[index], styler)[1]]
    else:
        lines = [*draft(offered[index], styler), ""]
        lines += [
            styler(f"--pick {n + 1}: {each.title}", "dim") for n, each in enumerate(offered) if n != index
        ]
        pick = f" --pick {options.pick}" if options.pick else ""
        pick += " --real-text" if options.real_text else ""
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
