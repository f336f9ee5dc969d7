"""Selects the evals of agent code from which the graph leads to something that changed."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

from evalgap.changes.affected.candidates import Candidate, Candidates
from evalgap.changes.affected.edits import Edits, add_python_edits
from evalgap.changes.affected.files import changed_files, changed_links, changed_outside, is_setting
from evalgap.changes.affected.graph import Graph
from evalgap.changes.affected.manuals import Manuals
from evalgap.changes.affected.nodes import Kind, Node, nodes_of
from evalgap.changes.affected.readers import Readers
from evalgap.changes.affected.statements import Statement
from evalgap.changes.revision import Revision
from evalgap.evals.formats import FORMATS
from evalgap.files import NOTEBOOK, Unreadable
from evalgap.files.contents import read_text
from evalgap.frameworks import FRAMEWORKS
from evalgap.index.source import SourceFile
from evalgap.model import EvalgapError, OnRequest
from evalgap.runtime import with_room_to_work
from evalgap.workspace import Workspace

_MODEL_CLIENTS: Final = frozenset(
    ["openai", "litellm", "ollama", "google.genai", "google.generativeai", "livekit.plugins"]
)
_AGENT_PACKAGES: Final = _MODEL_CLIENTS.union(
    *(each.packages for each in FRAMEWORKS), *(each.packages for each in FORMATS)
)
_CLIENTS: Final = frozenset(
    [
        "httpx",
        "requests",
        "aiohttp",
        "urllib",
        "http",
        "websockets",
        "playwright",
        "langgraph_sdk",
        "subprocess",
    ]
)
_SENDS: Final = re.compile(
    r"get|post|stream|request|urlopen|connect|run|call|check_\w+|Popen|\w*([Cc]lient|Session|Connection|playwright)"
)
_FAKES_CLIENT: Final = re.compile(r"respx|responses\b|MockTransport|ASGITransport|httpx_mock|requests_mock")
_AGENT_PATH: Final = re.compile(r"(^|[/_])(tool|agent|prompt)s?(/|\.py$)")
_IS_A_SETTING: Final = "changed, which sets what is installed or how tests are run"
_EVAL_PATH: Final = re.compile(r"(?<![a-z])eval(uation)?s?(?![a-z])")


@dataclass(frozen=True, slots=True)
class Selected:
    path: str
    name: str
    """`TestRefund.test_limit`, or empty for a whole file."""
    format: str
    """`pytest` for all that pytest runs."""
    reason: str
    cases: int = 1
    on_request: OnRequest | None = None

    @property
    def node_id(self) -> str:
        """From the root."""
        return "::".join([self.path, *filter(None, self.name.split("."))])


@dataclass(frozen=True, slots=True)
class Affected:
    tests: tuple[Selected, ...]
    others: tuple[Selected, ...]
    """Datasets, eval sets, scripts and notebooks."""
    test_total: int
    """How many test functions are evals of agent code."""
    unrelated_total: int
    """How many are not, and so are never selected."""
    everything: tuple[str, ...] = ()
    """Why all were selected, if they were."""

    @property
    def test_count(self) -> int:
        """How many test functions are selected."""
        return sum(each.cases for each in self.tests)

    def within(self, paths: Sequence[str]) -> Affected:
        """Only those in these files and folders, if any are given."""
        starts = tuple(f"{path}/" for path in paths) or ""
        tests, others = (
            tuple(each for each in side if f"{each.path}/".startswith(starts))
            for side in (self.tests, self.others)
        )
        return replace(self, tests=tests, others=others)


def affected_evals(workspace: Workspace, revision: Revision, own_output: str | None = None) -> Affected:
    """For a workspace of the working tree. `own_output` is where the answer will be written."""
    with revision:
        paths = changed_files(revision, workspace.contents) - {own_output}
        old_texts = {path: _code_in(revision, path) for path in paths}
    reasons = [f"{path} is a link or a submodule, and changed" for path in changed_links(revision)]
    try:
        outside = changed_outside(revision)
    except EvalgapError:
        outside = []
        reasons.append("this clone lacks files outside the root, which may have changed")

    def select() -> Affected:
        selector = Selector(workspace)
        return selector.select(old_texts, [*reasons, *filter(None, map(selector.why_all, outside))])

    return with_room_to_work(select)


def _code_in(revision: Revision, path: str) -> str | None:
    try:
        return read_text(revision, path) if path.endswith((".py", NOTEBOOK)) else None
    except Unreadable:
        return None


class Selector:
    """Answers for any number of changes that led to the workspace's present state."""

    def __init__(self, workspace: Workspace) -> None:
        self._analysis, self._workspace = workspace.analyse(), workspace
        self._graph = graph = Graph(workspace.codebase, workspace.catalog)
        self._manuals = Manuals(graph.names)
        spans = [each.span for each in self._analysis.agents] + [
            each.span for each in self._analysis.units.values()
        ]
        declared = {
            node for span in spans for each in graph.names.statements_at(span) for node in self._nodes(each)
        }
        candidates = list(Candidates(workspace, graph, declared))
        graph.explore(node for each in candidates for node in each.starts)
        self._candidates = self._with_black_boxes(candidates, declared)
        users = (each for each in graph.names.statements if _may_be_agent_code(each))
        self._of_agents = graph.leading_to(
            [*declared, *(node for each in users for node in self._nodes(each))]
        )

    def _nodes(self, statement: Statement) -> list[Node]:
        return nodes_of(statement) or [Node(Kind.MODULE, statement.file.path)]

    def _with_black_boxes(self, candidates: list[Candidate], declared: set[Node]) -> list[Candidate]:
        """A test that calls out of its process, and reaches no agent within it, may call a deployed one."""
        graph = self._graph
        callers = [node for each in graph.names.statements if _calls_out(each) for node in nodes_of(each)]
        inside, outside = graph.leading_to(declared).keys(), graph.leading_to(callers).keys()
        whole = Node(Kind.APPLICATION)
        graph.explore([whole])
        return [
            replace(each, starts=each.starts | {whole}, calls_tools_itself=False)
            if inside.isdisjoint(each.starts) and not outside.isdisjoint(each.starts)
            else each
            for each in candidates
        ]

    def why_all(self, path: str) -> str | None:
        """The reason to select everything that a change outside the root gives, if any."""
        *folders, name = path.split("/")
        is_above = set(folders) == {".."}
        if is_above and is_setting(path):
            return f"{path} {_IS_A_SETTING}"
        steps = [*folders, name.removesuffix(".py")]
        is_imported = name.endswith(".py") and not self._graph.names.packages.isdisjoint(steps)
        if is_imported or (is_above and name == "conftest.py"):
            return f"{path} changed, which lies outside the root and may be imported"
        return None

    def select(self, old_texts: Mapping[str, str | None], everything: Iterable[str] = ()) -> Affected:
        """`old_texts` has each changed file, with its earlier text if it was Python."""
        edits, reasons, once_of_agents = Edits(), list(everything), set[str]()
        for path, text in sorted(old_texts.items()):
            old = None if text is None else self._workspace.codebase.new_file(path, text)
            reasons += filter(None, [self._take_in(edits, path, old)])
            if old and not old.is_test and _AGENT_PACKAGES & old.packages:
                once_of_agents.add(path)
        # The change may be that it is no longer a tool.
        lost = (each for each in edits.nodes if each.path in once_of_agents and each.kind is Kind.CODE)
        of_agents = self._of_agents.keys() | self._graph.leading_to(lost)
        evals = [each for each in self._candidates if _is_eval(each, of_agents)]
        self._add_import_failures(edits, evals)
        causes = dict(self._reaching(edits.nodes, evals))
        selected = []
        for each in evals:
            if reason := edits.nodes[causes[each]] if each in causes else next(iter(reasons), None):
                format = "pytest" if each.format == "doctest" else each.format
                selected.append(Selected(each.path, each.name, format, reason, each.cases, each.on_request))
        total, suite = (
            sum(each.cases for each in side if each.format == "pytest") for side in (evals, self._candidates)
        )
        return Affected(
            tuple(each for each in selected if each.format == "pytest"),
            tuple(each for each in selected if each.format != "pytest"),
            total,
            suite - total,
            tuple(reasons),
        )

    def _reaching(self, nodes: Collection[Node], evals: list[Candidate]) -> Iterator[tuple[Candidate, Node]]:
        """The evals that may reach any of these, each with the nearest."""
        reached, asked_for = (self._graph.leading_to(nodes, unasked) for unasked in (True, False))
        rank = {node: number for number, node in enumerate(reached)}
        for each in evals:
            found = each.starts & rank.keys()
            if found and not (each.calls_tools_itself and asked_for.keys().isdisjoint(each.starts)):
                yield each, reached[min(found, key=lambda node: rank[node])]

    def _take_in(self, edits: Edits, path: str, old: SourceFile | None) -> str | None:
        """Returns a reason to select everything, if the file gives one."""
        if is_setting(path):
            return f"{path} {_IS_A_SETTING}"
        if path in self._graph.names.files or (old and not self._workspace.contents.source.stamp(path)):
            add_python_edits(edits, self._graph, path, old)
            return None
        if path.endswith(".py"):
            return None if path in self._manuals else f"{path} changed, and is outside what evalgap reads"
        is_known = self._readers.add_edits(edits, path)
        if dataset := self._dataset_of(path):
            edits.add([Node(Kind.FILE, dataset)], f"{path} changed")
            is_known = True
        is_known = is_known or any(Node(Kind.FILE, path) in each.starts for each in self._candidates)
        # A shell makes an empty file for the output before it starts the command.
        contents = self._workspace.contents
        is_known = is_known or (
            path not in contents.source.tracked("") and path in contents and not contents.head(path, 1)
        )
        return (
            None if is_known or path in self._manuals else f"{path} changed, and what reads it is not known"
        )

    def _dataset_of(self, path: str) -> str | None:
        """Where each case has a file of its own, the first stands for the folder."""
        datasets = self._workspace.evals.datasets
        if path in datasets:
            return path
        if path not in self._analysis.eval_files:
            return None
        return next((each for each in datasets if posixpath.dirname(each) == posixpath.dirname(path)), None)

    @cached_property
    def _readers(self) -> Readers:
        return Readers(self._graph.names, self._workspace.modules, self._analysis.agents, self._manuals)

    def _add_import_failures(self, edits: Edits, evals: list[Candidate]) -> None:
        """A statement that fails on import fails every eval that imports it. One that uses it shows that."""
        for node in edits.may_fail_on_import:
            if not any(self._reaching([node], evals)):
                edits.add([Node(Kind.IMPORT, node.path)], f"{edits.nodes[node]}, and runs on import")


def _is_eval(candidate: Candidate, of_agents: set[Node]) -> bool:
    is_named = bool(_EVAL_PATH.search(candidate.path))
    return candidate.runs_agent_code or is_named or not of_agents.isdisjoint(candidate.starts)


def _may_be_agent_code(statement: Statement) -> bool:
    """A tool that was not recognised is likely to lie where tools do."""
    is_among_them = not statement.file.is_test and bool(_AGENT_PATH.search(statement.file.path))
    return is_among_them or _uses(statement, _AGENT_PACKAGES)


def _calls_out(statement: Statement) -> bool:
    file = statement.file
    if not (file.is_test and _uses(statement, _CLIENTS)) or "git" in statement.mentions.strings:
        return False
    return any(map(_SENDS.fullmatch, statement.mentions.methods)) and not _FAKES_CLIENT.search(file.text)


def _uses(statement: Statement, packages: frozenset[str]) -> bool:
    if packages.isdisjoint(statement.file.packages):
        return False
    imports = (each for each in statement.file.imports if not each.level)
    names = {
        name
        for each in imports
        if each.package in packages
        for name in (each.module.partition(".")[0], each.alias)
    }
    return any(chain[0] in names for chain in statement.mentions.names)
