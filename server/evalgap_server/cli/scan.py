"""`evalgap scan`."""

from argparse import Namespace
from dataclasses import replace
from importlib import import_module

from evalgap.model import EvalgapError, Severity
from evalgap_server.cli.console import complain, emit, styler_for, write_output
from evalgap_server.cli.opening import open_report
from evalgap_server.reports.report import Report
from evalgap_server.reports.terminal import Styler
from evalgap_server.wording import tally

_LISTED = {"text": 10, "markdown": 25}


def scan(options: Namespace) -> int:
    if options.json and options.format not in (None, "json"):
        raise EvalgapError(f"--json contradicts --format {options.format}.")
    form = "json" if options.json else options.format or "text"
    report = open_report(options, warn=form != "text", since=options.baseline)
    if options.fail_on:
        report = replace(report, fail_on=Severity(options.fail_on))
    text = _render(report, form, options)
    if options.output:
        write_output(options.output, f"{text}\n".encode(errors="backslashreplace"))
    else:
        emit(text)
    # What --exclude leaves out would look deleted, and what its tests cover would look reopened.
    if not (options.no_save or options.exclude or report.baseline):
        _save(report, tell=form == "text")
    if report.gate and report.gate.exit_code and (options.output or form not in ("text", "github")):
        complain(report.gate.message)
    return report.gate.exit_code if report.gate else 0


def _render(report: Report, form: str, options: Namespace) -> str:
    render = import_module(f"evalgap_server.reports.{'as_json' if form == 'json' else form}").render
    limit = None if options.all else options.limit or _LISTED.get(form)
    if form == "text":
        return str(render(report, Styler() if options.output else styler_for(report.project.root), limit))
    return str(render(report, limit) if form == "markdown" else render(report))


def _save(report: Report, tell: bool) -> None:
    """What changed since the last scan goes to standard error: the report depends on the tree alone."""
    state, analysis = report.project.state, report.project.analysis
    if not (analysis.behaviors or state.exists):
        return
    try:
        changes = state.record_scan(analysis)
    except EvalgapError as error:
        complain(f"This scan was not saved. {error}")
        return
    closed = changes.resolved + changes.reopened + changes.no_longer_observed
    if tell and (closed or (changes.new and changes.existing)):
        counts = {"new": changes.new, "resolved": changes.resolved, "reopened": changes.reopened}
        complain(
            f"Since the last scan: {tally(counts | {'no longer observed': changes.no_longer_observed})}."
        )
