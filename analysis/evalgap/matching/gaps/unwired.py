"""Finds guardrails that protect nothing: no agent or run has them, or they cannot run where they are.

Not seeing a guardrail attached proves nothing. So each use of its name in the source must be accounted for.
"""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Final, NamedTuple

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.identity import digest
from evalgap.behaviors.units import UnitEntry
from evalgap.files import Unreadable
from evalgap.frameworks import FRAMEWORKS, framework_named
from evalgap.frameworks.kit.framework import FirstAgentRule
from evalgap.index.codebase import Codebase
from evalgap.index.source import FUNCTION_NODES, SourceFile, last_name
from evalgap.matching.gaps.base import AgentGap, judged
from evalgap.matching.ratings import Rating
from evalgap.model import Behavior, BehaviorType, Code, Severity, UnitKind, Urgency

_DISCOVERS: Final = re.compile(
    r"getmembers|__subclasses__|__init_subclass__|metaclass|globals\(\)|import_module|__import__"
    r"|walk_packages|iter_modules|entry_points|sys\.modules"
)
"""Code that can come by a guardrail without naming it."""
_RATING: Final = Rating(Severity.HIGH, "it is a guardrail that never runs", Urgency.SAFEGUARD)

Lineage = Sequence[ast.AST]
"""A node, and then each node that it is inside."""


class _Use(NamedTuple):
    file: SourceFile
    lineage: Lineage


def unwired_guardrails(catalog: Catalog, codebase: Codebase) -> Iterator[AgentGap]:
    """One for each function or class."""
    kinds = (UnitKind.GUARDRAIL, UnitKind.VALIDATOR)
    held = {each for agent in catalog.agents for each in agent.behavior_ids}
    guardrails = {
        (key.path, key.top_name): entry
        for key, entry in reversed(catalog.units.items())
        if entry.unit.kind in kinds
    }
    source = _Source(codebase)
    for (path, name), entry in reversed(guardrails.items()):
        framework = framework_named(entry.unit.framework)
        # A framework may be modelled in several modules.
        own = [word for each in FRAMEWORKS if each.name == framework.name for word in each.guardrail_makers]
        if not _does_nothing_by_itself(entry, own):
            continue
        makers = (*own, name)
        if entry.unit.id not in held:
            # With no agent beside it, it is there for others to use.
            folder = source.package_of(path)
            has_agent = any(_is_beside(each.span.path, folder) for each in catalog.agents)
            if has_agent and source.uses_of(name, path, makers) == []:
                advice = "Give it to the agents that it should protect, or delete it."
                yield _gap(entry, "is given to no agent or run", advice)
        elif (rule := framework.first_agent_rule) and source.all_runs_name_their_start(rule):
            uses = source.uses_of(name, path, makers)
            agents = [_only_handed_to(each, rule, source) for each in uses or ()]
            if agents and all(agents):
                what = f"is on `{agents[0]}`, at which no run starts, and {rule.reason}"
                yield _gap(entry, what, "Give it to the agent at which runs start, or to the run itself.")


def _is_beside(path: str, folder: str) -> bool:
    """Whether a file is in a package, or in the folder that holds the package."""
    return path.startswith(folder) or posixpath.dirname(path) == posixpath.dirname(folder.rstrip("/"))


def _does_nothing_by_itself(entry: UnitEntry, makers: Sequence[str]) -> bool:
    """Whether it is a plain function or class. Any other decorator may register it somewhere."""
    definition = entry.definition
    body = definition.file.parsed.tree.body
    top = next((each for each in body if getattr(each, "name", None) == definition.top_name), None)
    if top is None or definition.outer or definition.file.path.endswith("__init__.py"):
        return False
    return all(last_name(each) in (*makers, "dataclass") for each in getattr(top, "decorator_list", ()))


def _only_handed_to(use: _Use, rule: FirstAgentRule, source: _Source) -> str | None:
    """The variable of the agent that is given a guardrail here, if only handoffs lead to that agent."""
    match use.lineage:
        case [
            _,
            ast.List(),
            ast.keyword(rule.setting),
            ast.Call(made),
            ast.Assign([ast.Name(agent)]),
            *outer,
        ] if last_name(made) == rule.agent_class:
            scope = next((each for each in outer if isinstance(each, (*FUNCTION_NODES, ast.ClassDef))), None)
            if scope is None:
                uses = [each.lineage for each in source.uses_of(agent, use.file.path, ()) or ()]
            elif isinstance(scope, ast.ClassDef) or "global" in use.file.words:
                return None
            else:
                uses = [each for each in _mentions(use.file, agent) if scope in each]
            is_a_target = any(not isinstance(each[0], ast.Constant) for each in uses)
            if is_a_target and all(_is_handoff(each, rule) for each in uses):
                return agent
    return None


def _is_handoff(lineage: Lineage, rule: FirstAgentRule) -> bool:
    """Whether an agent is used only as the target of a handoff, or to set its own."""
    match lineage:
        case [ast.Constant(), ast.keyword("name"), *_]:
            return True
        case [_, ast.Attribute(_, attribute), *_]:
            return attribute in ("name", *rule.handoff_names)
        case [_, ast.List() | ast.Tuple() | ast.keyword("agent"), *_]:
            return _is_handoff(lineage[1:], rule)
        case [
            _,
            ast.keyword(name) | ast.Assign([ast.Attribute(_, name)]) | ast.AugAssign(ast.Attribute(_, name)),
            *_,
        ]:
            return name in rule.handoff_names
        case [_, ast.Call(ast.Attribute(receiver, "append" | "extend") | receiver), *_]:
            return last_name(receiver) in rule.handoff_names
    return False


def _gap(entry: UnitEntry, what: str, advice: str) -> AgentGap:
    unit, name = entry.unit, entry.definition.top_name
    id, place = digest(unit.span.path, name, Code.UNWIRED_GUARDRAIL), unit.name_span
    behavior = Behavior(
        id, BehaviorType.WIRING, name, place, place, "never runs", unit.framework, action=unit.subject
    )
    return judged(
        behavior, Code.UNWIRED_GUARDRAIL, _RATING, f"Guardrail `{name}` never runs: it {what}.", advice
    )


class _Source:
    """The repository's code, without its tests."""

    def __init__(self, codebase: Codebase) -> None:
        self._codebase = codebase

    @cached_property
    def _files(self) -> list[SourceFile]:
        return [file for file in map(self._codebase.file, self._codebase.paths) if not file.is_test]

    def package_of(self, path: str) -> str:
        """What the paths in a file's outermost package start with."""
        folder = posixpath.dirname(path)
        while folder and posixpath.join(posixpath.dirname(folder), "__init__.py") in self._codebase:
            folder = posixpath.dirname(folder)
        return posixpath.join(folder, "")

    def all_runs_name_their_start(self, rule: FirstAgentRule) -> bool:
        """Whether the source starts runs, and never goes on from whichever agent ended one."""
        texts = [each.text for each in self._files]
        resumes = any(word in text for text in texts for word in rule.resuming_words)
        return not resumes and any(rule.starting_word in text for text in texts)

    def uses_of(self, name: str, path: str, makers: Sequence[str]) -> list[_Use] | None:
        """Where a module-level name is used, through any that only wrap it. None if not all can be known."""
        files = [each for each in self._files if name in each.text]
        if any(each.problems for each in files) or self._may_be_found_unnamed(path):
            return None
        uses: list[_Use] = []
        for use in (_Use(file, lineage) for file in files for lineage in _mentions(file, name)):
            wrapper = _wrapper_of(use.lineage, makers)
            is_followed = wrapper not in (None, name) and not use.file.path.endswith("__init__.py")
            further = self.uses_of(wrapper or "", use.file.path, makers) if is_followed else [use]
            if further is None:
                return None
            uses += further
        return None if self._is_named_outside_python(name) else uses

    def _may_be_found_unnamed(self, path: str) -> bool:
        config, folder = self._codebase.contents.config, self.package_of(path)
        if config.exclude or config.include:
            return True
        module = posixpath.basename(path).removesuffix(".py")
        return any(
            (not file.text and file.problems)
            or (_is_beside(file.path, folder) and _DISCOVERS.search(file.text))
            or (module in file.text and _takes_whole(file, module))
            for file in self._files
        )

    def _is_named_outside_python(self, name: str) -> bool:
        """In a config file, or as something that the README tells others to import."""
        contents = self._codebase.contents
        data = (
            each for each in contents.paths if each.endswith((".yaml", ".yml", ".json", ".toml", ".ipynb"))
        )
        try:
            if contents.can_link("README.md") and re.search(
                rf"import .*\b{name}\b", contents.text("README.md")
            ):
                return True
            return any(name in contents.text(each) for each in data)
        except Unreadable:
            return True


def _takes_whole(file: SourceFile, module: str) -> bool:
    """Whether a file exports all of a module, or uses the module itself as a value."""
    for each in file.imports:
        is_from_it = each.module.rpartition(".")[2] == module
        if is_from_it and each.name == "*" and file.path.endswith("__init__.py"):
            return True
        if each.name == module or (is_from_it and each.name is None):
            uses = (
                lineage for lineage in _mentions(file, each.alias) if not isinstance(lineage[0], ast.Constant)
            )
            if any(getattr(parent, "attr", "_").startswith("_") for _, parent, *_ in uses):
                return True
    return False


def _mentions(file: SourceFile, name: str) -> Iterator[Lineage]:
    """Each use of a name. An import is one only if it exports or renames it, and a docstring is none."""
    waiting: list[tuple[ast.AST, ...]] = [(file.parsed.tree,)]
    while waiting:
        lineage = waiting.pop()
        match lineage:
            case [ast.Name(word, ast.Load()) | ast.Attribute(_, word), *_] if word == name:
                yield lineage
            case [ast.alias(word, alias), *_] if word == name and (
                alias or file.path.endswith("__init__.py")
            ):
                yield lineage
            case [ast.Constant(str(text)), parent, *_] if name in re.split(r"[.:]", text):
                yield from () if isinstance(parent, ast.Expr) else [lineage]
        waiting += ((child, *lineage) for child in ast.iter_child_nodes(lineage[0]))


def _wrapper_of(lineage: Lineage, makers: Sequence[str]) -> str | None:
    """The module-level variable that a use only puts a guardrail in, as `CHECKS = [Guard(check)]` does."""
    match lineage:
        case [
            ast.Name(),
            *between,
            ast.Assign([ast.Name(variable)]) | ast.AnnAssign(ast.Name(variable)),
            ast.Module(),
        ]:
            only_wraps = all(
                last_name(each) in makers
                if isinstance(each, ast.Call)
                else isinstance(each, ast.List | ast.Tuple | ast.keyword)
                for each in between
            )
            return variable if only_wraps and between else None
    return None
