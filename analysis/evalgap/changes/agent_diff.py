"""What a change did to each agent: to what its model is given, and to the parts that it is made of."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from posixpath import basename
from typing import Final, Literal

from evalgap.behaviors.identity import digest
from evalgap.changes.loose_prompts import edited_prompts
from evalgap.changes.pairing import Pairing
from evalgap.changes.profiles import Profile, Profiles, Trait
from evalgap.changes.profiles.holes import essence, has_holes, is_worded, shown, wording
from evalgap.changes.profiles.prose import LEFT_OUT
from evalgap.changes.prompt_lines import first_difference, place_of
from evalgap.changes.text_diff import code_diff, text_diff
from evalgap.index.codebase import Codebase
from evalgap.index.source import FunctionKey
from evalgap.model import Agent, Analysis, Behavior, BehaviorType, Span, Unit, UnitKind
from evalgap.model.aspect import Aspect
from evalgap.model.behavior import END_LABELS

Verb = Literal["added", "removed", "changed", "renamed", "cut off"]
LOOSE_PROMPT: Final = "prompt"
"""The kind of a text that is named like one, and was not traced to any model."""
_NOTHING: Final = Trait("")
_OPEN_ROUTER: Final = re.compile(r"\breturn (?![\"']|END\b)|\belse (?![\"']|END\b)")
_OPEN_NODE: Final = re.compile(r"\bgoto ?= ?(?![\"']|END\b)|\bSend\(\s*[^\"'\s]")
"""Code that picks the next step by something other than its name."""


@dataclass(frozen=True, slots=True)
class AgentChange:
    agent: str
    """Its name, or that of a function which calls a model. Empty for a tool or prompt of no known agent."""
    aspect: Aspect
    verb: Verb
    span: Span
    """Where it is now. For what was removed, its agent."""
    name: str = ""
    """Of the tool, step, guardrail, edge or setting."""
    kind: str = ""
    """What `name` is the name of, such as `tool`."""
    agent_id: str = ""
    behavior_id: str = ""
    """Of the tool or step."""
    before: str = ""
    after: str = ""
    """With what is known only at run time in braces. For a rename, the names."""
    has_holes: bool = False
    is_certain: bool = True
    """False if it lies only in what is known at run time."""
    essence: str = ""
    """A digest of both sides, which neither layout nor place alters."""
    home: str = ""
    """The agent's file, if another agent has its name."""

    @property
    def who(self) -> str:
        return f"`{self.agent}` in `{self.home}`" if self.home else f"`{self.agent}`"

    @property
    def is_about_a_tool(self) -> bool:
        """Whether it is to what the model is told of a tool."""
        return self.kind == "tool" and self.aspect in (Aspect.DESCRIPTION, Aspect.ARGUMENTS)

    @property
    def needs_an_eval(self) -> bool:
        """Other changes add or remove behaviours, which have findings of their own."""
        return self.verb == "cut off" or (self.aspect.steers_the_model and self.verb != "renamed")

    @property
    def diff(self) -> list[str]:
        if not self.essence:
            return []
        return (text_diff if self.aspect.is_prose else code_diff)(self.before, self.after)


def agent_changes(pairing: Pairing, now: Profiles, codebase: Codebase) -> list[AgentChange]:
    """By agent, and then by aspect."""
    changes = _Differ(pairing, pairing.baseline.profiles, now, codebase).changes()
    found = [each for each in changes if each.span.path not in pairing.unread_changes]
    agents = list(dict.fromkeys((each.agent, each.agent_id) for each in found))
    order = {aspect: number for number, aspect in enumerate(Aspect)}
    return sorted(found, key=lambda each: (agents.index((each.agent, each.agent_id)), order[each.aspect]))


@dataclass(frozen=True)
class _Differ:
    pairing: Pairing
    then: Profiles
    now: Profiles
    codebase: Codebase

    @cached_property
    def _renamed(self) -> Mapping[str, str]:
        return self.pairing.new_names(self.pairing.present_ids)

    def changes(self) -> Iterator[AgentChange]:
        pairing = self.pairing
        earlier = {new.id: old for old, new in pairing.agents}
        for agent in pairing.after.agents:
            yield from self._of_agent(earlier.get(agent.id), agent)
        for agent in pairing.before.agents:
            if agent.id not in pairing.present_ids:
                gone = AgentChange(agent.name, Aspect.AGENT, "removed", agent.span, kind=agent.kind)
                yield replace(gone, home=_home(agent, pairing.before))
        was, now = (_loose(*each) for each in ((pairing.before, self.then), (pairing.after, self.now)))
        # One that came into an agent's hands, or left them, is told as that agent's change.
        was = [each for each in was if each.id not in pairing.present_ids]
        was += filter(None, (pairing.earlier(each.id) for each in now))
        yield from self._of_units(AgentChange("", Aspect.AGENT, "changed", Span("", 1, 1)), was, now)
        yield from self._of_callers()
        for name, old, new in edited_prompts(pairing, self.now, self.codebase):
            base = AgentChange("", Aspect.INSTRUCTIONS, "changed", new.places[0], name, LOOSE_PROMPT)
            yield self._edit(base, old, new)

    def _of_agent(self, old: Agent | None, new: Agent) -> Iterator[AgentChange]:
        before, after = self.pairing.before, self.pairing.after
        base = AgentChange(
            new.name, Aspect.AGENT, "changed", new.span, agent_id=new.id, home=_home(new, after)
        )
        if old is None:
            yield replace(base, verb="added", kind=new.kind)
        else:
            if old.name != new.name and (old.name != old.symbol or new.name != new.symbol):
                yield replace(base, verb="renamed", kind=new.kind, before=old.name, after=new.name)
            yield from self._of_profile(base, self.then.by_id.get(old.id), self.now.by_id.get(new.id))
            yield from self._of_tasks(base, self.then.tasks.get(old.id, {}), self.now.tasks.get(new.id, {}))
        yield from self._of_units(base, _units(before, self.then, old), _units(after, self.now, new))
        had, has = _links(before, self.then, old, self._renamed), _links(after, self.now, new, {})
        gained = {link: place for link, place in has.items() if link not in had}
        for (aspect, name), place in gained.items():
            if old or aspect is not Aspect.EDGE:
                yield replace(base, aspect=aspect, verb="added", name=name, kind=aspect.label, span=place)
        for aspect, name in (each for each in had if each not in has):
            yield replace(base, aspect=aspect, verb="removed", name=name, kind=aspect.label)
        if old and new.kind == "graph":
            yield from self._cut_off(replace(base, span=next(iter(gained.values()), new.span)), old, new)

    def _cut_off(self, base: AgentChange, old: Agent, new: Agent) -> Iterator[AgentChange]:
        """The steps that are still there, and to which no edge leads any more."""
        after = self.pairing.after
        units = [after.units[each.id] for each in _units(after, self.now, new) if each.unit_id]
        steps = {each.source for each in new.edges} | {
            each.subject for each in units if each.kind is UnitKind.NODE
        }
        entered = {self._renamed.get(each.target, each.target) for each in old.edges}
        for name in sorted((entered & steps) - {each.target for each in new.edges}):
            is_certain = not (self.pairing.unknowns(new) or any(map(self._may_route_anywhere, units)))
            yield replace(
                base, aspect=Aspect.STEP, verb="cut off", name=name, kind="step", is_certain=is_certain
            )

    def _may_route_anywhere(self, unit: Unit) -> bool:
        definition = self.codebase.definition(FunctionKey(unit.span.path, unit.symbol))
        pattern = _OPEN_ROUTER if unit.kind is UnitKind.ROUTER else _OPEN_NODE
        return definition is None or bool(pattern.search(ast.unparse(definition.node)))

    def _of_tasks(
        self, base: AgentChange, had: Mapping[str, Profile], has: Mapping[str, Profile]
    ) -> Iterator[AgentChange]:
        for name in {**had, **has}:
            change = replace(base, aspect=Aspect.STEP, name=name, kind="task")
            profile, others = (has[name], had) if name in has else (had[name], has)
            if name in others:
                yield from self._of_profile(change, had[name], has[name])
            elif _essence(profile) not in map(_essence, others.values()):
                yield replace(change, verb="added" if name in has else "removed")

    def _of_units(
        self, base: AgentChange, had: Collection[Behavior], has: Collection[Behavior]
    ) -> Iterator[AgentChange]:
        pairing, had_ids = self.pairing, {each.id for each in had}
        lost = {each.subject: each for each in had if pairing.present(each.id) not in has}
        for each in has:
            change = self._about(base, each, pairing.after)
            was = pairing.earlier(each.id)
            # To the model, a tool of the same name is the same tool.
            was = was if was and was.id in had_ids else lost.pop(each.subject, None)
            if was is None:
                yield replace(change, verb="added")
                continue
            if was.subject != each.subject and change.aspect is Aspect.TOOL:
                yield replace(change, verb="renamed", before=was.subject, after=each.subject)
            profiles = self.then.by_id.get(was.id), self.now.by_id.get(each.id)
            yield from self._of_profile(change, *profiles)
        for each in lost.values():
            change = self._about(base, each, pairing.before)
            yield replace(change, verb="removed", span=base.span if base.agent else each.anchor)

    def _about(self, base: AgentChange, part: Behavior, analysis: Analysis) -> AgentChange:
        kind = analysis.units[part.id].kind if part.unit_id else UnitKind.TOOL
        is_guard = kind in (UnitKind.GUARDRAIL, UnitKind.VALIDATOR)
        aspect = Aspect.TOOL if kind is UnitKind.TOOL else Aspect.GUARDRAIL if is_guard else Aspect.STEP
        noun = "step" if kind is UnitKind.NODE else kind.value
        return replace(
            base, aspect=aspect, name=part.subject, kind=noun, span=part.anchor, behavior_id=part.id
        )

    def _of_callers(self) -> Iterator[AgentChange]:
        then, now, kind = self.then.callers, self.now.callers, "function that prompts a model"
        old_essences, new_essences = (
            [_essence(each) for _, each in side.everything()] for side in (self.then, self.now)
        )
        gone = [
            key for key, each in then.items() if key not in now and _essence(each.profile) not in new_essences
        ]
        for key, (place, profile) in now.items():
            base = AgentChange(key.symbol or key.path, Aspect.AGENT, "changed", place)
            moved = [each for each in gone if each.symbol == key.symbol]
            renamed = [each for each in gone if each.path == key.path]
            if key in then:
                yield from self._of_profile(base, then[key].profile, profile)
            elif _essence(profile) in old_essences:
                continue
            elif len(earlier := moved or renamed) == 1:
                gone.remove(earlier[0])
                yield from self._of_profile(base, then[earlier[0]].profile, profile)
            else:
                yield replace(base, verb="added", kind=kind)
        for key in gone:
            yield AgentChange(key.symbol or key.path, Aspect.AGENT, "removed", then[key].place, kind=kind)

    def _of_profile(
        self, base: AgentChange, then: Profile | None, now: Profile | None
    ) -> Iterator[AgentChange]:
        if then is None or now is None:
            return
        for aspect, name in {**now, **then}:
            old, new = (side.get((aspect, name), _NOTHING) for side in (then, now))
            if essence(old.text) == essence(new.text):
                continue
            change = replace(base, aspect=aspect)
            if name:
                change = replace(change, name=".".join(filter(None, (base.name, name))), kind="setting")
            is_certain = _differ_for_certain(
                old.text, new.text, is_a_call=base.kind not in ("", "tool", "task")
            )
            if aspect is Aspect.CODE:
                yield change
            elif aspect is Aspect.ARGUMENTS and _nameless(old.text) == _nameless(new.text):
                yield replace(self._edit(change, old, new), verb="renamed")
            elif aspect is not Aspect.SETTING:
                yield replace(self._edit(change, old, new), is_certain=is_certain)
            elif (
                is_certain
                or shown(old.text).count("\n") != shown(new.text).count("\n")
                or not (old.text and new.text)
            ):
                yield self._edit(change, old, new)

    def _edit(self, change: AgentChange, old: Trait, new: Trait) -> AgentChange:
        phrases = first_difference(*(" ".join(wording(each.text)) for each in (old, new)))
        written = (replace(each, end_line=each.line) for each in reversed(new.places))
        return replace(
            change,
            verb="changed" if old.text and new.text else "added" if new.text else "removed",
            span=place_of(phrases, new.places, self.pairing.text_after) or next(written, change.span),
            before=shown(old.text).strip(),
            after=shown(new.text).strip(),
            has_holes=has_holes(old.text + new.text),
            essence=digest(change.aspect, essence(old.text), essence(new.text)),
        )


def _home(agent: Agent, analysis: Analysis) -> str:
    """As much of its path as tells it from its namesakes."""
    path = agent.span.path
    others = {each.span.path for each in analysis.agents if each.name == agent.name} - {path}
    return "" if not others else path if basename(path) in map(basename, others) else basename(path)


def _differ_for_certain(old: str, new: str, is_a_call: bool) -> bool:
    """Not if one is all holes, or if they are the same branches in another order.

    A call of a model that is not found on one side may only be out of sight there.
    """
    if any(not is_worded(each) and (has_holes(each) or is_a_call) for each in (old, new)):
        return False
    if LEFT_OUT in old + new:
        return False
    was, now = wording(old), wording(new)
    return sorted(was) != sorted(now) if has_holes(old + new) and "{if " in old + new else was != now


def _nameless(arguments: str) -> list[list[str]]:
    return sorted(essence(re.sub(r"^\w+(?=:| =|$)", "", line)) for line in arguments.splitlines())


def _essence(profile: Profile) -> dict[Aspect, list[str]]:
    return {aspect: essence(each.text) for (aspect, _), each in profile.items() if aspect.steers_the_model}


def _units(analysis: Analysis, profiles: Profiles, agent: Agent | None) -> list[Behavior]:
    """Its own tools, steps, guardrails and hooks."""
    own = (each for each in agent.behavior_ids if each in profiles.own[agent.id]) if agent else ()
    return [each for each in map(analysis.behaviors.__getitem__, own) if each.is_tool_or_step]


def _loose(analysis: Analysis, profiles: Profiles) -> list[Behavior]:
    held = frozenset().union(*profiles.own.values())
    return [each for each in analysis.behaviors.values() if each.is_tool_or_step and each.id not in held]


def _links(
    analysis: Analysis, profiles: Profiles, agent: Agent | None, renamed: Mapping[str, str]
) -> dict[tuple[Aspect, str], Span]:
    """Its handoffs, edges, approval steps and libraries' guardrails, by their present names."""
    if agent is None:
        return {}

    def named(name: str) -> str:
        return renamed.get(name, END_LABELS.get(name, name))

    found = {}
    for guard in agent.guards:
        if guard.name is None:
            found[Aspect.APPROVAL, named(guard.protects)] = agent.span
        elif not guard.behavior_id:
            found[Aspect.GUARDRAIL, guard.name] = agent.span
    for edge in agent.edges:
        behavior = analysis.behaviors.get(edge.behavior_id)
        if behavior and (behavior.unit_id or behavior.id) in profiles.own[agent.id]:
            is_handoff = behavior.type is BehaviorType.HANDOFF and edge.source == agent.name
            name = named(edge.target) if is_handoff else f"{named(edge.source)} → {named(edge.target)}"
            found[Aspect.HANDOFF if is_handoff else Aspect.EDGE, name] = behavior.anchor
    return found
