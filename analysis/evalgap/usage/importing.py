"""Imports exports into the store, and forgets them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Final

from evalgap.behaviors.catalog import Catalog
from evalgap.model import Analysis, EvalgapError
from evalgap.review.targets import Locator
from evalgap.usage import store
from evalgap.usage.exports import Export, key_of
from evalgap.usage.matcher import Match, Matcher
from evalgap.usage.store import USAGE_PATH, Place, Store

MAX_UNKNOWN_TOOLS: Final = 1_000
"""Names that one import stores. Further ones are counted together."""
NO_SPANS: Final = (
    "It holds no span. evalgap reads JSON from OpenTelemetry, LangSmith, Langfuse and OpenAI Agents."
)

_CALLS_PER_TICK: Final = 2_000

Progress = Callable[[str, int, int], None]


def import_exports(
    root: Path, analysis: Analysis, catalog: Catalog, paths: Sequence[Path], progress: Progress | None = None
) -> list[Export]:
    """Stores all or nothing. A call that is stored already counts once, as it is tied now."""
    exports = [Export(each) for each in paths]
    with store.writing(root) as stored:
        importer = _Importer(stored, Locator(analysis), Matcher(catalog), progress)
        for export in exports:
            stored.add(_address(export.path), importer.rows(export))
        if not any(each.spans for each in exports):
            first = exports[0]
            why = "".join(f" Line {each.line}: {each.message}" for each in first.problems[:1])
            raise EvalgapError(f"Nothing was imported from {first.path}. {NO_SPANS}{why}")
        stored.recount()
    return exports


def forget_exports(root: Path, paths: Sequence[Path]) -> None:
    """With no paths, forgets all. A call that another imported file holds stays."""
    if not paths:
        store.erase(root)
        return
    known = imported_files(root)
    if unknown := [each for each in paths if _address(each) not in known]:
        raise EvalgapError(
            f"{unknown[0]} was not imported. `evalgap import-traces` lists the files that were."
        )
    with store.writing(root) as stored:
        for path in paths:
            stored.forget(_address(path))
        stored.recount()


def imported_files(root: Path) -> dict[Path, str]:
    """When each was last imported."""
    if not os.path.lexists(root / USAGE_PATH):
        return {}
    with store.reading(root) as stored:
        return stored.files()


def _address(path: Path) -> Path:
    return Path(os.path.abspath(path))


class _Importer:
    def __init__(self, stored: Store, locator: Locator, matcher: Matcher, progress: Progress | None) -> None:
        self._stored = stored
        self._locator = locator
        self._matcher = matcher
        self._progress = progress
        self._places: dict[Match, int] = {}
        self._unknown_tools = 0

    def rows(self, export: Export) -> Iterator[tuple[int, int, int | None, int]]:
        for number, (line, call) in enumerate(export.calls()):
            if self._progress and number % _CALLS_PER_TICK == 0:
                self._progress(f"Reading {export.path.name}: {export.spans:,} spans", 0, 0)
            if (match := self._matcher.match(call)) is not None:
                place = self._places.get(match) or self._place_of(match)
                parent = key_of(call.trace_id, call.parent_id) if call.parent_id else None
                yield key_of(call.trace_id, call.id), place, parent, line

    def _place_of(self, match: Match) -> int:
        if match.behavior_id:
            (target,) = self._locator.describe([match.behavior_id, *match.outcome_ids])
            place = Place(match.behavior_id, target.as_json(), None)
        elif match.unknown_tool and self._unknown_tools == MAX_UNKNOWN_TOOLS:
            return self._places.get(unnamed := Match(unknown_tool="")) or self._place_of(unnamed)
        else:
            self._unknown_tools += bool(match.unknown_tool)
            place = Place(f"tool {match.unknown_tool}", None, match.unknown_tool)
        self._places[match] = self._stored.id_of(place)
        return self._places[match]
