"""Plans the evals of an agent's wiring, in which a scripted model, or a state, decides the way."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Final

from evalgap.behaviors.catalog import Catalog, Declared
from evalgap.behaviors.units import Branch, UnitEntry
from evalgap.evals.trace import Trace
from evalgap.frameworks.kit.testing import Harness
from evalgap.frameworks.kit.walks import END
from evalgap.index.source import last_name
from evalgap.matching.credit import is_trouble, is_verified_by
from evalgap.matching.teams import Teams
from evalgap.model import Agent, Behavior, BehaviorType, UnitKind
from evalgap.suggestions.agents.eval_file import EvalFile
from evalgap.suggestions.agents.holdings import Scene
from evalgap.suggestions.agents.obtaining import Obtained
from evalgap.suggestions.agents.sealing import Plan, Sealing
from evalgap.suggestions.agents.seeding import seeds_within, with_real_messages
from evalgap.suggestions.agents.steering import (
    Steering,
    as_data,
    as_mapping,
    example_arguments,
    mocks_of,
    steering_to,
    ways_through,
)
from evalgap.suggestions.goals import Goal
from evalgap.suggestions.nodes import identifier, is_mock, literal
from evalgap.suggestions.simulation.simulator import Simulator

_OPEN: Final = literal(...)


class Wiring:
    """Each method gives the plans for one test, best first."""

    def __init__(
        self,
        simulator: Simulator,
        catalog: Catalog,
        file: EvalFile,
        harness: Harness,
        agent: Agent,
        obtained: Obtained,
    ) -> None:
        self._simulator = simulator
        self._file = file
        self._harness = harness
        self._agent = agent
        self._obtained = obtained
        self._units = {each.unit.id: each for each in catalog.units.values()}
        self._declared = {each.behavior.id: each for each in catalog.declared}
        self._tools = Teams(catalog, lambda *_: True).tools_of(agent)
        self._places = Sealing(simulator, file, harness, obtained).places()

    def plans_for(self, behavior: Behavior) -> Sequence[Plan]:
        if behavior.unit_id is None:
            declared = self._declared[behavior.id]
            return [
                self._handoff(declared) if behavior.type is BehaviorType.HANDOFF else self._pause(declared)
            ]
        entry = self._units[behavior.unit_id]
        branch = next((each for each in entry.branches if each.behavior.id == behavior.id), None)
        if entry.unit.kind is UnitKind.TOOL:
            return list(self._dispatches(entry))
        if self._harness.route and entry.unit.kind in (UnitKind.ROUTER, UnitKind.NODE):
            return list(self._routes(entry, branch, behavior))
        return [self._trip(entry, branch)]

    def _steering(self, entry: UnitEntry, branch: Branch | None) -> Steering | None:
        if self._places is None:
            return None
        goal = Goal(entry, branch)
        tools = (each for each in self._units.values() if each.unit.kind is UnitKind.TOOL)
        seeds = seeds_within(self._simulator, self._file, self._harness, self._obtained, goal, tools)
        return steering_to(self._simulator, goal, seeds)

    def _steered(self, plan: Plan, steering: Steering) -> Plan:
        context = steering.context(self._harness.context)
        parts = plan.parts | ({"CONTEXT": context} if context else {})
        given = steering.found.draft.arguments
        parts |= {name.upper(): given[name] for name in self._harness.supplied if name in given}
        entry, branch = steering.goal.entry, steering.goal.branch
        return plan._replace(
            parts=parts,
            steering=mocks_of(steering.found.draft, *parts.values()),
            under_test=entry.definition,
            watched=[entry],
            is_credited=partial(is_verified_by, entry=entry, branch=branch),
        )

    def _handoff(self, handoff: Declared) -> Plan:
        source, target, harness = handoff.behavior.subject, handoff.target, self._harness
        tool = min(handoff.names - {target}, default="")
        script = (not tool and harness.delegation) or harness.handoff
        is_in_team = any(each.name == target for each in self._agent.steps)
        parts = {"NAME": tool or target, "ARGUMENTS": {}, "SOURCE": source, "TARGET": target}
        return Plan(
            identifier("test", source, "hands off to", target),
            script,
            {name: literal(each) for name, each in parts.items()},
            Scene(target=target),
            is_credited=partial(_expects, target),
            todo=f"run the team that holds {target}" if harness.members and tool and not is_in_team else "",
        )

    def _dispatches(self, entry: UnitEntry) -> Iterator[Plan]:
        """The tool's own code runs, so that what comes back shows that it was this tool."""
        tool = entry.unit.subject
        parts = {"NAME": literal(tool), "ARGUMENTS": _OPEN, "TEXT": _OPEN}
        name, todo = (
            identifier("test", self._agent.name, "dispatches", tool),
            f"give {tool} arguments that work",
        )
        plan, plans = Plan(name, self._harness.dispatch, parts, Scene(tool), todo=todo), []
        for steering in ways_through(entry, partial(self._steering, entry)):
            text = steering.wording(tool)
            if text and not steering.raising and (arguments := _data(steering.arguments)):
                filled = plan._replace(parts=parts | {"ARGUMENTS": arguments, "TEXT": literal(text)}, todo="")
                plans.append(self._steered(filled, steering)._replace(is_credited=partial(_calls, entry)))
        for each in plans or [plan]:
            yield from self._at_each_step(each, entry) if self._harness.route else [each]

    def _at_each_step(self, plan: Plan, tool: UnitEntry) -> Iterator[Plan]:
        """In a graph, a message leads from the step that asks the model to the one that holds the tool."""
        for source, step in ways_to(self._agent, tool.unit.id) or [("", "")]:
            parts = plan.parts | {"SOURCE": literal(source), "STEP": literal(step)}
            todo = plan.todo or ("" if step else "name the step that runs it")
            yield plan._replace(parts=parts, scene=Scene(plan.scene.tool, "", source, step), todo=todo)

    def _pause(self, approval: Declared) -> Plan:
        step, when = approval.target, "after" if " after " in approval.behavior.description else "before"
        tool = next((each for each in self._tools if step in each.names), None)
        plan = Plan(
            identifier("test", self._agent.name, "pauses", when, step),
            self._harness.pauses.get(when, ""),
            {"NAME": literal(step), "ARGUMENTS": _OPEN},
            is_credited=lambda trace: bool(trace.runs),
        )
        if self._harness.route:
            return plan
        arguments = example_arguments(self._simulator, tool.definition, self._file.path) if tool else {}
        ways = {each.behavior_id for each in self._agent.edges if each.source == step}
        asks = [
            each for each in self._units.values() if any(way.behavior.id in ways for way in each.branches)
        ]
        steering = next(
            (self._steering(each, way) for each in asks for way in each.branches if _asks(way)), None
        )
        if steering:
            given = next(
                (each for each in map(steering.named, ("args", "arguments", "params")) if each), None
            )
            chosen = steering.arguments if given is None else as_mapping(given)
            arguments |= {name: each for name, each in chosen.items() if name in arguments}
        data = _data(arguments) if tool and (steering or not asks) else None
        todo = "" if data else f"have the model make a call that waits at {step}"
        return plan._replace(parts=plan.parts | {"ARGUMENTS": data or _OPEN}, scene=Scene(step), todo=todo)

    def _routes(self, entry: UnitEntry, branch: Branch | None, behavior: Behavior) -> Iterator[Plan]:
        """A router runs as the state is written. A step that picks its own successor runs by itself."""
        edges = [each for each in self._agent.edges if each.behavior_id == behavior.id]
        step = edges[0].source if edges else entry.unit.subject
        targets = [each.target for each in edges if each.source == step]
        is_router = entry.unit.kind is UnitKind.ROUTER
        words = ("goes to", *targets) if targets else ("pauses",)
        script = (
            self._harness.route
            if is_router
            else self._harness.jump
            if edges
            else self._harness.pauses["inside"]
        )
        ends = {(each.source, each.target) for each in edges}
        alike = [each.behavior_id for each in self._agent.edges if (each.source, each.target) in ends]
        steering = self._steering(entry, branch)
        state = next(iter(steering.found.draft.arguments.values()), None) if steering else None
        state = state and with_real_messages(state)
        # A class may validate its fields, and messages are converted.
        checked = as_mapping(state).get("messages", literal([])) if isinstance(state, ast.Dict) else state
        is_plain = checked is not None and not any(map(is_mock, ast.walk(checked)))
        todo = "" if is_plain else f"give a state on which {behavior.subject} {behavior.description}"
        plan = Plan(
            _numbered(identifier("test", step, *words), behavior.id, alike),
            script,
            {
                "STATE": state or _OPEN,
                "STEP": literal(step),
                "TARGETS": literal(tuple(each for each in targets if each != END)),
            },
            todo=todo,
        )
        earlier = [each.source for each in self._agent.edges if each.target == step and not is_router]
        for source in dict.fromkeys([step, *earlier]):
            scene = Scene(source=source, step="" if is_router else step)
            placed = plan._replace(parts=plan.parts | {"SOURCE": literal(source)}, scene=scene)
            yield self._steered(placed, steering) if steering else placed

    def _trip(self, entry: UnitEntry, branch: Branch | None) -> Plan:
        trips, subject = self._harness.trips, entry.unit.subject
        held_by = (self._places or {}).get(entry.definition, ())
        keys = [re.sub("^a(?=after|before|wrap)", "", each) for each in held_by]
        maker = last_name(branch.outcome.value) if branch and branch.outcome.value else ""
        script = next(
            (trips[each] for key in keys for each in (f"{key} {maker}", key) if each in trips), None
        )
        guarded = min(
            (each.protects for each in self._agent.guards if each.behavior_id == entry.unit.id), default=""
        )
        open_parts = dict.fromkeys(("TEXT", "OUTPUT", "NAME", "ARGUMENTS", "REFUSAL"), _OPEN)
        own, alike = (
            branch.behavior.id if branch else "",
            [each.behavior.id for each in filter(is_trouble, entry.branches)],
        )
        about = branch.behavior.description if branch else "refuses"
        plan = Plan(
            _numbered(identifier("test", subject, "stops", guarded or self._agent.name), own, alike),
            script or next(iter(trips.values())),
            open_parts,
            todo=f"give an input on which {subject} {about}",
        )
        steering = self._steering(entry, branch) if script else None
        if not (script and steering):
            return plan
        steering, decoded = steering.without_decoding() if guarded else (steering, {})
        tool, arguments = (
            self._refused_call(steering, guarded, decoded) if "NAME" in script else ("", literal({}))
        )
        last = list(steering.arguments.values())[-1:]
        output = _data(last[0]) if last and isinstance(last[0], ast.Call) and not is_mock(last[0]) else None
        refusal, raising = steering.wording(tool, steering.text), steering.raising
        parts = {
            "TEXT": (guarded and steering.named("output")) or literal(steering.text),
            "OUTPUT": output or literal(steering.text),
            "NAME": literal(tool),
            "ARGUMENTS": arguments or _OPEN,
            "REFUSAL": literal(refusal),
        }
        if raising and last_name(raising.args[0]) not in self._harness.retry_errors:
            script, parts["RAISES"] = _expecting_error(script), raising
        is_known = (
            arguments is not None and (refusal or "REFUSAL" not in script) and (tool or "NAME" not in script)
        )
        plan = plan._replace(
            script=script, parts=parts, scene=Scene(tool), todo="" if is_known else plan.todo
        )
        return self._steered(plan._replace(stays_on=("output_type",) if output else ()), steering)

    def _refused_call(
        self, steering: Steering, guarded: str, decoded: dict[str, ast.expr]
    ) -> tuple[str, ast.expr | None]:
        """The tool that the guardrail is on or looks for, or else any, with the arguments to refuse."""
        named = guarded or getattr(steering.named("name"), "value", None)
        given = decoded or as_mapping(steering.named("args"))
        words = str(getattr(steering.named("tool_arguments"), "value", "")).removeprefix("{}").strip()
        fitting = sorted(
            self._tools,
            key=lambda each: (named not in each.names, -len(given.keys() & each.definition.words)),
        )
        if not fitting:
            return "", None
        arguments = example_arguments(self._simulator, fitting[0].definition, self._file.path)
        if words:
            # It searches the arguments' JSON, so any text among them can hold the words.
            texts = [name for name, each in arguments.items() if type(getattr(each, "value", None)) is str]
            given = {name: literal(words) for name in texts[-1:]}
        return fitting[0].unit.subject, _data(arguments | given)


def ways_to(graph: Agent, tool_id: str) -> list[tuple[str, str]]:
    """The ends of each edge into a step that holds a tool."""
    steps = {each.name for each in graph.steps if each.behavior_id == tool_id}
    return [(each.source, each.target) for each in graph.edges if each.target in steps]


def _numbered(name: str, behavior_id: str, alike: list[str]) -> str:
    """Outcomes that would share a test's name keep their own number, whichever of them is drafted first."""
    position = alike.index(behavior_id) if behavior_id in alike else 0
    return f"{name}_{position + 1}" if position else name


def _data(value: ast.expr | Mapping[str, ast.expr]) -> ast.expr | None:
    return literal(data.value) if (data := as_data(value)) else None


def _asks(branch: Branch) -> bool:
    return branch.outcome.label == "True"


def _expecting_error(script: str) -> str:
    run = (each for each in ast.parse(script).body if not isinstance(each, ast.Assert))
    return ast.unparse(ast.With([ast.withitem(ast.Name("RAISES"))], [*map(_unassigned, run)], lineno=0))


def _unassigned(statement: ast.stmt) -> ast.stmt:
    """The run gives no result."""
    if isinstance(statement, ast.With):
        return ast.With(statement.items, [*map(_unassigned, statement.body)], lineno=0)
    is_run = isinstance(statement, ast.Assign) and "AGENT" in ast.unparse(statement)
    return ast.Expr(statement.value) if isinstance(statement, ast.Assign) and is_run else statement


def _expects(name: str, trace: Trace) -> bool:
    return any(name in each.expected for each in trace.runs)


def _calls(entry: UnitEntry, trace: Trace) -> bool:
    is_run = any(each.function == entry.definition.key for each in trace.calls)
    return is_run and (_expects(entry.unit.subject, trace) or is_verified_by(trace, entry, None))
