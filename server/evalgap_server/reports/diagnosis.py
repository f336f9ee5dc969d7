"""The diagnosis that `evalgap doctor` prints: what is understood of a repository, and what to do next.

The keys of `facts` include Skout Scan's."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from posixpath import splitext

from evalgap.evals.formats import FORMATS
from evalgap.files import DEFAULT_EXCLUDES
from evalgap.frameworks import FRAMEWORKS
from evalgap.model import BehaviorType, EvalgapError, Problem, ProblemKind, Status
from evalgap.model.listing import abbreviated
from evalgap.review.folder import HISTORY_PATH
from evalgap_server.reports import as_json
from evalgap_server.reports.report import Report
from evalgap_server.wording import count

_ARTIFACTS = {".py": "python", ".txt": "prompt_text", ".md": "prompt_markdown", ".jsonl": "jsonl"}
_NOTEBOOK = "Jupyter notebook"
_LANGUAGES = {
    **dict.fromkeys((".ts", ".tsx", ".mts"), "TypeScript"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "JavaScript"),
    ".go": "Go",
    ".rs": "Rust",
    ".java": "Java",
    ".kt": "Kotlin",
    ".cs": "C#",
    ".rb": "Ruby",
    ".php": "PHP",
    ".swift": "Swift",
    ".ipynb": _NOTEBOOK,
}
_SUSPICIOUS = ("cache", "generated", "output", "outputs", "vendor", "third_party")
_CONFIG_SUFFIXES = (".yaml", ".yml", ".json", ".jsonc")
_NO_CONSTRUCTS = (BehaviorType.AGENT, BehaviorType.WIRING, BehaviorType.RESTRAINT, BehaviorType.INJECTION)


@dataclass(frozen=True)
class Diagnosis:
    report: Report

    @cached_property
    def problems(self) -> list[Problem]:
        """With each doubt that made a behaviour unavailable, and any fault in the history."""
        project = self.report.project
        doubts = sorted(doubt for each in project.analysis.assessments.values() for doubt in each.doubts)
        problems = list(dict.fromkeys((*self.report.problems, *doubts)))
        try:
            project.state.history.read()
        except EvalgapError as error:
            problems.append(Problem(HISTORY_PATH, 1, str(error)))
        return problems

    @cached_property
    def constructs(self) -> dict[str, Counter[str]]:
        analysis = self.report.project.analysis
        found = [(each.framework, each.kind) for each in analysis.agents]
        found += [(each.framework, each.kind.value) for each in analysis.units.values()]
        found += [
            (
                each.framework,
                "third-party tool" if each.type is BehaviorType.TOOL_INVOCATION else each.type.value,
            )
            for each in analysis.behaviors.values()
            if each.unit_id is None and each.type not in _NO_CONSTRUCTS
        ]
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for framework, kind in found:
            counts[framework][kind] += 1
        return dict(sorted(counts.items()))

    @cached_property
    def modelled_libraries(self) -> list[str]:
        """The agent frameworks and eval libraries in use, as they are imported."""
        codebase = self.report.project.workspace.codebase
        known = set[str]().union(
            *(each.packages for each in FRAMEWORKS), *(each.packages for each in FORMATS)
        )
        return sorted({name for path in codebase.paths for name in codebase.file(path).packages & known})

    @cached_property
    def other_languages(self) -> Counter[str]:
        """Without the notebooks that are read as evals."""
        analysis = self.report.project.analysis
        return _count_files(sorted({*analysis.files} - analysis.eval_files), _LANGUAGES)

    @cached_property
    def proposed_settings(self) -> dict[str, dict[str, list[str]]]:
        """For each setting and value, the functions that it would make tools."""
        found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for each in sorted(set(self.report.project.workspace.proposals())):
            found[each.setting][each.value].append(each.symbol)
        return found

    @property
    def readiness(self) -> str:
        if not self.report.understood:
            return "inconclusive"
        analysis = self.report.project.analysis
        has_doubt = analysis.unknown_libraries or self.report.status_counts[Status.UNAVAILABLE]
        return "ready" if analysis.complete and not has_doubt else "partially_assessable"

    def recommendations(self) -> Iterator[str]:
        report, project = self.report, self.report.project
        analysis = project.analysis
        if not any(path.endswith(".py") for path in analysis.files):
            yield "No Python file is in scope. Check the root, `include`, `exclude` and .gitignore."
        elif not analysis.behaviors and not self.proposed_settings:
            yield (
                "No agent code was recognised. If your tools have a decorator or base class of your own, "
                "name it in `tool_decorators` or `tool_base_classes` in evalgap.toml."
            )
        elif not analysis.eval_total:
            yield "No evals were found. If there are some, check their format and that they are in scope."
        config = project.workspace.contents.config
        for setting, values in self.proposed_settings.items():
            for value, symbols in values.items():
                examples = abbreviated(symbols, 3)
                line = f"{setting} = {json.dumps([*getattr(config, setting), value])}"
                yield f"If a model can call {examples}, put `{line}` in {config.path or 'evalgap.toml'}."
        if unread := {each.path for each in self.problems if each.kind is ProblemKind.UNREADABLE}:
            yield f"Mend or exclude the {count(len(unread), 'file')} that could not be read."
        if unavailable := report.status_counts[Status.UNAVAILABLE]:
            yield f"`evalgap behaviors --status unavailable` explains the {unavailable:,} in doubt."
        if analysis.unknown_libraries:
            names = ", ".join(analysis.unknown_libraries)
            yield f"What an eval runs through {names} is not followed. One that calls a tool itself is."
        if languages := sorted(self.other_languages.keys() - {_NOTEBOOK}):
            yield f"Agents and evals in {', '.join(languages)} files are not analysed."
        if _NOTEBOOK in self.other_languages:
            yield "Notebooks are read only as evals, so an agent that is defined in one is not analysed."
        if vendored := _suspicious(unit.span.path for unit in analysis.units.values()):
            yield f"Exclude the folders named {', '.join(vendored)} if their agent code is not yours."
        if (project.root / ".agentguard").is_dir() and not project.state.decisions().entries:
            yield "`evalgap import-skout` takes over the decisions made in Skout Scan."
        if report.shown:
            yield f"`evalgap scan` ranks the {count(len(report.shown), 'open finding')}."

    def facts(self) -> dict[str, object]:
        report, analysis = self.report, self.report.project.analysis
        unavailable = report.status_counts[Status.UNAVAILABLE]
        behavior_files = {each.span.path for each in analysis.behaviors.values()}
        return {
            **self._scope_facts(),
            **self._framework_facts(),
            **self._eval_facts(),
            "behavior_counts": Counter(each.type for each in analysis.behaviors.values()),
            "behavior_total": len(analysis.behaviors),
            "behavior_warning_count": sum(each.path in behavior_files for each in analysis.problems),
            "available_assessments": len(analysis.behaviors) - unavailable,
            "unavailable_assessments": unavailable,
            "candidate_pairs": sum(len(each.evidence) for each in analysis.assessments.values()),
            "problems": [as_json.problem(each) for each in self.problems],
            "proposed_settings": {name: list(values) for name, values in self.proposed_settings.items()},
            "recommendations": list(self.recommendations()),
            "readiness": self.readiness,
        }

    def _scope_facts(self) -> dict[str, object]:
        project = self.report.project
        contents, config = project.workspace.contents, project.workspace.contents.config
        artifacts = _count_files(project.analysis.files, _ARTIFACTS)
        skipped = Counter(contents.skipped_counts)
        skipped["unsupported"] = self.other_languages.total()
        return {
            "repository": str(project.root),
            "config_path": config.path and str(project.root / config.path),
            "include_patterns": config.include or ["**"],
            "default_excludes": DEFAULT_EXCLUDES,
            "config_excludes": config.exclude,
            "cli_excludes": contents.scope.cli_excludes,
            "effective_excludes": contents.scope.effective_excludes,
            "artifact_counts": artifacts,
            "artifact_total": artifacts.total(),
            "markdown_artifacts": artifacts["prompt_markdown"],
            "text_artifacts": artifacts["prompt_text"],
            "scan_warning_count": len(project.analysis.unreadable),
            "skipped_counts": +skipped,
            "excluded_path_count": len(contents.excluded),
            "excluded_categories": Counter(path.partition("/")[0] for path in contents.excluded),
            "suspicious_in_scope": _suspicious(project.analysis.files),
            "unsupported_source_counts": self.other_languages,
            "mixed_language_repository": bool(self.other_languages and artifacts["python"]),
        }

    def _framework_facts(self) -> dict[str, object]:
        analysis = self.report.project.analysis
        linked = {path for agent in analysis.agents for path in agent.linked_files}
        crews = [each for each in analysis.agents if each.framework == "CrewAI"]
        configs = {path for each in crews for path in each.linked_files if path.endswith(_CONFIG_SUFFIXES)}
        failed = configs & {each.path for each in analysis.unreadable}
        configured = [each for each in crews if not configs.isdisjoint(each.linked_files)]
        steps = {(a.id, name) for a in configured for edge in a.edges for name in (edge.source, edge.target)}
        return {
            "modelled_libraries": self.modelled_libraries,
            "unknown_libraries": analysis.unknown_libraries,
            "frameworks_detected": list(self.constructs),
            "framework_construct_counts": self.constructs,
            "crewai_config_files_referenced": len(configs),
            "crewai_config_files_parsed": len(configs - failed),
            "crewai_config_files_failed": len(failed),
            "crewai_config_agents": sum(each.kind == "agent" for each in configured),
            "crewai_config_tasks": len(steps),
            "linked_instruction_files": sum(not path.endswith(_CONFIG_SUFFIXES) for path in linked),
        }

    def _eval_facts(self) -> dict[str, object]:
        analysis = self.report.project.analysis
        totals = Counter({name: sum(files.values()) for name, files in analysis.eval_counts.items()})
        eval_files = analysis.eval_files
        jsonl = {path for path in analysis.files if path.endswith(".jsonl")}
        ambiguous = jsonl.intersection(each.path for each in analysis.problems) - eval_files
        return {
            "eval_counts": +totals,
            "pytest_scenarios": totals["pytest"] + totals["unittest"],
            "jsonl_scenarios": totals["jsonl"],
            "pydantic_eval_scenarios": totals["pydantic_evals"],
            "jsonl_eval_files": len(jsonl & eval_files),
            "jsonl_non_eval_files": len(jsonl - eval_files - ambiguous),
            "jsonl_ambiguous_files": len(ambiguous),
            "eval_warning_count": sum(p.path in eval_files or p.path in ambiguous for p in analysis.problems),
        }


def _count_files(paths: Iterable[str], kinds: dict[str, str]) -> Counter[str]:
    suffixes = (splitext(path)[1] for path in paths)
    return Counter(kinds[each] for each in suffixes if each in kinds)


def _suspicious(paths: Iterable[str]) -> Counter[str]:
    return Counter(name for path in paths for name in _SUSPICIOUS if f"/{name}/" in f"/{path}")
