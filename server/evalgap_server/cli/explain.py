"""`evalgap explain`."""

from argparse import Namespace

from evalgap_server.cli.console import emit, styler_for
from evalgap_server.cli.opening import open_report_holding
from evalgap_server.reports import as_json, text


def explain(options: Namespace) -> None:
    report = open_report_holding(options)
    behavior = report.project.behavior(options.id)
    if options.json:
        emit(as_json.dumps(vars(as_json.explanation(report, behavior))))
    else:
        emit(*text.explanation(report.project, behavior, styler_for(report.project.root)))
