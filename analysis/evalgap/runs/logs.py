"""Reads the probe's logs into what each test case did, and what happened outside all of them."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

Name = tuple[str, str]
"""An eval's file and its name."""


class Launch(NamedTuple):
    """How a Python process was started, after any wrapper such as `uv run` had done its part."""

    words: list[str]
    folder: str
    environment: dict[str, str]


@dataclass(slots=True)
class Events:
    entered: set[str] = field(default_factory=set)
    left: set[tuple[str, str | None]] = field(default_factory=set)
    loaded: set[tuple[str, bool]] = field(default_factory=set)
    """With whether the probe is in it."""
    handoffs: set[tuple[str, str]] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    connected: set[int] = field(default_factory=set)
    unseen: set[bool] = field(default_factory=set)
    processes: set[int] = field(default_factory=set)

    def add(self, other: Events) -> None:
        for each in fields(self):
            getattr(self, each.name).update(getattr(other, each.name))


class Case(NamedTuple):
    id: str
    result: str
    seconds: float
    function: tuple[str | None, int] | None
    events: Events


class Logs:
    def __init__(self, folder: Path) -> None:
        self.outside = Events()
        """Before and between the tests. With no pytest, that is all."""
        self.importing = Events()
        """While a module loaded, which later evals rest on too."""
        self.by_process: dict[int, Events] = defaultdict(Events)
        """Of those that run no tests of their own. A server logs each function only once."""
        self.cases: dict[Name, list[Case]] = defaultdict(list)
        self.collected = Counter[Name]()
        self.current: set[Name] = set()
        """Left out, as their evidence holds."""
        self.written: set[str] = set()
        self.databases: set[str] = set()
        self.listened: set[int] = set()
        self.stale: dict[str, str] = {}
        """For a project's file, an installed one that differs and ran in its place."""
        self.libraries: dict[str, None] = {}
        self.sessions: list[tuple[Launch, set[Name]]] = []
        """Each pytest, with the tests that it or its workers collected."""
        self.commands: list[Launch] = []
        """The process that is the command itself, if it is Python."""
        self._names: dict[str, set[Name]] = defaultdict(set)
        self.is_probed = False
        self.has_all_cases = True
        for path in sorted(folder.glob("*.log")):
            self._read(path)

    def _read(self, path: Path) -> None:
        owner, open_scopes, collected = 0, [self.outside], Counter[Name]()
        names: set[Name] = set()
        fixtures: dict[tuple[str, str], Events] = defaultdict(Events)
        for line in path.read_bytes().splitlines():
            try:
                process, kind, *facts = json.loads(line)
            except ValueError:
                self.outside.unseen.add(True)
                continue
            match kind, *facts:
                case "session", leader, launch, has_all_cases:
                    owner, names = process, self._names[leader]
                    self.sessions += [(Launch(*launch), names)] if launch else []
                    self.has_all_cases &= has_all_cases
                case "collected", file, name:
                    collected[file, name] += 1
                    names.add((file, name))
                case ("began",):
                    open_scopes.append(Events())
                case "fixture", name, base:
                    fixtures[name, base].add(events := open_scopes.pop())
                    open_scopes[-1].add(events)
                case "test", file, name, id, result, seconds, used, function:
                    events = open_scopes.pop()
                    for (fixture, base), shared in fixtures.items():
                        if fixture in used and id.startswith(base.removeprefix(".")):
                            events.add(shared)
                    self.cases[file, name].append(Case(id, result, seconds, function, events))
                case _:
                    self._take(open_scopes[-1], kind, facts)
                    if owner and process != owner:
                        open_scopes[-1].processes.add(process)
                        self._take(self.by_process[process], kind, facts)
        self.collected |= collected

    def _take(self, events: Events, kind: str, facts: list[Any]) -> None:
        event: Any = kind, *facts
        match event:
            case "entered" | "read" | "listed", subject, is_importing:
                for each in (events, self.importing) if is_importing else (events,):
                    getattr(each, kind).add(subject)
            case "left" | "loaded" | "handoffs", subject, detail:
                getattr(events, kind).add((subject, detail))
            case "connected" | "unseen", detail:
                getattr(events, kind).add(detail)
            case "wrote", path, _:
                self.written.add(path)
            case "database", path:
                self.databases.add(path)
            case "listened", port:
                self.listened.add(port)
            case "stale", path, copy:
                self.stale[path] = copy
            case "current", names:
                self.current.update(map(tuple, names))
            case "finished", libraries:
                self.libraries.update(dict.fromkeys(libraries))
            case "started", launch:
                self.is_probed = True
                self.commands += [Launch(*launch)] if launch else []
