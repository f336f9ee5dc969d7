"""Tells whether an agent may have tools that were not found, in which case it is not known to lack any."""

from __future__ import annotations

import ast
import re
from typing import Final

from evalgap.frameworks import FRAMEWORKS
from evalgap.index.codebase import Codebase
from evalgap.matching.teams import Team
from evalgap.model import Agent

_ADDS_TOOLS: Final = re.compile(
    "|".join(re.escape(word) for each in FRAMEWORKS for word in each.tool_sources), re.IGNORECASE
)
_ADDS_NONE: Final = (
    r"(\w+_)?(name|id|model|llm|client|role|goal|backstory|description|instructions?|prompt|message|type|schema"
    r"|key|format|settings|config|retries|guardrails|callback|hooks|checkpointer|store|verbose|markdown|debug"
    r"|instrument|behavior|temperature)|max_\w+|tools|allow_delegation"
)
"""Settings that give an agent no tool, or only tools that are found or known to be missed."""
_MEMBERS: Final = {name for each in FRAMEWORKS for name in each.member_settings}


def may_have_more(team: Team, codebase: Codebase) -> bool:
    paths = {*(each.span.path for each in team.members), *(each.unit.span.path for each in team.units)}
    if any(path not in codebase or _ADDS_TOOLS.search(codebase.file(path).text) for path in paths):
        return True
    return not all(_is_plainly_built(each, codebase) for each in team.members if each.kind != "graph")


def _is_plainly_built(agent: Agent, codebase: Codebase) -> bool:
    file, start = codebase.file(agent.span.path), (agent.span.line, agent.span.column)
    calls = (
        each for each in ast.walk(file.parsed.tree) if isinstance(each, ast.Call) and each.lineno == start[0]
    )
    if (call := next((each for each in calls if file.span(each).column == start[1]), None)) is None:
        return False
    targets = {edge.target for edge in agent.edges}
    return all(
        isinstance(each.value, ast.List) and len(each.value.elts) <= len(targets)
        if each.arg in _MEMBERS
        else re.fullmatch(_ADDS_NONE, each.arg or "**")
        for each in call.keywords
    )
