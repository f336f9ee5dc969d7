"""Which units each call that an eval could not follow may have run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from evalgap.behaviors.catalog import Catalog
from evalgap.evals.files import Traced
from evalgap.model import UnitKind
from evalgap.semantics.behind import Keys
from evalgap.semantics.codebase import Codebase
from evalgap.semantics.references import References
from evalgap.semantics.source import FunctionKey
from evalgap.semantics.values import NOTHING
from evalgap.semantics.visits import Doubt


def units_in_doubt(
    traced: Sequence[Traced],
    catalog: Catalog,
    named: Mapping[str, Sequence[FunctionKey]],
    codebase: Codebase,
    references: References,
    is_near: Callable[[str, str], bool],
) -> Iterator[tuple[Doubt, Keys]]:
    """One item for each place and reason, in a fixed order."""
    # A tool that the code only hands to an agent runs if a model picks it. That is no evidence, and so
    # no doubt either, unless the eval names the tool, as it would to script a model.
    offered = {
        key: entry.names
        for key, entry in catalog.units.items()
        if entry.unit.kind is UnitKind.TOOL and not references.is_called(entry.definition)
    }

    @cache
    def unnamed_in(path: str) -> Keys:
        words = codebase.file(path).words if path in codebase else NOTHING
        return frozenset(key for key, names in offered.items() if names.isdisjoint(words))

    @cache
    def behind(functions: Keys) -> Keys:
        return NOTHING.union(*filter(None, map(references.behind.function, functions)))

    @cache
    def run_by(functions: Keys, unnamed: Keys) -> Keys:
        in_hand = (key for key in behind(functions) & unnamed if {key, (key.path, "")} & functions)
        return behind(functions).difference(unnamed).union(in_hand)

    by_file: dict[str, set[Doubt]] = defaultdict(set)
    for source, trace in traced:
        by_file[source.span.path] |= trace.doubts
    touched: dict[tuple[FunctionKey, int, str, bool], set[Keys]] = defaultdict(set)
    all_names = frozenset(named)
    for path, doubts in by_file.items():
        for within, line, reason, names, functions, is_limit in doubts:
            if functions and behind(functions):
                touched[within, line, reason, is_limit].add(run_by(functions, unnamed_in(path)))
            if not all_names.isdisjoint(names):
                keys = (key for name in names & all_names for key in named[name])
                near = frozenset(key for key in keys if is_near(within.path, key.path))
                touched[within, line, reason, is_limit].add(near)
    for (within, line, reason, is_limit), groups in sorted(touched.items()):
        yield Doubt(within, line, reason, is_limit=is_limit), NOTHING.union(*groups)
