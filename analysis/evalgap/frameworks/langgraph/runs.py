"""The methods of a compiled LangGraph graph: running and streaming it, and its saved threads."""

from __future__ import annotations

from functools import partial
from typing import Final

from evalgap.frameworks.kit.agents import each_of, outcome_of, start_run
from evalgap.frameworks.kit.tools import holder_of
from evalgap.frameworks.kit.walks import START, then
from evalgap.frameworks.langchain import batched
from evalgap.frameworks.langgraph.builder import BRANCHES, BUILDER, GRAPH, NODES, ROUTERS, SCHEMA, Successor
from evalgap.frameworks.langgraph.stand_ins import noting_script
from evalgap.frameworks.langgraph.state import Schema
from evalgap.frameworks.langgraph.steps import (
    COMMAND,
    INTERRUPT,
    RUNNING,
    RUNTIME,
    UNKNOWN_OPTIONS,
    Running,
    call_node,
    note_unknown_options,
)
from evalgap.frameworks.langgraph.supersteps import PAUSED, GraphRun
from evalgap.interpreter import logic
from evalgap.interpreter.execution import calls, containers, objects
from evalgap.interpreter.library import Library
from evalgap.interpreter.machine import Machine
from evalgap.interpreter.values import (
    HOLDER,
    MISSING,
    OTHER_KEYS,
    UNKNOWN,
    Many,
    Map,
    Seq,
    Text,
    Unknown,
    Value,
    functions_in,
    hidden,
    join,
    present,
)
from evalgap.interpreter.values.entities import Call, Class, Function, Instance, LibraryClass, Native, is_a
from evalgap.interpreter.visits import AgentRun

LIBRARY: Final = Library()
NODE: Final = LibraryClass("PregelNode")
BRANCH: Final = LibraryClass("BranchSpec")
THREAD: Final = LibraryClass("Thread")
SNAPSHOT: Final = LibraryClass("StateSnapshot")
OUTPUT: Final = LibraryClass("GraphOutput")
OUTPUT.method("__getitem__")(lambda vm, call: containers.get_item(vm, call.this.vars["value"], call.get(0)))
_RUN_OPTIONS: Final = (
    "input inputs config context stream_mode print_mode output_keys interrupt_before interrupt_after "
    "durability checkpoint_during subgraphs debug version return_exceptions "
    "include_names include_types include_tags exclude_names exclude_types exclude_tags"
)
_TAKEN_FROM: Final = hidden("taken from")
_FOLLOWED_MODES: Final = ("values", "updates", "custom")


@GRAPH.method("with_config")
def _with_config(vm: Machine, call: Call) -> Value:
    config = _merged(vm, call.this.vars.get("config"), call.get(0, "config"), vm.new_dict(call.kwargs))
    return vm.heap.new(Instance(call.this.cls, call.this.vars | {"config": config}))


GRAPH.method("with_retry", "with_types")(lambda vm, call: call.this)


@GRAPH.method("copy")
def _copy(vm: Machine, call: Call) -> Value:
    changes = {key: present(each) for key, each in containers.pairs_of(vm, call.get(0, "update"))}
    if "nodes" in changes:
        nodes = containers.pairs_of(vm, changes.pop("nodes"))
        changes[NODES] = vm.new_dict({name: objects.get_attribute(vm, each, "func") for name, each in nodes})
    return vm.heap.new(Instance(call.this.cls, call.this.vars | changes))


def _merged(vm: Machine, *configs: Value) -> Map:
    merged, configurable = vm.new_dict({}), vm.new_dict({})
    for config in configs:
        pairs = containers.pairs_of(vm, config)
        containers.update(vm, merged, pairs)
        inner = dict(pairs).get("configurable", dict(pairs).get(OTHER_KEYS))
        containers.update(vm, configurable, containers.pairs_of(vm, present(inner)))
    vm.heap.write(merged, "configurable", configurable)
    # The library adds keys of its own.
    containers.update(vm, merged, [(OTHER_KEYS, Many(UNKNOWN))])
    return merged


def _config(vm: Machine, graph: Instance, given: Value) -> Map:
    outer = [each.config for each in vm.note(RUNNING)[-1:]]
    return _merged(vm, graph.vars.get("config"), *outer, given)


def _thread(vm: Machine, graph: Instance, config: Map, is_new_input: bool) -> Instance:
    """The saved thread that a config names, or else a new one, which is saved if there is a checkpointer."""
    owners = [graph, *(each.graph for each in vm.note(RUNNING))]
    saver = next((each for owner in owners if (each := vm.plain(owner.vars.get("checkpointer")))), None)
    configurable = config.vars["configurable"].vars
    thread_id = containers.key_of(vm, present(configurable.get("thread_id", UNKNOWN)))
    key = (THREAD, saver if isinstance(saver, Instance) else None, thread_id, holder_of(graph))
    # A subgraph starts afresh each time, unless it has a checkpointer of its own.
    is_remembered = saver and (not is_new_input or graph.vars.get("checkpointer"))
    saved = [each for each in vm.choices(vm.patched.vars.get(key)) if isinstance(each, Instance)]
    if saved and is_remembered and "checkpoint_id" not in configurable:
        return saved[-1]
    state, answers = Schema(vm, graph.vars.get(SCHEMA)).empty(), vm.new_dict({"given": (), "used": 0})
    thread = vm.new_instance(
        THREAD, state=state, mail=vm.new_dict({}), next=MISSING, interrupts=(), answers=answers
    )
    vm.heap.write(vm.patched, key, thread)
    return thread


def _runtime(vm: Machine, graph: Instance, call: Call, run: GraphRun) -> Instance:
    def write(vm: Machine, call: Call) -> Value:
        return run.emit("custom", run.walk.caused(call.get(0)))

    outer = vm.note(RUNNING)[-1].runtime.vars if vm.note(RUNNING) else {}
    context, schema = (
        call.get(None, "context") or outer.get("context"),
        vm.plain(graph.vars.get("context_schema")),
    )
    if type(context) is Map and type(schema) is Class:
        context = calls.call(
            vm, schema, [], {key: present(each) for key, each in context.entries() if type(key) is str}
        )
    store, previous = graph.vars.get("store") or outer.get("store"), run.thread.vars.get("previous")
    return vm.new_instance(
        RUNTIME, context=context, store=store, stream_writer=Native(write), previous=previous
    )


def _run(vm: Machine, call: Call, modes: list[str]) -> tuple[GraphRun, AgentRun]:
    graph, given, running = call.this, call.get(0, "input"), vm.note(RUNNING)
    config, command = _config(vm, graph, call.get(1, "config")), vm.plain(given)
    goes_on = command is None or is_a(command, COMMAND)
    is_inner_resumed = bool(running) and running[-1].is_resumed
    thread = _thread(vm, graph, config, not (goes_on or is_inner_resumed))
    if is_inner_resumed and not goes_on:
        goes_on = thread.vars["next"] is not MISSING and bool(logic.truth(vm, thread.vars["next"]))
        thread = thread if goes_on else _thread(vm, graph, config, True)
    limit = vm.plain(config.vars.get("recursion_limit"))
    run = GraphRun(vm, graph, thread, call.kwargs | {"modes": modes, "limit": limit})
    owners = (getattr(present(each), "vars", {}).get(_TAKEN_FROM) for each in run.nodes.vars.values())
    for owner in dict.fromkeys(filter(None, owners)):
        # To run one of a graph's steps in another is to run a part of that graph.
        start_run(vm, Instance(GRAPH, {HOLDER: owner}), [])
    agent_run = start_run(vm, graph, [])
    agent_run.names |= {name: functions_in([present(run.nodes.vars[name])], 2) for name in run.names}
    _doubt_unknown_options(vm, graph, call)
    answers = running[-1].answers if running else thread.vars["answers"]
    running.append(Running(graph, config, _runtime(vm, graph, call, run), answers, goes_on))
    try:
        with noting_script(vm, agent_run):
            run.run(_resume(vm, run, command) if goes_on else run.start(given), goes_on)
    finally:
        running.pop()
    if running:
        _pause_outer_graph(vm, thread)
    return run, agent_run


def _doubt_unknown_options(vm: Machine, graph: Instance, call: Call) -> None:
    own = vm.new_instance(GRAPH)
    note_unknown_options(vm, own, call, _RUN_OPTIONS)
    for each in (graph, own):
        for option in containers.items_of(vm, each.vars.get(UNKNOWN_OPTIONS, ()))[:1]:
            name = vm.plain(containers.get_item(vm, present(option), 0))
            reason = f"this graph runs with the option `{name}`, and what that does is not known"
            vm.doubt(reason, functions=functions_in([graph, own]))


def _resume(vm: Machine, run: GraphRun, command: Value) -> Value:
    first = run.thread.vars["next"]
    if first is MISSING and not (is_a(command, COMMAND) and command.vars["resume"] is None):
        # It was saved by a run that was not seen, and so may be anywhere.
        run.schema.apply(run.state, [(OTHER_KEYS, Many(UNKNOWN))])
        first = join([(name,) for name in run.names] or [()])
    if not is_a(command, COMMAND):
        return first
    run.schema.apply(run.state, run.schema.changes_in(command.vars["update"]))
    answers, answer = vm.note(RUNNING)[-1].answers, command.vars["resume"]
    keys = [key for key, _ in answer.entries()] if type(answer) is Map else []
    is_by_interrupt_id = bool(keys) and all(key is OTHER_KEYS or type(key) is Text for key in keys)
    added = [Many(present(each)) for each in answer.vars.values()] if is_by_interrupt_id else [answer]
    if answer is not None:
        vm.heap.write(answers, "given", (*containers.items_of(vm, answers.vars["given"]), *added))
    return then(vm, run.onward(START) if first is MISSING else first, run.steps(command.vars["goto"], None))


def _pause_outer_graph(vm: Machine, thread: Instance) -> None:
    def pause() -> None:
        requests = [present(each) for each in containers.items_of(vm, thread.vars["interrupts"])]
        value = objects.get_attribute(vm, join(requests or [UNKNOWN]), "value")
        vm.throw(vm.lift(lambda each: vm.new_instance(INTERRUPT, value=each), value))

    logic.decide(vm, thread.vars["next"], pause, lambda: None)


def _is_recursive(vm: Machine, graph: Instance) -> bool:
    return any(each.graph is graph for each in vm.note(RUNNING))


@GRAPH.method("invoke", "ainvoke")
def _invoke(vm: Machine, call: Call) -> Value:
    if _is_recursive(vm, call.this):
        return UNKNOWN
    if call.get(None, "stream_mode") not in (None, "values"):
        return _stream(vm, call)
    run, _ = _run(vm, call, [])
    output_schema = call.this.vars.get("output_schema")
    result = (Schema(vm, output_schema) if output_schema else run.schema).values(run.state)
    interrupts = run.thread.vars["interrupts"]
    if "output_keys" in call.kwargs and type(key := call.kwargs["output_keys"]) is str:
        return containers.get_item(vm, result, key)
    if call.get(None, "version") == "v2":
        return vm.new_instance(OUTPUT, value=result, interrupts=interrupts)
    if (is_paused := logic.truth(vm, interrupts)) is False:
        return result
    requests = [vm.new_list(containers.items_of(vm, each)) for each in vm.choices(interrupts) if each != ()]
    entry = vm.lift(lambda _: join(requests), containers.get_item(vm, join(requests), 0))
    pairs = containers.pairs_of(vm, result) if all(type(each) is Map for each in vm.choices(result)) else []
    paused = vm.new_dict(dict(pairs) | {"__interrupt__": entry if is_paused else Many(entry)})
    return paused if is_paused or pairs else join([paused, result])


@GRAPH.method("batch", "abatch")
def _batch(vm: Machine, call: Call) -> Value:
    config = UNKNOWN if type(call.get(1, "config")) is Seq else call.get(1, "config")
    return batched(vm, call, lambda given: _invoke(vm, Call([given, config], {}, call.this)))


@GRAPH.method("stream", "astream")
def _stream(vm: Machine, call: Call) -> Value:
    setting = vm.plain(call.get(None, "stream_mode")) or "updates"
    modes = each_of(vm, setting)
    is_followed = all(mode in _FOLLOWED_MODES for mode in modes) and not call.get(None, "subgraphs")
    if not is_followed or _is_recursive(vm, call.this):
        return _stream_events(vm, call)

    def shaped(pair: Value) -> Value:
        mode, chunk = (containers.get_item(vm, pair, position) for position in (0, 1))
        if call.get(None, "version") == "v2":
            return vm.new_dict({"type": mode, "ns": (), "data": chunk, "interrupts": UNKNOWN})
        return chunk if type(setting) is str else (mode, chunk)

    chunks = _run(vm, call, modes)[0].chunks.items
    return vm.new_list(Many(shaped(each.value)) if type(each) is Many else shaped(each) for each in chunks)


@GRAPH.method("stream_events", "astream_events", "astream_log")
def _stream_events(vm: Machine, call: Call) -> Value:
    """A stream whose shape is not followed. The wording of any update may be found in it."""
    if _is_recursive(vm, call.this):
        return UNKNOWN
    runs, visits = len(vm.runs), len(vm.visits)
    run, agent_run = _run(vm, call, ["updates"])
    agent_run.names |= {name: held for each in vm.runs[runs:] for name, held in each.names.items()}
    for visit in vm.visits[visits:]:
        visit.by_agent = True
    chunks = (containers.get_item(vm, present(each), 1) for each in run.chunks.items)
    updates = [present(update) for each in chunks for _, update in containers.pairs_of(vm, each)]
    events = outcome_of(vm, agent_run, updates)
    return events if call.get(None, "version") == "v3" else vm.new_list([Many(events)])


@GRAPH.method("get_state", "aget_state")
def _get_state(vm: Machine, call: Call) -> Value:
    config = _config(vm, call.this, call.get(0, "config"))
    thread = _thread(vm, call.this, config, False).vars
    if thread["next"] is MISSING:
        return UNKNOWN

    def shown(frontier: Value) -> Value:
        if type(frontier) is not tuple:
            return UNKNOWN
        paused = tuple(each.removeprefix(PAUSED) for each in frontier if each.startswith(PAUSED))
        steps = (each.partition("\0")[0] for each in set(frontier) if not each.startswith("\1"))
        return paused or tuple(sorted(steps))

    interrupts = thread["interrupts"]
    waiting = vm.lift(shown, thread["next"])
    task = partial(vm.new_instance, SNAPSHOT, interrupts=interrupts)
    tasks = vm.lift(
        lambda names: tuple(task(name=each) for each in names) if type(names) is tuple else names, waiting
    )
    values = Schema(vm, call.this.vars.get(SCHEMA)).values(thread["state"])
    return vm.new_instance(
        SNAPSHOT, values=values, next=waiting, tasks=tasks, interrupts=interrupts, config=config
    )


@GRAPH.method("update_state", "aupdate_state")
def _update_state(vm: Machine, call: Call) -> Value:
    graph, config = call.this, _config(vm, call.this, call.get(0, "config"))
    thread = _thread(vm, graph, config, False)
    run = GraphRun(vm, graph, thread, {})
    values, goto = call.get(1, "values"), ()
    if is_a(command := vm.plain(values), COMMAND):
        values, goto = command.vars["update"], run.steps(command.vars["goto"], None)
    run.schema.apply(run.state, run.schema.changes_in(values))
    # The update counts as that of the node that ran last, unless it is given another.
    writer = call.get(2, "as_node") or thread.vars.get("last", START if type(call.get(0)) is Map else UNKNOWN)

    def onward(name: Value) -> Value:
        return then(vm, run.onward(name), goto) if type(name) is str else MISSING

    is_in_node = (
        "as_node" not in call.kwargs and len(call.args) < 3 and logic.truth(vm, thread.vars["interrupts"])
    )
    if not is_in_node:
        names = logic.constants(vm, writer)
        vm.heap.write(
            thread, "next", vm.fork([partial(onward, name) for name in names]) if names else MISSING
        )
        vm.heap.write(thread, "interrupts", ())
    return config


@GRAPH.getter("nodes")
@BUILDER.getter("nodes")
def _nodes(vm: Machine, this: Value) -> Value:
    """Each node as an object that a test can run by itself."""

    def wrapped(action: Value) -> Value:
        if type(action) is Many:
            return Many(wrapped(action.value))
        part = "bound" if is_a(this, GRAPH) else "runnable"
        vm.heap.write(runnable := _runnable(vm, action), _TAKEN_FROM, holder_of(this))
        return vm.new_instance(NODE, func=action, **{part: runnable})

    nodes = {name: wrapped(each) for name, each in containers.pairs_of(vm, this.vars.get(NODES))}
    return vm.new_dict({START: UNKNOWN} | nodes if is_a(this, GRAPH) else nodes)


def _runnable(vm: Machine, action: Value) -> Instance:
    return vm.new_instance(NODE, func=action, afunc=action)


@BUILDER.getter("branches")
def _branches(vm: Machine, this: Value) -> Value:
    """By the node that it follows and its function's name, each router as a test can run it."""
    found: dict[Value, dict[Value, Value]] = {}
    for each in containers.items_of(vm, this.vars.get(BRANCHES, UNKNOWN)):
        if type(each) is Successor and each.router is None:
            continue
        is_plain = type(each) is Successor and type(each.router) is Function
        name = objects.get_attribute(vm, each.router, "__name__") if is_plain else None
        if type(name) is not str or not name.isidentifier():
            return Unknown(holds=functions_in([this.vars.get(ROUTERS)]))
        found.setdefault(each.source, {})[name] = vm.new_instance(BRANCH, path=_runnable(vm, each.router))
    return vm.new_dict({source: vm.new_dict(routers) for source, routers in found.items()})


@NODE.method("copy")
def _copy_node(vm: Machine, call: Call) -> Value:
    action = dict(containers.pairs_of(vm, call.get(0, "update"))).get("bound", call.this.vars.get("func"))
    return vm.new_instance(NODE, func=action, bound=_runnable(vm, action))


NODE.method("invoke", "ainvoke")(lambda vm, call: call_node(vm, call.this.vars.get("func"), call.get(0)))
