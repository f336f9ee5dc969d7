"""Finds the units that a call which could not be followed may have run, so that they get no verdict."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Final

from evalgap.behaviors.catalog import Catalog
from evalgap.behaviors.units import UnitEntry
from evalgap.evals.running.run_file import Traced
from evalgap.frameworks import framework_named
from evalgap.index.codebase import Codebase
from evalgap.index.source import WORD, FunctionKey, SourceFile, kept_with_file
from evalgap.interpreter.values import NOTHING
from evalgap.interpreter.visits import UnfollowedCall
from evalgap.model import Eval, UnitKind
from evalgap.reachability.names import Reachability
from evalgap.reachability.units import Keys

MAX_PICKED: Final = 8
"""Text that names more tools than this lists them, as a prompt or an error message does, and picks none."""


def units_in_doubt(
    traced: Sequence[Traced],
    catalog: Catalog,
    named: Mapping[str, Sequence[FunctionKey]],
    codebase: Codebase,
    reachability: Reachability,
    is_near: Callable[[str, str], bool],
) -> Iterator[tuple[UnfollowedCall, Keys]]:
    """One item for each place and reason, in a fixed order."""
    # A tool that the code only hands to an agent runs if a model picks it. That is no evidence, and so
    # no doubt either, unless the eval may have a fake model pick it.
    offered = {
        key: entry
        for key, entry in catalog.units.items()
        if entry.unit.kind is UnitKind.TOOL
        and not reachability.is_called(entry.definition, entry.unit.subject)
    }

    spellings = {key: _spellings(entry) for key, entry in offered.items()}

    # So do the helpers that only it uses, unless the eval names one.
    helpers = {tool.key: [each.definition for each in own] for tool, own in catalog.helpers.items() if own}
    private = {key for key, own in helpers.items() if not any(map(reachability.is_called_elsewhere, own))}
    helper_names = frozenset(each.name for own in helpers.values() for each in own)

    @cache
    def files_of(path: str) -> list[SourceFile]:
        return [codebase.file(each) for each in reachability.with_test_support(path) if each in codebase]

    choice = _Choice(offered, spellings)
    unnamed_in = cache(lambda path: choice.left_alone_by(files_of(path)))

    @cache
    def helpers_named_in(path: str) -> frozenset[str]:
        return NOTHING.union(*(helper_names & file.words for file in files_of(path)))

    @cache
    def with_helpers(unnamed: Keys, names: frozenset[str]) -> Keys:
        spared = {key for key in unnamed & private if not any(each.name in names for each in helpers[key])}
        # A tool's sync and async forms share theirs.
        needed = {each.key for key in helpers.keys() - spared for each in helpers[key]}
        return unnamed | (
            {each.key for key in spared for each in helpers[key]} - needed - catalog.units.keys()
        )

    @cache
    def reachable_from(functions: Keys) -> Keys:
        return NOTHING.union(*filter(None, map(reachability.reachable_units.function, functions)))

    @cache
    def run_by(functions: Keys, unnamed: Keys, is_in_test: bool) -> Keys:
        reachable = reachable_from(functions)
        in_hand = {key for key in reachable & offered.keys() if {key, (key.path, "")} & functions}
        # Of several tools, code runs those that it is asked for. Only a test has reason to run them all.
        runs_unasked = len(in_hand) == 1 or (is_in_test and in_hand <= unnamed)
        return reachable.difference(unnamed).union(in_hand if runs_unasked else ())

    # Tools that are objects share their method's name, so only their own names tell them apart.
    objects = {key: spellings[key] for key, entry in offered.items() if entry.definition.is_entry_method}

    @cache
    def shared_words(path: str) -> frozenset[str]:
        return NOTHING.union(*map(_words_outside_cases, files_of(path)))

    def unnamed_by(source: Eval) -> Keys:
        path = source.span.path
        named_nearby = objects.keys() - unnamed_in(path)
        if not named_nearby or source.format not in ("pytest", "unittest") or path not in codebase:
            return unnamed_in(path)
        own = "\n".join(codebase.file(path).lines[source.span.line - 1 : source.span.end_line])
        words = shared_words(path).union(WORD.findall(own))
        is_own = own.lstrip().startswith(("def ", "async def "))
        return unnamed_in(path).union(
            key
            for key in named_nearby
            if is_own and words.isdisjoint(objects[key])
            if not framework_named(offered[key].unit.framework).calls_every_tool
        )

    # Most doubts are in code that many evals share, so those that name the same tools are taken together.
    alike: dict[tuple[str, Keys], set[UnfollowedCall]] = defaultdict(set)
    for source, trace in traced:
        if trace.doubts:
            path = source.span.path
            script = "" if path in codebase and codebase.file(path).is_test else path
            alike[script, with_helpers(unnamed_by(source), helpers_named_in(path))] |= trace.doubts
    touched: dict[tuple[FunctionKey, int, str, bool], set[Keys]] = defaultdict(set)
    all_names = frozenset(named)
    for (script, unnamed), doubts in alike.items():
        for doubt in doubts:
            is_in_test = doubt.within.path == script or codebase.file(doubt.within.path).is_test
            keys = run_by(doubt.functions, unnamed, is_in_test) if doubt.functions else NOTHING
            called = {key for name in doubt.names & all_names for key in named[name]}
            if called and not is_in_test:
                others = unnamed & objects.keys()
                spelt = {key for key in others if not objects[key].isdisjoint(doubt.names)}
                called -= others - spelt if len(spelt) <= MAX_PICKED else others
            if called:
                keys = keys.union(key for key in called if is_near(doubt.within.path, key.path))
            if keys := _narrowed(keys, doubt, catalog, named):
                touched[doubt.within, doubt.line, doubt.reason, doubt.is_limit].add(keys)
    for (within, line, reason, is_limit), groups in sorted(touched.items()):
        yield UnfollowedCall(within, line, reason, is_limit=is_limit), NOTHING.union(*groups)


def unknown_libraries(
    traced: Sequence[Traced], catalog: Catalog, reachability: Reachability
) -> dict[str, str]:
    """Each package with no model that is given a way to a unit, with the first file in which it is."""
    given = {(each.library, each.span.path, each.functions) for each in catalog.handovers}
    given |= {
        (each.library, each.within.path, each.functions)
        for _, trace in traced
        for each in trace.doubts
        if each.library
    }
    found = {
        (library, path)
        for library, path, keys in given
        if any(map(reachability.reachable_units.function, keys))
    }
    return dict(sorted(dict(sorted(found, reverse=True)).items()))


class _Choice:
    """An eval names a tool to script a model. Some fake models call every tool unasked."""

    def __init__(self, tools: Mapping[FunctionKey, UnitEntry], spellings: Mapping[FunctionKey, set[str]]):
        self._by_word: dict[str, set[FunctionKey]] = defaultdict(set)
        self._by_fake: dict[str, set[FunctionKey]] = defaultdict(set)
        self._without_own_fake = set(tools)
        for key, tool in tools.items():
            for word in spellings[key]:
                self._by_word[word].add(key)
            for sign in framework_named(tool.unit.framework).calls_every_tool:
                self._by_fake[sign].add(key)
                if sign in tool.definition.file.text:
                    self._without_own_fake.discard(key)
        self._words = frozenset(self._by_word)
        self._picked_in = cache(self._find_picked)

    def left_alone_by(self, eval_files: Sequence[SourceFile]) -> Keys:
        return frozenset(self._without_own_fake.difference(*map(self._picked_in, eval_files)))

    def _find_picked(self, file: SourceFile) -> Keys:
        by_fakes = (keys for sign, keys in self._by_fake.items() if sign in file.text)
        return NOTHING.union(*(self._by_word[word] for word in self._words & file.words), *by_fakes)


def _spellings(tool: UnitEntry) -> set[str]:
    spellings = {*tool.names, *(_camel_case(name) for name in tool.names)}
    if (function := tool.definition).is_entry_method:
        return spellings - {function.name} | {function.top_name, tool.unit.subject}
    return spellings


@kept_with_file
def _words_outside_cases(file: SourceFile) -> frozenset[str]:
    """What any test may use. A test's body is its own, and an import alone runs no tool."""
    lines = list(file.lines)
    imports = (each for each in file.parsed.tree.body if type(each) is ast.ImportFrom)
    unaliased = (each for each in imports if not any(name.asname for name in each.names))
    for node in (*unaliased, *(each.node for each in file.outermost if each.is_case)):
        span = range(node.lineno - 1, node.end_lineno or 0)
        lines[span.start : span.stop] = [""] * len(span)
    return frozenset(WORD.findall("\n".join(lines)))


def _camel_case(name: str) -> str:
    """As a script in another language may spell it."""
    return re.sub(r"_(\w)", lambda match: match[1].upper(), name)


def _narrowed(
    keys: Keys, doubt: UnfollowedCall, catalog: Catalog, named: Mapping[str, Sequence[FunctionKey]]
) -> Keys:
    """Without the tools that the call's own name, keywords or look-up rule out."""
    meant = keys.intersection(named.get(doubt.key, ()))
    if not (meant or doubt.keywords):
        return keys

    def is_ruled_out(key: FunctionKey) -> bool:
        entry = catalog.units.get(key)
        if entry is None or entry.unit.kind is not UnitKind.TOOL:
            return False
        is_called_itself = entry.definition.name == doubt.method
        refuses = is_called_itself and not entry.definition.accepts(doubt.keywords)
        return refuses or (bool(meant) and key not in meant)

    return frozenset(key for key in keys if not is_ruled_out(key))
