"""Holds a scanner's JSON report against labels that were made by running and mutating a test suite.

A site is a `return` or `raise` of a unit. Its label is one of:

    verified        an assertion fails when this outcome changes
    run_unchecked   tests execute it, and none notices the change
    never_run       no test executes it
    unknown         tests that might reach it did not run; not scored

Each figure is a share:

    units found     of labelled units, that hold a behaviour
    findings true   of findings on labelled sites, that claim no verified site
    gaps found      of never_run sites, that a true finding claims
    covered true    of the sites of covered behaviours, that some test executes
    covered found   of verified sites, that belong to a covered behaviour
    no free credit  of verified sites, that are not covered once every assertion is taken out
    decided         of sites, that are covered or claimed by a finding, whether or not that is right
"""

from collections import Counter

FIGURES = (
    "units found",
    "findings true",
    "gaps found",
    "covered true",
    "covered found",
    "no free credit",
    "decided",
)


def score(labels, report, unchecked=None):
    """Counts (figure, was it right) pairs, and describes each wrong one."""
    counts, errors = Counter(), []

    def tally(figure, right, describe, *subject):
        counts[figure, right] += 1
        if not right:
            errors.append(f"not {figure}: {describe(*subject)}")

    behaviors = {behavior["id"]: behavior for behavior in report["behaviors"]}
    for unit in labels["units"]:
        tally("units found", any(_ends_in(each, unit) for each in behaviors.values()), _describe_unit, unit)

    sites = [site for site in labels["sites"] if site["label"] != "unknown"]
    owned = [{owner["id"] for owner in _owners(site, report)} for site in sites]
    claimed_by_any, claimed_truly = set(), set()
    for finding in report["findings"]:
        ids, main = set(finding["behavior_ids"]), behaviors[finding["behavior_ids"][0]]
        claimed = [i for i, site in enumerate(sites) if owned[i] & ids or _says_unit_is_unreached(main, site)]
        if claimed:
            true = all(sites[i]["label"] != "verified" for i in claimed)
            tally("findings true", true, _describe_finding, main)
            claimed_by_any.update(claimed)
            claimed_truly.update(claimed if true else ())
        else:
            counts["unscored"] += 1
            errors.append(f"unscored finding: {_describe_finding(main)}")

    for i, site in enumerate(sites):
        covered = _is_covered(site, report)
        if covered:
            tally("covered true", site["label"] != "never_run", _describe_site, site, report)
        if unchecked and site["label"] == "verified":
            tally("no free credit", not _is_covered(site, unchecked), _describe_site, site, unchecked)
        if site["label"] == "never_run":
            tally("gaps found", i in claimed_truly, _describe_site, site, report)
        elif site["label"] == "verified":
            tally("covered found", covered, _describe_site, site, report)
        decided = covered or i in claimed_by_any
        if site["label"] == "run_unchecked":
            tally("decided", decided, _describe_site, site, report)
        else:  # If it is undecided, it has just been described as not found.
            counts["decided", decided] += 1
    return counts, errors


def fraction(counts, figure):
    return counts[figure, True], counts[figure, True] + counts[figure, False]


def shortfalls(counts, floors):
    """Describes each figure that is below its floor, a percentage. One with nothing to count is too."""
    for figure, floor in floors.items():
        right, total = fraction(counts, figure)
        if not total or 100 * right < floor * total:
            yield f"{figure} is {right}/{total}, below the floor of {floor}%"


def _describe_unit(unit):
    return f"{unit['path']}:{unit['unit_line']} {unit['unit']}"


def _describe_finding(behavior):
    return f"{behavior['path']}:{behavior['line']} {_verdict(behavior)}"


def _describe_site(site, report):
    verdicts = " ".join(dict.fromkeys(map(_verdict, _owners(site, report)))) or "[no behaviour]"
    noticed_by = f" (verified by {site['tests'][0]})" if site["label"] == "verified" else ""
    return f"{site['path']}:{site['line']} {verdicts}{noticed_by}"


def _verdict(behavior):
    """Other scanners give no reason."""
    return f"[{behavior['status']}] {behavior.get('reason', '')}".strip()


def _ends_in(behavior, unit):
    return behavior["path"] == unit["path"] and unit["unit_line"] <= behavior["end_line"] <= unit["unit_end"]


def _owners(site, report):
    """The innermost behaviours whose span holds the site."""
    holding = [
        behavior
        for behavior in report["behaviors"]
        if behavior["path"] == site["path"] and behavior["line"] <= site["line"] <= behavior["end_line"]
    ]
    narrowest = min((behavior["end_line"] - behavior["line"] for behavior in holding), default=0)
    return [behavior for behavior in holding if behavior["end_line"] - behavior["line"] == narrowest]


def _says_unit_is_unreached(behavior, site):
    return (
        behavior["status"] == "potentially_uncovered"
        and behavior["path"] == site["path"]
        and behavior["line"] <= site["unit_line"]
        and site["line"] <= behavior["end_line"] <= site["unit_end"]
    )


def _is_covered(site, report):
    return any(owner["status"] == "covered" for owner in _owners(site, report))
