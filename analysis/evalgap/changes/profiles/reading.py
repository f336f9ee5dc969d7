"""Reads the profile of each agent, tool, step, and other function that calls a model."""

from __future__ import annotations

import ast
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.identity import digest
from evalgap.changes.profiles.code import Writer
from evalgap.changes.profiles.holes import has_holes, is_worded, literal
from evalgap.changes.profiles.model_calls import (
    SIGNS,
    Found,
    has_signs,
    prompts_set_by,
    reached_from,
    requests_in,
)
from evalgap.changes.profiles.origins import Tracer
from evalgap.changes.profiles.settings import aspect_of
from evalgap.changes.profiles.sources import Source, keywords_of, name_of
from evalgap.changes.profiles.tools import ToolSpec
from evalgap.frameworks.kit.facts import Holder
from evalgap.index.codebase import Codebase
from evalgap.index.source import FUNCTION_NODES, FunctionKey, SourceFile
from evalgap.interpreter.limits import failure
from evalgap.model import Behavior, BehaviorType, Problem, Span, Unit, UnitKind
from evalgap.model.aspect import Aspect
from evalgap.runtime import with_room_to_work
from evalgap.syntax import nodes_in
from evalgap.workspace import Workspace


class Trait(NamedTuple):
    text: str
    """With holes."""
    places: tuple[Span, ...] = ()
    """Where its parts are written."""


Profile: TypeAlias = dict[tuple[Aspect, str], Trait]
"""By aspect, and by the name of the setting for one that has no aspect of its own."""


class Caller(NamedTuple):
    """A function that calls a model, and is no agent's tool or step."""

    place: Span
    profile: Profile


@dataclass(frozen=True, slots=True)
class Profiles:
    by_id: dict[str, Profile] = field(default_factory=dict)
    """Of agents, tools and steps."""
    tasks: dict[str, dict[str, Profile]] = field(default_factory=dict)
    """By the id of their crew, and their name."""
    callers: dict[FunctionKey, Caller] = field(default_factory=dict)
    own: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """Each agent's behaviours, without those that it has only through the agents that it is made of."""
    members: dict[str, list[str]] = field(default_factory=dict)
    """The ids of those agents."""
    problems: list[Problem] = field(default_factory=list)
    """Where a profile could not be read. It is then absent."""

    def everything(self) -> Iterator[tuple[str, Profile]]:
        """Each with the id of its agent, tool or step, or else the name of its function."""
        yield from self.by_id.items()
        yield from ((crew, each) for crew, tasks in self.tasks.items() for each in tasks.values())
        yield from ((key.symbol or key.path, each.profile) for key, each in self.callers.items())


def read_profiles(workspace: Workspace) -> Profiles:
    """Of the workspace's last analysis."""
    return with_room_to_work(_Reader(workspace.catalog, workspace.codebase).read)


class _Reader:
    def __init__(self, catalog: Catalog, codebase: Codebase) -> None:
        self._catalog = catalog
        self._tracer = Tracer(codebase)
        self._found = Profiles(own=catalog.own)
        self._builds = Counter(each.span for each in catalog.readings)
        self._units = {(key.path, key.top_name) for key in catalog.units}
        self._unit_spans = {entry.unit.span for entry in catalog.units.values()}
        self._reached: set[ast.AST] = set()
        self._shapes: dict[ast.AST, str] = {}

    def read(self) -> Profiles:
        catalog, codebase, found = self._catalog, self._tracer.codebase, self._found
        ids = {holders[0]: id for id, holders in catalog.holders.items()}
        for agent in catalog.agents:
            itself, *parts = catalog.holders[agent.id]
            found.members[agent.id] = [ids[each] for each in parts if each in ids]
            tasks = [each for each in parts if each not in ids and agent.kind == "crew"]
            with self._reading(agent.span):
                found.by_id[agent.id] = self._of_holder(itself)
                found.tasks[agent.id] = {each.name: self._of_holder(each) for each in tasks}
        for unit in (each.unit for each in catalog.units.values()):
            with self._reading(unit.span):
                found.by_id[unit.id] = self._of_unit(unit)
        for tool in (each.behavior for each in catalog.declared):
            if tool.type is BehaviorType.TOOL_INVOCATION:
                with self._reading(tool.span):
                    found.by_id[tool.id] = self._of_declared_tool(tool)
        for file in map(codebase.file, codebase.paths):
            if not (file.is_test or file.path.startswith(codebase.library_folders)) and has_signs(file):
                with self._reading(Span(file.path, 1, 1)):
                    found.callers.update(self._callers(file))
        return found

    @contextmanager
    def _reading(self, place: Span) -> Iterator[None]:
        """A fault of ours spoils only the profile at hand."""
        try:
            yield
        except Exception as error:
            self._found.problems.append(failure(place.path, place.line, error))

    def _of_unit(self, unit: Unit) -> Profile:
        if (function := self._tracer.at(unit.span)) is None:
            return {}
        profile = self._of_function(function, unit.kind)
        return (
            profile | self._of_tool(unit.subject, unit.span, function)
            if unit.kind is UnitKind.TOOL
            else profile
        )

    def _of_declared_tool(self, tool: Behavior) -> Profile:
        """A library's, or one that is only a schema."""
        path, tracer = tool.span.path, self._tracer
        here = tracer.around(path, tool.span.line) if path in tracer.codebase else ()
        schema = next((each for each in here if getattr(each.node, "name", "") == tool.subject), None)
        return self._of_tool(tool.subject, tool.span, schema)

    def _is_agent(self, source: Source) -> bool:
        return source.span in self._builds

    def _is_part(self, source: Source) -> bool:
        """Whether it is an agent or a unit, which are compared as such."""
        callee = getattr(source.node, "func", source.node)
        definitions = self._tracer.origins(source.part(callee))
        return self._is_agent(source) or any(
            (each.scope.file.path, getattr(each.node, "name", "")) in self._units for each in definitions
        )

    def _of_holder(self, holder: Holder) -> Profile:
        readings = self._catalog.readings.get(holder, [])
        if self._builds[holder.span] > 1 and holder.origin.endswith(f"::{holder.name}::{holder.name}"):
            return {}  # A factory as it was read by itself. Each agent that it makes has a profile.
        known: dict[str, list[str | None]] = defaultdict(list)
        for key, value in (pair for each in readings for pair in each.settings):
            known[key].append(value)
        written: dict[str, list[Source]] = defaultdict(list)
        for key, source in self._arguments(holder, list(known), readings[0].symbol if readings else ""):
            written[key].append(source)
        linked = [Span(path, 1, sys.maxsize) for each in readings for path in each.linked_files]
        profile: Profile = {}
        for key in sorted(known.keys() | written.keys()):
            if aspect := aspect_of(key):
                trait = self._written(aspect, written[key])
                values = sorted({each for each in known[key] if each is not None})
                # What the interpreter saw is this agent's own, where a loop's variable is any item.
                is_better = self._builds[holder.span] > 1 or not is_worded(trait.text)
                is_better = is_better or (has_holes(trait.text) and None not in known[key])
                is_comparable = len(written[key]) < 2 and not (written[key] and aspect is Aspect.SETTING)
                if values and is_better and is_comparable:
                    trait = Trait(literal("\n".join(values)), (*trait.places, *linked))
                _add(profile, aspect, key, trait)
        return profile

    def _building(self, holder: Holder) -> Source | None:
        """The call that builds an agent. In a factory of several, as the caller that names it runs that."""
        call, tracer = self._tracer.at(holder.span), self._tracer
        if call and self._builds[holder.span] > 1 and call.scope.outer:
            scope = call.scope
            naming = [
                each
                for each in tracer.callers(scope.node, scope.file)
                if any(getattr(node, "value", None) == holder.name for node in nodes_in(each.node))
            ]
            return Source(call.node, replace(scope, call=naming[0])) if len(naming) == 1 else call
        return call

    def _arguments(self, holder: Holder, names: list[str], symbol: str) -> Iterator[tuple[str, Source]]:
        """What an agent is built with, and what its file then assigns to it or decorates with it."""
        call = self._building(holder)
        if call is None or not isinstance(call.node, ast.Call):
            return
        positional = (each for each in names if each not in keywords_of(call.node))
        yield from zip(positional, map(call.part, call.node.args), strict=False)
        yield from self._tracer.entries(call)
        for node in nodes_in(call.scope.node) if f"{symbol}." in call.scope.file.text else ():
            targets = [*getattr(node, "decorator_list", ()), *getattr(node, "targets", ())]
            for target in (getattr(each, "func", each) for each in targets):
                if isinstance(target, ast.Attribute) and name_of(target.value) == symbol:
                    aspect = aspect_of(target.attr)
                    if aspect and aspect.steers_the_model:
                        yield target.attr, call.part(getattr(node, "value", node))

    def _written(self, aspect: Aspect, sources: Iterable[Source]) -> Trait:
        writer = Writer(self._tracer, self._is_part)
        write = (
            writer.prose if aspect.is_prose else writer.setting if aspect is Aspect.SETTING else writer.code
        )
        sources = list(sources)
        text = "\n".join(dict.fromkeys(map(write, sources)))
        return Trait(text, (*writer.places, *filter(None, (each.span for each in sources))))

    def _of_tool(self, name: str, place: Span, code: Source | None) -> Profile:
        spec = ToolSpec(self._tracer, name, place.path, code)

        def trait(write: Callable[[Writer], str]) -> Trait:
            writer = Writer(self._tracer)
            return Trait(write(writer), tuple(writer.places))

        return {
            (Aspect.DESCRIPTION, ""): trait(spec.description),
            (Aspect.ARGUMENTS, ""): trait(spec.arguments),
        }

    def _of_function(self, function: Source, kind: UnitKind) -> Profile:
        reached = list(reached_from(self._tracer, function, lambda each: each.span in self._unit_spans))
        self._reached.update(each.node for each in reached)
        finders = [requests_in, *([prompts_set_by] if kind in (UnitKind.HOOK, UnitKind.GUARDRAIL) else [])]
        found = (
            one for each in reached for find in finders for one in find(self._tracer, each, self._is_agent)
        )
        shapes = sorted(set(map(self._shape, reached)))
        return self._requested(found) | {(Aspect.CODE, ""): Trait(digest(*shapes))}

    def _shape(self, function: Source) -> str:
        node = function.node
        if node not in self._shapes:
            body = (
                node.body[ast.get_docstring(node) is not None :]
                if isinstance(node, FUNCTION_NODES)
                else [node]
            )
            self._shapes[node] = self._tracer.shape(function, body)
        return self._shapes[node]

    def _requested(self, found: Found) -> Profile:
        grouped: dict[tuple[Aspect, str], list[Source]] = defaultdict(list)
        for aspect, key, source in found:
            grouped[aspect, key if aspect is Aspect.MODEL_SETTINGS else ""].append(source)
        profile: Profile = {}
        for (aspect, key), sources in sorted(grouped.items()):
            _add(profile, aspect, key, self._written(aspect, sources))
        return profile

    def _callers(self, file: SourceFile) -> Iterator[tuple[FunctionKey, Caller]]:
        """The file's top level counts as a function with no name."""
        tracer = self._tracer
        top = [each for each in file.parsed.tree.body if not hasattr(each, "decorator_list")]
        bodies = {FunctionKey(file.path, ""): Source(ast.Module(top, []), tracer.module(file.path))}
        for each in file.outermost:
            is_wanted = each.node not in self._reached and SIGNS.search(each.text)
            if is_wanted and (function := tracer.at(file.span(each.node))):
                bodies[each.key] = Source(each.node, tracer.inside(function))
        for key, body in bodies.items():
            profile, line = (
                self._requested(requests_in(tracer, body, self._is_agent)),
                getattr(body.node, "lineno", 1),
            )
            if any(is_worded(each.text) for each in profile.values()):
                yield key, Caller(Span(file.path, line, line), profile)


def _add(profile: Profile, aspect: Aspect, key: str, trait: Trait) -> None:
    """All the settings of one aspect make one trait, so that to swap one for its synonym is no change."""
    if not trait.text.strip() or trait.text == "None":
        return
    if aspect is Aspect.MODEL_SETTINGS and "(" not in trait.text:
        trait = trait._replace(text=f"{key}={trait.text}")
    slot = aspect, key if aspect is Aspect.SETTING else ""
    if earlier := profile.get(slot):
        trait = Trait(f"{earlier.text}\n{trait.text}", earlier.places + trait.places)
    profile[slot] = trait
