"""Agno's workflows: steps in sequence, with conditions, routers, loops and parallel groups."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Final

from evalgap.frameworks.agno import AGENT, NAME
from evalgap.frameworks.kit.agent_spec import AgentSpec, agent_name, attach, define_agent, init_agent
from evalgap.frameworks.kit.agents import each_of, keep_settings
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.parts import Approval, Link, Member, Part, Step
from evalgap.frameworks.kit.teams import run_team
from evalgap.frameworks.kit.tools import class_name, name_of
from evalgap.frameworks.kit.walks import Frontier, Walk, either, for_each, handed_on, only_if
from evalgap.frameworks.kit.workflows import call_step, look_up, result_of, retried, run_member, run_workflow
from evalgap.interpreter import logic
from evalgap.interpreter.execution import containers, expressions, handlers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import UNKNOWN, Many, Seq, Unknown, Value, contents_of, join, present
from evalgap.interpreter.values.entities import Call, Instance, LibraryClass, is_a, unwrapped

LIBRARY: Final = Library()
WORKFLOW: Final = LIBRARY.define("agno:Workflow", base=AGENT)
STEP_INPUT: Final = LIBRARY.define("agno:StepInput")
STEP_OUTPUT: Final = LIBRARY.define("agno:StepOutput")
RUN_CONTEXT: Final = LibraryClass("RunContext")
_EXECUTORS: Final = ("agent", "team", "executor", "workflow")
_AGAIN: Final = "\1end of loop"


def _step_name(vm: Machine, step: Value) -> str:
    if function := unwrapped(step):
        return function.definition.node.name
    state = getattr(step, "vars", {})
    inner = next((state[key] for key in _EXECUTORS if state.get(key)), None)
    return (
        agent_name(vm, step)
        or name_of(vm, state.get("name"))
        or (_step_name(vm, inner) if inner else "a step")
    )


def _parts(vm: Machine, step: Value, name: str | None = None) -> Iterator[Part]:
    """A step of a workflow, with those inside it."""
    name = name or _step_name(vm, step)
    if unwrapped(step):
        yield Step(step, name)
    elif type(step) is Seq:
        yield from (part for each in each_of(vm, step) for part in _parts(vm, each))
    elif is_a(step, AGENT) or not isinstance(step, Instance):
        yield Member(step)
    else:
        state = step.vars
        for key in _EXECUTORS:
            if state.get(key):
                yield from _parts(vm, state[key], name)
        inner = {key: each_of(vm, state.get(key)) for key in ("args", "steps", "else_steps", "choices")}
        yield from (part for steps in inner.values() for each in steps for part in _parts(vm, each))
        first = {key: _step_name(vm, steps[0]) if steps else "the next step" for key, steps in inner.items()}
        routers = {
            "evaluator": (("True", first["steps"]), ("False", first["else_steps"])),
            "end_condition": (("True", "the next step"), ("False", first["steps"])),
            "selector": (),
        }
        yield from (Step(state.get(key), None, name, routes) for key, routes in routers.items())
        yield from (Link(name, _step_name(vm, each), is_certain=False) for each in inner["choices"])
        if _waits_for_a_person(step):
            yield Approval(name)


def _waits_for_a_person(step: Value) -> bool:
    state = getattr(step, "vars", {})
    return state.get("requires_confirmation") is True or bool(state.get("human_review"))


define_agent(WORKFLOW, AgentSpec(NAME, {"steps": _parts}, kind="graph"))


@WORKFLOW.method("__init__")
def _init_workflow(vm: Machine, call: Call) -> Value:
    init_agent(vm, call)
    names = [_step_name(vm, each) for each in each_of(vm, call.get(None, "steps"))]
    attach(vm, call.this, [Link(*pair) for pair in pairwise(names)], NAME)


@STEP_INPUT.method("__init__")
def _init_input(vm: Machine, call: Call) -> Value:
    unset = dict.fromkeys(("previous_step_content", "previous_step_outputs", "additional_data"))
    keep_settings(vm, call.this, unset | call.kwargs | {"input": call.get(0, "input")})


@STEP_OUTPUT.method("__init__")
def _init_output(vm: Machine, call: Call) -> Value:
    keep_settings(
        vm, call.this, {"content": None, "success": True, "error": None, "stop": False} | call.kwargs
    )


@STEP_INPUT.method("get_step_output")
def _step_output(vm: Machine, call: Call) -> Value:
    outputs = call.this.vars.get("previous_step_outputs", UNKNOWN)
    return None if outputs is None else look_up(vm, outputs, Call([call.get(0, "step_name")], {}))


@STEP_INPUT.method("get_step_content")
def _step_content(vm: Machine, call: Call) -> Value:
    return vm.lift(lambda each: each and objects.get_attribute(vm, each, "content"), _step_output(vm, call))


STEP_INPUT.method("get_input_as_string")(
    lambda vm, call: objects.to_text(vm, call.this.vars.get("input", UNKNOWN))
)


class _Run:
    def __init__(self, vm: Machine, workflow: Instance, call: Call) -> None:
        self.vm, self.workflow = vm, workflow
        self.given = {"input": call.get(0, "input"), "additional_data": call.get(None, "additional_data")}
        self.outputs = vm.new_dict({})
        self.progress = vm.new_dict({"last": None, "is_stopped": False})
        state = call.get(None, "session_state") or workflow.vars.get("session_state") or UNKNOWN
        self.supplied = {
            "session_state": state,
            "run_context": vm.new_instance(RUN_CONTEXT, session_state=state),
        }

    def content(self) -> Value:
        last = self.progress.vars["last"]
        return self.vm.lift(lambda each: each and objects.get_attribute(self.vm, each, "content"), last)

    def _input(self) -> Value:
        vm = self.vm
        earlier = {
            "previous_step_content": handed_on(vm, self.content()),
            "previous_step_outputs": self.outputs,
        }
        return vm.new_instance(STEP_INPUT, **self.given, **earlier)

    def chains(
        self,
        chains: Sequence[Sequence[Value]],
        pick: Callable[[list[Frontier]], Value] = lambda starts: starts[0],
        repeat: Callable[[Frontier], Value] | None = None,
    ) -> None:
        """Runs the sequences of steps that `pick` chooses, given the start of each."""
        vm = self.vm
        steps: dict[str, Value] = {}
        following: dict[str, Frontier] = {}
        starts = []
        for chain in chains:
            names = []
            for step in chain:
                name = _step_name(vm, step)
                steps[name := f"{name} {len(steps)}" if name in steps else name] = step
                names.append(name)
            following |= {name: (after,) for name, after in pairwise([*names, *([_AGAIN] if repeat else [])])}
            starts.append(tuple(names[:1]))
        walk = Walk(vm, self.workflow, following)

        def run_step(name: str, _: Value) -> Value:
            if repeat and name == _AGAIN:
                return repeat(starts[0])
            self._step(walk, steps[name], _step_name(vm, steps[name]))
            vm.heap.write(self.progress, "last", walk.caused(self.progress.vars["last"]))
            return only_if(vm, logic.negate(vm, self.progress.vars["is_stopped"]), following.get(name, ()))

        walk.run(pick(starts), run_step)

    def _step(self, walk: Walk, step: Value, name: str) -> None:
        vm, state = self.vm, getattr(step, "vars", {})
        kind = class_name(step).rpartition(".")[2]
        inner = [each for key in ("args", "steps") for each in each_of(vm, state.get(key))]
        if _waits_for_a_person(step):
            vm.heap.write(self.progress, "is_stopped", UNKNOWN)
        if kind == "Condition":
            verdict = logic.as_bool(vm, self._ask(state.get("evaluator", True), self._input()))
            branches = [inner, each_of(vm, state.get("else_steps"))]
            self.chains(branches, lambda starts: vm.lift(partial(either, *starts), verdict))
        elif kind == "Router":
            choices = each_of(vm, state.get("choices"))
            picked = self._ask(state.get("selector"), self._input(), step_choices=state.get("choices"))
            self.chains([each_of(vm, each) for each in choices], partial(self._chosen, choices, picked))
        elif kind == "Loop":
            self._loop(state, inner)
        elif kind == "Parallel":
            self._parallel(inner)
        elif kind == "Steps":
            self.chains([inner])
        else:
            self._execute(walk, step)
        # A step that has run before may be looked up by either output.
        last = self.progress.vars["last"]
        containers.update(vm, self.outputs, [(name, Many(last) if name in self.outputs.vars else last)])

    def _ask(self, decider: Value, given: Value, **more: Value) -> Value:
        """Text is an expression in another language, which is not read."""
        if type(decider) is bool:
            return decider
        is_unread = decider is None or type(decider) is str
        return UNKNOWN if is_unread else call_step(self.vm, decider, given, supplied=self.supplied | more)

    def _chosen(self, choices: list[Value], picked: Value, starts: list[Frontier]) -> Value:
        vm = self.vm

        def resolve(value: Value) -> Value:
            if type(value) is Seq and value not in choices:
                return for_each(vm, value.items, lambda item: vm.each(present(item), resolve))
            name = value if type(value) is str else _step_name(vm, value) if value in choices else None
            named = [
                start for each, start in zip(choices, starts, strict=True) if _step_name(vm, each) == name
            ]
            is_open = name is None and value is not None
            return join([(), *starts]) if is_open else next(iter(named), ())

        return vm.each(picked, resolve)

    def _loop(self, state: dict[str, Value], steps: list[Value]) -> None:
        vm, laps = self.vm, self.vm.new_dict({"done": 0})
        before, limit = self.progress.vars["last"], vm.plain(state.get("max_iterations", 3))

        def repeat(start: Frontier) -> Value:
            done = laps.vars["done"]
            vm.heap.write(laps, "done", done + 1 if type(done) is int else done)
            earlier = (present(self.outputs.vars.get(_step_name(vm, each), UNKNOWN)) for each in steps[:-1])
            outputs = vm.new_list([*earlier, self.progress.vars["last"]])
            is_over = state.get("end_condition") is not None and self._ask(state["end_condition"], outputs)
            is_last = done + 1 >= limit if type(done) is type(limit) is int else UNKNOWN

            def onward(verdict: Value) -> Value:
                if (
                    verdict is False
                    and is_last is False
                    and state.get("forward_iteration_output") is not True
                ):
                    vm.heap.write(self.progress, "last", before)
                return (
                    ()
                    if is_last is True
                    else either((), start, UNKNOWN if is_last and not verdict else verdict)
                )

            return vm.each(logic.as_bool(vm, is_over), onward)

        self.chains([steps], repeat=repeat)

    def _parallel(self, steps: list[Value]) -> None:
        vm, before, contents = self.vm, self.progress.vars["last"], []
        for step in steps:
            vm.heap.write(self.progress, "last", before)
            self.chains([[step]])
            contents += [UNKNOWN, objects.to_text(vm, self.content())]
        summary = expressions.join_text(vm, [*contents, UNKNOWN])
        vm.heap.write(self.progress, "last", self._output(summary))

    def _execute(self, walk: Walk, step: Value) -> None:
        vm, state = self.vm, {} if unwrapped(step) or is_a(step, AGENT) else getattr(step, "vars", {})
        executor = vm.plain(next((state[key] for key in _EXECUTORS if state.get(key)), step))

        def run() -> Value:
            if is_a(executor, WORKFLOW):
                return objects.get_attribute(vm, _run(vm, Call([self.content()], {}, executor)), "content")
            if is_a(executor, AGENT):
                return objects.get_attribute(vm, run_member(walk, executor), "content")
            result = call_step(vm, executor, self._input(), supplied=self.supplied)
            function = unwrapped(executor)
            return (
                containers.get_item(vm, result, -1)
                if function and function.definition.is_generator
                else result
            )

        def on_error(error: Value) -> Value:
            skip = partial(self._output, UNKNOWN, success=False, error=objects.to_text(vm, error))
            return logic.decide(vm, state.get("skip_on_failure", False), skip, lambda: vm.throw(error))

        retries = vm.plain(state.get("max_retries", 3))
        attempts = retries + 1 if type(retries) is int else UNKNOWN
        result = handlers.converting(vm, partial(retried, vm, attempts, run), on_error)
        output = vm.lift(lambda each: each if is_a(each, STEP_OUTPUT) else self._output(each), result)
        vm.heap.write(self.progress, "last", output)
        stops = vm.lift(lambda each: each.lost and UNKNOWN if type(each) is Unknown else False, result)
        verdicts = [self.progress.vars["is_stopped"], objects.get_attribute(vm, output, "stop"), stops]
        vm.heap.write(self.progress, "is_stopped", vm.plain(logic.any_of(vm, verdicts)))

    def _output(self, content: Value, **more: Value) -> Value:
        return self.vm.new_instance(
            STEP_OUTPUT, **{"success": True, "error": None} | more, content=content, stop=False
        )


@WORKFLOW.method("run", "arun", "print_response", "aprint_response")
def _run(vm: Machine, call: Call) -> Value:
    steps = vm.plain(call.this.vars.get("steps"))
    is_listed = type(steps) is Seq and Many not in map(type, contents_of(steps))
    if not (is_listed or class_name(steps).endswith(".Steps")):
        return run_team(vm, call.this, call.get(0, "input"))
    run = _Run(vm, call.this, call)

    def walk() -> list[Value]:
        run.chains([each_of(vm, steps)])
        return [
            objects.get_attribute(vm, present(each), "content") for _, each in run.outputs.entries() if each
        ]

    outcome = run_workflow(vm, call.this, walk)
    return outcome if call.get(None, "stream") else result_of(vm, outcome, content=run.content())


FRAMEWORK: Final = Framework(NAME, {"agno": ()}, "Workflow", LIBRARY)
