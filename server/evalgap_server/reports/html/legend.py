"""The map's legend, and the filters that it shares its words with."""

from evalgap.model import Severity, Status
from evalgap_server.reports.html.marks import CHANGED, CHANGES, DECIDED, usage_mark
from evalgap_server.reports.html.markup import WORST_FIRST, Markup, chip, status_chip, tag
from evalgap_server.reports.report import Report

_LINES = {"always": "always taken", "route": "a route, with its key or condition", "handoff": "a handoff"}


def legend(report: Report) -> Markup:
    pips = tag("span", *(tag("i", class_=each) for each in Status), class_="pips")
    entries: list[tuple[object, ...]] = [
        (*map(status_chip, Status), "of a box, arrow or line of code"),
        (chip("grey", "bare"), "not assessed"),
        (pips, "a unit's outcomes, or what a step holds"),
        *((tag("svg", tag("path", d="M0 5H30", class_=f"line {kind}")), it) for kind, it in _LINES.items()),
        (*map(_severity, reversed(Severity)), "its worst open finding"),
        (chip("unconfirmed", "severity low unconfirmed"), "a gap but for a named doubt"),
        (DECIDED.chip, "has a decision; faded if that hides every gap"),
    ]
    if report.project.analysis.usage:
        entries.append((usage_mark(12).chip, "in the imported traces"))
    if report.baseline:
        entries.append((*(each.chip for each in (*CHANGES.values(), CHANGED)), "since the baseline"))
    return tag("ul", *(tag("li", *each) for each in entries), class_="legend", aria_label="Legend")


def filters(report: Report) -> Markup:
    """Hidden until the script, which makes them work, has run."""
    choices = {
        "status": [(each.value, status_chip(each)) for each in WORST_FIRST],
        "severity": [(each.value, _severity(each)) for each in reversed(Severity)],
        "change": [("worse", CHANGES["new_gap"].chip)] if report.baseline else [],
    }
    groups = (
        tag(
            "fieldset",
            *(tag("label", tag("input", type="checkbox", name=name, value=key), it) for key, it in options),
            aria_label=name,
        )
        for name, options in choices.items()
        if options
    )
    search = tag("input", type="search", name="words", placeholder="Name, file or id", aria_label="Search")
    return tag("form", search, *groups, tag("output"), role="search", hidden="")


def _severity(severity: Severity) -> Markup:
    return chip(severity, f"severity {severity}")
