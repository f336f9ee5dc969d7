"""The index of evidence: what the evals do and check, by the function or name that it is about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final

from evalgap.behaviors.catalog import Catalog
from evalgap.blame import working_on
from evalgap.evals.observation import Proof
from evalgap.evals.results import Evals
from evalgap.evals.trace import OutcomeHit, Passed, Run, Trace, UnitCall
from evalgap.files import PROJECT_FILES
from evalgap.frameworks import FRAMEWORKS
from evalgap.index.codebase import Codebase, folders_above
from evalgap.index.source import WORD, FunctionKey, first_line
from evalgap.matching.doubts import units_in_doubt, unknown_libraries
from evalgap.matching.eval_links import EvalLinks
from evalgap.matching.teams import Teams, nearest
from evalgap.model import Eval, Problem, ProblemKind
from evalgap.reachability.names import Reachability

MAX_EVIDENCE: Final = 20
"""How many evals to list for one behaviour."""
MAX_DOUBTS: Final = 5
"""How many reasons to give for one behaviour being unavailable."""
SEARCHED_BYTES: Final = 1 << 20
_PROJECT_FILES: Final = (*PROJECT_FILES, *(name for each in FRAMEWORKS for name in each.project_files))


@dataclass(slots=True)
class UnitEvidence:
    """What is known about one function."""

    calls: list[tuple[Eval, UnitCall]] = field(default_factory=list)
    hits: dict[int, list[tuple[Eval, OutcomeHit]]] = field(default_factory=lambda: defaultdict(list))
    expected_by: list[Eval] = field(default_factory=list)
    """Evals that require an agent to call it."""
    unguided: list[Eval] = field(default_factory=list)
    """Those of them that give no arguments to follow."""
    mentioned_by: list[Eval] = field(default_factory=list)
    """Evals that may require it: their check or their target is unclear."""
    forbidden_by: list[Eval] = field(default_factory=list)
    offered_to: list[Eval] = field(default_factory=list)
    """Evals that run an agent which holds it."""
    doubts: set[Problem] = field(default_factory=set)


class EvidenceIndex:
    def __init__(
        self, catalog: Catalog, evals: Evals, codebase: Codebase, reachability: Reachability
    ) -> None:
        self.by_function: dict[FunctionKey, UnitEvidence] = defaultdict(UnitEvidence)
        self.runs: dict[str, list[tuple[Eval, Run]]] = defaultdict(list)
        """By agent name."""
        self.expected_names: dict[str, list[Eval]] = defaultdict(list)
        """Names of tools, routes and agents that an eval requires."""
        self.agent_files: dict[Eval, list[frozenset[str]]] = {}
        """For each run in which an eval expects something, where its agents are built."""
        self.expected_routes: dict[tuple[FunctionKey, str], list[Eval]] = defaultdict(list)
        """By the router, and the label or the step."""
        self.passed: dict[tuple[str, str], list[tuple[Eval, Passed]]] = defaultdict(list)
        self._codebase = codebase
        self._traced = evals.traced
        self.observed = evals.observed
        self.taking: dict[tuple[str, str], list[Eval]] = defaultdict(list)
        """The evals that were observed to take each handoff."""
        for source, seen in evals.observed.items():
            for handoff in seen.handoffs:
                self.taking[handoff].append(source)
        self._origins = {each.origin for each in catalog.declared}
        self._reachability = reachability
        self._seen: dict[UnitCall | OutcomeHit, int] = {}
        self._fully_doubted: set[FunctionKey] = set()
        self._runs_for: dict[str, dict[str | None, list[int]]] = {}
        self._projects: dict[str, str] = {}
        self._nearest: dict[tuple[str, str], list[FunctionKey]] = {}
        self._named: dict[str, list[FunctionKey]] = defaultdict(list)
        for key, entry in catalog.units.items():
            for name in entry.names:
                self._named[name].append(key)
        # Those that were proved come first, so that they are among those listed.
        for each, trace in sorted(evals.traced, key=self._is_unproved) if self.observed else evals.traced:
            with working_on(each.span.path):
                self._add_trace(each, trace)
        if evals.are_all_read:  # Until then only what is covered counts, and no doubt changes that.
            self._add_doubts(catalog, evals)
        self.unknown_libraries = unknown_libraries(evals.traced, catalog, reachability)
        self.links = EvalLinks(Teams(catalog, self.is_near), codebase)

    def add_unreadable_code(self, evals: Evals) -> None:
        """Puts in doubt the units that code which does not parse, or cannot be read, may have tested."""
        codebase, reachability = self._codebase, self._reachability
        for path in {problem.path for problem in evals.problems if problem.path in codebase}:
            self._add_damage(path)
        for path in codebase.paths:
            if not (file := codebase.file(path)).text and file.problems and reachability.importers(path):
                # An eval may go through a module that could not be read, to any unit that it names.
                words = set(WORD.findall(codebase.contents.head(path, SEARCHED_BYTES)))
                self.doubt((key for word in words for key in self.meant(word, path)), file.problems[0])

    def _is_unproved(self, traced: tuple[Eval, Trace]) -> bool:
        seen = self.observed.get(traced[0])
        return not seen or Proof.NOTICED not in seen.exits.values()

    def is_settled_by_runs(self, function: FunctionKey) -> bool:
        """Whether every eval that could reach it ran and passed."""
        return bool(self.observed) and function not in self._open_to_unrun_evals

    @cached_property
    def _open_to_unrun_evals(self) -> set[FunctionKey]:
        whole = {source for source, seen in self.observed.items() if seen.is_whole}
        unrun = {source.span.path for source, trace in self._traced if not (source in whole or trace.is_off)}
        unrun.update(source.span.path for source in self.observed.keys() - whole)
        reachable = self._reachability.reachable_units
        in_datasets = (key for key, each in self.by_function.items() if not whole.issuperset(each.offered_to))
        return set(in_datasets).union(*(reachable.function(FunctionKey(path, "")) for path in unrun))

    def _add_trace(self, source: Eval, trace: Trace) -> None:
        for call in sorted(trace.calls):
            if self._is_wanted(call):
                self.by_function[call.function].calls.append((source, call))
        for hit in trace.hits:
            if self._is_wanted(hit):
                self.by_function[hit.function].hits[hit.site].append((source, hit))
        for passed in trace.passed:
            self.passed[passed.source, passed.target].append((source, passed))
        for run in trace.runs:
            self._add_run(source, run)

    def _is_wanted(self, record: UnitCall | OutcomeHit) -> bool:
        """More evals that do just the same would neither change a verdict nor be listed."""
        self._seen[record] = count = self._seen.get(record, 0) + 1
        return count <= MAX_EVIDENCE

    def _add_run(self, source: Eval, run: Run) -> None:
        self.runs[run.agent].append((source, run))
        # A run has shown which way it went.
        is_known = source in self.observed and self.observed[source].is_whole
        if run.expected:
            self.agent_files.setdefault(source, []).append(run.agent_files)
        for name, functions in run.names.items():
            if name in run.expected:
                self.expected_names[name].append(source)
            for unit_evidence in map(self.by_function.__getitem__, functions):
                unit_evidence.offered_to.append(source)
                if name in run.expected:
                    unit_evidence.expected_by.append(source)
                    unit_evidence.unguided += () if is_known else [source]
                elif name in run.forbidden:
                    unit_evidence.forbidden_by.append(source)
                elif run.may_require(name) and not is_known:
                    unit_evidence.mentioned_by.append(source)

    def _add_doubts(self, catalog: Catalog, evals: Evals) -> None:
        codebase, reachability = self._codebase, self._reachability
        for doubt, keys in units_in_doubt(
            evals.traced, catalog, self._named, codebase, reachability, self.is_near
        ):
            # Finding the line takes the file's tree, which may have been let go.
            if not keys <= self._fully_doubted:
                kind = ProblemKind.LIMIT if doubt.is_limit else ProblemKind.DYNAMIC
                line = codebase.line_of(doubt.within, doubt.line)
                self.doubt(keys, Problem(doubt.within.path, line, doubt.reason, kind))

    def doubt(self, keys: Iterable[FunctionKey], problem: Problem) -> None:
        for key in set(keys) - self._fully_doubted:
            (doubts := self.by_function[key].doubts).add(problem)
            if len(doubts) == MAX_DOUBTS:
                self._fully_doubted.add(key)

    def _add_damage(self, path: str) -> None:
        """A part of a test file that does not parse may have tested whatever it, or its function, names."""
        file = self._codebase.file(path)
        for problem in file.problems:
            if not file.text:
                # Nothing of it could be read, so it may have tested anything in its project.
                self.doubt(
                    (key for keys in self._named.values() for key in keys if self.is_near(path, key.path)),
                    problem,
                )
            lines = next(
                (each for each in file.parsed.damaged if problem.line in each), range(1, len(file.lines) + 1)
            )
            for definition in file.outermost:
                if first_line(definition.node) <= lines.start <= (definition.node.end_lineno or 0) + 1:
                    lines = range(
                        first_line(definition.node), max(lines.stop, (definition.node.end_lineno or 0) + 1)
                    )
            words = frozenset(WORD.findall("\n".join(file.lines[lines.start - 1 : lines.stop - 1])))
            self.doubt(self._reachability.reachable_units.words(path, words), problem)
            self.doubt((key for word in words for key in self.meant(word, path)), problem)

    def runs_of(self, name: str, behavior_id: str) -> list[tuple[Eval, Run]]:
        """The runs of agents of this name, but for those of a namesake that lacks this behaviour."""
        runs = self.runs.get(name, [])
        if name not in self._runs_for:
            self._runs_for[name] = defaultdict(list)
            for position, pair in enumerate(runs):
                agent = self.links.teams.among_namesakes(*pair)
                for held in agent.behavior_ids if agent else [None]:
                    self._runs_for[name][held].append(position)
        positions = self._runs_for[name]
        return [runs[each] for each in sorted(positions[behavior_id] + positions[None])]

    def is_built_elsewhere(self, run: Run, origin: str) -> bool:
        """Whether a run is of a namesake: another of the repository's agents, or one that a test builds."""
        if not (origin and run.origin) or run.origin == origin:
            return False
        path = run.origin.partition("::")[0]
        return run.origin in self._origins or (path in self._codebase and self._codebase.file(path).is_test)

    def evals_naming(self, name: str) -> list[Eval]:
        """The evals that are code, and in whose file a name stands."""
        sources = (each for each, _ in self._traced if each.span.path in self._codebase)
        return [each for each in sources if name in self._codebase.file(each.span.path).words]

    def meant(self, name: str, path: str) -> list[FunctionKey]:
        """The units that a name in a data file refers to: those nearest to it, within its project."""
        if name not in self._named:
            return []
        if (name, path) not in self._nearest:
            near = [key for key in self._named[name] if self.is_near(path, key.path)]
            self._nearest[name, path] = nearest(near, path, lambda key: key.path)
        return self._nearest[name, path]

    def is_near(self, eval_path: str, path: str) -> bool:
        """Whether a file is in the project that an eval is in."""
        if eval_path not in self._projects:
            contents = self._codebase.contents
            marked = (
                f"{folder}/"
                for folder in folders_above(eval_path)[:-1]
                if any(f"{folder}/{name}" in contents for name in _PROJECT_FILES)
            )
            self._projects[eval_path] = next(marked, "")
        return path.startswith(self._projects[eval_path])
