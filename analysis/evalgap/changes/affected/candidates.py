"""Lists the evals that can be selected, each with the nodes of the graph that it starts from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Final

from evalgap.changes.affected.graph import Graph, Kind, Node
from evalgap.evals.datasets.dataset_index import Dataset
from evalgap.evals.formats.pytest.collection import Item, collect, has_unknown_base, holds_tests
from evalgap.evals.formats.pytest.discovery import settings_for
from evalgap.evals.formats.pytest.listing import listed_tests
from evalgap.evals.formats.pytest.other_runners import unfollowed_tests
from evalgap.evals.formats.pytest.selection import left_out_file
from evalgap.evals.trace import Trace
from evalgap.index.source import FunctionKey, ReadKind, SourceFile
from evalgap.interpreter.machine import Focus
from evalgap.interpreter.values.entities import Module
from evalgap.model import OnRequest
from evalgap.workspace import Workspace

_HAS_OTHER_IDS: Final = re.compile(
    r"importorskip|allow_module_level|\b(parameterized|ddt|pytest_bdd|pytest_describe)\b|globals\(\)\[|\bSkipTest\b"
)
"""pytest would not find the file's tests under their names, or not on every machine."""


@dataclass(frozen=True, slots=True)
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


class Candidates:
    def __init__(self, workspace: Workspace, graph: Graph, agents: Iterable[Node]) -> None:
        self._workspace, self._graph, self._agents = workspace, graph, frozenset(agents)
        self._units: dict[str, list[FunctionKey]] = defaultdict(list)
        for key, entry in workspace.catalog.units.items():
            for name in {*entry.names, entry.definition.node.name}:
                self._units[name].append(key)

    def __iter__(self) -> Iterator[Candidate]:
        tests: dict[str, dict[str, Trace]] = defaultdict(dict)
        others: dict[tuple[str, str], list[Trace]] = defaultdict(list)
        for source, trace in self._workspace.evals.traced:
            if source.is_test:
                tests[source.span.path][source.name] = trace
            else:
                others[source.span.path, source.format].append(trace)
        for path, file in self._graph.files.items():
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
        path, modules = file.path, self._workspace.modules
        left_out = left_out_file(settings_for(modules.codebase, path), path, any_name="TestCase" in file.text)
        if left_out and not (left_out.on_request or left_out.doubt):
            return
        with modules.run(Focus()) as vm:
            module = modules.load(vm, path)
            items = list(collect(vm, module))
            is_listed = _is_listed(module, items) and not unfollowed_tests(vm, module)
        shared = [Node(Kind.IMPORT, path), *self._overriding_fixtures(path)]
        if not is_listed:
            starts = frozenset([*shared, *self._whole(path), *self._seen(traces.values())])
            yield Candidate(path, "", "pytest", starts, len(items) or 1, None, _any_runs(traces.values()))
            return
        for item in {each.name: each for each in items}.values():
            trace = traces.get(item.name, Trace())
            if not trace.is_off:
                own = [
                    Node(Kind.VALUE, path, item.name.partition(".")[0]),
                    self._code(item.function.definition.key),
                ]
                # The test may be inherited, and ask for fixtures that only this file has.
                asked = (
                    self._graph.resolve(path, (each.arg,)) for each in item.function.definition.parameters
                )
                own += (Node(Kind.VALUE, *place) for places in asked for place in places if place[1])
                starts = frozenset([*shared, *own, *self._seen([trace])])
                yield Candidate(path, item.name, "pytest", starts, 1, trace.on_request, _any_runs([trace]))

    def _overriding_fixtures(self, path: str) -> Iterator[Node]:
        """A fixture that another one asks for is looked up from the test, and not from the other's file."""
        graph = self._graph
        offered = (graph.files.get(link.target) for link in graph.files[path].links.get("*", ()))
        fixtures = [each for file in offered if file for each in file.statements if each.is_fixture]
        for fixture in fixtures:
            for name in fixture.mentions.parameters:
                unseen = graph.resolve(path, (name,)) - graph.resolve(fixture.file.path, (name,))
                yield from (Node(Kind.VALUE, *place) for place in unseen if place[1])

    def _whole(self, path: str) -> list[Node]:
        return [Node(Kind.MODULE if path in self._graph.files else Kind.FILE, path)]

    def _code(self, key: FunctionKey) -> Node:
        if not key.symbol or key.path not in self._graph.files:
            return self._whole(key.path)[0]
        is_test = (symbol := key.symbol.partition("#")[0]) in self._graph.files[key.path].binding
        return Node(Kind.CODE, key.path, symbol if is_test else key.top_name)

    def _seen(self, traces: Iterable[Trace]) -> Iterator[Node]:
        """What the readings rest on, and what they left in doubt."""
        for trace in traces:
            for kind, subject, part in trace.dependencies:
                if kind in (ReadKind.BODY, ReadKind.GLOBAL):
                    yield self._code(FunctionKey(subject, part))
                elif kind is ReadKind.MODULE:
                    yield Node(Kind.IMPORT, subject)
                elif kind is ReadKind.TEXT and subject not in self._graph.files:
                    yield Node(Kind.FILE, subject)
                elif kind is ReadKind.TEXT and not self._graph.files[subject].source.is_test:
                    yield Node(Kind.MODULE, subject)
            for run in trace.runs:
                yield from (self._code(key) for keys in run.names.values() for key in keys)
            for doubt in trace.doubts:
                named = (key for name in doubt.names for key in self._units.get(name, ()))
                yield from map(self._code, (*doubt.functions, *named))

    def _run_by(self, dataset: Dataset) -> Iterator[Node]:
        """A dataset that does not say what it runs may run any agent."""
        yield from map(self._code, dataset.providers)
        yield from (Node(Kind.MODULE, path) for path in dataset.code or ())
        yield from (Node(Kind.MODULE, source.span.path) for source, _ in dataset.runs)
        if not (dataset.code or dataset.runs):
            yield from self._agents


def _any_runs(traces: Iterable[Trace]) -> bool:
    return any(each.calls or each.runs for each in traces)


def _is_listed(module: Module, items: list[Item]) -> bool:
    """Whether these are certain to be the file's tests, by pytest's own names for them."""
    file = module.file
    if module.stop or file.problems or _HAS_OTHER_IDS.search(file.text):
        return False
    top_level = set(file.parsed.tree.body)
    return listed_tests(file) <= {each.name for each in items} and all(
        (each.classes[0].node if each.classes else each.function.definition.node) in top_level
        and each.name.partition(".")[0] in module.vars
        and not any(map(has_unknown_base, each.classes))
        for each in items
    )
