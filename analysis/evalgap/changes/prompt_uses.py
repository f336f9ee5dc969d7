"""Says which agents are given the text at some place, and which evals bear on it."""

import ast
from typing import NamedTuple

from evalgap.changes.profiles import Profiles
from evalgap.changes.unevaluated import evals_of_agent, evals_of_tool
from evalgap.index.source import SourceFile
from evalgap.model import Analysis, BehaviorType, Eval, Span
from evalgap.model.aspect import Aspect

_FEWEST_WORDS = 2


class Use(NamedTuple):
    aspect: Aspect
    owner: str
    """The name of the agent, tool, step, task or function."""
    running: tuple[Eval, ...]
    """The agent-level evals that run its agent."""
    expecting: tuple[Eval, ...] | None = None
    """For a tool, those that expect a call of it."""


def is_prose_at(file: SourceFile, line: int) -> bool:
    """Whether a line has part of a string of several words. It spares `uses_at` most questions."""
    strings = (each for each in ast.walk(file.parsed.tree) if isinstance(each, ast.Constant))
    return any(
        each.lineno <= line <= (each.end_lineno or 0) and len(str(each.value).split()) >= _FEWEST_WORDS
        for each in strings
    )


def uses_at(analysis: Analysis, profiles: Profiles, path: str, line: int, column: int) -> list[Use]:
    def is_here(place: Span) -> bool:
        start, end = (place.line, place.column), (place.end_line, place.end_column or column)
        return place.path == path and start <= (line, column) <= end

    found = (
        _use(analysis, profiles, aspect, owner)
        for owner, profile in profiles.everything()
        for (aspect, _), trait in profile.items()
        if aspect.steers_the_model and any(map(is_here, trait.places))
    )
    return list(dict.fromkeys(found))


def _use(analysis: Analysis, profiles: Profiles, aspect: Aspect, owner: str) -> Use:
    if (behavior := analysis.behaviors.get(owner)) is None:
        return Use(aspect, owner, ())
    agents = [key for key, own in profiles.own.items() if owner in (key, *own)]
    running = tuple(dict.fromkeys(each for key in agents for each in evals_of_agent(analysis, profiles, key)))
    is_tool = behavior.type is BehaviorType.TOOL_INVOCATION
    return Use(aspect, behavior.subject, running, evals_of_tool(analysis, owner) if is_tool else None)
