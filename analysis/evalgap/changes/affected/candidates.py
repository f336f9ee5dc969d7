"""Lists the evals that can be selected, each with the nodes of the graph that it starts from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Final

from evalgap.changes.affected.graph import Graph
from evalgap.changes.affected.nodes import Kind, Node
from evalgap.changes.affected.statements import TOOL_BODY
from evalgap.evals.datasets.dataset_index import Dataset
from evalgap.evals.formats.pytest.collection import Item, collect, has_unknown_base, holds_tests
from evalgap.evals.formats.pytest.discovery import settings_for
from evalgap.evals.formats.pytest.listing import listed_tests
from evalgap.evals.formats.pytest.other_runners import unfollowed_tests
from evalgap.evals.formats.pytest.selection import LeftOut, left_out_by_path, left_out_file
from evalgap.evals.formats.pytest.session import Session
from evalgap.evals.trace import Trace
from evalgap.index.source import FunctionKey, ReadKind, SourceFile
from evalgap.interpreter.machine import Focus
from evalgap.interpreter.values.entities import Module
from evalgap.model import OnRequest
from evalgap.workspace import Workspace

_HAS_OTHER_IDS: Final = re.compile(
    r"(from|import) (parameterized|ddt|pytest_bdd|pytest_describe)\b|globals\(\)\["
)
_SKIPS: Final = frozenset(["importorskip", "skip", "SkipTest"])


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    path: str
    name: str
    """Empty for a whole file."""
    format: str
    starts: frozenset[Node]
    cases: int = 1
    on_request: OnRequest | None = None
    runs_agent_code: bool = False
    """Whether it was seen to."""
    calls_tools_itself: bool = False
    """Whether it was seen to call some, with no model to choose others and no doubt about any call."""


class Candidates:
    def __init__(self, workspace: Workspace, graph: Graph, agents: Iterable[Node]) -> None:
        self._workspace, self._graph, self._agents = workspace, graph, frozenset(agents)
        self._traces = dict(workspace.evals.traced)
        self._units: dict[str, list[FunctionKey]] = defaultdict(list)
        for key, entry in workspace.catalog.units.items():
            for name in {*entry.names, entry.definition.node.name}:
                self._units[name].append(key)

    def __iter__(self) -> Iterator[Candidate]:
        tests: dict[str, dict[str, Trace]] = defaultdict(dict)
        others: dict[tuple[str, str], list[Trace]] = defaultdict(list)
        for source, trace in self._workspace.evals.traced:
            if trace.is_off and trace.idle:
                continue  # It is never collected, and may share its name with a test that is.
            if source.is_test:
                tests[source.span.path][source.name] = trace
            else:
                others[source.span.path, source.format].append(trace)
        for path, file in self._graph.names.files.items():
            if holds_tests(file.source):
                yield from self._tests_in(file.source, tests[path])
        datasets = self._workspace.evals.datasets
        for (path, format), traces in others.items():
            is_loose_code = format == "script" and holds_tests(self._workspace.codebase.file(path))
            if path not in datasets and not is_loose_code:
                starts = frozenset([*self._whole(path), *self._seen(traces)])
                yield Candidate(path, "", format, starts, len(traces), runs_agent_code=format != "doctest")
        for path, dataset in datasets.items():
            if dataset.is_of_agents or not self._units.keys().isdisjoint(dataset.names):
                traces = others.get((path, dataset.whole.format), [])
                starts = frozenset([Node(Kind.FILE, path), *self._run_by(dataset), *self._seen(traces)])
                yield Candidate(
                    path, "", dataset.whole.format, starts, dataset.whole.cases, runs_agent_code=True
                )

    def _tests_in(self, file: SourceFile, traces: dict[str, Trace]) -> Iterator[Candidate]:
        path = file.path
        settings = settings_for(self._graph.names.codebase, path)
        if _is_off(left_out_file(settings, path, any_name="TestCase" in file.text)):
            return
        try:
            items, off, is_listed = self._collect(path, traces)
        except Exception:  # A limit, or a fault of ours, costs only the names of this file's tests.
            items, off, is_listed = [], set(), False
        shared = frozenset([Node(Kind.IMPORT, path), *self._overriding_fixtures(path)])
        if is_listed:
            running = (each for each in items if each.name not in off)
            yield from (self._test(path, each, traces.get(each.name, Trace()), shared) for each in running)
        elif not items or len(off) < len(items):
            starts = shared.union(self._whole(path), self._seen(traces.values()))
            yield Candidate(path, "", "pytest", starts, len(items) or 1, None, _any_runs(traces.values()))

    def _collect(self, path: str, traces: dict[str, Trace]) -> tuple[list[Item], set[str], bool]:
        """A file's tests, the names of those that are switched off, and whether the list is certain."""
        modules, settings = self._workspace.modules, settings_for(self._graph.names.codebase, path)
        with modules.run(Focus()) as vm:
            module = modules.load(vm, path)
            items = list({each.name: each for each in collect(vm, module)}.values())
            # Naming a test overrides what leaves it out. It does not override a skip, which pytest decides.
            off = {each.name for each in items if _is_off(left_out_by_path(settings, path, each, ()))}
            suspects = (each for each in items if each.name in traces and traces[each.name].is_off)
            off.update(each.name for each in suspects if _is_off(Session(vm, module, each).left_out([])))
            return items, off, self._is_listed(module, items) and not unfollowed_tests(vm, module)

    def _test(self, path: str, item: Item, trace: Trace, shared: frozenset[Node]) -> Candidate:
        definition = item.function.definition
        own = [Node(Kind.VALUE, path, item.name.partition(".")[0]), self._code(definition.key)]
        # The test may be inherited, and ask for fixtures that only this file has.
        asked = (
            place for each in definition.parameters for place in self._graph.names.resolve(path, (each.arg,))
        )
        starts = shared.union(
            own, (Node(Kind.VALUE, *each) for each in asked if each[1]), self._seen([trace])
        )
        seen = _any_runs([trace]), _calls_tools_itself(trace)
        return Candidate(path, item.name, "pytest", starts, 1, trace.on_request, *seen)

    def _is_listed(self, module: Module, items: list[Item]) -> bool:
        """Whether these are certain to be the file's tests, by pytest's own names for them."""
        file = module.file
        if module.stop or file.problems or _HAS_OTHER_IDS.search(file.text):
            return False
        # pytest fails on the id of a test whose file skips itself.
        loaded = (each for each in self._graph.names.statements_in(file.path) if not each.is_definition)
        if any(each.on_import.methods & _SKIPS and "pytestmark" not in each.names for each in loaded):
            return False
        top_level = set(file.parsed.tree.body)
        return listed_tests(file) <= {each.name for each in items} and all(
            (each.classes[0].node if each.classes else each.function.definition.node) in top_level
            and not any(map(has_unknown_base, each.classes))
            for each in items
        )

    def _overriding_fixtures(self, path: str) -> Iterator[Node]:
        """A fixture that another one asks for is looked up from the test, and not from the other's file."""
        graph = self._graph
        offered = (graph.names.files.get(link.target) for link in graph.names.files[path].links.get("*", ()))
        fixtures = [each for file in offered if file for each in file.statements if each.is_fixture]
        for fixture in fixtures:
            for name in fixture.mentions.parameters:
                unseen = graph.names.resolve(path, (name,)) - graph.names.resolve(fixture.file.path, (name,))
                yield from (Node(Kind.VALUE, *place) for place in unseen if place[1])

    def _whole(self, path: str) -> list[Node]:
        return [Node(Kind.MODULE if path in self._graph.names.files else Kind.FILE, path)]

    def _code(self, key: FunctionKey, with_body: bool = True) -> Node:
        if not key.symbol or key.path not in self._graph.names.files:
            return self._whole(key.path)[0]
        if with_body and key.symbol in self._graph.names.tools[key.path]:
            return Node(Kind.CODE, key.path, key.symbol + TOOL_BODY)
        is_test = (symbol := re.sub(r"#\d+", "", key.symbol)) in self._graph.names.files[key.path].binding
        return Node(Kind.CODE, key.path, symbol if is_test else key.top_name)

    def _seen(self, traces: Iterable[Trace]) -> Iterator[Node]:
        """What the readings rest on, and what they left in doubt."""
        for trace in traces:
            for kind, subject, part in trace.dependencies:
                if kind is ReadKind.GLOBAL:
                    yield Node(Kind.VALUE, subject, part)
                elif kind is ReadKind.BODY:
                    yield self._code(FunctionKey(subject, part), with_body=False)
                elif kind is ReadKind.MODULE:
                    yield Node(Kind.IMPORT, subject)
                elif kind is ReadKind.TEXT and subject not in self._graph.names.files:
                    yield Node(Kind.FILE, subject)
                elif kind is ReadKind.TEXT and not self._graph.names.files[subject].source.is_test:
                    yield Node(Kind.MODULE, subject)
            yield from (self._code(each.function) for each in trace.calls)
            for run in trace.runs:
                yield from (self._code(key) for keys in run.names.values() for key in keys)
            for doubt in trace.doubts:
                named = (key for name in doubt.names for key in self._units.get(name, ()))
                yield from map(self._code, (*doubt.functions, *named))

    def _run_by(self, dataset: Dataset) -> Iterator[Node]:
        """A dataset that does not say what it runs may run any agent."""
        yield from map(self._code, dataset.providers)
        yield from (Node(Kind.MODULE, path) for path in dataset.code or ())
        for source in {source for source, _ in dataset.runs}:
            yield self._code(FunctionKey(source.span.path, source.name if source.is_test else ""))
            yield from self._seen([self._traces[source]])
        if not (dataset.code or dataset.runs):
            yield from self._agents


def _any_runs(traces: Iterable[Trace]) -> bool:
    return any(each.calls or each.runs for each in traces)


def _calls_tools_itself(trace: Trace) -> bool:
    is_plain = all(each.certain and not (each.by_agent or each.blind) for each in trace.calls)
    return bool(trace.calls) and is_plain and not (trace.runs or trace.passed or trace.doubts)


def _is_off(left_out: LeftOut | None) -> bool:
    return left_out == LeftOut()
