"""Chooses the files in which a project's own tools are sought, by what the project offers to a model."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

from evalgap.behaviors.readings import Readings, Survey
from evalgap.files import Config
from evalgap.frameworks import generic, raw_schemas
from evalgap.frameworks.kit.facts import DeclaringName, LinkFact, UnitFact
from evalgap.frameworks.own_tools.bodies import declare_bodies
from evalgap.frameworks.own_tools.declarations import declare_own_tools, propose_settings
from evalgap.frameworks.own_tools.functions import TOOL_TABLE, registers_tools
from evalgap.frameworks.own_tools.offers import Offers, names_a_tool, offers_in, sends_tools, talks_to_a_model
from evalgap.index.codebase import Codebase
from evalgap.index.source import SourceFile, kept_with_file
from evalgap.model import Problem, ProblemKind, Proposal, UnitKind

_CLASS_HEADER: Final = re.compile(r"\n *class ([^:]*):")
_DECORATOR: Final = re.compile(r"\n *@([\w.]+)")
_TOOL_SIGN: Final = re.compile(
    r"Tool(?:Spec|Def|Definition|Entry|Metadata|Info)?\(|(?:register|add)_tool|[^\n ]tools=[\[(A-Z]"
    r"|(?:tools?|registry)\.(?:register|add)"
)
_TABLE: Final = re.compile(rf"\n{TOOL_TABLE} ?[:=]", re.I)
_CAPITALISED: Final = re.compile(r"[A-Z]\w*")


@dataclass(frozen=True, slots=True)
class _Signs:
    """What one file shows of tools, before any of it is interpreted."""

    offers: Offers
    classes: frozenset[str]
    """The names of its classes and of their bases."""
    decorators: frozenset[str]
    mentions_tools: bool


def _has_all(text: str, words: Iterable[str]) -> bool:
    return all(each in text for each in words)


_sends_tools = kept_with_file(sends_tools)


@kept_with_file
def _registrars_in(file: SourceFile, offers: Offers) -> list[str]:
    return [each.node.name for each in file.outermost if registers_tools(each, offers)]


@kept_with_file
def _signs_of(file: SourceFile) -> _Signs:
    text = f"\n{file.text}"
    headers, decorators = " ".join(_CLASS_HEADER.findall(text)), _DECORATOR.findall(text)
    is_in_names = "Tool" in headers or any("tool" in each.lower() for each in decorators)
    is_in_code = "tool" in text.lower() and bool(_TOOL_SIGN.search(text) or _TABLE.search(text))
    return _Signs(
        offers_in(file),
        frozenset(_CAPITALISED.findall(headers)),
        frozenset(each.rpartition(".")[2] for each in decorators),
        is_in_names or is_in_code,
    )


class OwnToolSurveyor:
    def __init__(self, codebase: Codebase, readings: Readings) -> None:
        self._codebase = codebase
        self._readings = readings

    def added_to(self, found: dict[str, Survey], tick: Callable[[], None]) -> dict[str, Survey]:
        """These surveys, with the tools that no framework declares."""
        files = self._sources()
        if not any(map(_sends_tools, files)):
            return found
        for file in files:
            tick()
            _signs_of(file)
        offers = Offers.combined(_signs_of(file).offers for file in files)
        names = offers.names | {each.target for each in _bodiless(found.values())}
        # Where a class that is called a tool has a shape, any other of that shape is only a lookalike,
        # unless that class is a protocol.
        texts = [file.text for file in files if any(map(names_a_tool, _signs_of(file).classes))]
        texts = [each for each in texts if "Protocol" not in each]
        shapes = (shape for shape in offers.shapes if not any(_has_all(text, shape) for text in texts))
        offers = Offers(names, frozenset(shapes), offers.words)
        own = dict(self._declarations(files, offers, tick))
        named = {fact.name for fact in _units([*found.values(), *own.values()])}
        bodies = dict(self._bodies(files, offers.names - named, tick))
        return _merged(_merged(found, own), bodies)

    def proposals(self) -> list[Proposal]:
        """The settings that would make tools of classes and functions which only look like them."""
        files = self._sources()
        has_model = any(map(talks_to_a_model, files))
        found = (
            self._readings.of_module(
                file.path, ("proposals", has_model), partial(propose_settings, has_model)
            )
            for file in files
            if (has_model or "tool" in file.text.lower()) and ("class " in file.text or "@" in file.text)
        )
        return [fact for survey in found for fact in survey.facts if type(fact) is Proposal]

    def _sources(self) -> list[SourceFile]:
        codebase = self._codebase
        files = (
            codebase.file(path) for path in codebase.paths if not path.startswith(codebase.library_folders)
        )
        return [file for file in files if not file.is_test]

    def _declarations(
        self, files: list[SourceFile], offers: Offers, tick: Callable[[], None]
    ) -> Iterator[tuple[str, Survey]]:
        registrars = self._registrar_names(files, offers)
        batch = [file for file in files if self._may_declare(file, offers, registrars)]
        while batch:
            bases: set[str] = set()
            for file in batch:
                tick()
                near = replace(offers, names=frozenset(name for name in offers.names if name in file.text))
                survey = self._readings.of_module(file.path, near, partial(declare_own_tools, near))
                bases.update(fact.name.lstrip("_") for fact in survey.facts if type(fact) is DeclaringName)
                yield file.path, survey
            files = sorted(set(files) - set(batch), key=lambda file: file.path)
            batch = [file for file in files if not bases.isdisjoint(_signs_of(file).classes)]

    def _may_declare(self, file: SourceFile, offers: Offers, registrars: set[str]) -> bool:
        signs, text = _signs_of(file), file.text
        if not signs.classes.isdisjoint(offers.names):
            return True
        if signs.mentions_tools or signs.offers != Offers() or not registrars.isdisjoint(signs.decorators):
            return True
        fits_a_schema = any(_has_all(text, shape) for shape in offers.shapes)
        is_named = any(f'"{name}"' in text or f"'{name}'" in text for name in offers.names)
        return bool(signs.classes and (fits_a_schema or is_named)) or any(
            f"{each}(" in text for each in registrars
        )

    def _registrar_names(self, files: list[SourceFile], offers: Offers) -> set[str]:
        """Of the functions that register tools, in the files that build schemas and in what those import."""
        codebase = self._codebase
        builders = [file for file in files if _signs_of(file).offers.words]
        imported = {
            codebase.resolve(spelling, file.path, each.level)
            for file in builders
            for each in file.imports
            if each.alias in offers.words
            for spelling in (each.module, f"{each.module}.{each.name}".strip("."))
        }
        names: set[str] = set()
        for file in files:
            if file.path in imported or _signs_of(file).offers.words:
                names.update(_registrars_in(file, offers))
        return {each for each in names if not each.startswith("__")}

    def _bodies(
        self, files: list[SourceFile], names: frozenset[str], tick: Callable[[], None]
    ) -> Iterator[tuple[str, Survey]]:
        for file in files if names else ():
            text = file.text.lower()
            near = frozenset(name for name in names if name.lower() in text)
            if near and ("tool" in text or "tool" in file.path or 2 * len(near) > len(names)):
                tick()
                read = partial(declare_bodies, near, raw_schemas.NAME)
                yield file.path, self._readings.of_module(file.path, near, read)


def unmatched_settings(config: Config, surveys: Iterable[Survey]) -> Iterator[Problem]:
    matched = {fact.name for survey in surveys for fact in survey.facts if type(fact) is generic.Matched}
    settings = (
        ("tool_decorators", config.tool_decorators, "no function has that decorator"),
        ("tool_base_classes", config.tool_base_classes, "no subclass of it with an entry method was found"),
    )
    for setting, names, reason in settings:
        for name in (each for each in names if each not in matched):
            message = f"`{setting}` names `{name}`, but {reason}"
            yield Problem(config.path or "", 1, message, ProblemKind.SETTING)


def _units(surveys: Iterable[Survey]) -> Iterator[UnitFact]:
    facts = (fact for survey in surveys for fact in survey.facts if type(fact) is UnitFact)
    return (fact for fact in facts if fact.kind is not UnitKind.HELPER)


def _bodiless(surveys: Iterable[Survey]) -> Iterator[LinkFact]:
    """The schemas that a request was seen to send, with no code near it."""
    facts = (fact for survey in surveys for fact in survey.facts if type(fact) is LinkFact)
    return (fact for fact in facts if fact.framework in (raw_schemas.NAME, generic.NAME))


def _merged(known: dict[str, Survey], more: dict[str, Survey]) -> dict[str, Survey]:
    """A function that is a unit already stays as it was declared, and a schema gives way to its code."""
    taken = {fact.function for fact in _units(known.values()) if fact.framework != generic.NAME}
    merged = dict(known)
    for path, survey in more.items():
        fresh = [
            fact
            for fact in survey.facts
            if type(fact) is not DeclaringName
            and (type(fact) is not UnitFact or (fact.serves or fact.function) not in taken)
        ]
        if any(type(fact) is UnitFact for fact in fresh):
            before = known[path].facts if path in known else ()
            merged[path] = replace(survey, facts=(*before, *fresh))
    names = {fact.name for fact in _units(more.values())}
    if replaced := {fact for fact in _bodiless(known.values()) if fact.target in names}:
        merged = {
            path: replace(survey, facts=tuple(fact for fact in survey.facts if fact not in replaced))
            for path, survey in merged.items()
        }
    return merged
