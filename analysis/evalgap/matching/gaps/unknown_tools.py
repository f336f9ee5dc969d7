"""Tells whether an agent may have tools that were not found, in which case it is not known to lack any."""

from __future__ import annotations

import ast
import re
from typing import Final

from evalgap.behaviors.catalog import Catalog
from evalgap.frameworks import FRAMEWORKS, framework_named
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


def may_have_more(team: Team, catalog: Catalog, codebase: Codebase) -> bool:
    if team.lead.kind == "server":
        return _may_serve_more(team, catalog, codebase)
    paths = {*(each.span.path for each in team.members), *(each.unit.span.path for each in team.units)}
    if any(path not in codebase or _ADDS_TOOLS.search(codebase.file(path).text) for path in paths):
        return True
    return not all(_is_plainly_built(each, codebase) for each in team.members if each.kind != "graph")


def _may_serve_more(team: Team, catalog: Catalog, codebase: Codebase) -> bool:
    """Any file of its project may add to a server. An agent that uses it may have other tools as well."""
    framework = framework_named(team.lead.framework)
    words = framework.served_tool_sources
    if not words or any(each.kind != "server" for each in catalog.agents):
        return True
    if any(each.span.path.startswith(team.folder) for each in catalog.handovers):
        return True
    files = (codebase.file(path) for path in codebase.paths if path.startswith(team.folder))
    users = (
        each
        for each in files
        if team.lead.symbol in each.words or not each.packages.isdisjoint(framework.packages)
    )
    texts = [each.text.lower() for each in users if not each.is_test]
    return not texts or any(word in text for text in texts for word in words)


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
