"""Finds stale expectations, unmapped routes, and expectations that no evaluator reads."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Final

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.identity import digest
from evalgap.evals.datasets.dataset_index import place_of
from evalgap.evals.results import Evals
from evalgap.frameworks import FRAMEWORKS, framework_named
from evalgap.frameworks.kit.facts import UnmappedRoute
from evalgap.index.codebase import Codebase
from evalgap.matching.eval_links import EvalLinks, MissingName
from evalgap.matching.gaps.base import AgentGap, first_line, judged, text_of
from evalgap.matching.gaps.unknown_tools import may_have_more
from evalgap.model import Behavior, BehaviorType, Code, Eval, Problem, ProblemKind, Severity, Span, UnitKind

_OWN_NAME: Final = re.compile(r"[a-z][a-z0-9_-]*(?<![_-])")
"""What a team's own tool or route looks like. A pattern, a sentence or a coding agent's `Bash` does not."""
_EXPECTS_AN_ERROR: Final = re.compile(
    r"raises|except\b|(?<!raise_on_)(?<!not result\.is_)(?<!not result\.is)error|unknown|not.found|non.?exist"
    r"|missing|invalid|fail|reject|refus|removed|no.such",
    re.IGNORECASE,
)
_SUPPLIED: Final = re.compile("|".join(filter(None, (each.supplied_tools for each in FRAMEWORKS))))
"""Of any framework, since one agent may use several."""


def stale_expectations(
    catalog: Catalog, evals: Evals, links: EvalLinks, problems: Sequence[Problem]
) -> Iterator[AgentGap]:
    broken = [
        each.path for each in problems if each.kind is ProblemKind.UNREADABLE and each.path.endswith(".py")
    ]
    is_open = cache(lambda team: may_have_more(team, catalog, links.codebase))
    names = [*links.missing, *_asked_of_servers(catalog, evals, links)]
    for missing in {(each.place.path, each.name): each for each in reversed(names)}.values():
        name, team = missing.name, missing.team
        if not _OWN_NAME.fullmatch(name) or _SUPPLIED.match(name):
            continue
        if any(each.startswith(team.folder) for each in broken) or is_open(team):
            continue
        if missing.is_elsewhere or not _may_be_defined(missing, links.codebase):
            yield _stale(missing, links.codebase)


def _asked_of_servers(catalog: Catalog, evals: Evals, links: EvalLinks) -> Iterator[MissingName]:
    """The tools that tests call in vain. A test that speaks of an error does so on purpose."""
    asking = [(source, each) for source, trace in evals.traced for each in sorted(trace.missing_tools)]
    for source, (origin, name) in asking:
        ids = {each.behavior.id for each in catalog.declared if each.origin == origin}
        teams = [links.teams.of(each) for each in catalog.agents if each.id in ids]
        is_known = len(teams) == 1 and links.teams.is_fully_known(teams[0])
        if is_known and not _EXPECTS_AN_ERROR.search(text_of(source, links.codebase)):
            yield MissingName(name, "tool", source, source.span, teams[0], is_elsewhere=False)


def _may_be_defined(missing: MissingName, codebase: Codebase) -> bool:
    """Whether the agent's code has the name in some way that was not recognised."""
    name = re.escape(missing.name)
    pattern = re.compile(rf"""(["']){name}\1|\bdef {name}\b|\b{name} *=""")
    files = (codebase.file(path) for path in codebase.paths if path.startswith(missing.team.folder))
    return any(
        missing.name in file.text and pattern.search(file.text)
        for file in files
        if not file.is_test
        and file.path != missing.place.path
        and not re.search(r"(^|/|_)eval", file.path.removeprefix(missing.team.folder))
    )


def _stale(missing: MissingName, codebase: Codebase) -> AgentGap:
    from difflib import get_close_matches

    name, kind, source, place, team, is_elsewhere = missing
    if place == source.span:
        lines = codebase.file(place.path).lines if place.path in codebase else []
        place = place_of(name, first_line(place, codebase), lines)
    description = f"expects {kind} {name}"
    behavior = _behavior(
        digest(place.path, description), source.name, place, description, source.format, name
    )
    tools = {each.unit.subject for each in team.units if each.unit.kind is UnitKind.TOOL}
    similar = (
        [] if is_elsewhere else get_close_matches(name, sorted(tools if kind == "tool" else team.routes), 1)
    )
    message = f"{source.name} expects {kind} `{name}`, which `{team.lead.name}` does not have."
    advice = "Remove it from the eval, or " + (
        f"rename it, perhaps to `{similar[0]}`." if similar else f"give the agent that {kind}."
    )
    rating = Severity.MEDIUM, "the eval can only fail, or is no longer run"
    return judged(behavior, Code.STALE_EXPECTATION, rating, message, advice)


def unmapped_routes(catalog: Catalog) -> Iterator[AgentGap]:
    for entry in catalog.units.values():
        if not entry.routes or not framework_named(entry.unit.framework).raises_on_unmapped_route:
            continue
        labels, unit = dict(entry.routes), entry.unit
        for label, branch in {each.label: each for each in reversed(entry.branches)}.items():
            if label in (None, "None", *labels):
                continue
            # An assigned label may be replaced before it is returned, and a call may go past the map.
            if branch.statement_type is not ast.Return or _calls(branch.outcome.statement):
                continue
            route = UnmappedRoute(
                branch.behavior.anchor, unit.subject, str(label), tuple(labels), unit.framework
            )
            yield _unmapped(route, unit.id)
    for route in catalog.unmapped_routes:
        yield _unmapped(route, digest(route.span.path, route.router, *route.mapped))


def _unmapped(route: UnmappedRoute, router_id: str) -> AgentGap:
    label, *others = ("END" if each == "__end__" else each for each in (route.label, *route.mapped))
    description = f"returns {label}, which its map lacks"
    id, place = digest(router_id, description), route.span
    behavior = _behavior(id, route.router, place, description, route.framework, route.label)
    mapped = ", ".join(f"`{each}`" for each in others)
    message = f"Router `{route.router}` returns `{label}`, but its map has only {mapped}."
    advice = f"Add `{label}` to the router's map, or return one of its labels."
    rating = Severity.HIGH, "the run fails when it gets here"
    return judged(behavior, Code.UNMAPPED_ROUTE, rating, message, advice)


def _calls(statement: ast.stmt) -> bool:
    pending = [getattr(statement, "value", None)]
    for node in pending:
        pending += [node.body, node.orelse] if isinstance(node, ast.IfExp) else getattr(node, "elts", [])
    return any(isinstance(node, ast.Call | ast.ListComp) for node in pending)


def unread_expectations(evals: Evals, codebase: Codebase) -> Iterator[AgentGap]:
    """One for each file and kind of expectation."""
    ignoring: dict[tuple[str, str], list[Eval]] = defaultdict(list)
    read_by_tests = set()
    for source, trace in evals.traced:
        for what, is_read in sorted(trace.readings) if trace.readings else ():
            # Tests of one file may share their cases, and each look at another part of them.
            if is_read and source.is_test:
                read_by_tests.add((source.span.path, what))
            elif (what, True) not in trace.readings:
                ignoring[source.span.path, what].append(source)
    for (path, what), sources in ignoring.items():
        if (path, what) not in read_by_tests:
            verb = "does" if len(sources) == 2 else "do"
            others = f", as {verb} {len(sources) - 1} more in this file" if sources[1:] else ""
            yield _unread(sources[0], what, f"{what} that no evaluator reads{others}", codebase)
    for dataset in evals.datasets.values():
        if dataset.ignored:
            yield _unread(dataset.ignored[0], "expected tools", dataset.ignored[1], codebase)


def _unread(source: Eval, what: str, phrase: str, codebase: Codebase) -> AgentGap:
    place, description = first_line(source.span, codebase), f"has its {what} compared"
    behavior = _behavior(
        digest(place.path, description), source.name, place, description, source.format, what
    )
    advice = f"Add an evaluator that compares the {what} with what the agent does, or remove the {what}."
    rating = Severity.MEDIUM, "the eval passes whatever it expects"
    article = "an " * phrase.startswith("expected output")
    return judged(behavior, Code.UNREAD_EXPECTATION, rating, f"{source.name} has {article}{phrase}.", advice)


def _behavior(id: str, subject: str, place: Span, description: str, framework: str, name: str) -> Behavior:
    return Behavior(id, BehaviorType.WIRING, subject, place, place, description, framework, action=name)
