"""LlamaIndex's workflows: steps that take and give events. The package `workflows` is the same code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Final

from evalgap.frameworks.kit.agent_spec import attach
from evalgap.frameworks.kit.agents import become_holder, each_of, start_holding
from evalgap.frameworks.kit.framework import Framework
from evalgap.frameworks.kit.parts import Link, Step, declare_part
from evalgap.frameworks.kit.teams import raised_or_reported, run_team
from evalgap.frameworks.kit.tools import decorator
from evalgap.frameworks.kit.walks import START, Walk, for_each, handed_on
from evalgap.frameworks.kit.workflows import (
    RESULT,
    call_step,
    classes_in,
    look_up,
    mapping_of,
    result_of,
    retried,
    run_workflow,
    sent_by,
)
from evalgap.frameworks.llama_index import NAME
from evalgap.interpreter.execution import calls, containers, handlers, objects, stores
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.stdlib.records import MODEL
from evalgap.interpreter.values import MISSING, UNKNOWN, Many, Value, hidden, join, present
from evalgap.interpreter.values.entities import (
    Call,
    Class,
    Function,
    Instance,
    LibraryClass,
    Manager,
    is_a,
    lineage_of,
    own_members,
    unwrapped,
)

LIBRARY: Final = Library()


def _spellings(name: str) -> tuple[str, str]:
    return f"llama_index.core.workflow:{name}", f"workflows:{name}"


WORKFLOW: Final = LIBRARY.define(*_spellings("Workflow"))
CONTEXT: Final = LIBRARY.define(*_spellings("Context"))
TEST_RUNNER: Final = LIBRARY.define(*_spellings("WorkflowTestRunner"))
EVENT: Final = LIBRARY.define(*_spellings("Event"), base=MODEL, is_closed=True)
START_EVENT, STOP_EVENT, FAILURE, _, _ = (
    LIBRARY.define(*_spellings(f"{name}Event"), base=EVENT, is_closed=True)
    for name in ("Start", "Stop", "StepFailed", "InputRequired", "HumanResponse")
)
HANDLER: Final = LibraryClass("WorkflowHandler", RESULT)
STORE: Final = LibraryClass("StateStore")
WAITING: Final = LibraryClass("WaitingForEvent")
_OPTIONS: Final = hidden("step options")
_STOP: Final = "\1stop"

EVENT.method("get")(lambda vm, call: look_up(vm, vm.new_dict(dict(call.this.vars)), call))


@STOP_EVENT.method("__init__")
def _init_stop(vm: Machine, call: Call) -> Value:
    given = {"result": call.get(0, "result")} | call.kwargs
    return MODEL.methods["__init__"](vm, Call([], given, call.this, call.is_open))


@dataclass(frozen=True, slots=True)
class _Step:
    function: Value
    options: dict[str, Value]
    parameters: dict[str, list[Value]]
    """Each with the classes in its annotation."""
    gives: list[Value]

    @property
    def takes(self) -> list[Value]:
        return [cls for classes in self.parameters.values() for cls in classes if EVENT in lineage_of(cls)]

    def accepts(self, cls: Value) -> bool:
        fitting = lineage_of(cls) if self.options.get("accept_event_subclasses") else [cls]
        return any(each in self.takes for each in fitting)


def _step(vm: Machine, decorated: Value, name: Value, options: Call) -> Value:
    if function := unwrapped(decorated):
        vm.heap.write(function, _OPTIONS, vm.new_dict(dict(options.kwargs)))
        declare_part(vm, Step(function), NAME)
        if type(owner := options.get(None, "workflow")) is Class:
            vm.heap.write(owner, function.definition.node.name, decorated)
    return decorated


LIBRARY.function(*_spellings("step"), *_spellings("catch_error"))(decorator(_step))


def _steps(vm: Machine, workflow: Instance) -> dict[str, _Step]:
    return {
        name: _read_step(vm, workflow, name, function)
        for name, member in own_members(workflow.cls).items()
        if (function := unwrapped(member)) and _OPTIONS in function.vars
    }


def _read_step(vm: Machine, workflow: Instance, name: str, function: Function) -> _Step:
    options, definition = dict(containers.pairs_of(vm, function.vars[_OPTIONS])), function.definition
    parameters = {each.arg: classes_in(vm, each.annotation, function) for each in definition.parameters}
    bound = function if "workflow" in options else objects.get_attribute(vm, workflow, name)
    return _Step(bound, options, parameters, classes_in(vm, definition.node.returns, function))


def _successors(steps: dict[str, _Step]) -> dict[str, list[str]]:
    def taking(classes: Sequence[Value]) -> list[str]:
        return [name for name, step in steps.items() if any(map(step.accepts, classes))]

    starts = [cls for step in steps.values() for cls in step.takes if START_EVENT in lineage_of(cls)]
    return {START: taking(starts)} | {name: taking(step.gives) for name, step in steps.items()}


@WORKFLOW.method("__init__")
def _init_workflow(vm: Machine, call: Call) -> Value:
    this = call.this
    become_holder(vm, this, "graph", NAME, this.cls.name)
    start_holding(vm, this, None, NAME)
    steps = _steps(vm, this)
    links = [
        Link(source, target, source == START or len(steps[source].gives) == 1)
        for source, targets in _successors(steps).items()
        for target in targets
    ]
    attach(vm, this, [*(Step(each.function) for each in steps.values()), *links], NAME)


class _Run:
    """Takes some events as far as they lead. One that is sent in from outside starts another such."""

    def __init__(self, vm: Machine, context: Instance) -> None:
        self.vm, self.context = vm, context
        self.steps = _steps(vm, context.vars["workflow"])
        self.successors = _successors(self.steps)
        self.walk = Walk(vm, context.vars["workflow"], self.successors)

    def run(self, first: Value) -> Value:
        vm, context = self.vm, self.context

        def walk() -> list[Value]:
            self.walk.run(first, self._step, lambda steps: ((), ()) if _STOP in steps else (steps, ()))
            return [context.vars.get("result"), *containers.items_of(vm, context.vars["stream"])]

        vm.heap.write(context, "outbox", vm.new_list(()))
        run = partial(run_workflow, vm, context.vars["workflow"], walk)
        outcome = handlers.converting(vm, run, lambda error: vm.heap.write(context, "error", error))
        vm.heap.write(context, "outbox", MISSING)
        return outcome

    def route(self, source: str, event: Value) -> Value:
        return self.vm.each(event, partial(self._route, source))

    def _route(self, source: str, event: Value) -> Value:
        if event is None:
            return ()
        if is_a(event, EVENT):
            takers = [name for name, step in self.steps.items() if step.accepts(event.cls)]
            return (
                (_STOP,) if is_a(event, STOP_EVENT) else tuple(self.walk.to(each, event) for each in takers)
            )
        others = [each for each in self.steps if each not in self.successors[START]]
        return join(
            [(_STOP,), *((self.walk.to(each, event),) for each in self.successors.get(source) or others)]
        )

    def _step(self, name: str, event: Value) -> Value:
        vm, context, step = self.vm, self.context, self.steps[name]
        given = {
            parameter: context if CONTEXT in classes else handed_on(vm, event)
            for parameter, classes in step.parameters.items()
            if CONTEXT in classes or any(cls in step.takes for cls in classes)
        }
        vm.heap.write(context, "step", name)
        vm.heap.write(context, "outbox", vm.new_list(()))

        def on_error(error: Value) -> Value:
            if handlers.catches(vm, WAITING, error):
                vm.heap.write(context, "waiter", (name, event))
                return ()
            catchers = [
                each
                for each, other in self.steps.items()
                if other.accepts(FAILURE) and each != name
                if name in (each_of(vm, other.options.get("for_steps")) or [name])
            ]
            if not catchers:
                vm.throw(error)
            failure = vm.new_instance(
                FAILURE, step_name=name, input_event=event, exception=error, attempts=UNKNOWN
            )
            return vm.lift(lambda _: (self.walk.to(catchers[0], failure),), error)

        attempts = 1 if step.options.get("retry_policy") is None else UNKNOWN
        run = partial(retried, vm, attempts, partial(call_step, vm, step.function, supplied=given))
        return handlers.converting(vm, run, on_error, partial(self._finish, name))

    def _finish(self, name: str, result: Value) -> Value:
        vm, context = self.vm, self.context
        events = [*sent_by(vm, result, context.vars["outbox"]), result]

        def emit(event: Value) -> Value:
            event = self.walk.caused(event)
            vm.each(event, lambda each: self._keep(each, event))
            return self.route(name, event)

        return for_each(vm, events, lambda each: emit(present(each)))

    def _keep(self, event: Value, marked: Value) -> None:
        """The event that stops a run holds its result. That one, and a request for input, are streamed."""
        vm, context = self.vm, self.context
        own = vm.lift(lambda each: each, marked)
        if is_a(event, STOP_EVENT) or not (event is None or is_a(event, EVENT)):
            is_custom = is_a(event, STOP_EVENT) and event.cls is not STOP_EVENT
            vm.heap.write(context, "result", own if is_custom else objects.get_attribute(vm, own, "result"))
        is_request = is_a(event, EVENT) and not any(each.accepts(event.cls) for each in self.steps.values())
        if is_request:
            vm.each(context.vars["stream"], lambda stream: containers.extend(vm, stream, [own]))


@WORKFLOW.method("run")
def _run(vm: Machine, call: Call) -> Value:
    this, options = call.this, dict(call.kwargs)
    context, event = vm.plain(options.pop("ctx", call.get(0))), options.pop("start_event", call.get(1))
    if not is_a(context, CONTEXT):
        # One that was restored from saved data holds a state, and maybe steps under way, that are not known.
        state = {} if context is None else {"state": UNKNOWN, "is_restored": True}
        context = vm.new_instance(CONTEXT, **state)
    containers.update(vm, context, [("workflow", this), ("stream", vm.new_list(())), ("error", MISSING)])
    run = _Run(vm, context)
    if not all(step.takes for step in run.steps.values()):
        # Which events a step takes could not be read, so the run may reach any.
        return run_team(vm, this, on_error=raised_or_reported(vm))
    if event is None:
        starts = (cls for step in run.steps.values() for cls in step.takes if START_EVENT in lineage_of(cls))
        event = calls.invoke(vm, next(starts, START_EVENT), replace(call, args=[], kwargs=options))
    first: Value = run.route(START, event)
    if "is_restored" in context.vars or not run.successors[START]:
        first = join([first, *((run.walk.to(name, UNKNOWN),) for name in run.steps)])
    return result_of(vm, run.run(first), HANDLER, ctx=context)


@HANDLER.method("__await__", "result")
def _result(vm: Machine, call: Call) -> Value:
    state = call.this.vars["ctx"].vars
    error, result = state.get("error", MISSING), state.get("result", UNKNOWN)
    if error is MISSING:
        return result
    return vm.fork([lambda: vm.throw(error), *([lambda: result] if "result" in state else [])])


HANDLER.method("stream_events")(lambda vm, call: _stream(vm, call.this.vars["ctx"]))
HANDLER.getter("send_event")(lambda vm, this: objects.get_attribute(vm, this.vars["ctx"], "send_event"))


def _stream(vm: Machine, context: Instance) -> Value:
    """Events that are sent in while it is read may add to it."""
    events = containers.items_of(vm, context.vars["stream"])
    return vm.new_list([*events, *([] if "result" in context.vars else [Many(UNKNOWN)])])


@TEST_RUNNER.method("run")
def _run_in_test(vm: Machine, call: Call) -> Value:
    workflow = call.this.vars.get("workflow") or containers.get_item(vm, call.this.vars.get("args"), 0)
    options = {"start_event": call.get(0, "start_event"), "ctx": call.get(1, "ctx")}
    handler = calls.call_method(vm, workflow, "run", [], options)
    result, context = calls.finish(vm, handler), objects.get_attribute(vm, handler, "ctx")
    events = calls.call_method(vm, handler, "stream_events")
    collected = vm.new_list([Many(UNKNOWN), *containers.items_of(vm, events)])
    return result_of(vm, UNKNOWN, result=result, ctx=context, collected=collected)


@CONTEXT.method("send_event")
def _send_event(vm: Machine, call: Call) -> Value:
    context, event = call.this, call.get(0, "message", "event")
    if (outbox := context.vars.get("outbox", MISSING)) is not MISSING:
        vm.each(outbox, lambda each: containers.extend(vm, each, [event]))
    elif "stream" in context.vars:
        run = _Run(vm, context)
        vm.heap.write(context, "answer", event)
        waiters = [each for each in vm.choices(context.vars.get("waiter")) if type(each) is tuple]
        run.run(join([(run.walk.to(*each),) for each in waiters]) if waiters else run.route("", event))


@CONTEXT.method("write_event_to_stream")
def _write_event(vm: Machine, call: Call) -> Value:
    if stream := call.this.vars.get("stream"):
        vm.each(stream, lambda each: containers.extend(vm, each, [call.get(0, "ev")]))


@CONTEXT.method("wait_for_event")
def _wait(vm: Machine, call: Call) -> Value:
    """The step is run again from its start once the event has come."""
    context = call.this
    if (answer := context.vars.get("answer", MISSING)) is not MISSING or "stream" not in context.vars:
        vm.heap.write(context, "waiter", None)
        return UNKNOWN if answer is MISSING else answer
    if (request := call.get(1, "waiter_event")) is not None:
        _write_event(vm, Call([request], {}, context))
    return vm.throw(vm.new_instance(WAITING))


@CONTEXT.method("collect_events")
def _collect(vm: Machine, call: Call) -> Value:
    buffers, key = (
        mapping_of(vm, call.this, "buffers"),
        call.get(2, "buffer_id") or call.this.vars.get("step"),
    )
    earlier = look_up(vm, buffers, Call([key, ()], {}))
    events = (*containers.items_of(vm, earlier), call.get(0, "ev"))
    expected = containers.items_of(vm, call.get(1, "expected"))
    if Many in map(type, (*events, *expected)):
        containers.set_item(vm, buffers, key, (Many(join([present(each) for each in events])),))
        return join([None, vm.new_list(Many(present(each)) for each in events)])
    containers.set_item(vm, buffers, key, events if len(events) < len(expected) else ())

    def position(event: Value) -> int:
        cls = getattr(vm.plain(event), "cls", None)
        return expected.index(cls) if cls in expected else 0

    return None if len(events) < len(expected) else vm.new_list(sorted(events, key=position))


@CONTEXT.getter("store")
def _store(vm: Machine, context: Value) -> Value:
    if "state" not in context.vars:
        workflow = vm.plain(
            context.vars.get("workflow") or containers.get_item(vm, context.vars.get("args", UNKNOWN), 0)
        )
        steps = _steps(vm, workflow).values() if is_a(workflow, WORKFLOW) else ()
        typed = (
            classes[1] for each in steps for classes in each.parameters.values() if CONTEXT in classes[:-1]
        )
        cls = next(typed, None)
        vm.heap.write(context, "state", calls.call(vm, cls, []) if cls else vm.new_dict({}))
    return vm.new_instance(STORE, context=context)


def _state(store: Instance) -> Value:
    return store.vars["context"].vars["state"]


@STORE.method("get")
def _get(vm: Machine, call: Call) -> Value:
    path = vm.plain(call.get(0, "path"))

    def read(state: Value) -> Value:
        if type(path) is not str or "." in path:
            return UNKNOWN
        return (
            objects.get_attribute(vm, state, path)
            if isinstance(state, Instance)
            else look_up(vm, state, call)
        )

    return vm.lift(read, _state(call.this))


@STORE.method("set")
def _set(vm: Machine, call: Call) -> Value:
    path, value = vm.plain(call.get(0, "path")), call.get(1, "value")
    if type(path) is str and "." not in path:
        stores.set_attribute(vm, _state(call.this), path, value)
    else:
        vm.heap.write(call.this.vars["context"], "state", UNKNOWN)


STORE.method("get_state")(lambda vm, call: _state(call.this))
STORE.method("set_state")(
    lambda vm, call: vm.heap.write(call.this.vars["context"], "state", call.get(0, "state"))
)
STORE.method("clear")(lambda vm, call: vm.heap.write(call.this.vars["context"], "state", UNKNOWN))
STORE.method("edit_state")(lambda vm, call: Manager(lambda block: block(_state(call.this))))

FRAMEWORK: Final = Framework(NAME, {"workflows": ()}, "step catch_error", LIBRARY, has_common_name=True)
