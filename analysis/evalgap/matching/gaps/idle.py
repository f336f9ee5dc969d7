"""Finds the evals that cannot fail or never run."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterator

from evalgap.behaviors.identity import digest
from evalgap.evals.results import Evals
from evalgap.index.codebase import Codebase
from evalgap.matching.gaps.base import AgentGap, first_line, judged
from evalgap.model import Behavior, BehaviorType, Code, Severity


def idle_evals(evals: Evals, codebase: Codebase) -> Iterator[AgentGap]:
    namesakes = Counter[tuple[str, str]]()
    for source, trace in evals.traced:
        if not trace.idle or _is_used_elsewhere(trace.idle.unless_used, source.span.path, codebase):
            continue
        place, description = first_line(source.span, codebase), "runs, and can fail"
        namesakes[place.path, source.name] += 1
        id = digest(place.path, source.name, description, str(namesakes[place.path, source.name]))
        behavior = Behavior(id, BehaviorType.WIRING, source.name, place, place, description, source.format)
        rating = Severity.MEDIUM, "it looks like an eval and checks nothing"
        yield judged(
            behavior, Code.IDLE_EVAL, rating, f"{source.name} {trace.idle.reason}.", trace.idle.remedy
        )


def _is_used_elsewhere(name: str, path: str, codebase: Codebase) -> bool:
    module = posixpath.basename(path).removesuffix(".py")
    others = (codebase.file(each).text for each in codebase.paths if each != path)
    return bool(name) and any(name in text and module in text for text in others)
