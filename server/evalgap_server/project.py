"""`Project`: a repository's analysis with its decisions applied, for the command line and the MCP server."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from evalgap.cache import Cache
from evalgap.files import Disk, Unreadable
from evalgap.model import Agent, Behavior, EvalgapError, Finding, Span, Status, worst_stake
from evalgap.review import Reviewed, State, apply_decisions
from evalgap.review.targets import Locator
from evalgap.syntax import split_lines
from evalgap.usage import Usage
from evalgap.workspace import Progress, Workspace
from evalgap_server.wording import count, short_id

if TYPE_CHECKING:
    from evalgap.changes import Comparison
    from evalgap.suggestions import Suggestion

_SHORTEST_ID = 4
_DEFINITION = re.compile(r"\s*(async\s+)?def\s")
_PLACE = re.compile(r"(?P<path>.+?):(?P<line>\d{1,9})(?::\d+)?:?")


class Project:
    """One state of the files and decisions. `rescanned` gives the next."""

    def __init__(
        self,
        workspace: Workspace,
        state: State,
        progress: Progress | None = None,
        comparison: "Comparison | None" = None,
    ) -> None:
        self.workspace = workspace
        self.state = state
        self.root = state.root
        self.is_compared = comparison is not None
        """Whether it also has the findings that only a baseline shows."""
        self.usage = Usage(self.root)
        self.analysis = self.usage.attach(
            comparison.analysis if comparison else workspace.analyse(progress=progress)
        )
        is_outdated = comparison.outdates if comparison else None
        self.review = apply_decisions(self.analysis, state.decisions(), self._text, is_outdated)
        self.outcomes = Locator(self.analysis).outcomes
        self._lines: dict[str, list[str]] = {}

    def _text(self, path: str) -> str:
        """Empty for a file that left the scope."""
        contents = self.workspace.contents
        return contents.text(path) if contents.can_link(path) else ""

    @classmethod
    def open(
        cls,
        root: Path,
        exclude: Sequence[str] = (),
        progress: Progress | None = None,
        cache: Cache | None = None,
    ) -> "Project":
        return cls(Workspace(Disk(root), exclude=exclude, cache=cache), State(root), progress)

    def rescanned(self, paths: Iterable[str] | None = None) -> "Project":
        self.workspace.refresh(paths)
        return Project(self.workspace, self.state)

    @cached_property
    def findings(self) -> dict[str, Reviewed]:
        """By id, unconfirmed and hidden ones too."""
        return {each.finding.id: each for each in self.review.everything}

    @cached_property
    def finding_of(self) -> dict[str, Reviewed]:
        """By the id of each behaviour that it holds."""
        return {held: each for each in self.findings.values() for held in each.finding.behavior_ids}

    @cached_property
    def stakes(self) -> dict[str, str]:
        """What each behaviour puts at stake, by its id. Harmless ones are left out."""
        behaviors = self.analysis.behaviors.values()
        return {each.id: stake.value for each in behaviors if (stake := worst_stake(each.stakes))}

    def main_behavior(self, finding: Finding) -> Behavior:
        return self.analysis.behaviors[finding.behavior_ids[0]]

    def excerpt(self, span: Span, limit: int, before: int = 0) -> list[tuple[int, str]]:
        """At most `limit` numbered lines of a span, after some that lead up to it."""
        if span.path not in self._lines:
            try:
                self._lines[span.path] = split_lines(self.workspace.contents.text(span.path))
            except Unreadable:
                return []
        first, last = max(span.line - before, 1), min(span.end_line, span.line + limit - 1)
        return list(enumerate(self._lines[span.path][first - 1 : last], start=first))

    def context(self, behavior: Behavior, limit: int, before: int) -> list[tuple[int, str]]:
        """A behaviour's source. An outcome's starts a little earlier, where its condition usually is."""
        lines = self.excerpt(behavior.span, limit, before if behavior.is_outcome else 0)
        starts = [n for n, text in lines if n < behavior.span.line and _DEFINITION.match(text)]
        return [(n, text) for n, text in lines if n >= max(starts, default=0)]

    def suggestions(
        self, finding: Finding, *, real_text: bool = False, limit: int | None = None
    ) -> list["Suggestion"]:
        from evalgap.suggestions import suggest
        from evalgap.usage.real_inputs import real_inputs

        real = real_inputs(self.usage, self.analysis, self.workspace.catalog, finding, with_text=real_text)
        return suggest(self.workspace, self.analysis, finding, real, limit)

    def what_remains(self, finding: Finding, written: "Suggestion") -> str:
        """What became of an earlier finding, now that an eval for it is in the tree."""
        assessments = self.analysis.assessments
        left = sum(
            each in assessments and assessments[each].status is not Status.COVERED
            for each in finding.behavior_ids
        )
        advice = "" if written.complete else " Fill in what the eval leaves open."
        if not left:
            return advice.strip() or "That closes the finding. Run the eval to see that it passes."
        return f"Still unverified: {count(left, 'behaviour')} of {len(finding.behavior_ids)}.{advice}"

    def finding(self, query: str) -> Reviewed:
        behavior = self.behavior(query)
        if behavior.id not in self.finding_of:
            status = self.analysis.assessments[behavior.id].status.replace("_", " ")
            raise EvalgapError(f"{behavior.subject} at {behavior.anchor} has no finding: it is {status}.")
        return self.finding_of[behavior.id]

    def behavior(self, query: str) -> Behavior:
        """By `path:line`, or by its id or its finding's, whole or shortened."""
        if printed := self.findings_at(query):
            return self.main_behavior(printed[0])
        if place := _PLACE.fullmatch(query):
            return self._behavior_at(place["path"], int(place["line"]))
        main_ids = {finding_id: each.finding.behavior_ids[0] for finding_id, each in self.findings.items()}
        found = {main_ids.get(each, each) for each in ids_like(query, [*main_ids, *self.analysis.behaviors])}
        if not found:
            raise UnknownId(f"No finding or behaviour has the id {query!r}. `evalgap findings` lists them.")
        if len(found) > 1:
            raise EvalgapError(f"{len(found)} ids start with {query!r}. Give more of it.")
        return self.analysis.behaviors[found.pop()]

    def findings_at(self, query: str) -> list[Finding]:
        """The findings that reports print at a `path:line`, worst first, whatever was decided on them."""
        place = _PLACE.fullmatch(query)
        wanted = place and (self._path_of(place["path"]), int(place["line"]))
        here = [
            each.finding
            for each in self.findings.values()
            if (each.finding.span.path, each.finding.span.line) == wanted
        ]
        return sorted(here, key=lambda each: (-each.severity.rank, each.id))

    def agent(self, query: str) -> Agent:
        agents = self.analysis.agents
        found = [each for each in agents if query in (selector(each), str(each.span), each.id)]
        found = found or [each for each in agents if query in (each.name, each.symbol, short_id(each.id))]
        if not found:
            raise EvalgapError(f"No agent or graph is called {query!r}. `evalgap scopes` lists them.")
        if len(found) > 1:
            choices = ", ".join(f"{selector(each)} ({short_id(each.id)})" for each in found)
            raise EvalgapError(f"{query!r} could be {choices}. Give the selector or the id.")
        return found[0]

    def _path_of(self, given: str) -> str:
        """From the current folder, or else from the root."""
        path = relative_to(self.root, Path(given))
        return path if path and path in self.workspace.contents else Path(given).as_posix()

    def _behavior_at(self, given: str, line: int) -> Behavior:
        path = self._path_of(given)
        around = [
            each
            for each in self.analysis.behaviors.values()
            if each.span.path == path and each.span.line <= line <= each.span.end_line
        ]
        if not around:
            why = "no behaviour is there" if path in self.workspace.contents else "no such file is in scope"
            raise EvalgapError(f"{given}:{line}: {why}. `evalgap behaviors` lists them all.")
        return min(around, key=lambda b: (b.span.end_line - b.span.line, b.id not in self.finding_of))


class UnknownId(EvalgapError):
    """Nothing in the present tree has this id. The history may know it."""


def ids_like(query: str, ids: Sequence[str]) -> list[str]:
    if query in ids:
        return [query]
    if len(query) < _SHORTEST_ID:
        raise EvalgapError(f"{query!r} is too short for an id. Give at least {_SHORTEST_ID} characters.")
    return [each for each in ids if each.startswith(query) or each.rpartition("_")[2].startswith(query)]


def selector(agent: Agent) -> str:
    return f"{agent.span.path}#{agent.symbol or agent.name}"


def relative_to(root: Path, path: Path) -> str | None:
    """None if the path lies outside the root."""
    real = Path(os.path.realpath(path))
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else None
