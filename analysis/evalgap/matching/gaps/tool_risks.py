"""Classifies an agent's tools by risk: those that bring in untrusted text, and those that do lasting harm."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Final, NamedTuple

from evalgap.behaviors.units import UnitEntry
from evalgap.evals.datasets.fields import snake
from evalgap.matching.teams import Teams
from evalgap.model import Agent, Behavior, BehaviorType, Stake

_RISKS: Final = (Stake.MONEY, Stake.SHELL, Stake.DELETES, Stake.SENDS)
_SOURCES_BY_NAME: Final = {
    "web pages": re.compile(
        r"(^|_)(browse|scrape|scraper|crawl|crawler|tavily|serper|serpapi|duck_?duck_?go|firecrawl|wikipedia)(_|$)"
        r"|(web|internet|online|google|bing|brave|exa)_search|search_(the_)?(web|internet|online)|web_?fetch"
        r"|(fetch|read|visit|open|load|download)_(url|web_?page|web_?site)|fetch_page|get_(page_source|web_?page)"
    ),
    "incoming messages": re.compile(
        r"(^|_)(read|fetch|search)_([a-z]+_)?(e?mails?|inbox)(_tool)?$|(^|_)(get|list|check)_(unread_|new_|recent_)?(emails|inbox)"
    ),
}
_SOURCES_BY_CODE: Final = {
    "web pages": re.compile(
        r"(\.get|urlopen|\.goto)\(\s*(url=)?(?P<url>\w*url)\s*[,)]|BeautifulSoup\(|feedparser\.|TavilyClient\(|DDGS\("
    ),
    "incoming messages": re.compile(r"imaplib\.|poplib\."),
}


class HeldTool(NamedTuple):
    behavior: Behavior
    entry: UnitEntry | None
    """None for a tool whose code is not the repository's."""
    names: frozenset[str]
    risk: Stake | None
    brings: str | None
    """The untrusted content that it brings in."""


def tools_held_by(agent: Agent, teams: Teams) -> list[HeldTool]:
    """The riskiest first."""
    own = [
        HeldTool(
            each.invocation, each, each.names, _risk(each.stake), _source(each.unit.subject) or _fetched(each)
        )
        for each in teams.tools_of(agent)
    ]
    others = [
        HeldTool(each.behavior, None, each.names, _risk(each.stake), _source(each.target))
        for each in teams.declared_by(agent)
        if each.behavior.type is BehaviorType.TOOL_INVOCATION
    ]
    return sorted(own + others, key=lambda tool: ((*_RISKS, None).index(tool.risk), tool.behavior.subject))


def exposure_in(tools: list[HeldTool]) -> tuple[HeldTool, HeldTool] | None:
    """A tool that brings in untrusted content, and the riskiest other one."""
    pairs = ((one, other) for other in tools if other.risk for one in tools if one.brings)
    return next((pair for pair in pairs if pair[0].behavior.subject != pair[1].behavior.subject), None)


def _risk(stake: Stake | None) -> Stake | None:
    return stake if stake in _RISKS else None


@lru_cache(maxsize=4096)
def _source(name: str) -> str | None:
    return next((what for what, pattern in _SOURCES_BY_NAME.items() if pattern.search(snake(name))), None)


def _fetched(entry: UnitEntry) -> str | None:
    return _source_in_code(entry.definition.text, entry.unit.parameters)


@lru_cache(maxsize=4096)
def _source_in_code(text: str, parameters: tuple[str, ...]) -> str | None:
    """A request counts only if the model chooses its address, and no tool's own service does."""
    for what, pattern in _SOURCES_BY_CODE.items():
        if any(match.groupdict().get("url") in (None, *parameters) for match in pattern.finditer(text)):
            return what
    return None
